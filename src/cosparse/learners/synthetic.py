"""Samples with a known operator, on which learners can be tested."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..validation import check_integer, check_number, random_generator, unit_rows

_CHUNK_ENTRIES = 2**20


def make_cosparse_samples(
    operator: ArrayLike, n_samples: int, subspace_dim: int, *, noise: float = 0.0, random_state: Any = None
) -> NDArray:
    """Random unit vectors, each orthogonal to M − `subspace_dim` random rows of the operator, plus noise.

    Parameters
    ----------
    operator
        Shape (K, M), with at least M − `subspace_dim` rows.
    n_samples
        The number of samples.
    subspace_dim
        The dimension of the subspace from which a sample is drawn. It is larger where the chosen rows
        depend on each other, as finite differences do.
    noise
        The standard deviation of the Gaussian noise that is added to each entry.
    random_state
        A seed or a NumPy generator.

    Returns
    -------
    ndarray of shape (n_samples, M)
    """
    rows = unit_rows(operator)
    n_rows, width = rows.shape
    rank = width - check_integer("subspace_dim", subspace_dim, max(1, width - n_rows), width)
    check_number("noise", noise, 0)
    rng = random_generator(random_state)
    samples = rng.standard_normal((check_integer("n_samples", n_samples, 1), width))
    gram = rows @ rows.T + 1e-10 * np.eye(n_rows)  # Dependent rows would make it singular.
    for part in np.array_split(samples, 1 + samples.size * width // _CHUNK_ENTRIES):
        chosen = rng.random((len(part), n_rows)).argsort(axis=1)[:, :rank]
        normals, system = rows[chosen], gram[chosen[:, :, None], chosen[:, None, :]]
        for _ in range(2):  # The second projection removes what the ridge left.
            part -= (normals.mT @ np.linalg.solve(system, normals @ part[:, :, None]))[:, :, 0]
    samples /= np.linalg.norm(samples, axis=1, keepdims=True)
    return samples + noise * rng.standard_normal(samples.shape)
