"""Samples that are too sharp to have come through the optics: hot and dead pixels, cosmic rays and spikes.

A scene with a level spectrum gives data with the covariance C = |H|² + w. Against that, the matched filter
for a lone sample is C⁻¹, and that for a point of light Hᵀ C⁻¹. A sample is an outlier where the first gives a
significant response, and the second gives less all around it.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import maximum_filter

from ..arrays.patches import Shape
from ..noise.curve import VarianceCurve
from .convolution import Convolution

# w, relative to the scene's power.
_NOISE_POWER = 0.003
_SIGNIFICANT, _OVER_A_POINT = 6.0, 1.2
# The neighbourhood, and the share of its strongest response under which another is taken for an echo.
_SIDE, _ECHO = 5, 0.5
# The most by which an error and a height may differ.
_LIKE = 1.7
_MOST_ROUNDS, _COMPLETING_STEPS = 6, 10


def replace_hot_pixels(plane: NDArray, seen: NDArray, psf: NDArray, curve: VarianceCurve) -> NDArray:
    """Overwrite them in a finite plane with what the other samples predict, and return where they were."""
    found, filters = np.zeros(plane.shape, bool), _MatchedFilters(psf, plane.shape)
    convolution = filters.convolution
    for turn in range(_MOST_ROUNDS + 1):
        centre = plane.mean(dtype=float)
        unit = max(plane.max() - centre, centre - plane.min()) or 1.0
        values = convolution.padded(((plane - centre) / unit).astype(np.float32)[None], "symmetric")
        if turn:  # The first turn only tells whether this is needed.
            unknown = ~convolution.padded((seen & ~found)[None])
            convolution.complete(values, unknown, filters.precision, _COMPLETING_STEPS)
            plane[found] = centre + unit * convolution.cropped(values)[0][found]
        new = filters.outliers(values, seen & ~found, curve, centre, unit)
        if not new.any():
            break
        if turn:
            found |= new
            plane[new] = _medians(plane, new)
    return found


class _MatchedFilters:
    """Both give the same spread for data with the covariance C. `lone` gives a sample less its prediction."""

    def __init__(self, psf: NDArray, space: Shape) -> None:
        self.convolution = Convolution.of(psf[None], space, [False] * len(space), np.float32)
        self.precision = 1 / (np.abs(self.convolution.response) ** 2 + _NOISE_POWER)
        weight = float(fft.irfftn(self.precision[0], self.convolution.grid).flat[0])
        self.lone = self.precision / weight
        self.point = (
            self.convolution.mirrored * self.precision / math.sqrt(weight * (1 - _NOISE_POWER * weight))
        )

    def outliers(
        self, values: NDArray, candidates: NDArray, curve: VarianceCurve, centre: float, unit: float
    ) -> NDArray:
        """Those of the candidates, in values on the grid that are ``(sample − centre) / unit``."""
        convolution = self.convolution
        plane, errors = (
            convolution.cropped(values)[0],
            convolution.cropped(convolution.filter(values, self.lone))[0],
        )
        sizes = np.abs(errors)
        spread = float(np.median(sizes.ravel()[:: sizes.size // 2**14 | 1])) / 0.6745
        new = candidates & (sizes > _SIGNIFICANT * max(spread, 1e-4))
        # Counts are skewed, so σ is that halfway to the sample.
        new[new] = unit * sizes[new] > _SIGNIFICANT * np.sqrt(
            curve(centre + unit * (plane[new] - errors[new] / 2))
        )
        # The error of a true outlier is its height. A bright star rings, with errors that are not.
        shares = (plane[new] - _medians(plane, new)) / errors[new]
        new[new] = (shares > 1 / _LIKE) & (shares < _LIKE)
        if new.any():
            points = np.abs(convolution.cropped(convolution.filter(values, self.point))[0])
            new &= sizes > maximum_filter(np.maximum(_OVER_A_POINT * points, _ECHO * sizes), _SIDE)
        return new


def _medians(plane: NDArray, where: NDArray) -> NDArray:
    """For some samples, the median of their neighbourhood along the last two axes."""
    places, near = np.nonzero(where), []
    for steps in itertools.product(
        (-2, -1, 0, 1, 2) if plane.ndim == 1 else (-1, 0, 1), repeat=min(plane.ndim, 2)
    ):
        moved = zip(places, (0,) * (plane.ndim - len(steps)) + steps, plane.shape, strict=True)
        near.append(plane[tuple(np.abs(at + step).clip(0, length - 1) for at, step, length in moved)])
    return np.median(near, axis=0)
