"""NIfTI-1 and NIfTI-2, through nibabel. The stored integers and their slope are kept, never requantised."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import nibabel
import numpy as np
from nibabel.openers import ImageOpener
from numpy.lib import recfunctions
from numpy.typing import NDArray

from .document import Document
from .image import MICROMETRES, Image
from .raw import RawArray, slabs

_LABEL_INTENTS = (1002, 1003)
_UNITS = {1: "m", 2: "mm", 3: "um"}
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}
_ORDER = "XYZNT"
_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64))


class Nifti(Document):
    title = "NIfTI"
    streams = True
    dtypes = (*_INTEGERS, "float32", "float64", "complex64", "complex128")

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.volume = cast(Any, nibabel.load(path, mmap=False))
        header = self.volume.header
        if isinstance(header, nibabel.Cifti2Header):
            raise ValueError("it is a CIFTI file, whose samples do not lie on a grid")
        shape, dtype = self.volume.shape, header.get_data_dtype()
        axes = "XYZTCNN"[: len(shape)]
        if dtype.names:
            shape, dtype, axes = (*shape, len(dtype)), dtype[0], axes + "S"
        image = Image(
            shape,
            dtype,
            axes,
            self._decode,
            spacing=dict(zip("XYZ", header.get_zooms(), strict=False)),
            unit=_UNITS.get(int(header["xyzt_units"]) % 8, ""),
            time_step=float(header["pixdim"][4]) * _SECONDS.get(int(header["xyzt_units"]) & 56, 0),
            alpha=(3,) if axes[-1] == "S" and shape[-1] == 4 else (),
            scale=(float(self.volume.dataobj.slope), float(self.volume.dataobj.inter)),
            copied="a map of labels" if header["intent_code"] in _LABEL_INTENTS else "",
            sliceable=self._sliceable,
        )
        self.images = [image]

    def _decode(self) -> NDArray:
        stored = self.volume.dataobj.get_unscaled()
        return recfunctions.structured_to_unstructured(stored) if stored.dtype.names else stored

    def _sliceable(self, scratch: Path) -> RawArray:
        (image,), proxy = self.images, self.volume.dataobj
        dtype = proxy.dtype[0] if proxy.dtype.names else proxy.dtype
        array = RawArray.at(self.path, proxy.offset, image.shape, dtype, self.order(image))
        return array.unpacked(scratch, ImageOpener) if self.path.suffix.lower() == ".gz" else array.checked()

    def order(self, image: Image) -> Sequence[int]:
        count = len(self.volume.shape)
        return [*reversed(range(count)), *range(count, len(image.shape))]

    def adapt(self, image: Image) -> Image:
        if self.volume.get_data_dtype().names:
            raise ValueError("NIfTI holds colour only as uint8")
        return image

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        (image,), header = images, self.volume.header.copy()
        if not header.get_data_dtype().names:
            header.set_data_dtype(image.dtype)
        stand_in = np.broadcast_to(np.zeros((), header.get_data_dtype()), self.volume.shape)
        volume = type(self.volume)(stand_in, None, header)  # Without an affine, both forms stay as they are.
        _save(volume, image, self.order(image), path, note)

    @classmethod
    def check_foreign(cls, image: Image) -> None:
        if len(image.shape) > 4 or {"C", "S"} & set(image.axes):
            raise cls.shape_error(image, "up to four axes of space and time")

    @classmethod
    def create(cls, path: Path, images: Sequence[Image], note: str) -> None:
        (image,) = images
        stored = np.broadcast_to(np.zeros((), image.dtype), image.shape).transpose(image.axis_order(_ORDER))
        while "T" in image.axes and stored.ndim < 4:
            stored = stored[..., None, :]
        kind = nibabel.Nifti1Image if max(stored.shape) < 2**15 else nibabel.Nifti2Image
        volume = kind(stored, None, dtype=stored.dtype)  # The orientation is marked as unknown.
        unit = image.unit if image.unit in _UNITS.values() else "um" if image.unit in MICROMETRES else None
        spacing = (image.spacing_in(unit) if unit else image.spacing) | {"T": image.time_step or 1.0}
        volume.header.set_zooms([spacing.get(axis, 1.0) for axis in "XYZT"[: stored.ndim]])
        if image.affine is not None and image.axes.endswith("ZYX"):
            volume.set_qform(image.affine, "scanner")
            volume.set_sform(image.affine, "scanner")
        codes = {name: code for code, name in _UNITS.items()}
        volume.header.set_xyzt_units(codes.get(unit or ""), "sec" if image.time_step else None)
        _save(volume, image, cls.new_order(image), path, note)

    @classmethod
    def new_order(cls, image: Image) -> Sequence[int]:
        return image.axis_order(_ORDER)[::-1]


def _save(volume: Any, image: Image, order: Sequence[int], path: Path, note: str) -> None:
    """Write the header of `volume` and the samples of `image`, which nibabel would want all at once."""
    if volume.header["descrip"].item() or len(note) >= 80:
        volume.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", note.encode()))
    else:
        volume.header["descrip"] = note.encode()
    volume.update_header()
    volume.header.set_slope_inter(*image.scale)
    with ImageOpener(str(path), "wb") as file:
        volume.header.write_to(file)
        file.write(bytes(volume.header.get_data_offset() - file.tell()))
        for slab in slabs(
            image.decode().transpose(order), image.dtype.newbyteorder(volume.header.endianness)
        ):
            file.write(slab.tobytes())
