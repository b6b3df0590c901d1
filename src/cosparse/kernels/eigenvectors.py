"""The least eigenvector of a small positive semi-definite matrix, and the row update that rests on it.

The matrix is reduced to tridiagonal form, its least eigenvalue is bracketed with one trial in each vector
lane, and inverse iteration does the rest. Unlike iteration alone, that is exact however close the next
eigenvalue is. Everything is float64, and rows are padded with zeros to a multiple of LANES.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from .compiler import kernel, step
from .products import aligned_zeros, multiply
from .vectors import LANES, count_bits, if_less, less_bits, load, padded, store, total, zeros

#: The rows of `work`.
WORK_ROWS = 4
# With a trace of 1, eigenvalues that are closer than this count as equal.
_RESOLUTION = 1e-15
_TRIALS = np.arange(1, LANES + 1) / (LANES + 1)


@step
def _dot(a: NDArray, b: NDArray) -> float:
    sums = zeros(a, LANES)
    for column in range(0, len(a), LANES):
        sums += load(a, column, sums) * load(b, column, sums)
    return total(sums)


@step
def _add_multiple(target: NDArray, factor: float, source: NDArray) -> None:
    like = zeros(target, LANES)
    for column in range(0, len(target), LANES):
        store(target, column, load(target, column, like) + factor * load(source, column, like))


@step
def _tridiagonalize(matrix: NDArray, size: int, diagonal: NDArray, beside: NDArray, image: NDArray) -> None:
    """Row i of the matrix becomes the v of the reflection I − vvᵀ that cleared it."""
    zero = zeros(matrix, LANES)
    width = matrix.shape[1]
    for last in range(size - 1, -1, -1):
        v = matrix[last]
        diagonal[last] = v[last]
        for column in range(last, width):
            v[column] = 0
        length = math.sqrt(_dot(v, v))
        beside[last] = 0
        if length < 1e-100:
            continue
        beside[last] = -math.copysign(length, v[last - 1])
        scale = 1 / math.sqrt(length * (length + abs(v[last - 1])))
        v[last - 1] -= beside[last]
        for column in range(width):
            v[column] *= scale
        for column in range(0, last, LANES):
            sums = zero
            for row in range(last):
                sums += v[row] * load(matrix, row * width + column, zero)
            store(image, column, sums)
        for column in range(last, width):
            image[column] = 0
        _add_multiple(image, -0.5 * _dot(image, v), v)
        for column in range(0, last, LANES):
            a, b = load(v, column, zero), load(image, column, zero)
            for row in range(last):
                index = row * width + column
                store(matrix, index, load(matrix, index, zero) - v[row] * b - image[row] * a)


@step
def _bound_spectrum(diagonal: NDArray, beside: NDArray, size: int) -> float:
    """Nearly the greatest shift that leaves the tridiagonal matrix positive definite."""
    zero = zeros(diagonal, LANES)
    low, span = -1e-4, 1.01e-4 + 1 / size  # Sums in float32 can leave an eigenvalue just under zero.
    while span > _RESOLUTION:
        shifts = low + span * load(_TRIALS, 0, zero)
        pivots = lowest = zero + 1
        for row in range(size):
            pivots = (diagonal[row] - shifts) - beside[row] ** 2 / pivots
            lowest = if_less(pivots, lowest, pivots, lowest)
        span /= LANES + 1
        low += span * count_bits(less_bits(0, lowest))
    return low - 4 * _RESOLUTION


@step
def _least_eigenvector(matrix: NDArray, size: int, vector: NDArray, work: NDArray) -> None:
    trace = 0.0
    for row in range(size):
        trace += matrix[row, row]
    if not trace > 1e-300:
        return
    for row in range(size):
        for column in range(matrix.shape[1]):
            matrix[row, column] *= 1 / trace
    diagonal, beside, inverses = work[0], work[1], work[2]
    _tridiagonalize(matrix, size, diagonal, beside, work[3])
    shift = _bound_spectrum(diagonal, beside, size)
    for row in range(size - 1, 0, -1):
        _add_multiple(vector, -_dot(matrix[row], vector), matrix[row])
    inverse = 0.0
    for row in range(size):
        inverse = inverses[row] = 1 / max(diagonal[row] - shift - beside[row] ** 2 * inverse, _RESOLUTION)
        vector[row] += 1e-9 / (row + 1)  # The start may be exactly orthogonal to the answer.
    for _ in range(4):
        for row in range(1, size):
            vector[row] -= beside[row] * inverses[row - 1] * vector[row - 1]
        vector[size - 1] *= inverses[size - 1]
        for row in range(size - 2, -1, -1):
            vector[row] = (vector[row] - beside[row + 1] * vector[row + 1]) * inverses[row]
        scale = 1 / math.sqrt(_dot(vector, vector))
        for row in range(size):
            vector[row] *= scale
    for row in range(1, size):
        _add_multiple(vector, -_dot(matrix[row], vector), matrix[row])


@kernel
def update_rows(
    operator: NDArray,
    first: int,
    grams: NDArray,
    weights: NDArray,
    shared: NDArray,
    limit: float,
    weighted: NDArray,
    matrix: NDArray,
    work: NDArray,
) -> int:
    """Make row k the least eigenvector of ``grams[k] + shared + Σ_j weights[k, j] w_jᵀw_j``, from `first` on.

    Of several such vectors it is the one nearest to the old row. Only the lower triangles are read.
    Returns the first row whose inner product with an earlier one passes `limit`, or the number of rows.
    """
    like = zeros(operator, LANES)
    size, width = grams.shape[1], operator.shape[1]
    terms = weights.shape[1]
    for k in range(first, len(operator)):
        for j in range(terms):
            for index in range(j * width, (j + 1) * width, LANES):
                store(weighted, index, weights[k, j] * load(operator, index, like))
        for band in range(0, size, LANES):
            multiply(
                weighted[:, band:].T, operator, matrix[band:], min(LANES, size - band), terms, band + LANES
            )
        for row in range(size):
            for column in range(row + 1):
                value = matrix[row, column] + grams[k, row, column] + shared[row, column]
                matrix[row, column] = matrix[column, row] = value
        _least_eigenvector(matrix, size, operator[k], work)
        for j in range(k):
            if abs(_dot(operator[j], operator[k])) > limit:
                return k
    return len(operator)


def _padded(matrices: NDArray) -> NDArray:
    width = padded(matrices.shape[-1])
    # Rows a multiple of a kilobyte apart would all compete for the same few lines of the cache.
    result = aligned_zeros((*matrices.shape[:-1], width if width % 128 else width + LANES), np.float64)
    result[..., : matrices.shape[-1]] = matrices
    return result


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
