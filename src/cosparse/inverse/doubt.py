"""The floors under the noise that keep a deconvolution from amplifying what no model of the noise shows.

A denoiser is safe if it takes the noise for too weak. A deconvolution is safe if it takes it for too strong.
Each floor is the variance of white noise that would do as much harm.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from ..kernels.blur import blur
from .background import filling

# A real PSF may be narrower or wider by this factor. A frequency is in doubt if it would then be passed so
# many times more, and by at least this share.
_STRETCH, _OVERSHOOT, _LEAST_RESPONSE, _CONFIRMED = 1.15, 2.0, 0.03, 1.2
# Over this |H|², a frequency is well passed. A scene's power is at most so many times that of a slow fall
# from there.
_WELL_PASSED, _ALLOWANCE, _FALL = 0.25, 3.0, 1.0
_RINGS, _FEWEST_FREQUENCIES, _LARGEST_MATRIX = 24, 24, 2**20
# Each floor grows from none to all between two shares of the plane that its light fills. Among sparse sources
# the background is a bound that keeps errors from growing, and their spectrum does not fall.
_UNBOUNDED, _FALLING = (0.18, 0.35), (0.27, 0.38)
# A model is wrong if the data has less than this share of its power at the nulls.
_REFUTED = 0.6
# Differences must be so many times stronger across JPEG's seams than between them, along both axes. Its
# errors lie at few frequencies, where they have about this share of the excess for their power.
_BLOCK, _SEAM_BY_CHANCE, _SEAM_SHARE = 8, 1.7, 0.14
# A few bright stars could do that by chance, so the usual differences must be stronger there too.
_USUAL_SHARE, _USUAL_SEAM = 0.95, 1.25


class Floors(NamedTuple):
    """That from the whole spectrum, that at the frequencies of stripes and flicker, and that for JPEG."""

    even: float
    peaked: float
    blocking: float


def floors_of(plane: NDArray, psf: NDArray, variance: float) -> Floors:
    """For a finite plane whose noise is known to have at least this variance."""
    smooth = blur(plane, [1.0] * plane.ndim)  # Or the sky's noise would count for light.
    filled = filling(smooth - np.quantile(smooth, 0.25))
    unbounded, falling = (float(np.interp(filled, each, (0, 1))) for each in (_UNBOUNDED, _FALLING))
    if not unbounded:
        return Floors(0.0, 0.0, _blocking(plane))
    spectrum = _Spectrum(plane, psf)
    even = max(unbounded * (spectrum.doubtful() - variance), falling * spectrum.unexplained())
    # A widefield PSF passes so few frequencies well that a profile would show nothing of the scene's level.
    is_shown = plane.ndim > 1 and np.count_nonzero(spectrum.passed > _WELL_PASSED) >= _FEWEST_FREQUENCIES
    return Floors(even, falling * _peaked(plane, psf) if falling and is_shown else 0.0, _blocking(plane))


def _peaked(plane: NDArray, psf: NDArray) -> float:
    """Stripes are constant along one axis, and flicker along all but one."""
    sets = {
        axes for count in (1, plane.ndim - 1) for axes in itertools.combinations(range(plane.ndim), count)
    }
    profiles = ((plane.mean(axes), psf.sum(axes)) for axes in sets)
    return max(plane.size / profile.size * _Spectrum(profile, own).unexplained() for profile, own in profiles)


def is_refuted(plane: NDArray, psf: NDArray, powers: NDArray) -> bool:
    """Whether noise with these `powers`, at the frequencies of `rfftn`, is more than the PSF's nulls hold.

    Noise is not blurred, so what has the nulls of the PSF is the scene.
    """
    spectrum = _Spectrum(plane, psf)
    shares = spectrum.powers / powers.ravel()[spectrum.order].clip(1e-3 * powers.mean())
    rings = np.array_split(
        np.arange(len(shares)), np.clip(len(shares) // (8 * _FEWEST_FREQUENCIES), 1, _RINGS)
    )
    nulls = (ring[np.argsort(spectrum.passed[ring])[: len(ring) // 8 + 1]] for ring in rings)
    return bool(np.median([_power(shares[each]) for each in nulls][: len(rings) // 2 + 1]) < _REFUTED)


class _Spectrum:
    """A plane's periodogram and what the PSF passes, as flat arrays by rising frequency."""

    def __init__(self, plane: NDArray, psf: NDArray) -> None:
        frequencies = [*map(fft.fftfreq, plane.shape[:-1]), fft.rfftfreq(plane.shape[-1])]
        tapers = [np.hanning(length + 2)[1:-1] for length in plane.shape]
        lags, grid = [np.arange(1 - side, side) for side in psf.shape], [2 * side - 1 for side in psf.shape]
        autocorrelation = fft.fftshift(fft.irfftn(np.abs(fft.rfftn(psf, grid)) ** 2, grid)).astype(complex)
        radii = np.sqrt(functools.reduce(np.add.outer, (each**2 for each in frequencies))).ravel()
        order = np.argsort(radii, kind="stable")[1:]

        def passed(stretch: float) -> NDArray:
            """|H|² as the tapers let it be seen, for the PSF stretched by this factor."""
            values = autocorrelation
            for axis, (wanted, lag, taper) in enumerate(zip(frequencies, lags, tapers, strict=True)):
                along = _transform(
                    np.moveaxis(values, axis, -1) * _overlap(taper, stretch * lag), stretch * wanted
                )
                values = np.moveaxis(along, -1, axis)
            return np.abs(values).ravel()[order]

        taper = functools.reduce(np.multiply.outer, tapers)
        transform = fft.rfftn(taper * (plane - np.average(plane, weights=taper)))
        self.powers = np.abs(transform.ravel()[order]) ** 2 / np.sum(taper**2)
        self.order, self.radii, self.passed, self.passed_if = order, radii[order], passed(1), passed

    def doubtful(self) -> float:
        """The most power in a ring of those frequencies at which an error in the PSF's width would matter."""

        def power_where(first: NDArray, second: NDArray) -> float:
            rings = _rings(first > np.maximum(_OVERSHOOT**2 * second, _LEAST_RESPONSE**2))
            return max((_power(self.powers[ring]) for ring in rings), default=0.0)

        # A PSF with nulls is confirmed where the data is weaker at those than at the nulls of another width.
        others = map(self.passed_if, (1 / _STRETCH, _STRETCH))
        pairs = ((power_where(other, self.passed), power_where(self.passed, other)) for other in others)
        return max(own * (theirs < _CONFIRMED * own) for own, theirs in pairs)

    def unexplained(self) -> float:
        """The most power in a ring of weakly passed frequencies that the scene cannot account for."""
        passed, clear = self.passed / self.radii**_FALL, _rings(self.passed > _WELL_PASSED)
        scenes = np.minimum.accumulate([_power(self.powers[ring] / passed[ring]) for ring in clear])
        weak, most = _rings(self.passed <= _WELL_PASSED) if clear else [], 0.0
        for ring in weak:
            scene = scenes[max(0, sum(each[-1] < ring[-1] for each in clear) - 1)]
            weakest = ring[np.argsort(passed[ring])[: max(len(ring) // 2, _FEWEST_FREQUENCIES)]]
            # Less what the highest of so many rings has by chance.
            power = _power(self.powers[weakest]) / (1 + math.sqrt(5 * math.log(len(weak)) / len(weakest)))
            most = max(most, power - _ALLOWANCE * scene * float(passed[weakest].mean()))
        return most


def _rings(is_member: NDArray) -> list[NDArray]:
    """The places of the members, in runs of equal length."""
    places = np.flatnonzero(is_member)
    return (
        np.array_split(places, np.clip(len(places) // _FEWEST_FREQUENCIES, 1, _RINGS)) if len(places) else []
    )


def _power(powers: NDArray) -> float:
    """Their mean, from their median, so that a tone or a grating does not count."""
    return float(np.median(powers) / math.log(2))


def _transform(lines: NDArray, frequencies: NDArray) -> NDArray:
    """The Fourier transform along the last axis, at evenly spaced frequencies in any order."""
    length, count = lines.shape[-1], len(frequencies)
    if length * count <= _LARGEST_MATRIX:
        return lines @ np.exp(-2j * np.pi * np.outer(np.arange(length), frequencies))
    from scipy.signal import zoom_fft  # It is slow to import, and only long signals need it.

    rising = zoom_fft(lines, [frequencies.min(), frequencies.max()], count, fs=1, endpoint=True)
    return rising[..., np.argsort(np.argsort(frequencies))]


def _overlap(taper: NDArray, lags: NDArray) -> NDArray:
    """The taper's autocorrelation at these lags."""
    products = fft.irfft(np.abs(fft.rfft(taper, 2 * len(taper))) ** 2)[: len(taper)]
    return np.interp(np.abs(lags), range(len(taper)), products / products[0], right=0)


def _blocking(plane: NDArray) -> float:
    """The floor for JPEG's errors, which show at the seams of its blocks."""
    if plane.ndim != 2 or min(plane.shape) < 4 * _BLOCK:
        return 0.0
    excesses = []
    for lines in plane, plane.T:
        # A unit step gives up to 4, and a blurred one next to 0.
        steps = (np.diff(lines, 7, axis=0) / 10) ** 2
        powers, usual = (
            np.sort([each[phase::_BLOCK].mean() for phase in range(_BLOCK)])
            for each in (steps, steps.clip(max=np.quantile(steps, _USUAL_SHARE)))
        )
        if usual[-1] <= _USUAL_SEAM * usual[: _BLOCK // 2].mean():
            return 0.0
        excesses.append(powers[-1] - _SEAM_BY_CHANCE * powers[: _BLOCK // 2].mean())
    return max(0.0, _SEAM_SHARE * min(excesses))
