"""What is asked of Numba beyond its public interface."""

import numba
import numpy as np
import pytest

from cosparse.kernels import compiler
from cosparse.kernels.vectors import load, store, zeros


def double(values):
    values[0] *= 2


def test_the_cache_is_used_until_any_kernels_source_changes(monkeypatch, tmp_path):
    def is_cached():
        (compiled := compiler.kernel(double))(np.ones(1))
        return bool(compiled.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [is_cached(), is_cached()] == [False, True]
    monkeypatch.setattr(compiler, "_DIGEST", "another")
    assert not is_cached()


def test_a_kernel_cannot_allocate():
    with pytest.raises(Exception, match="NRT"):
        compiler._compiled(lambda: np.empty(3))()


def test_vectors_are_checked_against_their_bounds():
    @numba.njit(boundscheck=True)
    def copy(values, at):
        store(values, 0, load(values, at, zeros(values, 4)))

    copy(np.ones(8), 4)
    with pytest.raises(IndexError):
        copy(np.ones(8), 5)
