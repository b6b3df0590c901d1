"""Random offsets of whole rows or columns of an image, as a sensor's read-out leaves them.

Their spectrum is a ridge far narrower than windows resolve, so they are measured apart and added to it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .periodogram import resample

_SHORTEST_SIDE = 48
_GRID = 128
# Offsets are told from the picture's shading only over fewer lines than this.
_SHADING_LINES = 15


class Stripes(NamedTuple):
    """The offsets of lines, which broadcast against their stack, and their variance in each channel."""

    offsets: NDArray
    variances: NDArray


def find_stripes(stack: NDArray) -> dict[int, Stripes]:
    """For each axis of a stack (channels, excerpts, rows, columns) along which stripes run."""
    found = {}
    for along in (2, 3) if stack.ndim == 4 and min(stack.shape[2:]) >= _SHORTEST_SIDE else ():
        lines = np.moveaxis(stack, along, 3)
        steps = np.nan_to_num(np.diff(lines[..., :: -(-lines.shape[3] // 96)], axis=2))
        first, second = (midmean(half, 3) for half in np.array_split(steps, 2, axis=3))
        striped = np.array([_are_stripes(*halves) for halves in zip(first, second, strict=True)])
        if striped.mean() >= 0.25:  # Of many channels, one would seem striped by chance.
            from scipy.ndimage import uniform_filter1d

            offsets = np.pad(np.cumsum((first + second) / 2, axis=2), [(0, 0), (0, 0), (1, 0)])
            offsets = (offsets - uniform_filter1d(offsets, _SHADING_LINES, axis=2)) * striped[:, None, None]
            found[along] = Stripes(np.expand_dims(offsets, along), np.mean(offsets**2, axis=(1, 2)))
    return found


def midmean(values: NDArray, axis: int) -> NDArray:
    """The mean of the middle half of the values along an axis."""
    length = values.shape[axis]
    return np.sort(values, axis).take(range(length // 4, length - length // 4), axis).mean(axis)


def _are_stripes(first: NDArray, second: NDArray) -> bool:
    """Whether both halves of most lines step alike, and as independent offsets do."""
    steps = (first + second) / 2
    spread = np.median(np.abs(steps))
    if not spread > 2 * np.median(np.abs(first - second) / 2):
        return False
    # Independent offsets give steps as large over several lines as over one; shading and gratings do not.
    totals = np.cumsum(steps, axis=1)
    ratios = [np.median(np.abs(totals[:, lag:] - totals[:, :-lag])) / spread for lag in (2, 3, 4)]
    return bool(max(np.abs(np.log(np.add(ratios, 1e-9)))) < 0.15 + 3 / math.sqrt(steps.size))


def with_ridges(spectrum: NDArray, variances: dict[int, NDArray]) -> NDArray:
    """Add stripes to spectra (components, rows, columns), given their variance `along` each axis."""
    grid = (_GRID, _GRID)
    result = np.stack([resample(each, grid, grid) for each in spectrum])
    for along, variance in variances.items():
        np.moveaxis(result, along - 1, 1)[:, 0] += _GRID * variance[:, None]
    return result
