"""Measures of how well something was recovered."""

import numpy as np
from numpy.typing import ArrayLike

from .arrays.labels import matched_pair
from .validation import check_number, unit_rows


def psnr(truth: ArrayLike, estimate: ArrayLike, *, peak: float) -> float:
    """The peak signal-to-noise ratio in dB, ``10 log10(peak² / mean |estimate − truth|²)``."""
    truth, estimate = matched_pair(truth=truth, estimate=estimate)
    error = np.mean(np.abs(estimate - truth.astype(np.result_type(truth, np.float64))) ** 2)
    return float(10 * np.log10(peak**2 / error)) if error else np.inf


def row_recovery(truth: ArrayLike, estimate: ArrayLike, *, tol: float = 0.01) -> float:
    """The share of the true operator's rows that the estimate holds, whatever their order, sign and length.

    Parameters
    ----------
    truth, estimate
        Operators of the same width.
    tol
        A true row is recovered if 1 − |cosine| is under this for some row of the estimate.
    """
    true_rows, rows = unit_rows(truth, "truth"), unit_rows(estimate, "estimate")
    if true_rows.shape[1] != rows.shape[1]:
        raise ValueError(f"estimate must be as wide as truth, {true_rows.shape[1]}; got {rows.shape[1]}")
    return float(np.mean(1 - np.abs(true_rows @ rows.T).max(axis=1) < check_number("tol", tol, 0, 1)))
