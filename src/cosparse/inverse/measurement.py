"""What the solver needs to know of a forward model."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg

from ..noise.stabilise import Stabiliser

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
    #: For each channel whose noise depends on the level, what makes it even. `sigma` holds after that.
    stabilisers: Sequence[Stabiliser | None] = ()
    #: Whether real channels are, in pairs, the parts of complex ones.
    has_complex_parts = False
    #: Whether the task is to fill gaps between exact samples.
    is_interpolation = False
    #: The least weight at which the data step is accurate.
    least_weight = 1e-8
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

    def leftover(self, y: NDArray, steps: int = _FITTING_STEPS) -> NDArray:
        """The part of some values that no x can explain, as far as so many steps can tell."""
        right = self.adjoint(y)
        x = conjugate_gradients(lambda x: self.adjoint(self.forward(x)), right, 0 * right, steps)
        return y - self.forward(x)

    def unexplained_noise(self) -> float:
        """The σ of that part of y; 0 if nearly any y can be explained."""
        real, imaginary = np.random.default_rng(0).standard_normal((2, *self.values.shape))
        probe = (self.values != 0) * (real + 1j * imaginary if np.iscomplexobj(self.values) else real)
        unit = np.linalg.norm(self.leftover(probe))
        is_redundant = unit > 0.2 * np.linalg.norm(probe)
        return float(np.linalg.norm(self.leftover(self.values)) / unit) if is_redundant else 0.0

    def stabilised(self, x: NDArray) -> NDArray:
        """x as the prior sees it."""
        return self._mapped(x, Stabiliser.forward)

    def unstabilised(self, even: NDArray) -> NDArray:
        """The inverse of `stabilised`."""
        return self._mapped(even, Stabiliser.backward)

    def _mapped(self, x: NDArray, look_up: Callable[[Stabiliser, NDArray], NDArray]) -> NDArray:
        if not any(self.stabilisers):
            return x
        pairs = zip(self.stabilisers, x, strict=True)
        return np.stack([look_up(table, plane) if table else plane for table, plane in pairs])


def conjugate_gradients(apply: Map, right: NDArray, start: NDArray, steps: int) -> NDArray:
    """A few steps towards the solution of ``apply(x) = right``, for a positive semidefinite map of arrays."""
    shape = start.shape
    flat = LinearOperator((start.size,) * 2, lambda x: apply(x.reshape(shape)).ravel(), dtype=start.dtype)
    return cg(flat, right.ravel(), start.ravel(), rtol=1e-9, maxiter=steps)[0].reshape(shape)
