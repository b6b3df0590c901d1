"""Where a scene repeats along an axis, what the repeats share is signal, and the noise is in the rest."""

from dataclasses import replace

import numpy as np

from .sampling import Sample, cut_windows

_LONGEST_RUN = 32


def unshared_part(sample: Sample) -> Sample | None:
    """Runs of repeats reduced to their weakest principal components, in which the scene cancels.

    None unless the scene repeats along one of three or more axes.
    """
    if sample.stack.ndim < 5 or (axis := _repeat_axis(sample)) is None:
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
        sample, stack=noise, fills=(), repeat_axis=axis, means=means, repeats=length, has_levels=are_alike
    )


def is_scene_shared(sample: Sample) -> bool:
    """Whether this is an unshared part with less detail than the repeats share, as no moving scene has."""
    if sample.means is None or sample.repeat_axis is None:
        return False
    ratios = replace(sample, stack=sample.means).steps(1) / (sample.steps(1) + 1e-30)
    return bool(np.median(np.delete(ratios, sample.repeat_axis)) > 1)


def _repeat_axis(sample: Sample) -> int | None:
    """Of the axes on which neighbours are no more alike than samples further apart, the most shared."""
    space = sample.stack.shape[2:]
    growth = np.where(np.greater(space, 2), sample.steps(2) / (sample.steps(1) + 1e-30) - 1, np.inf)

    def covariance_of_halves(axis: int) -> float:
        line = tuple(min(n, 16) if other == axis else 1 for other, n in enumerate(space))
        signs = np.sign(np.nan_to_num(cut_windows(sample.stack[:1], line, 4000)[0][0]))
        first, second = (half.mean(axis=1) for half in np.array_split(signs, 2, axis=1))
        return float(np.mean(first * second) - first.mean() * second.mean())

    alike = np.flatnonzero(growth < max(0.5 * np.median(growth), 0.03)).tolist()
    return max(alike, key=covariance_of_halves, default=None)
