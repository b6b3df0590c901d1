"""The model of noise that is correlated in space, and the evidence that it is not a texture.

Noise is the same everywhere, while a texture's power varies at all frequencies together. So each ring of
frequencies is measured in the windows with least power at the *other* frequencies.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape
from .floor import Floor
from .patches import FEW_CHANNELS, Patches
from .periodogram import Periodogram, power_of
from .speckle import Signs
from .variances import Form, Variances, fit_variances

#: A spectrum is admitted if these weights on its evidence sum to over 0. benchmarks/tune_noise.py fits them.
ADMISSION_WEIGHTS = (-5.81, -26.85, -21.07, 5.2, 7.64, 5.11, -9.83, 2.6)
# What the marks of a camera add to that sum. No part of a busy photograph is quiet, so it needs this much.
_CAMERA_ODDS = 10.0
# Noise with more correlation 3 samples apart cannot be told from a smooth scene.
_SHORT_REACH = 0.15
_WINDOWS, _FEWEST_WINDOWS = 1000, 30


class Evidence(NamedTuple):
    """That the quietest windows hold noise, which is short-ranged, even, and weaker than the scene."""

    constant: float
    spread: float  #: The size of the correlation between samples 2 apart.
    reach: float  #: The same, 3 apart.
    slope: float  #: The logarithm of the white floor's excess. White noise would have left none.
    contrast: float  #: From the scene's variance over the noise's, as in `Floor.evidence`.
    evenness: float  #: The logarithm of the share of the windows that are as quiet as noise would be.
    scatter: float  #: The relative scatter of a window's power, which is the tolerance in that share.
    windows: float  #: The logarithm of the number of windows.


class ColouredFit(NamedTuple):
    """Correlated noise. The means of the spectra are factors on the variances.

    `source` is what else speaks for noise: repeats that share the scene but not this, the distribution of
    speckle, or a camera's marks.
    """

    variances: Variances
    mixing: NDArray
    spectra: NDArray
    evidence: Evidence
    source: Literal["repeats", "speckle", "camera", None]

    @property
    def odds(self) -> float:
        """Positive if the spectrum is to be admitted."""
        bonus = {"repeats": math.inf, "speckle": math.inf, "camera": _CAMERA_ODDS, None: 0.0}[self.source]
        if self.source is None and self.evidence.reach > _SHORT_REACH:
            return -math.inf
        return bonus + float(np.dot(ADMISSION_WEIGHTS, self.evidence))


def fit_coloured(
    patches: Patches, form: Form, extent: Shape, white: Floor, is_long: bool, is_certain: bool, signs: Signs
) -> ColouredFit | None:
    """The spectrum of the quietest windows; None if there are too few.

    `is_long` takes wider windows. `is_certain` says that the patches are known to hold only noise.
    The logarithm of speckle is measured in typical windows, since the quietest hold only a detector's noise.
    """
    sample = patches.sample
    axes = sample.stack.ndim - 2 - bool(sample.repeats)
    usual = {1: 64, 2: 256}.get(axes, 512) * (4 if is_long else 1)
    size = int(np.clip(sample.size // 180, 8 if axes == 1 else 25, usual))
    count = min(_WINDOWS // math.isqrt(len(sample.stack) // 4 + 1), 2 ** min(axes, 3) * sample.size // size)
    if sample.size < _FEWEST_WINDOWS * size:
        return None
    windows = sample.windows(size, count)
    usable = windows.usable.all(axis=0)
    apart = usable.mean() * min(sample.size / size, count)
    if apart < _FEWEST_WINDOWS or math.prod(windows.shape) < 8:
        return None

    # A map or a free curve could also make a texture look even.
    are_few = 1 < len(sample.stack) <= FEW_CHANNELS
    details = [
        each._replace(is_toned=are_few or is_certain) for each in patches.details_of(_whitened(patches))
    ]
    form = "constant" if sample.repeats and not sample.repeats.has_levels else form
    fit = fit_variances(details, form, extent if is_certain else None)
    units = np.sqrt(
        [fit.at(c, each[usable], windows.places[usable]) for c, each in enumerate(windows.levels)]
    )
    rows = (windows.deviations[:, usable] / units[..., None]).clip(-1e5, 1e5).astype(np.float32)
    periodogram = Periodogram(windows.shape)
    coefficients = periodogram.transform(rows.reshape(*units.shape, *windows.shape))
    mixing = _colour_directions(coefficients, periodogram) if are_few else np.eye(len(units))
    powers = power_of(np.tensordot(mixing.T.astype(np.float32), coefficients, 1)) + np.float32(1e-20)
    if len(powers) > FEW_CHANNELS:
        powers = powers.reshape(1, -1, powers.shape[-1])[:, :: len(powers) // 4]

    def spectrum_of(power: NDArray) -> NDArray:
        grid = tuple(1 if n == 1 else max(64, 2 * n) if axes <= 2 and n > 4 else 2 * n for n in windows.shape)
        return periodogram.spectrum(_without_shading(power, periodogram), grid)

    measure = _typical_power if signs.kind == "logarithm" else _quietest_power
    floors = [measure(power, periodogram) for power in powers]
    spectra = list(map(spectrum_of, floors))
    evenness, scatter, typical_energy = _evenness(powers[0], floors[0], periodogram, axes)
    brightness = mixing[:, 0] / np.median(units, axis=1)
    ratio = brightness @ sample.covariance @ brightness / spectra[0].mean()
    # Repeats show a scene that is faint in each. That may not pass for more, since a moving scene blurs.
    contrast = math.log(min((sample.repeats.length if sample.repeats else 1) * ratio, ratio + 2) + 1e-9)
    evidence = Evidence(
        1.0,
        *_correlations(spectra[0]),
        math.log(max(white.excess, 0) + 0.05),
        math.log(max(contrast, 0) + 0.2),
        evenness,
        scatter,
        math.log(apart),
    )
    if len(spectra) > 1 and not is_certain:
        # Cameras smooth colour differences most where the picture is flat.
        typical = [spectrum_of(_typical_power(power, periodogram)) for power in powers[1:]]
        if _has_marks_of_a_camera(spectra, typical, evidence.reach, white.excess):
            return ColouredFit(fit, mixing, np.stack([spectra[0], *typical]), evidence, "camera")
    # Real noise is not quite even, so its quietest windows understate it. Wide ones hold more of the scene.
    return ColouredFit(
        fit,
        mixing,
        (1 if is_long else typical_energy) * np.stack(spectra),
        evidence,
        "repeats" if is_certain else "speckle" if signs.is_certain else None,
    )


def _correlations(spectrum: NDArray) -> tuple[float, float]:
    """Those two fields of `Evidence`, each along the axis where it is greatest."""
    correlation = np.fft.ifftn(spectrum).real / spectrum.mean()
    steps = np.eye(spectrum.ndim, dtype=int)[np.greater(spectrum.shape, 3)]
    spread, reach = (
        abs(max((correlation[tuple(lag * step)] for step in steps), default=0)) for lag in (2, 3)
    )
    return float(spread), float(reach)


def _evenness(
    power: NDArray, floor: NDArray, periodogram: Periodogram, axes: int
) -> tuple[float, float, float]:
    """Those two fields of `Evidence`, and the mean power over the floor of the windows that may be noise."""
    bins = periodogram.rings.any(axis=0)
    weights = np.minimum(floor / floor.mean(), 1)[bins]  # Troughs hold rounding errors, not the noise.
    energy = power[:, bins] @ (weights / floor[bins]) / weights.sum()
    scatter = math.sqrt(1.5**axes * weights @ weights) / weights.sum()
    return (
        math.log(np.mean(energy < 1 + scatter) + 1e-3),
        scatter,
        float(energy[energy < max(1 + 4 * scatter, 2 * energy.min())].mean()),
    )


def _has_marks_of_a_camera(
    quietest: list[NDArray], typical: list[NDArray], reach: float, excess: float
) -> bool:
    """Whether a fine grain in brightness comes with blotches of colour, as only a camera leaves them.

    The colours of a texture are as fine as its brightness, or much fainter. The limits lie between what
    the photographs of cc15 have and what clean ones have.
    """
    grain, *blotches = (np.mean(each**2) / each.mean() ** 2 for each in (quietest[0], *typical))
    colour_share = np.mean(quietest[1:]) / quietest[0].mean()
    return bool(
        np.mean(blotches) > max(8, 1.7 * grain) and colour_share > 0.015 and reach < 0.27 and excess > 0.5
    )


def _whitened(patches: Patches) -> NDArray:
    """The components that hold most of the flat patches' power, each in units of its own power there."""
    squares = patches.coefficients**2
    powers = []
    for rows, usable in zip(squares, patches.windows.usable, strict=True):
        energy = rows.sum(axis=1)
        powers.append(rows[usable & (energy <= np.quantile(energy[usable], 0.3))].mean(axis=0) + 1e-30)
    shares = np.mean([power.cumsum() / power.sum() for power in powers], axis=0)
    count = max(8, int(np.searchsorted(shares, 0.95)))
    return (
        patches.coefficients[..., :count]
        * np.sqrt([power.mean() / power[:count] for power in powers])[:, None]
    )


def _colour_directions(coefficients: NDArray, periodogram: Periodogram) -> NDArray:
    """The scene's principal directions as columns, such as brightness and two differences of colour."""
    rings = periodogram.rings
    coarse = coefficients[:, :, rings[: max(1, len(rings) // 2)].any(axis=0)].astype(np.complex128)
    rows = (coarse / np.sqrt(power_of(coarse).sum(axis=(0, 2)) + 1e-20)[:, None]).reshape(len(coarse), -1)
    values, directions = np.linalg.eigh((rows @ rows.conj().T).real)
    return directions[:, values >= 1e-7 * values[-1]][:, ::-1]


def _quietest_power(power: NDArray, periodogram: Periodogram) -> NDArray:
    """The mean periodogram of the quietest windows."""
    rings = periodogram.rings
    quiet = min(len(power), max(30, len(power) // 8))
    energy = power @ (rings / rings.sum(axis=1, keepdims=True)).T.astype(np.float32)
    energy /= energy[np.argsort(np.log(energy).sum(axis=1), kind="stable")[:quiet]].mean(axis=0)
    # The relative scatter of each ring's power: its loud bins dominate, and neighbouring bins are alike.
    shares = rings * np.median(power[:: len(power) // 64 + 1], axis=0)
    scatter = 1.5 ** (len(periodogram.window) / 2) * np.linalg.norm(shares, axis=1) / shares.sum(axis=1)
    floor = np.full(power.shape[1], 1e-12)
    for ring, bins in enumerate(rings):
        order = np.argsort(np.delete(energy / scatter, ring, axis=1).sum(axis=1), kind="stable")
        ranked = energy[order, ring]
        least = np.median(ranked[:quiet])
        # Where a ring is hardly louder in typical windows, more of them make the estimate steadier.
        is_even = np.median(ranked[: max(quiet, len(order) // 2)]) < 1.1 * least
        count = max(quiet, len(order) // 3) if is_even else quiet
        usual = order[:count][ranked[:count] <= least * (1 + 5 * scatter[ring])]
        floor[bins] += power[usual][:, bins].mean(axis=0, dtype=np.float64)
    return floor


def _typical_power(power: NDArray, periodogram: Periodogram) -> NDArray:
    """The mean periodogram, with no window louder in any ring than twice the median one."""
    members = periodogram.rings.astype(np.float32)
    energy = power @ members.T
    weights = np.minimum(1, 2 * np.median(energy, axis=0) / energy) @ members
    return np.asarray(np.mean(power * weights, axis=0), np.float64) + 1e-12


def _without_shading(power: NDArray, periodogram: Periodogram) -> NDArray:
    """The power, with the lowest ring held to what the rings above it predict.

    Smooth shading reaches that ring even in the quietest windows. The prediction is a Gaussian bell through
    twice and three times each bin's frequency.
    """
    power, bins = power.copy(), tuple(map(len, periodogram.atoms))
    if max(periodogram.window) >= 8:
        lowest = np.flatnonzero(periodogram.rings[0])
        index = np.array(np.unravel_index(lowest, bins))
        long = np.array(periodogram.window)[:, None] >= 7
        twice, thrice = (
            power[np.ravel_multi_index(tuple(np.where(long, n * index, index)), bins, mode="wrap")]
            for n in (2, 3)
        )
        power[lowest] = np.minimum(power[lowest], 1.1 * twice * np.clip(twice / thrice, 1, 30) ** 0.6)
    return power
