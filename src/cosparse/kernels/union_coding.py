"""Code samples in the best of several orthonormal transforms."""

import numpy as np
from numpy.typing import NDArray

from .compiler import kernel, step
from .products import multiply
from .vectors import LANES, if_less, less_bits, load, lowest_bit, magnitude, store, total, zeros

# A sample with no large code costs the same in every transform: rounding must not choose among them.
_CLEARLY = 1 - 1e-5


@step
def _clipped_energy(codes: NDArray, row: int, threshold: float) -> float:
    sums = zeros(codes, LANES)
    for at in range(row * codes.shape[1], (row + 1) * codes.shape[1], LANES):
        values = load(codes, at, sums)
        squares = values * values
        sums += if_less(squares, threshold * threshold, squares, threshold * threshold)
    return total(sums)


@kernel
def code_in_union(
    rows: NDArray,
    size: int,
    transposed: NDArray,
    threshold: float,
    block: NDArray,
    trial: NDArray,
    codes: NDArray,
    labels: NDArray,
    costs: NDArray,
) -> None:
    """For each row y, find the transform with the least ``Σ min(z², threshold²)``, z = W y, and keep z."""
    zero, width = zeros(codes, LANES), codes.shape[1]
    for first in range(0, len(rows), len(block)):
        count = min(len(block), len(rows) - first)
        for row in range(count):
            for column in range(size):
                block[row, column] = rows[np.uintp(first + row), column]
        for label in range(len(transposed)):
            multiply(block, transposed[label], trial, count, size, size)
            for row in range(count):
                cost = _clipped_energy(trial, row, threshold)
                if label == 0 or cost < _CLEARLY * costs[first + row]:
                    costs[first + row], labels[first + row] = cost, label
                    for column in range(0, width, LANES):
                        store(codes, (first + row) * width + column, load(trial, row * width + column, zero))


@kernel
def add_kept(
    codes: NDArray,
    labels: NDArray,
    threshold: float,
    matrices: NDArray,
    rows: NDArray,
    into_rows: bool,
    kept: NDArray,
) -> None:
    """Pair row i with ``matrices[label_i, j]`` for each large code z_ij, and add z_ij times one to the other.

    Added into the rows this decodes them; added into the matrices it sums ``Zᵀ Y`` for each label.
    `kept` counts the large codes of each row.
    """
    zero, width = zeros(codes, LANES), codes.shape[1]
    for row in range(len(codes)):
        count = 0
        for column in range(0, width, LANES):
            bits = less_bits(threshold, magnitude(load(codes, row * width + column, zero)))
            while bits:
                code = column + lowest_bit(bits)
                atom, sample, value = matrices[labels[row], code], rows[row], codes[row, code]
                out, source = (sample, atom) if into_rows else (atom, sample)
                for at in range(0, width, LANES):
                    store(out, at, load(out, at, zero) + value * load(source, at, zero))
                bits &= bits - 1
                count += 1
        kept[row] = count
