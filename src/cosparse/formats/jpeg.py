"""JPEG, through Pillow. Pixels stay in their stored orientation, and the EXIF block stays with them."""

import functools
import io
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.JpegImagePlugin import jpeg_factory

from .document import Document
from .image import Image

#: The input's own quantisation would put its blocks back; this one is finer than the eye.
_CODING: dict[str, Any] = {"quality": 97, "subsampling": 0}
_EXIF = b"Exif\0\0"
_PRIMARY_PICTURE = 0x030000
# Each block of 8 × 8 takes at least a bit.
_MOST_PIXELS_A_BYTE = 512


class Jpeg(Document):
    title = "JPEG"
    dtypes = ("uint8",)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.modes, self.options = [], []
        # Unlike PIL.Image.open, the factory has no limit of its own on the size.
        with path.open("rb") as file:
            picture = jpeg_factory(file)
            count = getattr(picture, "n_frames", 1)  # Cameras append previews and depth maps.
            for index in range(count):
                picture.seek(index)
                if picture.width * picture.height > _MOST_PIXELS_A_BYTE * path.stat().st_size:
                    raise ValueError(
                        f"it declares {picture.width} × {picture.height} pixels, but holds too little data"
                    )
                samples = len(picture.getbands())
                image = Image(
                    (picture.height, picture.width, samples)[: 2 + (samples > 1)],
                    np.dtype(np.uint8),
                    "YXS" if samples > 1 else "YX",
                    functools.partial(self._decode, index),
                    name=f"picture {index + 1}" if count > 1 else "",
                    foreign="CMYK colours" if picture.mode == "CMYK" else "",
                    icc=picture.info.get("icc_profile"),
                    exif=picture.info.get("exif", b"").removeprefix(_EXIF) or None,
                )
                self.images.append(image)
                self.modes.append(picture.mode)
                self.options.append(_metadata(picture))

    def _decode(self, index: int) -> NDArray:
        with self.path.open("rb") as file:
            picture = jpeg_factory(file)
            picture.seek(index)
            start = picture.tile[0][2]
            pixels = np.asarray(picture)
            # Where the data ends early, libjpeg paints the rest mid-grey and Pillow says nothing.
            if np.all(abs(pixels[-1, -1] - 127.5) < 1):
                file.seek(start)
                _check_complete(file.read(), picture.mode)
        return pixels

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        first, *others = (_picture(im.decode(), mode) for im, mode in zip(images, self.modes, strict=True))
        options = {**self.options[0], **_CODING, "comment": note}
        if not others:
            path.write_bytes(_encoded(first, "JPEG", **options))
            return
        for picture, own in zip(others, self.options[1:], strict=True):
            picture.encoderinfo = {"exif": b"", **own, **_CODING}
        segments = options.pop("extra")
        encoded = _encoded(first, "MPO", save_all=True, append_images=others, **options)
        path.write_bytes(_with_segments(encoded, segments, len(options.get("exif", b""))))

    @classmethod
    def check_foreign(cls, image: Image) -> None:
        if len(image.shape) != 2 and (image.axes, image.shape[-1]) != ("YXS", 3):
            raise cls.shape_error(image, "one grey or RGB picture without alpha")

    @classmethod
    def create(cls, path: Path, images: Sequence[Image], note: str) -> None:
        (image,) = images
        picture = PIL.Image.fromarray(np.ascontiguousarray(image.arranged("ZTYXCS")))
        exif = _EXIF + image.exif if image.exif else b""
        path.write_bytes(_encoded(picture, "JPEG", icc_profile=image.icc, exif=exif, comment=note, **_CODING))


def _check_complete(encoded: bytes, mode: str) -> None:
    import simplejpeg

    try:
        simplejpeg.decode_jpeg(encoded, "CMYK" if mode == "CMYK" else "GRAY", strict=True)
    except ValueError as error:
        raise ValueError(f"it holds less data than its header declares: {error}") from error


def _encoded(picture: PIL.Image.Image, kind: str, **options: Any) -> bytes:
    """Given a file, Pillow would write to its descriptor and not notice a short write."""
    picture.save(encoded := io.BytesIO(), kind, **options)
    return encoded.getvalue()


def _picture(pixels: NDArray, mode: str) -> PIL.Image.Image:
    return PIL.Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())


def _with_segments(encoded: bytes, segments: bytes, exif_length: int) -> bytes:
    """Pillow gives the first of several pictures no segments. Put before the index, they move no offset."""
    at = encoded.index(b"MPF\0", exif_length) - 4
    entry = encoded.index(struct.pack("<L", _PRIMARY_PICTURE), at + 50) + 4
    size = struct.pack("<L", struct.unpack_from("<L", encoded, entry)[0] + len(segments))
    return encoded[:at] + segments + encoded[at:entry] + size + encoded[entry + 4 :]


def _metadata(picture: Any) -> dict[str, Any]:
    """Pillow's options for writing the segments again: EXIF, ICC, XMP, IPTC, comments and others."""
    segments = []
    for name, body in picture.applist:
        # The encoder writes these anew, as they describe the coding; Pillow writes the EXIF block first.
        if not body.startswith((b"JFIF", b"Adobe", b"MPF\0", _EXIF)) or name == "COM":
            marker = 0xFE if name == "COM" else 0xE0 + int(name[3:])
            segments.append(bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body)
    kept = {key: picture.info[key] for key in ("exif", "dpi") if key in picture.info}
    return {**kept, "extra": b"".join(segments)}
