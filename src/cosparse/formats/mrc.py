"""MRC and CCP4 maps, through mrcfile."""

import bz2
import gzip
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np
from mrcfile.bzip2mrcfile import Bzip2MrcFile
from mrcfile.gzipmrcfile import GzipMrcFile
from numpy.typing import NDArray

from .document import Document
from .image import Image
from .raw import RawArray, slabs

#: Particles and tilts are separate exposures, whatever the header says.
_STACKS = (".mrcs", ".st", ".ali")
_IMOD_STAMP = 1146047817


class Mrc(Document):
    title = "MRC"
    streams = True
    dtypes = ("int8", "int16", "uint16", "float16", "float32", "complex64")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # Microscopes commonly leave out the format's stamps, which only the permissive mode accepts.
        with mrcfile.open(path, header_only=True, permissive=True) as file:
            self.header, self.extended_header = file.header.copy(), file.extended_header
            self.opener: Any = {GzipMrcFile: gzip.open, Bzip2MrcFile: bz2.open}.get(type(file))
        header = self.header
        shape = mrcfile.utils.data_shape_from_header(header)
        self.dtype = mrcfile.utils.data_dtype_from_header(header)
        if min(shape) < 1:
            raise ValueError(f"its header declares the impossible shape {shape}")
        stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype)[38:40]
        # Before the standard of 2014, most programs wrote bytes without a sign.
        is_unsigned = self.dtype == np.int8 and (
            not flags & 1 if stamp == _IMOD_STAMP else header.nversion == 0 and header.dmax > 127
        )
        is_stack = len(shape) == 3 and (header.ispg == 0 or path.suffix.lower() in _STACKS)
        steps = [float(header.cella[axis]) / (int(header[f"m{axis}"]) or 1) for axis in "xyz"]
        order = [int(header[field]) - 1 for field in ("mapc", "mapr", "maps")]
        image = Image(
            shape,
            np.dtype(np.uint8) if is_unsigned else self.dtype,
            "NYX" if is_stack else "NZYX"[-len(shape) :],
            self._decode,
            spacing={axis: steps[at] for axis, at in zip("XYZ", order, strict=True) if 0 <= at < 3},
            unit="angstrom",
            sliceable=self._sliceable,
        )
        self.images = [image]

    def _decode(self) -> NDArray:
        with mrcfile.open(self.path, permissive=True) as file:
            if file.data is None:
                raise ValueError("the file is cut short: it holds less data than its header declares")
            return file.data.view(np.uint8) if self.images[0].dtype == np.uint8 else file.data

    def _sliceable(self, scratch: Path) -> RawArray:
        (image,), start = self.images, self.header.nbytes + int(self.header.nsymbt)
        array = RawArray.at(self.path, start, image.shape, image.dtype.newbyteorder(self.dtype.byteorder))
        return array.unpacked(scratch, self.opener) if self.opener else array.checked()

    def adapt(self, image: Image) -> Image:
        if image.dtype == np.int8:
            raise ValueError("programs disagree on the sign of bytes in MRC; use --dtype int16")
        return image

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        extended = b"" if self.extended_header is None else self.extended_header.tobytes()
        _save(path, self.header.copy(), extended, images[0].decode(), note)

    @classmethod
    def check_foreign(cls, image: Image) -> None:
        if not 2 <= len(image.shape) <= 3 or "S" in image.axes:
            raise cls.shape_error(image, "grey pictures and volumes")

    @classmethod
    def create(cls, path: Path, images: Sequence[Image], note: str) -> None:
        (image,) = images
        stored = image.arranged("TCZYX")
        # mrcfile makes the header, from one sample, since it would want them all at once.
        with mrcfile.new(path, np.zeros((1,) * stored.ndim, np.float32)) as file:
            header = file.header
            header.nz, header.ny, header.nx = header.mz, header.my, header.mx = (1, *stored.shape)[-3:]
            if set(image.axes) & set("NTC") or path.suffix.lower() in _STACKS:
                header.ispg, header.mz = 0, 1
            file.voxel_size = tuple(image.spacing_in("angstrom").get(axis, 0) for axis in "XYZ")
        _save(path, header.copy(), b"", stored, note)

    @classmethod
    def new_order(cls, image: Image) -> Sequence[int]:
        return image.axis_order("TCZYX")


def _save(path: Path, header: Any, extended: bytes, stored: Any, note: str) -> None:
    byte_order = header.mode.dtype.byteorder
    header.mode = mrcfile.utils.mode_from_dtype(
        np.dtype(np.int8) if stored.dtype == np.uint8 else stored.dtype
    )
    header.map, header.nsymbt = mrcfile.constants.MAP_ID, len(extended)
    header.machst = mrcfile.utils.machine_stamp_from_byte_order(byte_order)
    header.dmin, header.dmax, header.dmean, header.rms = _statistics(stored)
    _label(header, note)
    with gzip.open(path, "wb") if path.suffix.lower() == ".gz" else path.open("wb") as file:
        file.write(header.tobytes() + extended)
        for slab in slabs(stored, stored.dtype.newbyteorder(byte_order)):
            file.write(slab.tobytes())


def _statistics(stored: Any) -> tuple[float, ...]:
    """The least, greatest and mean value, which complex data has marked as unknown, and the deviation."""
    with np.errstate(invalid="ignore"):
        wide = np.result_type(stored.dtype, np.float64)
        rows = [(s.size, s.min(), s.max(), s.mean(dtype=wide), s.var(dtype=wide)) for s in slabs(stored)]
        sizes, lows, highs, means, variances = map(np.array, zip(*rows, strict=True))
        mean = np.average(means, weights=sizes)
        deviation = np.sqrt(np.average(variances.real + np.abs(means - mean) ** 2, weights=sizes))
    return (0, -1, -2, deviation) if wide.kind == "c" else (lows.min(), highs.max(), mean, deviation)


def _label(header: Any, note: str) -> None:
    """Use as many of the ten labels as are free."""
    for line in textwrap.wrap(note, 80):
        if 0 <= header.nlabl < len(header.label):
            header.label[int(header.nlabl)] = line.encode()
            header.nlabl += 1
