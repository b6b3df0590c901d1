"""xarray's DataArray, which is recognised without importing xarray."""

import sys
from typing import Any

import numpy as np

#: The CF attributes that name other variables, which xarray moves into a variable's encoding.
_REFERENCES = (
    "grid_mapping",
    "coordinates",
    "cell_measures",
    "bounds",
    "climatology",
    "formula_terms",
    "geometry",
)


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

    names = batch_axes if np.iterable(batch_axes) and not isinstance(batch_axes, str) else [batch_axes]
    return {
        "channel_axis": axis("channel_axis", channel_axis),
        "batch_axes": [axis("batch_axes", name) for name in names],
        "sigma": aligned("sigma", sigma, data),
    }


def aligned(name: str, other: Any, data: Any) -> Any:
    """The values of `other` in the order of the data's dimensions and coordinates, if both have those."""
    if not (is_labelled(other) and is_labelled(data)):
        return other
    if not set(other.dims) <= set(data.dims):
        raise ValueError(f"{name} must have only the data's dimensions {data.dims}; got {other.dims}")
    for dim in other.dims:
        if dim in other.indexes and dim in data.indexes and not other.indexes[dim].equals(data.indexes[dim]):
            if not (other.indexes[dim].is_unique and data.indexes[dim].isin(other.indexes[dim]).all()):
                raise ValueError(
                    f"{name} must have one value at each of the data's coordinates along {dim!r}"
                )
            other = other.isel({dim: other.indexes[dim].get_indexer(data.indexes[dim])})
    return other.variable.set_dims(data.dims).data


def relabelled(data: Any, values: Any) -> Any:
    """New values under the name, dimensions, coordinates and attributes of `data`."""
    result = data.copy(data=values)
    # The input's chunks and packed dtype would be imposed when the result is saved.
    result.encoding = {key: value for key, value in data.encoding.items() if key in _REFERENCES}
    return result
