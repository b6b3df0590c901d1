"""Gaps as a forward model for the solver: some samples are measured, and the rest are not."""

import numpy as np
from numpy.typing import NDArray

from .measurement import Measurement


class Mask(Measurement):
    """A keeps the samples of `filled` that are not `missing`. They are exact; the rest are a guess."""

    sigma, gain, is_interpolation = np.array(0.0), 1.0, True

    def __init__(self, filled: NDArray, missing: NDArray, has_complex_parts: bool = False) -> None:
        self.filled, self.missing, self.has_complex_parts = filled, missing, has_complex_parts
        self.values = self.forward(filled)

    def forward(self, x: NDArray) -> NDArray:
        return np.where(self.missing, 0, x)

    def adjoint(self, y: NDArray) -> NDArray:
        return self.forward(y)

    def fit(self, near: NDArray, weight: NDArray) -> NDArray:
        return np.where(self.missing, near, (self.values + weight * near) / (1 + weight))

    def first_estimate(self) -> NDArray:
        return self.filled
