"""xarray's DataArray, which is recognised without importing xarray."""

import sys
from typing import Any

from numpy.typing import NDArray

from ..validation import numeric_array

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


def axis_number(option: str, name: Any, data: Any) -> Any:
    """The axis that the name of one of the data's dimensions stands for. Anything else is left as it is."""
    if not (is_labelled(data) and isinstance(name, str)) or name == "auto":
        return name
    if name not in data.dims:
        raise ValueError(f"{option} must be an axis or one of the dimensions {data.dims}; got {name!r}")
    return data.get_axis_num(name)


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


def matched_pair(**named: Any) -> tuple[NDArray, NDArray]:
    """Two arrays that are to be compared sample by sample, given under the names of their arguments."""
    (name, first), (other, second) = named.items()
    first, second = numeric_array(name, first), numeric_array(other, aligned(other, second, first))
    if first.shape != second.shape:
        raise ValueError(f"{other} must have the shape of {name}, {first.shape}; got {second.shape}")
    return first, second
