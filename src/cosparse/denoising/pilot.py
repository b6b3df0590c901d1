"""The transforms in which the first estimate, the pilot, thresholds each patch."""

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape
from ..learners.operators import dct_operator
from ..learners.union_steps import improve_union, split_union

PATCH_SIZE = 64
#: In units of the noise's standard deviation.
THRESHOLD = 3.0
# With fewer samples for each of its rows, a transform learns the noise.
_SAMPLES_FOR_A_ROW = 30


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
