"""For bands, directions and other short series: a few images span them all.

The series is projected on the components that stand out from the noise, in whatever order its slices come,
and those images are denoised jointly.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ...parallel import Progress, split_progress
from ..method import MethodOptions
from .components import leading_components, noise_edge, resolving_dtype
from .images import grouped_estimate, keep_faint_structure
from .mixture import denoise_jointly

#: The images that one mixture models.
TOGETHER = 16
# With more components, or more slices, than these, the halves are denoised apart, since each needs fewer.
_MOST_COMPONENTS, _MOST_SLICES = 2 * TOGETHER, 4096
_FEWEST_TO_HALVE, _OVERLAP = 48**2, 6
# The strongest images also get the grouped method, whose errors differ from the mixture's.
_GROUPED = 5


def denoise_in_subspace(
    planes: NDArray, options: MethodOptions, n_jobs: int | None, progress: Progress | None = None
) -> NDArray:
    """Estimate the noise-free series."""
    channels, length, *space = planes.shape
    if channels * length > _MOST_SLICES and length > 4 * _OVERLAP:
        return _in_halves(planes, 1, options, n_jobs, progress)
    rows = planes.reshape(channels * length, -1)
    means = rows.mean(axis=1, keepdims=True, dtype=np.float64).astype(rows.dtype)
    rows = rows - means
    rows = rows.astype(resolving_dtype(rows), copy=False)
    basis = leading_components(rows, noise_edge(rows.shape), 2 * _MOST_COMPONENTS)
    if (
        basis.shape[1] > _MOST_COMPONENTS
        and math.prod(space) > _FEWEST_TO_HALVE
        and max(space) > 4 * _OVERLAP
    ):
        del rows
        return _in_halves(planes, 2 + int(np.argmax(space)), options, n_jobs, progress)
    images = (basis.T @ rows).reshape(-1, *space)
    del rows
    clean = _denoise_components(images, options, n_jobs) if len(images) else images
    result = basis @ clean.reshape(len(clean), math.prod(space))
    result += means
    if progress:
        progress(1.0)
    return result.astype(planes.dtype, copy=False).reshape(planes.shape)


def _denoise_components(images: NDArray, options: MethodOptions, n_jobs: int | None) -> NDArray:
    images = images.astype(resolving_dtype(images), copy=False)
    sets = np.split(images, range(TOGETHER, len(images), TOGETHER))
    clean = np.concatenate([denoise_jointly(each, n_jobs) for each in sets])
    # The mixture draws its strength from the other images.
    share, strong, estimate = 0.5 + 0.3 / len(images), images[:_GROUPED], clean[:_GROUPED]
    estimate += share * (grouped_estimate(strong, options, n_jobs) - estimate)
    keep_faint_structure(images[:1], clean[:1], n_jobs)
    return clean


def _in_halves(
    planes: NDArray, axis: int, options: MethodOptions, n_jobs: int | None, progress: Progress | None
) -> NDArray:
    middle, before, stages = planes.shape[axis] // 2, (slice(None),) * axis, split_progress(progress, [1, 1])
    first = denoise_in_subspace(planes[*before, : middle + _OVERLAP], options, n_jobs, stages[0])
    second = denoise_in_subspace(planes[*before, middle - _OVERLAP :], options, n_jobs, stages[1])
    return np.concatenate([first[*before, :middle], second[*before, _OVERLAP:]], axis)
