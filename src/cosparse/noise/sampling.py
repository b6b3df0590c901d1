"""Excerpts in a standard range, and the windows of them that hold noise."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..arrays.patches import Shape, fit_patch
from .clipping import clipping_limits
from .scaling import typical_value

# In units of the data's spread. Beyond it lie no-data values such as −3e38, whose squares would overflow.
_FARTHEST = 1e12


class Windows(NamedTuple):
    """Windows at the same random places in every channel, in the order of those places."""

    shape: Shape
    deviations: NDArray  #: The samples less their mean, of shape (channels, windows, samples).
    levels: NDArray  #: That mean.
    usable: NDArray  #: Whether a window is complete, varies, and is clear of padding and saturated regions.
    places: NDArray  #: Of shape (windows, axes), as shares of the whole array's sides.
    independence: float  #: What a window counts for, given how much they overlap.


class Repeats(NamedTuple):
    """What is known of the repeats of a scene besides their unshared part."""

    axis: int
    length: int
    means: NDArray  #: The scene, as the mean of so many, in the shape of that part.
    #: False if they differ so much, as in a diffusion scan, that their mean is the level of none.
    has_levels: bool
    limits: list[tuple[float, float]]


@dataclass(frozen=True)
class Sample:
    """Excerpts of shape (channels, excerpts, *space), as ``(value − centre) / unit``.

    Attributes
    ----------
    bounds
        Where each excerpt starts and ends, as shares of the whole array's sides: (2, excerpts, axes).
    fills
        For each channel, the values of padding, masks and saturated regions.
    repeats
        If not None, the stack holds only what these do not share.
    """

    stack: NDArray
    centres: NDArray
    units: NDArray
    bounds: NDArray
    fills: tuple[NDArray, ...] = ()
    repeats: Repeats | None = None

    @classmethod
    def of(cls, stack: NDArray, bounds: NDArray) -> "Sample":
        """Bring each channel of a stack to the standard range."""
        centres = np.array([typical_value(planes) for planes in stack])
        axes = tuple(range(1, stack.ndim))
        with np.errstate(over="ignore", invalid="ignore"):
            moved = stack - np.expand_dims(centres, axes).astype(stack.dtype)
            units = np.array([_spread(planes.ravel()) for planes in moved])
            moved /= np.expand_dims(units, axes).astype(stack.dtype)
        moved[np.abs(moved) > _FARTHEST] = np.nan
        return cls(moved, centres, units, bounds)

    def of_channels(self, channels: list[int], fills: list[NDArray]) -> "Sample":
        """Some of the channels, with their fills."""
        stack = self.stack if len(channels) == len(self.stack) else self.stack[channels]
        return Sample(stack, self.centres[channels], self.units[channels], self.bounds, tuple(fills))

    @property
    def size(self) -> int:
        """The samples in one channel."""
        return self.stack[0].size

    @functools.cached_property
    def covariance(self) -> NDArray:
        """That of the channels about a plane, since a mere slope is no scene. Outliers are drawn in."""
        stack = self.repeats.means if self.repeats else self.stack
        some, corners = cut_windows(stack, (1,) * (stack.ndim - 2), 4096)
        present = ~np.isnan(some[..., 0]).all(axis=0)
        if not present.any():
            return np.zeros((len(stack),) * 2)
        some, plane = (
            np.nan_to_num(some[:, present, 0]).astype(np.float64),
            self._places(corners, 0.5)[present],
        )
        plane = plane if len(plane) > 16 * stack.ndim else plane[:, :0]  # It would fit the noise of a few.
        some = some.clip(*np.quantile(some, [0.005, 0.995], axis=1, keepdims=True)).T
        design = np.column_stack([np.ones(len(plane)), plane])
        rest = some - design @ np.linalg.lstsq(design, some)[0]
        return rest.T @ rest / len(rest)

    def _places(self, corners: tuple[NDArray, ...], offset: NDArray | float) -> NDArray:
        start, end = self.bounds[:, corners[0]]
        return start + (end - start) * (np.transpose(corners[1:]) + offset) / self.stack.shape[2:]

    @functools.cached_property
    def limits(self) -> list[tuple[float, float]]:
        """Where each channel was clipped."""
        return (
            self.repeats.limits
            if self.repeats
            else [clipping_limits(planes.ravel()) for planes in self.stack]
        )

    def steps(self, lag: int) -> NDArray:
        """The mean size of the differences over `lag` samples along each axis, outliers drawn in."""
        sizes = []
        for axis, length in enumerate(self.stack.shape[2:]):
            line = tuple(min(length, lag + 1) if other == axis else 1 for other in range(self.stack.ndim - 2))
            values = cut_windows(self.stack[:: len(self.stack) // 4 + 1], line, 1500)[0]
            steps = np.nan_to_num(np.abs(values[..., -1] - values[..., 0]))
            sizes.append(steps.clip(max=np.quantile(steps, 0.95)).mean())
        return np.array(sizes, float)

    @functools.cached_property
    def spacing(self) -> list[float]:
        """Relative distances between samples, such that the data changes alike along every axis."""
        steps = self.steps(1)
        return (steps / (steps.mean() or 1) + 0.1).round(1).tolist()

    def windows(self, size: int, count: int, follows_data: bool = False) -> Windows:
        """Up to `count` of about `size` samples, in which a few gaps are filled with the mean.

        They are cubes, unless they are to follow the data and be longest where it changes least.
        """
        space = [
            1 if self.repeats and axis == self.repeats.axis else n
            for axis, n in enumerate(self.stack.shape[2:])
        ]
        shape = fit_patch(tuple(space), size, self.spacing if follows_data else None)
        values, corners = cut_windows(self.stack, shape, count)
        averaging = np.full(values.shape[2], 1 / values.shape[2], values.dtype)
        if (gaps := np.isnan(values)).any():
            share = gaps @ averaging
            means = np.nan_to_num(values) @ averaging / np.where(share < 0.06, 1 - share, np.nan)
            values = np.where(gaps, means[..., None], values)
        levels = (cut_windows(self.repeats.means, shape, count)[0] if self.repeats else values) @ averaging
        usable = ~np.isnan(levels)
        for channel, fills in enumerate(self.fills):
            if fills.size:
                usable[channel] &= np.isin(values[channel], fills) @ averaging < 0.1
        values -= values[..., :1].copy()  # Exactly 0 where the window is constant.
        values -= values.mean(axis=2, keepdims=True)
        usable &= values.any(axis=2)
        values[~usable] = levels[~usable] = 0
        places = self._places(corners, np.divide(shape, 2))
        # Sliding windows tell about 1.5 times as much as windows side by side.
        independence = 1 / (1 + values[0].size / self.size / 1.5)
        return Windows(shape, values, levels.astype(np.float64), usable, places, independence)


def cut_windows(stack: NDArray, shape: Shape, count: int) -> tuple[NDArray, tuple[NDArray, ...]]:
    """Different windows as (channels, windows, samples), and their excerpts and corners."""
    views = sliding_window_view(stack, shape, axis=tuple(range(2, stack.ndim)))
    positions = views.shape[1 : stack.ndim]
    count = min(count, math.prod(positions))
    chosen = np.sort(np.random.default_rng(0).choice(math.prod(positions), count, replace=False))
    corners = np.unravel_index(chosen, positions)
    return np.stack([channel[corners].reshape(count, -1) for channel in views]), corners


def _spread(deviations: NDArray) -> float:
    """A low quantile of the sizes that are not 0, so that even many no-data values do not count."""
    for some in (deviations[:: len(deviations) // 4096 | 1], deviations):
        if (sizes := np.abs(some[np.isfinite(some) & (some != 0)])).size:
            return float(np.quantile(sizes, 0.1, method="lower"))
    return 1.0
