"""Adapt to oversampled data, such as most microscope images, whose structures are larger than a patch.

A method then also denoises a binned copy, where its patches cover several times the distance, and that
estimate corrects the low frequencies of the usual one.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape, fit_patch, sample_from_all
from ..noise.periodogram import Periodogram, power_of
from ..parallel import Progress, split_progress
from .learning import Model
from .method import MethodOptions, WhitenedPlanes

_SHORTEST_AXIS, _FEWEST_SAMPLES = 48, 128**2
# An axis is binned if less than this share of the risk lies at frequencies that binning by 3 would lose.
_LOST_RISK = 0.15
_COARSE_WEIGHT = 0.55


def binning_for(excerpts: Sequence[WhitenedPlanes]) -> Shape | None:
    """How many samples to bin along each axis, or None if no two axes are oversampled.

    The risk of the best linear filter is the sum of its gains 1 − noise / power over all frequencies, so the
    gains tell where the signal that can be recovered lies.
    """
    sides = excerpts[0].planes.shape[1:]
    space = excerpts[0].extent or sides
    if len(space) < 2 or math.prod(space) < _FEWEST_SAMPLES:
        return None
    periodogram = Periodogram(fit_patch(sides, 256 if len(space) == 2 else 1024))
    size = math.prod(periodogram.window)
    rows = sample_from_all(
        (each.planes for each in excerpts), periodogram.window, 2**17 // size, np.random.default_rng(0)
    )
    rows = (rows - rows.mean(axis=1, keepdims=True)).astype(np.float32)
    power = power_of(periodogram.transform(rows.reshape(-1, *periodogram.window))).mean(
        axis=0, dtype=np.float64
    )
    noise = 1 + 2.5 / math.sqrt(len(rows))
    gains = (1 - noise / np.maximum(power, noise)) * (periodogram.radius > 0) + (periodogram.radius == 0)
    gains = gains.reshape([len(atoms) for atoms in periodogram.atoms])
    oversampled = []
    for axis, (length, side) in enumerate(zip(space, periodogram.window, strict=True)):
        lost = np.abs(np.fft.fftfreq(side)[: gains.shape[axis]]) > 1 / 6
        oversampled.append(
            length >= _SHORTEST_AXIS and gains.compress(lost, axis).sum() < _LOST_RISK * gains.sum()
        )
    factor = 3 if sum(oversampled) == 2 else 2
    return tuple(factor if each else 1 for each in oversampled) if sum(oversampled) > 1 else None


def denoise_at_both_scales(
    model: Model, noisy: WhitenedPlanes, options: MethodOptions, n_jobs: int | None, progress: Progress | None
) -> NDArray:
    """The model's estimate, corrected by that for a binned copy if it has a `binning` that fits."""
    space, binning = noisy.planes.shape[1:], model.binning or ()
    if len(space) != len(binning) or any(np.less(space, 4 * np.array(binning)) & np.greater(binning, 1)):
        return model.denoise(noisy, options, n_jobs, progress)
    from scipy.ndimage import uniform_filter

    origin = noisy.origin or (0,) * len(space)
    # Bins are anchored to the whole array, and only whole ones are used.
    firsts = [-start % side for start, side in zip(origin, binning, strict=True)]
    counts = [(n - first) // side for n, first, side in zip(space, firsts, binning, strict=True)]
    root = math.sqrt(math.prod(binning))

    def binned(planes: NDArray) -> NDArray:
        for axis, (first, count, side) in enumerate(zip(firsts, counts, binning, strict=True), 1):
            before = (slice(None),) * axis
            parts = (planes[*before, first + k : first + count * side : side] for k in range(side))
            planes = functools.reduce(np.add, parts)
        return planes / root

    stages = split_progress(progress, [root**2, 1])
    estimate = model.denoise(noisy, options, n_jobs, stages[0])
    missing = None if noisy.missing is None else binned(noisy.missing.astype(np.float32)) > root / 2
    start = tuple((s + first) // side for s, first, side in zip(origin, firsts, binning, strict=True))
    extent = noisy.extent and tuple(np.floor_divide(noisy.extent, binning).tolist())
    coarse = model.denoise(
        WhitenedPlanes(binned(noisy.planes), missing, start, extent), options, n_jobs, stages[1]
    )
    corrections = (coarse - binned(estimate)) * (_COARSE_WEIGHT / root)
    places = [
        ((np.arange(length) - first) // side).clip(0, count - 1)
        for length, first, side, count in zip(space, firsts, binning, counts, strict=True)
    ]
    for plane, correction in zip(estimate, corrections, strict=True):
        for axis, place in enumerate(places):
            correction = correction.take(place, axis)
        plane += uniform_filter(correction, [side | 1 for side in binning], output=correction)
    return estimate
