"""Data of which regions can be read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..arrays.labels import is_labelled
from ..arrays.layout import Region
from ..validation import is_dask, numeric_array


class Source(Protocol):
    """An array in memory, in Dask or in a file."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def read(self, regions: Sequence[Region]) -> Sequence[NDArray]:
        """The values in each region, masked where they are missing."""


@dataclass(frozen=True)
class ArraySource:
    """A NumPy or Dask array."""

    array: Any

    @classmethod
    def of(cls, name: str, data: Any) -> "ArraySource":
        """Accept those, whatever NumPy can make one of, or a DataArray."""
        data = data.data if is_labelled(data) else data
        if not is_dask(data):
            return cls(numeric_array(name, data))
        if np.isnan(data.shape).any():
            raise ValueError(f"{name} must have a known shape: call its compute_chunk_sizes() first")
        numeric_array(name, np.broadcast_to(np.zeros((), data.dtype), data.shape))
        return cls(data)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    def read(self, regions: Sequence[Region]) -> Sequence[NDArray]:
        parts = [self.array[region] for region in regions]
        if not is_dask(self.array):
            return parts
        import dask

        return dask.compute(*parts)  # Together, so that a chunk that several need is made once.
