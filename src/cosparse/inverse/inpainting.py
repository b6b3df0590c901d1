"""`inpaint`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays.labels import aligned, is_labelled
from ..arrays.layout import BatchAxes, ChannelAxis
from ..parallel import Progress
from ..pipeline.options import Options
from ..pipeline.routes import process
from ..pipeline.source import ArraySource
from ..validation import is_dask
from .filling import fit_filling
from .inputs import mask_with_axes


def inpaint(
    data: ArrayLike,
    *,
    missing: ArrayLike | None = None,
    sigma: Any = None,
    noise: Any = "auto",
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
    """Fill in missing samples: scattered pixels, dead lines, scratches and text.

    Parameters
    ----------
    data
        Real or complex numbers. NaN, infinite and masked entries are missing. A Dask array gives a lazy Dask
        array, and an xarray DataArray keeps its labels.
    missing
        True where more samples are missing. It has the data's shape, with or without channel and batch axes.
    sigma, noise
        The noise in the known samples, as for `denoise`. With ``sigma=0`` they are returned exactly. By
        default they are too, unless their noise is evident: over an eighth of their own standard deviation.
    method, quality, channel_axis, batch_axes, spacing, patch_shape, n_jobs, random_state, progress, memory
        As for `denoise`.

    Returns
    -------
    ndarray
        The data's shape and units, with the dtype that `denoise` would give.
    """
    arguments, source = dict(locals()), ArraySource.of("data", data)
    options = Options.of(source, arguments | {"mosaic": None}, data)
    mask: Any = aligned("missing", missing, data)
    mask = mask.data if is_labelled(mask) else mask
    if is_dask(mask) and is_dask(source.array):  # It may be as large as the data.
        gaps = mask_with_axes("missing", mask, options.layout)
        source, mask = ArraySource(np.where(gaps, np.float32(np.nan), source.array)), None
    return process(for_inpainting(options, mask), source, data)


def for_inpainting(options: Options, missing: Any) -> Options:
    """The options with this argument of `inpaint`, checked."""
    mask = None if missing is None else np.asarray(mask_with_axes("missing", missing, options.layout))
    return replace(options, restoration=fit_filling, missing=mask)
