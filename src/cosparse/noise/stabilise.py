"""Variance stabilisation: a map of the values after which noise has variance 1, and its unbiased inverse.

Both are tables. The forward one integrates 1/σ. The inverse undoes E[forward(noisy) | level], because that,
and not forward(level), is what a denoiser estimates.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, i0e

from .curve import VarianceCurve

_NODES = np.linspace(-4.5, 4.5, 61)
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
# Distances in σ: fine where tables bend, then ever wider, out to any hot pixel.
_STEPS = np.concatenate([np.arange(0, 6, 0.1), np.geomspace(6, 1e3, 110), np.geomspace(1.3e3, 1e15, 110)])
_MIRRORED = np.concatenate([-_STEPS[:0:-1], _STEPS])
_SLAB = 1 << 16


@dataclass(frozen=True)
class Stabiliser:
    """Two tables: from noisy to stabilised values, and from the mean of those to the noise-free level."""

    noisy: NDArray
    stabilised: NDArray
    stabilised_mean: NDArray
    level: NDArray

    def forward(self, noisy: NDArray) -> NDArray:
        """Values whose noise has a variance near 1; NaN for those beyond all reason."""
        return _look_up(noisy, self.noisy, self.stabilised, np.nan)

    def inverse(self, denoised: NDArray) -> NDArray:
        """The levels, within the clipping limits, at which stabilised values have these means."""
        return _look_up(denoised, self.stabilised_mean, self.level, None)

    def sigma(self, levels: NDArray) -> NDArray:
        """The change at each level that moves the stabilised value by 1."""
        middles = (self.noisy[1:] + self.noisy[:-1]) / 2
        return _look_up(levels, middles, np.diff(self.noisy) / np.diff(self.stabilised).clip(1e-300), None)


def _look_up(values: NDArray, knots: NDArray, results: NDArray, outside: float | None) -> NDArray:
    """`np.interp` in the values' dtype, without a float64 copy of them all."""
    flat = values.reshape(-1)
    out = np.empty_like(flat)
    for start in range(0, flat.size, _SLAB):
        out[start : start + _SLAB] = np.interp(flat[start : start + _SLAB], knots, results, outside, outside)
    return out.reshape(values.shape)


def curve_stabiliser(curve: VarianceCurve) -> Stabiliser:
    """The stabiliser of Gaussian noise with this curve or, if that is a rising line, of photon counts."""
    sigma = math.sqrt(max(curve.variances))
    gain = curve.gain if curve.gain > 1e-6 * sigma else 0.0  # The table reaches to 10¹⁵ photons.
    least = min(curve.variances) / 2 or 1e-4 * sigma**2
    if gain:
        dark = curve.levels[0] - curve.variances[0] / gain
        levels = dark + gain * _MIRRORED
    else:
        first, last = np.sqrt(np.maximum(curve.variances, least)[[0, -1]])
        knots = len(curve.levels)
        levels = np.interp(np.linspace(0, knots - 1, max(129, 8 * knots)), range(knots), curve.levels)
        levels = np.concatenate([levels[0] - first * _STEPS, levels, levels[-1] + last * _STEPS])
    near = sigma * _STEPS[:70]
    limits = [limit + np.append(-near, near) for limit in (curve.low, curve.high) if math.isfinite(limit)]
    levels = np.unique(np.concatenate([levels, *limits]))

    inside = levels[(levels >= curve.low) & (levels <= curve.high)]
    values, weights = _outcomes(inside, curve, gain)
    # Anscombe's 3/8 of a photon; otherwise a floor that keeps the slope finite.
    variance = curve(levels) + 0.375 * gain**2 if gain else np.maximum(curve(levels), least)
    values = values.clip(curve.low, curve.high)
    # How much clipping took from counts depends on the heights of their pulses, so their mean is kept.
    means = np.maximum.accumulate(moments(values, weights)[0]) if gain else inside
    return _tabulate(levels, variance, means, values, weights)


def _outcomes(levels: NDArray, curve: VarianceCurve, gain: float) -> tuple[NDArray, NDArray]:
    """For each level, a row of the noisy values that it can give and a row of their probabilities."""
    variance = curve(levels)
    sigma = np.sqrt(variance)[:, None]
    deviations, weights = sigma * _NODES, np.tile(_NODE_WEIGHTS, (len(levels), 1))
    if len(curve.levels) > 2:
        # Noise is skewed by 2 dσ/dlevel, as speckle is: a Gamma variable, in Wilson and Hilferty's form.
        rise = np.sqrt(curve(levels[:, None] + sigma / 2)) - np.sqrt(curve(levels[:, None] - sigma / 2))
        third = (rise / (sigma + 1e-300)).clip(-1, 1) / 3 + 1e-6
        deviations = sigma * ((1 - third**2 + third * _NODES).clip(0) ** 3 - 1) / (3 * third)
    if gain:
        rate = variance / gain**2
        few = (rate > 0) & (rate < 25)
        counts, rate = np.arange(len(_NODES)), rate[few, None]
        deviations[few] = gain * (counts - rate)
        weights[few] = np.exp(counts * np.log(rate) - rate - gammaln(counts + 1))
    return levels[:, None] + deviations, weights / weights.sum(axis=1, keepdims=True)


def rician_outcomes(levels: NDArray) -> tuple[NDArray, NDArray]:
    """Like `_outcomes`, for the magnitude of each level plus complex noise with σ = 1."""
    centre = levels[:, None]
    values = np.maximum(centre, -_NODES[0]) + _NODES
    weights = values * np.exp(-((values - centre) ** 2) / 2) * i0e(values * centre)
    return values, weights / weights.sum(axis=1, keepdims=True)


@functools.cache
def rician_stabiliser() -> Stabiliser:
    """The stabiliser of magnitudes in units of σ."""
    near = _STEPS[_STEPS < 20]
    variance = np.interp(_MIRRORED, *moments(*rician_outcomes(near)))
    return _tabulate(_MIRRORED, variance, _STEPS, *rician_outcomes(_STEPS))


def moments(values: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """The mean and the variance of each row of outcomes."""
    mean = (values * weights).sum(axis=1)
    return mean, ((values - mean[:, None]) ** 2 * weights).sum(axis=1)


def _tabulate(
    noisy: NDArray, variance: NDArray, levels: NDArray, values: NDArray, weights: NDArray
) -> Stabiliser:
    """Integrate 1/σ over the `noisy` values, and average the result over the outcomes of each level."""
    sigma = np.sqrt(variance)
    rises = 2 * np.diff(noisy) / (sigma[1:] + sigma[:-1])
    # Summed outwards from the middle, so that the far ends do not swamp the fine steps.
    middle = len(rises) // 2
    stabilised = np.concatenate([-np.cumsum(rises[:middle][::-1])[::-1], [0], np.cumsum(rises[middle:])])
    means = (np.interp(values, noisy, stabilised) * weights).sum(axis=1)
    return Stabiliser(noisy, stabilised, np.maximum.accumulate(means), levels)
