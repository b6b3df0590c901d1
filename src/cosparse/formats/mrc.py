"""MRC and CCP4 maps, through mrcfile."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np
from numpy.typing import NDArray

from .document import Document
from .image import Image

#: Particles and tilts are separate exposures, whatever the header says.
_STACKS = (".mrcs", ".st", ".ali")
_FROM_DATA = ("mode", "dmin", "dmax", "dmean", "rms", "machst", "map", "nsymbt")
_IMOD_STAMP = 1146047817


class Mrc(Document):
    title = "MRC"
    dtypes = ("int8", "int16", "uint16", "float16", "float32", "complex64")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # Microscopes commonly leave out the format's stamps, which only the permissive mode accepts.
        with mrcfile.open(path, header_only=True, permissive=True) as file:
            self.header, self.extended_header = file.header.copy(), file.extended_header
        header = self.header
        shape = mrcfile.utils.data_shape_from_header(header)
        self.dtype = mrcfile.utils.data_dtype_from_header(header)
        if min(shape) < 1:
            raise ValueError(f"its header declares the impossible shape {shape}")
        stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype)[38:40]
        is_unsigned = self.dtype == np.int8 and stamp == _IMOD_STAMP and not flags & 1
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
        )
        self.images = [image]

    def _decode(self) -> NDArray:
        with mrcfile.open(self.path, permissive=True) as file:
            if file.data is None:
                raise ValueError("the file is cut short: it holds less data than its header declares")
            return file.data.view(np.uint8) if self.images[0].dtype == np.uint8 else file.data

    def adapt(self, image: Image) -> Image:
        if image.dtype == np.int8:
            raise ValueError("programs disagree on the sign of bytes in MRC; use --dtype int16")
        return image

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        stored = images[0].decode()
        with _new(path) as file:
            signed = stored.view(np.int8) if stored.dtype == np.uint8 else stored
            file.set_data(signed.astype(signed.dtype.newbyteorder(self.header.mode.dtype.byteorder)))
            if self.extended_header is not None and self.extended_header.size:
                file.set_extended_header(self.extended_header)
            for field in self.header.dtype.names:
                if field not in _FROM_DATA:
                    file.header[field] = self.header[field]
            if stored.dtype == np.uint8:
                file.header.dmin, file.header.dmax = stored.min(), stored.max()
                file.header.dmean, file.header.rms = stored.mean(), stored.std()
            _label(file.header, note)

    @classmethod
    def check_foreign(cls, image: Image) -> None:
        if not 2 <= len(image.shape) <= 3 or "S" in image.axes:
            raise cls.shape_error(image, "grey pictures and volumes")

    @classmethod
    def create(cls, path: Path, images: Sequence[Image], note: str) -> None:
        (image,) = images
        with _new(path) as file:
            file.set_data(np.ascontiguousarray(image.arranged("TCZYX")))
            if len(image.shape) == 3 and (set(image.axes) & set("NTC") or path.suffix.lower() in _STACKS):
                file.set_image_stack()
            angstroms = {"angstrom": 1, "nm": 10, "um": 1e4, "micron": 1e4, "mm": 1e7}.get(image.unit, 0)
            file.voxel_size = tuple(angstroms * image.spacing.get(axis, 0) for axis in "XYZ")
            _label(file.header, note)


def _new(path: Path) -> Any:
    return mrcfile.new(path, compression="gzip" if path.suffix.lower() == ".gz" else None)


def _label(header: Any, note: str) -> None:
    """Use as many of the ten labels as are free."""
    for line in textwrap.wrap(note, 80):
        if 0 <= header.nlabl < len(header.label):
            header.label[int(header.nlabl)] = line.encode()
            header.nlabl += 1
