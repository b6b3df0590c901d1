"""Estimate the spectrum of the noise, or find that white noise explains the data."""

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape
from .channels import FEW_CHANNELS
from .floor import Floor, measure_floor, typical_power, without_shading
from .periodogram import Periodogram
from .windows import Windows

# The mean square of a spectrum with mean 1, above which usual windows blur its peaks.
_PEAKED = 2.5


def fit_spectra(
    usual: Windows, wide: Windows | None, mixing: NDArray, colours: bool, needs_evidence: bool
) -> NDArray | None:
    """The spectrum of each component, or one for all if they are many; None if the noise is white.

    `wide` windows resolve narrow peaks and coarse blotches, but fewer of them are flat. With `colours` the
    components after the first are colour differences. Cameras smooth those most where the picture is flat,
    so they are measured in typical windows and not in the quietest.
    Without `needs_evidence`, a spectrum is always fitted.
    """
    powers = _powers(usual, mixing)
    floors = [measure_floor(power, usual.periodogram) for power in powers]
    wide_floors = [measure_floor(power, wide.periodogram) for power in _powers(wide, mixing)] if wide else []
    # The components share one source of noise, so evidence in any of them counts for all.
    blotched = [_has_blotches(*pair) for pair in zip(floors, wide_floors, strict=False)]
    # The more of the data would be called noise, the more harm a mistake does.
    share = _share_of_data(floors[0], powers[0], usual, mixing)
    if (
        needs_evidence
        and not any(_is_correlated(floor, share) for floor in floors)
        and not (any(blotched) and share < 0.45)
    ):
        return None

    spectra = []
    for index, (power, floor) in enumerate(zip(powers, floors, strict=True)):
        # Under texture that covers everything, growth tells how much of the floor is texture.
        texture = np.clip((floor.growth - 0.13) / 0.3, 0, 0.75) * np.clip((share - 0.2) / 0.3, 0, 1)
        if colours and index:
            level = typical_power(power, usual.periodogram)
        else:
            level = floor.power * (1 - texture @ usual.periodogram.rings)
        grid = _grid((wide or usual).periodogram.window)
        spectrum = usual.periodogram.spectrum(without_shading(level, usual.periodogram), grid)
        if wide and not (colours and index) and level.sum() > 0.8 * floor.power.sum():
            spectrum = _sharpened(spectrum, wide_floors[index], wide.periodogram, blotched[index])
        spectra.append(spectrum)
    return np.stack(spectra)


def _powers(windows: Windows, mixing: NDArray) -> NDArray:
    powers = windows.unmixed_power(mixing)
    if len(powers) <= FEW_CHANNELS:
        return powers
    return powers.reshape(1, -1, powers.shape[-1])[:, :: len(powers) // 4]


def _grid(window: Shape) -> Shape:
    return tuple(max(64, 2 * side) if len(window) <= 2 and side > 4 else 2 * side for side in window)


def _has_blotches(usual: Floor, wide: Floor) -> bool:
    """Whether low frequencies have even power everywhere, without the fine detail that texture would add."""
    is_even = (
        len(wide.growth) > 2 and wide.evidence[1] > 0 and wide.growth[1] < 0.25 and usual.growth[0] < 0.4
    )
    return is_even and bool((usual.contrast[2:] < 0.35).all() or usual.evidence[1] > 0)


def _sharpened(spectrum: NDArray, floor: Floor, periodogram: Periodogram, blotches: bool) -> NDArray:
    """The spectrum with the peaks and troughs that wide windows show, where it has any to sharpen."""
    if not blotches and np.mean(spectrum**2) < _PEAKED * spectrum.mean() ** 2:
        return spectrum
    expected, measured = periodogram.expected(spectrum), without_shading(floor.power, periodogram)
    rings = periodogram.rings
    believed = (expected > 2 * spectrum.mean()) & rings[floor.evidence > 0].any(axis=0)
    believed[rings[:2].any(axis=0)] = blotches
    # Smaller differences are within the sampling error.
    changed = (measured < expected / 1.6) | believed
    return periodogram.spectrum(np.where(changed, measured, expected), spectrum.shape)


def _share_of_data(floor: Floor, power: NDArray, windows: Windows, mixing: NDArray) -> float:
    """The floor's variance over that of the first component, within and between windows."""
    levels = np.linalg.pinv(mixing)[0] @ (windows.levels / windows.units[:, None])
    return float(floor.power.mean() / (levels.var() + power.mean()))


def _is_correlated(floor: Floor, share: float) -> bool:
    evidence = floor.evidence - 18 * max(0, share - 0.15) * floor.growth.clip(0)
    falls = len(evidence) > 2 and floor.contrast[1] > floor.contrast[2]
    if falls and floor.contrast[-1] < 0.3 and 1.5 < floor.contrast[1] < 8:
        # A smooth field on top of white noise is usually signal, above all if it holds most variance.
        return share < 0.45 and evidence[1] > 0 and floor.growth[1] < 0.15
    return bool((evidence[1:] > 0).any())
