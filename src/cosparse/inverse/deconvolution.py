"""Deconvolution in the pipeline: what is fitted to an item, and its use on a block.

There are two estimates. Richardson–Lucy on the denoised data relies on the scene being light above a
background, and suits stars and fluorescence. The solver relies on the learned prior, and suits edges and
texture. A trial on a few windows chooses the steps of the first, and their blend.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from ..arrays.patches import fit_patch
from ..denoising.risk import SEED, MirroredSplit
from ..kernels.blur import blur
from ..noise.drawing import unit_noise, variances_at
from ..noise.model import NoiseModel
from ..parallel import Progress, map_in_order, split_progress, worker_count
from ..pipeline.apply import denoise_part
from ..pipeline.excerpts import Excerpt, draw_excerpts, read_excerpts
from ..pipeline.fit import Fitted, fit_method
from ..pipeline.options import Options
from ..pipeline.source import Source
from .convolution import circular_axes
from .doubt import blocking_power, doubtful_power
from .gappy_noise import measure_between_gaps
from .gaps import filled, typical_levels
from .hot_pixels import replace_hot_pixels
from .light import Light
from .observation import Detector, Observation
from .psf import core_radii
from .source_noise import with_source_noise
from .trial import Recipe, Window, choose_recipes

# The trial's windows hold this share of an item, within limits that depend on the number of axes.
_TRIAL_SHARE, _FEWEST_POSITIONS, _MOST_POSITIONS = 0.2, 2**14, {1: 2**14, 2: 2**15}
_MOST_IN_A_VOLUME = 2**17
# With fewer positions, the risk is too uncertain to choose by.
_FEWEST_TO_TRY = 64
# The least noise that is assumed, relative to the data's spread.
_LEAST_NOISE = 1e-4
# Richardson–Lucy bears negative lobes up to this share of a PSF, as the noise of a measured one makes.
_NEGATIVE_SHARE = 0.1
# For the progress: the steps of Richardson–Lucy that take as long as the denoiser, and as the solver.
_DENOISING_STEPS, _ANNEALING_STEPS = 60, 300


@dataclass(frozen=True)
class Deconvolution:
    """What the user said of the blur. Each array has an entry for each plane, or one for all."""

    psfs: NDArray
    backgrounds: NDArray | None
    nonnegative: bool | None
    removes_outliers: bool

    def __call__(self, options: Options, source: Source, item: tuple[int, ...]) -> "FittedDeconvolution":
        raw = draw_excerpts(options, source, item)
        typical = typical_levels(raw)
        noise, excerpts = measure_between_gaps(options, source, item, raw)
        psfs = np.broadcast_to(self.psfs, (len(typical), *self.psfs.shape[1:]))
        reader = _Reader(psfs, noise, typical, self.removes_outliers)
        with fft.set_workers(worker_count(options.n_jobs)):
            parts = [reader.mended(each) for each in _trial_excerpts(options, source, item, psfs)]
            if options.noise == "auto" and options.sigma is None and options.dtype.kind != "c":
                stack, as_photons = (
                    np.stack([part.planes for part, _ in parts], axis=1),
                    replace(options, noise="poisson"),
                )
                noise = with_source_noise(
                    noise, stack, psfs, lambda: measure_between_gaps(as_photons, source, item, raw)[0]
                )
                reader = replace(reader, noise=noise)
            detector = self._detector(options, reader, parts, raw)
            fitted = FittedDeconvolution(reader, detector, None, ((),) * len(psfs))
            is_light = not detector.has_complex_parts and psfs.clip(None, 0).sum() > -_NEGATIVE_SHARE * len(
                psfs
            )
            if not is_light or math.prod(options.extent) < _FEWEST_TO_TRY:
                return fitted
            denoiser = replace(fit_method(options, source, item, noise, excerpts), whole=None)
            fitted = replace(fitted, denoiser=denoiser)
            windows = [fitted.window(options, *part) for part in parts]
            # In a volume of counts the solver adds little, and takes ten times as long.
            is_slow = len(options.extent) > 2 and _are_photons(noise) and options.method.quality != "best"
            return replace(
                fitted, recipes=tuple(choose_recipes(windows, options.method, not is_slow, options.n_jobs))
            )

    def _detector(
        self,
        options: Options,
        reader: "_Reader",
        parts: Sequence[tuple[Excerpt, NDArray]],
        excerpts: Sequence[Excerpt],
    ) -> Detector:
        count, noise = len(reader.psfs), reader.noise
        variances = [_variances(options, noise, part, part.planes) for part, _ in parts]
        sigmas = np.sqrt(np.stack(variances, axis=1).reshape(count, -1).mean(axis=1))
        planes = np.stack([part.planes for part, _ in parts], axis=1).astype(float)
        doubts = [
            np.mean([max(doubtful_power(each, psf), blocking_power(each)) for each in own])
            for own, psf in zip(planes, reader.psfs, strict=True)
        ]
        spreads = planes.reshape(count, -1).std(axis=1)
        units = np.max([sigmas, np.sqrt((doubts - sigmas**2).clip(0)), _LEAST_NOISE * spreads], axis=0)
        units[units == 0] = units.max() or 1.0
        backgrounds = None if self.backgrounds is None else np.broadcast_to(self.backgrounds, count)
        is_complex = options.dtype.kind == "c"
        nonnegative = (
            not is_complex and _are_counts(noise, excerpts) if self.nonnegative is None else self.nonnegative
        )
        least = np.full(count, 0.0 if nonnegative else -np.inf)
        return Detector(reader.psfs, noise, sigmas, units, backgrounds, least, is_complex)


@dataclass(frozen=True)
class _Reader:
    psfs: NDArray
    noise: NoiseModel
    typical: NDArray
    removes_outliers: bool

    def mended(self, part: Excerpt) -> tuple[Excerpt, NDArray]:
        """The part with a guess in place of its gaps and outliers, and where it holds the data."""
        planes, seen = filled(part.planes, self.typical), ~np.isnan(part.planes)
        if self.removes_outliers:
            curves = self.noise.channel_curves(len(planes))
            seen &= ~np.stack(list(map(replace_hot_pixels, planes, seen, self.psfs, curves)))
        return part._replace(planes=planes, replaced=None if seen.all() else ~seen), seen


@dataclass(frozen=True)
class FittedDeconvolution:
    """All that the blocks of an item share. There is a recipe for each plane."""

    reader: _Reader
    detector: Detector
    denoiser: Fitted | None
    recipes: tuple[Recipe, ...]

    @property
    def noise(self) -> NoiseModel:
        return self.detector.noise

    def halo(self, options: Options, is_tight: bool = False) -> NDArray:
        """The denoiser's or, if that is more, the distance over which an open border leaves doubt."""
        psfs = self.detector.psfs
        reach = np.minimum(np.multiply(core_radii(psfs), 3 if is_tight else 6), psfs.shape[1:]) + 8
        return np.maximum(reach, self.denoiser.halo(options, is_tight)) if self.denoiser else reach

    def restore(self, options: Options, block: Source, item: tuple[int, ...]) -> NDArray:
        """The deconvolved planes of what a block holds of the item."""
        shares = [round(1 - sum(ascent.share for ascent in recipe), 6) for recipe in self.recipes]
        steps = [sum(ascent.steps + 1 for ascent in recipe) for recipe in self.recipes]
        costs = [_DENOISING_STEPS * any(steps), *np.divide(steps, len(steps)), _ANNEALING_STEPS * any(shares)]
        denoising, *stages, annealing = split_progress(options.progress, costs)
        with fft.set_workers(worker_count(options.n_jobs)):
            part, seen = self.reader.mended(*read_excerpts(options, block, [options.layout.region_of(item)]))
            observation, result = self._observation(options, part, seen), np.zeros_like(part.planes)
            if any(steps):
                denoised = self._denoised(replace(options, progress=denoising), part)
                for channel in np.flatnonzero(steps).tolist():
                    light = Light(observation, channel, part.planes[[channel]], denoised[[channel]])
                    result[channel] = _ascended(light, self.recipes[channel], stages[channel])
                del denoised, light
            if any(shares):
                annealed, _ = observation.annealed(options.method, options.n_jobs, annealing)
                for plane, other, share in zip(result, annealed, shares, strict=True):
                    plane += share * other
        for plane, given, least in zip(result, part.planes, self.detector.least, strict=True):
            np.maximum(plane if np.ptp(given) else given, least, out=plane)
        return result

    def window(self, options: Options, part: Excerpt, seen: NDArray) -> Window:
        """A part, ready for the trial."""
        detector, shape = self.detector, (-1, *(1,) * len(options.extent))
        variances = _variances(options, self.noise, part, _local_means(part.planes))
        # Doubt about the PSF counts as more of the same noise.
        variances = np.where(variances.any(axis=tuple(range(1, variances.ndim)), keepdims=True), variances, 1)
        variances *= (detector.units / np.where(detector.sigmas, detector.sigmas, 1)).reshape(shape) ** 2
        added = np.sqrt(variances) * unit_noise(self.noise, variances.shape, np.random.default_rng(SEED))
        split = MirroredSplit(part.planes, added.astype(part.planes.dtype), seen.astype(np.float32))
        method = replace(options.method, quality="fast")
        quick = replace(options, method=method, strength=split.strength, n_jobs=1, progress=None)
        copies = [part._replace(planes=planes) for planes in split.inputs]
        denoised = np.stack(
            list(map_in_order(lambda copy: self._denoised(quick, copy), copies, options.n_jobs))
        )
        return Window(self._observation(options, part, seen), split, denoised)

    def _observation(self, options: Options, part: Excerpt, seen: NDArray) -> Observation:
        circular = circular_axes(part.planes, self.detector.psfs.shape[1:], options.extent)
        return Observation(self.detector, part.planes, seen, circular)

    def _denoised(self, options: Options, part: Excerpt) -> NDArray:
        assert self.denoiser
        return denoise_part(options, self.denoiser, part._replace(planes=part.planes.copy()))


def _ascended(light: Light, recipe: Recipe, progress: Progress | None) -> NDArray:
    """The sum of its estimates, each times its share."""
    total = np.zeros(light.seen.shape, light.background.dtype)
    for ascent, stage in zip(
        recipe, split_progress(progress, [each.steps + 1 for each in recipe]), strict=True
    ):
        lucy = light.lucy(ascent.sieve)
        lucy.run(ascent.steps, stage)
        total += ascent.share * light.estimate(lucy, ascent.sieve)
    return total


def _trial_excerpts(options: Options, source: Source, item: tuple[int, ...], psfs: NDArray) -> list[Excerpt]:
    """All of a small item. Of a larger one, the window with the most contrast and perhaps a typical one."""
    space = options.layout.space
    most = _MOST_POSITIONS.get(len(space), _MOST_IN_A_VOLUME)
    positions = int(np.clip(_TRIAL_SHARE * math.prod(space), _FEWEST_POSITIONS, most))
    if math.prod(space) <= 2 * _FEWEST_POSITIONS:
        return read_excerpts(options, source, [options.layout.region_of(item)])
    count = 2 if len(space) <= 2 else 1
    cores = np.add(core_radii(psfs), 1)
    sides = np.maximum(
        fit_patch(space, max(positions // count, _FEWEST_POSITIONS), (1 / cores).tolist()),
        np.minimum(8 * cores, space),
    )
    excerpts = draw_excerpts(options, source, item, space=tuple(sides.tolist()))
    excerpts.sort(key=_contrast, reverse=True)
    return excerpts[:: max(1, len(excerpts) // 2)][:count]


def _contrast(excerpt: Excerpt) -> float:
    planes = np.ma.masked_invalid(excerpt.planes.astype(float))
    return float(planes.reshape(len(planes), -1).std(axis=1).filled(0).sum())


def _local_means(planes: NDArray) -> NDArray:
    return blur(planes, [1.0] * (planes.ndim - 1))


def _variances(options: Options, noise: NoiseModel, part: Excerpt, levels: NDArray) -> NDArray:
    if options.has_map and part.sigmas is not None:
        return np.square(part.sigmas)
    return variances_at(noise, levels, options.corner(part.region), options.extent)


def _are_photons(noise: NoiseModel) -> bool:
    return any(curve.gain > 0 or curve.speckle for curve in noise.curves)


def _are_counts(noise: NoiseModel, excerpts: Sequence[Excerpt]) -> bool:
    """Whole numbers from 0 up, or photons whose level is nowhere plainly negative."""
    planes = np.nan_to_num(np.concatenate([each.planes for each in excerpts]))
    if planes.min() >= 0:
        return _are_photons(noise) or bool((planes == planes.round()).all())
    return _are_photons(noise) and bool(np.quantile(_local_means(planes), 0.02) > -noise.sigma)
