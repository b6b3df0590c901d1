"""NumPy's .npy. It has no place for axes or a note."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..layout import Layout
from .document import Document
from .image import Image, plain_axes


class Npy(Document):
    title = "NPY"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            is_short = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
            shape, self.is_fortran, self.dtype = read(file)
            held = path.stat().st_size - file.tell()
        if self.dtype.kind not in "biufc" or not shape:
            raise ValueError(f"it holds {self.dtype} of shape {shape}, not an array of numbers")
        if held < (declared := math.prod(shape) * self.dtype.itemsize):
            raise ValueError(f"its header declares {declared:,} bytes of data, but it holds {held:,}")
        is_colour = len(shape) >= 3 and Layout.of(shape[-3:]).channel_axis is not None
        axes = plain_axes(len(shape) - 1) + "S" if is_colour else plain_axes(len(shape))
        self.images = [Image(shape, self.dtype, axes, lambda: np.load(path))]

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        dtype = images[0].dtype.newbyteorder(self.dtype.byteorder)
        _save(path, np.asarray(images[0].decode(), dtype, order="F" if self.is_fortran else "C"))

    @classmethod
    def check_foreign(cls, image: Image) -> None:
        pass

    @classmethod
    def create(cls, path: Path, images: Sequence[Image], note: str) -> None:
        _save(path, images[0].decode())


def _save(path: Path, array: np.ndarray) -> None:
    with path.open("wb") as file:  # Given a name, NumPy would add to one that ends in ".NPY".
        np.save(file, array)
