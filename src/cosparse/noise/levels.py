"""Fit the simplest variance curve that the data supports: a constant, a line, or a free curve."""

import functools
import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from .curve import VarianceCurve
from .detail import Detail, mean_square
from .stabilise import moments, rician_outcomes
from .white import floor_sigma

#: The curves to choose from: all kinds, a line if it rises at all, or only a constant.
Form = Literal["any", "line", "constant"]

# The misfit that a line, and then a free curve, must save to be chosen.
_LINE_COST, _CURVE_COST = 7.0, 10.0
# Roughness of the flattest patches, relative to white noise.
_TEXTURED = 1.4
_DISAGREE = 0.7


class Points(NamedTuple):
    """The variance measured at several levels, and its relative error."""

    level: NDArray
    variance: NDArray
    error: NDArray


def white_curve(detail: Detail, limits: tuple[float, float], form: Form) -> tuple[VarianceCurve, bool]:
    """The curve if the noise is white, and whether even the flattest patches are too rough for that.

    `limits` are values at which samples pile up, or infinite.
    """
    points, colour = measure_points(detail)
    # Texture, too, is stronger at some levels than at others.
    is_textured = colour > _TEXTURED and np.mean(points.error < 0.3) < 0.35 and form != "line"
    curve = _choose(points, limits, "constant" if is_textured else form, least_range=3)
    if len(curve.levels) == 1 and (is_textured or not curve.is_clipped):
        curve = VarianceCurve.constant(floor_sigma(detail))
    return curve, colour > _TEXTURED


def coloured_curve(detail: Detail, limits: tuple[float, float], form: Form) -> VarianceCurve:
    """The curve if the noise is correlated; its scale is only rough.

    Either the fine or the coarse coefficients may then be mostly texture, so both must agree on the shape.
    """
    fine, coarse = (measure_points(part, coloured=True)[0] for part in (detail, detail.swapped()))
    ratio = coarse.variance / fine.variance
    ratio /= np.median(ratio)
    error = np.hypot(np.minimum(fine.error, coarse.error), _DISAGREE * np.log(ratio))
    variance = fine.variance * np.minimum(ratio, 1)
    whole = mean_square(detail.coefficients) * detail.scale**2 / np.interp(detail.level, fine.level, variance)
    points = Points(fine.level, variance * 1.3 * np.quantile(whole, 0.2), error)
    return _choose(points, limits, form, least_range=2)


def _choose(points: Points, limits: tuple[float, float], form: Form, least_range: float) -> VarianceCurve:
    """A free curve must span a factor of `least_range`."""
    low, high = limits
    if len(points.level) < 3 or form == "constant":
        return VarianceCurve((0.0,), (_fit_constant(points)[0],))
    if math.isfinite(low) and _counts_from(low, _unclipped(points, -math.inf, high)):
        low = -math.inf
    points = _unclipped(points, low, high)

    constant, line, curve = _fit_constant(points), _fit_line(points), _fit_free(points)
    saved = _misfit(points, constant) - _misfit(points, line)
    is_line = line[-1] > line[0] and (form == "line" or (saved > _LINE_COST and line[-1] > 1.25 * line[0]))
    # A free curve also fits the scene's texture, so the errors are widened before it is compared.
    rough = points._replace(error=np.hypot(points.error, 0.12))
    saved = _misfit(rough, line if is_line else constant) - _misfit(rough, curve)
    if form == "any" and saved > _CURVE_COST and curve.max() > least_range * curve.min():
        return VarianceCurve(tuple(points.level), tuple(curve), low, high)
    if is_line:
        return VarianceCurve(tuple(points.level[[0, -1]]), tuple(line[[0, -1]]), low, high)
    return VarianceCurve((0.0,), (constant[0],), low, high)


def fit_rician(detail: Detail) -> float:
    """The σ of the complex noise under a magnitude image."""
    points, _ = measure_points(detail)
    mean, variance = moments(*rician_outcomes(np.linspace(0, 8, 65)))
    ratio = points.level / np.sqrt(points.variance)
    share = np.interp(ratio, mean / np.sqrt(variance), variance)
    # Near the background the ratio hardly depends on the signal, so sampling error would look like signal.
    dark = ratio < 2.5
    if dark.any() and np.average(ratio[dark], weights=points.error[dark] ** -2) < 2.15:
        share[dark] = variance[0]
    return math.sqrt(_fit_constant(points._replace(variance=points.variance / share))[0])


def clipping_limits(samples: NDArray) -> tuple[float, float]:
    """The least and greatest value, each if far more samples have it than the next ones, else ∓∞."""

    def limit(values: NDArray) -> float:
        top = np.fmax.reduce(values)
        piled = np.count_nonzero(values == top)
        if piled < max(8, values.size / 2000):
            return math.inf
        counts = np.unique(values[values < top], return_counts=True)[1][::-1]
        # Where the next counts fall steeply too, the pile is the mode of coarsely rounded noise.
        is_clipped = len(counts) > 3 and piled > 2 * counts[0] and counts[2] > 0.2 * counts[0]
        return float(top) if is_clipped else math.inf

    return -limit(-samples), limit(samples)


def measure_points(detail: Detail, coloured: bool = False) -> tuple[Points, float]:
    """Sort the patches into bins by level, and measure the flattest of each.

    Also returns the ratio of roughness to fine variance that the noise has, which is 1 if it is white.
    """
    energy = mean_square(detail.fine)
    effective = len(energy) * detail.independence
    bins = int(np.clip(math.sqrt(effective) / 3, 1, 20))
    order = np.argsort(detail.level, kind="stable")
    level = detail.level[order]
    # Halfway between equal counts and equal widths, so that rare bright levels are measured too.
    first, last = level[[len(level) // 500, -1 - len(level) // 500]]
    place = np.arange(len(level)) / len(level) + ((level - first) / ((last - first) or 1)).clip(0, 1)
    edges = np.unique(
        np.searchsorted(level, level[np.searchsorted(place, np.arange(bins) * 2 / bins) % len(level)])
    )
    groups = [
        group[np.argsort(detail.roughness[group], kind="stable")] for group in np.split(order, edges[1:])
    ]
    groups = [group for group in groups if len(group) * detail.independence >= 4] or [order]

    def flattest(group: NDArray) -> NDArray:
        return group[: max(len(group) // 8, min(len(group) // 2 + 1, round(12 / detail.independence)))]

    tiny = 1e-30
    floors = np.array([energy[flattest(group)].mean() + tiny for group in groups])
    ratios = np.array([detail.roughness[flattest(group)[-1]] for group in groups]) / floors
    # Correlated noise is itself rough: the flattest bins tell by how much.
    colour = max(tiny, float(np.quantile(ratios, 0.25)) / 0.75)
    expected = colour if coloured else 1.0
    # Correlated coefficients are worth fewer independent ones.
    worth = detail.fine.shape[1] * detail.independence / (3 if coloured else 1)
    rows = []
    for group, floor in zip(groups, floors, strict=True):
        flat = group[: np.searchsorted(detail.roughness[group], 1.2 * expected * floor)]
        flat = max(flat, flattest(group), key=len)
        variance = energy[flat].mean() + tiny
        texture = max(0.0, detail.roughness[flat].mean() / (expected * variance) - 0.9)
        sampling_variance = 2 / (worth * len(flat))
        texture_error = min(0.5 * texture, 0.6) if coloured else min(0.5 * texture + 2 * texture**2, 10)
        error = math.sqrt(sampling_variance + 0.03**2 + texture_error**2)
        rows.append((detail.level[flat].mean(), variance * detail.scale**2, error))
    return Points(*np.array(rows).T), colour


@functools.cache
def _clipped_normal() -> tuple[NDArray, NDArray, NDArray]:
    """Centres, and the mean and variance of a unit normal around each that is clipped below at 0."""
    centre = np.linspace(-1.5, 5, 131)
    density, kept = np.exp(-(centre**2) / 2) / math.sqrt(2 * math.pi), ndtr(centre)
    mean = centre * kept + density
    return centre, mean, (centre**2 + 1) * kept + centre * density - mean**2


def _unclipped(points: Points, low: float, high: float) -> Points:
    """The levels and variances that clipping turned into `points`."""
    centre, mean, variance = _clipped_normal()
    for limit, side in ((low, 1), (high, -1)):
        if math.isfinite(limit):
            distance = side * (points.level - limit) / np.sqrt(points.variance)
            share = np.interp(distance, mean / np.sqrt(variance), variance)
            shift = np.interp(distance, mean / np.sqrt(variance), mean - centre)
            whole = points.variance / share
            error = np.hypot(points.error, 0.25 * (1 - share))
            points = Points(points.level - side * shift * np.sqrt(whole), whole, error)
    _, order = np.unique(points.level, return_index=True)
    return Points(*(column[order] for column in points))


def _counts_from(low: float, points: Points) -> bool:
    """Whether samples pile up at `low` because it stands for no photons, where the variance is zero too."""
    slope = points.variance / np.maximum(points.level - low, 1e-30 * np.ptp(points.level))
    return bool(len(slope) > 1 and np.median(slope[: max(1, len(slope) // 4)]) < 1.3 * np.median(slope))


def _weights(points: Points, fit: NDArray) -> NDArray:
    """Student's weights. Texture only ever adds variance, so points above the fit are trusted less."""
    residual = np.log(points.variance / fit) / points.error
    return 1 / (points.error**2 * (1 + residual**2 / np.where(residual > 0, 3, 10)))


def _misfit(points: Points, fit: NDArray) -> float:
    residual = np.log(points.variance / fit) / points.error
    freedom = np.where(residual > 0, 3, 10)
    return float(np.sum(freedom * np.log1p(residual**2 / freedom)))


def _fit_constant(points: Points) -> NDArray:
    weights = points.error**-2
    for _ in range(6):
        fit = np.full(len(weights), np.exp(weights @ np.log(points.variance) / weights.sum()))
        weights = _weights(points, fit)
    return fit


def _fit_line(points: Points) -> NDArray:
    place = (points.level - points.level[0]) / (np.ptp(points.level) or 1)
    design = np.stack([1 - place, place], axis=1)
    fit, weights = points.variance, points.error**-2
    for _ in range(6):
        root = np.sqrt(weights) / fit
        ends = np.linalg.lstsq(design * root[:, None], points.variance * root)[0]
        fit = design @ np.maximum(ends, points.variance.min() / 2)
        weights = _weights(points, fit)
    return fit


def _fit_free(points: Points) -> NDArray:
    """The logarithm of the variance, smoothed by penalties on its steps and bends."""
    identity = np.eye(len(points.level))
    steps, bends = np.diff(identity, axis=0), np.diff(identity, 2, axis=0)
    penalty = steps.T @ steps / 0.3**2 + bends.T @ bends / 0.1**2
    weights = points.error**-2
    for _ in range(4):
        fit = np.exp(np.linalg.solve(np.diag(weights) + penalty, weights * np.log(points.variance)))
        weights = _weights(points, fit)
    return fit
