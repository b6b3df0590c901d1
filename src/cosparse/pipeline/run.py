"""The one runner: fit the items, then take each block from a source to a sink, on an executor."""

import functools
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..arrays.layout import result_dtype, with_gaps_of
from ..parallel import Progress
from .apply import process_block
from .blocks import Block, BlockGrid, block_limit, bytes_for, grid_for
from .excerpts import POSITIONS
from .executors import Executor, Threads
from .fit import Fitted, ItemFit, fit_for_blocks
from .measuring import measure_noise
from .options import Options
from .source import ArraySource, Source


class Sink(Protocol):
    """Where results go. `noisy` is what was read for the block's region."""

    def has(self, block: Block, noisy: NDArray) -> bool:
        """Whether an earlier run finished the block."""

    def put(self, block: Block, noisy: NDArray, clean: NDArray) -> None:
        """Keep the result for the block's core."""


@dataclass(frozen=True)
class FittedBlocks:
    """An array that is ready to be processed block by block. It can be sent to another process.

    Attributes
    ----------
    fits
        That of each item, if items are too large for a block. Otherwise it is empty.
    """

    options: Options
    source: Source
    fits: dict[tuple[int, ...], ItemFit]
    grid: BlockGrid

    @classmethod
    def of(cls, options: Options, source: Source, executor: Executor, budget: int) -> "FittedBlocks":
        """Fit what must be, and choose blocks that take at most `budget` bytes."""
        options = replace(options, progress=None)
        if options.layout.item_size <= block_limit(options, budget):
            return cls(options, source, {}, grid_for(options, budget, None))
        items = list(options.layout.items())
        task = functools.partial(_fit_item, options, source, items)
        results = executor.map(task, len(items), POSITIONS * bytes_for(options))
        fits = {items[index]: fitted for index, fitted in results}
        halos = [
            np.max([each.halo(options, is_tight) for each in fits.values()], axis=0).tolist()
            for is_tight in (False, True)
        ]
        is_series = any(isinstance(fitted, Fitted) and fitted.series for fitted in fits.values())
        return cls(
            options, source, fits, grid_for(options if is_series else options.as_volume(), budget, halos)
        )

    def fit_of(self, block: Block) -> ItemFit | None:
        """That of the item which the block is a part of."""
        return self.fits.get(self.options.layout.item_of(block.core))

    def run(self, sink: Sink, executor: Executor, progress: Progress | None) -> tuple[list[float], int]:
        """Fill the sink. Returns the σ of each item, and how many blocks the sink had already."""
        needed = self.grid.block_size * bytes_for(self.options)
        # A resumed job keeps its blocks. The default budget moves with what is free, and has some slack.
        if needed > 1.2 * executor.budget:
            raise ValueError(
                f"the unfinished job has blocks that take {needed / 1e6:,.0f} MB each; give the --memory"
                " that it began with, or delete its .unfinished folder"
            )
        results = {}
        for index, result in executor.map(functools.partial(self._run_block, sink), self.grid.count, needed):
            results[index] = result
            if progress:
                progress(len(results) / self.grid.count)
        sigmas = [self.fits[item].noise.sigma for item in sorted(self.fits)]
        sigmas = sigmas or [sigma for index in sorted(results) for sigma in results[index][0]]
        return sigmas, sum(was_finished for _, was_finished in results.values())

    def _run_block(self, sink: Sink, index: int, n_jobs: int) -> tuple[list[float], bool]:
        block = self.grid.block(index)
        options, (noisy,) = self.options.for_block(block.region, n_jobs), self.source.read([block.region])
        if sink.has(block, noisy):
            items = () if self.fits else options.layout.items()
            return [measure_noise(options, ArraySource(noisy), item).noise.sigma for item in items], True
        clean, sigmas = process_block(options, noisy, self.fit_of(block))
        sink.put(block, noisy, clean[block.inside])
        return sigmas, False


def _fit_item(
    options: Options, source: Source, items: list[tuple[int, ...]], index: int, n_jobs: int
) -> ItemFit:
    return fit_for_blocks(replace(options, n_jobs=n_jobs), source, items[index])


@dataclass(frozen=True)
class _ArraySink:
    out: NDArray

    def has(self, block: Block, noisy: NDArray) -> bool:
        return False

    def put(self, block: Block, noisy: NDArray, clean: NDArray) -> None:
        self.out[block.core] = np.ma.getdata(clean)


def process_array(options: Options, source: ArraySource) -> NDArray:
    """Denoise or restore an array in memory: as one block, unless `memory` is given."""
    if options.memory is None:
        return process_block(options, source.array)[0]
    executor = Threads(options.memory, options.n_jobs)
    blocks = FittedBlocks.of(options, source, executor, options.memory)
    out = np.empty(source.shape, result_dtype(source.dtype))
    blocks.run(_ArraySink(out), executor, options.progress)
    return out if options.restoration else with_gaps_of(source.array, out)
