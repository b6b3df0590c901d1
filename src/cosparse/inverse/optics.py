"""The point-spread function of an ideal microscope, by scalar diffraction.

Light of wavelength λ fills a pupil of spatial frequencies k ≤ NA / λ. At a distance r from the axis and z
from the focus, in a medium of index n, its intensity is

    | ∫ J₀(2π k r) exp(2πi z √((n / λ)² − k²)) k dk |²

A confocal microscope sees the product of that for the exciting light and, gathered by its pinhole, for the
emitted light.
"""

import functools
import math
from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.typing import NDArray
from scipy.special import j0, roots_legendre

from ..choices import MicroscopeKind
from ..memory import require_memory
from ..validation import check_choice, check_integer, check_number

# The radius of the Airy disc, in wavelengths over the aperture, and the table's steps in that unit.
_AIRY_RADIUS, _STEPS = 0.61, 24
# A pixel is sampled at so many places in that unit, and at most at so many along a side.
_PLACES, _MOST_PLACES = 10, 15
# No microscope's PSF is wanted over more wavelengths than this. The spacing is in other units.
_WIDEST = 5000


def microscope_psf(
    shape: Sequence[int],
    spacing: float | Sequence[float],
    na: float = 1.4,
    wavelength: float = 0.52,
    refractive_index: float = 1.515,
    kind: str = "widefield",
    *,
    excitation: float | None = None,
    pinhole: float = 1.0,
) -> NDArray:
    """Compute the PSF of a fluorescence microscope without aberrations.

    Parameters
    ----------
    shape
        (z, y, x), or (y, x) for the plane of focus.
    spacing
        The distance between samples in the specimen, in micrometres: one number, or one for each axis.
    na
        The objective's numerical aperture.
    wavelength
        That of the emitted light, in micrometres.
    refractive_index
        That of the immersion medium, which the specimen is taken to match.
    kind
        "widefield", whose pixels gather the light on their area, or "confocal".
    excitation
        Confocal: the laser's wavelength. By default, `wavelength`.
    pinhole
        Confocal: its diameter in Airy units.

    Returns
    -------
    ndarray
        float32, centred at index ``length // 2``, with a sum of 1.

    Examples
    --------
    >>> psf = microscope_psf((21, 33, 33), (0.2, 0.065, 0.065))
    >>> int(psf.argmax()) == psf.size // 2
    True
    """
    if np.ndim(shape) != 1 or len(shape) not in (2, 3):
        raise ValueError(f"shape must be (z, y, x) or (y, x); got {shape!r}")
    if np.shape(spacing) not in ((), (len(shape),)):
        raise ValueError(f"spacing must be one number, or one for each of {len(shape)} axes; got {spacing!r}")
    check_choice("kind", kind, get_args(MicroscopeKind))
    sides = [check_integer("shape", side, 1) for side in shape]
    steps = [_positive("spacing", step) for step in np.broadcast_to(spacing, len(shape)).tolist()]
    emitted = _micrometres("wavelength", wavelength)
    exciting = emitted if excitation is None else _micrometres("excitation", excitation)
    if _positive("na", na) > _positive("refractive_index", refractive_index):
        raise ValueError(f"na cannot exceed refractive_index; got {na} and {refractive_index}")
    if max(np.multiply(sides, steps)) * na > _WIDEST * emitted:
        raise ValueError(
            f"the PSF would be {max(np.multiply(sides, steps)):,.0f} µm wide: give spacing in micrometres,"
            " or a smaller shape"
        )
    require_memory(32 * math.prod(sides), f"shape is {tuple(sides)}")

    *along_z, rows, columns = ((np.arange(n) - n // 2) * step for n, step in zip(sides, steps, strict=True))
    depths, planes = np.unique(np.abs(along_z[0] if along_z else [0.0]), return_inverse=True)
    unit = min(emitted, exciting) / na
    opening = check_number("pinhole", pinhole, 0, 100) * _AIRY_RADIUS * emitted / na
    reach = math.hypot(steps[-2] - rows[0], steps[-1] - columns[0]) + opening
    radii = np.arange(0, reach + unit, unit / _STEPS)
    profiles = _intensity(radii, depths, na, emitted, refractive_index)
    if kind == "confocal":
        profiles = _through_pinhole(profiles, radii, opening)
        profiles *= _intensity(radii, depths, na, exciting, refractive_index)
    places = min(math.ceil(_PLACES * max(steps[-2:]) / unit), _MOST_PLACES) | 1
    psf = _on_pixels(profiles, radii, (rows, columns), steps[-2:], places)[planes].reshape(sides)
    return (psf / psf.sum()).astype(np.float32)


def _positive(name: str, value: float) -> float:
    if not check_number(name, value, 0):
        raise ValueError(f"{name} must be greater than 0")
    return float(value)


def _micrometres(name: str, value: float) -> float:
    if not 0.1 <= _positive(name, value) <= 20:
        raise ValueError(f"{name} must be in micrometres, such as 0.52 for green light; got {value}")
    return float(value)


def _intensity(radii: NDArray, depths: NDArray, na: float, wavelength: float, index: float) -> NDArray:
    """The integral, for each depth and radius, by Gauss's rule with a few nodes for each turn of phase."""
    nodes, weights = roots_legendre(32 + round(3 * (radii[-1] * na + depths[-1] * index) / wavelength))
    across = (nodes + 1) / 2 * na / wavelength
    along = np.sqrt((index / wavelength) ** 2 - across**2)
    pupil = weights * across * np.exp(2j * np.pi * np.outer(depths, along))
    slabs = np.array_split(radii, 1 + len(radii) // 1024)
    return np.hstack([np.abs(pupil @ j0(2 * np.pi * np.outer(across, slab))) ** 2 for slab in slabs])


def _through_pinhole(profiles: NDArray, radii: NDArray, opening: float) -> NDArray:
    """Each radial profile's sum over a disc of radius `opening`, whose centre is at each of the radii."""
    step = radii[1]
    if opening < 2 * step:
        return profiles
    gathered = np.empty_like(profiles)
    for at, distance in enumerate(radii.clip(1e-9 * step)):
        near = slice(max(1, int((distance - opening) / step)), int((distance + opening) / step) + 2)
        rings = radii[near]
        # The angle of each ring about the axis that lies within the disc, by the law of cosines.
        arcs = np.arccos(((rings**2 + distance**2 - opening**2) / (2 * rings * distance)).clip(-1, 1))
        gathered[:, at] = profiles[:, near] @ (arcs * rings)
    return gathered


def _on_pixels(
    profiles: NDArray, radii: NDArray, centres: Sequence[NDArray], steps: Sequence[float], places: int
) -> NDArray:
    """Each radial profile's mean over `places` × `places` points in each pixel. One quadrant tells all."""
    within = (np.arange(places) - places // 2) / places
    (ys, down), (xs, across) = (np.unique(np.abs(each), return_inverse=True) for each in centres)
    distances = np.hypot(
        np.add.outer(ys, within * steps[0])[:, None, :, None], np.add.outer(xs, within * steps[1])[:, None]
    )
    means = map(functools.partial(np.interp, distances, radii), profiles)
    return np.stack([each.mean(axis=(2, 3))[np.ix_(down, across)] for each in means])
