"""The detector of outliers that is fitted to an item, and its use on any part of that item."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays.filling import fill_missing
from ..arrays.patches import Shape
from ..kernels.blur import blur
from ..noise.model import NoiseModel
from ..noise.scaling import curve_scaling, typical_value
from ..noise.stripes import midmean
from .filling import filled
from .outliers import outliers_in

# Outliers at this strictness are beyond doubt. Where they are this common, the test is at its mildest.
_EVIDENT, _COMMON = 2.5, 0.005
_RARITY_POWER, _MOST_STRICTNESS = 0.15, 1.7
# A value is stuck if so many lone samples have it, they are this share of all that do, and it is this many
# times as common as the next values.
_FEWEST_STUCK, _LONE_SHARE, _PILE = 3, 0.05, 2
# That share rises by this multiple of the share among the values near it.
_OVER_NEAR = 8
_SHORTEST_SIDE, _FEWEST_REPEATS = 6, 8
# In σ. Past it, float32 would overflow in the tests.
_FARTHEST = 1e15


class Part(NamedTuple):
    """Planes, their corner in a space of this `extent`, its series, and any map of σ that was given."""

    planes: NDArray
    origin: Shape
    extent: Shape
    series: int | None
    sigmas: NDArray | None

    @property
    def frame_axes(self) -> list[int]:
        """Those of a camera, counted from the end: the last two that are no series."""
        shape = self.planes.shape[1:]
        axes = [at - len(shape) for at, n in enumerate(shape) if at != self.series and n >= _SHORTEST_SIDE]
        return axes[-2:]


@dataclass(frozen=True)
class OutlierDetector:
    """What makes a sample an outlier in one item.

    Attributes
    ----------
    steps
        For each channel, the typical step between neighbours. It stands in for σ where no noise is known.
    stuck
        For each channel, the values that dead or saturated pixels have.
    mosaic
        The side of a colour filter's cell, whose sites are tested apart.
    strictness
        The factor on the height that an outlier needs. The rarer they are, the likelier a false one is.
    """

    steps: tuple[float, ...]
    stuck: tuple[tuple[float, ...], ...]
    mosaic: int | None
    noise: NoiseModel | None = None
    strictness: float = _EVIDENT

    @classmethod
    def rough(cls, parts: Sequence[Part], mosaic: int | None) -> "OutlierDetector":
        """That of evident outliers, without a model of the noise. It may take single photons for them."""
        stack = np.stack([part.planes for part in parts], axis=1)
        return cls(tuple(map(_typical_step, stack)), ((),) * len(stack), mosaic)

    def for_stuck_values(self, parts: Sequence[Part]) -> "OutlierDetector":
        """One that finds only those, so that the noise can be measured without them."""
        mild = replace(self, strictness=1)
        stack = np.stack([part.planes for part in parts], axis=1)
        are_lone = np.stack([mild.find(part, is_thorough=False) for part in parts], axis=1)
        return replace(
            self, stuck=tuple(map(_stuck_values, stack, are_lone, self.steps)), strictness=math.inf
        )

    def for_all(self, noise: NoiseModel, parts: Sequence[Part]) -> "OutlierDetector":
        """The full detector."""
        evident, stuck = replace(self, noise=noise, strictness=_EVIDENT), sum(self.stuck, ())
        share = np.mean([np.mean(evident.find(part, False) & ~np.isin(part.planes, stuck)) for part in parts])
        strictness = np.clip((_COMMON / (share + 1e-9)) ** _RARITY_POWER, 1, _MOST_STRICTNESS)
        return replace(evident, strictness=float(strictness))

    def find(self, part: Part, is_thorough: bool = True) -> NDArray:
        """Where the outliers are. Missing samples are none."""
        found, is_full = np.zeros(part.planes.shape, bool), math.isfinite(self.strictness)
        for channel, (plane, mask) in enumerate(zip(part.planes, found, strict=True)):
            if not (part.frame_axes and self.steps[channel] and (is_full or self.stuck[channel])):
                continue
            scaled = self._scaled(part, channel)
            mask |= self._search(part, scaled, np.isin(plane, self.stuck[channel]), is_thorough)
            if is_full and part.series is not None and (count := plane.shape[part.series]) >= _FEWEST_REPEATS:
                # A pixel that is only a little too hot shows in the mean of a series.
                still = np.expand_dims(midmean(scaled, part.series), part.series) * (count / 1.2) ** 0.5
                mask |= self._search(part, still, np.zeros(still.shape, bool), is_thorough=False)
            mask &= ~np.isnan(plane)
        return found

    def replace_outliers(self, part: Part) -> NDArray:
        """Overwrite them with what their neighbours predict, and return where they were."""
        found = self.find(part)
        for plane, mask, step in zip(part.planes, found, self.steps, strict=True):
            if mask.any():
                centre, gaps = typical_value(plane), np.isnan(plane)
                values = fill_missing(plane - centre, gaps) if gaps.any() else plane - centre
                for frames, bad in zip(self._sites(part, values), self._sites(part, mask), strict=True):
                    shape = -1, *frames.shape[-len(part.frame_axes) :]
                    mended = filled(frames.reshape(shape), bad.reshape(shape), step)
                    frames[...] = mended.reshape(frames.shape)
                plane[mask] = values[mask] + centre
        return found

    def _search(self, part: Part, scaled: NDArray, is_stuck: NDArray, is_thorough: bool) -> NDArray:
        found = np.zeros(scaled.shape, bool)
        views = (self._sites(part, each) for each in (scaled, is_stuck, found))
        for frames, stuck, mask in zip(*views, strict=True):
            shape = -1, *frames.shape[-len(part.frame_axes) :]
            own = outliers_in(frames.reshape(shape), stuck.reshape(shape), self.strictness, is_thorough)
            mask[...] = own.reshape(mask.shape)
        return found

    def _sites(self, part: Part, plane: NDArray) -> list[NDArray]:
        """Views with the frames' axes last: one for each site of a mosaic."""
        axes, period = part.frame_axes, self.mosaic if part.frame_axes == [-2, -1] else None
        frames = np.moveaxis(plane, axes, range(-len(axes), 0))
        if not period:
            return [frames]
        return [frames[..., y::period, x::period] for y, x in np.ndindex(period, period)]

    def _scaled(self, part: Part, channel: int) -> NDArray:
        """A finite plane with noise of about 1."""
        plane, noise, step = part.planes[channel], self.noise, self.steps[channel]
        curve = noise.channel_curves(len(part.planes))[channel] if noise else None
        with np.errstate(over="ignore"):
            if noise and curve and not curve.is_silent and part.sigmas is None:
                sigma_map, place = noise.sigma_map, (part.origin, plane.shape, part.extent)
                factors = sigma_map.on_block(*place) if sigma_map else None
                scaled = curve_scaling(plane, curve, noise.rician, factors).apply(plane)
            else:
                sigmas = step if part.sigmas is None else blur(part.sigmas[channel], [3.0] * plane.ndim)
                scaled = (plane - typical_value(plane)) / np.where(sigmas, sigmas, step).astype(plane.dtype)
        # A stabiliser gives up on values far beyond its range.
        lost = np.isnan(scaled) & (plane > 0)
        scaled = np.where(lost, _FARTHEST, scaled).clip(-_FARTHEST, _FARTHEST)
        return fill_missing(scaled, gaps) if (gaps := np.isnan(scaled)).any() else scaled


def _stuck_values(planes: NDArray, is_lone: NDArray, step: float) -> tuple[float, ...]:
    values, counts = np.unique(planes[is_lone], return_counts=True)
    return tuple(
        float(value) for value in values[counts >= _FEWEST_STUCK] if _is_stuck(planes, is_lone, value, step)
    )


def _is_stuck(planes: NDArray, is_lone: NDArray, value: float, step: float) -> bool:
    """Clipped noise piles up too, but then the values near the pile are often lone as well."""
    is_same = planes == value
    is_near = (value - step < planes) & (planes < value + step) & ~is_same
    near_share = is_lone[is_near].mean() if is_near.any() else 0.0
    if is_lone[is_same].mean() < _LONE_SHARE + _OVER_NEAR * near_share:
        return False
    count = np.count_nonzero(is_same)
    below, above = planes[planes < value].max(initial=-np.inf), planes[planes > value].min(initial=np.inf)
    return all(count > _PILE * np.count_nonzero(planes == other) for other in (below, above))


def _typical_step(planes: NDArray) -> float:
    """The σ of differences between neighbours, from those that are not 0."""
    flat = planes.ravel()
    places = np.arange(0, flat.size - 1, flat.size // 2**14 | 1)
    with np.errstate(over="ignore"):
        steps = np.abs(flat[places + 1] - flat[places])
    return float(np.median(steps[steps > 0]) / 0.954) if (steps > 0).any() else 0.0
