"""The principal components of a matrix that stand out from its noise."""

import functools

import numpy as np
from numpy.typing import NDArray

_POWER_STEPS = 2


def noise_edge(shape: tuple[int, ...]) -> float:
    """The singular value that white noise of variance 1 passes in about one matrix of a hundred."""
    rows, columns = np.sqrt(shape)
    return float(rows + columns + (1 / rows + 1 / columns) ** (1 / 3))


def leading_components(matrix: NDArray, least: float, expected: int) -> NDArray:
    """The left singular vectors whose values pass `least`, as columns, strongest first.

    They are sought in a subspace of the `expected` size, which grows until it has room to spare.
    """
    while 5 * expected < min(matrix.shape):
        basis = np.linalg.qr(matrix @ _random_start(matrix.shape[1], expected).astype(matrix.dtype)).Q
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(matrix @ (basis.T @ matrix).T).Q
        found = _above(basis.T @ matrix, least)
        if 3 * found.shape[1] <= 2 * expected:
            return basis @ found
        expected *= 2
    if len(matrix) <= matrix.shape[1]:
        return _above(matrix, least)
    return np.linalg.qr(matrix @ _above(matrix.T, least)).Q


def _above(matrix: NDArray, least: float) -> NDArray:
    powers, vectors = np.linalg.eigh(matrix @ matrix.T)
    # Beside a component so strong that rounding errors pass for others, those are kept too.
    return vectors[:, np.abs(powers) > least**2][:, ::-1].copy()


@functools.lru_cache(maxsize=32)
def _random_start(rows: int, columns: int) -> NDArray:
    return np.random.default_rng(0).standard_normal((rows, columns), np.float32)


def resolving_dtype(deviations: NDArray) -> type[np.floating]:
    """The narrowest in which sums of squares of these values still resolve a noise of 1."""
    return np.float32 if max(deviations.max(), -deviations.min()) < 300 else np.float64
