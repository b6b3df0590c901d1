import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cosparse.kernels.products import aligned_zeros, multiply


@numba.njit
def call_multiply(a, b, out, rows, depth, columns):
    multiply(a, b, out, rows, depth, columns)


@given(st.integers(1, 20), st.integers(1, 20), st.integers(1, 128))
def test_multiply_matches_numpy(rows, depth, columns):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((20, 20), np.float32), rng.standard_normal((20, 128), np.float32)
    out = aligned_zeros((20, 128), np.float32)
    call_multiply(a, b, out, rows, depth, columns)
    np.testing.assert_allclose(out[:rows, :columns], a[:rows, :depth] @ b[:depth, :columns], atol=1e-5)
