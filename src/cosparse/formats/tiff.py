"""TIFF, through tifffile: plain, ImageJ, OME and GeoTIFF. This file reads; tiff_copy.py rewrites."""

import contextlib
import functools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC

from . import tiff_copy, tiff_makers
from .document import Document, FormatOptions
from .image import AXES, Image
from .raw import RawArray
from .tiff_calibration import calibration
from .tiff_parts import level_array, tiff_writer, write_pixels

_ORIENTATION = 274
_IMAGEJ_DTYPES = ("uint8", "uint16", "float32")


class Tiff(Document):
    title = "TIFF"
    holds_many = streams = True

    @classmethod
    def open(cls, path: Path, options: FormatOptions) -> "Tiff":
        with _opened(path) as tif:
            xml = tif.ome_metadata or ""
            if tif.is_lsm or tif.is_stk or tif.is_ndpi:
                raise ValueError("its maker's private structure cannot be rewritten; export it as OME-TIFF")
        is_part = "BinaryOnly" in xml or len(set(re.findall(r'<[\w:]*UUID FileName="([^"]*)', xml))) > 1
        return (OmeTiff if xml else Tiff)(path, is_part, tif.is_bigtiff)

    def __init__(self, path: Path, is_part: bool, is_big: bool) -> None:
        super().__init__(path)
        # One file of a set is taken alone, as a run of planes, so that each output has one input.
        self.is_part = is_part
        self.flags = {"is_ome": False, "is_imagej": False} if is_part else {}
        if not is_big:  # tifffile would guess where an old ScanImage file's pages are, and miss the last.
            self.flags["is_scanimage"] = False
        with self._open() as tif:
            _check_pages(tif)
            self.is_imagej, self.maker = tif.is_imagej, tiff_makers.maker(tif)
            self.keeps_scale = not tif.is_imagej
            levels = _levels(tif)
            self.images = [self._image(tif, levels, index) for index in range(len(levels))]

    def _open(self) -> contextlib.AbstractContextManager[tifffile.TiffFile]:
        return _opened(self.path, **self.flags)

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
        if len(page.dataoffsets) < math.prod(page.chunked):
            raise ValueError(f"it holds too few strips or tiles for the shape {page.shape} that it declares")
        limits = None
        if tiff_copy.is_indexed(tif, page):
            shape, dtype, axes = (*shape, 3), np.dtype(np.uint8), axes + "S"
        elif tiff_copy.is_packed(page):
            limits = (0, 2**page.bitspersample - 1)
        is_recoded = tiff_copy.is_indexed(tif, page) or page.photometric == PHOTOMETRIC.CIELAB
        first_extra = page.samplesperpixel - len(page.extrasamples)
        exif = PIL.Image.Exif()
        exif[_ORIENTATION] = int(page.tags.valueof(_ORIENTATION, 1))
        return Image(
            shape,
            dtype,
            axes,
            functools.partial(self._decode, index),
            name=f"image {index + 1}" if len(levels) > 1 else "",
            alpha=tuple(first_extra + at for at, kind in enumerate(page.extrasamples) if kind),
            limits=limits,
            copied="a mask" if page.is_mask else "",
            icc=page.iccprofile,
            exif=exif.tobytes()[6:] if exif[_ORIENTATION] != 1 else None,
            sliceable=None if is_recoded else functools.partial(self._sliceable, index),
            **calibration(tif, level, dtype),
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
        if image.foreign.startswith(("CIELAB", "calibration")):
            raise ValueError(f"as {image.dtype}, its {image.foreign} would be misread")
        if self.maker and not isinstance(self, OmeTiff):
            raise tiff_makers.refusal(self.maker, f"pixels of {image.dtype}")
        return image

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        if self.is_part and path.name != self.path.name:
            raise ValueError("it is one file of an OME-TIFF set, so its output must have the same name")
        with self._open() as tif:
            levels = [(level, image.decode()) for level, image in zip(_levels(tif), images, strict=True)]
            # Readers of old ScanImage files work out where pages lie from their spacing.
            if (self.maker or tif.pages[0].aspage().is_scanimage) and tiff_makers.can_patch(tif, levels):
                tiff_makers.patch(tif, levels, path, note)
                return
            if self.maker and not isinstance(self, OmeTiff):
                raise tiff_makers.refusal(self.maker, "compressed pixels")
            if self.maker:
                self.notes.append(
                    f"leaving out the {self.maker} blocks, which describe the old pixels; the OME-XML is kept"
                )
            tiff_copy.copy(tif, levels, path, note)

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
        is_ome = cls is OmeTiff
        is_imagej &= not is_ome
        is_big = sum(image.size * image.dtype.itemsize for image in images) > tiff_copy.CLASSIC_LIMIT
        with tiff_writer(path, imagej=is_imagej, ome=is_ome, bigtiff=is_big and not is_imagej) as writer:
            for image, axes in zip(images, orders, strict=True):
                pixels = image.arranged("TZCYXS")
                page_axes = "YXS" if "S" in axes else "YX"
                write_pixels(writer, pixels, page_axes, software=note, **_new_tags(image, axes, is_ome))

    @classmethod
    def new_order(cls, image: Image) -> Sequence[int]:
        return image.axis_order("TZCYXS")


class OmeTiff(Tiff):
    title = "OME-TIFF"


def _tiff_axes(image: Image) -> str:
    axes = "".join(sorted(re.sub("[NQ]", "Z", image.axes), key="TZCYXS".index))
    # Of two axes that would both be Z, as repeats and slices, the first can take the place of time.
    axes = axes if "T" in axes else axes.replace("ZZ", "TZ", 1)
    return axes if len(set(axes)) == len(axes) else axes.replace("Z", "Q")


def _new_tags(image: Image, axes: str, is_ome: bool) -> dict[str, Any]:
    samples = image.shape[image.axes.index("S")] if "S" in axes else 1
    colours = 3 if samples >= 3 else 1
    tags: dict[str, Any] = {
        "photometric": "rgb" if colours == 3 else "minisblack",
        "planarconfig": "contig" if samples > 1 else None,
        "extrasamples": [2 * (at in image.alpha) for at in range(colours, samples)] or None,
        "iccprofile": image.icc,
        "metadata": {"axes": axes},
    }
    if "X" in image.spacing and "Y" in image.spacing:
        tags |= {"resolution": (1 / image.spacing["X"], 1 / image.spacing["Y"]), "resolutionunit": "none"}
    if is_ome:
        facts = {f"PhysicalSize{axis}": step for axis, step in image.spacing_in("um").items()}
        facts["TimeIncrement"] = image.time_step
    else:
        unit = image.unit.encode("unicode_escape").decode()
        facts = {"unit": unit, "spacing": image.spacing.get("Z"), "finterval": image.time_step}  # type: ignore[dict-item]
    tags["metadata"] |= {name: value for name, value in facts.items() if value}
    if image.exif:
        exif = PIL.Image.Exif()
        exif.load(image.exif)
        tags["extratags"] = [(_ORIENTATION, "H", 1, exif.get(_ORIENTATION, 1), True)]
    return tags


@contextlib.contextmanager
def _opened(path: Path, **flags: Any) -> Iterator[tifffile.TiffFile]:
    try:
        with tifffile.TiffFile(path, is_mmstack=False, **flags) as tif:
            yield tif
    except tifffile.TiffFileError as error:
        raise ValueError(f"it is not a TIFF file, or is damaged or cut short: {error}") from error


def _check_pages(tif: Any) -> None:
    """tifffile goes on with the pages that it can reach, which would drop the others."""
    tif.filehandle.seek(tif.pages.next_page_offset or 0)
    if tif.filehandle.read(tif.tiff.offsetsize) != bytes(tif.tiff.offsetsize):
        raise ValueError("the file is damaged or cut short: its chain of pages is broken")
    if tif.is_imagej and tif.series[0].kind not in ("imagej", "ome"):
        raise ValueError("the file is damaged or cut short: it holds fewer pixels than ImageJ wrote")


def _levels(tif: tifffile.TiffFile) -> list[Any]:
    """Every series, and every reduced copy of one."""
    return [level for series in tif.series for level in series.levels]


def _whole_level(tif: tifffile.TiffFile, index: int) -> Any:
    """tifffile fills strips and tiles that lie past the end of the file with zeros."""
    level = _levels(tif)[index]
    if level.dataoffset:  # One run of bytes is checked as it is read.
        return level
    if len(level.pages) * level.keyframe.size != level.size:
        raise ValueError(f"the file is damaged or cut short: its pages do not fill the shape {level.shape}")
    for page in filter(None, level):
        if (
            max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)
            > tif.filehandle.size
        ):
            raise ValueError("the file is cut short: its pixels run past its end")
    return level
