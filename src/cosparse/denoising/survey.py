"""Traits of the data, measured once, that shape the grouped method's patches and channels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .method import Field

_SAMPLE_COUNT = 8192
# Channels after the first are matched on while they hold this share of its detail.
_STRONG_SHARE = 0.15
_MAX_STRONG = 4


@dataclass(frozen=True)
class Survey:
    """What the grouped method knows of the data besides its transforms.

    Attributes
    ----------
    basis
        Orthonormal rows that decorrelate the channels, the one with most detail first.
    strong
        How many of those are worth matching patches on.
    spacing
        The relative distance between samples along each axis.
    contrast
        The size of the data's detail, in units of the noise.
    """

    basis: NDArray
    strong: int
    spacing: tuple[float, ...]
    contrast: float

    @property
    def patch_scale(self) -> float:
        """The factor on a schedule's patch sizes: fainter detail needs more samples to be seen."""
        return float(np.clip(self.contrast, 0.2, 5) ** -0.22)

    def suits(self, planes: NDArray) -> bool:
        """Whether the planes have the channels and axes that were surveyed."""
        return (len(planes), planes.ndim - 1) == (len(self.basis), len(self.spacing))

    def decorrelate(self, planes: NDArray, count: int | None = None) -> NDArray:
        """The first `count` decorrelated channels, in a new array."""
        return _mix(self.basis[:count], planes)

    def recorrelate(self, planes: NDArray) -> NDArray:
        """The inverse of `decorrelate`."""
        return _mix(self.basis.T, planes) if len(planes) > 1 else planes


def _mix(matrix: NDArray, planes: NDArray) -> NDArray:
    if len(planes) == 1:
        return planes.copy()
    return (matrix.astype(planes.dtype) @ planes.reshape(len(planes), -1)).reshape(-1, *planes.shape[1:])


def _steps(planes: NDArray, axis: int, lag: int) -> NDArray:
    """Differences over `lag` samples along an axis, at fixed random places, for each channel."""
    space = list(planes.shape[1:])
    lag = min(lag, space[axis] - 1)
    space[axis] -= lag
    rng = np.random.default_rng(0)
    places = [rng.integers(length, size=min(_SAMPLE_COUNT, planes[0].size)) for length in space]
    flat = planes.reshape(len(planes), -1)
    before = flat[:, np.ravel_multi_index(places, planes.shape[1:])].astype(np.float64)
    places[axis] += lag
    return flat[:, np.ravel_multi_index(places, planes.shape[1:])] - before


def survey(field: Field, spacing: tuple[float, ...] | None = None) -> Survey:
    """Measure a field. `spacing` is taken as it is, if given."""
    planes = field.planes
    steps = np.concatenate([_steps(planes, axis, 4) for axis in range(planes.ndim - 1)], axis=1)
    powers, vectors = np.linalg.eigh(steps @ steps.T / (2 * steps.shape[1]))
    detail, basis = np.maximum(powers[::-1] - 1, 0), vectors.T[::-1].copy()
    strong = int(np.clip(np.count_nonzero(detail > _STRONG_SHARE * detail[0]), 1, _MAX_STRONG))
    return Survey(basis, strong, spacing or (1.0,) * (planes.ndim - 1), float(np.sqrt(detail[0])))
