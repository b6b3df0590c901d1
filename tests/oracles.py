"""The papers' algorithms as plain float64 NumPy loops: the tests' oracle and the benchmarks' baseline."""

import numpy as np


def smallest_entries(samples, operator, count):
    """Each sample's `count` coefficients of least magnitude, as booleans."""
    chosen = np.argpartition(np.abs(samples @ operator.T), count - 1, axis=1)[:, :count]
    cosupports = np.zeros((len(samples), len(operator)), bool)
    np.put_along_axis(cosupports, chosen, True, axis=1)
    return cosupports


def greedy_pursuit(sample, operator, optimized, max_rank, max_error=np.inf):
    """BG or OBG by Gram–Schmidt: the estimate and its co-support."""
    estimate, remainders = sample.copy(), operator.copy()
    for _ in range(max_rank):
        norms = np.sum(remainders**2, axis=1)
        if not len(free := np.flatnonzero(norms > 1e-4)):
            break
        costs = (operator[free] @ estimate) ** 2 / (norms[free] if optimized else 1)
        row = free[np.argmin(costs)]
        direction = remainders[row] / np.sqrt(norms[row])
        projected = estimate - direction * (direction @ estimate)
        if np.linalg.norm(projected - sample) > max_error:
            break
        estimate = projected
        remainders -= np.outer(remainders @ direction, direction)
    return estimate, np.sum(remainders**2, axis=1) <= 1e-4


def updated_rows(samples, operator, cosupports, gamma=0.0):
    """One sweep: gather each Y_k, form its Gram matrix, call eigh."""
    operator = operator.copy()
    members = cosupports.T.astype(float, order="C")
    apart = (1 - members) @ members.T if gamma else None
    for k in range(len(operator)):
        chosen = samples[cosupports[:, k]]
        matrix = chosen.T @ chosen
        if gamma:
            matrix += gamma * (operator.T * apart[k]) @ operator
        operator[k] = np.linalg.eigh(matrix)[1][:, 0]
    return operator


def alternate(samples, operator, cosupport_size, gamma, iterations):
    """Transform K-SVD or subset pursuit, without row replacement."""
    for _ in range(iterations):
        operator = updated_rows(samples, operator, smallest_entries(samples, operator, cosupport_size), gamma)
    return operator
