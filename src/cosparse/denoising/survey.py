"""Traits of the data, measured once, that shape the grouped method's patches and channels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..operators import dct_operator
from ..patches import sample_patches
from .method import Field
from .pilot import PATCH_SIZE, THRESHOLD

_SAMPLE_COUNT = 8192
# Channels after the first are matched on while they hold this share of its detail.
_STRONG_SHARE = 0.02
_MAX_STRONG = 4
_SIGNAL_PATCHES = (32, 64, 128)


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
    patch_scale
        The factor on a schedule's patch sizes.
    """

    basis: NDArray
    strong: int
    spacing: tuple[float, ...]
    patch_scale: float

    def suits(self, planes: NDArray) -> bool:
        """Whether the planes have the channels and axes that were surveyed."""
        return (len(planes), planes.ndim - 1) == (len(self.basis), len(self.spacing))

    def decorrelate(self, planes: NDArray, count: int | None = None) -> NDArray:
        """The first `count` decorrelated channels, in a new array."""
        return _mix(self.basis[:count], planes) if len(planes) > 1 else planes.copy()

    def recorrelate(self, planes: NDArray) -> NDArray:
        """The inverse of `decorrelate`."""
        return _mix(self.basis.T, planes) if len(planes) > 1 else planes


def survey(field: Field, spacing: tuple[float, ...] | None = None) -> Survey:
    """Measure a field. `spacing` is taken as it is, if given."""
    planes, rng = field.planes, np.random.default_rng(0)
    axes = range(planes.ndim - 1)
    steps = np.concatenate([_steps(planes, axis, 4, rng) for axis in axes], axis=1)
    powers, vectors = np.linalg.eigh(steps @ steps.T / steps.shape[1])
    detail, basis = np.maximum(powers[::-1] - 1, 0), vectors.T[::-1].copy()
    strong = int(np.clip(np.count_nonzero(detail > _STRONG_SHARE * detail[0]), 1, _MAX_STRONG))
    if len(axes) == 1:
        return Survey(basis, strong, (1.0,), _sparsest_length(_mix(basis[:1], planes), rng) / PATCH_SIZE)
    spacing = spacing or _apparent_spacing([basis[0] @ _steps(planes, axis, 1, rng) for axis in axes])
    # Fainter detail needs more samples to be seen, and so does detail that is spread over more axes.
    scale = np.clip(detail[0], 0.04, 3e4) ** -0.11 * (1.2 if len(axes) > 2 else 1)
    return Survey(basis, strong, spacing, float(scale))


def _mix(matrix: NDArray, planes: NDArray) -> NDArray:
    return (matrix.astype(planes.dtype) @ planes.reshape(len(planes), -1)).reshape(-1, *planes.shape[1:])


def _steps(planes: NDArray, axis: int, lag: int, rng: np.random.Generator) -> NDArray:
    """Each channel's differences over `lag` samples along an axis, at random places, with noise of 1."""
    space = planes.shape[1:]
    lag = min(lag, space[axis] - 1)
    count = min(_SAMPLE_COUNT, planes[0].size)
    places = [rng.integers(length - lag * (index == axis), size=count) for index, length in enumerate(space)]
    flat = planes.reshape(len(planes), -1)
    before = flat[:, np.ravel_multi_index(places, space)].astype(np.float64)
    places[axis] += lag
    return (flat[:, np.ravel_multi_index(places, space)] - before) / np.sqrt(2)


def _apparent_spacing(steps: list[NDArray]) -> tuple[float, ...]:
    """An axis is as coarse as the data changes along it. Small differences are ignored."""
    # The cap keeps hot pixels and a few strong edges from deciding.
    cap = 100 * (1 + max(np.median(along**2) for along in steps))
    roughness = np.log([max(np.minimum(along**2, cap).mean() - 1, 0) + 0.05 for along in steps])
    excess = roughness - np.median(roughness)
    return tuple(np.exp(0.8 * (excess - excess.clip(-0.35, 0.35))).tolist())


def _sparsest_length(signal: NDArray, rng: np.random.Generator) -> int:
    """The patch length at which the DCT thresholds a signal best: short for steps, long for tones."""
    longest = _SIGNAL_PATCHES[-1]
    if signal.size < 16 * longest:
        return _SIGNAL_PATCHES[0]
    stretches = sample_patches(signal, (longest,), 512, rng)

    def cost(length: int) -> float:
        codes = stretches.reshape(-1, length) @ dct_operator(length).T
        codes[:, 0] = THRESHOLD  # The mean is always kept.
        return np.minimum(codes**2, THRESHOLD**2).sum()

    return min(_SIGNAL_PATCHES, key=cost)
