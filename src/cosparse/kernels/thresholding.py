"""Hard thresholding of each sample, or each patch, in the best of several orthonormal transforms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape
from ..parallel import Progress
from .products import aligned_zeros
from .tiles import filter_patches
from .union_coding import add_kept, code_in_union
from .vectors import padded

_CACHED_ROWS = 48
_TAPER = 1.0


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


def threshold_patches(
    planes: NDArray,
    transforms: NDArray,
    threshold: float,
    patch: Shape,
    stride: Shape,
    origin: Shape,
    n_jobs: int | None,
    progress: Progress | None,
) -> NDArray:
    """Threshold mean-free patches on a grid anchored at −`origin`. Sparser ones weigh more in the average."""
    coder = UnionCoder(transforms, threshold, planes.dtype)
    averaging = np.full(coder.size, 1 / coder.size, planes.dtype)

    def change(patches: NDArray) -> NDArray:
        means = (patches @ averaging)[:, None]
        estimates, kept = coder.decode(coder.code(patches - means))
        np.add(estimates, means, out=patches)
        return 1 / (1 + kept)

    phase = tuple(-start for start in origin)
    return filter_patches(
        planes, patch, change, stride=stride, phase=phase, taper=_TAPER, n_jobs=n_jobs, progress=progress
    )
