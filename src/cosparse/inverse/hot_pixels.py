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
    found, centre, unit = np.zeros(plane.shape, bool), plane.mean(), np.ptp(plane) or 1
    convolution = Convolution.of(psf[None], plane.shape, [False] * plane.ndim, np.float32)
    precision = 1 / (np.abs(convolution.response) ** 2 + _NOISE_POWER)
    weight = float(fft.irfftn(precision[0], convolution.grid).flat[0])
    # Both give the same spread for data with the covariance C. The first gives a sample less its prediction.
    lone, point = (
        precision / weight,
        convolution.mirrored * precision / math.sqrt(weight * (1 - _NOISE_POWER * weight)),
    )
    values = convolution.padded(((plane - centre) / unit).astype(np.float32)[None], "symmetric")
    for turn in range(_MOST_ROUNDS + 1):
        errors = unit * convolution.cropped(convolution.filter(values, lone))[0]
        sizes = np.abs(errors)
        spread = float(np.median(sizes.ravel()[:: sizes.size // 2**14 | 1])) / 0.6745
        new = seen & ~found & (sizes > _SIGNIFICANT * max(spread, 1e-4 * float(unit)))
        # Counts are skewed, so the variance is that halfway to the sample.
        new[new] = sizes[new] > _SIGNIFICANT * np.sqrt(curve(plane[new] - errors[new] / 2))
        # The error of a true outlier is its height. A bright star rings, with errors that are not.
        shares = _heights(convolution.cropped(values)[0], new) * unit / errors[new]
        new[new] = (shares > 1 / _LIKE) & (shares < _LIKE)
        if new.any():
            points = unit * np.abs(convolution.cropped(convolution.filter(values, point))[0])
            new &= sizes > maximum_filter(np.maximum(_OVER_A_POINT * points, _ECHO * sizes), _SIDE)
        if not new.any():
            break
        if turn:  # At first the guesses beyond the borders and in the gaps may be to blame.
            found |= new
        convolution.complete(values, ~convolution.padded((seen & ~found)[None]), precision, _COMPLETING_STEPS)
    plane[found] = centre + unit * convolution.cropped(values)[0][found]
    return found


def _heights(plane: NDArray, where: NDArray) -> NDArray:
    """How far some samples lie over the median of their neighbourhood along the last two axes."""
    places, near = np.nonzero(where), []
    for steps in itertools.product(
        (-2, -1, 0, 1, 2) if plane.ndim == 1 else (-1, 0, 1), repeat=min(plane.ndim, 2)
    ):
        moved = zip(places, (0,) * (plane.ndim - len(steps)) + steps, plane.shape, strict=True)
        near.append(plane[tuple(np.abs(at + step).clip(0, length - 1) for at, step, length in moved)])
    return plane[places] - np.median(near, axis=0)
