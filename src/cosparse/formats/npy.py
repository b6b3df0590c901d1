"""NumPy's .npy. It has no place for axes or a note."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .document import Document
from .image import Image, guessed_axes
from .raw import RawArray, slabs


class Npy(Document):
    title = "NPY"
    streams = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            is_short = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
            shape, self.is_fortran, self.dtype = read(file)
            held = path.stat().st_size - (offset := file.tell())
        if self.dtype.kind not in "biufc" or not shape:
            raise ValueError(f"it holds {self.dtype} of shape {shape}, not an array of numbers")
        if held < (declared := math.prod(shape) * self.dtype.itemsize):
            raise ValueError(f"its header declares {declared:,} bytes of data, but it holds {held:,}")
        order = range(len(shape))[:: -1 if self.is_fortran else 1]
        self.array = RawArray.at(path, offset, shape, self.dtype, order)
        axes = guessed_axes(shape)
        self.images = [Image(shape, self.dtype, axes, lambda: np.load(path), sliceable=lambda _: self.array)]

    def order(self, image: Image) -> Sequence[int]:
        return range(len(image.shape))[:: -1 if self.is_fortran else 1]

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        (image,) = images
        _save(path, image, image.dtype.newbyteorder(self.dtype.byteorder), self.order(image))

    @classmethod
    def check_foreign(cls, image: Image) -> None:
        pass

    @classmethod
    def create(cls, path: Path, images: Sequence[Image], note: str) -> None:
        _save(path, images[0], images[0].dtype, cls.new_order(images[0]))


def _save(path: Path, image: Image, dtype: np.dtype, order: Sequence[int]) -> None:
    header = {
        "descr": np.lib.format.dtype_to_descr(dtype),
        "fortran_order": order[0] > 0,
        "shape": image.shape,
    }
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(slab.data for slab in slabs(image.decode().transpose(order), dtype))
