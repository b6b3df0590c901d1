"""Small windows from all over an array that is too large to read."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .layout import Layout
from .patches import fit_patch

Region = tuple[slice, ...]
#: Returns the values in each region.
Reader = Callable[[Sequence[Region]], Sequence[NDArray]]

_WINDOW, _COUNT = 2**17, 32
# Windows are sought among this many before a few are thought enough.
_PATIENCE = 1024


class Excerpt(NamedTuple):
    """A region of one item, with every channel, and its values."""

    region: Region
    values: NDArray

    def planes(self, layout: Layout) -> NDArray:
        """The values as planes, given the whole array's layout. They have each of its spatial axes."""
        planes = layout.of_part(self.values.shape).planes(self.values, (0,) * len(layout.batch_axes))
        return planes.reshape(-1, *(self.values.shape[axis] for axis in layout.spatial_axes))


def dask_reader(array: Any) -> Reader:
    """Regions are computed together, so that a chunk that several need is made once."""
    import dask

    return lambda regions: dask.compute(*(array[region] for region in regions))


def draw_excerpts(read: Reader, layout: Layout, item: tuple[int, ...] | None = None) -> list[Excerpt]:
    """Windows of one shape from one item, or from all. None is empty or constant, unless all the data is.

    They are spread evenly, and the same on every call. Those with the least padding come first.
    """
    shrink = math.isqrt(layout.item_size // math.prod(layout.space))
    sides = [length if axis == layout.channel_axis else 1 for axis, length in enumerate(layout.shape)]
    for axis, side in zip(layout.spatial_axes, fit_patch(layout.space, _WINDOW // shrink), strict=True):
        sides[axis] = side
    fixed = {} if item is None else dict(zip(layout.batch_axes, item, strict=True))
    starts = [
        [fixed[axis]] if axis in fixed else np.linspace(0, n - side, -(-n // side)).astype(int).tolist()
        for axis, (n, side) in enumerate(zip(layout.shape, sides, strict=True))
    ]
    counts = tuple(map(len, starts))
    order = np.random.default_rng(0).permutation(math.prod(counts))
    wanted = max(4, _COUNT // shrink)

    def region_at(index: int) -> Region:
        corner = (along[at] for along, at in zip(starts, np.unravel_index(index, counts), strict=True))
        return tuple(slice(start, start + side) for start, side in zip(corner, sides, strict=True))

    found: list[tuple[float, Excerpt]] = []
    for first in range(0, len(order), wanted):
        regions = [region_at(index) for index in order[first : first + wanted]]
        excerpts = list(map(Excerpt, regions, read(regions)))
        found += [(share, each) for each in excerpts if (share := _varying_share(each.planes(layout)))]
        if len(found) >= wanted or (found and first >= _PATIENCE):
            break
    found.sort(key=lambda pair: -round(pair[0], 1))
    return [excerpt for _, excerpt in found[:wanted]] or excerpts[:1]


def _varying_share(planes: NDArray) -> float:
    """The share of the positions where some channel differs from the one before."""
    flat = planes.reshape(len(planes), -1)
    changes = (flat[:, 1:] < flat[:, :-1]) | (flat[:, 1:] > flat[:, :-1])
    return np.count_nonzero(changes.any(axis=0)) / flat.shape[1]
