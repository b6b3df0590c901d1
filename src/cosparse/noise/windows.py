"""Windows of the data in the frequency domain: what correlation is measured on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..arrays.patches import fit_patch
from .curve import VarianceCurve
from .periodogram import Periodogram

_SAMPLES = 1300 * 256
_FEWEST_APART = 60


class Windows(NamedTuple):
    """Fourier coefficients of shape (channels, windows, bins), and the level of each window."""

    periodogram: Periodogram
    coefficients: NDArray
    levels: NDArray
    units: NDArray  #: What each channel was divided by, on average.

    def standardised(self, curves: Sequence[VarianceCurve]) -> "Windows":
        """The windows in units of the noise's standard deviation at their level."""
        sigmas = np.sqrt([curve(levels) for curve, levels in zip(curves, self.levels, strict=True)])
        factors = 1 / np.maximum(sigmas / self.units[:, None], 1e-3)
        coefficients = self.coefficients * factors[..., None].astype(np.float32)
        return self._replace(coefficients=coefficients, units=self.units / factors.mean(axis=1))

    def unmixed_power(self, mixing: NDArray) -> NDArray:
        """The periodograms of the components that `mixing` makes the channels from."""
        if len(mixing) == 1:
            return power_of(self.coefficients)
        return power_of(np.tensordot(np.linalg.pinv(mixing).astype(np.float32), self.coefficients, 1))

    def ends_white(self, channel: int) -> bool:
        """Whether the highest frequencies have a flat floor, as white noise leaves."""
        power = power_of(self.coefficients[channel][:, self.periodogram.rings[-1]]) + np.float32(1e-20)
        quiet = np.argsort(power.sum(axis=1), kind="stable")[: max(30, len(power) // 3)]
        floor = power[quiet].mean(axis=0)
        return bool(floor.std() < (0.12 + 1.5 / math.sqrt(len(quiet))) * floor.mean())

    def confirm(self, channel: int, curve: VarianceCurve) -> bool:
        """Whether the quiet windows are as much louder at some levels as the curve says."""
        power = power_of(self.coefficients[channel]) + np.float32(1e-20)
        # Noise is what makes a bin's geometric mean come near its mean.
        steadiness = np.exp(np.log(power).mean(axis=0)) / power.mean(axis=0)
        energy = power @ (steadiness**4 * (self.periodogram.radius > 0)).astype(np.float32) + 1e-30
        variance = curve(self.levels[channel]) / self.units[channel] ** 2 + 1e-20
        low, _, high = np.array_split(np.argsort(variance, kind="stable"), 3)
        found = np.quantile(energy[high], 0.15) / np.quantile(energy[low], 0.15)
        return bool(found > max(1.15, (np.median(variance[high]) / np.median(variance[low])) ** 0.5))


def power_of(coefficients: NDArray) -> NDArray:
    """Squared magnitudes."""
    return coefficients.real**2 + coefficients.imag**2


def usual_size(stack: NDArray) -> int:
    """The samples in a window: enough to tell frequencies apart, few enough for some windows to be flat."""
    axes = stack.ndim - 2
    return int(np.clip(stack[0].size // 180, 8 if axes == 1 else 25, {1: 64, 2: 256}.get(axes, 512)))


def sample_windows(
    stack: NDArray, curves: Sequence[VarianceCurve], fills: Sequence[NDArray], size: int
) -> Windows | None:
    """Windows of a stack (channels, blocks, *space) that hold noise throughout, if there are enough."""
    window = fit_patch(stack.shape[2:], size)
    apart = stack[0].size / math.prod(window)
    if apart < _FEWEST_APART or math.prod(window) < 8:
        return None
    views = sliding_window_view(stack, window, axis=tuple(range(2, stack.ndim)))
    positions = views.shape[1 : stack.ndim]
    wanted = min(math.prod(positions), _SAMPLES // max(size, 256), round(2 ** min(len(window), 3) * apart))
    if len(stack) > 4:
        wanted = min(wanted, max(200, 4 * wanted // len(stack)))
    chosen = np.random.default_rng(0).choice(math.prod(positions), wanted, replace=False)
    index: tuple = (slice(None), *np.unravel_index(np.sort(chosen), positions))
    rows = views[index].reshape(len(stack), wanted, -1)

    levels = rows.mean(axis=2, dtype=np.float64)
    usable = np.isfinite(levels).all(axis=0)
    for channel, (curve, values) in enumerate(zip(curves, fills, strict=True)):
        if values.size or curve.is_clipped:
            usable &= np.isin(rows[channel], [*values, curve.low, curve.high]).mean(axis=1) < 0.15
        # A few photons have tails so heavy that they pass for texture.
        usable &= curve(levels[channel]) > 0.2 * curve.gain**2
    if usable.mean() < 0.1 or usable.mean() * min(apart, wanted) < _FEWEST_APART:
        return None
    rows, levels = rows[:, usable], levels[:, usable]
    units = np.sqrt([np.mean(curve.variances) for curve in curves])
    with np.errstate(over="ignore"):
        rows -= levels[..., None].astype(rows.dtype)
        rows /= units[:, None, None].astype(rows.dtype)
    np.clip(rows, -1e5, 1e5, out=rows)  # Keeps the squares of powers finite.
    periodogram = Periodogram(window)
    coefficients = periodogram.transform(rows.astype(np.float32, copy=False).reshape(*levels.shape, *window))
    return Windows(periodogram, coefficients, levels, units)
