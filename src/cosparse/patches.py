"""N-D patch geometry: sampling, gathering and merging, tile by tile.

Dimension is data here, not code. A tile is copied to a flat buffer, and a patch in it is a table of offsets.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike, NDArray

from .kernels.runs import RUN, gather, merge, spread
from .kernels.vectors import LANES
from .parallel import Progress, map_in_order

Shape = tuple[int, ...]

# Kernels read and write whole vectors, up to this far past the end of a buffer.
_SPARE = 2 * LANES


def fit_patch(space: Shape, size: int, spacing: Sequence[float] | None = None) -> Shape:
    """The patch of about `size` samples that fits in `space` and is nearest to a cube.

    With `spacing`, the distance between samples along each axis, it is a cube in those units.
    """
    return _grow_patch(tuple(space), size, tuple(spacing or [1.0] * len(space)))


@functools.lru_cache(maxsize=1024)
def _grow_patch(space: Shape, size: int, steps: tuple[float, ...]) -> Shape:
    patch = [1] * len(space)
    while growable := [axis for axis in reversed(range(len(space))) if patch[axis] < space[axis]]:
        axis = min(growable, key=lambda axis: (patch[axis] + 1) * steps[axis])
        now = math.prod(patch)
        if now * now * (patch[axis] + 1) / patch[axis] > size * size:
            break
        patch[axis] += 1
    return tuple(patch)


def sample_patches(planes: NDArray, patch: Shape, count: int, rng: np.random.Generator) -> NDArray:
    """Up to `count` different random patches of the planes, as rows. Each lies in one plane."""
    windows = sliding_window_view(planes, (1, *patch))
    positions = windows.shape[: planes.ndim]
    available = math.prod(positions)
    chosen = rng.choice(available, min(count, available), replace=False)
    return windows[np.unravel_index(chosen, positions)].reshape(len(chosen), math.prod(patch))


def sample_from_all(arrays: Iterable[NDArray], patch: Shape, count: int, rng: np.random.Generator) -> NDArray:
    """Up to `count` random patches, as rows, from planes that are seen once and one at a time.

    Every patch is equally likely. Planes that are smaller than the patch give none. Patches that hold NaN
    are dropped after the draw.
    """
    kept = np.empty((0, math.prod(patch)), np.float32)
    seen = 0
    for planes in arrays:
        positions = [length - side + 1 for length, side in zip(planes.shape[1:], patch, strict=True)]
        if min(positions) < 1:
            continue
        available = len(planes) * math.prod(positions)
        if not seen:
            kept, seen = sample_patches(planes, patch, count, rng), available
            continue
        # How many of a uniform draw from all the patches so far would fall in these planes.
        draw = rng.choice(seen + available, min(count, seen + available), replace=False)
        fresh = int(np.count_nonzero(draw >= seen))
        stay = rng.choice(len(kept), len(draw) - fresh, replace=False)
        kept = np.concatenate([kept[stay], sample_patches(planes, patch, fresh, rng)])
        seen += available
    return kept[~np.isnan(kept).any(axis=1)] if np.isnan(kept).any() else kept


def flat_offsets(coordinates: Sequence[NDArray], shape: Shape) -> NDArray:
    """The flat index, in an array of `shape`, of every combination of one coordinate on each axis."""
    offsets = np.zeros(1, np.intp)
    for along_axis, length in zip(coordinates, shape, strict=True):
        offsets = (offsets[:, None] * length + along_axis).ravel()
    return offsets


class RunTable(NamedTuple):
    """A patch as the kernels in `kernels.runs` take it."""

    runs: NDArray
    window: NDArray


@functools.lru_cache(maxsize=256)
def run_table(patch: Shape, shape: Shape, taper: float = 0.0) -> RunTable:
    """The runs of `patch` in an array of `shape`. Its weights fall by exp(−taper) from centre to edge."""
    *leading, width = patch
    firsts = np.arange(0, width, RUN)
    starts = [*map(np.arange, leading), firsts]
    runs = np.stack([flat_offsets(starts, shape), flat_offsets(starts, patch)], axis=1)
    profiles = [np.exp(-taper * ((2 * np.arange(side) + 1) / side - 1) ** 2) for side in patch]
    window = np.zeros((*leading, len(firsts) * RUN), np.float32)
    window[..., :width] = functools.reduce(np.multiply.outer, profiles)
    return RunTable(runs, window.reshape(-1, RUN))


@dataclass(frozen=True)
class Tile:
    """A region of the data, and on each axis the corners, within it, of the patches that it handles."""

    region: tuple[slice, ...]
    corners: tuple[NDArray, ...]

    @functools.cached_property
    def shape(self) -> Shape:
        """The shape of the region."""
        return tuple(part.stop - part.start for part in self.region)

    def buffer(self, channels: int, dtype: DTypeLike) -> NDArray:
        """Zeros, with one flat row for each channel."""
        return np.zeros((channels, math.prod(self.shape) + _SPARE), dtype)

    def unflatten(self, buffer: NDArray) -> NDArray:
        """A view of a buffer as planes."""
        return buffer[:, :-_SPARE].reshape(len(buffer), *self.shape)

    def cut(self, planes: NDArray) -> NDArray:
        """The region of the planes, as a buffer."""
        buffer = self.buffer(len(planes), planes.dtype)
        self.unflatten(buffer)[...] = planes[:, *self.region]
        return buffer


def make_tiles(
    space: Shape,
    patch: Shape,
    stride: Shape,
    count: int,
    phase: Shape | None = None,
    margin: Shape | None = None,
) -> list[Tile]:
    """Cover `space` with patches on a grid, about `count` of them in a tile.

    Corners lie at `phase` plus multiples of `stride`, and at both borders. A tile's region extends
    `margin` beyond its patches.
    """
    nothing = (0,) * len(space)
    grids = []
    for length, side, step, first in zip(space, patch, stride, phase or nothing, strict=True):
        last = length - side
        inner = np.arange(first % step or step, last, step)
        grids.append(np.concatenate([[0], inner, [last]]) if last else np.zeros(1, np.intp))
    pieces = [1] * len(space)
    while math.prod(sides := [len(grid) / n for grid, n in zip(grids, pieces, strict=True)]) > count:
        pieces[int(np.argmax(sides))] += 1
    spans = []
    for grid, n, length, side, extra in zip(grids, pieces, space, patch, margin or nothing, strict=True):
        parts = np.array_split(grid, n)
        regions = [slice(max(0, int(p[0]) - extra), min(length, int(p[-1]) + side + extra)) for p in parts]
        spans.append([(region, part - region.start) for region, part in zip(regions, parts, strict=True)])
    return [Tile(*zip(*combination, strict=True)) for combination in itertools.product(*spans)]


def blend_tiles(
    estimate: Callable[[Tile, RunTable, NDArray, NDArray], None],
    like: NDArray,
    tiles: list[Tile],
    patch: Shape,
    taper: float,
    n_jobs: int | None,
    progress: Progress | None,
) -> NDArray:
    """The weighted mean of overlapping patch estimates, as planes shaped `like`.

    ``estimate(tile, table, sums, corner_weights)`` adds a tile's weighted patches to the buffer `sums`, and
    each weight to the buffer `corner_weights` at its patch's corner.
    """

    def work(tile: Tile) -> tuple[Tile, NDArray, NDArray]:
        table = run_table(patch, tile.shape, taper)
        sums, corner_weights, weights = (tile.buffer(len(like), like.dtype) for _ in range(3))
        estimate(tile, table, sums, corner_weights)
        for channel in range(len(like)):
            spread(corner_weights[channel], *table, weights[channel])
        return tile, tile.unflatten(sums), tile.unflatten(weights)

    sums, weights = np.zeros(like.shape, like.dtype), np.zeros(like.shape, like.dtype)
    for done, (tile, tile_sums, tile_weights) in enumerate(map_in_order(work, tiles, n_jobs), 1):
        sums[:, *tile.region] += tile_sums
        weights[:, *tile.region] += tile_weights
        if progress:
            progress(done / len(tiles))
    return np.divide(sums, weights, out=sums)


def filter_patches(
    planes: NDArray,
    patch: Shape,
    filter_rows: Callable[[NDArray, int], NDArray | None],
    *,
    stride: Shape | None = None,
    phase: Shape | None = None,
    taper: float = 0.0,
    n_jobs: int | None = None,
    progress: Progress | None = None,
) -> NDArray:
    """Filter the patches of each plane and average them where they overlap.

    ``filter_rows(rows, channel)`` changes a few thousand patches in place, and may return a positive weight
    for each. `rows` is C-contiguous; its columns after the patch's are padding, to be left finite.
    """
    size = math.prod(patch)

    def estimate(tile: Tile, table: RunTable, sums: NDArray, corner_weights: NDArray) -> None:
        corners = flat_offsets(tile.corners, tile.shape)
        rows = np.zeros((len(corners), size + RUN), planes.dtype)
        for channel, source in enumerate(tile.cut(planes)):
            gather(source, corners, table.runs, rows)
            weights = filter_rows(rows, channel)
            if weights is None:
                weights = np.ones(len(rows), planes.dtype)
            merge(rows, weights, corners, *table, sums[channel])
            corner_weights[channel, corners] = weights

    tiles = make_tiles(planes.shape[1:], patch, stride or (1,) * len(patch), max(256, 2**18 // size), phase)
    return blend_tiles(estimate, planes, tiles, patch, taper, n_jobs, progress)
