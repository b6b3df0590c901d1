"""The first estimate: hard thresholding of each patch in the best of a union of learned transforms."""

import math

import numpy as np
from numpy.typing import NDArray

from ..learners.union_steps import UnionCoder, improve_union, split_union
from ..operators import dct_operator
from ..parallel import Progress
from ..patches import Shape, filter_patches, fit_patch

PATCH_SIZE = 64
#: In units of the noise's standard deviation.
THRESHOLD = 3.0
# With fewer samples for each of its rows, a transform learns the noise.
_SAMPLES_FOR_A_ROW = 30
_TAPER = 1.0


def learn_transforms(samples: NDArray, patch: Shape, count: int, rounds: int, n_jobs: int | None) -> NDArray:
    """Up to `count` transforms for the patches in the rows of `samples`; the DCT if those are too few."""
    dct = dct_operator(patch)
    count = min(count, len(samples) // (_SAMPLES_FOR_A_ROW * len(dct)))
    if count < 2 or len(dct) < 4:
        return dct[None]
    samples = samples - (samples @ np.full(len(dct), 1 / len(dct), samples.dtype))[:, None]
    transforms = split_union(dct, samples, count, THRESHOLD, patch, n_jobs)
    for _ in range(rounds - 1):
        transforms, _ = improve_union(transforms, samples, THRESHOLD, n_jobs)
    return transforms


def threshold_patches(
    planes: NDArray,
    transforms: NDArray,
    patch: Shape,
    cell: int,
    origin: Shape,
    n_jobs: int | None,
    progress: Progress | None,
) -> NDArray:
    """Threshold one mean-free patch in every `cell` samples. Sparser patches weigh more in the average."""
    size = math.prod(patch)
    coder = UnionCoder(transforms, THRESHOLD, planes.dtype)
    averaging = np.full(size, 1 / size, planes.dtype)

    def threshold(rows: NDArray, _: int) -> NDArray:
        patches = rows[:, :size]
        means = (patches @ averaging)[:, None]
        patches -= means
        estimates, kept = coder.decode(coder.code(rows))
        np.add(estimates, means, out=patches)
        return 1 / (1 + kept)

    return filter_patches(
        planes,
        patch,
        threshold,
        stride=fit_patch(patch, cell, [1 / side for side in patch]),
        phase=tuple(-start for start in origin),
        taper=_TAPER,
        n_jobs=n_jobs,
        progress=progress,
    )
