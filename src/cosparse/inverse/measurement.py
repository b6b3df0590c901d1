"""What the solver needs to know of a forward model."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg

Map = Callable[[NDArray], NDArray]

_POWER_STEPS, _FITTING_STEPS = 3, 40


class Measurement(ABC):
    """Values y = A x + noise of an unknown x of shape (channels, *space), in float64 or complex128.

    A subclass writes `forward` and `adjoint`, and may replace `fit` and `first_estimate` by better ones.

    Attributes
    ----------
    values
        y, with zeros where nothing was measured.
    sigma
        The noise's standard deviation, for each real component: one, or one for each channel.
    """

    values: NDArray
    sigma: NDArray
    #: Whether the values already are x, so that nothing is left to restore.
    is_complete = False
    #: Conjugate-gradient steps in each data step.
    steps = 5

    @abstractmethod
    def forward(self, x: NDArray) -> NDArray:
        """A x."""

    @abstractmethod
    def adjoint(self, y: NDArray) -> NDArray:
        """Aᴴ y."""

    @functools.cached_property
    def gain(self) -> float:
        """The typical factor by which A scales: between its root-mean-square and largest singular values."""
        rng = np.random.default_rng(0)
        probe = rng.choice([-1.0, 1.0], self.back_projection.shape)
        typical = np.linalg.norm(self.forward(probe)) / math.sqrt(probe.size)
        if not np.isfinite(typical):
            raise ValueError("the forward model gives NaN or infinite values")
        probe = probe + 1
        for _ in range(_POWER_STEPS):
            probe = self.adjoint(self.forward(probe / np.linalg.norm(probe)))
            if not probe.any():
                raise ValueError("nothing is measured: the forward model gives only zeros")
        return math.sqrt(typical * math.sqrt(np.linalg.norm(probe)))

    @functools.cached_property
    def back_projection(self) -> NDArray:
        """Aᴴ y."""
        return self.adjoint(self.values)

    def first_estimate(self) -> NDArray:
        """A rough x that needs no prior."""
        zero = np.zeros_like(self.back_projection)
        return self._regularised(zero, np.array(0.01 * self.gain**2), rounds=3)

    def fit(self, near: NDArray, weight: NDArray) -> NDArray:
        """The data step: the x that minimises ``‖A x − y‖² + weight ‖x − near‖²``."""
        return self._regularised(near, weight, rounds=1)

    def _regularised(self, near: NDArray, weight: NDArray, rounds: int) -> NDArray:
        x, right = near, self.back_projection + weight * near
        for _ in range(rounds):
            x = conjugate_gradients(
                lambda v: self.adjoint(self.forward(v)) + weight * v, right, x, self.steps
            )
        return x

    def unexplained_noise(self) -> float:
        """The σ of the part of y that no x can explain; 0 if nearly any y can be explained."""

        def leftover(y: NDArray) -> float:
            right = self.adjoint(y)
            x = conjugate_gradients(lambda x: self.adjoint(self.forward(x)), right, 0 * right, _FITTING_STEPS)
            return float(np.linalg.norm(y - self.forward(x)))

        real, imaginary = np.random.default_rng(0).standard_normal((2, *self.values.shape))
        probe = (self.values != 0) * (real + 1j * imaginary if np.iscomplexobj(self.values) else real)
        unit = leftover(probe)
        return leftover(self.values) / unit if unit > 0.2 * np.linalg.norm(probe) else 0.0

    def result(self, x: NDArray) -> NDArray:
        """The part of x that the user asked for."""
        return x


def conjugate_gradients(apply: Map, right: NDArray, start: NDArray, steps: int) -> NDArray:
    """A few steps towards the solution of ``apply(x) = right``, for a positive semidefinite map of arrays."""
    shape = start.shape
    flat = LinearOperator((start.size,) * 2, lambda x: apply(x.reshape(shape)).ravel(), dtype=start.dtype)
    return cg(flat, right.ravel(), start.ravel(), rtol=1e-9, maxiter=steps)[0].reshape(shape)
