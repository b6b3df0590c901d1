"""Estimate how noise is correlated between channels and in space."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..patches import Shape, fit_patch
from .curve import VarianceCurve
from .floor import measure_floor, rings, without_shading
from .periodogram import Periodogram

_WINDOW_COUNT = 1800
_FEWEST_WINDOWS = 40
_BINNING = 4
#: Up to this many channels, each component of the noise has a spectrum of its own.
_FEW_CHANNELS = 4


class Windows(NamedTuple):
    """Fourier coefficients of shape (channels, windows, bins), and the level of each window."""

    periodogram: Periodogram
    coefficients: NDArray
    levels: NDArray
    units: NDArray  #: What each channel was divided by.

    def deviations(self, curves: Sequence[VarianceCurve]) -> NDArray:
        """The standard deviation of the noise in each window, in the coefficients' units."""
        sigmas = np.sqrt([curve(levels) for curve, levels in zip(curves, self.levels, strict=True)])
        return np.maximum(sigmas / self.units[:, None], 1e-3).astype(np.float32)

    def standardised(self, curves: Sequence[VarianceCurve]) -> NDArray:
        """The coefficients in units of the noise's standard deviation."""
        return self.coefficients * (1 / self.deviations(curves))[..., None]


def sample_windows(
    stack: NDArray, curves: Sequence[VarianceCurve], fills: Sequence[NDArray], side: int | None = None
) -> Windows | None:
    """Windows of a stack (channels, blocks, *space) that hold noise throughout, if there are enough."""
    space = stack.shape[2:]
    size = min(stack[0].size // 180, 64 if len(space) == 1 else 256 if len(space) == 2 else 512)
    size = side ** len(space) if side else max(size, 8 if len(space) == 1 else 25)
    units = np.sqrt([np.mean(curve.variances) for curve in curves])
    count = _WINDOW_COUNT * 256 // max(size, 256) // math.isqrt(len(stack) + 1)
    for window in (fit_patch(space, size), fit_patch(space, size // 4)):
        views = sliding_window_view(stack, window, axis=tuple(range(2, stack.ndim)))
        positions = views.shape[1 : stack.ndim]
        available = math.prod(positions)
        wanted = min(count, available, 2 ** min(len(space), 3) * stack[0].size // math.prod(window))
        chosen = np.random.default_rng(0).choice(available, wanted, replace=False)
        index: tuple = (slice(None), *np.unravel_index(np.sort(chosen), positions))
        rows = views[index].reshape(len(stack), wanted, -1)
        levels = rows.mean(axis=2, dtype=np.float64)
        usable = np.isfinite(levels).all(axis=0)
        for channel, (curve, values) in enumerate(zip(curves, fills, strict=True)):
            if values.size or curve.is_clipped:
                usable &= np.isin(rows[channel], [*values, curve.low, curve.high]).mean(axis=1) < 0.15
            # A few photons have tails so heavy that they pass for texture.
            usable &= curve(levels[channel]) > 0.2 * curve.gain**2
        if usable.sum() >= max(_FEWEST_WINDOWS, wanted // 10) and math.prod(window) >= 8:
            rows, levels = rows[:, usable], levels[:, usable]
            rows = (rows - levels[..., None].astype(rows.dtype)) / units[:, None, None].astype(rows.dtype)
            periodogram = Periodogram(window)
            coefficients = periodogram.transform(rows.astype(np.float32).reshape(*levels.shape, *window))
            return Windows(periodogram, coefficients, levels, units)
    return None


def _power(coefficients: NDArray) -> NDArray:
    return coefficients.real**2 + coefficients.imag**2


def evens_out(windows: Windows, channel: int, curve: VarianceCurve) -> bool:
    """Whether the curve makes the quieter windows more alike, as the true one does."""
    above_lowest = ~rings(windows.periodogram)[0] & (windows.periodogram.radius > 0)
    energy = _power(windows.coefficients[channel]) @ above_lowest.astype(np.float32) + 1e-20
    relative = energy / (curve(windows.levels[channel]) / windows.units[channel] ** 2 + 1e-20)
    plain, evened = (np.diff(np.log(np.quantile(values, [0.03, 0.5])))[0] for values in (energy, relative))
    return bool(evened < 0.97 * plain)


def channel_mixings(coefficients: NDArray, periodogram: Periodogram) -> tuple[NDArray | None, NDArray]:
    """The channels' mixing if the noise is white (None if they are independent), and if it is not.

    Correlated noise mixes differently at each frequency. Its components are then the signal's principal
    directions, such as brightness and colours.
    """
    members = rings(periodogram)
    fine = coefficients[:, :, members[len(members) // 2 :].any(axis=0)]
    coarse = coefficients[:, :, members[: max(1, len(members) // 2)].any(axis=0)]
    activity = _power(coarse).sum(axis=(0, 2))
    quiet = np.argsort(activity, kind="stable")[: max(30, len(activity) // 6)]

    def covariance(samples: NDArray) -> NDArray:
        rows = samples.reshape(len(samples), -1).astype(np.complex128)
        return (rows @ rows.conj().T).real / rows.shape[1]

    noise = covariance(fine[:, quiet])
    deviations = np.sqrt(np.diag(noise)) + 1e-30
    correlation = noise / np.outer(deviations, deviations)
    identity, white = np.eye(len(noise)), None
    if np.abs(correlation - identity).max(axis=1).mean() > 0.2:
        values, vectors = np.linalg.eigh(correlation)
        white = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-5][:, ::-1]
    if len(noise) > _FEW_CHANNELS:
        return white, identity if white is None else white
    directions = np.linalg.eigh(covariance(coarse / np.sqrt(activity + 1e-20)[:, None]))[1][:, ::-1]
    variances = np.diag(directions.T @ noise @ directions)
    return white, directions[:, variances > 1e-5 * variances.max()]


def _grid(window: Shape) -> Shape:
    return tuple(64 if len(window) <= 2 and 4 < side <= 16 else 2 * side for side in window)


def component_spectra(
    coefficients: NDArray, periodogram: Periodogram, presumed: bool = False
) -> NDArray | None:
    """The spectrum of each component, or one for all if they are many; None if white noise explains them."""
    powers = _power(coefficients)
    if len(powers) > _FEW_CHANNELS:
        powers = powers.reshape(1, -1, powers.shape[-1])[:, :: max(1, len(powers) // 4)]
    floors = [measure_floor(power, periodogram) for power in powers]
    # One source makes the noise of all components, and the colours often show it more plainly.
    if not presumed and not any((floor.evidence[1:] > 0).any() for floor in floors):
        return None
    trust = (periodogram.radius > 0).astype(float)
    grid = _grid(periodogram.window)
    return np.stack([periodogram.spectrum(without_shading(f, periodogram), trust, grid) for f in floors])
