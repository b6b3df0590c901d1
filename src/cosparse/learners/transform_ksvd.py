"""Transform K-SVD: co-supports by thresholding."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..kernels.analysis import Analysis, Cosupports
from ..validation import check_number
from .alternation import Alternation
from .single import code_smallest, count_nonzeros
from .statistics import Coder


def _code_softly(alpha: float, analysis: Analysis, z: NDArray, unit: float) -> Cosupports:
    """Soft thresholding. Its error is ``‖z − x‖² + 2α‖x‖₁``, which the code x minimises."""
    threshold = min(alpha / unit, float(np.abs(z).max()))
    words, errors = analysis.below(z, threshold)
    z -= np.clip(z, -threshold, threshold)
    return Cosupports(
        words, errors + threshold * (threshold * np.count_nonzero(z, axis=1) + 2 * np.abs(z).sum(axis=1))
    )


@dataclass(eq=False, repr=False, kw_only=True)
class TransformKSVD(Alternation):
    """Learn an overcomplete sparsifying transform: minimise ``‖YWᵀ − X‖²`` over sparse X and unit rows of W.

    Parameters
    ----------
    n_components
        The number of rows K; by default twice the number of features.
    n_nonzero_coefs
        The coefficients s that a code keeps; by default 30 of every 128.
    alpha
        If given, codes are soft-thresholded at this value, in the samples' units, instead.
    gamma, delta, rescue, init, forgetting
        See `Alternation`.
    max_iter, tol, warm_start, random_state, n_jobs, progress
        See `Learner`.

    Notes
    -----
    Eksioglu and Bayir, "K-SVD meets Transform Learning: Transform K-SVD".

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((500, 8)).cumsum(axis=1)
    >>> TransformKSVD(n_components=12, n_nonzero_coefs=3).fit_transform(X).shape
    (500, 12)
    """

    n_nonzero_coefs: int | None = None
    alpha: float | None = None
    max_iter: int = 20
    _GAMMA = 0.1

    def _check_parameters(self, n_features: int) -> None:
        super()._check_parameters(n_features)
        count_nonzeros(self.n_nonzero_coefs, self._n_rows(n_features))
        if self.alpha is not None:
            check_number("alpha", self.alpha, 0)
            if self.n_nonzero_coefs is not None:
                raise ValueError("give n_nonzero_coefs for hard thresholding or alpha for soft, not both")

    def _coder(self) -> Coder:
        if self.alpha is not None:
            return functools.partial(_code_softly, float(self.alpha))
        n_rows = len(self.components_)
        return functools.partial(code_smallest, n_rows - count_nonzeros(self.n_nonzero_coefs, n_rows))

    def _decode(self, codes: NDArray) -> NDArray:
        return super()._decode(codes + (self.alpha or 0) * np.sign(codes))
