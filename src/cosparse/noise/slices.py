"""Noise whose strength differs from slice to slice of a series, as it does between the bands of a spectrum.

Each slice's noise is what the other slices cannot predict: the unique variance of factor analysis.
"""

import numpy as np
from numpy.typing import NDArray

_LONGEST_RUN, _FEWEST_STEPS, _MOST_STEPS = 256, 400, 6000
_COARSE_LAG = 4
# Fewer slices that differ so may be pages with different textures.
_FEWEST_SLICES = 16
# Beyond it lie no-data values.
_FARTHEST = 1e30
# Slices are alike while their variances lie within this factor of a line in their levels, besides chance.
_ALIKE = 1.4
# The most that this line rises if the noise does not depend on the level.
_FLAT = 1.25


def slice_factors(pieces: NDArray) -> NDArray | None:
    """For pieces (count, series, *space): each slice's σ over the median one.

    None if the variance may follow the level instead. They are all 1 if the levels differ and the σ do not.
    """
    lines = np.moveaxis(np.moveaxis(pieces, 2 + int(np.argmax(pieces.shape[2:])), -1), 1, 0)
    if len(lines) < 5 or lines.shape[-1] <= _COARSE_LAG:
        return None
    lines = lines.reshape(len(lines), -1, lines.shape[-1])
    lines = lines[:, :: lines[0].size // _MOST_STEPS + 1].astype(np.float64)
    lines[~(np.abs(lines) < _FARTHEST)] = np.nan
    steps = [_steps(lines, lag) for lag in (1, _COARSE_LAG)]
    varies = steps[0].any(axis=1) & steps[1].any(axis=1)
    if min(each.shape[1] for each in steps) < _FEWEST_STEPS or varies.sum() < 5:
        return None
    fine, coarse = (_unique_variances(each[varies]) for each in steps)
    # What a slice alone shows of the scene is coarser than the noise, and must not pass for more of it.
    chance = np.exp(4 * (3 / steps[0].shape[1]) ** 0.5)
    whiteness = np.minimum(1, chance * np.quantile(coarse / fine, 0.3) * fine / coarse)
    variances = np.maximum(fine * whiteness**4, np.minimum(fine, np.median(fine * whiteness**4)))
    # The rare slice that is louder than all others may have a fine scene of its own.
    variances = np.minimum(variances, np.quantile(variances, 0.95, method="lower"))
    levels = np.nanmean(lines[varies], axis=(1, 2))
    design = np.column_stack([np.ones(len(levels)), (levels - levels.mean()) / (levels.std() or 1)])
    line = design @ np.linalg.lstsq(design / variances[:, None], np.ones(len(levels)))[0]
    expected = line if line @ design[:, 1] > 0 else np.median(variances)
    if (variances < _ALIKE * chance * expected).all() and (expected < _ALIKE * chance * variances).all():
        spread = np.ma.masked_invalid(lines[varies][:, ::3]).mean(axis=0).std()
        return np.ones(len(lines)) if np.ptp(levels) > spread and line.max() < _FLAT * line.min() else None
    if len(variances) < _FEWEST_SLICES:
        return None
    factors = np.full(len(lines), variances.min())
    factors[varies] = variances
    return np.sqrt(factors / np.median(factors))


def _steps(lines: NDArray, lag: int) -> NDArray:
    """A row of differences for each slice, at the places that are not padding. Gaps give 0."""
    steps = np.nan_to_num(lines[..., lag:] - lines[..., :-lag], copy=False).reshape(len(lines), -1)
    return steps[:, np.count_nonzero(steps, axis=0) > len(steps) // 4]


def _unique_variances(steps: NDArray) -> NDArray:
    runs = np.array_split(steps, -(-len(steps) // min(_LONGEST_RUN, steps.shape[1] // 12)))
    return np.concatenate(list(map(_factor_analysis, runs)))


def _factor_analysis(rows: NDArray) -> NDArray:
    """A row's error of prediction is its own noise, and a share of that of the rows that predict it."""
    count, scales = rows.shape[1], np.abs(rows).mean(axis=1) + 1e-300
    rows = rows / scales[:, None]
    # Places with an outlier in any row count for less.
    rows = rows / np.maximum(1, np.abs(rows).max(axis=0) / 6)
    covariance = rows @ rows.T / (count - len(rows))
    errors = variances = 1 / np.diag(np.linalg.inv(covariance + 1e-10 * np.eye(len(rows))))
    edge = (1 + (1.5 * len(rows) / count) ** 0.5) ** 2
    for _ in range(4):
        powers, patterns = np.linalg.eigh(covariance / np.sqrt(np.outer(variances, variances)))
        strong = (powers > edge) & (np.arange(len(rows)) >= len(rows) // 2)
        variances = errors * (1 - patterns[:, strong] ** 2 @ (1 - 1 / powers[strong])).clip(0.1)
    return variances * scales**2
