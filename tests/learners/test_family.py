"""The mathematics of the learners outside the two papers."""

import numpy as np
import pytest

import cosparse
from cosparse import OvercompleteTransform, SequentialEigenvectors, SquareTransform, TightFrameOperator
from cosparse.learners.tight_frame import nearby_tight_frame


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def walks():
    return np.random.default_rng(0).laplace(size=(1000, 8)).cumsum(axis=1)


def hard_codes(z, count):
    return np.where(np.abs(z) >= np.sort(np.abs(z))[:, [-count]], z, 0)


def numeric_gradient(function, point, step=1e-6):
    steps = step * np.eye(point.size).reshape(-1, *point.shape)
    return np.reshape([(function(point + h) - function(point - h)) / (2 * step) for h in steps], point.shape)


@pytest.mark.parametrize(
    "learner",
    [SquareTransform(), SquareTransform(orthonormal=True), OvercompleteTransform(), TightFrameOperator()],
    ids=repr,
)
def test_the_objective_falls(learner):
    objective = np.array(learner.set_params(max_iter=20, init="gaussian").fit(walks()).history_["objective"])
    assert np.all(np.diff(objective) <= 1e-12 * abs(objective[0]))
    assert objective[-1] < objective[0] - 0.05 * abs(objective[0])


def test_the_square_update_is_stationary():
    X, start = walks(), normal(8, 8)
    learner = SquareTransform(2, init=start, max_iter=1).fit(X)
    codes, weight = hard_codes(X @ start.T, 2), 0.031 * np.sum(X**2)

    def objective(W):
        return (np.sum((X @ W.T - codes) ** 2) + weight * (np.sum(W**2) - np.linalg.slogdet(W)[1])) / len(X)

    assert learner.history_["objective"] == [pytest.approx(objective(start))]
    np.testing.assert_allclose(numeric_gradient(objective, learner.components_), 0, atol=1e-5)


def test_the_orthonormal_update_is_the_best_rotation():
    X, start = walks(), np.linalg.qr(normal(8, 8))[0]
    W = SquareTransform(2, orthonormal=True, init=start, max_iter=1).fit(X).components_
    np.testing.assert_allclose(W @ W.T, np.eye(8), atol=1e-12)
    agreement = hard_codes(X @ start.T, 2).T @ X @ W.T
    np.testing.assert_allclose(agreement, agreement.T, atol=1e-8)
    assert np.linalg.eigvalsh(agreement)[0] >= -1e-8


@pytest.mark.parametrize(("n_rows", "power"), [(12, 20), (12, 3), (5, 2)])
def test_the_overcomplete_gradient_matches_finite_differences(n_rows, power):
    learner, X = OvercompleteTransform(power=power, coherence_weight=3), walks()
    rows, terms = normal(n_rows, 8), (X.T @ X / len(X), normal(n_rows, 8, seed=1))
    expected = numeric_gradient(lambda point: learner._cost(point, *terms)[0], rows)
    np.testing.assert_allclose(learner._cost(rows, *terms)[1], expected, atol=1e-6)


def test_the_overcomplete_objective_is_equation_1():
    X, W = walks(), nearby_tight_frame(normal(12, 8))
    learner = OvercompleteTransform(
        n_nonzero_coefs=3, rank_weight=2, coherence_weight=5, power=4, init=W, max_iter=1
    )
    penalty = 5 * (np.sum((W @ W.T) ** 4) - 12) - 2 * np.linalg.slogdet(W.T @ W)[1]
    expected = (
        np.sum((X @ W.T - hard_codes(X @ W.T, 3)) ** 2) + np.median(np.linalg.eigvalsh(X.T @ X)) * penalty
    )
    assert learner.fit(X).history_["objective"] == [pytest.approx(expected / len(X))]


def test_the_tight_frame_keeps_its_constraints_and_follows_the_subgradient():
    X = walks()
    learner = TightFrameOperator(12, max_iter=5).fit(X)
    W = learner.components_
    np.testing.assert_allclose(W.T @ W, 1.5 * np.eye(8), atol=1e-8)
    np.testing.assert_allclose(np.linalg.norm(W, axis=1), 1)
    expected = numeric_gradient(lambda point: np.abs(X @ point.T).sum() / len(X), W, step=1e-8)
    np.testing.assert_allclose(learner._subgradient(W, X) / len(X), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("learner", "n_rows"),
    [
        (SquareTransform(3, init="gaussian", max_iter=100), 10),
        (SquareTransform(3, orthonormal=True, init="gaussian", max_iter=100), 10),
        (cosparse.TransformKSVD(15, n_nonzero_coefs=8, max_iter=50), 15),
        (cosparse.AnalysisKSVD(15, subspace_dim=3, max_iter=50), 15),
    ],
    ids=repr,
)
def test_a_planted_operator_is_recovered(learner, n_rows):
    truth = nearby_tight_frame(normal(n_rows, 10, seed=1))
    X = cosparse.make_cosparse_samples(truth, 4000, 3, random_state=0)
    assert cosparse.row_recovery(truth, learner.set_params(n_jobs=1).fit(X).components_) == 1


@pytest.mark.parametrize(
    "learner",
    [OvercompleteTransform(n_nonzero_coefs=8), TightFrameOperator(), SequentialEigenvectors()],
    ids=repr,
)
def test_local_methods_recover_a_planted_operator_from_a_rough_start(learner):
    truth = nearby_tight_frame(normal(15, 10, seed=1))
    X = cosparse.make_cosparse_samples(truth, 4000, 3, random_state=0)
    start = truth + 0.15 * normal(15, 10, seed=2)
    assert cosparse.row_recovery(truth, start) == 0
    assert cosparse.row_recovery(truth, learner.set_params(init=start, max_iter=100).fit(X).components_) == 1
