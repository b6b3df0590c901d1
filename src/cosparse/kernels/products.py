"""Products of matrices that fit in the first-level cache, where a BLAS call would cost more than the work."""

import math

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .compiler import step
from .vectors import LANES, Vector, load, store, width_of, zeros

#: Rows of a product are computed this many at a time.
ROW_BLOCK = 4
_TWO, _THREE, _FOUR = 2 * LANES, 3 * LANES, 4 * LANES
# Four rows of four registers need AVX-512's 32 registers.
_WIDEST = _FOUR if LANES == 16 else _THREE
_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """Zeros that start on a cache line, so that no load of a whole register straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


@step
def _multiply_columns(
    zero: Vector, a: NDArray, b: NDArray, out: NDArray, rows: int, depth: int, column: int
) -> int:
    for row in range(0, rows, ROW_BLOCK):
        first = second = third = fourth = zero
        for inner in range(depth):
            values = load(b, inner * b.shape[1] + column, zero)
            first += a[row, inner] * values
            second += a[row + 1, inner] * values
            third += a[row + 2, inner] * values
            fourth += a[row + 3, inner] * values
        start, width = row * out.shape[1] + column, out.shape[1]
        store(out, start, first)
        store(out, start + width, second)
        store(out, start + 2 * width, third)
        store(out, start + 3 * width, fourth)
    return width_of(zero)


@step
def multiply(a: NDArray, b: NDArray, out: NDArray, rows: int, depth: int, columns: int) -> None:
    """``out[:rows, :columns] = a[:rows, :depth] @ b[:depth, :columns]``.

    The arrays must have room for `rows` rounded up to ROW_BLOCK and `columns` rounded up to LANES.
    """
    column = np.intp(0)
    while column < columns:
        left = columns - column
        if left > _WIDEST - LANES:
            column += _multiply_columns(zeros(out, _WIDEST), a, b, out, rows, depth, column)
        elif left > _TWO:
            column += _multiply_columns(zeros(out, _THREE), a, b, out, rows, depth, column)
        elif left > LANES:
            column += _multiply_columns(zeros(out, _TWO), a, b, out, rows, depth, column)
        else:
            column += _multiply_columns(zeros(out, LANES), a, b, out, rows, depth, column)
