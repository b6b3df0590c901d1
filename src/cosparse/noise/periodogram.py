"""Local periodograms, and the spectrum that explains their average."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..patches import Shape


@functools.lru_cache(maxsize=64)
def _atoms(side: int, half: bool) -> NDArray:
    """Windowed complex waves of unit length. All but the first are blind to a constant and to a ramp."""
    place = np.arange(side) - (side - 1) / 2
    window = np.cos(np.pi * place / (side + 1))
    atoms = window * np.exp(-2j * np.pi * np.outer(np.arange(side // 2 + 1 if half else side), place) / side)
    for trend in (np.ones(side), place)[: 1 + (side > 5)]:
        atoms[1:] -= np.outer(atoms[1:] @ trend, window * trend) / (window @ trend**2)
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def along_axes(values: NDArray, matrices: list[NDArray]) -> NDArray:
    """Multiply each of the last axes by its matrix."""
    shape = list(values.shape)
    for axis in range(-1, -1 - len(matrices), -1):
        if axis == -1:
            values = values.reshape(-1, shape[axis]) @ matrices[axis].T
        else:
            values = matrices[axis] @ values.reshape(-1, shape[axis], math.prod(shape[axis + 1 :]))
        shape[axis] = len(matrices[axis])
    return values.reshape(shape)


@dataclass(frozen=True)
class Periodogram:
    """The frequency bins of windows of one shape. Of two opposite frequencies, the last axis keeps one."""

    window: Shape

    @property
    def atoms(self) -> list[NDArray]:
        """The waves along each axis, as rows."""
        return [_atoms(side, axis == len(self.window) - 1) for axis, side in enumerate(self.window)]

    @functools.cached_property
    def radius(self) -> NDArray:
        """The frequency of each bin, in cycles per sample."""
        squares = [np.fft.fftfreq(atoms.shape[1])[: len(atoms)] ** 2 for atoms in self.atoms]
        return np.sqrt(functools.reduce(np.add.outer, squares)).ravel()

    @functools.cached_property
    def overlap(self) -> NDArray:
        """The covariance between the powers of the bins, for white Gaussian noise."""
        direct = functools.reduce(
            np.kron, [np.abs(a @ a.conj().T).astype(np.float32) ** 2 for a in self.atoms]
        )
        mirrored = functools.reduce(np.kron, [np.abs(a @ a.T).astype(np.float32) ** 2 for a in self.atoms])
        return direct + mirrored

    def transform(self, windows: NDArray) -> NDArray:
        """The complex coefficients of windows of shape (..., *window), as (..., bins)."""
        matrices = [atoms.astype(np.complex64) for atoms in self.atoms]
        return along_axes(windows, matrices).reshape(*windows.shape[: -len(self.window)], -1)

    def spectrum(self, power: NDArray, trust: NDArray, grid: Shape) -> NDArray:
        """The spectrum on `grid` whose mean periodogram is `power`, by Richardson–Lucy steps.

        Bins count by their `trust`. Frequencies that no bin sees, such as zero, follow their neighbours.
        """
        responses = [np.abs(np.fft.fft(a, n)) ** 2 / n for a, n in zip(self.atoms, grid, strict=True)]
        bins = tuple(map(len, responses))
        power, trust = power.reshape(bins), trust.reshape(bins)

        def spread(values: NDArray) -> NDArray:
            half = along_axes(trust * values, [response.T + 1e-9 for response in responses])
            return half + np.roll(np.flip(half), 1, range(half.ndim))

        coverage = spread(np.ones(bins))
        spectrum = spread(power) / coverage
        for _ in range(8):
            spectrum *= spread(power / along_axes(spectrum, responses)) / coverage
        return spectrum
