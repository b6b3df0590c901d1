"""The noise floor of local periodograms, and the evidence that it is noise and not texture.

Noise is the same everywhere, while texture's power varies at all frequencies together. So each ring of
frequencies is measured in the windows with least power at the *other* frequencies, and counts as noise if
it has hardly more in typical windows.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .periodogram import Periodogram

# Texture grows by more than this from the quietest windows to typical ones, as a logarithm.
_TEXTURE_GROWTH = 0.42
# The geometric mean of the power of pure noise, over its mean.
_STEADINESS = math.exp(-np.euler_gamma)


class Floor(NamedTuple):
    """The power of the noise in each bin; the constant bin has none."""

    power: NDArray
    growth: NDArray  #: For each ring, the logarithm of its typical power over its quietest.
    contrast: NDArray  #: For each ring, the logarithm of its power over that of the lowest bins.
    evidence: NDArray  #: For each ring, positive if it stands above the lowest bins and is noise.


def measure_floor(power: NDArray, periodogram: Periodogram) -> Floor:
    """The floor of the periodograms that are the rows of `power`."""
    rings = periodogram.rings
    averages = (rings / rings.sum(axis=1, keepdims=True)).astype(np.float32)
    power = power + np.float32(1e-20)
    logarithms = np.log(power)
    geometric = np.exp(logarithms.mean(axis=0))
    # The relative scatter of each ring's power: its loud bins dominate, and neighbouring bins are alike.
    shares = rings * geometric / (rings @ geometric)[:, None]
    sampling_error = np.sqrt(1.4 ** len(periodogram.window) * np.sum(shares**2, axis=1))
    quiet = min(len(power), max(30, len(power) // 8))
    energy, mean_logarithms = power @ averages.T, logarithms @ averages.T
    energy /= energy[np.argsort(np.log(energy).sum(axis=1), kind="stable")[:quiet]].mean(axis=0)

    floor, growth = np.zeros(power.shape[1]), np.zeros(len(rings))
    for ring, bins in enumerate(rings):
        order = np.argsort(np.delete(energy / sampling_error, ring, axis=1).sum(axis=1), kind="stable")
        ranked = energy[order, ring]
        # Texture raises both the sum and the mean logarithm. An edge or a narrow peak sways only one.
        growth[ring] = min(
            _median(loudness[: max(quiet, len(order) // 2)]) - _median(loudness[:quiet])
            for loudness in (np.log(ranked), mean_logarithms[order, ring])
        )
        # Where a ring hardly grows, more windows make the estimate steadier.
        count = max(quiet, len(order) // 3) if growth[ring] < 0.1 else quiet
        columns = power[order[:count]][:, bins]
        usual = ranked[:count] <= _median(ranked[:quiet]) * (1 + 5 * sampling_error[ring])
        floor[bins] = columns[usual].mean(axis=0, dtype=np.float64)
        floor[bins] = _without_gratings(floor[bins], columns, periodogram.variance[bins]) + 1e-12

    # A peak leaks into the rings that choose its windows, which biases it low. If it is everywhere, use all.
    mean = power.mean(axis=0, dtype=np.float64)
    typical = np.minimum.accumulate([np.median(floor[bins]) for bins in rings]) @ rings
    peaks = (floor > 2 * np.maximum(floor.mean(), typical)) & (geometric > 0.9 * _STEADINESS * mean)
    floor[peaks] = mean[peaks]
    growth[rings @ (floor * peaks) > 0.8 * (rings @ floor)] *= 0.5
    return Floor(floor, growth, *_evidence(floor, growth, periodogram, quiet))


def _evidence(
    floor: NDArray, growth: NDArray, periodogram: Periodogram, count: int
) -> tuple[NDArray, NDArray]:
    rings, radius = periodogram.rings, periodogram.radius
    level = (rings @ floor**2) / (rings @ floor)
    contrast = np.log(level / np.quantile(floor[rings[min(1, len(rings) - 1) :].any(axis=0)], 0.1))
    sampling_error = 2.5 / math.sqrt(count)
    penalty = 4 * (growth.clip(0) + (growth - 0.2).clip(0))
    penalty[-1] /= 2
    # Penalise low frequencies, where signal is likelier, and rings far weaker than those below them.
    penalty += 0.11 * rings.sum(axis=1) / (rings @ radius) + sampling_error - 0.35
    penalty[1:] += np.log(np.maximum.accumulate(level[1:]) / (3 * level[1:])).clip(0)
    return contrast, np.where(
        (growth < _TEXTURE_GROWTH) & (contrast > 0.25 + sampling_error), contrast - penalty, -1
    )


def _median(values: NDArray) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _without_gratings(floor: NDArray, power: NDArray, variance: NDArray) -> NDArray:
    """The floor, less the part of each column that is steadier than noise can be: a periodic pattern."""
    scatter = power.var(axis=0, dtype=np.float64) / (variance * power.mean(axis=0, dtype=np.float64) ** 2)
    steady = scatter < min(0.5, 1 - 4.5 / math.sqrt(len(power)))
    if not steady.any():
        return floor
    # The usual moment estimate of a Rician variable's noise, which no neighbouring bin should undercut.
    noise = floor * (1 - np.sqrt(1 - np.minimum(scatter, 1)))
    return np.where(steady, noise if steady.all() else np.minimum(noise, np.median(floor[~steady])), floor)


def typical_power(power: NDArray, periodogram: Periodogram) -> NDArray:
    """The mean periodogram, with no window louder in any ring than twice the median one."""
    members = periodogram.rings.astype(np.float32)
    energy = power @ members.T + np.float32(1e-20)
    weights = np.minimum(1, 2 * np.median(energy, axis=0) / energy) @ members
    return np.asarray(np.mean(power * weights, axis=0), np.float64) + 1e-12


def without_shading(power: NDArray, periodogram: Periodogram) -> NDArray:
    """The power, with the lowest ring held to what the rings above it predict.

    Smooth shading reaches that ring even in the quietest windows. The prediction is a Gaussian bell through
    twice and three times each bin's frequency.
    """
    members = periodogram.rings
    power = power.copy()
    bins = tuple(map(len, periodogram.atoms))
    if max(periodogram.window) >= 8:
        lowest = np.flatnonzero(members[0])
        index = np.array(np.unravel_index(lowest, bins))
        long = np.array(periodogram.window)[:, None] >= 7
        twice, thrice = (
            power[np.ravel_multi_index(tuple(np.where(long, n * index, index)), bins, mode="wrap")]
            for n in (2, 3)
        )
        power[lowest] = np.minimum(power[lowest], 1.1 * twice * np.clip(twice / thrice, 1, 30) ** 0.6)
    return power
