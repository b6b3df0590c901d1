"""Planes in the user's units to a `Field` for a method, and its estimate back again."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..noise.white import white_sigma
from .filling import fill_missing
from .method import Field

# In units of the noise: where float32, and float64, stop resolving it after a pass's rounding errors.
_FLOAT32_RANGE, _FLOAT64_RANGE = 5e4, 1e12
_CENTRE_SAMPLES = 4096


@dataclass(frozen=True)
class Standardised:
    """The noisy channels of some planes as a field, and the way back."""

    field: Field
    channels: NDArray
    centres: NDArray
    sigmas: NDArray

    @property
    def sigma(self) -> float:
        """The noise's standard deviation in the data's units."""
        return float(self.sigmas.mean())

    def restore(self, estimate: NDArray, planes: NDArray) -> None:
        """Write an estimate of the field over the planes that it came from, except where it was filled in."""
        for index, channel in enumerate(self.channels):
            values = estimate[index].astype(np.result_type(estimate, planes), copy=False)
            values *= values.dtype.type(self.sigmas[index])
            values += values.dtype.type(self.centres[index])
            known = True if self.field.missing is None else ~self.field.missing[index]
            np.copyto(planes[channel], values, where=known)


def standardise(planes: NDArray, sigma: float | None) -> Standardised | None:
    """Centre the noisy channels, scale their noise to 1 and fill their gaps. None if no channel is noisy."""
    sigmas = white_sigma(planes)
    if sigma is not None:
        sigmas = np.where(sigmas > 0, sigma, 0)
    channels = np.flatnonzero(sigmas)
    if not len(channels):
        return None
    sigmas = sigmas[channels]
    centres = np.array([_centre(planes[channel]) for channel in channels])
    reach = max(
        max(float(np.nanmax(planes[channel])) - centre, centre - float(np.nanmin(planes[channel]))) / scale
        for channel, centre, scale in zip(channels, centres.tolist(), sigmas.tolist(), strict=True)
    )
    values = np.empty(
        (len(channels), *planes.shape[1:]), np.float32 if reach < _FLOAT32_RANGE else np.float64
    )
    exact = np.result_type(values, planes)
    with np.errstate(over="ignore"):
        for out, channel, centre, scale in zip(values, channels, centres, sigmas, strict=True):
            np.divide(planes[channel] - exact.type(centre), exact.type(scale), out=out)
    missing = ~(np.abs(values) < _FLOAT64_RANGE)
    for out, gaps in zip(values, missing, strict=True):
        if gaps.any():
            out[...] = fill_missing(out, gaps)
    return Standardised(Field(values, missing if missing.any() else None), channels, centres, sigmas)


def _centre(plane: NDArray) -> float:
    """A typical value, which the plane's dtype holds exactly."""
    present = plane[~np.isnan(plane)]
    spread = np.sort(present[:: math.ceil(len(present) / _CENTRE_SAMPLES)])
    return float(spread[len(spread) // 2])
