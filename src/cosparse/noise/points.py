"""The floors of groups of patches, and how likely they are under a fit that passes them from below.

A fit may not pass above a floor, and may pass under it as far as that floor may be texture.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .floor import Bands, Floor

#: The relative error of any model of noise.
MODEL_ERROR = 0.04
# The usual tilt, as a logarithm, that texture gives to the spectrum of a patch.
_TILT = 0.4
_MOST_BINS = 20


class Detail(NamedTuple):
    """The usable patches of one channel."""

    bands: Bands
    levels: NDArray
    places: NDArray
    is_spread: NDArray  #: Whether a patch's values are spread, unlike those around a hot pixel or in print.
    scene_variance: float
    limits: tuple[float, float]
    zero: float  #: The level that the user's 0 has here.
    is_toned: bool = (
        False  #: Whether a tone curve is to be expected, so that a free curve needs less evidence.
    )

    def divided(self, variances: NDArray) -> "Detail":
        """The patches in units of these variances, one for each."""
        bands = self.bands._replace(power=self.bands.power / variances)
        return self._replace(bands=bands, scene_variance=self.scene_variance / float(np.median(variances)))

    def floor(self, members: NDArray | slice = np.s_[:]) -> tuple[Floor, NDArray]:
        """The floor of some of the patches, and which of those it was measured on."""
        return self.bands._replace(power=self.bands.power[:, members]).floor(self.scene_variance)


class Points(NamedTuple):
    """The floors of bins or cells, their relative errors, and the chance that each is texture."""

    level: NDArray
    variance: NDArray
    error: NDArray
    doubt: NDArray
    strict_doubt: NDArray  #: The same, if the patches must also be as free of coarser detail as any others.
    has_spikes: NDArray

    @classmethod
    def of(cls, detail: Detail, groups: Sequence[NDArray]) -> "Points":
        """Noise has the same spectrum in every group, whereas texture tilts it."""
        rows = []
        for group in groups:
            floor, flat = detail.floor(group)
            strong = np.partition(detail.bands.power[0, group], len(group) // 4)[len(group) // 4]
            fine, coarse = abs(floor.excess), math.log(strong / floor.variance)
            level, is_noisy = detail.levels[group[flat]].mean(), detail.is_spread[group[flat]].mean() > 0.5
            rows.append((level, floor.variance, math.hypot(floor.error, MODEL_ERROR), is_noisy, fine, coarse))
        level, variance, error, is_noisy, *tilts = np.array(rows).T

        def doubt(tilt: NDArray, most_usual: float) -> NDArray:
            surplus = (tilt - min(np.quantile(tilt + error, 0.2), most_usual)).clip(0)
            odds = 0.5 * error / _TILT * np.exp(np.minimum((surplus / error) ** 2 / 2, 30))
            return np.where(is_noisy, odds / (1 + odds), 1).clip(max=1 - 1e-6)

        doubts = doubt(tilts[0], _TILT / 2), doubt(tilts[1], _TILT)
        return cls(
            level,
            variance,
            error,
            doubts[0],
            doubts[0] if detail.is_toned else np.maximum(*doubts),
            is_noisy == 0,
        )

    def _likelihoods(self, fit: NDArray) -> tuple[NDArray, NDArray]:
        """Of each floor being noise with the fit's variance, and of its being texture over that noise."""
        gap = np.log(self.variance / fit) / self.error
        near = (1 + gap**2 / 5) ** -3  # Student's, so that no one floor decides.
        return (1 - self.doubt) * near, self.doubt * np.where(gap > 0, 1, near)

    def weights(self, fit: NDArray) -> NDArray:
        """Those with which least squares in the logarithm improves on a fit."""
        gap = np.log(self.variance / fit) / self.error
        noise, texture = self._likelihoods(fit)
        return np.where(gap > 0, noise / (noise + texture), 1) / (self.error**2 * (1 + gap**2 / 5)) + 1e-9

    def misfit(self, fit: NDArray) -> float:
        """Twice the negative log-likelihood."""
        return float(-2 * np.log(np.add(*self._likelihoods(fit))).sum())

    def starts(self) -> list[tuple[NDArray, NDArray]]:
        """Fits and weights to start from: the likely floors, all of them, and the lowest."""
        lowest = np.full(len(self.level), np.min(self.variance * np.exp(2 * self.error)))
        return [
            (self.variance, (1 - self.doubt) / self.error**2),
            (self.variance, self.error**-2),
            (lowest, self.weights(lowest)),
        ]


def level_points(detail: Detail) -> Points:
    """Bins lie halfway between equal counts and equal widths, so that rare levels are measured too."""
    order = np.argsort(detail.levels, kind="stable")
    levels, freedom = detail.levels[order], detail.bands.freedom
    count = int(np.clip(math.sqrt(len(order) * freedom) / 10, 1, _MOST_BINS))
    first, last = levels[[len(order) // 500, -1 - len(order) // 500]]
    place = np.arange(len(order)) / len(order) + ((levels - first) / ((last - first) or 1)).clip(0, 1)
    starts = np.searchsorted(
        levels, levels[np.searchsorted(place, np.arange(count) * 2 / count) % len(order)]
    )
    groups = [group for group in np.split(order, np.unique(starts)[1:]) if len(group) * freedom >= 20]
    return Points.of(detail, groups or [order])
