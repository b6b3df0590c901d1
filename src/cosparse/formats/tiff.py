"""TIFF, through tifffile: plain, ImageJ, OME and GeoTIFF. This file reads; tiff_copy.py rewrites."""

import contextlib
import functools
import logging
import re
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC

from . import tiff_copy
from .document import Document
from .image import AXES, MICROMETRES, Image
from .raw import RawArray
from .tiff_parts import level_array, write_pixels

_ORIENTATION, _GDAL_NODATA = 274, 42113
_IMAGEJ_DTYPES = ("uint8", "uint16", "float32")


class Tiff(Document):
    title = "TIFF"
    holds_many = streams = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with _strict(), tifffile.TiffFile(path) as tif:
            xml = tif.ome_metadata or ""
            if tif.is_lsm or tif.is_stk or tif.is_ndpi:
                raise ValueError("its maker's private structure cannot be rewritten; export it as OME-TIFF")
        # One file of a set is taken alone, as a run of planes, so that each output has one input.
        self.is_part = "BinaryOnly" in xml or len(set(re.findall(r'<[\w:]*UUID FileName="([^"]*)', xml))) > 1
        with self._open() as tif:
            self.is_imagej = tif.is_imagej
            levels = _levels(tif)
            self.images = [self._image(tif, levels, index) for index in range(len(levels))]

    @contextlib.contextmanager
    def _open(self) -> Iterator[tifffile.TiffFile]:
        flags: dict[str, Any] = {"is_ome": False, "is_imagej": False} if self.is_part else {}
        with _strict(), tifffile.TiffFile(self.path, is_mmstack=False, **flags) as tif:
            yield tif

    def _image(self, tif: Any, levels: list[Any], index: int) -> Image:
        level = levels[index]
        page, shape, dtype = level.keyframe, level.shape, level.dtype
        axes = "".join(axis if axis in AXES else "Q" if axis == "I" else "N" for axis in level.axes)
        if self.is_part or (level.kind == "ome" and any(frame is None for frame in level.pages)):
            axes = re.sub("[^YXS]", "N", axes)
        if page.photometric == PHOTOMETRIC.CFA:
            raise ValueError("it is a camera's raw colour mosaic; develop it first")
        if page.dtype is None:
            raise ValueError(f"its {page.bitspersample}-bit sample format is not supported")
        limits = None
        if tiff_copy.is_indexed(tif, page):
            shape, dtype, axes = (*shape, 3), np.dtype(np.uint8), axes + "S"
        elif tiff_copy.is_packed(page):
            limits = (0, 2**page.bitspersample - 1)
        is_recoded = tiff_copy.is_indexed(tif, page) or page.photometric == PHOTOMETRIC.CIELAB
        first_extra = page.samplesperpixel - len(page.extrasamples)
        spacing, unit = _spacing(tif, level)
        exif = PIL.Image.Exif()
        exif[_ORIENTATION] = int(page.tags.valueof(_ORIENTATION, 1))
        return Image(
            shape,
            dtype,
            axes,
            functools.partial(self._decode, index),
            name=f"image {index + 1}" if len(levels) > 1 else "",
            spacing=spacing,
            unit=unit,
            alpha=tuple(first_extra + at for at, kind in enumerate(page.extrasamples) if kind),
            nodata=_nodata(tif, dtype),
            limits=limits,
            copied="a mask" if page.is_mask else "",
            colour=_colour(page),
            icc=page.iccprofile,
            exif=exif.tobytes()[6:] if exif[_ORIENTATION] != 1 else None,
            sliceable=None if is_recoded else functools.partial(self._sliceable, index),
        )

    def _decode(self, index: int) -> NDArray:
        with self._open() as tif:
            level = _whole_level(tif, index)
            return tiff_copy.decoded(tif, level.keyframe, level.asarray())

    def _sliceable(self, index: int, scratch: Path) -> RawArray:
        with self._open() as tif:
            return level_array(tif, _whole_level(tif, index), scratch)

    def adapt(self, image: Image) -> Image:
        if self.is_imagej and image.dtype.name not in _IMAGEJ_DTYPES:
            raise ValueError(f"an ImageJ TIFF cannot hold {image.dtype}, only {', '.join(_IMAGEJ_DTYPES)}")
        if image.colour == "CIELAB":
            raise ValueError(f"as {image.dtype}, its CIELAB colours would be misread")
        return image

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        if self.is_part and path.name != self.path.name:
            raise ValueError("it is one file of an OME-TIFF set, so its output must have the same name")
        with self._open() as tif:
            pixels = [image.decode() for image in images]
            tiff_copy.copy(tif, list(zip(_levels(tif), pixels, strict=True)), path, note)

    @classmethod
    def check_foreign(cls, image: Image) -> None:
        if len(image.shape) < 2:
            raise cls.shape_error(image, "two or more axes")

    @classmethod
    def create(cls, path: Path, images: Sequence[Image], note: str) -> None:
        orders = [_tiff_axes(image) for image in images]
        first = images[0]
        is_imagej = len(images) == 1 and first.dtype.name in _IMAGEJ_DTYPES
        is_imagej &= bool(re.fullmatch("T?Z?C?YX", orders[0])) and (
            len(first.shape) > 2 or bool(first.spacing)
        )
        is_ome = ".ome." in path.name.lower()
        is_imagej &= not is_ome
        is_big = sum(image.size * image.dtype.itemsize for image in images) > tiff_copy.CLASSIC_LIMIT
        with tifffile.TiffWriter(
            path, imagej=is_imagej, ome=is_ome, bigtiff=is_big and not is_imagej
        ) as writer:
            for image, axes in zip(images, orders, strict=True):
                pixels = image.arranged("TZCYXS")
                page_axes = "YXS" if "S" in axes else "YX"
                write_pixels(writer, pixels, page_axes, software=note, **_new_tags(image, axes, is_ome))

    @classmethod
    def new_order(cls, image: Image) -> Sequence[int]:
        return image.axis_order("TZCYXS")


def _tiff_axes(image: Image) -> str:
    axes = "".join(sorted(re.sub("[NQ]", "Z", image.axes), key="TZCYXS".index))
    return axes if len(set(axes)) == len(axes) else axes.replace("Z", "Q")


def _new_tags(image: Image, axes: str, is_ome: bool) -> dict[str, Any]:
    samples = image.shape[image.axes.index("S")] if "S" in axes else 1
    colours = 3 if samples >= 3 else 1
    tags: dict[str, Any] = {
        "photometric": "rgb" if colours == 3 else "minisblack",
        "planarconfig": "contig" if samples > 1 else None,
        "extrasamples": [2 * (at in image.alpha) for at in range(colours, samples)] or None,
        "iccprofile": image.icc,
        "metadata": {"axes": axes} | ({"unit": image.unit} if image.unit and image.unit.isascii() else {}),
    }
    if "X" in image.spacing and "Y" in image.spacing:
        tags |= {"resolution": (1 / image.spacing["X"], 1 / image.spacing["Y"]), "resolutionunit": "none"}
    if "Z" in image.spacing:
        tags["metadata"]["spacing"] = image.spacing["Z"]
    if is_ome and (factor := MICROMETRES.get(image.unit)):
        tags["metadata"] |= {f"PhysicalSize{axis}": step * factor for axis, step in image.spacing.items()}
    if image.exif:
        exif = PIL.Image.Exif()
        exif.load(image.exif)
        tags["extratags"] = [(_ORIENTATION, "H", 1, exif.get(_ORIENTATION, 1), True)]
    return tags


@contextlib.contextmanager
def _strict() -> Iterator[None]:
    """tifffile logs a broken chain of pages and goes on with those it has, which would drop data."""
    faults: list[str] = []
    reader = threading.get_ident()

    def collect(record: logging.LogRecord) -> bool:
        if record.thread != reader:
            return True
        message = re.sub(r"^<[^>]*> ", "", record.getMessage())
        if re.search(
            r"invalid page offset|corrupted (file|tag list)|invalid circular|failed to resh", message
        ):
            faults.append(message)
        # The other two are understood here.
        return not (faults or "GDAL_NODATA" in message or "EXTRASAMPLE" in message)

    tifffile.logger().addFilter(collect)
    try:
        yield
    except tifffile.TiffFileError as error:
        raise ValueError(f"it is not a TIFF file, or is damaged or cut short: {error}") from error
    finally:
        # A new list, since other threads may be going through the old one.
        tifffile.logger().filters = [other for other in tifffile.logger().filters if other is not collect]
    if faults:
        raise ValueError(f"the file is damaged or cut short: {faults[0]}")


def _levels(tif: tifffile.TiffFile) -> list[Any]:
    """Every series, and every reduced copy of one."""
    return [level for series in tif.series for level in series.levels]


def _whole_level(tif: tifffile.TiffFile, index: int) -> Any:
    """tifffile fills strips and tiles that lie past the end of the file with zeros."""
    level = _levels(tif)[index]
    for page in () if level.dataoffset else level:  # One run of bytes is checked as it is read.
        if (
            page is not None
            and max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)
            > tif.filehandle.size
        ):
            raise ValueError("the file is cut short: its pixels run past its end")
    return level


def _colour(page: Any) -> str:
    if page.photometric == PHOTOMETRIC.YCBCR and not tiff_copy.is_jpeg(page):
        return "YCbCr"
    if page.photometric == PHOTOMETRIC.MINISWHITE and page.dtype.kind == "u":
        return "inverted"
    return {5: "CMYK", 8: "CIELAB", 9: "ICCLAB", 10: "ITULAB"}.get(page.photometric, "")


def _nodata(tif: Any, dtype: np.dtype) -> float | None:
    text = tif.pages.first.tags.valueof(_GDAL_NODATA)
    if not text or not np.isfinite(value := float(text.replace(",", "."))):
        return None
    if dtype.kind == "f":  # Writers round the extremes of float32 outwards.
        return float(dtype.type(np.clip(value, float(np.finfo(dtype).min), float(np.finfo(dtype).max))))
    return value if dtype.kind in "iu" and value.is_integer() else None


def _spacing(tif: Any, level: Any) -> tuple[dict[str, float], str]:
    if level.kind == "ome":
        from xml.etree import ElementTree

        for pixels in ElementTree.fromstring(tif.ome_metadata).iterfind(".//{*}Pixels"):
            if int(pixels.get("SizeX", 0)) == level.keyframe.imagewidth:
                sizes = {axis: float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "XYZ"}
                units = {axis: pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "XYZ"}
                return {axis: sizes[axis] * MICROMETRES.get(units[axis], 0) for axis in "XYZ"}, "um"
    metadata = tif.imagej_metadata or {}
    if "unit" in metadata or "spacing" in metadata:
        x, y = (1 / density if density else 0 for density in level.keyframe.resolution)
        return {"X": x, "Y": y, "Z": float(metadata.get("spacing", 0))}, str(metadata.get("unit", ""))
    return {}, ""
