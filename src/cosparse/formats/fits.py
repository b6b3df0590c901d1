"""FITS, through astropy. Tables and calibration planes are copied; every header is kept."""

import functools
import gzip
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import astropy
import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from .document import Document
from .image import Image, plain_axes
from .memory import check_memory, require_memory

#: The names that observatories give to flags, errors and weights.
_ANCILLARY = re.compile(
    r"(^|[_. -])(\w*DQ|\w*MASK\w*|FLAGS?|QUAL(ITY)?|BPM|SEG\w*|CON|CTX|ERR\w*|UNC\w*|SIGMA|RMS|STAT"
    r"|(I|INV)?VAR(IANCE)?|WHT|WEIGHTS?|WMAP|EXP(MAP|OSURE|TIME)?|COV(ERAGE)?|AREA|TIME|SAMP|WAVE\w*"
    r"|\w*PSF|WCSDVARR|D2IMARR)($|[_. \d-])"
)
_CODING = ("BSCALE", "BZERO", "BLANK")

# astropy would print its remarks itself, some of them among our results.
astropy.log.handlers.clear()


class Fits(Document):
    title = "FITS"
    dtypes = ("uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64")
    holds_many = True

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        _check_headers(path)
        with self._open() as units:
            self.places = [
                at for at, unit in enumerate(units) if unit.is_image and unit.shape and all(unit.shape)
            ]
            self.images = [self._image(units[at], at) for at in self.places]

    def _open(self) -> Any:
        return fits.open(self.path, memmap=False, do_not_scale_image_data=True, uint=False)

    def _image(self, unit: Any, at: int) -> Image:
        header, ndim = unit.header, len(unit.shape)
        dtype = np.dtype(fits.BITPIX2DTYPE[header["BITPIX"]])
        scale = float(header.get("BSCALE", 1)), float(header.get("BZERO", 0))
        nodata = header.get("BLANK") if dtype.kind in "iu" else None
        if (
            dtype.kind == "i" and dtype.itemsize < 8 and scale == (1, _half(dtype))
        ):  # Unsigned, by convention.
            nodata = None if nodata is None else nodata + _half(dtype)
            dtype, scale = np.dtype(f"u{dtype.itemsize}"), (1.0, 0.0)
        kinds = [str(header.get(f"CTYPE{ndim - axis}", "")).strip() for axis in range(ndim)]
        axes = "".join(
            "N" if kind == "STOKES" else axis for kind, axis in zip(kinds, plain_axes(ndim), strict=True)
        )
        return Image(
            unit.shape,
            dtype,
            axes,
            functools.partial(self._decode, at, dtype),
            name=f"HDU {at} {unit.name}".strip() if len(self.places) > 1 else "",
            scale=scale,
            nodata=nodata,
            copied="flags, errors or weights"
            if at != self.places[0] and _ANCILLARY.search(unit.name)
            else "",
        )

    def _decode(self, at: int, dtype: np.dtype) -> NDArray:
        with self._open() as units:
            try:
                stored = units[at].data
            except (TypeError, ValueError) as error:
                raise ValueError(f"HDU {at} is damaged or cut short: {error}") from error
        return stored.astype(dtype) ^ dtype.type(_half(dtype)) if dtype.kind != stored.dtype.kind else stored

    def adapt(self, image: Image) -> Image:
        return replace(image, nodata=None) if image.dtype.kind == "f" else image

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        with self._open() as units:
            has_sums = any("CHECKSUM" in unit.header or "DATASUM" in unit.header for unit in units)
            result = list(units)
            for at, image in zip(self.places, images, strict=True):
                if not image.copied:
                    result[at] = _replaced(units[at], image)
                    result[at].header.add_history(note)
            _write(result, path, has_sums)

    @classmethod
    def check_foreign(cls, image: Image) -> None:
        if image.dtype.kind == "b":
            raise ValueError("FITS cannot hold bilevel images")

    @classmethod
    def create(cls, path: Path, images: Sequence[Image], note: str) -> None:
        first, *others = (image.arranged("TCSZYX") for image in images)
        units = [fits.PrimaryHDU(first), *map(fits.ImageHDU, others)]
        units[0].header.add_history(note)
        _write(units, path, has_sums=False)


def _check_headers(path: Path) -> None:
    """On opening a file, astropy inflates all its data, and drops the units from a damaged header on."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while (start := file.read(8)) and (start == b"SIMPLE  " or b"XTENSION".startswith(start)):
            file.seek(-len(start), 1)
            try:
                header = fits.Header.fromfile(file)
            except (OSError, ValueError, EOFError) as error:
                raise ValueError(f"a header is damaged or cut short: {error}") from error
            if header.get("XTENSION", "IMAGE") == "IMAGE":
                shape = tuple(header[f"NAXIS{axis}"] for axis in range(header["NAXIS"], 0, -1))
                check_memory([Image(shape, fits.BITPIX2DTYPE[header["BITPIX"]], "", lambda: np.empty(0))])
            if size := header.data_size:
                require_memory(size, f"its header declares {size:,} bytes")
                file.seek(size - 1, 1)
                if not file.read(1):
                    raise ValueError("the file is cut short: it holds less data than its header declares")
                file.seek(header.data_size_padded - size, 1)


def _half(dtype: np.dtype) -> int:
    return 1 << (8 * dtype.itemsize - 1)


def _replaced(old: Any, image: Image) -> Any:
    stored, (slope, zero), blank = image.decode(), image.scale, image.nodata
    if image.dtype.kind == "u" and image.dtype.itemsize > 1:
        half = _half(image.dtype)
        stored = (stored ^ image.dtype.type(half)).view(f"i{image.dtype.itemsize}")
        zero, blank = zero + slope * half, None if blank is None else blank - half
    options = {}
    if isinstance(old, fits.CompImageHDU):
        is_exact = stored.dtype.kind != "f" and old.compression_type in ("RICE_1", "GZIP_1", "GZIP_2")
        is_exact &= stored.dtype.itemsize <= 4
        options = {"compression_type": old.compression_type if is_exact else "GZIP_2", "quantize_level": 0}
    new = type(old)(stored, old.header.copy(), do_not_scale_image_data=True, uint=False, **options)
    # astropy takes the array for physical values and removes these cards.
    for key, value, default in zip(_CODING, (slope, zero, blank), (1, 0, None), strict=True):
        if value is not None and (value != default or key in old.header):
            new.header[key] = int(value) if float(value).is_integer() else value
        else:
            new.header.remove(key, ignore_missing=True)
    if "EXTEND" in old.header:
        new.header.set("EXTEND", old.header["EXTEND"], after=f"NAXIS{stored.ndim}")
    for key in filter(re.compile(r"SIMPLE|XTENSION|BITPIX|NAXIS|EXTEND|.COUNT|B[SZL]").match, old.header):
        if key in new.header and new.header.comments[key] != old.header.comments[key]:
            new.header.comments[key] = old.header.comments[key]
    return new


def _write(units: list[Any], path: Path, has_sums: bool) -> None:
    # Archives are full of cards that bend the standard; they are the owner's, and go out as they came.
    fits.HDUList(units).writeto(path, output_verify="ignore", checksum=has_sums)
