"""What the learners of a single operator have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..kernels.analysis import CHUNK, Analysis, Cosupports
from ..parallel import map_in_order, serial_blas
from ..validation import check_integer, real_matrix
from .base import HistoryEntry, Learner
from .operators import coherence
from .statistics import Coder


def code_smallest(count: int, analysis: Analysis, z: NDArray, unit: float) -> Cosupports:
    """A `Coder`, once `count` is bound: the co-support is that many coefficients of least magnitude."""
    return analysis.smallest(z, count)


class OperatorLearner(Learner):
    """Codes, their inverse and their errors, for a learner of one operator.

    A subclass writes `_n_rows`, `_coder`, `_start` and `_iterate`, which ends with `_summary`.

    Attributes
    ----------
    mean_, covariance_
        Those of the training samples.
    error_variance_
        The mean square of a training sample's coefficient that its code leaves out.
    """

    @abstractmethod
    def _coder(self) -> Coder:
        """How co-supports are chosen."""

    @abstractmethod
    def _n_rows(self, n_features: int) -> int:
        """The number of rows that the parameters ask for."""

    def _validated(self, X: ArrayLike, reset: bool, enough: bool = True) -> NDArray:
        samples = super()._validated(X, reset, enough)
        if not reset and (asked := self._n_rows(samples.shape[1])) != len(self.components_):
            raise ValueError(f"n_components must stay {len(self.components_)} to continue a fit; got {asked}")
        return samples

    def _zeros(self, z: NDArray, cosupports: NDArray) -> NDArray:
        """Where the codes are zero."""
        return cosupports

    def _map_codes(self, function: Callable[[NDArray, NDArray, NDArray], Any], X: NDArray) -> Iterator[Any]:
        """``function(samples, codes, errors)`` for a few samples at a time."""
        coder = self._coder()

        def work(start: int) -> Any:
            samples = X[start : start + CHUNK]
            z = analysis.coefficients(samples)
            cosupports = coder(analysis, z, 1.0)
            zeros = self._zeros(z := z[:, : analysis.n_rows], cosupports.mask(analysis.n_rows))
            return function(samples, z * ~zeros, cosupports.errors)

        with serial_blas():
            analysis = Analysis(self.components_, np.float64)
            yield from map_in_order(work, range(0, len(X), CHUNK), self.n_jobs)

    def _encode(self, X: NDArray) -> NDArray:
        return np.concatenate(list(self._map_codes(lambda _, codes, __: codes + 0.0, X)))  # No −0.

    def _errors(self, X: NDArray) -> NDArray:
        return np.concatenate(list(self._map_codes(lambda _, __, errors: errors, X)))

    def _summary(self, objective: float, moment: NDArray, error: float) -> HistoryEntry:
        """The history's entry. `_decode` learns from the `second_moment` and the mean squared error."""
        self.mean_ = moment[0, 1:] / moment[0, 0]
        self.covariance_ = moment[1:, 1:] / moment[0, 0] - np.outer(self.mean_, self.mean_)
        self.error_variance_ = float(error) / len(self.components_)
        return {"objective": objective, "coherence": coherence(self.components_)}

    def _decode(self, codes: NDArray) -> NDArray:
        """The likeliest sample whose coefficients equal the code's non-zeros and are small elsewhere.

        A pseudo-inverse would take the zeros as exact, and amplify their errors along the directions that
        the operator hardly sees. Here the training samples' mean μ and covariance C bound those. With
        P = (C⁻¹ + WᵀW / error_variance)⁻¹ and m = PC⁻¹μ, the estimate for the support S is
        ``m + P W_Sᵀ (W_S P W_Sᵀ)⁻¹ (x_S − W_S m)``.
        """
        energies, axes = np.linalg.eigh(self.covariance_)
        if energies[-1] <= 0:
            return np.tile(self.mean_, (len(codes), 1))
        root = axes * np.sqrt(np.maximum(energies / energies[-1], 1e-12))
        left, gains, right = np.linalg.svd(self.components_ @ root, full_matrices=False)
        variances = 1 / (gains**2 + max(self.error_variance_ / energies[-1], 1e-14))
        gram = (left * gains**2 * variances) @ left.T
        synthesis = (left * gains * variances) @ right @ root.T
        centre = self.mean_ - self.components_ @ self.mean_ @ synthesis
        expected = self.components_ @ centre
        most = int(np.count_nonzero(codes, axis=1).max())
        weights = np.zeros(codes.shape)
        step = 1 + 2**20 // (1 + most) ** 2
        for start in range(0, len(codes), step):
            part = codes[start : start + step]
            support = np.argsort(part == 0, axis=1, kind="stable")[:, :most]
            values = np.take_along_axis(part, support, axis=1)[:, :, None]
            kept = values != 0
            systems = gram[support[:, :, None], support[:, None, :]] * (kept & kept.mT) + 1e-9 * np.eye(most)
            solved = np.linalg.solve(systems, (values - expected[support][:, :, None]) * kept)
            np.put_along_axis(weights[start : start + step], support, solved[:, :, 0], axis=1)
        return centre + weights @ synthesis


def count_rows(learner: Any, default: int, least: int = 1) -> int:
    """The rows that a learner's `n_components` asks for; if None, those of an array `init`, or `default`."""
    if learner.n_components is not None:
        return check_integer("n_components", learner.n_components, least, 16384)
    init = getattr(learner, "init", "")
    return default if isinstance(init, str) else len(real_matrix("init", init))


def given_operator(init: Any, shape: tuple[int, int]) -> NDArray:
    """A copy of an array `init`, which must have `shape`."""
    operator = real_matrix("init", init)
    if operator.shape != shape:
        raise ValueError(
            f"init must have the shape (n_components, n_features), {shape}; got {operator.shape}"
        )
    return operator.copy()


def count_nonzeros(n_nonzero_coefs: Any, n_rows: int) -> int:
    """The coefficients that a code keeps; if None, 30 of every 128."""
    if n_nonzero_coefs is None:
        return min(n_rows - 1, max(1, round(n_rows * 30 / 128)))
    if check_integer("n_nonzero_coefs", n_nonzero_coefs, 1) >= n_rows:
        raise ValueError(f"n_nonzero_coefs must be less than n_components, {n_rows}; got {n_nonzero_coefs}")
    return int(n_nonzero_coefs)


def cosupport_rank(subspace_dim: Any, n_rows: int, n_features: int) -> int:
    """The rank M − r of a co-support; if r is None, it is √M or as much more as leaves a row unused."""
    if subspace_dim is None:
        return max(1, min(n_rows - 1, n_features - round(n_features**0.5)))
    rank = n_features - check_integer("subspace_dim", subspace_dim, 1)
    if rank < 1:
        raise ValueError(f"subspace_dim must be less than n_features={n_features}; got {subspace_dim}")
    if rank > n_rows:
        raise ValueError(f"n_components must be at least n_features − subspace_dim, {rank}; got {n_rows}")
    return rank
