"""Invert a small positive definite matrix in place with the sweep operator, four pivots at a time."""

import numpy as np
from numpy.typing import NDArray

from .compiler import step
from .vectors import LANES, if_less, load, magnitude, store, zeros

_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)


@step
def negate_inverse(a: NDArray, size: int, pivots: NDArray) -> None:
    """Replace ``a[:size, :size]`` by minus its inverse. `size` is a multiple of 4; `pivots` is scratch.

    With the pivot block factored as L Δ Lᵀ, and F = L⁻¹ times the pivot rows with that block set to −I, a
    sweep clears the pivot rows and columns and subtracts Fᵀ Δ⁻¹ F. Inverting the block itself would lose the
    small eigenvalues.
    """
    zero, width, pivots_width = zeros(a, LANES), a.shape[1], pivots.shape[1]
    one, lanes = a.dtype.type(1), load(_LANE_NUMBERS, 0, zero)
    for p in range(0, size, 4):
        d0 = one / a[p, p]
        l10, l20, l30 = a[p, p + 1] * d0, a[p, p + 2] * d0, a[p, p + 3] * d0
        d1 = one / (a[p + 1, p + 1] - l10 * a[p, p + 1])
        s12, s13 = a[p + 1, p + 2] - l10 * a[p, p + 2], a[p + 1, p + 3] - l10 * a[p, p + 3]
        l21, l31 = s12 * d1, s13 * d1
        d2 = one / (a[p + 2, p + 2] - l20 * a[p, p + 2] - l21 * s12)
        s23 = a[p + 2, p + 3] - l20 * a[p, p + 3] - l21 * s13
        l32 = s23 * d2
        d3 = one / (a[p + 3, p + 3] - l30 * a[p, p + 3] - l31 * s13 - l32 * s23)
        for column in range(0, size, LANES):
            at, away = p * width + column, lanes + (column - p)
            outside = if_less(magnitude(away - 1.5), 2, 0, 1)
            f0 = if_less(magnitude(away), 0.5, -1, outside * load(a, at, zero))
            f1 = if_less(magnitude(away - 1), 0.5, -1, outside * load(a, at + width, zero)) - l10 * f0
            f2 = if_less(magnitude(away - 2), 0.5, -1, outside * load(a, at + 2 * width, zero))
            f3 = if_less(magnitude(away - 3), 0.5, -1, outside * load(a, at + 3 * width, zero))
            f2 = f2 - l20 * f0 - l21 * f1
            store(pivots, column, f0)
            store(pivots, pivots_width + column, f1)
            store(pivots, 2 * pivots_width + column, f2)
            store(pivots, 3 * pivots_width + column, f3 - l30 * f0 - l31 * f1 - l32 * f2)
            for row in range(4):
                store(a, at + row * width, zero)
        for column in range(0, size, LANES):
            outside = if_less(magnitude(lanes + (column - p) - 1.5), 2, 0, 1)
            f0, f1 = d0 * load(pivots, column, zero), d1 * load(pivots, pivots_width + column, zero)
            f2 = d2 * load(pivots, 2 * pivots_width + column, zero)
            f3 = d3 * load(pivots, 3 * pivots_width + column, zero)
            for row in range(size):
                values = outside * load(a, row * width + column, zero) - pivots[0, row] * f0
                values = values - pivots[1, row] * f1 - pivots[2, row] * f2 - pivots[3, row] * f3
                store(a, row * width + column, values)
