"""Measures of how well something was recovered."""

import numpy as np
from numpy.typing import ArrayLike

from .validation import numeric_array


def psnr(truth: ArrayLike, estimate: ArrayLike, *, peak: float) -> float:
    """The peak signal-to-noise ratio in dB, ``10 log10(peak² / mean |estimate − truth|²)``."""
    truth, estimate = numeric_array("truth", truth), numeric_array("estimate", estimate)
    if truth.shape != estimate.shape:
        raise ValueError(f"estimate must have the shape of truth, {truth.shape}; got {estimate.shape}")
    error = np.mean(np.abs(estimate - truth.astype(np.result_type(truth, np.float64))) ** 2)
    return float(10 * np.log10(peak**2 / error)) if error else np.inf
