"""Inpainting: some samples are measured, and the rest are not."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import laplace

from ..arrays.filling import fill_missing
from ..arrays.labels import aligned
from ..arrays.layout import BatchAxes, ChannelAxis, result_dtype
from ..parallel import Progress
from ..pipeline.options import Options
from ..validation import numeric_array
from .inputs import broadcast_mask, gaps_in, known_sigma, widened
from .measurement import Measurement, conjugate_gradients
from .solver import restore

_SMOOTHING_STEPS = 30
# Noise under this share of the data's spread cannot be told from a clean picture's grain, and is kept.
_EVIDENT_NOISE = 0.12
_FEWEST_PAIRS = 200


def inpaint(
    data: ArrayLike,
    *,
    missing: ArrayLike | None = None,
    sigma: float | None = None,
    method: Any = "grouped",
    quality: str = "balanced",
    channel_axis: ChannelAxis = "auto",
    batch_axes: BatchAxes = (),
    spacing: Sequence[float] | None = None,
    patch_shape: int | Sequence[int] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: Progress | None = None,
) -> NDArray:
    """Fill in missing samples: scattered pixels, dead lines, scratches and text.

    Parameters
    ----------
    data
        Real or complex numbers. NaN, infinite and masked entries are missing.
    missing
        True where more samples are missing. It has the data's shape, with or without channel and batch axes.
    sigma
        The standard deviation of the noise in the known samples. With 0 they are returned exactly. By default
        they are too, unless their noise is evident: over an eighth of their own standard deviation.
    method, quality, channel_axis, batch_axes, spacing, patch_shape, n_jobs, random_state, progress
        As for `denoise`.

    Returns
    -------
    ndarray
        The data's shape and units, with the dtype that `denoise` would give.
    """
    array = numeric_array("data", data)
    options = Options.of(array, locals())
    layout, known = options.layout, known_sigma(options)
    gaps = gaps_in(array) | (
        False if missing is None else broadcast_mask("missing", aligned("missing", missing, data), layout)
    )

    def measure(item: tuple[int, ...]) -> Mask:
        return Mask(widened(layout.view(array, item)), layout.view(gaps, item), known)

    return restore(options, measure, result_dtype(array.dtype))


class Mask(Measurement):
    """A keeps the samples that are not `missing`."""

    def __init__(self, values: NDArray, missing: NDArray, sigma: NDArray | None) -> None:
        if missing.reshape(len(missing), -1).all(axis=1).any():
            raise ValueError("every sample of a channel or item is missing: there is nothing to fill it from")
        self.values, self.missing = np.where(missing, 0, values), missing
        self.sigma = np.array(list(map(_evident_sigma, self.values, ~missing))) if sigma is None else sigma
        self.is_complete = not (missing.any() or self.sigma.any())

    def forward(self, x: NDArray) -> NDArray:
        return np.where(self.missing, 0, x)

    def adjoint(self, y: NDArray) -> NDArray:
        return self.forward(y)

    def fit(self, near: NDArray, weight: NDArray) -> NDArray:
        return np.where(self.missing, near, (self.values + weight * near) / (1 + weight))

    def first_estimate(self) -> NDArray:
        return np.stack(list(map(interpolate, self.values, self.missing)))

    def result(self, x: NDArray) -> NDArray:
        is_noisy = np.reshape(self.sigma > 0, (-1, *(1,) * (x.ndim - 1)))
        return np.where(self.missing | is_noisy, x, self.values)


def interpolate(plane: NDArray, missing: NDArray) -> NDArray:
    """Fill the gaps so that the plane bends little: a few steps towards the least ‖Δx‖²."""
    if np.iscomplexobj(plane):
        return interpolate(plane.real, missing) + 1j * interpolate(plane.imag, missing)
    if not missing.any():
        return plane

    def bend(x: NDArray) -> NDArray:
        return missing * laplace(laplace(x))

    centre = np.median(plane[~missing])
    guess = fill_missing(plane - centre, missing)
    guess += conjugate_gradients(bend, -bend(guess), np.zeros_like(guess), _SMOOTHING_STEPS)
    return np.where(missing, guess + centre, plane)


def _evident_sigma(plane: NDArray, known: NDArray) -> float:
    """The variogram of the known samples, extrapolated to distance 0, if that is plainly more than grain."""
    spreads = []
    for lag in (1, 2):
        steps = []
        for axis in range(plane.ndim):
            values, present = np.moveaxis(plane.real, axis, 0), np.moveaxis(known, axis, 0)
            steps.append((values[lag:] - values[:-lag])[present[lag:] & present[:-lag]])
        sizes = np.abs(np.concatenate(steps))
        if len(sizes) < _FEWEST_PAIRS:
            return 0.0
        spreads.append(np.median(sizes) / 0.954)  # The median of |a − b| for Gaussian a and b.
    near, far = spreads
    # Where the spread grows with distance, as a texture's does, little of it is noise.
    if far > 1.2 * near or near < _EVIDENT_NOISE * plane.real[known].std():
        return 0.0
    return float(np.sqrt(min(near**2, 2 * near**2 - far**2)))
