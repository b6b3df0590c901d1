"""Rewriting a file block by block: past the memory, into Zarr, and on a cluster."""

import zlib
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays.layout import Region
from ..formats import Image
from ..parallel import Progress, split_progress
from ..pipeline.apply import process_block
from ..pipeline.blocks import Block, BlockGrid
from ..pipeline.excerpts import draw_excerpts
from ..pipeline.executors import Executor
from ..pipeline.fit import fit_for_blocks
from ..pipeline.options import Options
from ..pipeline.run import FittedBlocks
from .batch import Record
from .reading import ImageSource, image_record
from .rewriting import Rewriter
from .unfinished import Unfinished
from .widening import rounding_ruins, widened

# Whether rounding would ruin the result is judged, before there is one, on so many positions.
_TRIAL_POSITIONS = 2**18


@dataclass(frozen=True)
class FileSink:
    """An array that is written in blocks, and a folder with the checksums of each finished one.

    A block counts as finished only if its input and its result read back with their checksums, so nothing
    depends on the order in which a machine that crashed had written to its disk.
    """

    source: ImageSource
    store: Image
    array: Any
    marks: Path

    def has(self, block: Block, noisy: NDArray) -> bool:
        try:
            return self._mark(block).read_text() == _checksums(
                noisy, self.array[self.source.in_file(block.core)]
            )
        except Exception:  # There is no mark, or a chunk is so damaged that its codec fails.
            return False

    def put(self, block: Block, noisy: NDArray, clean: NDArray) -> None:
        """Doing so twice, even at once, is harmless."""
        place = self.source.in_file(block.core)
        store = self.store.part(None, place)
        if store.dtype != self.source.image.dtype:
            store.check_holds(self.source.physical(block.core), is_part=True)
        self.array[place] = stored = store.holding(self.source.with_alpha(block.core, clean)).decode()
        self._mark(block).write_text(_checksums(noisy, stored))

    def result(self, region: Region) -> NDArray:
        """What was written in a region."""
        return replace(self.source, image=self.store, array=self.array).read([region])[0]

    def _mark(self, block: Block) -> Path:
        return self.marks / "-".join(str(part.start) for part in block.core)


def _checksums(*arrays: Any) -> str:
    return " ".join(str(zlib.crc32(np.ascontiguousarray(each).view(np.uint8).data)) for each in arrays)


def stream(
    work: Unfinished,
    rewriter: Rewriter,
    options_for: Callable[[ImageSource], Options],
    executor: Executor,
    progress: Progress,
) -> list[tuple[Record, list[float], FittedBlocks, FileSink]]:
    """Fill the outputs of `work`. For each image, returns its record, its items' σ, its blocks and sink."""
    images, earlier = work.document.images, work.settings
    sources = [ImageSource.of(image, rewriter.reading, work.scratch(at)) for at, image in enumerate(images)]
    # A resumed job keeps its blocks and its dtypes, however much memory there is now.
    budget = earlier["budget"] if earlier else executor.budget
    fitted = [FittedBlocks.of(options_for(source), source, executor, budget) for source in sources]
    if earlier:
        ruined = earlier["ruined"]
        grids = [BlockGrid(*map(tuple, fields)) for fields in earlier["grids"]]
        fitted = [replace(blocks, grid=grid) for blocks, grid in zip(fitted, grids, strict=True)]
    else:
        trials = enumerate(zip(fitted, sources, work.images, strict=True))
        ruined = [at for at, trial in trials if _try_dtype(*trial, rewriter)]
    if ruined:
        work.images = widened(work.document, work.target, [images[at] for at in ruined], rewriter.sharpens)
    if not earlier:
        settings = {"budget": budget, "grids": [astuple(blocks.grid) for blocks in fitted], "ruined": ruined}
        work.begin([blocks.grid.tile for blocks in fitted], settings)

    outcomes, stages = [], split_progress(progress, [image.size for image in images])
    for blocks, source, store, output, stage in zip(
        fitted, sources, work.images, work.outputs, stages, strict=True
    ):
        sigmas, resumed = blocks.run(sink := FileSink(source, store.storing(None), *output), executor, stage)
        counts = {
            "blocks": blocks.grid.count,
            "resumed": resumed,
            "overlap": round(blocks.grid.overlap_share, 4),
        }
        outcomes.append((image_record(store) | counts, sigmas, blocks, sink))
    return outcomes


def _try_dtype(blocks: FittedBlocks, source: ImageSource, store: Image, rewriter: Rewriter) -> bool:
    """On excerpts: refuse a dtype that the user chose if it is too coarse, or tell if the input's own is."""
    is_chosen = bool(rewriter.writing.dtype)
    if store.copied or store.dtype.kind not in "iu" or (is_chosen and store.dtype == source.image.dtype):
        return False
    if rewriter.sharpens and not is_chosen:  # No excerpt tells how high the brightest star will be.
        return True
    options, axis = blocks.options, blocks.options.layout.spatial_axes[0]
    regions = [each.region for each in draw_excerpts(options, source, None, _TRIAL_POSITIONS)]
    noisy = source.read(regions)
    if is_chosen:
        store.check_holds(np.ma.concatenate(noisy, axis))
        return False
    # An excerpt that was fitted alone might show other noise than its item, and warn of it.
    items = list(map(options.layout.item_of, regions))
    fits = {item: blocks.fits.get(item) or fit_for_blocks(options, source, item) for item in set(items)}
    clean = [
        process_block(options.for_block(region, options.n_jobs), values, fits[item])[0]
        for region, values, item in zip(regions, noisy, items, strict=True)
    ]
    return rounding_ruins(store, np.ma.concatenate(noisy, axis), np.ma.concatenate(clean, axis))
