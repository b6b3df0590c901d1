"""An image in a file as an array of which only regions are read."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..excerpts import Region, draw_excerpts
from ..formats import Image, check_memory
from ..formats.raw import RawArray
from ..layout import Layout
from .arrays import Data
from .options import Reading
from .routing import exceeds


@dataclass(frozen=True)
class Parts:
    """An image's physical values without alpha, like those of `Data`. It can be sent to another process.

    Attributes
    ----------
    array
        The stored values.
    corner
        The first sample, which shows the dtype and the role of each axis.
    """

    image: Image
    array: Any
    reading: Reading
    corner: Data

    @classmethod
    def of(cls, image: Image, reading: Reading, scratch: Path) -> "Parts":
        """A file that cannot be read in parts where it lies is first copied to `scratch`."""
        if image.sliceable:
            array = image.sliceable(scratch)
        else:
            array = RawArray.at(scratch, 0, image.shape, image.dtype)
            array.allocate()
            array[()] = image.decode()
        return cls.over(image, array, reading)

    @classmethod
    @contextlib.contextmanager
    def opened(cls, image: Image, reading: Reading) -> Iterator["Parts"]:
        """The same, with a temporary folder for the copy."""
        with tempfile.TemporaryDirectory() as folder:
            yield cls.of(image, reading, Path(folder, "unpacked"))

    @classmethod
    def over(cls, image: Image, array: Any, reading: Reading) -> "Parts":
        """An image whose stored values are in `array`."""
        corner = image.part(array, _with_alpha(image, (slice(0, 1),) * len(image.shape)))
        return cls(image.storing(array), array, reading, Data.of(image, corner.read(), reading))

    @property
    def shape(self) -> tuple[int, ...]:
        pairs = zip(self.image.shape, self.image.axes, strict=True)
        return tuple(length - len(self.image.alpha) * (axis == "S") for length, axis in pairs)

    @property
    def dtype(self) -> np.dtype:
        return self.corner.values.dtype

    def in_file(self, region: Region) -> Region:
        """The same region with the alpha channel, if there is one."""
        return _with_alpha(self.image, region)

    def physical(self, region: Region) -> NDArray:
        """The values in a region, alpha included."""
        return self.image.part(self.array, self.in_file(region)).read()

    def colours(self, physical: NDArray) -> NDArray:
        """Such values without alpha."""
        return Data.of(self.image, physical, self.reading).values

    def read(self, regions: Sequence[Region]) -> list[NDArray]:
        """The values in each region."""
        return [self.colours(self.physical(region)) for region in regions]

    def data(self, region: Region) -> Data:
        """A region, as if it were the whole image."""
        return replace(self.corner, values=self.read([region])[0])


def is_too_large(image: Image) -> bool:
    """Whether an image should be read in parts, and can be."""
    return image.sliceable is not None and exceeds([image], None)


def data_or_excerpts(image: Image, reading: Reading, whole: bool) -> list[Data]:
    """The image; or excerpts of it, if it is too large and is not wanted `whole`."""
    if whole or not is_too_large(image):
        check_memory([image])
        return [Data.of(image, image.read(), reading)]
    with Parts.opened(image, reading) as parts:
        excerpts = draw_excerpts(parts.read, Layout.of(parts.shape, **parts.corner.layout))
        return [replace(parts.corner, values=each.values) for each in excerpts]


def _with_alpha(image: Image, region: Region) -> Region:
    triples = zip(region, image.shape, image.axes, strict=True)
    return tuple(slice(0, n) if image.alpha and axis == "S" else part for part, n, axis in triples)
