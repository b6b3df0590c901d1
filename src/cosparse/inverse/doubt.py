"""The floor under the noise that follows from a PSF never being exact.

Where a slightly narrower PSF would pass much more than the one that was given, dividing by the given one may
do more harm than good. Whatever the data holds at those frequencies is taken for noise. That also finds
errors that no model of the noise shows, such as those of JPEG.
"""

import functools

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from ..noise.periodogram import along_axes
from .background import filling

_NARROWER, _OVERSHOOT = 1 / 1.15, 2.0
# Where even the narrower PSF passes less, the data says too little for the error to matter.
_LEAST_RESPONSE = 0.03
# The doubt grows from none to all between these shares of the plane that its light fills.
_FILLINGS = 0.15, 0.35
# Third differences must be so many times stronger across seams than between them, along both axes. The
# errors lie at few frequencies, where they have about this share of the excess for their power.
_BLOCK, _SEAM_BY_CHANCE, _SEAM_SHARE = 8, 1.7, 0.15
# A few bright stars could do that by chance, so the usual differences must be stronger there too.
_USUAL_SHARE, _USUAL_SEAM = 0.95, 1.25
_RINGS, _FEWEST_FREQUENCIES = 24, 24


def blocking_power(plane: NDArray) -> float:
    """The variance of white noise that is as harmful as JPEG's, which shows at the seams of its blocks."""
    if plane.ndim != 2 or min(plane.shape) < 4 * _BLOCK:
        return 0.0
    excesses = []
    for lines in plane, plane.T:
        steps = np.diff(lines, 3, axis=0) ** 2
        powers, usual = (
            np.sort([each[phase::_BLOCK].mean() for phase in range(_BLOCK)])
            for each in (steps, steps.clip(max=np.quantile(steps, _USUAL_SHARE)))
        )
        if usual[-1] <= _USUAL_SEAM * usual[: _BLOCK // 2].mean():
            return 0.0
        excesses.append(powers[-1] - _SEAM_BY_CHANCE * powers[: _BLOCK // 2].mean())
    return max(0.0, _SEAM_SHARE * min(excesses))


def doubtful_power(plane: NDArray, psf: NDArray) -> float:
    """The variance of white noise with the plane's power at those frequencies, in their strongest ring."""
    frequencies = [*map(fft.fftfreq, plane.shape[:-1]), fft.rfftfreq(plane.shape[-1])]
    tapers = [np.hanning(length + 2)[1:-1] for length in plane.shape]
    lags = [np.arange(1 - side, side) for side in psf.shape]
    grid = [2 * side - 1 for side in psf.shape]
    autocorrelation = fft.fftshift(fft.irfftn(np.abs(fft.rfftn(psf, grid)) ** 2, grid)).astype(complex)

    def response(stretch: float) -> NDArray:
        """|H| as the tapers let it be seen, for the PSF stretched by this factor."""
        waves = [
            _overlap(taper, stretch * lag) * np.exp(-2j * np.pi * stretch * np.outer(each, lag))
            for each, lag, taper in zip(frequencies, lags, tapers, strict=True)
        ]
        return np.sqrt(np.abs(along_axes(autocorrelation, waves)))

    narrower = response(_NARROWER)
    is_doubtful = narrower > np.maximum(_OVERSHOOT * response(1), _LEAST_RESPONSE)
    if not is_doubtful.any():
        return 0.0
    taper = functools.reduce(np.multiply.outer, tapers)
    # Among sparse sources the background is a bound that keeps errors from growing.
    share = np.interp(filling(plane - np.quantile(plane, 0.1)), _FILLINGS, (0, 1))
    centred = plane - np.average(plane, weights=taper)
    powers = np.abs(fft.rfftn(taper * centred)[is_doubtful]) ** 2 / np.sum(taper**2)
    radii = np.sqrt(functools.reduce(np.add.outer, (each**2 for each in frequencies)))[is_doubtful]
    order = np.argsort(radii, kind="stable")
    rings = np.array_split(powers[order], np.clip(len(order) // _FEWEST_FREQUENCIES, 1, _RINGS))
    # Medians, so that a tone or a grating does not count.
    return float(share * max(map(np.median, rings)) / np.log(2))


def _overlap(taper: NDArray, lags: NDArray) -> NDArray:
    """The taper's autocorrelation at these lags."""
    power = np.abs(fft.rfft(taper, 2 * len(taper))) ** 2
    return np.interp(
        np.abs(lags), range(len(taper)), fft.irfft(power)[: len(taper)] / (taper @ taper), right=0
    )
