"""`cosparse denoise` block by block: for files past the memory, for Zarr, and on a cluster."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..chunked.fitting import Fit
from ..chunked.grid import Grid
from ..chunked.plan import Plan, sigma_region
from ..excerpts import draw_excerpts
from ..formats import Image
from ..formats.unfinished import Output, Unfinished
from ..layout import Layout
from ..parallel import Progress, split_progress
from . import terminal
from .arrays import Data, facts, with_alpha
from .batch import Record, Turn
from .options import Reading
from .parts import Parts
from .widening import rounding_ruins, widened
from .workers import Cluster, Threads

#: Called for each image before the work. What it returns is given an excerpt and its result afterwards.
Watcher = Callable[[Turn, Record], Callable[[Data, NDArray], None] | None]

# What fitting on excerpts takes.
_FIT_BYTES = 200_000_000


@dataclass(frozen=True)
class Transfer:
    """One image on its way from the input to the output. Its methods are the tasks that workers run."""

    source: Parts
    store: Image
    output: Output
    plan: Plan
    sigma: NDArray | None

    def fit(self, items: Sequence[tuple[int, ...]], index: int, n_jobs: int) -> Fit | None:
        return self.plan.fit(self.source.read, self.sigma, items[index], n_jobs)

    def denoise(self, grid: Grid, fits: dict[tuple[int, ...], Fit | None], index: int, n_jobs: int) -> bool:
        """Write one block, unless an earlier run has. Returns whether it was written now."""
        block, image = grid.block(index), self.source.image
        core, inside = self.source.in_file(block.core), self.source.in_file(block.inside)
        values = source = self.source.physical(block.region)
        if self.output.has(core, source):
            return False
        if self.store.dtype != image.dtype:
            self.store.check_holds(values, is_part=True)
        if not image.copied:
            colours = self.source.colours(values)
            sigma = None if self.sigma is None else self.sigma[sigma_region(self.sigma, block.region)]
            if fits:
                colours = self.plan.denoise_part(
                    colours, sigma, block, fits[self.plan.item_of(block)], n_jobs
                )
            else:
                colours = self.plan.denoise_items(colours, sigma, n_jobs)
            values = with_alpha(image, values, colours)
        self.output.put(core, source, self.store.part(None, core).holding(values[inside]).decode())
        return True


def stream(
    work: Unfinished,
    denoiser: Any,
    reading: Reading,
    workers: Threads | Cluster,
    turn: Turn,
    watch: Watcher,
    may_widen: bool,
) -> list[Record]:
    """Fill the outputs of `work`, and return a record for each image."""
    images, earlier = turn.document.images, work.settings
    sources = [Parts.of(image, reading, work.scratch(index)) for index, image in enumerate(images)]
    denoisers = [replace(denoiser, **each.corner.layout, spacing=each.corner.spacing) for each in sources]
    triples = enumerate(zip(sources, work.images, denoisers, strict=True))
    ruined = earlier["ruined"] if earlier else [at for at, each in triples if may_widen and _is_ruined(*each)]
    if ruined:
        work.images = widened(turn.document, work.target, [images[at] for at in ruined])

    transfers, records, reviews = [], [], []
    for source, store, output, options in zip(sources, work.images, work.outputs, denoisers, strict=True):
        records.append(facts(store) | ({"copied": store.copied} if store.copied else {}))
        reviews.append(None if store.copied else watch(turn, records[-1]))
        transfers.append(
            Transfer(source, store.storing(None), output, *Plan.of(options, source.shape, source.dtype))
        )
        _check_dtype(transfers[-1])

    # A resumed job keeps its blocks, however much memory there is now.
    budget = earlier["budget"] if earlier else workers.budget
    fits = [_fit(each, budget, workers) for each in transfers]
    if earlier:
        grids = [Grid(*map(tuple, fields)) for fields in earlier["grids"]]
    else:
        grids = [
            each.plan.grid(budget, list(own.values())) for each, own in zip(transfers, fits, strict=True)
        ]
        settings = {"budget": budget, "grids": list(map(astuple, grids)), "ruined": ruined}
        work.begin([grid.tile for grid in grids], settings)

    stages = split_progress(turn.progress, [image.size for image in work.images])
    for each, grid, own, stage, record, review in zip(
        transfers, grids, fits, stages, records, reviews, strict=True
    ):
        record |= _denoise(each, grid, own, workers, stage)
        if review:
            region = draw_excerpts(each.source.read, each.plan.layout)[0].region
            result = Parts.over(each.store, each.output.array, reading)
            review(each.source.data(region), result.data(region).values)
        if "sigma" in record and (sigmas := [fit.noise.sigma for fit in own.values() if fit]):
            record["sigma"] = float(np.sqrt(np.mean(np.square(sigmas))))
    return records


def _is_ruined(source: Parts, store: Image, denoiser: Any) -> bool:
    """Whether rounding would ruin the result, judged before there is one, on a few excerpts."""
    if store.copied or store.dtype.kind not in "iu":
        return False
    layout = Layout.of(source.shape, **source.corner.layout)
    noisy = [each.values for each in draw_excerpts(source.read, layout)[:4]]
    clean = [denoiser.denoise(each, quality="fast") for each in noisy]
    joined = (np.ma.concatenate(each, layout.spatial_axes[0]) for each in (noisy, clean))
    return rounding_ruins(replace(store, alpha=()), *joined)


def _check_dtype(transfer: Transfer) -> None:
    """No one block tells whether a new dtype would be too coarse for the image."""
    if transfer.store.dtype != transfer.source.image.dtype:
        excerpts = draw_excerpts(transfer.source.read, transfer.plan.layout)
        transfer.store.check_holds(np.ma.concatenate([each.values for each in excerpts]))


def _fit(transfer: Transfer, budget: int, workers: Threads | Cluster) -> dict[tuple[int, ...], Fit | None]:
    if transfer.source.image.copied or not transfer.plan.splits_items(budget):
        return {}
    items = list(transfer.plan.layout.items())
    results = workers.run(functools.partial(transfer.fit, items), len(items), _FIT_BYTES)
    return {items[index]: fit for index, fit in results}


def _denoise(
    transfer: Transfer, grid: Grid, fits: dict, workers: Threads | Cluster, progress: Progress | None
) -> Record:
    # The default budget moves with what is free, and has some slack.
    if (needed := grid.block_size * transfer.plan.sample_bytes) > 1.2 * workers.budget:
        raise ValueError(
            f"the unfinished job has blocks that take {needed / 1e6:,.0f} MB each; give the --memory that it"
            " began with, or delete its .unfinished folder"
        )
    written, task = 0, functools.partial(transfer.denoise, grid, fits)
    for done, (_, is_new) in enumerate(workers.run(task, grid.count, needed), 1):
        written += is_new
        if progress:
            progress(done / grid.count)
    if written < grid.count:
        terminal.chat(f"{grid.count - written} of {grid.count} blocks were kept from an earlier run")
    return {"blocks": grid.count, "resumed": grid.count - written, "overlap": round(grid.overlap_share, 4)}
