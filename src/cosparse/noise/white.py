"""The level of white noise, from the finest detail of the flattest patches."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from ..patches import Shape, fit_patch, sample_patches

_PATCH_COUNT = 12_000
_ENOUGH = 100


def white_sigma(planes: NDArray) -> NDArray:
    """The standard deviation of the white noise in each plane; 0 where there is none.

    Patches are ranked by their coarse DCT coefficients and measured on their fine ones. White noise is
    independent between the two, so picking the flattest patches does not bias the estimate.
    """
    return np.array([_plane_sigma(plane) for plane in planes])


@functools.lru_cache(maxsize=64)
def _dct_by_frequency(patch: Shape) -> NDArray:
    """The DCT of a patch without its mean, as rows from coarse to fine."""
    rows, frequency = np.ones((1, 1)), np.zeros(1)
    for side in patch:
        along = np.arange(side) / side
        cosines = np.cos(np.pi * np.outer(along, np.arange(side) + 0.5))
        rows = np.kron(rows, cosines / np.linalg.norm(cosines, axis=1, keepdims=True))
        frequency = np.add.outer(frequency, along).ravel()
    return rows[np.argsort(frequency, kind="stable")[1:]]


def _complete_patches(plane: NDArray) -> tuple[NDArray, Shape]:
    """Patches without missing samples, of the largest size that gives enough of them."""
    for size in (49, 25, 16, 9, 4):
        if size == 4 or plane.size >= 60 * size:
            patch = fit_patch(plane.shape, size if plane.ndim > 1 else max(4, size // 3))
            rows = sample_patches(plane[None], patch, _PATCH_COUNT, np.random.default_rng(0))
            complete = ~np.isnan(rows).any(axis=1)
            if complete.sum() >= max(_ENOUGH, 0.1 * len(rows)):
                break
    return rows[complete].astype(np.float64), patch


def _plane_sigma(plane: NDArray) -> float:
    rows, patch = _complete_patches(plane)
    if len(rows) == 0 or rows.shape[1] < 2:
        present = plane[~np.isnan(plane)]
        return _plane_sigma(present) if 1 < present.size < plane.size else 0.0
    steps = rows - rows[:, :1]
    scale = np.abs(steps).max()
    if scale == 0:
        return 0.0
    coefficients = steps @ (_dct_by_frequency(patch).T / scale)
    coarse, fine = np.split(coefficients, [int(0.6 * coefficients.shape[1])], axis=1)
    roughness = np.einsum("ij,ij->i", coarse, coarse) / max(1, coarse.shape[1])

    # Padding, masks and saturation are free of noise, and so are the parts of them in other patches.
    constant = ~steps.any(axis=1)
    if constant.any():
        noisy = np.isin(rows, rows[constant, 0]).sum(axis=1) < max(1, math.isqrt(rows.shape[1]) - 2)
        if noisy.sum() <= 0.02 * len(rows):
            # Either sparse counts, whose spectrum is flat, or a drawing.
            variance = np.mean(fine**2)
            return float(scale * math.sqrt(variance)) if variance > 0.7 * roughness.mean() else 0.0
        fine, roughness = fine[noisy], roughness[noisy]

    order = np.argsort(roughness, kind="stable")
    fewest = max(len(order) // 30, min(_ENOUGH, (len(order) + 2) // 3))
    variance = _floor_variance(fine[order[:fewest]])
    count = int(np.searchsorted(roughness[order], 1.1 * variance))
    if count > fewest:
        variance = _floor_variance(fine[order[:count]])
    return float(scale * math.sqrt(variance))


def _floor_variance(samples: NDArray) -> float:
    """The mean of those eigenvalues of the samples' covariance that are not too large to be noise."""
    count, width = samples.shape
    values = np.linalg.eigvalsh(samples.T @ samples / count).clip(0)
    # The edge of the Marchenko–Pastur law, widened because patches overlap.
    edge = (1 + 2 * math.sqrt(width / count)) ** 2
    while values[-1] > edge * values.mean():
        values = values[:-1]
    return float(values.mean())
