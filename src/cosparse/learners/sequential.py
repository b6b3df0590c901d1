"""Sequential minimal eigenvalues: each row chooses its own samples."""

import functools
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..kernels.analysis import Analysis, Cosupports
from ..validation import check_number
from .alternation import Alternation, Auto
from .base import HistoryEntry
from .statistics import Coder, Samples, Statistics

# Up to this many samples, the thresholds are exact.
_POOL = 20_000


def _code_by_row(thresholds: NDArray, analysis: Analysis, z: NDArray, unit: float) -> Cosupports:
    return analysis.below(z, thresholds / unit)


@dataclass(eq=False, repr=False, kw_only=True)
class SequentialEigenvectors(Alternation):
    """Each row keeps the samples most nearly orthogonal to it, and becomes their least eigenvector.

    The rows are visited in order, and one that repeats an earlier row starts afresh. They affect each other
    in no other way, so every row takes one step in each iteration.

    Parameters
    ----------
    n_components
        The number of rows; by default twice the number of features.
    share
        The share of the samples that a row keeps. A little more than are orthogonal to it works best.
    delta, rescue, init, forgetting
        See `Alternation`.
    max_iter, tol, warm_start, random_state, n_jobs, progress
        See `Learner`.

    Attributes
    ----------
    thresholds_
        For each row, the magnitude up to which a coefficient counts as zero.

    Notes
    -----
    Ophir, Elad, Bertin and Plumbley, "Sequential minimal eigenvalues: an approach to analysis dictionary
    learning", EUSIPCO 2011.
    """

    share: float = 0.5
    rescue: bool = False
    gamma: Auto = field(default=0.0, init=False)

    def _check_parameters(self, n_features: int) -> None:
        super()._check_parameters(n_features)
        check_number("share", self.share, 0.001, 0.999)

    def _start(self, samples: Samples, rng: np.random.Generator) -> None:
        super()._start(samples, rng)
        self._set_thresholds(samples, rng)

    def _update(self, sums: Statistics, samples: Samples, rng: np.random.Generator) -> HistoryEntry:
        record = super()._update(sums, samples, rng)
        self._set_thresholds(samples, rng)
        return record

    def _set_thresholds(self, samples: Samples, rng: np.random.Generator) -> None:
        sizes = np.abs(self.components_ @ samples.draw(_POOL, rng).T)
        last = int(self.share * (sizes.shape[1] - 1))
        sizes.partition(last)
        # Halfway to the next sample, so that rounding cannot move one across.
        self.thresholds_ = (sizes[:, last] + sizes[:, min(last + 1, sizes.shape[1] - 1) :].min(axis=1)) / 2

    def _coder(self) -> Coder:
        return functools.partial(_code_by_row, self.thresholds_)
