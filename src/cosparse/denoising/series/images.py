"""The grouped method, for the few images to which a series is reduced."""

import numpy as np
from numpy.typing import NDArray

from .. import grouped
from ..events import keep_events
from ..local_means import keep_local_means
from ..method import FLOAT32_RANGE, MethodOptions, WhitenedPlanes


def keep_faint_structure(noisy: NDArray, estimate: NDArray, n_jobs: int | None) -> None:
    """Give the image of the whole series its local means and faint spots back."""
    keep_local_means(WhitenedPlanes(noisy), estimate, None)
    keep_events(noisy, estimate, None, n_jobs)


def grouped_estimate(planes: NDArray, options: MethodOptions, n_jobs: int | None) -> NDArray:
    """Learn from planes with noise of variance 1, and denoise them."""
    centres = planes.mean(axis=tuple(range(1, planes.ndim)), keepdims=True)
    centred = planes - centres
    noisy = WhitenedPlanes(
        centred.astype(np.float32 if np.abs(centred).max() < FLOAT32_RANGE else float, "C")
    )
    estimate = grouped.learn(options, [noisy], [], n_jobs).denoise(noisy, options, n_jobs, None)
    return (estimate + centres).astype(planes.dtype)
