"""Convolution of planes whose borders are open: the scene goes on beyond them, and blurs in."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import fft
from scipy.ndimage import uniform_filter

from ..arrays.patches import Shape
from .measurement import conjugate_gradients
from .psf import core_radii, halo_radii

# An axis wraps if the squared step across its ends is at most this many times the largest beside it.
_SEAMLESS = 2.0


@dataclass(frozen=True)
class Convolution:
    """Circular convolution on a grid that has room for the scene past each border of the data.

    Attributes
    ----------
    margins
        The samples before and after the data, along each axis of space.
    response
        The transform on that grid of one PSF, or of one for each plane.
    """

    space: Shape
    margins: tuple[tuple[int, int], ...]
    response: NDArray

    @classmethod
    def of(cls, psfs: NDArray, space: Shape, circular: Sequence[bool], dtype: DTypeLike) -> "Convolution":
        """For PSFs of shape (1 or planes, *sides), and data that is `circular` along some axes."""
        margins, reaches = [], np.maximum(np.multiply(core_radii(psfs), 2), halo_radii(psfs)).tolist()
        for length, side, reach, wraps in zip(space, psfs.shape[1:], reaches, circular, strict=True):
            # Opposite borders may share the room that only the PSF's faint tails reach.
            room = max(side // 2, min(side - 1, 2 * reach), side - length)
            extra = (
                0
                if (wraps and side <= length) or side == 1
                else fft.next_fast_len(length + room, True) - length
            )
            margins.append((extra // 2, extra - extra // 2))
        grid, axes = np.add(space, np.sum(margins, axis=1)), range(1, psfs.ndim)
        padded = np.pad(psfs.astype(dtype), [(0, 0), *((0, rest) for rest in grid - psfs.shape[1:])])
        centred = np.roll(padded, [-(side // 2) for side in psfs.shape[1:]], axes)
        return cls(space, tuple(margins), fft.rfftn(centred, axes=axes))

    @property
    def grid(self) -> Shape:
        return tuple(length + sum(margin) for length, margin in zip(self.space, self.margins, strict=True))

    @functools.cached_property
    def mirrored(self) -> NDArray:
        """The response of the adjoint."""
        return self.response.conj()

    def filter(self, x: NDArray, response: NDArray) -> NDArray:
        """Multiply the transform of each plane on the grid."""
        axes = range(1, x.ndim)
        transform = fft.rfftn(x, axes=axes)
        transform *= response
        return fft.irfftn(transform, x.shape[1:], axes, overwrite_x=True)

    def complete(self, x: NDArray, unknown: NDArray, cost: NDArray, steps: int) -> None:
        """Move the `unknown` samples of x towards the least xᵀ R x. The filter R has the response `cost`."""
        places = np.flatnonzero(unknown)

        def spread(values: NDArray) -> NDArray:
            planes = np.zeros_like(x)
            planes.put(places, values)
            return planes

        def pull(planes: NDArray) -> NDArray:
            return self.filter(planes, cost).take(places)

        if len(places):
            right = -pull(x)
            x += spread(conjugate_gradients(lambda values: pull(spread(values)), right, 0 * right, steps))

    def padded(self, planes: NDArray, mode: Literal["constant", "edge", "symmetric"] = "constant") -> NDArray:
        """Planes of the data on the grid, continued as `numpy.pad` does."""
        return np.pad(planes, [(0, 0), *self.margins], mode)

    def cropped(self, x: NDArray) -> NDArray:
        """The part of planes on the grid that lies where the data does."""
        return x[
            :, *(slice(before, before + n) for (before, _), n in zip(self.margins, self.space, strict=True))
        ]


def circular_axes(planes: NDArray, sides: Shape, extent: Shape) -> list[bool]:
    """Along each axis, whether the planes run on smoothly from their end to their start.

    They do after a circular blur by a PSF with these `sides`, unless they are only a part of that `extent`.
    """
    triples = enumerate(zip(planes.shape[1:], sides, extent, strict=True), 1)
    return [1 < side <= length == whole and _wraps(planes, axis) for axis, (length, side, whole) in triples]


def _wraps(planes: NDArray, axis: int) -> bool:
    if planes.shape[axis] < 8 or planes.size < 16 * planes.shape[axis]:  # Too little to tell.
        return False
    around = np.moveaxis(planes.take(range(-3, 3), axis), axis, 0).astype(float)
    # Averaged along the seam, so that noise does not hide it.
    steps = uniform_filter(np.diff(around, axis=0), 7, axes=range(2, around.ndim))
    powers = np.mean(steps.reshape(5, -1) ** 2, axis=1)
    return bool(powers[2] <= _SEAMLESS * np.delete(powers, 2).max())
