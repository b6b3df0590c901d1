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

    def work(rows: NDArray) -> Any:
        with serial_blas():
            return function(rows)

    parts = _boxed_blocks(work, X)
    while (count := parts.shape[0]) > 1:
        parts = _boxed_blocks(_add, parts.rechunk((min(count, _FAN_IN), 1)))
    return parts.compute().item()


def _boxed_blocks(function: Callable[[NDArray], Any], X: Any) -> Any:
    """A column with one object for each chunk of rows: the function's result."""

    def boxed(rows: NDArray) -> NDArray:
        box = np.empty((1, 1), object)
        box[0, 0] = function(rows)
        return box

    return X.map_blocks(boxed, chunks=((1,) * len(X.chunks[0]), (1,)), meta=np.empty((0, 0), object))


def _add(boxes: NDArray) -> Any:
    parts = boxes.ravel().tolist()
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
        picks = np.split(
            ordered, np.searchsorted(ordered, (starts := np.cumsum([0, *self.rows.chunks[0]]))[1:-1])
        )

        # Dask's query planner has no indexing by an array.
        def pick(rows: NDArray, block_id: tuple[int, ...]) -> NDArray:
            return rows[picks[block_id[0]] - starts[block_id[0]]].astype(np.float64)

        chunks = tuple(map(len, picks)), self.rows.chunks[1]
        return self.rows.map_blocks(pick, chunks=chunks, meta=np.empty((0, 0))).compute()[places]
