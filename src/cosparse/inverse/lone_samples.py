"""Samples that stand far apart from all the known ones around them."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter, minimum_filter, uniform_filter

# A sample must pass its neighbours by so many times their range, and so many must be known.
_RANGES, _FEWEST_NEIGHBOURS = 2.0, 4
_SIDE = 5


def lone_samples(values: NDArray, margin: float) -> NDArray:
    """Those that do so by a further `margin`. Gaps are NaN, and neighbours lie along the last two axes."""
    known = ~np.isnan(values)
    axes = [axis for axis, length in enumerate(values.shape) if length > 1][-2:] or [0]
    sides = [_SIDE if axis in axes else 1 for axis in range(values.ndim)]
    ring = np.ones(sides, bool)
    ring.flat[ring.size // 2] = False
    highest = maximum_filter(np.where(known, values, -np.inf), footprint=ring, mode="constant", cval=-np.inf)
    lowest = minimum_filter(np.where(known, values, np.inf), footprint=ring, mode="constant", cval=np.inf)
    is_judged = (
        uniform_filter(known.astype(np.float32), sides, mode="constant") * ring.size
        > _FEWEST_NEIGHBOURS + 0.5
    )
    with np.errstate(invalid="ignore", over="ignore"):
        reach = _RANGES * (highest - lowest) + margin
        return is_judged & ((values > highest + reach) | (values < lowest - reach))
