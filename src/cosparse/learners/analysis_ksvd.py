"""Analysis K-SVD: co-supports by greedy pursuit."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..kernels.analysis import Analysis, Cosupports
from ..validation import check_choice
from .alternation import Alternation
from .base import HistoryEntry
from .single import cosupport_rank
from .statistics import Coder


def _code_greedily(optimized: bool, rank: int, analysis: Analysis, z: NDArray, unit: float) -> Cosupports:
    return analysis.pursue(z, optimized, rank)[0]


@dataclass(eq=False, repr=False, kw_only=True)
class AnalysisKSVD(Alternation):
    """Learn an analysis operator: minimise the distance from each sample to a subspace of dimension r.

    A code holds the coefficients of the projected sample, and `inverse_transform` gives that projection.

    Parameters
    ----------
    n_components
        The number of rows K; by default 63 for every 49 features.
    subspace_dim
        The dimension r of the subspace in which a sample lies; by default the root of the number of features.
    pursuit
        "obg" for `optimized_backward_greedy`, or "bg" for `backward_greedy`.
    gamma, delta, rescue, init, forgetting
        See `Alternation`.
    max_iter, tol, warm_start, random_state, n_jobs, progress
        See `Learner`.

    Notes
    -----
    Rubinstein, Peleg and Elad, "Analysis K-SVD", IEEE Transactions on Signal Processing 61(3), 2013.
    """

    subspace_dim: int | None = None
    pursuit: Literal["obg", "bg"] = "obg"
    max_iter: int = 20
    _REDUNDANCY = 63 / 49
    _GAMMA = 0.2

    def _check_parameters(self, n_features: int) -> None:
        super()._check_parameters(n_features)
        check_choice("pursuit", self.pursuit, ["obg", "bg"])
        cosupport_rank(self.subspace_dim, self._n_rows(n_features), n_features)

    def _zeros(self, z: NDArray, cosupports: NDArray) -> NDArray:
        # A row that only nearly depends on the chosen ones is in the co-support, but its coefficient counts.
        return cosupports & (np.abs(z) <= 1e-7 * np.abs(z).max(axis=1, keepdims=True))

    def _summary(self, objective: float, moment: NDArray, error: float) -> HistoryEntry:
        return super()._summary(objective, moment, 0.0)  # The zeros of these codes are exact.

    def _coder(self) -> Coder:
        rank = cosupport_rank(self.subspace_dim, *self.components_.shape)
        return functools.partial(_code_greedily, self.pursuit == "obg", rank)
