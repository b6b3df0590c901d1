"""Deblurring: the data is the unknown convolved with a point-spread function."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft

from ..arrays.layout import BatchAxes, ChannelAxis, Layout, result_dtype
from ..parallel import Progress
from ..pipeline.options import Options
from ..validation import numeric_array
from .inputs import gaps_in, known_sigma, white_noise_in, widened
from .mask import Mask
from .measurement import Measurement, conjugate_gradients
from .solver import restore

# An axis wraps if the squared step across its ends is at most this many times the largest beside it.
_SEAMLESS = 2.0


def deblur(
    data: ArrayLike,
    psf: ArrayLike,
    *,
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
    """Undo a known blur. The scene beyond the borders, which blurs into the data, is estimated too.

    Parameters
    ----------
    data
        Real or complex numbers. NaN, infinite and masked entries are filled in.
    psf
        The real point-spread function, of any size, centred at index ``length // 2`` and scaled here to sum
        to 1. It has an axis for each spatial axis; one with fewer acts along the last ones.
    sigma
        The standard deviation of the noise, which is taken to be white. Estimated if None.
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
    kernel = _plane_psf(psf, layout)

    def measure(item: tuple[int, ...]) -> Blur:
        view = layout.view(array, item)
        return Blur(widened(view), gaps_in(view), kernel, known)

    return restore(options, measure, result_dtype(array.dtype))


def _plane_psf(psf: Any, layout: Layout) -> NDArray:
    kernel, axes = numeric_array("psf", psf), layout.denoised_axes
    if kernel.dtype.kind == "c" or gaps_in(kernel).any():
        raise ValueError("psf must hold only finite real numbers")
    if kernel.ndim > len(axes):
        raise ValueError(
            f"psf must have at most the data's {len(axes)} spatial axes; got shape {kernel.shape}"
        )
    kernel = widened(kernel).reshape((1,) * (len(axes) - kernel.ndim) + kernel.shape)
    if abs(kernel.sum()) <= 1e-6 * np.abs(kernel).sum():
        raise ValueError("psf sums to zero, so the data's level cannot be restored; a blur sums to about 1")
    flat = tuple(index for index, axis in enumerate(axes) if axis not in layout.spatial_axes)
    return kernel.sum(axis=flat) / kernel.sum()


class Blur(Measurement):
    """A convolves circularly on a grid with room for the scene past each border, and keeps what was seen."""

    steps = 3

    def __init__(self, values: NDArray, missing: NDArray, psf: NDArray, sigma: NDArray | None) -> None:
        self.sigma = white_noise_in(values, missing) if sigma is None else sigma
        filled = Mask(values, missing, self.sigma).first_estimate()
        widths = [(0, 0)]
        for axis, (length, side) in enumerate(zip(values.shape[1:], psf.shape, strict=True), 1):
            extra = 0 if side == 1 or (side <= length and _wraps(filled, axis)) else side - 1
            extra = extra and fft.next_fast_len(length + extra, True) - length
            widths.append((extra // 2, extra - extra // 2))
        self.inside = tuple(
            slice(before, before + n) for (before, _), n in zip(widths, values.shape, strict=True)
        )
        self.extended, self.seen = np.pad(filled, widths, "edge"), np.pad(~missing, widths)
        self.values = self.seen * self.extended
        self.axes, space = tuple(range(1, values.ndim)), self.values.shape[1:]
        centred = np.pad(psf, [(0, n - side) for n, side in zip(space, psf.shape, strict=True)])
        self.response = fft.rfftn(np.roll(centred, [-(side // 2) for side in psf.shape], range(psf.ndim)))
        self.power = np.abs(self.response) ** 2

    def _filter(self, x: NDArray, response: NDArray) -> NDArray:
        if np.iscomplexobj(x):
            return self._filter(x.real, response) + 1j * self._filter(x.imag, response)
        return fft.irfftn(response * fft.rfftn(x, axes=self.axes), x.shape[1:], self.axes, overwrite_x=True)

    def forward(self, x: NDArray) -> NDArray:
        return self.seen * self._filter(x, self.response)

    def adjoint(self, y: NDArray) -> NDArray:
        return self._filter(self.seen * y, self.response.conj())

    def fit(self, near: NDArray, weight: NDArray) -> NDArray:
        """Had everything been seen, x would be `near` plus a filter of the misfit r, at a cost of rᵀ R r.

        R = 1 / (|H|² + weight). So the misfit where nothing was seen is chosen to make that cost least.
        """
        inverse = 1 / (self.power + weight)
        misfit = self.values - self.forward(near)
        if not self.seen.all():
            unseen = np.flatnonzero(~self.seen)

            def pull(r: NDArray) -> NDArray:
                return self._filter(r, inverse).take(unseen)

            def spread(values: NDArray) -> NDArray:
                r = np.zeros_like(misfit)
                r.put(unseen, values)
                return r

            right = -pull(misfit)
            misfit += spread(conjugate_gradients(lambda d: pull(spread(d)), right, 0 * right, self.steps))
        return near + self._filter(misfit, self.response.conj() * inverse)

    def first_estimate(self) -> NDArray:
        return self.fit(self.extended, np.array(0.05))

    def result(self, x: NDArray) -> NDArray:
        return x[self.inside]


def _wraps(values: NDArray, axis: int) -> bool:
    """Whether the data runs on smoothly from its end to its start, as it does after a circular blur."""
    if values.shape[axis] < 8 or values.size < 16 * values.shape[axis]:  # Too little to tell.
        return False
    around = np.moveaxis(values.take(range(-3, 3), axis), axis, 0)
    steps = np.mean(np.abs(np.diff(around, axis=0).reshape(5, -1)) ** 2, axis=1)
    return bool(steps[2] <= _SEAMLESS * np.delete(steps, 2).max())
