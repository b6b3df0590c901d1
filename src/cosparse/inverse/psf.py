"""A user's point-spread functions in the solver's form, and their extent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays.layout import Layout
from ..validation import numeric_array
from .inputs import gaps_in, widened

# The core of a PSF holds this share of its energy, and its halo this share of its light.
_CORE_SHARE, _HALO_SHARE = 0.95, 0.9


def plane_psfs(psf: Any, layout: Layout, is_complex: bool) -> NDArray:
    """An array (1 or planes, *sides) whose PSFs each sum to 1, without their empty margins."""
    kernels = [_checked(each, layout) for each in _of_channels(psf, layout)]
    # Odd sides keep the centre in place when PSFs are padded or trimmed alike at both ends.
    radii = np.max([each.shape for each in kernels], axis=0) // 2
    stack = np.stack(
        [
            np.pad(each, [(r - n // 2, r - (n - 1) // 2) for r, n in zip(radii, each.shape, strict=True)])
            for each in kernels
        ]
    )
    reach = np.abs(np.argwhere(stack.any(axis=0)) - radii).max(axis=0)
    stack = stack[:, *map(slice, radii - reach, radii + reach + 1)]
    return stack.repeat(1 + is_complex, axis=0) if len(stack) > 1 else stack


def _of_channels(psf: Any, layout: Layout) -> list[Any]:
    """One PSF for each channel, or one for all."""
    axes, channel = layout.denoised_axes, layout.channel_axis
    count = 1 if channel is None else layout.shape[channel]
    if isinstance(psf, list | tuple) and psf and all(getattr(each, "ndim", 0) == len(axes) for each in psf):
        if len(psf) not in (1, count):
            raise ValueError(f"psf holds {len(psf)} PSFs, and must hold one for each of the {count} channels")
        return list(psf)
    kernel = numeric_array("psf", psf)
    if kernel.ndim <= len(axes):
        return [kernel]
    if channel is not None and kernel.ndim == len(axes) + 1:
        for axis in sum(each < channel for each in axes), 0:
            if kernel.shape[axis] in (1, count):
                return list(np.moveaxis(kernel, axis, 0))
    channels = "" if channel is None else f", and one for its {count} channels"
    raise ValueError(
        f"psf must have at most the data's {len(axes)} spatial axes{channels}; got shape {kernel.shape}"
    )


def _checked(psf: Any, layout: Layout) -> NDArray:
    kernel, axes = numeric_array("psf", psf), layout.denoised_axes
    if kernel.dtype.kind == "c" or gaps_in(kernel).any():
        raise ValueError("psf must hold only finite real numbers")
    kernel = widened(kernel).reshape((1,) * (len(axes) - kernel.ndim) + kernel.shape)
    if abs(kernel.sum()) <= 1e-6 * np.abs(kernel).sum():
        raise ValueError("psf sums to zero, so the data's level cannot be restored; a blur sums to about 1")
    flat = tuple(index for index, axis in enumerate(axes) if axis not in layout.spatial_axes)
    return kernel.sum(axis=flat) / kernel.sum()


def core_radii(psfs: NDArray) -> list[int]:
    """Along each axis, the distance from the centre within which each PSF has nearly all of its energy."""
    return _radii(psfs**2, _CORE_SHARE)


def halo_radii(psfs: NDArray) -> list[int]:
    """The same for most of its light, which in a widefield microscope goes much farther."""
    return _radii(np.abs(psfs), _HALO_SHARE)


def _radii(weights: NDArray, share: float) -> list[int]:
    radii = []
    for axis, side in enumerate(weights.shape[1:], 1):
        profiles = np.moveaxis(weights, axis, 1).reshape(len(weights), side, -1).sum(axis=2)
        distances = np.abs(np.arange(side) - side // 2)
        within = np.cumsum([np.bincount(distances, each) for each in profiles], axis=1)
        radii.append(int(np.argmax(within >= share * within[:, -1:], axis=1).max()))
    return radii
