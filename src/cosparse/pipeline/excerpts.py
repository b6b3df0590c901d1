"""The parts of an array that are fitted on: all of a small one, and windows from all over a large one."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays.layout import Layout, Region
from ..arrays.patches import Shape, fit_across, fit_patch
from ..defects.detector import Part
from ..defects.stripes import remove_stripes
from .options import Options
from .source import Source

#: The positions in all the excerpts together, for one channel.
POSITIONS = 2**20
_WINDOWS, _MOST_ITEMS = 32, 1024
# Once something is found, the search for enough windows ends after so many.
_PATIENCE = 4096


class Excerpt(NamedTuple):
    """A region of one item, its values as planes, the σ that was given for them, and where outliers were."""

    region: Region
    planes: NDArray
    sigmas: NDArray | None
    replaced: NDArray | None = None

    def part(self, options: Options) -> Part:
        """The same, as a detector of outliers takes it."""
        sigmas = self.sigmas if options.has_map else None
        return Part(self.planes, options.corner(self.region), options.extent, options.layout.series, sigmas)


def draw_excerpts(
    options: Options,
    source: Source,
    item: tuple[int, ...] | None,
    positions: int = POSITIONS,
    most: int = _MOST_ITEMS,
    space: Shape | None = None,
) -> list[Excerpt]:
    """At `most` so many windows of one shape, from one item or from all. None is constant, unless all are.

    They depend on the data alone, not on where it is held. Those with the least padding come first.
    Their shape in `space` is near a cube, unless it is given.
    """
    layout, window = options.layout, positions // _WINDOWS
    planes = layout.item_size // math.prod(layout.space) * (2 if options.dtype.kind == "c" else 1)
    budget = max(window, positions // math.isqrt(planes))
    count = layout.item_count if item is None else 1
    space = space or (
        layout.space if count * math.prod(layout.space) <= budget else fit_patch(layout.space, window)
    )
    sides = dict(zip(layout.spatial_axes, space, strict=True))
    fixed = layout.region_of(item or (0,) * len(layout.batch_axes))
    if count == 1 and space == layout.space:
        return read_excerpts(options, source, [fixed])

    def places_along(axis: int) -> list[slice]:
        if axis not in sides and (item is not None or axis not in layout.batch_axes):
            return [fixed[axis]]
        length, side = layout.shape[axis], sides.get(axis, 1)
        starts = np.linspace(0, length - side, math.ceil(length / side)).round().astype(int).tolist()
        return [slice(start, start + side) for start in starts]

    places = list(map(places_along, range(len(layout.shape))))
    counts = tuple(map(len, places))
    order = np.random.default_rng(0).permutation(math.prod(counts))
    wanted = min(most, max(1, budget // math.prod(space)))
    found: list[tuple[float, Excerpt]] = []
    for first in range(0, len(order), wanted):
        indices = zip(*np.unravel_index(order[first : first + wanted], counts), strict=True)
        excerpts = read_excerpts(
            options, source, [tuple(map(list.__getitem__, places, index)) for index in indices]
        )
        found += [(share, each) for each in excerpts if (share := _varying_share(each))]
        if len(found) >= wanted or (found and first >= _PATIENCE):
            break
    found.sort(key=lambda pair: -round(pair[0], 1))
    return [excerpt for _, excerpt in found[:wanted]] or excerpts[:1]


def along_series(layout: Layout, longest: int, positions: int) -> Shape:
    """The shape of a window that is long in the series, and has about so many positions in each slice."""
    length = 1 if layout.series is None else min(longest, layout.space[layout.series])
    return fit_across(layout.space, positions, layout.series, length)


def read_excerpts(options: Options, source: Source, regions: list[Region]) -> list[Excerpt]:
    """Read regions that each lie in one item, without the defects that are to be removed."""
    planes = [
        options.layout.planes(options.masked(region, values), (0,) * len(options.layout.batch_axes))
        for region, values in zip(regions, source.read(regions), strict=True)
    ]
    sigmas = [None] * len(regions) if options.sigma is None else options.sigma_planes(regions)
    excerpts = list(map(Excerpt, regions, planes, sigmas))
    if options.stripes is not None:
        for plane in itertools.chain(*planes):
            remove_stripes(plane, *options.stripe_axes)
    if detector := options.detector:
        return [each._replace(replaced=detector.replace_outliers(each.part(options))) for each in excerpts]
    return excerpts


def _varying_share(excerpt: Excerpt) -> float:
    """The share of the positions where some channel that may have noise differs from the sample before."""
    planes = (
        excerpt.planes if excerpt.sigmas is None else np.where(excerpt.sigmas > 0, excerpt.planes, np.nan)
    )
    flat = planes.reshape(len(planes), -1)
    changes = (flat[:, 1:] < flat[:, :-1]) | (flat[:, 1:] > flat[:, :-1])
    return np.count_nonzero(changes.any(axis=0)) / flat.shape[1]
