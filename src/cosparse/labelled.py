"""xarray's DataArray, which is recognised without importing xarray."""

import sys
from typing import Any

import numpy as np


def is_labelled(value: object) -> bool:
    """Whether `value` is a DataArray."""
    return isinstance(value, getattr(sys.modules.get("xarray"), "DataArray", ()))


def positional_options(data: Any, channel_axis: Any, batch_axes: Any, sigma: Any) -> dict[str, Any]:
    """These options of `denoise`, with the names of dimensions turned into axes."""

    def axis(option: str, name: Any) -> Any:
        if not isinstance(name, str) or (option, name) == ("channel_axis", "auto"):
            return name
        if name not in data.dims:
            raise ValueError(f"{option} must be an axis or one of the dimensions {data.dims}; got {name!r}")
        return data.get_axis_num(name)

    if is_labelled(sigma):
        if not set(sigma.dims) <= set(data.dims):
            raise ValueError(f"sigma must have only the data's dimensions {data.dims}; got {sigma.dims}")
        sigma = sigma.variable.set_dims(data.dims).data
    names = batch_axes if np.iterable(batch_axes) and not isinstance(batch_axes, str) else [batch_axes]
    return {
        "channel_axis": axis("channel_axis", channel_axis),
        "batch_axes": [axis("batch_axes", name) for name in names],
        "sigma": sigma,
    }


def relabelled(data: Any, values: Any) -> Any:
    """New values under the name, dimensions, coordinates and attributes of `data`."""
    result = data.copy(data=values)
    result.encoding = {}  # The input's chunks and packed dtype would be imposed when the result is saved.
    return result
