"""Telling whether an input is still the same: cheaply within a run, and by its content between runs."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..parallel import map_in_order

_PIECE = 2**22


@dataclass(frozen=True)
class Stamp:
    """What the file system says of some files or stores. Replacing or writing to any of them changes it."""

    sources: tuple[Path, ...]
    digest: bytes

    @classmethod
    def of(cls, sources: Sequence[Path]) -> "Stamp":
        digest = hashlib.sha256()
        for path, _ in _files(sources):
            status = path.stat()
            digest.update(
                b"%d %d %d %d;" % (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            )
        return cls(tuple(sources), digest.digest())


def content_digest(sources: Sequence[Path], n_jobs: int | None) -> str:
    """A hash of every byte of the files or stores, and of the names within a store."""

    def digest(piece: tuple[Path, bytes, int]) -> bytes:
        path, name, start = piece
        with path.open("rb") as file:
            file.seek(start)
            return name + hashlib.sha256(file.read(_PIECE)).digest()

    pieces = [
        (path, name, at) for path, name in _files(sources) for at in range(0, path.stat().st_size, _PIECE)
    ]
    return hashlib.sha256(b"".join(map_in_order(digest, pieces, n_jobs))).hexdigest()


def _files(sources: Sequence[Path]) -> Iterator[tuple[Path, bytes]]:
    """Each file, and its name within its store."""
    for source in sources:
        if not source.is_dir():
            yield source, b""
        for root, folders, names in os.walk(source, followlinks=True):
            folders.sort()
            for path in (Path(root, name) for name in sorted(names)):
                yield path, os.fsencode(path.relative_to(source))
