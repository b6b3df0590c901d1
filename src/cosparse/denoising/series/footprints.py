"""For movies of local activity: each window is a few footprints, times their time courses.

The mean over the series is denoised alone, with all the repeats behind it. In each window, the rest is
projected on the components that stand out from the noise. These are turned until each is as compact as a
cell, so that its course is sparse. The courses are denoised, and footprints are fitted to them and denoised
as images. Both projections are orthonormal, so each denoiser sees white noise of variance 1.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...arrays.layout import Region, shape_of
from ...arrays.patches import Shape, fit_patch
from ...kernels.blur import blur
from ...parallel import Progress, map_in_order, split_progress, worker_count
from ..method import MethodOptions
from .components import leading_components, noise_edge, resolving_dtype
from .courses import denoise_courses
from .images import grouped_estimate, keep_faint_structure

#: The most frames that are factored together, and how many more such a segment looks at on either side.
SEGMENT, MARGIN = 1024, 12
#: The samples of a window in one frame. Windows overlap by half.
WINDOW_SIZE = 256
# The widths, in time and in space, of the smoothing that brings faint cells out.
_TIME_WIDTH, _SPACE_WIDTH = 1.5, 0.6
# A component that is only noise costs more than a faint true one gains.
_EDGE_MARGIN = 1.08
# Each scale is this many times smaller than the last, along every axis of space.
_SHRINKAGE = 4
_VARIMAX_STEPS = 8
# What a window counts for where it has no footprint.
_LEAST_WEIGHT = 0.01


def denoise_by_footprints(
    planes: NDArray, options: MethodOptions, n_jobs: int | None, progress: Progress | None = None
) -> NDArray:
    """Estimate the noise-free series."""
    length = planes.shape[1]
    means = planes.mean(axis=1, dtype=np.float64)
    still = grouped_estimate(sums := means * length**0.5, options, n_jobs)
    keep_faint_structure(sums, still, n_jobs)
    still = (still / length**0.5).astype(planes.dtype)
    cuts = np.linspace(0, length, math.ceil(length / SEGMENT) + 1).astype(int).tolist()
    work = list(itertools.product(range(len(planes)), itertools.pairwise(cuts)))
    out = np.empty_like(planes)
    for (channel, (start, stop)), stage in zip(work, split_progress(progress, [1] * len(work)), strict=True):
        first = max(0, start - MARGIN)
        changes = planes[channel, first : stop + MARGIN] - means[channel].astype(planes.dtype)
        changes = changes.astype(resolving_dtype(changes), copy=False)
        changes = _at_every_scale(changes, options, n_jobs, stage)
        np.add(changes[start - first : stop - first], still[channel], out=out[channel, start:stop])
        if stage:
            stage(1.0)
    return out


def _at_every_scale(
    changes: NDArray, options: MethodOptions, n_jobs: int | None, progress: Progress | None
) -> NDArray:
    """What is too faint for one window may stand out in a smaller copy of what they left."""
    estimate, axes = _denoise_changes(changes, options, n_jobs, progress), tuple(range(1, changes.ndim))
    if changes[0].size >= 4 * WINDOW_SIZE:
        from scipy.fft import dctn, idctn

        # The lowest cosines make a smaller movie with the same white noise.
        low = np.s_[:, *(slice(-(-side // _SHRINKAGE)) for side in changes.shape[1:])]
        how = {"axes": axes, "norm": "ortho", "workers": worker_count(n_jobs)}
        small = idctn(dctn(changes - estimate, **how)[low], **how)
        coarse = dctn(_at_every_scale(small, options, n_jobs, None), **how)
        estimate += idctn(coarse, s=changes.shape[1:], **how)
    # A change of the whole frame is known far better than any other.
    estimate += changes.mean(axis=axes, keepdims=True) - estimate.mean(axis=axes, keepdims=True)
    return estimate


def _denoise_changes(
    changes: NDArray, options: MethodOptions, n_jobs: int | None, progress: Progress | None
) -> NDArray:
    window = fit_patch(changes.shape[1:], WINDOW_SIZE, options.spacing)
    regions = _half_overlapping(changes.shape[1:], window)
    if not (active := _noisy_courses(changes, regions, n_jobs, split_progress(progress, [1, 1])[0])):
        return np.zeros_like(changes)
    places, noisy = zip(*active, strict=True)
    ends = np.cumsum([each.shape[1] for each in noisy])[:-1]
    courses = list(map(_orthonormal, np.split(denoise_courses(np.hstack(noisy), n_jobs), ends, axis=1)))
    fitted = map_in_order(lambda at: courses[at].T @ _rows(changes, places[at]), range(len(places)), n_jobs)
    footprints = np.vstack(list(fitted)).reshape(-1, *window)
    clean = np.split(_denoise_footprints(footprints, options, n_jobs), ends)
    shares, out = _shares(regions, places, clean), np.zeros_like(changes)
    for place, course, shapes, share in zip(places, courses, clean, shares, strict=True):
        out[:, *place] += np.tensordot(course, (shapes * share).astype(out.dtype), 1)
    return out


def _shares(regions: list[Region], places: Sequence[Region], footprints: list[NDArray]) -> list[NDArray]:
    """The weight of each window that has footprints, among all the `regions` that overlap it.

    A window that cuts a cell may miss it, or mix it with another. So most goes to those that hold it whole.
    """
    taper = functools.reduce(np.multiply.outer, [np.hanning(side + 2)[1:-1] for side in shape_of(regions[0])])
    tapers, totals = np.zeros((2, *(part.stop for part in regions[-1])))
    for region in regions:
        tapers[region] += taper
        totals[region] += _LEAST_WEIGHT * taper**0.5
    weights = []
    for place, shapes in zip(places, footprints, strict=True):
        energy = (shapes**2).reshape(len(shapes), -1) + 1e-30
        centrality = energy @ (taper / tapers[place]).ravel() / energy.sum(axis=1)
        extra = taper**0.5 * (centrality**2 @ (energy / (energy + 1))).reshape(taper.shape)
        weights.append(_LEAST_WEIGHT * taper**0.5 + extra)
        totals[place] += extra
    return [weight / totals[place] for weight, place in zip(weights, places, strict=True)]


def _half_overlapping(space: Shape, window: Shape) -> list[Region]:
    along = []
    for length, side in zip(space, window, strict=True):
        starts = np.linspace(0, length - side, math.ceil((length - side) / math.ceil(side / 2)) + 1)
        along.append([slice(start, start + side) for start in starts.round().astype(int).tolist()])
    return list(itertools.product(*along))


def _rows(values: NDArray, region: Region) -> NDArray:
    return values[:, *region].reshape(len(values), -1)


def _noisy_courses(
    changes: NDArray, regions: list[Region], n_jobs: int | None, progress: Progress | None
) -> list[tuple[Region, NDArray]]:
    """Each window in which something changes, with its courses as columns."""
    smooth = _smoothed(changes)
    edge = _EDGE_MARGIN * _smoothed_noise_edge(len(changes), shape_of(regions[0]))

    def project(region: Region) -> NDArray:
        rows = _rows(changes, region)
        shapes = leading_components(_rows(smooth, region).T, edge, 16)
        # What is too fine or too fast to survive smoothing must stand out as it is.
        known = np.linalg.qr(rows @ shapes).Q
        rest = rows - known @ (known.T @ rows)
        fine = leading_components(rest.T, _EDGE_MARGIN * noise_edge(rows.shape), 4)
        return rows @ _compact(np.linalg.qr(np.hstack([shapes, fine])).Q[:, : len(rows)])

    found = []
    for done, courses in enumerate(map_in_order(project, regions, n_jobs)):
        if courses.size:
            found.append((regions[done], courses))
        if progress:
            progress(done / len(regions))
    return found


def _smoothed(changes: NDArray) -> NDArray:
    return blur(changes, [_TIME_WIDTH] + [_SPACE_WIDTH] * (changes.ndim - 1))


@functools.lru_cache(maxsize=16)
def _smoothed_noise_edge(length: int, window: Shape) -> float:
    """The greatest singular value of a window of smoothed noise."""
    noise = np.random.default_rng(0).standard_normal((length, *window), np.float32)
    rows = _smoothed(noise).reshape(length, -1)
    return float(np.linalg.eigvalsh(rows.T @ rows)[-1]) ** 0.5


def _orthonormal(columns: NDArray) -> NDArray:
    """The orthonormal columns that are nearest to these."""
    left, _, right = np.linalg.svd(columns, full_matrices=False)
    return left @ right


def _compact(shapes: NDArray) -> NDArray:
    """The rotation of orthonormal columns that gathers each in the fewest samples: Kaiser's varimax."""
    turned = shapes
    for _ in range(_VARIMAX_STEPS if shapes.shape[1] > 1 else 0):
        turned = shapes @ _orthonormal(shapes.T @ (turned * (turned * turned - 1 / len(shapes))))
    return turned


def _denoise_footprints(footprints: NDArray, options: MethodOptions, n_jobs: int | None) -> NDArray:
    """They are laid side by side on one sheet, where each finds others like it."""
    count, *window = footprints.shape
    across = math.isqrt(count)
    tiles = np.moveaxis(np.resize(footprints, (-(-count // across), across, *window)), 1, -2)
    sheet = tiles.reshape(-1, *window[1:-1], across * window[-1]) if len(window) > 1 else tiles.ravel()
    clean = grouped_estimate(sheet[None], replace(options, quality="fast"), n_jobs)
    return np.moveaxis(clean.reshape(tiles.shape), -2, 1).reshape(-1, *window)[:count]
