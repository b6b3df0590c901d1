"""Users' arguments to the forward models, checked and in the solver's form."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..layout import Layout
from ..noise.white import white_sigma
from ..validation import check_number, numeric_array


def known_sigma(sigma: Any) -> NDArray | None:
    """Accept None, or a standard deviation."""
    return None if sigma is None else np.array(check_number("sigma", sigma, 0))


def gaps_in(array: NDArray) -> NDArray:
    """Where an array is NaN, infinite or masked."""
    return np.ma.getmaskarray(array) | ~np.isfinite(np.ma.getdata(array))


def widened(array: NDArray) -> NDArray:
    """A float64 or complex128 copy, without any mask."""
    return np.ma.getdata(array).astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def white_noise_in(channels: NDArray, gaps: NDArray) -> NDArray:
    """The standard deviation of the white noise in each real or complex channel, leaving out the gaps."""
    parts = (channels.real, channels.imag) if np.iscomplexobj(channels) else (channels,)
    return np.mean([white_sigma(np.where(gaps, np.nan, part)) for part in parts], axis=0)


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
