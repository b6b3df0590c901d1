"""Adapt to oversampled data, such as most microscope images, whose structures are larger than a patch.

A method then also denoises a binned copy, where its patches cover several times the distance, and that
estimate corrects the low frequencies of the usual one.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..noise.periodogram import Periodogram
from ..noise.windows import power_of
from ..parallel import Progress, split_progress
from ..patches import Shape, fit_patch, sample_patches
from ..validation import check_sides
from .method import Field, Model
from .pipeline import Standardised

_SHORTEST_AXIS, _FEWEST_SAMPLES = 48, 128**2
# An axis is binned if less than this share of the risk lies at frequencies that binning by 3 would lose.
_LOST_RISK = 0.15
_COARSE_WEIGHT = 0.55


def binning_for(field: Field) -> Shape | None:
    """How many samples to bin along each axis, or None if no two axes are oversampled.

    The risk of the best linear filter is the sum of its gains 1 − noise / power over all frequencies, so the
    gains tell where the signal that can be recovered lies.
    """
    space = field.planes.shape[1:]
    if len(space) < 2 or math.prod(space) < _FEWEST_SAMPLES:
        return None
    periodogram = Periodogram(fit_patch(space, 256 if len(space) == 2 else 1024))
    size = math.prod(periodogram.window)
    rows = sample_patches(field.planes, periodogram.window, 2**17 // size, np.random.default_rng(0))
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


@dataclass(frozen=True)
class TwoScales:
    """A method's model, applied to the data and to a copy that is binned by `binning`."""

    model: Model
    binning: Shape

    def _check_stored(self) -> None:
        check_sides("binning", self.binning, 1024)
        if not hasattr(self.model, "patch"):
            raise ValueError("its model is missing")

    def __getattr__(self, name: str) -> Any:
        """What the method learned, such as its `patch`."""
        return getattr(object.__getattribute__(self, "model"), name)

    def denoise(self, field: Field, n_jobs: int | None, progress: Progress | None) -> NDArray:
        """Estimate the noise-free planes."""
        from scipy.ndimage import uniform_filter

        space = field.planes.shape[1:]
        if len(space) != len(self.binning) or any(
            np.less(space, 4 * np.array(self.binning)) & np.greater(self.binning, 1)
        ):
            return self.model.denoise(field, n_jobs, progress)
        origin = field.origin or (0,) * len(space)
        # Bins are anchored to the whole array, and only whole ones are used.
        firsts = [-start % side for start, side in zip(origin, self.binning, strict=True)]
        counts = [(n - first) // side for n, first, side in zip(space, firsts, self.binning, strict=True)]
        root = math.sqrt(math.prod(self.binning))

        def binned(planes: NDArray) -> NDArray:
            for axis, (first, count, side) in enumerate(zip(firsts, counts, self.binning, strict=True), 1):
                before = (slice(None),) * axis
                parts = (planes[*before, first + k : first + count * side : side] for k in range(side))
                planes = functools.reduce(np.add, parts)
            return planes / root

        stages = split_progress(progress, [root**2, 1])
        estimate = self.model.denoise(field, n_jobs, stages[0])
        missing = None if field.missing is None else binned(field.missing.astype(np.float32)) > root / 2
        start = tuple(
            (s + first) // side for s, first, side in zip(origin, firsts, self.binning, strict=True)
        )
        extent = field.extent and tuple(np.floor_divide(field.extent, self.binning).tolist())
        coarse = self.model.denoise(Field(binned(field.planes), missing, start, extent), n_jobs, stages[1])
        corrections = (coarse - binned(estimate)) * (_COARSE_WEIGHT / root)
        places = [
            ((np.arange(length) - first) // side).clip(0, count - 1)
            for length, first, side, count in zip(space, firsts, self.binning, counts, strict=True)
        ]
        for plane, correction in zip(estimate, corrections, strict=True):
            for axis, place in enumerate(places):
                correction = correction.take(place, axis)
            plane += uniform_filter(correction, [side | 1 for side in self.binning], output=correction)
        return estimate


def adapted(model: Model, noisy: Standardised) -> Model:
    """The model, at two scales if the data that it was learned from is oversampled."""
    # The margin for a camera's processing hides fine detail from the test.
    binning = None if any(each.processed for each in noisy.whitenings) else binning_for(noisy.field)
    return TwoScales(model, binning) if binning else model
