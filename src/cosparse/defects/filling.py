"""Values for a few bad samples, predicted from their neighbours as the sound samples of the frames can be."""

import numpy as np
from numpy.typing import NDArray

from .frames import MARGIN, Frames

# A line's weight halves where its two ends differ by this many σ.
_EDGE = 3.0
# Windows whose contrasts lie within this ratio share a predictor. It is learned from so many for each weight.
_CONTRAST_RATIO, _EXAMPLES_FOR_A_WEIGHT = 4.0, (6, 100)


def interpolate(frames: Frames, is_bad: NDArray, sigma: float = 1.0) -> None:
    """Interpolate linearly across each bad sample, mostly along the lines whose ends agree."""
    places, lines = np.flatnonzero(is_bad)[:, None], frames.directions
    is_unknown = Frames(frames.inside(is_bad)).padded
    ends, distances = [], []
    for sign in (1, -1):
        reach = np.ones((len(places), len(lines)), int)
        for _ in range(MARGIN - 1):
            reach += is_unknown.take(places + sign * reach * lines)
        ends.append(frames.at(places + sign * reach * lines).astype(float))
        distances.append(reach + 1e6 * is_unknown.take(places + sign * reach * lines))
    guesses = (ends[0] * distances[1] + ends[1] * distances[0]) / (distances[0] + distances[1])
    lengths = (distances[0] + distances[1]) * np.where(np.isin(lines, frames.axes), 1, 2**0.5)
    weights = 1 / ((1 + np.square((ends[0] - ends[1]) / (_EDGE * sigma)).clip(max=1e30)) * lengths**2)
    frames.put(places[:, 0], np.average(guesses, axis=1, weights=weights))


def filled(values: NDArray, is_bad: NDArray, sigma: float) -> NDArray:
    """Frames (count, *sides), whose noise is about `sigma`, with their bad samples replaced.

    Interpolation would flatten a star. So a linear predictor is learned for each range of contrast.
    """
    frames = Frames(values)
    is_bad = frames.with_margin(is_bad)
    interpolate(frames, is_bad, sigma)
    steps, classes = frames.steps(2 if values.ndim > 2 else 3), _contrast_classes(frames, sigma)
    is_sound = frames.is_inside & ~is_bad
    fewest, most = np.multiply(_EXAMPLES_FOR_A_WEIGHT, len(steps))
    places = np.flatnonzero(is_bad)
    weights, is_learned = np.zeros((len(places), len(steps))), np.zeros(len(places), bool)
    for kind in np.unique(own := classes.take(places)):
        if (
            len(examples := np.flatnonzero(is_sound & (classes >= kind - (kind > 2)) & (classes <= kind)))
            >= fewest
        ):
            weights[own == kind] = _predictor(frames, examples[:: len(examples) // most + 1], steps)
            is_learned |= own == kind
    frames.settle(is_bad, places[is_learned], steps, weights[is_learned])
    return frames.inside(frames.padded)


def _contrast_classes(frames: Frames, sigma: float) -> NDArray:
    """The rounded logarithm of the range of the values around each sample."""
    flat, contrasts = frames.padded.ravel(), np.zeros(frames.padded.shape, frames.padded.dtype)
    for step in (*frames.axes, *2 * frames.axes):
        inner = contrasts.ravel()[step:-step]
        np.maximum(inner, np.abs(flat[2 * step :] - flat[step:-step]), out=inner)
        np.maximum(inner, np.abs(flat[: -2 * step] - flat[step:-step]), out=inner)
    return (np.log1p(contrasts / (_EDGE * sigma)) / np.log(_CONTRAST_RATIO)).astype(np.int8)


def _predictor(frames: Frames, examples: NDArray, steps: NDArray) -> NDArray:
    """The weights, which sum to 1 and are alike on opposite sides, that best predict the examples."""
    deviations = frames.at(examples, steps).astype(float) - frames.at(examples)[:, None]
    products = deviations.T @ deviations
    products = (products + products[::-1, ::-1]) / (np.trace(products) or 1)
    weights = np.linalg.solve(products + 1e-7 * np.eye(len(steps)), np.ones(len(steps)))
    return weights / weights.sum()
