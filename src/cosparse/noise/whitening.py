"""Make correlated noise white enough for a method that knows only white noise, and go back.

Dividing by the noise's amplitude spectrum √S fails where S has peaks: the method would see nothing of
those frequencies, and leave their noise in. So the peaks are first cut down to a cap, by moving the data
there towards a pilot that thresholds large DCT patches. Troughs are filled to a floor, which keeps the
filter short; what the method then removes too much of is taken back from the data.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape, fit_patch
from ..kernels.tiles import filter_patches
from ..learners.operators import dct_operator
from .periodogram import along_axes, frequency_responses, resample

# Relative to the mean of the spectrum.
_CAP = 4.0
_THRESHOLD = 3.0
_PROCESSED_FLOOR = 1.5
_PILOT_SIZES = {1: 64, 2: 256}


@dataclass(frozen=True)
class Whitening:
    """The filters for planes of shape `space` whose noise has one spectrum."""

    space: Shape
    spectrum: NDArray
    processed: bool

    @property
    def floor(self) -> float:
        """The level that troughs are filled to. A peaked spectrum needs more, or its filter would ring."""
        return _PROCESSED_FLOOR if self.processed else min(0.5, 0.02 * float(np.mean(self.spectrum**2)))

    def apply(self, plane: NDArray, origin: Shape, n_jobs: int | None) -> tuple[NDArray, NDArray]:
        """The plane with the peaks of its noise cut down, and the same whitened."""
        if self.spectrum.max() > 1.2 * _CAP:
            noise = plane - threshold_dct(plane, self.spectrum, origin, n_jobs)
            plane = plane - self._filter(noise, 1 - (_CAP / np.maximum(self.spectrum, _CAP)) ** 1.25)
        return plane, self._filter(plane, 1 / self._amplitude)

    def undo(self, removed: NDArray) -> NDArray:
        """What to remove from the plane, given what a method removed from the whitened one."""
        spectrum, floor = np.minimum(self.spectrum, _CAP), self.floor
        taken_back = floor / (spectrum + floor) / (1 + spectrum / (0.005 if self.processed else 0.3 * floor))
        return self._filter(removed, self._amplitude * (1 - taken_back))

    @property
    def _amplitude(self) -> NDArray:
        return 0.96 * np.sqrt(np.minimum(self.spectrum, _CAP) + self.floor)

    def _filter(self, plane: NDArray, response: NDArray) -> NDArray:
        from scipy.fft import irfftn, next_fast_len, rfftn

        # Only the axes along which the noise is correlated are filtered. They are mirrored, or it would wrap.
        axes = [axis for axis, count in enumerate(response.shape) if count > 1] or [plane.ndim - 1]
        widths, inside = [(0, 0)] * plane.ndim, [slice(None)] * plane.ndim
        for axis in axes:
            margin = min(length := self.space[axis], 24 if len(self.space) <= 2 else 6)
            widths[axis] = margin, next_fast_len(length + 2 * margin, True) - length - margin
            inside[axis] = slice(margin, margin + length)
        padded = np.pad(plane, widths, "symmetric")
        transform = rfftn(padded, axes=axes)
        grid, kept = (
            [n if axis in axes else 1 for axis, n in enumerate(each.shape)] for each in (padded, transform)
        )
        transform *= resample(response.astype(plane.dtype), tuple(grid), tuple(kept))
        return irfftn(transform, [grid[axis] for axis in axes], axes, overwrite_x=True)[*inside]


def threshold_dct(plane: NDArray, spectrum: NDArray, origin: Shape, n_jobs: int | None) -> NDArray:
    """Threshold each DCT coefficient of large patches at a multiple of its own noise."""
    patch = fit_patch(plane.shape, _PILOT_SIZES.get(plane.ndim, 512))
    size = math.prod(patch)
    cosines = [dct_operator(side).astype(plane.dtype) for side in patch]
    grid = tuple(max(n, 2 * side) for n, side in zip(spectrum.shape, patch, strict=True))
    responses = [frequency_responses(rows, n) for rows, n in zip(cosines, grid, strict=True)]
    variances = along_axes(resample(spectrum, grid, grid), responses).ravel().astype(plane.dtype) + 1e-6
    limits = _THRESHOLD * np.sqrt(variances)
    limits[0] = 0

    def threshold(rows: NDArray) -> NDArray:
        coefficients = along_axes(rows.reshape(-1, *patch), cosines).reshape(-1, size)
        kept = (np.abs(coefficients) >= limits).astype(rows.dtype)
        coefficients *= kept
        inverses = [matrix.T for matrix in cosines]
        rows[:] = along_axes(coefficients.reshape(-1, *patch), inverses).reshape(-1, size)
        return 1 / (kept @ variances)

    stride = tuple(max(1, side // (4 if plane.ndim <= 2 else 2)) for side in patch)
    phase = tuple(-start for start in origin)
    return filter_patches(
        plane[None], patch, threshold, stride=stride, phase=phase, taper=1.0, n_jobs=n_jobs
    )[0]
