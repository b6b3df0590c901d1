"""Images or lines with a mirrored margin, whose samples are looked up around a few chosen places."""

import functools
import itertools
import math

import numpy as np
from numpy.typing import NDArray

#: How far from a sample any lookup goes.
MARGIN = 5
_TURNS = 12


class Frames:
    """A copy of frames (count, *sides). A *place* is a flat index, and a *step* is a difference of two."""

    def __init__(self, frames: NDArray) -> None:
        self._widths = [(0, 0)] + [(MARGIN, MARGIN)] * (frames.ndim - 1)
        self._inside = (slice(None), *[slice(MARGIN, -MARGIN)] * (frames.ndim - 1))
        self.padded = np.ascontiguousarray(np.pad(frames, self._widths, "reflect"))
        #: The step along each axis.
        self.axes = np.array([math.prod(self.padded.shape[axis + 1 :]) for axis in range(1, frames.ndim)])

    @functools.cached_property
    def directions(self) -> NDArray:
        """The step along each line through a sample, the diagonals included."""
        return (steps := self.steps(1))[steps > 0]

    @functools.cached_property
    def is_inside(self) -> NDArray:
        """False in the margin."""
        return self.with_margin(np.ones(self.inside(self.padded).shape, bool))

    def steps(self, reach: int) -> NDArray:
        """From a sample to each other one within `reach`."""
        steps = np.array(list(itertools.product(range(-reach, reach + 1), repeat=len(self.axes)))) @ self.axes
        return steps[steps != 0]

    def are_inner(self, places: NDArray, reach: int) -> NDArray:
        """Whether no sample within `reach` of each place is a mirror image."""
        return self.is_inside.take(np.add.outer(places, self.steps(reach)[[0, -1]])).all(axis=1)

    def at(self, places: NDArray, steps: NDArray | int = 0) -> NDArray:
        """The values at each of the `steps` from each place."""
        return self.padded.take(np.add.outer(places, steps), mode="clip")

    def put(self, places: NDArray, values: NDArray) -> None:
        """Change some samples, and their mirror images."""
        self.padded.flat[places] = values
        self.padded[...] = np.pad(self.inside(self.padded), self._widths, "reflect")

    def settle(self, is_bad: NDArray, places: NDArray, steps: NDArray, weights: NDArray) -> None:
        """Give bad samples the values that `weights` predict. Those that touch approach theirs in turns."""
        dampings = 1 / (1 + np.sum(np.abs(weights) * is_bad.take(np.add.outer(places, steps)), axis=1))
        for turn in range(_TURNS):
            deviations = self.at(places, steps) - (current := self.at(places))[:, None]
            self.padded.flat[places] = current + dampings * np.sum(deviations * weights, axis=1)
            if not turn:
                touch = dampings < 1
                places, dampings, weights = (
                    places[touch],
                    dampings[touch],
                    weights[touch] if weights.ndim > 1 else weights,
                )

    def with_margin(self, mask: NDArray) -> NDArray:
        """A mask of the frames in the padded shape, and false in the margin."""
        return np.ascontiguousarray(np.pad(mask, self._widths))

    def inside(self, padded: NDArray) -> NDArray:
        """An array of the padded shape without its margin."""
        return padded[self._inside]
