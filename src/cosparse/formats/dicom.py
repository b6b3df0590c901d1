"""One DICOM file, through pydicom. The output is a derived image, with new identifiers."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels.utils import pixel_dtype

from .dicom_frames import Frame, group_of, stack_frames, stacked, unstacked
from .document import Document
from .image import Image

#: Archives favour these codings, for which pydicom would need further packages.
_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)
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
        steps = group_of(header, "PixelMeasuresSequence")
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
            time_step=float(header.get("FrameTime") or 0) / 1000,
            scale=(1.0, 0.0) if is_colour else _scale(header, frames),
            nodata=None if is_colour else header.get("PixelPaddingValue"),
            nodata_end=None if is_colour else header.get("PixelPaddingRangeLimit"),
            limits=None if self.is_indexed else limits,
            copied="a segmentation" if is_labels else "bilevel" if header.BitsAllocated == 1 else "",
            foreign=_foreign(header),
        )
        self.row_shape = image.shape
        self.grid: Any = None
        is_enhanced = frames > 1 and "PerFrameFunctionalGroupsSequence" in header
        self.images = [self._laid_out(image) if is_enhanced and not is_labels else image]

    def _laid_out(self, image: Image) -> Image:
        """An enhanced file may hold its frames in any order, and each says where it lies."""
        frames: Any = [Frame.of(self.header, index) for index in range(image.shape[0])]
        if not all(frames):
            return image
        if len({(frame.facing, frame.position, frame.contrast[:-1]) for frame in frames}) == 1:
            return replace(image, axes="T" + image.axes[1:])
        if len({frame.facing for frame in frames}) == 1 and len(grids := stack_frames(frames)) == 1:
            self.grid = grids[0]
            return stacked(image, self.grid, frames)
        self.notes.append("its frames do not make one even volume, so each is taken alone")
        return replace(image, axes="N" + image.axes[1:])

    def _decode(self) -> NDArray:
        dataset = pydicom.dcmread(self.path)
        pixels = (
            _jpeg_frames(dataset) if dataset.file_meta.TransferSyntaxUID in _JPEG else dataset.pixel_array
        )
        if not self.is_indexed:
            return pixels.reshape(self.row_shape)
        colours = pydicom.pixels.apply_color_lut(pixels, dataset)[..., :3].reshape(self.row_shape)
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)

    def adapt(self, image: Image) -> Image:
        raise ValueError("a DICOM image keeps its dtype; write another format, such as .nii or .tif")

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        dataset = pydicom.dcmread(self.path)
        stored = images[0].decode()
        self._set_pixels(dataset, stored if self.grid is None else unstacked(stored, self.grid))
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
        if self.is_indexed or dataset.SamplesPerPixel > 1:  # Every colour model is decoded to RGB.
            dataset.PhotometricInterpretation, dataset.SamplesPerPixel = "RGB", 3
            dataset.PlanarConfiguration = 0
        for keyword, extreme in _EXTREMES.items():
            if keyword in dataset:
                setattr(dataset, keyword, int(extreme(stored)))
        data = stored.astype(stored.dtype.newbyteorder("<" if syntax.is_little_endian else ">")).tobytes()
        dataset.add_new("PixelData", "OB" if stored.itemsize == 1 else "OW", data + bytes(len(data) % 2))


def _scale(header: Any, frames: int) -> tuple[Any, Any]:
    items = [group_of(header, "PixelValueTransformationSequence", frame) for frame in range(frames)]
    slopes = [float(item.get("RescaleSlope") or header.get("DoseGridScaling") or 1) for item in items]
    intercepts = [float(item.get("RescaleIntercept") or 0) for item in items]
    if frames == 1:
        return slopes[0], intercepts[0]
    return np.reshape(slopes, (-1, 1, 1)), np.reshape(intercepts, (-1, 1, 1))


def _foreign(header: Any) -> str:
    if "ModalityLUTSequence" in header:
        return "table of physical values"
    return "inverted colours" if header.PhotometricInterpretation == "MONOCHROME1" else ""


def _jpeg_frames(dataset: Any) -> NDArray:
    import imagecodecs

    model = dataset.PhotometricInterpretation
    if dataset.file_meta.TransferSyntaxUID in uid.JPEGLSTransferSyntaxes:
        decode: Any = imagecodecs.jpegls_decode
    else:  # The header states the colour model, so the decoder is kept from converting on a guess.
        same: Any = {"colorspace": "RGB", "outcolorspace": "RGB"} if dataset.SamplesPerPixel == 3 else {}
        decode = functools.partial(imagecodecs.jpeg8_decode, **same)
    frames = pydicom.encaps.generate_frames(
        dataset.PixelData, number_of_frames=int(dataset.get("NumberOfFrames") or 1)
    )
    stored = np.stack([decode(frame) for frame in frames]).astype(pixel_dtype(dataset))
    spare = dataset.BitsAllocated - dataset.BitsStored
    stored = stored << spare >> spare  # Extends the sign.
    return pydicom.pixels.convert_color_space(stored, model, "RGB") if model.startswith("YBR") else stored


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
    for keyword in "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence":
        for element in (each for group in dataset.get(keyword, []) for each in group.iterall()):
            if element.keyword == "FrameType" and element.VM > 1:
                element.value = ["DERIVED", *element.value[1:]]
    dataset.DerivationDescription = "; ".join(filter(None, [dataset.get("DerivationDescription"), note]))[
        -1024:
    ]
