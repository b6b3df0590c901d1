"""Whether a spectrum that looks like correlated noise belongs to a texture in the scene."""

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import fit_patch, sample_patches

_WINDOW, _WINDOWS = 150, 600


def looks_like_texture(blocks: NDArray, spectrum: NDArray, follows_level: bool) -> bool:
    """Whether what has this spectrum, whose mean is its variance, is a texture in one channel's blocks."""
    whole = float(np.nanvar(blocks.astype(np.float64)))
    # Lighter tails count as texture when the spectrum holds much of the variance, since more is at stake.
    if _tails_where_quiet(blocks) > (1.05 if spectrum.mean() > 0.1 * whole else 1.15):
        return True
    # A dim frame of photon noise shows little else either, but its spectrum is no hump on a white floor.
    floor, median = np.quantile(spectrum, [0.1, 0.5])
    if follows_level and median > max(2.6 * floor, 0.1 * spectrum.mean()):
        return False
    # A smooth random field, with no edge and no larger structure beside it.
    near, middle, far = (_steps(blocks, lag) for lag in (1, 4, 12))
    return bool(np.mean(near**2) < 0.64 * whole < 0.55 * np.mean(far**2) and _tails(middle) < 1.05)


def _tails(values: NDArray) -> NDArray:
    """The mean square over the squared mean size, along the last axis: 1 if Gaussian, more if sparse."""
    return np.mean(values**2, axis=-1) / (np.pi / 2 * np.mean(np.abs(values), axis=-1) ** 2)


def _tails_where_quiet(blocks: NDArray) -> float:
    """Of the finest detail. Noise is Gaussian in quiet windows; a texture is made of edges everywhere."""
    window = fit_patch(blocks.shape[1:], _WINDOW)
    detail = sample_patches(blocks, window, _WINDOWS, np.random.default_rng(0)).reshape(-1, *window)
    detail = detail.astype(np.float64)
    for axis in np.flatnonzero(np.greater(window, 2)):
        detail = np.diff(detail, axis=axis + 1)
    detail = detail.reshape(len(detail), -1)
    detail = detail[np.abs(detail).sum(axis=1) > 0]  # Neither constant nor missing.
    quiet = detail[np.argsort(np.abs(detail).sum(axis=1))[: len(detail) // 3]]
    return float(np.median(_tails(quiet))) if len(quiet) else 1.0


def _steps(blocks: NDArray, lag: int) -> NDArray:
    """A spread of the differences over `lag` samples, along the axes that are long enough."""
    longest = max(blocks.shape[1:])
    lag, parts = min(lag, longest // 2), []
    for axis in range(1, blocks.ndim):
        if blocks.shape[axis] >= min(24, longest):
            along = np.moveaxis(blocks, axis, 0)
            steps = (along[lag:] - along[:-lag]).ravel()
            parts.append(steps[:: len(steps) // 20_000 | 1].astype(np.float64))
    steps = np.concatenate(parts)
    return steps[~np.isnan(steps)] if not np.isnan(steps).all() else np.ones(1)
