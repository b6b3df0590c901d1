"""NIfTI-1 and NIfTI-2, through nibabel. The stored integers and their slope are kept, never requantised."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import nibabel
from numpy.lib import recfunctions
from numpy.typing import NDArray

from .document import Document
from .image import Image

_LABEL_INTENTS = (1002, 1003)
_UNITS = {1: "m", 2: "mm", 3: "um"}
_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64))

nibabel.imageglobals.logger.handlers.clear()  # It would print each remark a second time.


class Nifti(Document):
    title = "NIfTI"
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
            alpha=(3,) if axes[-1] == "S" and shape[-1] == 4 else (),
            scale=(float(self.volume.dataobj.slope), float(self.volume.dataobj.inter)),
            copied="a map of labels" if header["intent_code"] in _LABEL_INTENTS else "",
        )
        self.images = [image]

    def _decode(self) -> NDArray:
        stored = self.volume.dataobj.get_unscaled()
        return recfunctions.structured_to_unstructured(stored) if stored.dtype.names else stored

    def adapt(self, image: Image) -> Image:
        if self.volume.get_data_dtype().names:
            raise ValueError("NIfTI holds colour only as uint8")
        return image

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        header, stored = self.volume.header.copy(), images[0].decode()
        if header.get_data_dtype().names:
            stored = recfunctions.unstructured_to_structured(stored, header.get_data_dtype())
        header.set_data_dtype(stored.dtype)
        volume = type(self.volume)(stored, None, header)  # Without an affine, both forms stay as they are.
        volume.header.set_slope_inter(*images[0].scale)
        _save(volume, path, note)

    @classmethod
    def check_foreign(cls, image: Image) -> None:
        if len(image.shape) > 4 or {"C", "S"} & set(image.axes):
            raise cls.shape_error(image, "up to four axes of space and time")

    @classmethod
    def create(cls, path: Path, images: Sequence[Image], note: str) -> None:
        (image,) = images
        stored = image.arranged("XYZT")
        if "T" in image.axes and stored.ndim == 3:
            stored = stored[:, :, None]
        kind = nibabel.Nifti1Image if max(stored.shape) < 2**15 else nibabel.Nifti2Image
        volume = kind(stored, None, dtype=stored.dtype)  # The orientation is marked as unknown.
        volume.header.set_zooms([image.spacing.get(axis, 1.0) for axis in "XYZT"[: stored.ndim]])
        if image.affine is not None and image.axes == "ZYX":
            volume.set_qform(image.affine, "scanner")
            volume.set_sform(image.affine, "scanner")
        volume.header.set_xyzt_units({unit: code for code, unit in _UNITS.items()}.get(image.unit))
        _save(volume, path, note)


def _save(volume: Any, path: Path, note: str) -> None:
    if volume.header["descrip"].item() or len(note) >= 80:
        volume.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", note.encode()))
    else:
        volume.header["descrip"] = note.encode()
    volume.to_file_map({"image": nibabel.FileHolder(str(path))})
