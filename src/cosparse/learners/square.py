"""Square transforms, whose update has a closed form."""

from dataclasses import dataclass, field

import numpy as np
import scipy.linalg

from ..validation import check_number
from .base import HistoryEntry
from .thresholding import ThresholdingLearner, Training


@dataclass(eq=False, repr=False, kw_only=True)
class SquareTransform(ThresholdingLearner):
    """Minimise ``‖YWᵀ − X‖² + λ(‖W‖² − log|det W|)`` over square W and sparse X.

    Both steps are exact, so the objective never rises. `history_` gives it for one sample.

    Parameters
    ----------
    n_nonzero_coefs, init
        See `ThresholdingLearner`.
    regularization
        λ as a multiple of ‖Y‖². The larger it is, the nearer the condition number of W is to 1.
    orthonormal
        Minimise ``‖YWᵀ − X‖²`` over orthonormal W instead, which is a Procrustes problem.
    max_iter, tol, warm_start, random_state, n_jobs, progress
        See `Learner`.

    Notes
    -----
    The problem and its closed form are those of Ravishankar and Bresler.
    """

    n_nonzero_coefs: int | None = field(default=None, kw_only=False)
    n_components: None = field(default=None, init=False)
    regularization: float = 0.031
    orthonormal: bool = False

    def _n_rows(self, n_features: int) -> int:
        return n_features

    def _check_parameters(self, n_features: int) -> None:
        super()._check_parameters(n_features)
        check_number("regularization", self.regularization, 1e-12)

    def _start(self, samples: Training, rng: np.random.Generator) -> None:
        super()._start(samples, rng)
        if self.orthonormal:
            self.components_ = scipy.linalg.polar(self.components_)[0]

    def _iterate(self, samples: Training, rng: np.random.Generator) -> HistoryEntry:
        operator = self.components_
        cross, error = self._correlate(samples)
        if self.orthonormal:
            self.components_ = scipy.linalg.polar(cross)[0]
            return self._summary(error, samples.sums, error)
        weight = self.regularization * (np.trace(samples.moment) or 1.0)
        whitening = np.linalg.inv(np.linalg.cholesky(samples.moment + weight * np.eye(len(operator))))
        left, gains, right = np.linalg.svd(cross @ whitening.T)
        self.components_ = (left * (gains + np.sqrt(gains**2 + 2 * weight)) / 2) @ right @ whitening
        penalty = np.sum(operator**2) - np.linalg.slogdet(operator)[1]
        return self._summary(error + weight * penalty, samples.sums, error)
