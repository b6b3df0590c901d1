"""WAV, through soundfile. Physical values run from −1 to 1, whatever the coding."""

import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
import soundfile
from numpy.typing import NDArray

from .document import Document
from .image import Image

_SUBTYPES = {"int16": "PCM_16", "int32": "PCM_32", "float32": "FLOAT", "float64": "DOUBLE"}
_BITS = {"PCM_U8": 8, "PCM_24": 24, "PCM_32": 32}
#: Codings of one sample at a time. The others, such as ADPCM, would add noise again, and become PCM.
_KEPT = {*_SUBTYPES.values(), *_BITS, "ULAW", "ALAW"}
_CODING_CHUNKS = (b"ds64", b"fmt ", b"fact", b"PEAK", b"data", b"JUNK", b"PAD ")


class Wav(Document):
    title = "WAV"
    dtypes = tuple(_SUBTYPES)

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            try:
                self.info = info = soundfile.info(file)
            except soundfile.LibsndfileError as error:
                raise ValueError(f"not a valid WAV file: {error.error_string}") from error
        if info.format not in ("WAV", "WAVEX", "RF64"):
            raise ValueError(f"it is not a WAV file, but {info.format}")
        self.bits = _BITS.get(info.subtype, 16)
        floats = {"FLOAT": "float32", "DOUBLE": "float64"}
        dtype = np.dtype(floats.get(info.subtype, "int32" if self.bits > 16 else "int16"))
        shape = (info.frames, info.channels) if info.channels > 1 else (info.frames,)
        self.images = [_full_scale(Image(shape, dtype, "TC"[: len(shape)], self._decode), self.bits)]

    def _decode(self) -> NDArray:
        dtype = self.images[0].dtype
        with self.path.open("rb") as file:
            stored = soundfile.read(file, self.info.frames, dtype=dtype.name)[0]
        return stored >> (8 * dtype.itemsize - self.bits) if dtype.kind == "i" else stored

    def adapt(self, image: Image) -> Image:
        return _full_scale(image, 8 * image.dtype.itemsize)

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        stored, info = images[0].decode(), self.info
        is_same = stored.dtype == self.images[0].dtype and info.subtype in _KEPT
        if is_same and stored.dtype.kind == "i":
            stored = stored << (8 * stored.itemsize - self.bits)
        subtype = info.subtype if is_same else _SUBTYPES[stored.dtype.name]
        encoded = io.BytesIO()
        soundfile.write(encoded, stored, info.samplerate, subtype, info.endian, info.format)
        # libsndfile knows few of the chunks that recorders write, so they are carried over here.
        order: Literal["big", "little"] = "big" if info.endian == "BIG" else "little"
        with self.path.open("rb") as source:
            old = list(_chunks(source, order))
        if all(name != b"data" for name, _, _ in old):  # As when a recorder loses power.
            warnings.warn("the file ends before its header says; the samples it has are kept", stacklevel=1)
        for name, start, body in list(_chunks(encoded, order)):
            layout = next((text for other, _, text in old if other == name == b"fmt "), b"")
            if len(body) == len(layout) == 40:
                # The places of the loudspeakers, and the GUID after its coding, which can mean ambisonics.
                encoded.seek(start + 20)
                encoded.write(layout[20:24] + body[24:28] + layout[28:])
        kept = [(name, body) for name, _, body in old if name not in _CODING_CHUNKS]
        encoded.seek(0, 2)
        encoded.write(bytes(encoded.tell() % 2))
        encoded.writelines(_chunk(name, body, order) for name, body in _with_note(kept, note, order))
        size = encoded.tell() - 8
        encoded.seek(20 if info.format == "RF64" else 4)
        encoded.write(size.to_bytes(8 if info.format == "RF64" else 4, order))
        path.write_bytes(encoded.getbuffer())


def _full_scale(image: Image, bits: int) -> Image:
    if image.dtype.kind == "f":
        return image
    half = 2 ** (bits - 1)
    return replace(image, scale=(1 / half, 0.0), limits=(-half, half - 1))


def _chunks(file: BinaryIO, order: Literal["big", "little"]) -> Iterator[tuple[bytes, int, bytes]]:
    """The name, position and content of each chunk. The samples are passed over."""
    end, start, long_size = file.seek(0, 2), 20, None
    while start <= end:
        file.seek(start - 8)
        name, size = file.read(4), int.from_bytes(file.read(4), order)
        size = long_size if name == b"data" and long_size is not None else size
        if start + size > end:
            return
        body = b"" if name == b"data" else file.read(size)
        if name == b"ds64":
            long_size = int.from_bytes(body[8:16], order)
        yield name, start, body
        start += size + size % 2 + 8


def _chunk(name: bytes, body: bytes, order: Literal["big", "little"]) -> bytes:
    return name + len(body).to_bytes(4, order) + body + bytes(len(body) % 2)


def _with_note(
    chunks: list[tuple[bytes, bytes]], note: str, order: Literal["big", "little"]
) -> list[tuple[bytes, bytes]]:
    """The chunks, with the note as "software" or, if that is taken, "technician" in the list of tags."""
    lists = [chunk for chunk in chunks if chunk[0] == b"LIST" and chunk[1].startswith(b"INFO")]
    tags = b"".join(body[4:] + bytes(len(body) % 2) for _, body in lists)
    tags += _chunk(b"ITCH" if b"ISFT" in tags else b"ISFT", note.encode() + b"\0", order)
    return [*(chunk for chunk in chunks if chunk not in lists), (b"LIST", b"INFO" + tags)]
