"""Denoise time courses whose innovations are sparse, by expectation propagation.

A course x, seen in white noise of variance 1, follows ``x[t] = γ x[t − 1] + e[t]``. The innovations e come
from a mixture of Gaussians, whose weights are learned for each course. So the analysis operator is
``x[t] − γ x[t − 1]``, and a sudden onset costs one coefficient and is not smeared backwards.

Each innovation's prior is replaced by a Gaussian *site*, which makes the posterior that of a Kalman smoother.
A sweep passes backwards to collect what later samples say, then forwards, and refits each site so that the
posterior has the mean and variance that the true prior would give it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..parallel import map_in_order
from .compiler import kernel, step

_JUMPS = np.array([0.3, 1, 3, 9, 27])
#: The mixture. Its jumps have a sign, so that a course may learn to rise quickly and never to fall so.
MEANS = np.concatenate([np.zeros(5), _JUMPS, -_JUMPS])
VARIANCES = np.concatenate([[1e-4, 3e-3, 3e-2, 1e4, 1e8], (0.45 * _JUMPS) ** 2, (0.45 * _JUMPS) ** 2])
#: The share of each step that is taken, and the most of its variance that a site leaves to an innovation.
DAMPING, WIDEST = 0.7, 0.95
#: Every Gaussian counts as seen so many times, so that none is ruled out.
PRIOR_COUNT = 0.02
# Courses are smoothed side by side, so that the loops over them are vectorised.
_TOGETHER = 32


def smooth_courses(courses: NDArray, decays: NDArray, sweeps: int, n_jobs: int | None) -> NDArray:
    """The posterior means of the columns of `courses`, which decay towards 0 by these factors γ."""
    length, dtype = len(courses), courses.dtype

    def smooth(first: int) -> NDArray:
        part = np.s_[first : first + _TOGETHER]
        spare = _TOGETHER - len(decays[part])
        noisy, decay = np.pad(courses[:, part], [(0, 0), (0, spare)]), np.pad(decays[part], (0, spare))
        noisy, decay = np.ascontiguousarray(noisy), decay.astype(dtype)
        sites, later = np.zeros((2, 2, length, _TOGETHER), dtype)
        sites[1] = np.maximum(noisy.var(axis=0) - 1, 0.02) * (1 - decay**2)
        counts, out = np.ones((len(MEANS), _TOGETHER), dtype), np.empty_like(noisy)
        mixture, state = np.array([MEANS, VARIANCES], dtype), np.zeros((7, _TOGETHER), dtype)
        weights = counts / len(MEANS)
        for _ in range(sweeps):
            # Twice the step of plain expectation and maximisation, which is slow to rule Gaussians out.
            weights *= (counts / counts.sum(axis=0) / weights).clip(0.1, 10) ** 2
            weights /= weights.sum(axis=0)
            counts[:] = PRIOR_COUNT
            _look_back(noisy, decay, sites, later)
            _refit_sites(
                noisy, decay, later, mixture, weights, sites, counts, np.empty_like(counts), state, out
            )
        return out[:, : _TOGETHER - spare]

    return np.hstack(list(map_in_order(smooth, range(0, courses.shape[1], _TOGETHER), n_jobs)))


@kernel
def _look_back(noisy: NDArray, decay: NDArray, sites: NDArray, later: NDArray) -> None:
    """The mean and variance of each x[t] given the samples from t on."""
    one, last = np.float32(1), len(noisy) - 1
    for j in range(noisy.shape[1]):
        later[0, last, j], later[1, last, j] = noisy[last, j], one
    for t in range(last, 0, -1):
        for j in range(noisy.shape[1]):
            gain = decay[j] / (later[1, t, j] + sites[1, t, j])
            variance = one / (one + decay[j] * gain)
            later[0, t - 1, j] = variance * (noisy[t - 1, j] + gain * (later[0, t, j] - sites[0, t, j]))
            later[1, t - 1, j] = variance


@step
def _weigh(
    seen: NDArray, spread: NDArray, mixture: NDArray, weights: NDArray, odds: NDArray, sums: NDArray
) -> None:
    """For innovations `seen` with variance `spread`: each Gaussian's odds; their sum, and two moments."""
    one = np.float32(1)
    for j in range(len(seen)):
        sums[0, j] = sums[1, j] = sums[2, j] = 0
    for k in range(len(weights)):
        mean, variance = mixture[0, k], mixture[1, k]
        for j in range(len(seen)):
            precision, gap = one / (spread[j] + variance), mean - seen[j]
            # (1 + u/16)⁻¹⁶ stands for exp(−u). It vectorises, and its floor keeps the sum above 0.
            bell = one / (one + min(gap * gap * precision * np.float32(1 / 32), np.float32(30)))
            for _ in range(4):
                bell *= bell
            odds[k, j] = chance = weights[k, j] * math.sqrt(precision) * bell
            pull = spread[j] * precision
            sums[0, j] += chance
            sums[1, j] += chance * pull * gap
            sums[2, j] += chance * pull * (pull * gap * gap + variance)


@kernel
def _refit_sites(
    noisy: NDArray,
    decay: NDArray,
    later: NDArray,
    mixture: NDArray,
    weights: NDArray,
    sites: NDArray,
    counts: NDArray,
    odds: NDArray,
    state: NDArray,
    out: NDArray,
) -> None:
    """The forward pass. It adds each Gaussian's share of the innovations to `counts`."""
    one, damping = np.float32(1), np.float32(DAMPING)
    mean, variance, seen, spread, sums = state[0], state[1], state[2], state[3], state[4:]
    for j in range(len(decay)):
        mean[j], variance[j], out[0, j] = noisy[0, j], one, later[0, 0, j]
    for t in range(1, len(noisy)):
        for j in range(len(decay)):
            mean[j] *= decay[j]
            variance[j] *= decay[j] * decay[j]
            seen[j], spread[j] = later[0, t, j] - mean[j], later[1, t, j] + variance[j]
        _weigh(seen, spread, mixture, weights, odds, sums)
        for j in range(len(decay)):
            sums[0, j] = one / sums[0, j]
        for k in range(len(weights)):
            for j in range(len(decay)):
                counts[k, j] += odds[k, j] * sums[0, j]
        for j in range(len(decay)):
            # The posterior of the innovation, as a shift from what was seen and a share of its variance.
            shift = sums[1, j] * sums[0, j]
            share = (sums[2, j] * sums[0, j] - shift * shift) / spread[j]
            share = max(min(share, np.float32(WIDEST)), np.float32(1e-6))
            pull = spread[j] / (spread[j] + sites[1, t, j])
            shift = damping * shift + (one - damping) * pull * (sites[0, t, j] - seen[j])
            share = min(damping * share + (one - damping) * (one - pull), np.float32(WIDEST))
            sites[0, t, j] = seen[j] + shift / (one - share)
            sites[1, t, j] = spread[j] * share / (one - share)
        for j in range(len(decay)):
            ahead, doubt = mean[j] + sites[0, t, j], variance[j] + sites[1, t, j]
            out[t, j] = ahead + (later[0, t, j] - ahead) * doubt / (doubt + later[1, t, j])
            variance[j] = doubt / (one + doubt)
            mean[j] = ahead + variance[j] * (noisy[t, j] - ahead)
