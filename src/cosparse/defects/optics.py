"""Outliers on the flanks of stars and peaks, which hide among their neighbours but break the optics' limit.

A scene of stars is so smooth that the neighbours of a sample predict it closely. Outliers are bright, whereas
a sharper scene errs both ways, so the dark errors tell how many of the bright ones are false.
"""

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from .frames import Frames

# The standard deviation of a star, and the variance of the noise as a share of its height's square.
_STAR_SIGMA, _RIDGE = 2.5 / 2.355, 1e-4
# An error counts from so many of its own σ plus this share of the range around it, in a line and in an image.
# That leaves room for Lorentzian peaks and Moffat stars.
_SIGMAS, _RANGE_SHARES = 4.0, (0.38, 0.13)
# The factors on that which are tried. So many bright errors are needed for each dark one, and one more.
_FACTORS, _BRIGHT_FOR_A_DARK = (1.0, 1.5, 2.5), 4
_ROUNDS = 4


def beyond_the_optics(frames: Frames, places: NDArray, found: NDArray) -> NDArray:
    """Those of the places that are too bright for any scene of stars. What was `found` is predicted anew."""
    reach = 2 if len(frames.axes) > 1 else 4
    steps, weights = frames.steps(reach), _predictor(len(frames.axes), reach)
    places = places[frames.are_inner(places, reach)]  # Mirrors make cusps.
    is_bad, factor = found.copy(), None
    for _ in range(_ROUNDS):
        frames.settle(is_bad, np.flatnonzero(is_bad), steps, weights)
        places = places[~is_bad.take(places)]
        around = frames.at(places, steps)
        errors = np.zeros(found.shape, around.dtype)
        errors.flat[places] = frames.at(places) - around @ weights
        own = errors.take(places)
        sizes = own / (
            _SIGMAS * (1 + weights @ weights) ** 0.5
            + _RANGE_SHARES[len(frames.axes) - 1] * np.ptp(around, axis=1)
        )
        # An outlier also upsets the predictions of its neighbours, but less.
        sizes[np.abs(errors.take(np.add.outer(places, steps))).max(axis=1) > np.abs(own)] = 0
        factor = factor or next(
            (f for f in _FACTORS if np.sum(sizes > f) >= _BRIGHT_FOR_A_DARK * (1 + np.sum(sizes < -f))),
            np.inf,
        )
        if not (sizes > factor).any():
            break
        is_bad.flat[places[sizes > factor]] = True
    return np.flatnonzero(is_bad & ~found)


@functools.cache
def _predictor(axes: int, reach: int) -> NDArray:
    """The kriging weights of the samples within reach, for a scene of stars on any level."""
    offsets = np.array(
        [each for each in itertools.product(range(-reach, reach + 1), repeat=axes) if any(each)]
    )

    def covariance(differences: NDArray) -> NDArray:
        return 100 + np.exp(-np.square(differences).sum(axis=-1) / (4 * _STAR_SIGMA**2))

    weights = np.linalg.solve(
        covariance(offsets[:, None] - offsets) + _RIDGE * np.eye(len(offsets)), covariance(offsets)
    )
    return weights / weights.sum()
