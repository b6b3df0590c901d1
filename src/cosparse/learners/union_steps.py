"""The mathematics of a union of orthonormal transforms, apart from scikit-learn, which is slow to import.

The objective is ``Σ_i min_c Σ_j min((W_c y_i)_j², τ²)``: the error of hard thresholding at τ plus τ² for each
coefficient kept, with every sample in its best transform.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..kernels.thresholding import UnionCoder
from ..parallel import map_in_order

_ROWS_IN_A_TASK = 2048
# Rows that no sample uses would be arbitrary without this pull, in units of τ², to the current transform.
_INERTIA = 0.01

#: The transform of each sample in a slice.
Cluster = Callable[[slice], NDArray]


def improve_union(
    transforms: NDArray, samples: NDArray, threshold: float, n_jobs: int | None
) -> tuple[NDArray, float]:
    """One round: code the samples, then solve each transform's Procrustes problem.

    Returns the new transforms, and the old ones' objective for a sample.
    """
    sums, cost = union_sums(transforms, samples, threshold, n_jobs)
    return solve_union(transforms, sums, threshold, n_jobs), cost / len(samples)


def solve_union(transforms: NDArray, sums: NDArray, threshold: float, n_jobs: int | None) -> NDArray:
    """The transforms that best fit the matrices from `union_sums`."""

    def nearest_orthonormal(matrix: NDArray) -> NDArray:
        left, _, right = np.linalg.svd(matrix)
        return left @ right

    matrices = sums + _INERTIA * threshold**2 * transforms.astype(np.float64)
    return np.stack(list(map_in_order(nearest_orthonormal, list(matrices), n_jobs)))


def union_sums(
    transforms: NDArray,
    samples: NDArray,
    threshold: float,
    n_jobs: int | None,
    cluster: Cluster | None = None,
) -> tuple[NDArray, float]:
    """Over the samples: each transform's ``Zᵀ Y``, and the objective.

    Each sample goes to its best transform. If they are all copies of one, `cluster` chooses instead.
    """
    union = UnionCoder(transforms, threshold, samples.dtype)
    coder = UnionCoder(transforms[:1], threshold, samples.dtype) if cluster else union

    def correlate(start: int) -> tuple[NDArray, float]:
        part = slice(start, start + _ROWS_IN_A_TASK)
        coding = coder.code(samples[part])
        if cluster:
            coding = coding._replace(labels=cluster(part))
        return union.correlate(coding, samples[part]), float(coding.costs.sum(dtype=np.float64))

    matrices, cost = np.zeros(transforms.shape), 0.0
    for sums, part_cost in map_in_order(correlate, range(0, len(samples), _ROWS_IN_A_TASK), n_jobs):
        matrices += sums
        cost += part_cost
    return matrices, cost


def split_union(
    transform: NDArray,
    samples: NDArray,
    count: int,
    threshold: float,
    patch: tuple[int, ...],
    n_jobs: int | None,
) -> NDArray:
    """Grow `count` transforms from one, each fitted to the samples of one direction or, in 1-D, one pitch."""
    # Slopes are linear in a patch, so they are found once for each sample's impulse.
    impulses = np.eye(len(transform), dtype=samples.dtype).reshape(-1, *(side for side in patch if side > 1))
    if impulses.ndim > 2:
        slopes = np.diff(impulses, axis=-1), np.diff(impulses, axis=-2)
        to_across = (slopes[0][..., 1:, :] + slopes[0][..., :-1, :]).reshape(len(impulses), -1)
        to_down = (slopes[1][..., 1:] + slopes[1][..., :-1]).reshape(len(impulses), -1)

        def directions(part: slice) -> NDArray:
            across, down = samples[part] @ to_across, samples[part] @ to_down
            angles = np.arctan2(2 * np.vecdot(across, down), np.vecdot(across - down, across + down))
            return np.rint(angles * count / (2 * np.pi)).astype(np.intp) % count

        cluster: Cluster = directions
    else:
        roughness = np.square(np.diff(samples)).sum(axis=1) / (np.vecdot(samples, samples) + threshold**2)
        cluster = (np.argsort(np.argsort(roughness, kind="stable")) * count // len(samples)).__getitem__
    copies = np.stack([transform] * count)
    return solve_union(copies, union_sums(copies, samples, threshold, n_jobs, cluster)[0], threshold, n_jobs)
