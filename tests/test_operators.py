import numpy as np
import pytest
import scipy.fft

from cosparse import coherence, dct_operator, finite_difference_operator


@pytest.mark.parametrize("shape", [(1,), (9,), (8, 8), (1, 5), (2, 3, 4)])
def test_dct_matches_scipy(shape):
    patch = np.random.default_rng(0).standard_normal(shape)
    expected = scipy.fft.dctn(patch, norm="ortho").ravel()
    np.testing.assert_allclose(dct_operator(shape) @ patch.ravel(), expected, atol=1e-12)


def test_finite_differences_are_cyclic():
    patch = np.random.default_rng(0).standard_normal((8, 8))
    expected = np.concatenate([(np.roll(patch, -1, axis) - patch).ravel() for axis in (0, 1)]) / np.sqrt(2)
    np.testing.assert_allclose(finite_difference_operator((8, 8)) @ patch.ravel(), expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(2,), (1, 5), (2, 2, 3)])
def test_short_sides_repeat_no_difference(shape):
    operator = finite_difference_operator(shape)
    assert coherence(operator) <= 0.5 + 1e-12
    assert np.linalg.matrix_rank(operator) == np.prod(shape) - 1


def test_coherence_ignores_length_and_sign():
    assert coherence([[1e200, 0], [-3, -4], [0, 1e-200]]) == pytest.approx(0.8)
    assert coherence([[1, 2]]) == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: dct_operator((0, 2)), "patch_shape"),
        (lambda: dct_operator(()), "patch_shape"),
        (lambda: finite_difference_operator((1, 1)), "two samples"),
        (lambda: coherence([[1, 0], [0, 0]]), "row 1"),
        (lambda: coherence([[1, np.nan]]), "NaN"),
        (lambda: coherence([1, 2]), "matrix"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
