"""One DICOM file, through pydicom. The output is a derived image, with new identifiers."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels.utils import pixel_dtype

from .document import Document
from .image import Image

_LOSSLESS_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)
_PALETTE_TAGS = (slice(0x00281100, 0x00281104), slice(0x00281199, 0x00281224))
_EXTREMES = {"SmallestImagePixelValue": np.min, "LargestImagePixelValue": np.max}
_STALE = ("SmallestPixelValueInSeries", "LargestPixelValueInSeries")
_ENCAPSULATION = ("ExtendedOffsetTable", "ExtendedOffsetTableLengths", "IconImageSequence")


class Dicom(Document):
    title = "DICOM"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.header = header = pydicom.dcmread(path, defer_size=4096)
        if "PixelData" not in header:
            raise ValueError("it is a DICOM file without integer pixel data")
        frames = int(header.get("NumberOfFrames") or 1)
        self.is_indexed = header.PhotometricInterpretation == "PALETTE COLOR"
        is_colour = self.is_indexed or header.SamplesPerPixel > 1
        dtype, bits = pixel_dtype(header), header.BitsStored
        limits = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if dtype.kind == "i" else (0, 2**bits - 1)
        frame_axis = "T" if "FrameTime" in header or "FrameTimeVector" in header else "Z"
        steps = _shared(header, "PixelMeasuresSequence")
        spacing = dict(zip("YX", map(float, steps.get("PixelSpacing") or ()), strict=False))
        spacing["Z"] = float(steps.get("SpacingBetweenSlices") or steps.get("SliceThickness") or 0)
        is_labels = header.get("Modality") == "SEG"
        image = Image(
            (frames,) * (frames > 1) + (header.Rows, header.Columns) + (3,) * is_colour,
            np.dtype(np.uint8) if self.is_indexed else dtype,
            frame_axis * (frames > 1) + "YX" + "S" * is_colour,
            self._decode,
            spacing=spacing,
            unit="mm",
            scale=(1.0, 0.0) if is_colour else _scale(header, frames),
            nodata=None if is_colour else header.get("PixelPaddingValue"),
            limits=None if self.is_indexed else limits,
            copied="a segmentation" if is_labels else "bilevel" if header.BitsAllocated == 1 else "",
            colour="inverted" if header.PhotometricInterpretation == "MONOCHROME1" else "",
        )
        self.images = [image]

    def _decode(self) -> NDArray:
        dataset, image = pydicom.dcmread(self.path), self.images[0]
        if dataset.file_meta.TransferSyntaxUID in _LOSSLESS_JPEG and "S" not in image.axes:
            return _lossless_jpeg(dataset, image)
        if not self.is_indexed:
            return dataset.pixel_array
        colours = pydicom.pixels.apply_color_lut(dataset.pixel_array, dataset)[..., :3]
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)

    def adapt(self, image: Image) -> Image:
        raise ValueError("a DICOM image keeps its dtype; write another format, such as .nii or .tif")

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        dataset = pydicom.dcmread(self.path)
        self._set_pixels(dataset, images[0].decode())
        _mark_derived(dataset, note)
        dataset.save_as(path, enforce_file_format=True)

    def _set_pixels(self, dataset: Any, stored: NDArray) -> None:
        syntax = dataset.file_meta.TransferSyntaxUID
        if syntax.is_compressed:
            dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        for keyword in _STALE + _ENCAPSULATION * syntax.is_compressed:
            dataset.pop(keyword, None)
        if self.is_indexed:
            for tags in _PALETTE_TAGS:
                del dataset[tags]
            dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = (
                8,
                8,
                7,
                0,
            )
        if "S" in self.images[0].axes:  # pydicom decodes every colour model to RGB.
            dataset.PhotometricInterpretation, dataset.SamplesPerPixel = "RGB", 3
            dataset.PlanarConfiguration = 0
        for keyword, extreme in _EXTREMES.items():
            if keyword in dataset:
                setattr(dataset, keyword, int(extreme(stored)))
        data = stored.astype(stored.dtype.newbyteorder("<" if syntax.is_little_endian else ">")).tobytes()
        dataset.add_new("PixelData", "OB" if stored.itemsize == 1 else "OW", data + bytes(len(data) % 2))


def _shared(header: Any, keyword: str, frame: int = 0) -> Any:
    """Where an enhanced file keeps the attributes that a classic one has at the top."""
    groups = [*header.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]]
    groups += header.get("SharedFunctionalGroupsSequence", [])
    return next((group.get(keyword)[0] for group in groups if group.get(keyword)), header)


def _scale(header: Any, frames: int) -> tuple[Any, Any]:
    items = [_shared(header, "PixelValueTransformationSequence", frame) for frame in range(frames)]
    slopes = [float(item.get("RescaleSlope") or header.get("DoseGridScaling") or 1) for item in items]
    intercepts = [float(item.get("RescaleIntercept") or 0) for item in items]
    if frames == 1:
        return slopes[0], intercepts[0]
    return np.reshape(slopes, (-1, 1, 1)), np.reshape(intercepts, (-1, 1, 1))


def _lossless_jpeg(dataset: Any, image: Image) -> NDArray:
    """Archives favour these codings, for which pydicom would need further packages."""
    import imagecodecs

    is_ls = dataset.file_meta.TransferSyntaxUID in uid.JPEGLSTransferSyntaxes
    decode: Any = imagecodecs.jpegls_decode if is_ls else imagecodecs.jpeg_decode
    count = image.shape[0] if len(image.shape) == 3 else 1
    frames = pydicom.encaps.generate_frames(dataset.PixelData, number_of_frames=count)
    stored = np.stack([decode(frame) for frame in frames]).astype(image.dtype).reshape(image.shape)
    spare = dataset.BitsAllocated - dataset.BitsStored
    return stored << spare >> spare  # Extends the sign.


def _mark_derived(dataset: Any, note: str) -> None:
    """The identifiers follow from the old ones and the note, so a series stays one across runs."""
    source = pydicom.Dataset()
    source.ReferencedSOPClassUID = dataset.SOPClassUID
    source.ReferencedSOPInstanceUID = dataset.SOPInstanceUID
    dataset.SourceImageSequence = [*dataset.get("SourceImageSequence", []), source]
    digest = hashlib.sha256(dataset.PixelData).hexdigest()
    dataset.SOPInstanceUID = uid.generate_uid(entropy_srcs=[dataset.SOPInstanceUID, note, digest])
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    dataset.SeriesInstanceUID = uid.generate_uid(entropy_srcs=[dataset.get("SeriesInstanceUID", ""), note])
    kinds = dataset.get("ImageType") or ["", "SECONDARY"]
    dataset.ImageType = ["DERIVED", *(["SECONDARY"] if isinstance(kinds, str) else kinds[1:])]
    dataset.DerivationDescription = "; ".join(filter(None, [dataset.get("DerivationDescription"), note]))[
        -1024:
    ]
