"""Samples in a Dask array: each chunk is worked on where it lies, and only sums and draws come back."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..parallel import serial_blas
from ..validation import is_dask
from .statistics import ArraySamples, Coder, Statistics

_FAN_IN = 8


def whole_rows(X: Any, check: Callable[[NDArray], NDArray]) -> Any:
    """A Dask array of floats whose chunks hold whole rows, and pass through `check` when they are read."""
    if X.ndim != 2 or X.dtype.kind not in "biuf" or not X.size:
        raise ValueError(f"X must be a real matrix with samples as rows; got {X.dtype} of shape {X.shape}")
    if np.isnan(X.size):
        raise ValueError("X must have a known shape: call its compute_chunk_sizes() first")
    rows = X.rechunk(
        {0: tuple(filter(None, X.chunks[0])), 1: -1} if X.numblocks[1] == 1 else {0: "auto", 1: -1}
    )
    return rows.map_blocks(check, meta=np.empty((0, 0), X.dtype if X.dtype == np.float32 else np.float64))


def sum_chunks(function: Callable[[NDArray], Any], X: Any) -> Any:
    """Add up `function(rows)`, an array or a tuple, over a Dask array's chunks. Other arrays are one chunk.

    The order of the additions is fixed, so the result does not depend on the scheduler.
    """
    if not is_dask(X):
        return function(X)
    import dask

    work = dask.delayed(functools.partial(_serially, function))
    parts = [work(chunk) for chunk, count in zip(X.to_delayed().ravel(), X.chunks[0], strict=True) if count]
    while len(parts) > 1:
        parts = [dask.delayed(_add)(*parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    return parts[0].compute()


def _serially(function: Callable[[NDArray], Any], rows: NDArray) -> Any:
    with serial_blas():
        return function(rows)


def _add(*parts: Any) -> Any:
    return tuple(map(sum, zip(*parts, strict=True))) if isinstance(parts[0], tuple) else sum(parts)


def _statistics(operator: NDArray, coder: Coder, rows: NDArray) -> Statistics:
    return ArraySamples(rows, 1).statistics(operator, coder)


class ChunkedSamples:
    """A training set in a Dask array."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows

    def statistics(self, operator: NDArray, coder: Coder) -> Statistics:
        """Code every sample, and sum."""
        return Statistics(*sum_chunks(functools.partial(_statistics, operator, coder), self.rows))

    def draw(self, count: int, rng: np.random.Generator) -> NDArray:
        """The samples that `ArraySamples` would draw."""
        chosen = rng.choice(len(self.rows), min(count, len(self.rows)), replace=False)
        ordered, places = np.unique(chosen, return_inverse=True)
        return self.rows[ordered].compute()[places].astype(np.float64, copy=False)
