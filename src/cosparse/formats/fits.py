"""FITS, through astropy. Tables and calibration planes are copied; every header is kept."""

import functools
import gzip
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from ..memory import require_memory
from .document import Document, FormatOptions, listed
from .image import Image, plain_axes

#: A plane is known to be science if its name has only these words and numbers, as "SCI" or "CCD12.DATA".
_SCIENCE = re.compile(
    r"(?:[\W\d_]*(?:SCI(?:ENCE)?|IM(?:AGE|G)?|DATA|FLUX|INT|CCD|CHIP|AMP|DET|IFU)(?![A-Z]))+[\W\d_]*"
)
#: Where none is known, the first plane is taken whose name does not hold one of these.
_ANCILLARY = re.compile("MA?SK|DQ|FLAG|QUAL|ERR|VAR|UNC|NOISE|RMS|WEIGHT|W[GH]T")
_CODING = ("BSCALE", "BZERO", "BLANK")


class Fits(Document):
    title = "FITS"
    dtypes = ("uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64")
    holds_many = True

    @classmethod
    def open(cls, path: Path, options: FormatOptions) -> "Fits":
        return cls(path, options.hdus)

    def __init__(self, path: Path, wanted: Sequence[str]) -> None:
        super().__init__(path)
        _check_headers(path)
        with self._open() as units:
            self.places = [
                at for at, unit in enumerate(units) if unit.is_image and unit.shape and all(unit.shape)
            ]
            headers = {at: units[at].header for at in self.places}
            science = _chosen(headers, wanted) if wanted else _science(headers)
            self.images = [self._image(units[at], at, at in science) for at in self.places]
        if not wanted and (others := [image.name for image in self.images if image.copied]):
            self.notes.append(f"copying {listed(others)} unchanged; name the science planes with --hdus")

    def _open(self) -> Any:
        return fits.open(self.path, memmap=False, do_not_scale_image_data=True, uint=False)

    def _image(self, unit: Any, at: int, is_science: bool) -> Image:
        header, ndim = unit.header, len(unit.shape)
        dtype = np.dtype(fits.BITPIX2DTYPE[header["BITPIX"]])
        scale = float(header.get("BSCALE", 1)), float(header.get("BZERO", 0))
        nodata = header.get("BLANK") if dtype.kind in "iu" else None
        if dtype.kind == "i" and scale == (1, _half(dtype)):  # Unsigned, by convention.
            nodata = None if nodata is None else nodata + _half(dtype)
            dtype, scale = np.dtype(f"u{dtype.itemsize}"), (1.0, 0.0)
        kinds = [str(header.get(f"CTYPE{ndim - axis}", "")).strip() for axis in range(ndim)]
        axes = "".join(
            "N" if kind == "STOKES" else axis for kind, axis in zip(kinds, plain_axes(ndim), strict=True)
        )
        # Programs leave the card in a picture whose colours they have interpolated into three planes.
        pattern = str(header.get("BAYERPAT", "")).strip().upper()
        is_mosaic = re.fullmatch("[RGB]{4}|[RGB]{36}", pattern) and unit.shape[-3:-2] != (3,)
        return Image(
            unit.shape,
            dtype,
            axes,
            functools.partial(self._decode, at, dtype),
            name=f"HDU {at} {unit.name}".strip() if len(self.places) > 1 else "",
            scale=scale,
            nodata=nodata,
            mosaic=pattern if is_mosaic and ndim > 1 and min(unit.shape[-2:]) > 1 else "",
            copied="" if is_science else "flags, errors or weights",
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


def _science(headers: dict[int, Any]) -> list[int]:
    """The planes that are known to be science, or else the likeliest one."""
    names = {at: str(header.get("EXTNAME", "")).upper() for at, header in headers.items()}
    # The Rubin Observatory and ESO state each plane's role, which outranks its name.
    roles = {at: str(h.get("EXTTYPE", h.get("HDUCLAS2", ""))).upper() for at, h in headers.items()}
    known = [
        at
        for at in headers
        if _SCIENCE.fullmatch(roles[at] or names[at])
        or (at == 0 and not roles[0] and names[0] in ("", "PRIMARY"))
    ]
    is_alone = len(headers) == 1
    return (
        known or [at for at in headers if not _ANCILLARY.search(roles[at] + names[at] * (not is_alone))][:1]
    )


def _chosen(headers: dict[int, Any], wanted: Sequence[str]) -> list[int]:
    """The planes that the user names, by EXTNAME or by number."""
    keys = {
        at: (str(at), str(header.get("EXTNAME", "" if at else "PRIMARY")).upper())
        for at, header in headers.items()
    }
    if absent := [name for name in wanted if not any(name.upper() in own for own in keys.values())]:
        known = listed([" ".join(own).strip() for own in keys.values()])
        raise ValueError(f"it has no image called {absent[0]!r}; there are: {known}")
    return [at for at, own in keys.items() if any(name.upper() in own for name in wanted)]


def _check_headers(path: Path) -> None:
    """On opening a file, astropy inflates all its data, and drops the units from a damaged header on."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while (start := file.read(8)) and (start == b"SIMPLE  " or b"XTENSION".startswith(start)):
            file.seek(-len(start), 1)
            try:
                header = fits.Header.fromfile(file)
            except (OSError, ValueError, EOFError) as error:
                raise ValueError(f"a header is damaged or cut short: {error}") from error
            if size := header.data_size:
                shape = " × ".join(str(header.get(f"NAXIS{axis}")) for axis in range(header["NAXIS"], 0, -1))
                require_memory(2 * size, f"its header declares {shape} samples")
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
    fits.HDUList(units).writeto(encoded := io.BytesIO(), output_verify="ignore", checksum=has_sums)
    # Given a file, astropy would write with NumPy's `tofile`, which loses its last bytes in silence.
    with gzip.open(path, "wb") if path.suffix.lower() == ".gz" else path.open("wb") as file:
        file.write(encoded.getbuffer())
