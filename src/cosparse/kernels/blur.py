"""Separable weighted means, taken only at the places where they are wanted."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .compiler import kernel


def gaussian_taps(width: float) -> NDArray:
    """A Gaussian with this standard deviation and a peak of 1, out to three times that."""
    reach = round(3 * width)
    return np.exp(-0.5 * (np.arange(-reach, reach + 1) / (width or 1)) ** 2)


def taps_within(taps: NDArray, length: int, stride: int = 1) -> NDArray:
    """The sum of the centred taps that fall inside an axis, at every `stride`-th place."""
    sums, places, reach = np.append(0, taps.cumsum()), np.arange(0, length, stride), len(taps) // 2
    return sums[np.minimum(length - places + reach, len(taps))] - sums[np.maximum(reach - places, 0)]


def blur(values: NDArray, widths: Sequence[float], stride: int = 1) -> NDArray:
    """Gaussian means over the last axes, of the samples that exist, at every `stride`-th place."""
    for axis, width in enumerate(widths, values.ndim - len(widths)):
        if width:
            taps = gaussian_taps(width)
            values = correlate(values, axis, taps, 1 / taps_within(taps, values.shape[axis], stride), stride)
    return values


def correlate(values: NDArray, axis: int, taps: NDArray, scales: NDArray, stride: int = 1) -> NDArray:
    """The sum under the centred taps at every `stride`-th place of an axis, times that place's scale."""
    shape, dtype = values.shape, values.dtype
    lines = np.ascontiguousarray(values).reshape(math.prod(shape[:axis]), shape[axis], -1)
    out, weights = (
        np.empty((len(lines), len(scales), lines.shape[2]), dtype),
        (taps.astype(dtype), scales.astype(dtype)),
    )
    if axis < values.ndim - 1:
        _across(lines, *weights, stride, out)
    else:
        padded, sums = np.zeros((2, shape[axis] + len(taps)), dtype)
        _along(lines.reshape(len(lines), -1), *weights, stride, padded, sums, out.reshape(len(out), -1))
    return out.reshape(*shape[:axis], len(scales), *shape[axis + 1 :])


@kernel
def _across(lines: NDArray, taps: NDArray, scales: NDArray, stride: int, out: NDArray) -> None:
    for outer in range(len(lines)):
        for place in range(len(scales)):
            start, sums = place * stride - len(taps) // 2, out[outer, place]
            for j in range(len(sums)):
                sums[j] = 0
            for at in range(max(start, 0), min(start + len(taps), lines.shape[1])):
                weight, line = taps[at - start] * scales[place], lines[outer, at]
                for j in range(len(sums)):
                    sums[j] += weight * line[j]


@kernel
def _along(
    lines: NDArray, taps: NDArray, scales: NDArray, stride: int, padded: NDArray, sums: NDArray, out: NDArray
) -> None:
    length, inside = lines.shape[1], padded[len(taps) // 2 :]
    for outer in range(len(lines)):
        for j in range(length):
            inside[j], sums[j] = lines[outer, j], 0
        for at in range(len(taps)):
            weight, line = taps[at], padded[at:]
            for j in range(length):
                sums[j] += weight * line[j]
        for place in range(len(scales)):
            out[outer, place] = sums[place * stride] * scales[place]
