"""The mathematics of a union of orthonormal transforms, apart from scikit-learn, which is slow to import.

The objective is ``Σ_i min_c Σ_j min((W_c y_i)_j², τ²)``: the error of hard thresholding at τ plus τ² for each
coefficient kept, with every sample in its best transform.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels.products import aligned_zeros
from ..kernels.union_coding import add_kept, code_in_union
from ..kernels.vectors import padded
from ..parallel import map_in_order

_CACHED_ROWS = 48
_ROWS_IN_A_TASK = 4096
# Rows that no sample uses would be arbitrary without this pull, in units of τ², to the current transform.
_INERTIA = 0.01


class Coding(NamedTuple):
    """Each sample's coefficients before thresholding (padded with zeros), its transform, and its cost."""

    codes: NDArray
    labels: NDArray
    costs: NDArray


class UnionCoder:
    """Transforms of shape (n_transforms, n, n), laid out for the kernels, and the threshold τ."""

    def __init__(self, transforms: NDArray, threshold: float, dtype: np.dtype) -> None:
        count, self.size, _ = transforms.shape
        self.threshold = float(threshold)
        self.atoms, self.transposed = aligned_zeros((2, count, padded(self.size), padded(self.size)), dtype)
        self.atoms[:, : self.size, : self.size] = transforms
        self.transposed[...] = self.atoms.mT

    def code(self, rows: NDArray) -> Coding:
        """Code the first n columns of each row."""
        width, dtype = self.atoms.shape[1], self.atoms.dtype
        coding = Coding(
            np.empty((len(rows), width), dtype), np.empty(len(rows), np.intp), np.empty(len(rows), dtype)
        )
        block, trial = aligned_zeros((2, _CACHED_ROWS, width), dtype)
        code_in_union(rows, self.size, self.transposed, self.threshold, block, trial, *coding)
        return coding

    def decode(self, coding: Coding) -> tuple[NDArray, NDArray]:
        """The samples that the thresholded codes stand for, and how many coefficients each keeps."""
        rows, kept = np.zeros_like(coding.codes), np.empty_like(coding.costs)
        add_kept(coding.codes, coding.labels, self.threshold, self.atoms, rows, True, kept)
        return rows[:, : self.size], kept

    def correlate(self, coding: Coding, samples: NDArray) -> NDArray:
        """``Zᵀ Y`` over the samples Y of each transform and their thresholded codes Z."""
        rows, sums = np.zeros_like(coding.codes), np.zeros_like(self.atoms)
        rows[:, : self.size] = samples
        add_kept(coding.codes, coding.labels, self.threshold, sums, rows, False, np.empty_like(coding.costs))
        return sums[:, : self.size, : self.size]


def improve_union(
    transforms: NDArray, samples: NDArray, threshold: float, n_jobs: int | None, labels: NDArray | None = None
) -> tuple[NDArray, float]:
    """One round: code the samples, then solve each transform's Procrustes problem.

    Samples move to their best transform unless `labels` says where they belong. Returns the new transforms
    and the old ones' objective for a sample.
    """
    sums, cost = union_sums(transforms, samples, threshold, n_jobs, labels)
    return solve_union(transforms, sums, threshold, n_jobs), cost / len(samples)


def solve_union(transforms: NDArray, sums: NDArray, threshold: float, n_jobs: int | None) -> NDArray:
    """The transforms that best fit the matrices from `union_sums`."""

    def nearest_orthonormal(matrix: NDArray) -> NDArray:
        left, _, right = np.linalg.svd(matrix)
        return left @ right

    matrices = sums + _INERTIA * threshold**2 * transforms.astype(np.float64)
    return np.stack(list(map_in_order(nearest_orthonormal, list(matrices), n_jobs)))


def union_sums(
    transforms: NDArray, samples: NDArray, threshold: float, n_jobs: int | None, labels: NDArray | None = None
) -> tuple[NDArray, float]:
    """Over the samples: each transform's ``Zᵀ Y``, and the objective."""
    coder = UnionCoder(transforms, threshold, samples.dtype)

    def correlate(start: int) -> tuple[NDArray, float]:
        part = slice(start, start + _ROWS_IN_A_TASK)
        coding = coder.code(samples[part])
        if labels is not None:
            coding = coding._replace(labels=labels[part])
        return coder.correlate(coding, samples[part]), float(coding.costs.sum(dtype=np.float64))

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
    patches = samples.reshape(-1, *(side for side in patch if side > 1))
    if patches.ndim > 2:
        slopes = np.diff(patches, axis=-1), np.diff(patches, axis=-2)
        across = (slopes[0][..., 1:, :] + slopes[0][..., :-1, :]).reshape(len(samples), -1)
        down = (slopes[1][..., 1:] + slopes[1][..., :-1]).reshape(len(samples), -1)
        angles = np.arctan2(2 * np.vecdot(across, down), np.vecdot(across, across) - np.vecdot(down, down))
        labels = np.rint(angles * count / (2 * np.pi)).astype(np.intp) % count
    else:
        roughness = np.square(np.diff(samples)).sum(axis=1) / (np.vecdot(samples, samples) + threshold**2)
        labels = np.argsort(np.argsort(roughness, kind="stable")) * count // len(samples)
    return improve_union(np.stack([transform] * count), samples, threshold, n_jobs, labels)[0]
