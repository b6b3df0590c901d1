"""A smooth first guess for missing samples."""

import numpy as np
from numpy.typing import NDArray


def fill_missing(plane: NDArray, missing: NDArray) -> NDArray:
    """Give each missing sample the mean of its known neighbours, at a coarser scale if it has none."""
    from scipy.ndimage import uniform_filter

    if missing.all():
        return np.zeros_like(plane)
    known_share = uniform_filter((~missing).astype(plane.dtype), 3)
    isolated = known_share < 0.5 / 3**plane.ndim
    local = uniform_filter(np.where(missing, 0, plane), 3) / np.where(isolated, 1, known_share)
    if isolated.any():
        halved = (slice(None, None, 2),) * plane.ndim
        coarse = fill_missing(local[halved], isolated[halved])
        enlarged = coarse[np.ix_(*(np.arange(length) // 2 for length in plane.shape))]
        local = np.where(isolated, uniform_filter(enlarged, 3), local)
    return np.where(missing, local, plane)
