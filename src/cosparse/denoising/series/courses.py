"""Denoise time courses, and keep their onsets where they are."""

import numpy as np
from numpy.typing import NDArray

from ...kernels.blur import blur
from ...kernels.courses import smooth_courses

_SWEEPS, _SLOWEST_DECAY = 20, 0.97
# In the frames before a jump of this many σ, a rise must have so many to stay.
_FRAMES_BEFORE, _LEAST_JUMP, _LEAST_RISE = 4, 1.2, 2.0


def denoise_courses(courses: NDArray, n_jobs: int | None) -> NDArray:
    """Estimate columns whose noise is white with variance 1. Each keeps its mean.

    Each decays towards its resting level, at the rate at which its autocovariance falls.
    """
    means = courses.mean(axis=0)
    centred = courses - means
    lags = np.array([np.einsum("tj,tj->j", centred[lag:], centred[:-lag]) for lag in range(1, 6)], float)
    decays = (lags[1:] * lags[:-1]).sum(axis=0) / ((lags[:-1] ** 2).sum(axis=0) + 1e-30)
    decays = decays.clip(0, _SLOWEST_DECAY).astype(courses.dtype)
    smooth = blur(centred, [2, 0])
    low, high = np.quantile(smooth, [0.15, 0.85], axis=0).astype(courses.dtype)
    rests = np.where(np.einsum("tj,tj,tj->j", smooth, smooth, smooth) > 0, low, high)
    clean = smooth_courses(centred - rests, decays, _SWEEPS, n_jobs)
    _remove_precursors(clean, decays)
    return clean + (means - clean.mean(axis=0))


def _remove_precursors(courses: NDArray, decays: NDArray) -> None:
    """A posterior mean spreads an uncertain onset over earlier frames, where it precedes its cause."""
    from scipy.ndimage import maximum_filter1d

    jumps = courses - decays * np.roll(courses, 1, axis=0)
    sizes = np.abs(jumps)
    sizes[: _FRAMES_BEFORE + 1] = 0
    greatest = maximum_filter1d(sizes, 2 * _FRAMES_BEFORE + 1, axis=0)
    onsets, columns = np.nonzero((sizes > _LEAST_JUMP) & (sizes == greatest))
    levels, signs = courses[onsets - _FRAMES_BEFORE - 1, columns], np.sign(jumps[onsets, columns])
    for lead in range(_FRAMES_BEFORE, 0, -1):
        expected, found = levels * decays[columns], courses[onsets - lead, columns]
        rises = signs * (found - expected)
        levels = courses[onsets - lead, columns] = np.where(
            (rises > 0) & (rises < _LEAST_RISE), expected, found
        )
