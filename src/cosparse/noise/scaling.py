"""Bring the noise of one plane to variance 1, whatever its level and position, and go back."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..arrays.filling import fill_missing
from .curve import VarianceCurve
from .stabilise import Stabiliser, curve_stabiliser, rician_stabiliser

# The side of the box, applied twice, that tells a map's trend from its scatter, and the data's shading.
_TREND_SIDE, _SHADING_SIDE = 3, 13
# The samples in the box over which the mean of photon counts is kept.
_MEAN_SAMPLES = 21**2


class Scaling(Protocol):
    """A pair of maps. `undo` may overwrite its argument."""

    def apply(self, plane: NDArray) -> NDArray:
        """A new plane with noise of variance 1, and NaN where samples are to be left alone."""

    def undo(self, estimate: NDArray) -> NDArray:
        """An estimate of that plane without its noise, in the original units."""


class Linear(NamedTuple):
    """For noise that does not depend on the level."""

    centre: float | NDArray
    sigma: float | NDArray

    def apply(self, plane: NDArray) -> NDArray:
        with np.errstate(over="ignore"):
            values = plane - self.centre
            values /= self.sigma
        return values

    def undo(self, estimate: NDArray) -> NDArray:
        estimate *= self.sigma
        estimate += self.centre
        return estimate


class Stabilised(NamedTuple):
    """For noise that depends on the level, in multiples of `unit`."""

    table: Stabiliser
    unit: float | NDArray = 1.0

    def apply(self, plane: NDArray) -> NDArray:
        with np.errstate(over="ignore"):
            return self.table.forward(plane / self.unit)

    def undo(self, estimate: NDArray) -> NDArray:
        return self.table.inverse(estimate) * self.unit


class Counted(NamedTuple):
    """For photon noise. A few photons are so skewed that a denoiser shifts their mean, which is put back."""

    table: Stabiliser
    curve: VarianceCurve
    noisy: NDArray

    def apply(self, plane: NDArray) -> NDArray:
        return self.table.forward(plane)

    def undo(self, estimate: NDArray) -> NDArray:
        levels = self.table.inverse(estimate)
        residual = self.noisy - levels
        ignored = np.isnan(residual)
        for limit in (self.curve.low, self.curve.high):
            if np.isfinite(limit):
                ignored |= np.abs(levels - limit) < 2.5 * float(self.curve(limit)) ** 0.5
        # No-data values and hot pixels are not counts.
        ignored |= np.abs(residual) > 30 * (self.curve.gain + max(self.curve.variances) ** 0.5)
        residual[ignored] = 0
        levels += _smooth(residual, round(_MEAN_SAMPLES ** (1 / residual.ndim)) | 1)
        return levels.clip(self.curve.low, self.curve.high, out=levels)


def _smooth(values: NDArray, side: int) -> NDArray:
    from scipy.ndimage import uniform_filter

    result = uniform_filter(values, side)
    return uniform_filter(result, side, output=result)


def curve_scaling(plane: NDArray, curve: VarianceCurve, rician: bool, photons: bool) -> Scaling:
    """The scaling for a plane whose noise follows `curve`."""
    sigma = curve.variances[0] ** 0.5
    if rician:
        return Stabilised(rician_stabiliser(), sigma)
    if photons and curve.gain > 0:
        return Counted(curve_stabiliser(curve, photons), curve, plane)
    if len(curve.levels) > 1 or curve.is_clipped:
        return Stabilised(curve_stabiliser(curve, photons))
    return Linear(typical_value(plane), sigma)


def map_scaling(plane: NDArray, sigmas: NDArray, rician: bool) -> tuple[Scaling, NDArray]:
    """The scaling for a map of σ, and the plane to apply it to.

    Dividing by a ragged map would print it on the signal. So the divisor is the map's trend, and samples
    that are noisier than the trend are first drawn towards their neighbours until they match it.
    """
    known = ~np.isnan(plane) & (sigmas > 0)
    if not known.any():
        return Linear(0.0, 1.0), np.full_like(plane, np.nan)
    unit, centre = typical_value(sigmas[known]), typical_value(plane)
    relative = fill_missing(sigmas / unit, ~known).clip(1e-4, 1e4).astype(np.float64)
    values = fill_missing((plane - centre) / np.float64(unit), ~known)
    trend = np.exp(_smooth(np.log(relative), _TREND_SIDE))
    weights = relative**-2

    def local_mean(side: int) -> NDArray:
        return _smooth(weights * values, side) / _smooth(weights, side)

    neighbours = local_mean(_TREND_SIDE)
    values += (1 - np.minimum(1, trend / relative)) * (neighbours - values)
    calmed = np.where(known, centre + unit * values, np.nan).astype(plane.dtype)
    divisor = (unit * trend).astype(plane.dtype)
    if rician:
        return Stabilised(rician_stabiliser(), divisor), calmed
    return Linear((centre + unit * local_mean(_SHADING_SIDE)).astype(plane.dtype), divisor), calmed


def typical_value(plane: NDArray) -> float:
    """The median of some of the samples that are not NaN, which the plane's dtype holds exactly."""
    flat = plane.reshape(-1)
    some = flat[:: len(flat) // 4096 | 1]
    if np.isnan(some).all():
        some = flat
    present = np.sort(some[~np.isnan(some)])
    return float(present[len(present) // 2]) if len(present) else 0.0
