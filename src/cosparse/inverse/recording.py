"""How an item was recorded: its PSFs and noise, the least noise that it is safe to assume, and its bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..choices import NoiseKind
from ..kernels.blur import blur
from ..noise.drawing import spectra_on, variances_at
from ..noise.model import NoiseModel
from ..pipeline.excerpts import Excerpt, draw_excerpts
from ..pipeline.options import Options
from ..pipeline.source import Source
from .doubt import floors_of, is_refuted
from .gappy_noise import measure_between_gaps
from .gaps import filled, typical_levels
from .hot_pixels import replace_hot_pixels
from .source_noise import with_source_noise
from .windows import by_contrast

# The positions in the window whose spectrum is examined. It takes many to resolve a PSF's nulls.
_POSITIONS = 2**17
# So many times farther from 0 than the usual value or σ lie no-data values such as −3e38.
_FARTHEST = 1e15
# The least noise that is assumed, relative to the data's spread.
_LEAST_NOISE = 1e-4
# The noise has a spectrum that was held back if the floor for stripes is so many times the other, or if that
# is so many times the model's variance and its σ is this share of the data's spread.
_PEAKED, _STRONG = 4.0, 0.15


@dataclass(frozen=True)
class Imaging:
    """What the user said. Each array has an entry for each plane, or one for all. None is to be found out."""

    psfs: NDArray
    backgrounds: NDArray | None
    nonnegative: bool | None
    removes_outliers: bool


@dataclass(frozen=True)
class Recording:
    """Each array has an entry for each plane.

    Attributes
    ----------
    noise, colouring
        The model of what may be removed, and that whose correlations it is safe to assume.
    typical, sigmas
        A usual value, and the usual σ.
    units
        That σ, raised to the floor that doubt demands. Never 0.
    least
        The value under which a result may not fall.
    """

    psfs: NDArray
    backgrounds: NDArray | None
    removes_outliers: bool
    has_complex_parts: bool
    noise: NoiseModel
    colouring: NoiseModel
    typical: NDArray
    sigmas: NDArray
    units: NDArray
    least: NDArray

    @property
    def has_photons(self) -> bool:
        """Whether the noise grows with the level as that of light does."""
        return any(curve.gain > 0 or curve.speckle for curve in self.noise.curves)

    @property
    def has_unknown_noise(self) -> bool:
        """Whether the data shows noise that the model lacks."""
        return self.colouring is not self.noise

    def mended(self, part: Excerpt) -> Excerpt:
        """The part with a guess in place of its gaps and outliers, which are marked as replaced."""
        limits = _FARTHEST * np.maximum(np.abs(self.typical), self.noise.sigma)
        seen = np.stack(
            [np.abs(plane) <= (limit or np.inf) for plane, limit in zip(part.planes, limits, strict=True)]
        )
        planes = filled(np.where(seen, part.planes, np.nan), self.typical)
        if self.removes_outliers:
            curves = self.noise.channel_curves(len(planes))
            seen &= ~np.stack(list(map(replace_hot_pixels, planes, seen, self.psfs, curves)))
        return part._replace(planes=planes, replaced=None if seen.all() else ~seen)

    def variances(self, options: Options, part: Excerpt) -> NDArray:
        """That of each sample of a mended part."""
        if options.has_map and part.sigmas is not None:
            return np.square(part.sigmas)
        return variances_at(
            self.noise, _local_means(part.planes), options.corner(part.region), options.extent
        )


def measure_recording(
    imaging: Imaging, options: Options, source: Source, item: tuple[int, ...]
) -> tuple[Recording, list[Excerpt]]:
    """The recording of an item, and the excerpts in which its noise was measured."""
    raw, is_complex = draw_excerpts(options, source, item), options.dtype.kind == "c"
    count, typical = len(raw[0].planes), typical_levels(raw)
    noise, excerpts = measure_between_gaps(options, source, item, raw)
    psfs, unknown = np.broadcast_to(imaging.psfs, (count, *imaging.psfs.shape[1:])), np.zeros(count)
    backgrounds = None if imaging.backgrounds is None else np.broadcast_to(imaging.backgrounds, count)
    recording = Recording(
        psfs, backgrounds, imaging.removes_outliers, is_complex, noise, noise, typical, *[unknown] * 3
    )
    window = recording.mended(by_contrast(options, source, item, psfs, _POSITIONS)[0])

    def measured_as(kind: NoiseKind) -> NoiseModel:
        return measure_between_gaps(replace(options, noise=kind), source, item, raw)[0]

    is_blind = options.noise == "auto" and options.sigma is None
    if is_blind and (spectra := spectra_on(noise, window.planes.shape[1:])) is not None:
        powers = recording.variances(options, window)[0].mean() * spectra.mean(axis=0)
        if powers.any() and is_refuted(window.planes[0].astype(float), psfs[0], powers):
            noise = measured_as("gaussian")
            recording = replace(recording, noise=noise)
    if is_blind and not is_complex:
        noise = with_source_noise(noise, window.planes, psfs, lambda: measured_as("poisson"))
        recording = replace(recording, noise=noise)
    variances = recording.variances(options, window).reshape(count, -1).mean(axis=1)
    colouring, assumed = _assumed(
        recording, window.planes.astype(float), variances, measured_as if is_blind else None
    )
    nonnegative = imaging.nonnegative
    if nonnegative is None:
        nonnegative = not is_complex and _are_counts(recording, raw)
    least = np.full(count, 0.0 if nonnegative else -np.inf)
    return replace(
        recording, colouring=colouring, sigmas=np.sqrt(variances), units=np.sqrt(assumed), least=least
    ), excerpts


def _assumed(
    recording: Recording,
    planes: NDArray,
    variances: NDArray,
    measured_as: Callable[[NoiseKind], NoiseModel] | None,
) -> tuple[NoiseModel, NDArray]:
    """The correlations and the variances that it is safe to assume. Named noise is not measured again."""
    colouring, typical = recording.noise, recording.typical
    totals = planes.reshape(len(planes), -1).var(axis=1)
    floors, peaked, blocking = np.transpose(list(map(floors_of, planes, recording.psfs, variances)))
    if colouring.spectrum is not None:  # The floors have seen its peak, which the model accounts for.
        floors /= np.quantile(colouring.spectrum, 0.95)
    if measured_as:  # "auto" holds back what may be signal.
        floors = np.maximum(floors, _usual(measured_as("gaussian"), typical))
        is_missed = (floors > _PEAKED * variances) & (floors > _STRONG**2 * totals)
        is_striped = peaked > _PEAKED * np.max([floors, blocking, variances], axis=0)
        if is_missed.any() or (colouring.spectrum is None and is_striped.any()):
            colouring, floors = _above_floors(measured_as("correlated"), floors, typical)
    assumed = np.max([variances, floors, blocking, _LEAST_NOISE**2 * totals], axis=0)
    return colouring, np.where(assumed > 0, assumed, assumed.max() or 1.0)


def _above_floors(noise: NoiseModel, floors: NDArray, levels: NDArray) -> tuple[NoiseModel, NDArray]:
    """The model with its spectrum raised to the floors where it is lower, and its variances then."""
    usual = _usual(noise, levels)
    if noise.spectrum is None or not usual.any():
        return noise, np.maximum(floors, usual)
    spectrum = noise.spectrum.clip(floors.sum() / usual.sum())
    return replace(noise, spectrum=spectrum), np.maximum(floors, usual * spectrum.mean())


def _usual(noise: NoiseModel, levels: NDArray) -> NDArray:
    """The variance at each plane's level."""
    return np.array(
        [curve(level) for curve, level in zip(noise.channel_curves(len(levels)), levels, strict=True)]
    )


def _local_means(planes: NDArray) -> NDArray:
    return blur(planes, [1.0] * (planes.ndim - 1))


def _are_counts(recording: Recording, excerpts: Sequence[Excerpt]) -> bool:
    """Whole numbers from 0 up, or photons whose level is nowhere plainly negative."""
    planes = np.nan_to_num(np.concatenate([each.planes for each in excerpts]))
    if planes.min() >= 0:
        return recording.has_photons or bool((planes == planes.round()).all())
    return recording.has_photons and bool(np.quantile(_local_means(planes), 0.02) > -recording.noise.sigma)
