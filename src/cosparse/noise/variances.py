"""How the variance depends on the level and on the position: the simplest form that the floors support.

The patches are sorted into bins by level, or into cells by position, and each has a floor.
"""

import functools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape
from .clipping import kept_shares, unclipped
from .curve import VarianceCurve
from .points import MODEL_ERROR, Detail, Points, level_points
from .sigma_map import SigmaMap

#: The curves to choose from: all kinds, a line if it rises at all, only a constant, or only speckle.
Form = Literal["any", "line", "constant", "speckle"]

# The misfit, which is about χ², that a line must save, and then a free curve or a map; and their least range.
_LINE_COST, _FREE_COST = 6.0, 16.0
_LINE_RANGE, _FREE_RANGE = 1.25, 2.0
# A free form's usual step and bend, in the logarithm of the variance from one bin or cell to the next.
_STEP, _BEND = 0.6, 0.3
# The misfit that a parabola must save over speckle, which has no noise at a level of 0.
_OFFSET_COST = 3.0
_MOST_CELLS = 128


class Variances(NamedTuple):
    """A curve for each channel, and a map for all."""

    curves: list[VarianceCurve]
    sigma_map: SigmaMap | None = None

    def at(self, channel: int, levels: NDArray, places: NDArray) -> NDArray:
        """The variance of one channel's noise, as clipping leaves it. A line's is kept from reaching 0."""
        curve = self.curves[channel]
        variances = np.maximum(curve(levels), curve.least_variance)
        if self.sigma_map:
            variances *= self.sigma_map.at(places) ** 2
        return variances * kept_shares(levels, variances**0.5, curve) if curve.is_clipped else variances

    def scaled(self, factors: Sequence[float]) -> "Variances":
        """With each channel's variance multiplied by its factor."""
        return self._replace(
            curves=[c.scaled(factor) for c, factor in zip(self.curves, factors, strict=True)]
        )


def fit_variances(details: Sequence[Detail], form: Form, extent: Shape | None) -> Variances:
    """Curves and, given the array's `extent`, a map. Their common scale is only rough."""

    def curves_beside(sigma_map: SigmaMap | None) -> Variances:
        rest = [each.divided(sigma_map.at(each.places) ** 2) for each in details] if sigma_map else details
        return Variances([fit_curve(each, form, len(rest)) for each in rest], sigma_map)

    def relative(fit: Variances) -> list[Detail]:
        return [each.divided(fit.at(c, each.levels, each.places)) for c, each in enumerate(details)]

    def agreement(fit: Variances) -> float:
        """How many patches have the power that the fit expects."""
        return sum(np.exp(-8 * np.log(each.bands.power.mean(axis=0)) ** 2).sum() for each in relative(fit))

    by_level = curves_beside(None)
    if extent is None or form == "speckle" or not (first := fit_map(relative(by_level), extent)):
        return by_level
    # Bright parts lie in some places, so what the curves have explained may belong to the map.
    flat = Variances([fit_curve(each, "constant") for each in details])
    return max(map(curves_beside, (fit_map(relative(flat), extent), first)), key=agreement)


def fit_curve(detail: Detail, form: Form, channels: int = 1) -> VarianceCurve:
    """A constant, a line, a parabola, speckle or a free curve, for one of so many `channels`."""
    if form == "speckle":
        squares = np.square(detail.levels - detail.zero) + 1e-30
        return _speckle_curve(detail, detail.divided(squares).floor()[0].variance)
    if form == "constant" or len((points := level_points(detail)).level) < 3:
        return VarianceCurve((0.0,), (detail.floor()[0].variance,))
    level, variance, error, limits = unclipped(points.level, points.variance, detail.limits)
    points = points._replace(level=level, variance=variance, error=np.hypot(points.error, error))
    points = Points(*(column[np.unique(level, return_index=True)[1]] for column in points))

    levels, squares = points.level, (points.level - detail.zero).clip(0) ** 2
    constant, line = fit_constant(points), _fit_line(points, levels)
    fits = [(0.0, constant, [0])]
    if line[-1] > line[0] * (1 if form == "line" else _LINE_RANGE):
        cost = _LINE_COST + 2 * math.log(max(1, channels / 4))  # Of many, some would seem to rise by chance.
        fits.append((-math.inf if form == "line" else cost, line, [0, -1]))
    if form == "any":
        everywhere, parabola = list(range(len(levels))), _fit_line(points, squares)
        fits += [(_FREE_COST, parabola, everywhere)] * bool(parabola[-1] > _FREE_RANGE * parabola[0])
    _, fit, knots = min(fits, key=lambda each: each[0] + points.misfit(each[1]))
    if len(knots) == 2:  # Then lone spikes are photons too, and they tell the gain best.
        fit = _fit_line(points._replace(doubt=np.where(points.has_spikes, 0.5, points.doubt)), levels)
    if form == "any" and (free := _fit_free(points, np.arange(len(levels)), (len(levels),), fit)) is not None:
        fit, knots = free, everywhere
    elif len(knots) > 2 and (relative := _proportional(detail, points, fit)):
        return _speckle_curve(detail, relative)
    elif len(knots) > 2:  # Such noise reaches far above its level, and its stabiliser needs the curve there.
        beyond = np.geomspace(1.3, 1.5 + 6 * math.sqrt(min(fit[-1] / squares[-1], 1)), 8)
        levels = np.append(levels, detail.zero + (levels[-1] - detail.zero) * beyond)
        return VarianceCurve(tuple(levels), (*fit, *fit[-1] * beyond**2), *limits)
    return VarianceCurve(tuple(levels[knots]), tuple(fit[knots]), *limits)


def _proportional(detail: Detail, points: Points, parabola: NDArray) -> float | None:
    """The variance over the squared level, if that is as constant as a parabola lets the points be."""
    if detail.is_toned or min(detail.levels.min(), points.level[0]) <= detail.zero:
        return None
    squares = (points.level - detail.zero) ** 2
    relative = fit_constant(points._replace(variance=points.variance / squares))
    is_as_good = points.misfit(relative * squares) < points.misfit(parabola) + _OFFSET_COST
    return float(relative[0]) if is_as_good else None


def _speckle_curve(detail: Detail, relative_variance: float) -> VarianceCurve:
    """The kind is not known here. Clipped speckle keeps its clipped mean, so it needs no limits."""
    level = float(detail.levels.mean())
    variance = relative_variance * (level - detail.zero) ** 2
    return VarianceCurve((detail.zero, level), (0.0, variance), speckle="intensity")


def fit_map(details: Sequence[Detail], extent: Shape) -> SigmaMap | None:
    """A map with a median of 1 for channels in units of their noise, unless it would explain little."""
    pooled = details[0]._replace(
        bands=details[0].bands._replace(power=np.hstack([each.bands.power for each in details])),
        levels=np.concatenate([each.levels for each in details]),
        places=np.concatenate([each.places for each in details]),
        is_spread=np.concatenate([each.is_spread for each in details]),
    )
    most = min(_MOST_CELLS, len(pooled.levels) * pooled.bands.freedom / 100)
    cells = np.clip(np.array(extent) // 10, 1, 8)
    while cells.prod() > max(most, 1):
        cells[np.argmax(cells)] -= 1
    labels = np.ravel_multi_index(tuple((pooled.places * cells).astype(int).T), cells, mode="clip")
    order = np.argsort(labels, kind="stable")
    filled, starts = np.unique(labels[order], return_index=True)
    if len(filled) < 4:
        return None
    points = Points.of(pooled, groups := np.split(order, starts[1:]))
    if (free := _fit_free(points, filled, tuple(cells), fit_constant(points))) is None:
        return None
    # A cell's floor lies where its noise is weakest, so it is measured again with that slope divided out.
    rough = SigmaMap(np.sqrt(free).reshape(cells), extent)
    again = Points.of(pooled.divided(rough.at(pooled.places) ** 2), groups)
    again = again._replace(variance=again.variance * free[filled])
    free = free if (finer := _fit_free(again, filled, tuple(cells), fit_constant(again))) is None else finer
    return SigmaMap(np.sqrt(free / np.median(free[labels])).reshape(cells), extent)


def fit_constant(points: Points) -> NDArray:
    """The same variance at every point."""
    return _fit_line(points, np.zeros(len(points.level)))


def _fit_line(points: Points, along: NDArray) -> NDArray:
    """Variances that are linear in the rising values `along`."""
    place = (along - along[0]) / (np.ptp(along) or 1)
    design, fits = np.stack([1 - place, place], axis=1), []
    for fit, weights in points.starts():
        for _ in range(6):
            scaled = design.T * (weights / fit**2)
            normal = scaled @ design
            ends = np.linalg.solve(
                normal + np.diag(1e-9 * np.diag(normal) + 1e-300), scaled @ points.variance
            )
            fit = design @ np.maximum(ends, points.variance.min() / 2)
            weights = points.weights(fit)
        fits.append(fit)
    return min(fits, key=points.misfit)


def _fit_free(points: Points, filled: NDArray, cells: Shape, simple: NDArray) -> NDArray | None:
    """Smooth variances for a grid of which the points are the `filled` cells, if they beat a simple fit."""
    # A free form would also follow the scene's grain, so the errors are widened.
    points = points._replace(error=np.hypot(points.error, 2 * MODEL_ERROR), doubt=points.strict_doubt)
    penalty = _roughness(cells)
    weights, logarithms = np.zeros((2, len(penalty)))
    weights[filled], logarithms[filled] = points.starts()[0][1], np.log(points.variance)
    for _ in range(5):
        fit = np.exp(solved := np.linalg.solve(np.diag(weights) + penalty, weights * logarithms))
        weights[filled] = points.weights(fit[filled])
    saved = points.misfit(simple) - points.misfit(fit[filled]) - solved @ penalty @ solved
    return fit if saved > _FREE_COST and fit[filled].max() > _FREE_RANGE * fit[filled].min() else None


@functools.lru_cache(maxsize=64)
def _roughness(cells: Shape) -> NDArray:
    """The quadratic form that sums the squares of a grid's steps and bends, each over its usual size."""
    identity = np.eye(size := math.prod(cells))
    penalty = np.zeros_like(identity)
    for axis in range(len(cells)):
        for order, usual in ((1, _STEP), (2, _BEND)):
            differences = np.diff(identity.reshape(*cells, size), order, axis).reshape(-1, size)
            penalty += differences.T @ differences / usual**2 / len(cells)
    return penalty
