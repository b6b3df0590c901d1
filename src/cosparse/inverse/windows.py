"""The windows of an item on which a deconvolution is fitted."""

import math

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import fit_patch
from ..pipeline.excerpts import Excerpt, draw_excerpts, read_excerpts
from ..pipeline.options import Options
from ..pipeline.source import Source
from .psf import core_radii

# The least side of a window, in radii of the PSF's core.
_CORES = 8


def by_contrast(
    options: Options, source: Source, item: tuple[int, ...], psfs: NDArray, positions: int
) -> list[Excerpt]:
    """Windows of about so many positions, by falling contrast; or all of an item that is not much larger."""
    space, cores = options.layout.space, np.add(core_radii(psfs), 1)
    if math.prod(space) <= 2 * positions:
        return read_excerpts(options, source, [options.layout.region_of(item)])
    sides = np.maximum(fit_patch(space, positions, (1 / cores).tolist()), np.minimum(_CORES * cores, space))
    return sorted(
        draw_excerpts(options, source, item, space=tuple(sides.tolist())), key=_contrast, reverse=True
    )


def _contrast(excerpt: Excerpt) -> float:
    planes = np.ma.masked_invalid(excerpt.planes.astype(float))
    return float(planes.reshape(len(planes), -1).std(axis=1).filled(0).sum())
