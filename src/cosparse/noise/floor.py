"""The noise floor of local periodograms, and the evidence that it is noise and not texture.

Noise is the same everywhere, while texture waxes and wanes at all frequencies together. So each ring of
frequencies is measured in the windows that are quietest at the *other* frequencies, and it is believed
if it is hardly louder in typical windows.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .periodogram import Periodogram

_RING_EDGES = np.array([0.01, 1.5, 2.9, 4.5, 6.5, 12, 20])
# Texture grows by more than this from the quietest windows to typical ones, as a logarithm.
_TEXTURE_GROWTH = 0.42


class Floor(NamedTuple):
    """The power of the noise in each bin; the constant bin has none."""

    power: NDArray
    growth: NDArray  #: For each ring, the logarithm of its typical power over its quietest.
    evidence: NDArray  #: For each ring, positive if it stands above the lowest bins and is noise.


@functools.lru_cache(maxsize=32)
def rings(periodogram: Periodogram) -> NDArray:
    """For each ring, from the lowest frequencies, which bins belong to it."""
    ring = np.digitize(periodogram.radius * max(periodogram.window), _RING_EDGES)
    ring[ring == ring.max()] -= ring.max() > 2 and np.count_nonzero(ring == ring.max()) < 4
    return np.unique(ring[ring > 0])[:, None] == ring


def measure_floor(power: NDArray, periodogram: Periodogram) -> Floor:
    """The floor of the periodograms that are the rows of `power`."""
    members = rings(periodogram)
    averages = (members / members.sum(axis=1, keepdims=True)).astype(np.float32)
    chance = np.sqrt(np.sum(averages @ periodogram.overlap * averages, axis=1))
    quiet = min(len(power), max(30, len(power) // 8))
    energy = power @ averages.T + np.float32(1e-20)
    energy /= energy[np.argsort(np.log(energy).sum(axis=1), kind="stable")[:quiet]].mean(axis=0)
    activity = energy / chance

    floor, growth = np.zeros(power.shape[1]), np.zeros(len(members))
    for ring, bins in enumerate(members):
        order = np.argsort(np.delete(activity, ring, axis=1).sum(axis=1), kind="stable")
        ranked = energy[order, ring]
        middle = _median(ranked[:quiet])
        growth[ring] = math.log(_median(ranked[: max(quiet, len(order) // 2)]) / middle)
        # Where a ring hardly grows, more windows make the estimate steadier.
        count = max(quiet, len(order) // 3) if growth[ring] < 0.1 else quiet
        chosen = order[:count][ranked[:count] <= middle * (1 + 5 * chance[ring])]
        floor[bins] = _without_gratings(power[chosen][:, bins], np.diag(periodogram.overlap)[bins]) + 1e-12

    loud = members * floor / (members @ floor)[:, None]
    contrast = np.log(loud @ floor / np.quantile(floor[members[min(1, len(members) - 1) :].any(axis=0)], 0.1))
    doubt = 4 * growth.clip(0) + 2 * np.sqrt(np.sum(loud @ periodogram.overlap * loud, axis=1))
    evidence = np.where(growth < _TEXTURE_GROWTH, contrast - doubt + 0.15, -1)
    return Floor(floor, growth, evidence)


def _median(values: NDArray) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def _without_gratings(power: NDArray, variance: NDArray) -> NDArray:
    """The mean of each column, less the part that is steadier than noise can be: a periodic pattern."""
    mean = power.mean(axis=0, dtype=np.float64)
    unsteady = power.var(axis=0, dtype=np.float64) / (variance * mean**2 + 1e-60)
    steady = unsteady < min(0.6, 1 - 5 / math.sqrt(len(power)))
    noise = mean * (1 - np.sqrt(1 - np.minimum(unsteady, 1)))
    typical = np.median(mean[~steady]) if (~steady).any() else 0
    return np.where(steady, np.minimum(noise, typical), mean)


def without_shading(floor: Floor, periodogram: Periodogram) -> NDArray:
    """The floor's power, with the lowest ring held to what the rings above it predict.

    Smooth shading reaches that ring even in the quietest windows. The prediction is a Gaussian bell through
    twice and three times each bin's frequency.
    """
    members = rings(periodogram)
    power = floor.power * (np.exp(-0.6 * (floor.growth - 0.15).clip(0)) @ members)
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
