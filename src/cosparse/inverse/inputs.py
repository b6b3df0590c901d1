"""Users' arguments to the forward models, checked and in the solver's form."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays.layout import Layout
from ..noise.model import NoiseModel
from ..pipeline.options import Options
from ..pipeline.source import ArraySource
from ..validation import is_dask


def known_sigma(options: Options) -> NDArray | None:
    """The σ that was given, which must be the same everywhere."""
    if isinstance(options.noise, NoiseModel):
        return np.array(options.noise.sigma)
    if options.sigma is not None and options.sigma.size > 1:
        raise ValueError("sigma must be one number")
    return None if options.sigma is None else np.array(options.sigma.item())


def gaps_in(array: NDArray) -> NDArray:
    """Where an array is NaN, infinite or masked."""
    return np.ma.getmaskarray(array) | ~np.isfinite(np.ma.getdata(array))


def widened(array: NDArray) -> NDArray:
    """A float64 or complex128 copy, without any mask."""
    return np.ma.getdata(array).astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def mask_with_axes(name: str, mask: Any, layout: Layout) -> Any:
    """Accept a mask of the data's shape, with or without its channel and batch axes. Non-zero means True.

    The result has all the data's axes, of length 1 where it was not given.
    """
    values = ArraySource.of(name, mask).array
    if not is_dask(values) and gaps_in(values).any():
        raise ValueError(f"{name} must hold only true and false, but has NaN, infinite or masked entries")
    channel = () if layout.channel_axis is None else (layout.channel_axis,)
    for absent in ((), channel, layout.batch_axes, (*channel, *layout.batch_axes)):
        kept = [length for axis, length in enumerate(layout.shape) if axis not in absent]
        if len(kept) == values.ndim and all(m in (1, n) for m, n in zip(values.shape, kept, strict=True)):
            return (values != 0)[
                *(None if axis in absent else slice(None) for axis in range(len(layout.shape)))
            ]
    raise ValueError(f"{name} must have the data's shape, {layout.shape}; got shape {values.shape}")
