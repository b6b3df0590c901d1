"""The model of noise that is white in space: the floor, as far as it can be trusted."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape
from .channels import shared_noise
from .curve import VarianceCurve
from .floor import EQUAL, Floor, line_floor
from .patches import PATCH_COUNT, SMALL, Patches
from .variances import Form, Variances, fit_variances

# With fewer photons, the quietest patches are merely those whose photons happened to be faint.
_FEWEST_PHOTONS = 12


class WhiteFit(NamedTuple):
    """White noise, and each channel's floor in the units in which its curve was fitted."""

    variances: Variances
    floors: list[Floor]
    mixing: NDArray | None = None

    def scaled(self, shares: list[float]) -> "WhiteFit":
        """With this share of each channel's variance."""
        return self._replace(variances=self.variances.scaled(shares))


def fit_white(patches: Patches, form: Form, extent: Shape | None, is_wary: bool) -> WhiteFit:
    """If `is_wary`, as much of the floor as may be texture is left out."""
    fit, size = _upper_bound(patches, form, extent), math.prod(patches.windows.shape)
    if size > 6 and (small := Patches.of(patches.sample, min(SMALL, size // 2), PATCH_COUNT // 2)):
        floors = _floors_under(small, fit.variances)
        ratio = np.median([floor.variance * math.exp(floor.error) for floor in floors])
        trust, its_trust = (np.median([floor.trust for floor in each]) for each in (fit.floors, floors))
        # Small patches of photon noise are lower by chance, so they count only where they prevent harm.
        rises = any(floor.rise for floor in fit.floors)
        if ratio < (0.5 if rises else 1 / EQUAL) or its_trust * min(ratio, 1) > EQUAL * trust:
            patches, fit = small, _upper_bound(small, form, extent)
        elif not rises and ratio < 1 and min(floor.flat_share for floor in floors) > 0.25:
            fit = fit.scaled([float(ratio)] * len(floors))
    if not is_wary:
        return fit
    if shared := shared_noise(patches, fit.variances):
        shares, floor, mixing = shared
        return WhiteFit(fit.variances.scaled(shares), [floor], mixing)
    # Channels bear each other out, unless one is clearly more textured.
    pooled = Floor(*np.mean(fit.floors, axis=0))
    pooled = pooled._replace(error=pooled.error / min(len(fit.floors), 4) ** 0.5)
    return fit.scaled(
        [
            min(own.trust, pooled.trust) if own.excess > pooled.excess + 2 * own.error else pooled.trust
            for own in fit.floors
        ]
    )


def _upper_bound(patches: Patches, form: Form, extent: Shape | None) -> WhiteFit:
    fit, sample = fit_variances(patches.details, form, extent), patches.sample
    floors = _floors_under(patches, fit)
    fit = fit.scaled([floor.variance for floor in floors])
    for channel, detail in enumerate(patches.details):
        lines = line_floor(sample, channel) if detail.is_spread.mean() > 0.5 and not sample.repeats else None
        if lines and EQUAL * lines.bound < fit.at(channel, detail.levels, detail.places).min():
            floors[channel], fit.curves[channel] = lines, VarianceCurve((0.0,), (lines.variance,))
    return WhiteFit(fit, floors)


def _floors_under(patches: Patches, fit: Variances) -> list[Floor]:
    """Each channel's floor, in units of the variance that the fit gives to each patch."""
    floors, size = [], math.prod(patches.windows.shape)
    for channel, detail in enumerate(patches.details):
        variances, curve = fit.at(channel, detail.levels, detail.places), fit.curves[channel]
        clipped = np.zeros(len(variances))
        if curve.is_clipped:
            values = (
                patches.windows.deviations[channel, patches.windows.usable[channel]] + detail.levels[:, None]
            )
            near = 0.01 * np.sqrt(variances)[:, None]
            clipped = np.mean((values < curve.low + near) | (values > curve.high - near), axis=1)
        # Each margin is 1 where it is just enough: few samples are clipped, or photons are many.
        photons = size * variances / curve.gain**2 / _FEWEST_PHOTONS if curve.gain else 1
        margins = np.minimum(np.minimum((1 - clipped) / 0.95, photons), 1)
        chosen = margins >= np.quantile(margins, 0.8)
        floor, flat = detail.divided(variances).floor(chosen)
        is_patterned = len(curve.levels) == 1 and detail.is_spread[chosen][flat].mean() < 0.5
        if is_patterned and not _are_photons(patches.sample.stack[channel]):
            # Spikes or two values are a scene, however flat its spectrum.
            floor = floor._replace(fineness=1.0)
        low, high = np.quantile(curve(detail.levels[chosen]), [0.05, 0.95])
        floors.append(floor._replace(rise=math.log(high / low) if curve.gain and low else 0.0))
    return floors


def _are_photons(planes: NDArray) -> bool:
    """Whether the lowest three values are a step apart and about as frequent as 0, 1 and 2 photons are."""
    values, counts = np.unique(planes[~np.isnan(planes)], return_counts=True)
    if len(values) < 3 or not math.isclose(values[1] - values[0], values[2] - values[1], rel_tol=0.01):
        return False
    # This ratio is 1 at any one rate, and more where rates vary.
    return bool(2 * counts[0] / counts[1] * counts[2] / counts[1] > 0.5)
