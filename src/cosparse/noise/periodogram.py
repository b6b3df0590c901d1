"""Local periodograms, and the spectrum that explains their average."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape

_RING_EDGES = np.array([0.01, 1.5, 2.9, 4.5, 6.5, 12, 20])
_STEPS = 4


@functools.lru_cache(maxsize=64)
def _atoms(side: int, half: bool) -> NDArray:
    """Windowed complex waves of unit length. All but the first are blind to a constant and to a ramp."""
    place = np.arange(side) - (side - 1) / 2
    window = np.cos(np.pi * place / (side + 1))
    atoms = window * np.exp(-2j * np.pi * np.outer(np.arange(side // 2 + 1 if half else side), place) / side)
    for trend in (np.ones(side), place)[: 1 + (side > 5)]:
        atoms[1:] -= np.outer(atoms[1:] @ trend, window * trend) / (window @ trend**2)
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def power_of(coefficients: NDArray) -> NDArray:
    """Squared magnitudes."""
    return coefficients.real**2 + coefficients.imag**2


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


def frequency_responses(filters: NDArray, count: int) -> NDArray:
    """For each row of unit length, the share of its power at each of `count` frequencies."""
    return np.abs(np.fft.fft(filters, count)) ** 2 / count


def resample(response: NDArray, grid: Shape, counts: Shape) -> NDArray:
    """Interpolate a periodic function of frequency at the first `counts` frequencies of another grid."""
    for axis in reversed(range(response.ndim)):
        size = response.shape[axis]
        below, share = np.divmod(np.arange(counts[axis]) * size / grid[axis], 1)
        lower = response.take(below.astype(int), axis)
        rise = (np.roll(response, -1, axis) - response).take(below.astype(int), axis)
        rise *= share.astype(response.dtype).reshape(-1, *(1,) * (response.ndim - 1 - axis))
        response = np.add(lower, rise, out=lower)
    return response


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
    def rings(self) -> NDArray:
        """The bins of each ring of frequencies, from the lowest. The constant bin is in none."""
        ring = np.digitize(self.radius * max(self.window), _RING_EDGES)
        if ring.max() > 2 and np.count_nonzero(ring == ring.max()) < 4:
            ring = np.minimum(ring, ring.max() - 1)
        return np.unique(ring[ring > 0])[:, None] == ring

    def transform(self, windows: NDArray) -> NDArray:
        """The complex coefficients of windows of shape (..., *window), as (..., bins)."""
        matrices = [atoms.astype(np.complex64) for atoms in self.atoms]
        return along_axes(windows, matrices).reshape(*windows.shape[: -len(self.window)], -1)

    def spectrum(self, power: NDArray, grid: Shape) -> NDArray:
        """The spectrum on `grid` whose mean periodogram is `power`, by Richardson–Lucy steps.

        The constant bin is ignored, so frequencies near zero follow their neighbours.
        """
        responses = self._responses(grid)
        bins = tuple(map(len, responses))

        def spread(values: NDArray) -> NDArray:
            half = along_axes(
                (values * (self.radius > 0)).reshape(bins), [each.T + 1e-9 for each in responses]
            )
            return half + np.roll(np.flip(half), 1, range(half.ndim))

        coverage = spread(np.ones(len(power)))
        spectrum = spread(power) / coverage
        for _ in range(_STEPS):
            spectrum *= spread(power / along_axes(spectrum, responses).ravel()) / coverage
        steps = np.eye(len(grid), dtype=int)[np.greater(grid, 2)]
        spectrum.flat[0] = np.mean([spectrum[tuple(step)] for step in steps] or spectrum)
        return spectrum

    def _responses(self, grid: Shape) -> list[NDArray]:
        return [frequency_responses(atoms, n) for atoms, n in zip(self.atoms, grid, strict=True)]
