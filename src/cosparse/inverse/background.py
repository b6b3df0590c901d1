"""The smooth level under which a blurred scene does not fall: the sky, or a glow and the camera's offset."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..noise.curve import VarianceCurve
from .convolution import Convolution
from .psf import core_radii

_SMALLEST_CELL, _CELL_SIZE = 32, 2**12
# The darkest samples of a cell, and the level that tells whether they are a plateau or the end of a slope.
_QUANTILES = 0.01, 0.3
# In σ: a denoiser leaves ripples of the first size between the two, and the second is a slope. The background
# lies this many times the difference under a slope.
_RIPPLES, _MARGIN = (0.4, 1.0), 1.7


def background_of(
    plane: NDArray, seen: NDArray, psf: NDArray, curve: VarianceCurve, circular: Sequence[bool]
) -> NDArray:
    """For a denoised plane whose noise had this curve. It lies on a plateau, and far under a slope."""
    sides = np.maximum(np.multiply(psf.shape, 2), max(_SMALLEST_CELL, _CELL_SIZE ** (1 / plane.ndim)))
    counts = np.maximum(plane.shape // sides, 1).astype(int)
    edges = [
        np.linspace(0, length, count + 1).astype(int)
        for length, count in zip(plane.shape, counts, strict=True)
    ]
    levels, cleared = np.empty(counts, plane.dtype), _without_haze(plane, psf)
    for index in np.ndindex(*counts):
        cell = tuple(slice(*each[at : at + 2]) for each, at in zip(edges, index, strict=True))
        places = np.flatnonzero(seen[cell] | ~seen[cell].any())
        places = places[:: len(places) // _CELL_SIZE | 1]
        values = plane[cell].flat[places]
        darkest, dim = np.quantile(values, _QUANTILES)
        clear = np.median(cleared[cell].flat[places[values <= dim]])
        margin = np.interp(dim - darkest, np.multiply(_RIPPLES, np.sqrt(curve(dim))), (0, _MARGIN))
        levels[index] = min(dim, clear + (dim - darkest) / 2) - margin * (dim - darkest)
    for axis, length in enumerate(plane.shape):
        # Its ends would not meet along a circular axis.
        lowest = levels.min(axis=axis, keepdims=True) if circular[axis] else _lowest_nearby(levels, axis)
        levels = _interpolated(lowest, axis, length)
    return levels


def least_offset(plane: NDArray, curve: VarianceCurve) -> float:
    """A lower bound on the camera's offset: where photon noise would vanish, less the doubt in that."""
    if curve.gain <= 0:
        return -math.inf
    zero, darkest = curve.levels[0] - curve.variances[0] / curve.gain, float(plane.min())
    return min(zero - (darkest - zero) / 2, darkest)


def filling(light: NDArray) -> float:
    """The share of the samples that light above a background would fill, were it even where there is any."""
    energy = np.square(light.clip(0), dtype=float).mean()
    return float(light.clip(0).mean(dtype=float) ** 2 / energy) if energy else 1.0


def _without_haze(plane: NDArray, psf: NDArray) -> NDArray:
    """What each sample would be without the light that the PSF's tails bring. It holds far from sources."""
    tails, centre = psf.copy(), plane.mean()
    tails[
        *(slice(n // 2 - r, n // 2 + r + 1) for n, r in zip(psf.shape, core_radii(psf[None]), strict=True))
    ] = 0
    convolution = Convolution.of(tails[None], plane.shape, [False] * plane.ndim, plane.dtype)
    haze = convolution.filter(convolution.padded(plane[None] - centre, "symmetric"), convolution.response)
    return centre + (plane - centre - convolution.cropped(haze)[0]) / max(1 - float(tails.sum()), 0.05)


def _lowest_nearby(levels: NDArray, axis: int) -> NDArray:
    """Or else interpolation would lift the level of a dark cell towards that of a bright neighbour."""
    places = np.arange(levels.shape[axis])
    return np.min([levels.take(places + step, axis, mode="clip") for step in (-1, 0, 1)], axis=0)


def _interpolated(levels: NDArray, axis: int, length: int) -> NDArray:
    count = levels.shape[axis]
    if count == 1:
        return levels
    below, share = np.divmod(((np.arange(length) + 0.5) * count / length - 0.5).clip(0), 1)
    lower, upper = (levels.take(below.astype(int) + step, axis, mode="clip") for step in (0, 1))
    return lower + share.astype(levels.dtype).reshape(-1, *(1,) * (levels.ndim - 1 - axis)) * (upper - lower)
