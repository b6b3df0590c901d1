"""The photon noise of a few bright sources, which the estimator misses: it has no flat patch on them.

A known PSF shows it. At the frequencies that the PSF passes least there is only noise, also on a star.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from ..kernels.blur import blur
from ..noise.curve import VarianceCurve
from ..noise.model import NoiseModel
from .background import filling
from .convolution import Convolution

# The light must fill less than this share of the samples. A source is so many σ above the sky.
_SPARSE, _SOURCE = 0.3, 5.0
# The filter passes this share of the frequencies, or all where |H|² is less than the second figure.
_STOP_SHARE, _STOPPED = 0.2, 1e-6
# A line is not needed unless the brightest source has this many times the sky's variance.
_LEAST_RISE = 3.0


def with_source_noise(
    noise: NoiseModel, planes: NDArray, psfs: NDArray, as_photons: Callable[[], NoiseModel]
) -> NoiseModel:
    """Turn constant curves into lines where finite planes show that they rise.

    Whatever leaks through the PSF makes the gain too high, as it does in the fit `as_photons`, so the lesser
    of the two is taken.
    """
    curves = noise.channel_curves(len(planes))
    lines = list(map(_line, curves, planes, psfs))
    if not any(lines):
        return noise
    fitted = as_photons().channel_curves(len(planes))
    return replace(noise, curves=tuple(map(_gentler, curves, lines, fitted)))


def _gentler(constant: VarianceCurve, line: VarianceCurve | None, other: VarianceCurve) -> VarianceCurve:
    if not line or other.gain <= 0:
        return constant
    (sky, top), variance = line.levels, line.variances[0]
    return replace(line, variances=(variance, variance + min(line.gain, other.gain) * (top - sky)))


def _line(curve: VarianceCurve, plane: NDArray, psf: NDArray) -> VarianceCurve | None:
    if len(curve.levels) > 1 or curve.is_silent:
        return None
    variance, sky = curve.variances[0], float(np.median(plane))
    planes = plane[None].astype(float) - sky
    light = blur(planes, [1.0] * psf.ndim)
    if filling(light) > _SPARSE or not (is_source := light > _SOURCE * variance**0.5).any():
        return None
    convolution = Convolution.of(psf[None], planes.shape[1:], [False] * psf.ndim, float)
    power = np.abs(convolution.response) ** 2
    stop = 1 / (1 + power / max(_STOPPED, float(np.quantile(power, _STOP_SHARE))))
    passed = fft.irfftn(stop[0] ** 2, convolution.grid).flat[0]
    squares = (
        convolution.cropped(convolution.filter(convolution.padded(planes, "symmetric"), stop)) ** 2 / passed
    )
    gain, top = np.sum(squares[is_source] - variance) / light[is_source].sum(), float(light.max())
    if variance + gain * top < _LEAST_RISE * variance:
        return None
    return replace(curve, levels=(sky, sky + top), variances=(variance, variance + gain * top))
