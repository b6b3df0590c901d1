"""Compare denoisers without the truth, by splitting the noise of some data into two independent parts.

With data y whose noise is white with variance 1, and more such noise n, the noise of y + αn is independent of
that of y − n/α. So how well an estimate from the first predicts the second ranks estimates by their error.
This is the recorruption of Pang, Zheng, Quan and Ji.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# More noise makes the comparison steadier, and the task less like the real one.
_ADDED = 0.5


class Split(NamedTuple):
    """What is to be denoised, and what judges the estimates. Both are in units of the first one's noise."""

    noisy: NDArray
    judge: NDArray

    @classmethod
    def of(cls, planes: NDArray) -> "Split":
        # No other seed is likely to have made the data's own noise.
        noise = np.random.default_rng(0x5EED_1E55).standard_normal(planes.shape, np.float32)
        sigma = (1 + _ADDED**2) ** 0.5
        return cls((planes + _ADDED * noise) / sigma, (planes - noise / _ADDED) / sigma)


def best_share(
    judges: Sequence[NDArray], firsts: Sequence[NDArray], seconds: Sequence[NDArray], doubt: float = 0.0
) -> float:
    """The share of the second estimates, from 0 to 1, in their best blend with the first.

    It is raised by `doubt` times its standard error.
    """
    gain = spread = 0.0
    for judge, first, second in zip(judges, firsts, seconds, strict=True):
        change = (second - first).astype(np.float64)
        gain += np.vdot(judge - first, change)
        spread += np.vdot(change, change)
    gain += doubt * spread**0.5 / _ADDED
    return float(np.clip(gain / spread, 0, 1)) if spread else 0.0
