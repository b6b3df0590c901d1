"""Overcomplete transforms, kept of full rank and incoherent by penalties."""

from dataclasses import dataclass

import numpy as np
import scipy.optimize
from numpy.typing import NDArray

from ..validation import check_number, unit_rows
from .base import HistoryEntry
from .thresholding import ThresholdingLearner, Training

_GRADIENT_STEPS = 8


@dataclass(eq=False, repr=False, kw_only=True)
class OvercompleteTransform(ThresholdingLearner):
    """Minimise ``‖YWᵀ − X‖² − γ log det WᵀW + η Σ_{k≠j} |⟨w_k, w_j⟩|ᵖ`` over unit rows and sparse X.

    Each iteration thresholds, then takes a few quasi-Newton steps, so the objective never rises. `history_`
    gives it for one sample.

    Parameters
    ----------
    n_components, n_nonzero_coefs, init
        See `ThresholdingLearner`.
    rank_weight, coherence_weight
        γ and η, as multiples of the median eigenvalue of YᵀY.
    power
        The exponent p. A large one acts only on rows that nearly repeat each other.
    max_iter, tol, warm_start, random_state, n_jobs, progress
        See `Learner`.

    Notes
    -----
    Ravishankar and Bresler's problem, as equation 1 of the Transform K-SVD paper states it.
    """

    rank_weight: float = 0.1
    coherence_weight: float = 1.0
    power: float = 20

    def _check_parameters(self, n_features: int) -> None:
        super()._check_parameters(n_features)
        check_number("rank_weight", self.rank_weight, 0)
        check_number("coherence_weight", self.coherence_weight, 0)
        check_number("power", self.power, 2)

    def _start(self, samples: Training, rng: np.random.Generator) -> None:
        super()._start(samples, rng)
        self.components_ = unit_rows(self.components_, "init")

    def _penalty(self, operator: NDArray) -> tuple[float, NDArray]:
        """The last two terms of the objective, and their gradient."""
        # With fewer rows than features, the determinant is that of WWᵀ.
        tall = operator if len(operator) >= operator.shape[1] else operator.T
        frame = tall.T @ tall + 1e-12 * np.eye(tall.shape[1])
        spread = tall @ np.linalg.inv(frame)
        overlaps = operator @ operator.T
        np.fill_diagonal(overlaps, 0)
        slopes = overlaps * np.abs(overlaps) ** (self.power - 2)
        value = (
            self.coherence_weight * np.vdot(slopes, overlaps) - self.rank_weight * np.linalg.slogdet(frame)[1]
        )
        repulsion = 2 * self.power * self.coherence_weight * slopes @ operator
        return value, repulsion - 2 * self.rank_weight * (spread if tall is operator else spread.T)

    def _cost(self, rows: NDArray, moment: NDArray, cross: NDArray) -> tuple[float, NDArray]:
        """The objective, less a constant, at the normalised rows for fixed codes; and its gradient."""
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        operator = rows / lengths
        value, gradient = self._penalty(operator)
        image = operator @ moment
        gradient += 2 * (image - cross)
        along = np.sum(gradient * operator, axis=1, keepdims=True) * operator
        return value + np.vdot(image - 2 * cross, operator), (gradient - along) / lengths

    def _iterate(self, samples: Training, rng: np.random.Generator) -> HistoryEntry:
        start = self.components_
        cross, error = self._correlate(samples)
        energies, axes = np.linalg.eigh(samples.moment)
        unit = max(np.median(energies), 1e-10 * energies[-1]) or 1.0
        # Steps are taken where the samples are white, because their energies span many decades.
        whitening = (axes / np.sqrt(1 + np.abs(energies) / unit)).T

        def cost(step: NDArray) -> tuple[float, NDArray]:
            rows = start + step.reshape(start.shape) @ whitening
            value, gradient = self._cost(rows, samples.moment / unit, cross / unit)
            return value, (gradient @ whitening.T).ravel()

        options = {"maxiter": _GRADIENT_STEPS, "ftol": 0}
        step = scipy.optimize.minimize(
            cost, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
        ).x
        self.components_ = unit_rows(start + step.reshape(start.shape) @ whitening)
        return self._summary(error + unit * self._penalty(start)[0], samples.sums, error)
