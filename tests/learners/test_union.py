import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ortho_group
from sklearn.utils.estimator_checks import parametrize_with_checks

from cosparse import UnionOfTransforms
from cosparse.kernels.thresholding import UnionCoder
from cosparse.learners.union_steps import improve_union


@parametrize_with_checks([UnionOfTransforms(2, max_iter=3)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@given(st.integers(2, 70), st.integers(1, 4), st.integers(1, 120))
def test_coding_matches_numpy(size, count, n_samples):
    rng = np.random.default_rng(0)
    transforms = np.stack([ortho_group.rvs(size, random_state=rng) for _ in range(count)])
    samples = rng.normal(size=(n_samples, size))
    codes = np.einsum("cjk,ik->icj", transforms, samples)
    costs = np.minimum(codes**2, 0.3**2).sum(axis=2)
    coder = UnionCoder(transforms, 0.3, samples.dtype)
    coding = coder.code(samples)
    np.testing.assert_allclose(coding.costs, costs.min(axis=1))
    np.testing.assert_allclose(costs[np.arange(n_samples), coding.labels], costs.min(axis=1))

    kept = codes[np.arange(n_samples), coding.labels]
    kept[np.abs(kept) <= 0.3] = 0
    rows, counts = coder.decode(coding)
    np.testing.assert_allclose(rows, np.einsum("ij,ijk->ik", kept, transforms[coding.labels]), atol=1e-12)
    np.testing.assert_array_equal(counts, np.count_nonzero(kept, axis=1))
    sums = [kept[coding.labels == label].T @ samples[coding.labels == label] for label in range(count)]
    np.testing.assert_allclose(coder.correlate(coding, samples), sums, atol=1e-10)


def planted(rng, count=3000):
    transforms = np.stack([ortho_group.rvs(9, random_state=rng) for _ in range(2)])
    codes = 5 * rng.normal(size=(2, count, 9)) * (rng.random((2, count, 9)) < 0.2)
    return transforms, (codes @ transforms).reshape(-1, 9) + 0.02 * rng.normal(size=(2 * count, 9))


def test_objective_falls_and_transforms_stay_orthonormal():
    _, samples = planted(np.random.default_rng(0))
    learner = UnionOfTransforms(2, threshold=1.0, max_iter=20, tol=0).fit(samples)
    objective = np.array(learner.history_["objective"])
    assert (np.diff(objective) <= 1e-9).all()
    assert objective[-1] < 0.9 * objective[0]
    np.testing.assert_allclose(learner.transforms_ @ learner.transforms_.mT, [np.eye(9)] * 2, atol=1e-12)
    assert np.abs(learner.inverse_transform(learner.transform(samples)) - samples).std() < 0.5


def test_a_disturbed_planted_union_is_recovered():
    rng = np.random.default_rng(1)
    truth, samples = planted(rng)
    left, _, right = np.linalg.svd(truth + 0.08 * rng.normal(size=truth.shape))
    transforms = left @ right
    for _ in range(30):
        transforms, _ = improve_union(transforms, samples, 1.0, 1)
    assert np.vecdot(transforms, truth).min() > 0.999


@pytest.mark.parametrize("scale", [1e-18, 1e18])
def test_default_threshold_follows_the_scale(scale):
    samples = planted(np.random.default_rng(0), 300)[1]
    plain, scaled = (UnionOfTransforms(2, max_iter=2).fit(samples * a) for a in (1, scale))
    np.testing.assert_allclose(scaled.components_, plain.components_, atol=1e-6)
    np.testing.assert_array_equal(scaled.assign(samples * scale), plain.assign(samples))
