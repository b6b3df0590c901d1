"""The update of an operator's rows from the samples' statistics, and the supply of new rows."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ..kernels.eigenvectors import WORK_ROWS, update_rows
from ..kernels.products import aligned_zeros
from ..kernels.vectors import LANES, padded

# Directions with less than this share of the samples' energy hold only rounding errors.
_EMPTY = 1e-13
_HYPERPLANES, _RANDOM_ROWS = 4, 512
_BATCH_ENTRIES = 2**20


def _padded(matrices: NDArray) -> NDArray:
    width = padded(matrices.shape[-1])
    # Rows a multiple of a kilobyte apart would all compete for the same few lines of the cache.
    result = aligned_zeros((*matrices.shape[:-1], width if width % 128 else width + LANES), np.float64)
    result[..., : matrices.shape[-1]] = matrices
    return result


def empty_directions(moment: NDArray) -> NDArray:
    """The projector onto the few directions in which no sample varies, such as a mean that was removed.

    Every row would collapse onto them. Where they are half of all directions or more, the samples really lie
    in a small subspace, which rows should describe, and the projector is zero.
    """
    energies, axes = np.linalg.eigh(moment)
    empty = axes[:, energies < _EMPTY * energies.sum()]
    return empty @ empty.T if 2 * empty.shape[1] < len(moment) else np.zeros_like(moment)


def sweep(
    operator: NDArray,
    grams: NDArray,
    weights: NDArray | None,
    shared: NDArray,
    limit: float = np.inf,
    replace: Callable[[NDArray, int], float] | None = None,
) -> NDArray:
    """Make each row k in turn the least eigenvector of ``grams[k] + shared + Σ_j weights[k, j] w_jᵀw_j``.

    Only lower triangles are read. When a row's absolute inner product with an earlier one passes
    `limit`, ``replace(rows, k)`` writes another, and returns the limit from there on.
    """
    n_rows, width = operator.shape
    rows = _padded(operator)
    scratch = [
        aligned_zeros((count, rows.shape[1]), np.float64) for count in (n_rows, rows.shape[1], WORK_ROWS)
    ]
    weights = np.empty((n_rows, 0)) if weights is None else weights
    k = -1
    while (k := update_rows(rows, k + 1, grams, weights, shared, limit, *scratch)) < n_rows and replace:
        limit = replace(rows[:, :width], k)
    return rows[:, :width].copy()


def least_eigenvectors(grams: NDArray, starts: NDArray, empty: NDArray) -> NDArray:
    """Each Gram matrix's least eigenvector outside the `empty` directions; of several, the nearest."""
    shared = empty * max(np.trace(grams, axis1=1, axis2=2).max(), 1e-280)
    return sweep(starts / np.linalg.norm(starts, axis=1, keepdims=True), grams, None, shared)


def hyperplane_normals(pool: NDArray, count: int, empty: NDArray, rng: np.random.Generator) -> NDArray:
    """The unit normals of hyperplanes, each through as many random samples as determine one."""
    width = pool.shape[1]
    through = min(len(pool), width - 1 - round(np.trace(empty)))
    picks = np.stack([rng.choice(len(pool), through, replace=False) for _ in range(count)])
    starts, batch = rng.standard_normal((count, width)), max(1, _BATCH_ENTRIES // width**2)
    for first in range(0, count, batch):
        part, chosen = slice(first, first + batch), pool[picks[first : first + batch]]
        starts[part] = least_eigenvectors(chosen.mT @ chosen, starts[part], empty)
    return starts


def random_rows(count: int, empty: NDArray, rng: np.random.Generator) -> NDArray:
    """Unit rows that point anywhere but in the `empty` directions."""
    rows = rng.standard_normal((count, len(empty)))
    rows -= rows @ empty
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def candidate_rows(pool: NDArray, empty: NDArray, rng: np.random.Generator) -> Iterator[NDArray]:
    """A bounded supply of replacement rows, in batches: those that suit the samples come first."""
    for _ in range(_HYPERPLANES):
        yield hyperplane_normals(pool, 1, empty, rng)
    yield random_rows(_RANDOM_ROWS, empty, rng)
