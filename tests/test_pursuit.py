import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cosparse
from cosparse.kernels.analysis import Analysis
from cosparse.validation import unit_rows

PURSUITS = [cosparse.backward_greedy, cosparse.optimized_backward_greedy]
seeds = st.integers(0, 2**32)


def problem(seed, n_rows, width, count=4):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((count, width)), unit_rows(rng.standard_normal((n_rows, width)))


@given(seeds, st.integers(1, 150), st.integers(2, 30), st.booleans(), st.sampled_from([None, 0.5, 2.0]))
def test_pursuit_matches_gram_schmidt(seed, n_rows, width, optimized, max_error):
    samples, operator = problem(seed, n_rows, width)
    result = PURSUITS[optimized](samples, operator, subspace_dim=1, max_error=max_error)
    for sample, estimate, cosupport in zip(samples, *result, strict=True):
        expected = oracles.greedy_pursuit(sample, operator, optimized, width - 1, max_error or np.inf)
        np.testing.assert_allclose(estimate, expected[0], atol=1e-8)
        np.testing.assert_array_equal(cosupport, expected[1])


@pytest.mark.parametrize("pursuit", PURSUITS)
def test_dependent_rows_join_the_cosupport(pursuit):
    clean = np.kron([[0.0, 9], [5, -4]], np.ones((4, 4))).ravel()
    noisy = clean + 0.1 * np.random.default_rng(0).standard_normal(64)
    operator = cosparse.finite_difference_operator((8, 8))
    estimate, cosupport = pursuit(noisy, operator, subspace_dim=4)
    np.testing.assert_array_equal(cosupport, np.abs(operator @ clean) < 1e-9)
    np.testing.assert_allclose(
        estimate, cosparse.project_onto_cosupport(noisy, operator, cosupport), atol=1e-9
    )
    assert cosparse.cosparsity(estimate, operator) == 96


@given(seeds, st.integers(1, 200), st.floats(0, 1), st.sampled_from([np.float32, np.float64]), st.booleans())
def test_smallest_entries_match_a_stable_sort(seed, n_rows, share, dtype, ties):
    rng = np.random.default_rng(seed)
    values = rng.integers(-2, 3, (6, n_rows)) if ties else rng.standard_cauchy((6, n_rows))
    values[0] = 0
    analysis, count = Analysis(np.eye(n_rows), dtype), round(share * n_rows)
    result = analysis.smallest(analysis.coefficients(values.astype(dtype)), count)
    expected = np.abs(values.astype(dtype)).argsort(kind="stable").argsort() < count
    np.testing.assert_array_equal(result.mask(n_rows), expected)
    np.testing.assert_allclose(result.errors, np.sum((values * expected) ** 2, axis=1), rtol=1e-5)


def test_projection_takes_indices_or_masks():
    samples, operator = problem(0, 8, 5)
    expected = samples - samples @ np.linalg.pinv(operator[[1, 6]]) @ operator[[1, 6]]
    mask = np.isin(np.arange(8), [1, 6])
    for cosupport in [6, 1], mask, np.tile(mask, (4, 1)):
        np.testing.assert_allclose(cosparse.project_onto_cosupport(samples, operator, cosupport), expected)
    np.testing.assert_array_equal(cosparse.project_onto_cosupport(samples, operator, []), samples)


def test_generated_samples_have_the_stated_cosparsity_and_noise():
    _, operator = problem(0, 50, 25)
    clean, noisy = (
        cosparse.make_cosparse_samples(operator, 300, 4, noise=n, random_state=1) for n in (0, 0.04)
    )
    assert set(cosparse.cosparsity(clean, operator, tol=1e-10)) == {21}
    np.testing.assert_allclose(np.linalg.norm(clean, axis=1), 1)
    assert np.std(noisy - clean) == pytest.approx(0.04, rel=0.05)
    differences = cosparse.finite_difference_operator((4, 4))
    assert cosparse.cosparsity(cosparse.make_cosparse_samples(differences, 99, 2), differences).min() >= 14


def test_recovery_ignores_order_sign_and_length():
    estimate = [[0, -5, 0.1], [1, 0.2, 0], [0, 0, 2]]
    assert cosparse.row_recovery(np.eye(3), estimate) == pytest.approx(2 / 3)
    assert cosparse.row_recovery(np.eye(3), estimate, tol=0.03) == 1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: PURSUITS[0](np.ones(3), np.eye(3)), "subspace_dim, max_error"),
        (lambda: PURSUITS[0](np.ones(3), np.eye(3), subspace_dim=3), "subspace_dim"),
        (lambda: PURSUITS[1](np.ones(4), np.eye(3), max_error=1), "as wide"),
        (lambda: PURSUITS[1]([1, np.nan], np.eye(2), max_error=1), "NaN"),
        (lambda: cosparse.project_onto_cosupport(np.ones(3), np.eye(3), [3]), "cosupport"),
        (lambda: cosparse.project_onto_cosupport(np.ones(3), np.eye(3), [True]), "cosupport"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
