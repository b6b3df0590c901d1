"""The blur as a forward model for the solver."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..noise.stabilise import Stabiliser
from .convolution import Convolution
from .measurement import Measurement


class Blur(Measurement):
    """A convolves real planes, and keeps what was `seen`.

    Parameters
    ----------
    filled
        The data, with a guess in its gaps.
    colour
        The noise's power at each frequency of the convolution's response, relative to its mean.
    """

    steps, least_weight = 3, 2e-4

    def __init__(
        self,
        convolution: Convolution,
        filled: NDArray,
        seen: NDArray,
        sigma: NDArray,
        stabilisers: Sequence[Stabiliser | None] = (),
        colour: NDArray | float = 1.0,
    ) -> None:
        self.convolution, self.sigma, self.stabilisers, self.colour = convolution, sigma, stabilisers, colour
        self.extended, self.seen = convolution.padded(filled, "edge"), convolution.padded(seen)
        self.values, self.power = self.seen * self.extended, np.abs(convolution.response) ** 2

    def forward(self, x: NDArray) -> NDArray:
        return self.seen * self.convolution.filter(x, self.convolution.response)

    def adjoint(self, y: NDArray) -> NDArray:
        return self.convolution.filter(self.seen * y, self.convolution.mirrored)

    def fit(self, near: NDArray, weight: NDArray) -> NDArray:
        """Had everything been seen, x would be `near` plus a filter of the misfit r, at a cost of rᵀ R r.

        R = 1 / (|H|² + weight). So the misfit where nothing was seen is chosen to make that cost least.
        """
        inverse, misfit = 1 / (self.power + weight * self.colour), self.values - self.forward(near)
        self.convolution.complete(misfit, ~self.seen, inverse, self.steps)
        return near + self.convolution.filter(misfit, self.convolution.mirrored * inverse)

    def first_estimate(self) -> NDArray:
        return self.fit(self.extended, np.array(0.05, self.extended.dtype))
