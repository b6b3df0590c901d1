"""What a denoiser removed, measured without the truth."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .arrays.labels import matched_pair
from .arrays.layout import BatchAxes, ChannelAxis
from .choices import NoiseKind
from .noise.model import NoiseModel
from .noise.residual import Residual
from .pipeline.axes import recognised_options
from .pipeline.excerpts import read_excerpts
from .pipeline.measuring import Measured, measure_noise
from .pipeline.options import Options
from .pipeline.outliers import evident_share, kept_outliers
from .pipeline.source import ArraySource

# A residual with this ratio to the noise holds at least half as much signal as noise.
_MOST_RATIO = 1.5**0.5


@dataclass(frozen=True)
class Diagnostics:
    """Figures about the residual, ``noisy − denoised``. ``str()`` gives them as a paragraph.

    Attributes
    ----------
    model
        The noise in the input.
    variance_removed
        The residual's variance as a share of the input's.
    residual_ratio
        The residual's standard deviation over the noise's. It is usually 0.8 to 1; well above 1, signal
        was removed too.
    residual_correlation
        The residual's correlation between neighbours along each spatial axis. It should be near 0, or near
        ``model.neighbour_correlation`` if the noise is correlated.
    whiteness
        The share of frequencies that the residual's power effectively covers, judged from its correlations
        up to 3 samples apart along each axis: 1 for white noise, and near 0 for a smooth residual.
    mean_shift
        The mean of the output less that of the input, in the data's units. For complex data, its magnitude.
    faults
        What speaks against the result, each as a phrase: signs that signal was removed or levels moved, or
        that little was removed. It is empty for a sound result.
    outliers
        The share of the result's samples that are evident outliers, such as hot pixels, in excerpts of it.
    """

    model: NoiseModel
    variance_removed: float
    residual_ratio: float
    residual_correlation: tuple[float, ...]
    whiteness: float
    mean_shift: float
    faults: tuple[str, ...] = ()
    outliers: float = 0.0

    def __str__(self) -> str:
        text = (
            f"{self.model} Denoising removed {self.variance_removed:.1%} of the variance. The residual has"
            f" {self.residual_ratio:.2f} times the noise's σ and a whiteness of {self.whiteness:.2f}."
            f" The mean moved by {self.mean_shift:+.2g}."
        )
        text += f" Beware: {'; '.join(self.faults)}." if self.faults else ""
        if self.outliers:
            text += f" {kept_outliers(self.outliers)}; outliers='remove' replaces them."
        return text


def diagnose(
    noisy: ArrayLike,
    denoised: ArrayLike,
    *,
    noise: NoiseKind | NoiseModel = "auto",
    channel_axis: ChannelAxis = "auto",
    batch_axes: BatchAxes = "auto",
) -> Diagnostics:
    """Measure what denoising removed. Samples that are missing in either array are left out.

    Parameters
    ----------
    noisy, denoised
        The input and the output of any denoiser.
    noise
        The noise model, or the kind to estimate from `noisy`.
    channel_axis, batch_axes
        As for `denoise`.
    """
    before, after = matched_pair(noisy=noisy, denoised=denoised)
    if (before.dtype.kind == "c") != (after.dtype.kind == "c"):
        raise TypeError("noisy and denoised must both be real or both be complex")
    arguments, source = (
        {"noise": noise, "channel_axis": channel_axis, "batch_axes": batch_axes},
        ArraySource(before),
    )
    options = recognised_options(source, arguments)
    layout, measured = options.layout, measure_noise(options, source)
    noise = noise if isinstance(noise, NoiseModel) else measured.noise

    lags = range(1, 4)
    products, pairs = np.zeros((2, len(layout.space), len(lags)))
    count = signal = power = 0.0
    shifts = np.zeros(2 if before.dtype.kind == "c" else 1)
    for item in layout.items():
        planes = zip(layout.planes(before, item), layout.planes(after, item), strict=True)
        for index, (plane, result) in enumerate(planes):
            residual = plane.astype(np.float64) - result
            present = ~np.isnan(residual)
            if not present.any():
                continue
            shifts[index % len(shifts)] -= residual[present].sum()
            residual = np.where(present, residual - residual[present].mean(), 0)
            count += present.sum()
            signal += present.sum() * plane[present].var(dtype=np.float64)
            power += np.sum(residual**2)
            for axis in range(residual.ndim):
                values, there = np.moveaxis(residual, axis, 0), np.moveaxis(present, axis, 0)
                products[axis] += [np.sum(values[lag:] * values[:-lag]) for lag in lags]
                pairs[axis] += [np.count_nonzero(there[lag:] & there[:-lag]) for lag in lags]

    variance = power / max(count, 1)
    correlation = products / np.maximum(pairs, 1) / (variance or 1)
    shift = shifts[0] if len(shifts) == 1 else 2 * math.hypot(*shifts)
    ratio = math.sqrt(variance) / noise.sigma if noise.sigma else math.inf if variance else 0.0
    return Diagnostics(
        model=noise,
        variance_removed=float(power / signal) if signal else 0.0,
        residual_ratio=ratio,
        residual_correlation=tuple(correlation[:, 0].tolist()),
        whiteness=float(1 / np.prod(1 + 2 * np.sum(correlation**2, axis=1))),
        mean_shift=float(shift / max(count, 1)),
        faults=_faults(options, measured, ArraySource(after), ratio),
        outliers=evident_share(options, ArraySource(after), measured.noise),
    )


def _faults(options: Options, measured: Measured, denoised: ArraySource, ratio: float) -> tuple[str, ...]:
    """The tests that the fit applies to its own trial, on the same excerpt; and the residual's size."""
    excerpt = measured.excerpts[0]
    (result,) = read_excerpts(options, denoised, [excerpt.region])
    residual = Residual.of_channels(excerpt.planes, result.planes, measured.noise)
    faults = ["more was removed than the noise accounts for"] * (ratio > _MOST_RATIO)
    faults += residual.faults(measured.noise)
    return tuple(faults or ["little or nothing was removed"] * residual.is_slight)
