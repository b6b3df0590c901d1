"""`denoise` on a Dask array."""

import functools
import sys
import threading
import uuid
from collections.abc import Iterator
from typing import Any

import dask.array as da
import numpy as np
from dask._task_spec import DataNode, Task
from numpy.typing import NDArray

from ..denoising.pipeline import Standardised
from ..denoising.recipe import Recipe
from ..excerpts import dask_reader
from ..layout import result_dtype
from ..memory import total_memory
from ..parallel import Progress, map_in_order, worker_count
from ..validation import check_bytes, check_callback, is_dask
from .budget import cluster_memory
from .fitting import Fit
from .gathering import gather
from .grid import Block
from .plan import Plan, sigma_region


def denoise_lazily(denoiser: Any, data: Any) -> da.Array:
    """Fit now, on excerpts, and return the array whose chunks are the denoised blocks."""
    plan, sigma = Plan.of(denoiser, data.shape, data.dtype)
    check_callback("progress", denoiser.progress)
    client = _client()
    memory = _task_memory(client) if denoiser.memory is None else check_bytes("memory", denoiser.memory)
    items = list(plan.layout.items()) if plan.splits_items(memory) else []
    fit = functools.partial(plan.fit, dask_reader(data), sigma)
    fits = dict(zip(items, map_in_order(fit, items, denoiser.n_jobs), strict=True))
    grid = plan.grid(memory, list(fits.values()))

    # Dask runs blocks side by side, so they get threads only where cores would be idle.
    n_jobs = denoiser.n_jobs or (1 if client else max(1, worker_count(None) // grid.count))
    name = f"denoise-{uuid.uuid4().hex}"
    shared = DataNode(f"shared-{name}", (plan, fits, n_jobs, _Tally(denoiser.progress, grid.count)))
    blocks = [grid.block(index) for index in range(grid.count)]
    graph, values = gather(data, [block.region for block in blocks], memory)
    sigmas: list[Any] = [None] * len(blocks)
    if sigma is not None:
        regions = [sigma_region(sigma, block.region) for block in blocks]
        more, sigmas = gather(sigma, regions, memory) if is_dask(sigma) else ({}, [sigma[r] for r in regions])
        graph |= more
    graph[shared.key] = shared
    for place, *arguments in zip(np.ndindex(*map(len, grid.chunks)), blocks, values, sigmas, strict=True):
        graph[name, *place] = Task((name, *place), _denoise_block, shared.ref(), *arguments)
    return da.Array(
        graph, name, grid.chunks, meta=da.utils.meta_from_array(data, dtype=result_dtype(data.dtype))
    )


def training_excerpts(denoiser: Any, data: da.Array) -> Iterator[tuple[Recipe, Standardised]]:
    """Noisy excerpts of up to 16 evenly spaced items, for `Denoiser.fit`."""
    plan, sigma = Plan.of(denoiser, data.shape, data.dtype)
    items = list(plan.layout.items())
    for item in items[:: -(-len(items) // 16)]:
        for noisy in plan.sample(dask_reader(data), sigma, item)[1]:
            yield plan.recipe, noisy


def _denoise_block(
    shared: tuple[Plan, dict[tuple[int, ...], Fit | None], int, "_Tally"],
    block: Block,
    values: NDArray,
    sigma: NDArray | None,
) -> NDArray:
    plan, fits, n_jobs, tally = shared
    if fits:
        clean = plan.denoise_part(values, sigma, block, fits[plan.item_of(block)], n_jobs)
        clean = np.array(clean[block.inside], subok=True)
    else:
        clean = plan.denoise_items(values, sigma, n_jobs)
    tally.add(tuple(part.start for part in block.core))
    return clean


class _Tally:
    """Reports the share of the blocks that are done. A copy in another process reports nothing."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self.progress, self.total = progress, total
        self.done: set[tuple[int, ...]] = set()
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple:
        return _Tally, (None, self.total)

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


def _task_memory(client: Any) -> int:
    """By default a task gets half of a core's share of the memory; the rest is for chunks that wait."""
    return (client and cluster_memory(client)) or total_memory() // worker_count(None) // 2
