"""The alternation of the K-SVD family: choose co-supports, then fit each row to the samples that chose it."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..kernels.eigenvectors import sweep
from ..parallel import serial_blas
from ..validation import check_choice, check_integer, check_number, is_dask, unit_rows
from .base import HistoryEntry
from .chunks import ChunkedSamples
from .rescue import rescue_rows
from .rows import candidate_rows, empty_directions, hyperplane_normals, random_rows
from .single import OperatorLearner, count_rows, given_operator
from .statistics import ArraySamples, Samples, Statistics

Auto = float | Literal["auto"]

_DELTA = 0.05
_MAX_GRAM_ENTRIES = 2**28
# Samples drawn for each feature, from which new rows are made.
_POOL = 16
# A stream's past is forgotten by half in this many samples for each feature.
_HALF_LIFE = 100
_RESCUE_PERIOD, _RESCUE_POOL = 5, 16_000


def _is_auto(name: str, value: Any, high: float = np.inf) -> bool:
    """Accept "auto" or a number from 0 to `high`."""
    if isinstance(value, str):
        check_choice(name, value, ["auto"])
        return True
    check_number(name, value, 0, high)
    return False


@dataclass(eq=False, repr=False, kw_only=True)
class Alternation(OperatorLearner):
    """Row k becomes the least eigenvector of ``Y_kᵀY_k + γ Σ_j c_kj w_jᵀw_j``.

    Y_k holds the samples with k in their co-support, and c_kj counts those with j but not k. A subclass says
    how co-supports are chosen. The samples are reached only through `Samples`, so they may be held anywhere.

    Parameters
    ----------
    gamma
        The weight that turns rows which are seldom used together away from each other. A number is in the
        squared units of the samples; "auto" follows their scale. 0 gives the plain update.
    delta
        A row whose absolute inner product with an earlier one passes 1 − `delta` is replaced. "auto" is 0.05,
        or less where that many rows cannot be so far apart. 0 replaces no row.
    rescue
        Whether `fit` looks for rows that are stuck in local minima, in every fifth iteration, and replaces
        them with sparser ones. "auto" does so unless `delta` is a number, as in the published algorithms.
    init
        "samples" for the normals of hyperplanes through random samples, "gaussian", or an operator.
    forgetting
        The factor by which `partial_fit` multiplies the sums of earlier batches; 1 forgets nothing. "auto"
        halves them every 100 × n_features samples, whatever the batch size.

    Attributes
    ----------
    history_
        For each iteration: "objective", the mean squared error of a sample before the rows moved; then the
        operator's "coherence", and the number of rows "replaced".
    gamma_, delta_
        The values in the last iteration.
    statistics_
        The running sums from which `partial_fit` continues.
    """

    n_components: int | None = field(default=None, kw_only=False)
    gamma: Auto = "auto"
    delta: Auto = "auto"
    rescue: bool | Literal["auto"] = "auto"
    init: Any = "samples"
    forgetting: Auto = "auto"

    #: "auto" for `gamma`, as a multiple of the mean square of a coefficient in a co-support.
    _GAMMA = 0.0
    #: The rows for each feature when `n_components` is None.
    _REDUNDANCY = 2.0

    def _n_rows(self, n_features: int) -> int:
        return count_rows(self, round(self._REDUNDANCY * n_features))

    def _check_parameters(self, n_features: int) -> None:
        check_integer("max_iter", self.max_iter, 1)
        _is_auto("gamma", self.gamma)
        _is_auto("delta", self.delta, 1)
        _is_auto("forgetting", self.forgetting, 1)
        if not isinstance(self.rescue, bool | np.bool_) and self.rescue != "auto":
            raise ValueError(f"rescue must be True, False or 'auto'; got {self.rescue!r}")
        if isinstance(self.init, str):
            check_choice("init", self.init, ["samples", "gaussian"])
        if self._n_rows(n_features) * n_features**2 > _MAX_GRAM_ENTRIES:
            raise ValueError(
                f"n_components × n_features² must be at most {_MAX_GRAM_ENTRIES}, which takes 2 GB; "
                f"got {self._n_rows(n_features)} × {n_features}². Use smaller patches or fewer components"
            )

    def _prepare(self, X: NDArray) -> Samples:
        return ChunkedSamples(X) if is_dask(X) else ArraySamples(X, self.n_jobs)

    def _start(self, samples: Samples, rng: np.random.Generator) -> None:
        n_rows = self._n_rows(self.n_features_in_)
        shape = n_rows, self.n_features_in_
        self.delta_ = _DELTA
        if not isinstance(self.init, str):
            self.components_ = unit_rows(given_operator(self.init, shape), "init")
            return
        pool = samples.draw(_POOL * max(shape), rng)
        empty = empty_directions(pool.T @ pool)
        from_samples = self.init == "samples"
        self.components_ = (
            hyperplane_normals(pool, n_rows, empty, rng) if from_samples else random_rows(n_rows, empty, rng)
        )

    def _iterate(self, samples: Samples, rng: np.random.Generator) -> HistoryEntry:
        rescued = self._rescue(samples, rng)
        record = self._update(samples.statistics(self.components_, self._coder()), samples, rng)
        record["replaced"] += rescued
        return record

    def _rescue(self, samples: Samples, rng: np.random.Generator) -> int:
        wanted = self.delta == "auto" if self.rescue == "auto" else self.rescue
        if not wanted or not self.n_iter_ or self.n_iter_ % _RESCUE_PERIOD:
            return 0
        pool = samples.draw(_RESCUE_POOL, rng)
        errors = self._errors(pool)
        self.components_ = self.components_.copy()  # The caller may hold the result of an earlier fit.
        return len(rescue_rows(self.components_, pool, errors, rng))

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Add a batch of samples to the running sums, and update each row once.

        Memory does not grow with the stream, apart from one entry of `history_` for each batch. The first
        batch needs as many samples as features. `y` is ignored.
        """
        first = not self.__sklearn_is_fitted__()
        X = self._validated(X, reset=first, enough=first)
        with serial_blas():
            samples = self._prepare(X)
            if first:
                self._begin(samples)
            sums = samples.statistics(self.components_, self._coder())
            if not first:
                automatic = 0.5 ** (len(X) / (_HALF_LIFE * X.shape[1]))
                kept = automatic if self.forgetting == "auto" else float(self.forgetting)
                sums = sums.combine(Statistics(**self.statistics_), kept)
            self._record(self._update(sums, samples, self._generator()))
        return self

    def _update(self, sums: Statistics, samples: Samples, rng: np.random.Generator) -> HistoryEntry:
        empty = empty_directions(moment := sums.moment[1:, 1:])
        automatic = self._GAMMA * sums.error / max(1.0, sums.uses.sum())
        self.gamma_ = float(automatic if self.gamma == "auto" else self.gamma)
        self.delta_ = float(self.delta_ if self.delta == "auto" else self.delta)
        pool = functools.cache(lambda: samples.draw(_POOL * len(empty), rng))
        replaced: list[int] = []

        def replace(rows: NDArray, k: int) -> float:
            rows[k] = self._distinct_row(rows[:k], candidate_rows(pool(), empty, rng))
            replaced.append(k)
            return self._limit()

        weights = self.gamma_ * sums.apart if self.gamma_ else None
        shared = empty * (np.trace(moment) + self.gamma_ * sums.apart.sum(axis=1).max())
        self.components_ = sweep(self.components_, sums.grams, weights, shared, self._limit(), replace)
        # What was summed for a row would pull its replacement straight back.
        sums.grams[replaced] = sums.apart[replaced] = sums.apart[:, replaced] = 0
        self.statistics_ = sums._asdict()
        error = sums.error / sums.moment[0, 0]
        return self._summary(error, sums.moment, error) | {"replaced": len(replaced)}

    def _limit(self) -> float:
        return 1 - self.delta_ if self.delta_ else np.inf

    def _distinct_row(self, earlier: NDArray, batches: Iterable[NDArray]) -> NDArray:
        for candidates in batches:
            overlaps = np.abs(candidates @ earlier.T).max(axis=1)
            best, overlap = candidates[overlaps.argmin()], float(overlaps.min())
            if overlap <= self._limit():
                return best
        if self.delta != "auto":
            raise ValueError(
                f"delta={self.delta} leaves no room for {len(self.components_)} rows "
                f"of {len(best)} features: lower delta or n_components"
            )
        self.delta_ = max(0.0, 1 - overlap) / 2
        return best
