"""Means over bins of samples, and the interpolation back."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .patches import Shape

# The parameter of Keys' cubic. Under his −0.5 it sharpens, which undoes some of the blur of a bin.
_SHARPNESS = -0.85


@dataclass(frozen=True)
class Binning:
    """Bins of the shape `sides` over planes of the shape `space`, which start at `origin` in a whole array.

    Bins are anchored to that array. One that would cross a border is moved inside.
    """

    space: Shape
    sides: Shape
    origin: Shape

    @property
    def size(self) -> int:
        """The samples in a bin."""
        return math.prod(self.sides)

    def means(self, planes: NDArray) -> NDArray:
        """The mean of each bin."""
        for axis, length, side, first in self._axes():
            starts = np.arange(first, length, side).clip(0, length - side)
            planes = functools.reduce(np.add, (planes.take(starts + step, axis) for step in range(side)))
        return planes / self.size

    def interpolated(self, means: NDArray) -> NDArray:
        """Smooth planes that have about these means."""
        for axis, length, side, first in reversed(self._axes()):
            below, share = np.divmod((np.arange(length) - first + 0.5) / side - 0.5, 1)
            shape, result = (-1, *(1,) * (means.ndim - 1 - axis)), 0
            for step in range(-1, 3):
                term = means.take(below.astype(int) + step, axis, mode="clip")
                term *= _cubic(np.abs(share - step)).astype(means.dtype).reshape(shape)
                result = np.add(term, result, out=term)
            means = term
        return means

    def _axes(self) -> list[tuple[int, int, int, int]]:
        """Each binned axis of the planes, its length, the bins' side, and where the first bin starts."""
        rows = enumerate(zip(self.space, self.sides, self.origin, strict=True), 1)
        return [(axis, length, side, -(start % side)) for axis, (length, side, start) in rows if side > 1]


def _cubic(distances: NDArray) -> NDArray:
    near = ((_SHARPNESS + 2) * distances - _SHARPNESS - 3) * distances**2 + 1
    return np.where(distances <= 1, near, _SHARPNESS * (distances - 1) * (distances - 2) ** 2)
