"""Uncompressed samples in a file, read and written in parts.

A memory map of the whole file would count against a cap on the process, so only a window is mapped at a time.
"""

import errno
import math
import mmap
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

#: The most bytes that are mapped, or read as one piece.
WINDOW = 2**24


@dataclass(frozen=True)
class RawArray:
    """An array in a file. Indexing gives a view, `np.asarray` reads, and assignment writes."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def at(
        cls,
        path: Path,
        offset: int,
        shape: Sequence[int],
        dtype: DTypeLike,
        order: Sequence[int] | None = None,
    ) -> "RawArray":
        """The array that starts at `offset`. `order` lists its axes from the slowest, by default as in C."""
        order = list(order or range(len(shape)))
        size = np.dtype(dtype).itemsize
        strides = [
            size * math.prod(shape[a] for a in order[order.index(axis) + 1 :]) for axis in sorted(order)
        ]
        return cls(path.absolute(), int(offset), tuple(shape), tuple(strides), np.dtype(dtype))

    def checked(self) -> "RawArray":
        """This array, if the file is long enough to hold it."""
        if self.path.stat().st_size < self.offset + self.nbytes:
            raise ValueError("the file is cut short: it holds less data than its header declares")
        return self

    def allocate(self) -> None:
        """Make the file. Its room is claimed now, since a full disk would kill a process that maps it."""
        if shutil.disk_usage(self.path.parent).free < self.nbytes:
            raise OSError(errno.ENOSPC, f"No room for a working copy of {self.nbytes / 1e9:,.1f} GB")
        with self.path.open("wb") as file:
            file.truncate(self.nbytes)
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, self.nbytes)

    def unpacked(self, path: Path, opener: Callable[..., Any]) -> "RawArray":
        """This array of a compressed file, which `opener` reads, after that is inflated to `path`."""
        with opener(self.path) as packed, path.open("wb") as file:
            shutil.copyfileobj(packed, file, WINDOW)
        return replace(self, path=path.absolute()).checked()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["RawArray"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> "RawArray":
        """Takes integers, and slices without a step."""
        offset, shape, strides = self.offset, [], []
        parts = index if isinstance(index, tuple) else (index,)
        for axis, (length, stride) in enumerate(zip(self.shape, self.strides, strict=True)):
            chosen = range(length)[parts[axis] if axis < len(parts) else slice(None)]
            offset += stride * (chosen.start if isinstance(chosen, range) else chosen)
            if isinstance(chosen, range):
                shape.append(len(chosen))
                strides.append(stride)
        return replace(self, offset=offset, shape=tuple(shape), strides=tuple(strides))

    def transpose(self, axes: Sequence[int]) -> "RawArray":
        shape, strides = (tuple(values[axis] for axis in axes) for values in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def reshape(self, *shape: int) -> "RawArray":
        """For an array in C order. One length may be −1."""
        lengths = np.broadcast_to(0, self.shape).reshape(shape).shape
        return self.at(self.path, self.offset, lengths, self.dtype)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        values = np.empty(self.shape, self.dtype if dtype is None else dtype)
        with self.path.open("rb") as file:
            self._exchange(file, values, mmap.ACCESS_READ)
        return values

    def __setitem__(self, index: Any, values: NDArray) -> None:
        with self.path.open("rb+") as file:
            self[index]._exchange(file, values, mmap.ACCESS_WRITE)

    def _exchange(self, file: BinaryIO, values: NDArray, access: int) -> None:
        extents = [(length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True)]
        if (span := sum(extents) + self.dtype.itemsize) > WINDOW:
            axis = int(np.argmax(extents))
            for half in slice(self.shape[axis] // 2), slice(self.shape[axis] // 2, None):
                index = (*[slice(None)] * axis, half)
                self[index]._exchange(file, values[index], access)
            return
        lead = self.offset % mmap.ALLOCATIONGRANULARITY
        window = mmap.mmap(file.fileno(), lead + span, access=access, offset=self.offset - lead)
        stored: NDArray = np.ndarray(self.shape, self.dtype, window, lead, self.strides)
        np.copyto(*((values, stored) if access == mmap.ACCESS_READ else (stored, values)))


def slabs(array: Any, dtype: DTypeLike | None = None) -> Iterator[NDArray]:
    """A NumPy or raw array as contiguous pieces that follow each other in C order."""
    row = array.nbytes // len(array)
    if row > WINDOW:
        for part in array:
            yield from slabs(part, dtype)
    else:
        for start in range(0, len(array), WINDOW // row):
            yield np.ascontiguousarray(array[start : start + WINDOW // row], dtype)
