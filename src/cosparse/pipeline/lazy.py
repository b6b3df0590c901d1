"""The pipeline on a Dask array: Dask takes the place of the runner."""

import functools
import math
import sys
import threading
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.optimization import cull
from numpy.typing import NDArray

from ..arrays.layout import result_dtype
from ..parallel import Progress, worker_count
from ..validation import is_dask
from .apply import process_block
from .blocks import Block, BlockGrid, task_budget
from .executors import Threads
from .options import Options
from .run import FittedBlocks
from .source import ArraySource

# Reading a sample this many times still costs less than denoising it once.
_MOST_READS = 32


def process_lazily(options: Options, source: ArraySource) -> Any:
    """Fit now, on excerpts, and return the array whose chunks are the new blocks."""
    if is_dask(options.sigma) and not options.has_map:  # A number for each item or channel.
        options = replace(options, sigma=options.sigma.compute())
    client = _client()
    budget = options.memory or task_budget(client)
    fitted = FittedBlocks.of(options, source, Threads(budget, options.n_jobs), budget)
    grid, is_sigma_lazy = fitted.grid, is_dask(options.sigma)
    blocks = list(map(grid.block, range(grid.count)))
    # Dask runs blocks side by side, so they get threads only where cores would be idle.
    n_jobs = options.n_jobs or (1 if client else max(1, worker_count(None) // grid.count))
    shared = replace(options, sigma=None) if is_sigma_lazy else options
    tasks = [(block, shared.for_block(block.region, n_jobs), fitted.fit_of(block)) for block in blocks]
    arrays = [source.array]
    if is_sigma_lazy:  # Dask's query planner has no `broadcast_to`.
        chunks = tuple(
            own if n > 1 else (1,) for own, n in zip(grid.chunks, options.sigma.shape, strict=True)
        )
        arrays.append(
            options.sigma.rechunk(chunks) + da.zeros(grid.shape, chunks=grid.chunks, dtype=np.uint8)
        )
    return da.map_blocks(
        functools.partial(_process, _BlockCounter(options.progress, grid.count)),
        _one_for_each_block(tasks, grid),
        *(_regions(array, grid, blocks, budget, client) for array in arrays),
        chunks=grid.chunks,
        meta=np.empty((0,) * len(grid.shape), result_dtype(source.dtype)),
    )


def _process(counter: "_BlockCounter", task: NDArray, *regions: NDArray) -> NDArray:
    block, options, fitted = task.item()
    noisy, *sigma = (part.item()() if part.dtype == object else part for part in regions)
    clean, _ = process_block(replace(options, sigma=sigma[0]) if sigma else options, noisy, fitted)
    counter.add(tuple(part.start for part in block.core))
    return np.array(clean[block.inside], subok=True)  # A copy, so that the overlap is freed.


def _regions(array: Any, grid: BlockGrid, blocks: Sequence[Block], budget: int, client: Any) -> Any:
    """An array with a chunk for each block: the values in its region, or a function that reads them.

    In an overlapped array a chunk stays in memory until all its neighbours are done, which can be most of
    the array. So where chunks are cheap to make, each block makes its own again, and nothing waits.
    """
    is_on_workers = client and sys.modules["distributed"].futures_of(array)
    if math.prod(array.shape) * array.dtype.itemsize > budget and any(grid.overlap) and not is_on_workers:
        middle = array[blocks[len(blocks) // 2].region]
        repeated = _task_count(middle) - math.prod(middle.numblocks)  # Less the slicing of each chunk.
        if repeated * len(blocks) <= _MOST_READS * _task_count(array):
            # A worker is sent only the part of the graph that it needs. Threads share all of it.
            parts = [
                (dask.optimize(array[b.region])[0], ...) if client else (array, b.region) for b in blocks
            ]
            return _one_for_each_block([functools.partial(_computed, *part) for part in parts], grid)
    return da.overlap.overlap(
        array.rechunk(grid.chunks), dict(enumerate(grid.overlap)), "none", allow_rechunk=False
    )


def _computed(array: Any, index: Any) -> NDArray:
    return array[index].compute(scheduler="sync")


def _task_count(array: Any) -> int:
    return len(cull(dict(array.__dask_graph__()), array.__dask_keys__())[0])


def _one_for_each_block(items: list[Any], grid: BlockGrid) -> Any:
    boxes = np.fromiter(items, object, len(items)).reshape(tuple(map(len, grid.chunks)))
    return da.from_array(boxes, 1, name=f"cosparse-{uuid.uuid4().hex}")


class _BlockCounter:
    """Reports the share of the blocks that are done. A copy in another process reports nothing."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self.progress, self.total = progress, total
        self.done: set[tuple[int, ...]] = set()
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple:
        return _BlockCounter, (None, self.total)

    def add(self, corner: tuple[int, ...]) -> None:
        if self.progress:
            with self.lock:
                self.done.add(corner)
                self.progress(len(self.done) / self.total)


def _client() -> Any:
    """The client that will compute the result, if there is one."""
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None
