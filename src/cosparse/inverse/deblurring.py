"""`deblur`."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays.layout import BatchAxes, ChannelAxis, is_auto
from ..choices import Outliers
from ..parallel import Progress
from ..pipeline.options import Options
from ..pipeline.routes import process
from ..pipeline.source import ArraySource
from ..validation import check_choice
from .deconvolution import fit_deconvolution
from .psf import plane_psfs
from .recording import Imaging


def deblur(
    data: ArrayLike,
    psf: ArrayLike | Sequence[ArrayLike],
    *,
    sigma: Any = None,
    noise: Any = "auto",
    background: float | Sequence[float] | str = "auto",
    nonnegative: bool | str = "auto",
    outliers: str = "remove",
    method: Any = "grouped",
    quality: str = "balanced",
    channel_axis: ChannelAxis = "auto",
    batch_axes: BatchAxes = (),
    spacing: Sequence[float] | None = None,
    patch_shape: int | Sequence[int] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: Progress | None = None,
    memory: int | str | None = None,
) -> Any:
    """Undo a known blur. The scene beyond the borders, which blurs into the data, is estimated too.

    Parameters
    ----------
    data
        Real or complex numbers. NaN, infinite and masked entries are filled in. A Dask array gives a lazy
        Dask array, and an xarray DataArray keeps its labels.
    psf
        The real point-spread function, of any size, centred at index ``length // 2`` and scaled here to sum
        to 1. It has an axis for each spatial axis; one with fewer acts along the last ones. For one PSF for
        each channel, pass a list of arrays, or an array with a channel axis where the data has it or first.
    background
        The level of the sky, or of the glow and the camera's offset, in the data's units: a number, or one
        for each channel. It stays in the result. "auto" finds a smooth one where the data shows a plateau.
    nonnegative
        Whether the result is kept from falling under 0. With "auto" it is for counts: data with photon noise
        whose level is not negative, and whole numbers from 0 up.
    outliers
        "remove" leaves out samples that are too sharp to have come through this PSF, such as hot pixels.
        "keep" sharpens them like the rest.
    sigma, noise, method, quality, channel_axis, batch_axes, spacing, patch_shape
        As for `denoise`.
    n_jobs, random_state, progress, memory
        As for `denoise`.

    Returns
    -------
    ndarray
        The data's shape and units, with the dtype that `denoise` would give.

    Examples
    --------
    >>> psf, stars = np.outer(*[np.hanning(9)] * 2), np.zeros((64, 64))
    >>> stars[20, 30] = stars[24, 32] = 1e5
    >>> from scipy.ndimage import convolve
    >>> counts = np.random.default_rng(0).poisson(100 + convolve(stars, psf / psf.sum()))
    >>> np.argwhere(deblur(counts, psf) > 4e4).tolist()
    [[20, 30], [24, 32]]
    """
    arguments, source = dict(locals()), ArraySource.of("data", data)
    options = Options.of(source, arguments | {"mosaic": None, "outliers": "keep"}, data)
    return process(for_deblurring(options, psf, background, nonnegative, outliers), source, data)


def for_deblurring(options: Options, psf: Any, background: Any, nonnegative: Any, outliers: str) -> Options:
    """The options with these arguments of `deblur`, checked."""
    check_choice("outliers", outliers, get_args(Outliers))
    if not (is_auto(nonnegative) or isinstance(nonnegative, bool | np.bool_)):
        raise ValueError(f"nonnegative must be 'auto', True or False; got {nonnegative!r}")
    bound, is_complex = None if is_auto(nonnegative) else bool(nonnegative), options.dtype.kind == "c"
    if is_complex and (bound or not is_auto(background)):
        raise ValueError("complex data cannot have a background or be nonnegative")
    psfs, levels = plane_psfs(psf, options.layout, is_complex), _backgrounds(background, options)
    imaging = Imaging(psfs, levels, bound, outliers == "remove")
    return replace(options, restoration=functools.partial(fit_deconvolution, imaging))


def _backgrounds(background: Any, options: Options) -> NDArray | None:
    if is_auto(background):
        return None
    layout, levels = options.layout, np.asarray(background)
    count = 1 if layout.channel_axis is None else layout.shape[layout.channel_axis]
    if (
        levels.dtype.kind not in "iuf"
        or levels.shape not in ((), (1,), (count,))
        or not np.isfinite(levels).all()
    ):
        raise ValueError(f"background must be 'auto', a number, or one for each channel; got {background!r}")
    return levels.astype(float)
