"""Denoise images of one scene jointly, under a mixture model that is learned from them.

A position's *features* are its values in every image, and means of its neighbours, whose noise is independent
of its own. Their density p is fitted as a mixture of Gaussians, whose classes come out as tissues or
materials. By Tweedie's formula, the posterior mean of values z with white noise of variance 1 is

    z + ∂ log p / ∂z,

which is linear within a class. Far out, the classes have heavy tails, so what none explains is left alone.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels.blur import blur, gaussian_taps, taps_within
from ...parallel import map_in_order

_MOST_CLASSES, _POSITIONS_FOR_A_FEATURE = 10, 20
# The first rounds of the fit see few positions, and the last sees many.
_ROUNDS, _FEW, _MANY = 8, 6000, 50_000
# Tails start at this many times the usual squared distance.
_TAIL = 3
# Every image has its near mean as a feature. So many of the strongest also have a far one, and neighbours.
_STRONG, _NEAR_WIDTH, _FAR_WIDTH = 3, 0.8, 2.0
# The pooled covariance counts as so many positions for each feature. A class's correlation is halved at this
# many squared standard errors.
_PRIOR, _HALVED_AT = 3, 4
_CHUNK = 3072


class Mixture(NamedTuple):
    """Each class's log weight, and the triangular operator that whitens its features, followed by a 1."""

    log_weights: NDArray
    operators: NDArray

    def posterior(self, features: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """For each class and column: its chance, its weight in the tail, and the whitened column."""
        classes, size, _ = self.operators.shape
        whitened = (self.operators.reshape(classes * size, -1) @ features).reshape(classes, size, -1)
        distances, reach = np.einsum("kij,kij->kj", whitened, whitened), _TAIL * size
        tails = reach / np.maximum(distances, reach)
        chances = self.log_weights[:, None] - (np.minimum(distances, reach) - reach * np.log(tails)) / 2
        chances = np.exp(np.maximum(chances - chances.max(axis=0), -30))
        return chances / chances.sum(axis=0), tails, whitened

    def moments(self, features: NDArray) -> NDArray:
        """The sums that the next round of the fit needs from these columns."""
        chances, tails, _ = self.posterior(features)
        return _moments(features, chances * tails)


def denoise_jointly(images: NDArray, n_jobs: int | None) -> NDArray:
    """Estimate centred images, strongest first, whose noise is white with variance 1."""
    features, count = _features(images), len(images)
    mixture, own = _fit(features, count, n_jobs), np.s_[-count - 1 : -1]
    # The values are the last features, so only the last rows of an operator see them.
    pulls = mixture.operators[:, -count:, own].reshape(-1, count).T

    def estimate(columns: NDArray) -> NDArray:
        chances, tails, whitened = mixture.posterior(columns)
        weighted = whitened[:, -count:] * (chances * tails)[:, None]
        return columns[own] - pulls @ weighted.reshape(-1, columns.shape[1])

    return np.hstack(list(map_in_order(estimate, _chunks(features), n_jobs))).reshape(images.shape)


def _chunks(features: NDArray) -> list[NDArray]:
    return [features[:, start : start + _CHUNK] for start in range(0, features.shape[1], _CHUNK)]


def _features(images: NDArray) -> NDArray:
    """As rows: far means and near ones, the two neighbours along each axis, the values, and a 1."""
    strong = images[:_STRONG]
    rows = [_around(strong, _FAR_WIDTH), _around(images, _NEAR_WIDTH)]
    for axis in range(1, images.ndim):
        places = np.pad(np.arange(images.shape[axis]), 1, "reflect")
        rows.append(strong.take(places[:-2], axis) + strong.take(places[2:], axis))
    return np.concatenate([*rows, images, np.ones_like(images[:1])]).reshape(-1, images[0].size)


def _around(images: NDArray, width: float) -> NDArray:
    """The Gaussian mean of each sample's neighbours, without the sample."""
    totals = [taps_within(gaussian_taps(width), length) for length in images.shape[1:]]
    own = (1 / functools.reduce(np.multiply.outer, totals)).astype(images.dtype)
    return (blur(images, [width] * own.ndim) - own * images) / (1 - own)


def _fit(features: NDArray, count: int, n_jobs: int | None) -> Mixture:
    """By expectation and maximisation, from classes around positions of every brightness."""
    size, positions = len(features) - 1, features.shape[1]
    classes = int(np.clip(positions // (_POSITIONS_FOR_A_FEATURE * size), 1, _MOST_CLASSES))
    order = np.random.default_rng(0).choice(positions, min(positions, _MANY), replace=False)
    few, many = features[:, np.sort(order[:_FEW])], features[:, np.sort(order)]
    # Classes that began from the values themselves would follow their noise.
    values = few[min(count, _STRONG) :][:count]
    ranks = (2 * np.arange(classes) + 1) * few.shape[1] // (2 * classes)
    centres = values[:, np.argsort(values[0], kind="stable")[ranks]].T
    nearest = np.argmax(centres @ values - (centres**2).sum(axis=1, keepdims=True) / 2, axis=0)
    moments = _moments(few, (nearest == np.arange(classes)[:, None]).astype(few.dtype))
    for columns in [few] * (_ROUNDS if classes > 1 else 0) + [many]:
        mixture = _from_moments(moments, count, features.dtype)
        moments = functools.reduce(np.add, map_in_order(mixture.moments, _chunks(columns), n_jobs))
    return _from_moments(moments, count, features.dtype)


def _moments(features: NDArray, weights: NDArray) -> NDArray:
    """Each class's weighted sums of products. Most positions have next to no weight in it."""
    rows, products = features.T.copy(), []
    for weight in weights:
        members = np.flatnonzero(weight > 0.01)
        weighted = rows[members] * np.sqrt(weight[members, None])
        products.append(weighted.T @ weighted)
    return np.array(products, float)


def _from_moments(moments: NDArray, count: int, dtype: np.dtype) -> Mixture:
    """Each class's covariance departs from the pooled one only as far as its members show it to."""
    moments = moments[moments[:, -1, -1] > 0]
    size, counts = moments.shape[1] - 1, moments[:, -1:, -1:]
    means = moments[:, :-1, -1:] / counts
    scatters = moments[:, :-1, :-1] - means @ moments[:, -1:, :-1]
    # The ridge is for rounding errors, and for features that repeat each other, as in a thin array.
    ridge = 1e-3 + 50 * np.finfo(dtype).eps * np.diag(moments.sum(axis=0))[:-1] / counts.sum()
    pooled = scatters.sum(axis=0) / counts.sum() + np.diag(ridge)
    # From the values on, since classes differ most there.
    root = np.linalg.cholesky(pooled[::-1, ::-1])[::-1]
    whitening, counted = np.linalg.inv(root), counts + _PRIOR * size
    own = (whitening @ scatters @ whitening.T + _PRIOR * size * np.eye(size)) / counted
    variances = np.diagonal(own, axis1=1, axis2=2)[..., None]
    evidence = counted * own**2 / (variances * variances.mT)
    values, vectors = np.linalg.eigh(own * np.maximum(evidence / (evidence + _HALVED_AT), np.eye(size)))
    # The factor of a QR decomposition is the Cholesky factor, without the loss of precision.
    factors = np.linalg.qr((root @ vectors * np.sqrt(values.clip(0.01))[:, None]).mT).R.mT
    # Given the other features, the values vary at least as their noise does. Otherwise a class of padding
    # would pull its neighbours past itself.
    variances, vectors = np.linalg.eigh((own := factors[:, -count:, -count:]) @ own.mT)
    own[...] = np.linalg.qr((vectors * np.sqrt(variances.clip(1))[:, None]).mT).R.mT
    operators = np.linalg.inv(factors)
    log_weights = np.log(counts[:, 0, 0]) - np.log(np.abs(np.diagonal(factors, axis1=1, axis2=2))).sum(axis=1)
    operators = np.concatenate([operators, -operators @ means], axis=2)
    return Mixture(log_weights.astype(dtype), operators.astype(dtype))
