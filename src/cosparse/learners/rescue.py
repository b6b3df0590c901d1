"""Move rows out of local minima.

The least eigenvector is drawn to directions in which all samples vary little, and a row can settle there
although no group of samples is orthogonal to it. Its coefficients then look Gaussian, whereas those of a true
row pile up at zero. The true rows that are still lacking show best in the samples that the operator fits
worst. Whitening those removes the pull of small variance, and the fixed-point iteration of independent
component analysis (Hyvärinen 1999) finds the directions in which they pile up.
"""

import numpy as np
from numpy.typing import NDArray

_CANDIDATES, _STEPS = 48, 16
_WORST_SHARE = 0.2
# The width of the bell that counts coefficients as zero, in standard deviations.
_WIDTH = 0.35
_GAUSSIAN_PILE = _WIDTH / np.hypot(1, _WIDTH)
# A candidate must pile up this many times as much as the row that it replaces, and by this much more.
_FACTOR, _MARGIN = 2.0, 0.04
_SAME_ROW = 0.9


def _normalized(rows: NDArray) -> NDArray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(rows.dtype).tiny)


def _pile_up(samples: NDArray, rows: NDArray) -> NDArray:
    """For each row, how much more of its coefficients lies near zero than if they were Gaussian."""
    squares = np.square(rows.astype(np.float32) @ samples.T)
    squares *= -0.5 / _WIDTH**2 / (squares.mean(axis=1, keepdims=True) + 1e-14)
    return np.exp(squares.clip(-30, out=squares), out=squares).mean(axis=1) - _GAUSSIAN_PILE


def _sparse_directions(samples: NDArray, rng: np.random.Generator) -> NDArray:
    """Unit rows near which `_pile_up` is stationary, from random starts."""
    energies, axes = np.linalg.eigh(samples.T @ samples / len(samples))
    occupied = energies > 1e-10 * energies[-1]
    whitening = axes[:, occupied] / np.sqrt(energies[occupied])
    white = (samples @ whitening / _WIDTH).astype(np.float32)
    rows = rng.standard_normal((_CANDIDATES, white.shape[1]), np.float32)
    for _ in range(_STEPS):
        rows = _normalized(rows)
        z = rows @ white.T
        bell = np.exp(np.maximum(-0.5 * z * z, -30))
        slopes = z * bell
        curvatures = bell.sum(axis=1) - np.einsum("ij,ij->i", z, slopes)
        rows = slopes @ white - curvatures[:, None] / _WIDTH**2 * rows
    return _normalized(rows @ whitening.T)


def rescue_rows(operator: NDArray, samples: NDArray, errors: NDArray, rng: np.random.Generator) -> list[int]:
    """Replace, in place, rows that are far less sparse than a new one. Returns their indices.

    `errors` holds the operator's squared error for each of the samples.
    """
    energies = np.einsum("ij,ij->i", samples, samples)
    present = energies > 0
    # Without their lengths, samples cannot look sparse merely because some are stronger than others.
    samples, misfits = _normalized(samples[present]), errors[present] / energies[present]
    worst = np.argsort(-misfits, kind="stable")[: int(_WORST_SHARE * len(samples))]
    if len(worst) < 10 * samples.shape[1]:
        return []
    candidates = _sparse_directions(samples[worst], rng)
    merits, offers = np.split(
        _pile_up(samples.astype(np.float32), np.vstack([operator, candidates])), [len(operator)]
    )
    replaced = []
    for index in np.argsort(-offers, kind="stable"):
        weakest = int(merits.argmin())
        if offers[index] < _FACTOR * max(0, merits[weakest]) + _MARGIN:
            break
        if np.abs(np.delete(operator, weakest, axis=0) @ candidates[index]).max(initial=0) < _SAME_ROW:
            operator[weakest], merits[weakest] = candidates[index], np.inf
            replaced.append(weakest)
    return replaced
