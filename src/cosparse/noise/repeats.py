"""Where a scene repeats along an axis, what the repeats share is signal, and the noise is in the rest."""

from dataclasses import replace

import numpy as np

from ..arrays.patches import fit_patch
from .sampling import Repeats, Sample, cut_windows

_LONGEST_RUN = 32
# The most that the steps of noise grow from 2 samples apart to 4, and the samples in two boxes side by side.
_MOST_GROWTH, _BOX_PAIR = 1.1, 200
# A scene must differ between such boxes this many times more than the mean of mere noise would.
_ABOVE_CHANCE = 1.5


def unshared_part(sample: Sample, axis: int | None) -> Sample | None:
    """Runs of repeats along an axis as their weakest principal components, in which the scene cancels."""
    if axis is None or not _may_be_independent(sample, axis):
        return None
    slices = np.moveaxis(sample.stack, 2 + axis, -1)
    length = slices.shape[-1] // -(-slices.shape[-1] // _LONGEST_RUN)
    runs = slices[..., : slices.shape[-1] // length * length].reshape(*slices.shape[:-1], -1, length)
    means = runs @ np.full(length, 1 / length, runs.dtype)
    for channel, fills in enumerate(sample.fills):
        means[channel][np.isin(runs[channel], fills).any(axis=-1)] = np.nan
    present = np.flatnonzero(~np.isnan(means))
    if len(present) < 20 * length:
        return None
    chosen = np.unravel_index(present[:: len(present) // 3000 + 1], means.shape)
    rows = (runs[chosen] - means[chosen][:, None]).astype(np.float64)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300
    # The constant that is added makes the mean the strongest component.
    powers, components = np.linalg.eigh(rows.T @ rows + len(rows))
    weakest = components[:, : max(1, length // 4)].astype(runs.dtype)
    are_alike = bool(powers[:-1].mean() < 4 * powers[: weakest.shape[1]].mean())
    means = means.repeat(weakest.shape[1], axis=-1)
    noise = np.where(np.isnan(means), np.nan, ((runs - runs[..., :1]) @ weakest).reshape(means.shape))
    noise, means = (np.ascontiguousarray(np.moveaxis(each, -1, 2 + axis)) for each in (noise, means))
    return replace(
        sample, stack=noise, fills=(), repeats=Repeats(axis, length, means, are_alike, sample.limits)
    )


def is_scene_shared(sample: Sample) -> bool:
    """Whether this is an unshared part with less detail than the repeats share, as no moving scene has.

    A dim scene shows only in the means of boxes. That is enough where the rest is no coarser than noise.
    """
    if not sample.repeats:
        return False
    scene, axis = replace(sample, stack=sample.repeats.means), sample.repeats.axis
    fine = np.delete(sample.steps(1), axis) + 1e-30
    if np.median(np.delete(scene.steps(1), axis) / fine) > 1:
        return True
    if (np.delete(sample.steps(4), axis) > _MOST_GROWTH * np.delete(sample.steps(2), axis)).any():
        return False
    space = [1 if at == axis else n for at, n in enumerate(sample.stack.shape[2:])]
    shape = fit_patch(tuple(space), _BOX_PAIR)
    contrasts = []
    for stack in (scene.stack, sample.stack):
        boxes = cut_windows(stack[:1], shape, 400)[0][0]
        halves = np.nan_to_num(boxes).reshape(-1, *shape).swapaxes(1, 1 + int(np.argmax(shape)))
        half = halves.shape[1] // 2
        contrasts.append(
            np.abs((halves[:, :half] - halves[:, -half:]).reshape(len(boxes), -1).sum(axis=1)).mean()
        )
    return bool(contrasts[0] > contrasts[1] * min(1, _ABOVE_CHANCE / sample.repeats.length**0.5))


def _may_be_independent(sample: Sample, axis: int) -> bool:
    """Whether neighbours along the axis are no more alike than slices further apart. Blurred ones are."""
    growth = sample.steps(2) / (sample.steps(1) + 1e-30) - 1
    return sample.stack.shape[2 + axis] > 2 and growth[axis] < max(0.5 * np.median(growth), 0.12)
