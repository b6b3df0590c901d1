"""The shape of a patch, and patches drawn at random, in any number of dimensions."""

import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Shape = tuple[int, ...]


def fit_patch(space: Shape, size: int, spacing: Sequence[float] | None = None) -> Shape:
    """The patch of about `size` samples that fits in `space` and is nearest to a cube.

    With `spacing`, the distance between samples along each axis, it is a cube in those units.
    """
    return _grow_patch(tuple(space), size, tuple(spacing or [1.0] * len(space)))


@functools.lru_cache(maxsize=1024)
def _grow_patch(space: Shape, size: int, steps: tuple[float, ...]) -> Shape:
    patch = [1] * len(space)
    while growable := [axis for axis in reversed(range(len(space))) if patch[axis] < space[axis]]:
        axis = min(growable, key=lambda axis: (patch[axis] + 1) * steps[axis])
        now = math.prod(patch)
        if now * now * (patch[axis] + 1) / patch[axis] > size * size:
            break
        patch[axis] += 1
    return tuple(patch)


def fit_across(space: Shape, size: int, axis: int | None, length: int) -> Shape:
    """A patch with this `length` along an axis, if there is one, and about `size` samples across it."""
    if axis is None:
        return fit_patch(space, size)
    sides = fit_patch(space[:axis] + space[axis + 1 :], size)
    return (*sides[:axis], length, *sides[axis:])


def middle_of(space: Shape, sides: Shape) -> tuple[slice, ...]:
    """The region with these sides in the middle of `space`."""
    return tuple(slice((n - side) // 2, (n + side) // 2) for n, side in zip(space, sides, strict=True))


def sample_patches(planes: NDArray, patch: Shape, count: int, rng: np.random.Generator) -> NDArray:
    """Up to `count` different random patches of the planes, as rows. Each lies in one plane."""
    windows = sliding_window_view(planes, (1, *patch))
    positions = windows.shape[: planes.ndim]
    available = math.prod(positions)
    chosen = rng.choice(available, min(count, available), replace=False)
    return windows[np.unravel_index(chosen, positions)].reshape(len(chosen), math.prod(patch))


def sample_from_all(arrays: Iterable[NDArray], patch: Shape, count: int, rng: np.random.Generator) -> NDArray:
    """Up to `count` random patches, as rows, from planes that are seen once and one at a time.

    Every patch is equally likely. Planes that are smaller than the patch give none. Patches that hold NaN
    are dropped after the draw.
    """
    kept = np.empty((0, math.prod(patch)), np.float32)
    seen = 0
    for planes in arrays:
        positions = [length - side + 1 for length, side in zip(planes.shape[1:], patch, strict=True)]
        if min(positions) < 1:
            continue
        available = len(planes) * math.prod(positions)
        if not seen:
            kept, seen = sample_patches(planes, patch, count, rng), available
            continue
        # How many of a uniform draw from all the patches so far would fall in these planes.
        draw = rng.choice(seen + available, min(count, seen + available), replace=False)
        fresh = int(np.count_nonzero(draw >= seen))
        stay = rng.choice(len(kept), len(draw) - fresh, replace=False)
        kept = np.concatenate([kept[stay], sample_patches(planes, patch, fresh, rng)])
        seen += available
    return kept[~np.isnan(kept).any(axis=1)] if np.isnan(kept).any() else kept


def patch_stride(patch: Shape, cell: int) -> Shape:
    """The steps that give one patch in about every `cell` samples, in proportion to its sides."""
    return fit_patch(patch, cell, [1 / side for side in patch])
