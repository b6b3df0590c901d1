"""The level of white noise, from the finest detail of the flattest patches."""

import math

import numpy as np
from numpy.typing import NDArray

from .detail import Detail, mean_square


def floor_sigma(detail: Detail) -> float:
    """The standard deviation of the fine coefficients in the patches that hold nothing but noise."""
    order = np.argsort(detail.roughness, kind="stable")
    fewest = max(len(order) // 30, min(100, (len(order) + 2) // 3))
    variance = _floor_variance(detail.fine[order[:fewest]])
    count = int(np.searchsorted(detail.roughness[order], 1.1 * variance))
    if count > fewest:
        variance = _floor_variance(detail.fine[order[:count]])
    elif len(order) >= 1000:
        variance *= _share_without_texture(detail)
    return detail.scale * math.sqrt(variance)


def _share_without_texture(detail: Detail) -> float:
    """Where no patch is flat: the share of the fine variance that would be left in one that was.

    Texture adds to fine and coarse variance in proportion, and white noise adds the same to both.
    """
    order = np.argsort(mean_square(detail.coarse[:, ::2]), kind="stable")
    groups = order[: len(order) // 12], order[len(order) // 6 : len(order) // 2]
    fine, rougher_fine = (np.median(mean_square(detail.fine[group])) for group in groups)
    coarse, rougher_coarse = (np.median(mean_square(detail.coarse[group, 1::2])) for group in groups)
    # Groups that are nearly alike, as in a smooth random field, give no slope to extrapolate along.
    are_alike = rougher_coarse < 1.7 * coarse and rougher_fine < 1.08 * fine
    if are_alike or not (0 < fine < coarse < rougher_coarse):
        return 1.0
    slope = np.clip((rougher_fine - fine) / (rougher_coarse - coarse), 0, 0.3)
    return float(max(0.1, (1 - slope * coarse / fine) / (1 - slope)))


def _floor_variance(samples: NDArray) -> float:
    """The mean of those eigenvalues of the samples' covariance that are not too large to be noise."""
    energy, width = mean_square(samples), samples.shape[1]
    # Some signals, such as the hiss of speech, have only fine detail.
    samples = (
        samples[energy <= (1 + 6 * math.sqrt(2 / width)) * np.median(energy)]
        if np.median(energy)
        else samples
    )
    count = len(samples)
    values = np.linalg.eigvalsh(samples.T @ samples / count).clip(0)
    # The edge of the Marchenko–Pastur law, widened because patches overlap.
    edge = (1 + 2 * math.sqrt(width / count)) ** 2
    rounding = 1e-12 * values[-1]
    while values[-1] > edge * values.mean():
        values = values[:-1]
    return float(values.mean()) if values.mean() > rounding else 0.0
