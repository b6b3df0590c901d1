"""Users' arguments to the forward models, checked and in the solver's form."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays.layout import Layout
from ..pipeline.measuring import measure_noise
from ..pipeline.options import Options
from ..pipeline.source import ArraySource
from ..validation import numeric_array


def known_sigma(options: Options) -> NDArray | None:
    """The σ that was given, which must be the same everywhere."""
    if options.sigma is not None and options.sigma.size > 1:
        raise ValueError("sigma must be one number")
    return None if options.sigma is None else np.array(options.sigma.item())


def gaps_in(array: NDArray) -> NDArray:
    """Where an array is NaN, infinite or masked."""
    return np.ma.getmaskarray(array) | ~np.isfinite(np.ma.getdata(array))


def widened(array: NDArray) -> NDArray:
    """A float64 or complex128 copy, without any mask."""
    return np.ma.getdata(array).astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def white_noise_in(channels: NDArray, gaps: NDArray) -> NDArray:
    """The σ of each real or complex channel, outside the gaps, as `denoise` finds it for "gaussian"."""
    source = ArraySource(np.ma.MaskedArray(channels, gaps))
    options = Options.of(source, {"noise": "gaussian", "channel_axis": 0, "mosaic": None})
    model = measure_noise(options, source).noise
    return np.sqrt([curve.variances[0] for curve in model.curves]).reshape(len(channels), -1).mean(axis=1)


def broadcast_mask(name: str, mask: Any, layout: Layout) -> NDArray:
    """Accept a mask of the data's shape, with or without its channel and batch axes. Non-zero means True."""
    values = numeric_array(name, mask)
    if gaps_in(values).any():
        raise ValueError(f"{name} must hold only true and false, but has NaN, infinite or masked entries")
    channel = () if layout.channel_axis is None else (layout.channel_axis,)
    for absent in ((), channel, layout.batch_axes, (*channel, *layout.batch_axes)):
        kept = [length for axis, length in enumerate(layout.shape) if axis not in absent]
        if len(kept) == values.ndim and all(m in (1, n) for m, n in zip(values.shape, kept, strict=True)):
            return np.broadcast_to(np.expand_dims(np.asarray(values) != 0, absent), layout.shape)
    raise ValueError(f"{name} must have the data's shape, {layout.shape}; got shape {values.shape}")
