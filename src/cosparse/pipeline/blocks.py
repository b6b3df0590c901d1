"""The one memory model, and the grid of overlapping blocks that follows from it."""

import enum
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import psutil

from ..arrays.layout import Layout, Region, result_dtype
from ..arrays.patches import Shape
from ..memory import free_memory, total_memory
from ..parallel import worker_count
from .options import Options

#: The bytes that Python, the libraries and the compiler take besides the data.
PROGRAM_BYTES = 400_000_000
# The peak bytes for each real sample: denoising in single and double precision, a σ map or defects, and
# restoring.
_WORKING_BYTES, _MORE_BYTES, _RESTORING_BYTES = {4: 44, 8: 72}, 56, 150
# Larger blocks would save little overlap, and take minutes each.
_LARGEST_BLOCK = 2**25
# Arrays past `_SMALL` samples get at least this many blocks, for workers to share.
_SMALL, _SMALL_SERIES, _FEWEST_BLOCKS = 2**21, 2**23, 10
# The samples in a stored chunk, and in a block of small items.
_TILE, _BATCH = 2**21, 2**22
# Blocks are this many times longer in a series, since every repeat of the scene lowers its noise.
_SERIES_FAVOUR = 5


class Workload(enum.Enum):
    """What is done to a block. A map of σ or the removal of defects makes further copies of it."""

    DENOISING, WITH_COPIES, RESTORING = range(3)

    @classmethod
    def of(cls, has_map: bool, removes_outliers: bool, stripes: object) -> "Workload":
        """That of denoising with these options."""
        return cls.WITH_COPIES if has_map or removes_outliers or stripes is not None else cls.DENOISING


def sample_bytes(dtype: np.dtype, workload: Workload = Workload.DENOISING) -> int:
    """The memory that the work takes for each sample, the sample itself included."""
    parts = 2 if dtype.kind == "c" else 1
    denoising = _WORKING_BYTES[result_dtype(dtype).itemsize // parts] + _MORE_BYTES * (
        workload is Workload.WITH_COPIES
    )
    return dtype.itemsize + parts * (_RESTORING_BYTES if workload is Workload.RESTORING else denoising)


def bytes_for(options: Options) -> int:
    """The same, for the work that these options ask for."""
    denoising = Workload.of(options.has_map, options.removes_outliers, options.stripes)
    return sample_bytes(options.dtype, Workload.RESTORING if options.restoration else denoising)


def process_budget(memory: int | None) -> int:
    """What is left for data of the bytes that a process may take; by default, of most that are free."""
    total = memory or (free_memory() + min(psutil.Process().memory_info().rss, PROGRAM_BYTES // 4)) * 9 // 10
    return max(total - PROGRAM_BYTES, total // 4, 1)


def task_budget(client: Any) -> int:
    """Half of a thread's share of the smallest worker, or else of this process: chunks wait in the rest."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else ()
    shares = [each["memory_limit"] // each["nthreads"] for each in workers if each["memory_limit"]]
    return min(shares, default=total_memory() // worker_count(None)) // 2


def block_limit(options: Options, budget: int) -> int:
    """The most samples that a block should have, if it may take `budget` bytes."""
    shared = max(
        _SMALL if options.layout.series is None else _SMALL_SERIES,
        math.prod(options.layout.shape) // _FEWEST_BLOCKS,
    )
    return min(budget // bytes_for(options), _LARGEST_BLOCK, shared)


def grid_for(options: Options, budget: int, halos: Sequence[Sequence[int]] | None) -> "BlockGrid":
    """Blocks of whole items; or, given a usual halo and a tight one, of parts. Each fits the `budget`."""
    layout, each = options.layout, bytes_for(options)
    if halos is None:
        return BlockGrid.of_items(layout, block_limit(options, budget))
    # Where memory is tight, blocks cannot be long in a series either.
    for halo, roles in zip(halos, (layout, options.as_volume().layout), strict=True):
        grid = BlockGrid.of_parts(roles, block_limit(options, budget), halo)
        if grid.overlap_share > 0.5:  # With many axes or channels, only large blocks are worth their overlap.
            grid = BlockGrid.of_parts(roles, budget // each, halo)
        if (needed := grid.block_size * each) <= budget:
            return grid
    raise ValueError(
        f"memory leaves {budget / 1e6:,.1f} MB for a block, and the smallest needs"
        f" {needed / 1e6:,.1f} MB: allow more, or name independent axes in batch_axes"
    )


class Block(NamedTuple):
    """The `region` of the array that is read, and the `core` of it whose result is kept."""

    core: Region
    region: Region

    @property
    def inside(self) -> Region:
        """The core's place within the region."""
        pairs = zip(self.core, self.region, strict=True)
        return tuple(slice(core.start - whole.start, core.stop - whole.start) for core, whole in pairs)


@dataclass(frozen=True)
class BlockGrid:
    """Blocks whose cores start at multiples of `steps`, and whose regions reach `overlap` further.

    Each step is a multiple of `tile`, so no two blocks write to one chunk of a store that has such chunks.
    """

    shape: Shape
    steps: Shape
    overlap: Shape
    tile: Shape

    @classmethod
    def of_items(cls, layout: Layout, most: int) -> "BlockGrid":
        """Blocks of whole items, several at a time if they are small and `most` samples allow it."""
        steps = list(layout.shape)
        count = min(most, _BATCH) // layout.item_size
        for axis in reversed(layout.batch_axes):
            steps[axis] = max(1, min(count, steps[axis]))
            count //= steps[axis]
        tile = [_tile_side(layout, axis, step) for axis, step in enumerate(steps)]
        return cls(layout.shape, tuple(steps), (0,) * len(steps), tuple(tile))

    @classmethod
    def of_parts(cls, layout: Layout, most: int, reach: Sequence[int]) -> "BlockGrid":
        """The fewest blocks of at most `most` samples, or the smallest if none are that small.

        They overlap by `reach` on each spatial axis, and are longest where that is, which wastes least.
        """
        shape = layout.shape
        steps = [1 if axis in layout.batch_axes else length for axis, length in enumerate(shape)]
        reaches = dict(zip(layout.spatial_axes, reach, strict=True))
        pieces, favours = dict.fromkeys(reaches, 1), {layout.series_axis: _SERIES_FAVOUR}
        while True:
            overlap = [reaches[axis] if pieces.get(axis, 1) > 1 else 0 for axis in range(len(shape))]
            tile = [_tile_side(layout, axis, step) for axis, step in enumerate(steps)]
            whole_tiles = (-(-step // side) * side for step, side in zip(steps, tile, strict=True))
            grid = cls(shape, tuple(whole_tiles), tuple(overlap), tuple(tile))
            divisible = [axis for axis in pieces if shape[axis] // (pieces[axis] + 1) >= reaches[axis]]
            if grid.block_size <= most or not divisible:
                return grid
            axis = max(divisible, key=lambda axis: steps[axis] / reaches[axis] / favours.get(axis, 1))
            pieces[axis] += 1 + pieces[axis] // 64
            steps[axis] = max(reaches[axis], -(-shape[axis] // pieces[axis]))

    def _spans_along(self, axis: int) -> list[tuple[slice, slice]]:
        """The cores and regions along one axis."""
        length, extra = self.shape[axis], self.overlap[axis]
        # A last core that is shorter than the overlap lies within the region before it, and joins that.
        cuts = [*range(0, max(1, min(length, length - extra + 1)), self.steps[axis]), length]
        return [
            (slice(start, stop), slice(max(0, start - extra), min(length, stop + extra)))
            for start, stop in itertools.pairwise(cuts)
        ]

    def block(self, index: int) -> Block:
        """The block with this number, in C order."""
        place = np.unravel_index(index, list(map(len, self._spans)))
        return Block(*zip(*(along[at] for along, at in zip(self._spans, place, strict=True)), strict=True))

    @functools.cached_property
    def _spans(self) -> list[list[tuple[slice, slice]]]:
        return [self._spans_along(axis) for axis in range(len(self.shape))]

    @property
    def chunks(self) -> tuple[Shape, ...]:
        """The lengths of the cores along each axis."""
        return tuple(tuple(core.stop - core.start for core, _ in along) for along in self._spans)

    @property
    def count(self) -> int:
        """The number of blocks."""
        return math.prod(map(len, self.chunks))

    @property
    def block_size(self) -> int:
        """The samples in the largest region."""
        return math.prod(map(max, self._region_lengths()))

    @property
    def overlap_share(self) -> float:
        """The share of all the regions' samples that lie outside their cores."""
        return 1 - math.prod(self.shape) / math.prod(map(sum, self._region_lengths()))

    def _region_lengths(self) -> list[list[int]]:
        return [[part.stop - part.start for _, part in along] for along in self._spans]


def _tile_side(layout: Layout, axis: int, step: int) -> int:
    """The side of the fewest equal chunks that cover a step. Viewers read one channel at a time."""
    if axis == layout.channel_axis:
        return step if axis == len(layout.shape) - 1 or math.prod(layout.space) < 2**16 else 1
    if axis in layout.batch_axes:
        return step
    return -(-step // math.ceil(step / round(_TILE ** (1 / len(layout.space)))))
