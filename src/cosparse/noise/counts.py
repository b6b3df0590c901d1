"""Whole photon counts that are mostly zero, whose noise is known exactly once they are recognised."""

import math

import numpy as np
from numpy.typing import NDArray

from .curve import VarianceCurve
from .model import NoiseModel

_LEAST_ZEROS, _FEWEST_PAIRS = 0.5, 12
# Of neighbours with two photons between them, half have one each; fewer where the scene is sharp.
_EVEN_SHARES = (0.42, 0.52)
# With more photons, their squared difference over their sum is like χ², whose median is 0.45.
_BRIGHT, _LEAST_MEDIAN = 16, 0.25


def sparse_counts_model(stack: NDArray) -> NoiseModel | None:
    """For excerpts (channels, excerpts, *space). None unless every channel holds such counts."""
    curves, variances = [], []
    for planes in stack:
        if not (found := _counts_in(planes)):
            return None
        zero, gain, rate = found
        curves.append(VarianceCurve((zero, zero + gain * (1 + rate)), (0.0, gain**2 * (1 + rate))))
        variances.append(gain**2 * rate)
    return NoiseModel(math.sqrt(np.mean(variances)), tuple(curves))


def _counts_in(planes: NDArray) -> tuple[float, float, float] | None:
    """The value of no photon, the step of one, and their mean number."""
    some = planes.ravel()[:: planes.size // 4096 | 1]
    some = some[~np.isnan(some)]
    if not some.size or np.mean(some == (zero := float(some.min()))) < _LEAST_ZEROS:
        return None
    above = planes.astype(np.float64) - zero
    if not (steps := above[above > 0]).size or (above < 0).any():
        return None
    gain = float(steps.min())
    if np.abs(steps / gain - np.rint(steps / gain)).max() > 0.01:
        return None
    counts = np.moveaxis(np.rint(above / gain), 1 + int(np.argmax(planes.shape[1:])), 0)
    is_poisson = np.median(steps) < 2.5 * gain and _are_split_by_chance(counts[1:], counts[:-1])
    return (zero, gain, float(np.nanmean(counts))) if is_poisson else None


def _are_split_by_chance(first: NDArray, second: NDArray) -> bool:
    """Whether neighbours share their photons as a coin would.

    A drawing, a dither or a mask has too many even pairs, and a field of spikes too few. Noise that was
    clipped at zero may pass in the dark, but is too weak in the light.
    """
    sums = first + second
    if len(pairs := first[sums == 2]) < _FEWEST_PAIRS:
        return False
    chance = min(1.3 / math.sqrt(len(pairs)), 0.25)
    if not _EVEN_SHARES[0] - chance < np.mean(pairs == 1) < _EVEN_SHARES[1] + chance:
        return False
    is_bright = sums > _BRIGHT
    squares = (first[is_bright] - second[is_bright]) ** 2 / sums[is_bright]
    return len(squares) < _FEWEST_PAIRS or bool(np.median(squares) > _LEAST_MEDIAN)
