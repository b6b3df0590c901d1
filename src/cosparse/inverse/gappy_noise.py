"""The noise of data with scattered gaps, which leave the estimator no whole patches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter, uniform_filter

from ..arrays.layout import Region, result_dtype
from ..noise.curve import VarianceCurve
from ..noise.model import NoiseModel
from ..pipeline.excerpts import Excerpt
from ..pipeline.measuring import measure_noise
from ..pipeline.options import Options
from ..pipeline.source import Source

# A gap takes its noise from a sample within this distance, and has so many tries to find one.
_REACH, _TRIES = 3, 12
# Up to this share, gaps do not disturb the estimator.
_FEW_GAPS = 0.06
_FEWEST_PAIRS = 200


def measure_between_gaps(
    options: Options, source: Source, item: tuple[int, ...], raw: Sequence[Excerpt]
) -> tuple[NoiseModel, list[Excerpt]]:
    """The noise of an item with these excerpts, and the excerpts in which it was measured.

    Many gaps are first filled with noise like that around them. That shows only how the noise varies, so its
    strength is then the variogram's.
    """
    stack = np.stack([each.planes for each in raw], axis=1)
    if not has_many_gaps(stack):
        return measure_noise(options, source, item)[:2]
    noise, excerpts = measure_noise(replace(options, missing=None), _Completed(options, source), item)[:2]
    if options.sigma is not None or isinstance(options.noise, NoiseModel):
        return noise, excerpts
    curves = tuple(map(_levelled, noise.channel_curves(len(stack)), stack))
    sigma = math.sqrt(
        np.mean([curve(np.nanmedian(planes)) for curve, planes in zip(curves, stack, strict=True)])
    )
    return replace(noise, sigma=sigma, curves=curves, spectrum=None, mixing=None, processed=False), excerpts


def has_many_gaps(stack: NDArray) -> bool:
    """Whether gaps beside known samples are too common, in excerpts (channels, excerpts, *space)."""
    if not (gaps := np.isnan(stack)).any():
        return False
    is_near = maximum_filter(~gaps, 3, axes=range(2, stack.ndim))
    return bool(gaps[is_near].mean() > _FEW_GAPS)


def _levelled(curve: VarianceCurve, planes: NDArray) -> VarianceCurve:
    """With the variance that the variogram has at a distance of 0."""
    near, far = variogram(planes)
    variance, typical = max(0.0, min(near**2, 2 * near**2 - far**2)), float(curve(np.nanmedian(planes)))
    return curve.scaled(variance / typical) if typical else VarianceCurve.constant(math.sqrt(variance))


@dataclass(frozen=True)
class _Completed:
    options: Options
    source: Source

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    @property
    def dtype(self) -> np.dtype:
        return self.source.dtype

    def read(self, regions: Sequence[Region]) -> list[NDArray]:
        return list(map(self._completed, map(self.options.masked, regions, self.source.read(regions))))

    def _completed(self, values: NDArray) -> NDArray:
        layout, first = self.options.layout, (0,) * len(self.options.layout.batch_axes)
        if not np.isnan(planes := layout.planes(values, first)).any():
            return values
        out = np.empty(values.shape, result_dtype(values.dtype))
        layout.put(out, np.stack(list(map(completed, planes))), first)
        return out


def completed(plane: NDArray) -> NDArray:
    """Give each gap the mean of its neighbours, plus a nearby sample's deviation from such a mean."""
    known, size = ~np.isnan(plane), 3**plane.ndim
    values = np.where(known, plane, 0).astype(float)
    counts = np.rint(size * uniform_filter(known.astype(float), 3, mode="constant")) - known
    means = (size * uniform_filter(values, 3, mode="constant") - values) / np.where(counts, counts, np.nan)
    # Scaled to the σ of a sample, without that of the mean.
    deviations = (plane - means) / np.sqrt(1 + 1 / counts.clip(1))
    result, rng = plane.copy(), np.random.default_rng(0)
    for _ in range(_TRIES):
        gaps = np.nonzero(np.isnan(result) & (counts > 0))
        donors = tuple(
            (at + rng.integers(-_REACH, _REACH + 1, len(at))).clip(0, n - 1)
            for at, n in zip(gaps, plane.shape, strict=True)
        )
        result[gaps] = means[gaps] + deviations[donors]
    return result


def variogram(planes: NDArray) -> tuple[float, float]:
    """The σ that the differences between neighbours in a stack of planes suggest, and that two samples apart.

    Both are 0 if too few pairs are known.
    """
    spreads = []
    for lag in (1, 2):
        lines = (np.moveaxis(planes, axis, 0) for axis in range(1, planes.ndim))
        sizes = np.abs(np.concatenate([(each[lag:] - each[:-lag]).ravel() for each in lines]))
        if len(sizes := sizes[~np.isnan(sizes)]) < _FEWEST_PAIRS:
            return 0.0, 0.0
        # The mean of the middle half, since the median of whole numbers moves in steps. It is 0.98 σ.
        # The lowest third, at 0.3 σ, is far less where a pattern of few levels is all there is.
        sizes.sort()
        middle, lowest = sizes[len(sizes) // 4 : 3 * len(sizes) // 4], sizes[: len(sizes) // 3]
        spreads.append(float(min(middle.mean(dtype=float) / 0.98, 2 * lowest.mean(dtype=float) / 0.3)))
    return spreads[0], spreads[1]
