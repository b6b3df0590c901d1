"""Inpainting in the pipeline: what is fitted to an item, and its use on a block.

The solver fills the gaps between exact samples. Where the noise is evident, the denoiser comes first, and
once more when the gaps have their guess.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import fit_patch, middle_of
from ..noise.model import NoiseModel
from ..parallel import Progress, split_progress
from ..pipeline.apply import denoise_part
from ..pipeline.excerpts import Excerpt, draw_excerpts, read_excerpts
from ..pipeline.fit import Fitted, fit_method
from ..pipeline.options import Options
from ..pipeline.source import Source
from .gappy_noise import has_many_gaps, measure_between_gaps, variogram
from .gaps import filled, typical_levels
from .lone_samples import lone_samples
from .mask import Mask
from .solver import anneal

# Noise under this share of the data's spread cannot be told from a clean picture's grain, and is kept.
_EVIDENT_NOISE = 0.12
# Where differences change by more than this from one sample apart to two, as in a texture, little is noise.
_MOST_GROWTH, _MOST_GROWTH_IF_FOUND = 1.2, 1.35
# The positions on which the solver is tried, the share of their samples that is held out, and the least error
# in those, relative to σ, that shows them to be noisy.
_TRIAL_POSITIONS, _HELD_OUT, _LEAST_ERROR = 2**12, 0.05, 0.6
# In the data's spread: how much farther than its neighbours' range an outlier lies. Glints lie nearer.
_OUTLYING = 3.0
# A patch and a search window of the solver, for each number of axes.
_REACHES = {1: 600, 2: 32}
_REACH_IN_A_VOLUME = 14


def fit_filling(options: Options, source: Source, item: tuple[int, ...]) -> "FittedFilling":
    """Find whether the known samples are noisy, and if so fit the denoiser."""
    raw = draw_excerpts(options, source, item)
    typical, stack = typical_levels(raw), np.stack([each.planes for each in raw], axis=1)
    clean = FittedFilling(NoiseModel(0), None, typical, np.array(list(map(_spread, stack))))
    near, far = np.transpose(list(map(variogram, stack)))
    is_told = options.sigma is not None or options.noise != "auto"
    is_level = (
        (near > _EVIDENT_NOISE * clean.spreads) & (far < _MOST_GROWTH * near) & (near < _MOST_GROWTH * far)
    )
    has_few_gaps, is_noisy = not has_many_gaps(stack), np.ones(len(stack), bool)
    if not (is_told or has_few_gaps or is_level.any()):
        return clean
    noise, excerpts = measure_between_gaps(options, source, item, raw)
    curves = noise.channel_curves(len(stack))
    if not is_told:
        means = np.nanmean(stack.reshape(len(stack), -1), axis=1, dtype=float)
        sigmas = np.sqrt([curve(level) for curve, level in zip(curves, means, strict=True)])
        # Between few gaps the estimator can tell noise from texture, and a slope does not hide it.
        is_found = (sigmas > _EVIDENT_NOISE * clean.spreads) & has_few_gaps
        is_noisy = is_level | (is_found & (noise.spectrum is not None or far <= _MOST_GROWTH_IF_FOUND * near))
        if is_noisy.any():
            is_noisy &= _prediction_errors(options, raw[0], typical) > _LEAST_ERROR * near
    curves = tuple(curve.scaled(float(share)) for curve, share in zip(curves, is_noisy, strict=True))
    if all(curve.is_silent for curve in curves):
        return clean
    noise = replace(noise, curves=curves)
    return replace(
        clean, noise=noise, denoiser=replace(fit_method(options, source, item, noise, excerpts), whole=None)
    )


@dataclass(frozen=True)
class FittedFilling:
    """All that the blocks of an item share: for each plane its typical level and its spread."""

    noise: NoiseModel
    denoiser: Fitted | None
    typical: NDArray
    spreads: NDArray

    def halo(self, options: Options, is_tight: bool = False) -> NDArray:
        """How far the solver and the denoiser look."""
        axes = len(options.extent)
        reach = np.full(axes, _REACHES.get(axes, _REACH_IN_A_VOLUME) // (1 + is_tight))
        return np.maximum(reach, self.denoiser.halo(options, is_tight)) if self.denoiser else reach

    def restore(self, options: Options, block: Source, item: tuple[int, ...]) -> NDArray:
        """The whole planes of what a block holds of the item."""
        (part,) = read_excerpts(options, block, [options.layout.region_of(item)])
        given, gaps = part.planes, np.isnan(part.planes)
        first, solving, last = split_progress(options.progress, [bool(self.denoiser), 2, bool(self.denoiser)])
        if not gaps.any():
            return denoise_part(options, self.denoiser, part) if self.denoiser else given
        known, method = given, options.method
        if self.denoiser:
            known = denoise_part(
                replace(options, progress=first), self.denoiser, part._replace(planes=given.copy())
            )
            method = replace(method, quality="balanced" if method.quality == "best" else "fast")
        # Outliers stay, but nothing is filled from them.
        lone = np.stack(list(map(lone_samples, known, _OUTLYING * self.spreads)))
        solved = _solved(
            np.where(lone, np.nan, known), self.typical, replace(options, method=method), solving
        )
        guessed = part._replace(planes=np.where(gaps, solved, given), replaced=gaps)
        return (
            denoise_part(replace(options, progress=last), self.denoiser, guessed)
            if self.denoiser
            else guessed.planes
        )


def _solved(planes: NDArray, typical: NDArray, options: Options, progress: Progress | None) -> NDArray:
    """The planes with the solver's estimate in their gaps."""
    gaps, centres = np.isnan(planes), typical.reshape(-1, *(1,) * (planes.ndim - 1))
    guess = filled(planes, typical) - centres
    units = np.abs(guess).max(axis=tuple(range(1, planes.ndim)), keepdims=True)
    units[units == 0] = 1
    mask = Mask((guess / units).astype(planes.dtype), gaps, options.dtype.kind == "c")
    estimate = anneal(mask, options.method, options.n_jobs, progress) * units + centres
    return np.where(gaps, estimate.astype(planes.dtype), planes)


def _prediction_errors(options: Options, excerpt: Excerpt, typical: NDArray) -> NDArray:
    """For each plane, the σ of the solver's errors in some known samples. Noise cannot be predicted."""
    space = excerpt.planes.shape[1:]
    planes = excerpt.planes[:, *middle_of(space, fit_patch(space, _TRIAL_POSITIONS))]
    is_held = np.random.default_rng(0).random(planes.shape[1:]) < _HELD_OUT
    quick = replace(options, method=replace(options.method, quality="fast"))
    errors = np.abs(_solved(np.where(is_held, np.nan, planes), typical, quick, None) - planes)[:, is_held]
    return np.ma.median(np.ma.masked_invalid(errors), axis=1).filled(np.inf) / 0.6745


def _spread(planes: NDArray) -> float:
    """The standard deviation of the known samples, with outliers drawn in."""
    known = planes[~np.isnan(planes)].astype(float)
    return float(known.clip(*np.quantile(known, (0.002, 0.998))).std())
