"""The folder in which a result is built block by block, and from which an interrupted job resumes."""

import contextlib
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import locket
import numpy as np
from numpy.typing import NDArray

from ..atomic import atomic_path, publish
from .document import Document
from .image import Image
from .raw import RawArray
from .registry import UNFINISHED
from .writing import keep_private, target_format, write


@dataclass(frozen=True)
class Output:
    """An array that is written in blocks, and a folder with the checksum of each finished one.

    A block counts as finished only if it reads back with its checksum, so nothing depends on the order in
    which a machine that crashed had written to its disk.
    """

    array: Any
    marks: Path

    def has(self, region: tuple[slice, ...]) -> bool:
        """Whether the region is finished."""
        try:
            return self._mark(region).read_text() == _checksum(self.array[region])
        except Exception:  # There is no mark, or a chunk is so damaged that its codec fails.
            return False

    def put(self, region: tuple[slice, ...], values: NDArray) -> None:
        """Write a region. Doing so twice, even at once, is harmless."""
        self.array[region] = values
        self._mark(region).write_text(_checksum(values))

    def _mark(self, region: tuple[slice, ...]) -> Path:
        return self.marks / "-".join(str(part.start) for part in region)


def _checksum(values: Any) -> str:
    return str(zlib.crc32(np.ascontiguousarray(values).view(np.uint8).data))


def folder_for(target: Path) -> Path:
    """Where the unfinished work on `target` is."""
    return target.absolute().with_name(target.name + UNFINISHED)


class Unfinished:
    """The work on `target`, in a folder beside it. Nothing has the target's name until all is done."""

    def __init__(self, document: Document, images: Sequence[Image], target: Path, note: str) -> None:
        self.document, self.images, self.target, self.note = document, images, target, note
        self.kind: Any = target_format(document, target)
        self.is_converted = self.kind is not type(document)
        self.root = folder_for(target)
        self.folder = self.root / _fingerprint(
            [part.path for part, _ in document.parts(document.images)], note
        )
        self.store = self.folder / "store" / target.name

    @contextlib.contextmanager
    def claimed(self, discard_other: bool) -> Iterator[None]:
        """Hold the folder against other processes. It is kept after a failure if it has finished blocks."""
        self.root.mkdir(exist_ok=True)
        keep_private(self.root, self.document.path)
        with _locked(self.root / "lock"):
            for other in set(self.root.glob("job-*")) - {self.folder}:
                if not discard_other:
                    raise ValueError(
                        f"{self.root} holds work on another input or with other options; repeat that command"
                        " to resume it, or give --overwrite to discard it"
                    )
                shutil.rmtree(other)
            self.folder.mkdir(exist_ok=True)
            try:
                yield
            except Exception:
                if not any(self.folder.glob("done-*/*")):
                    shutil.rmtree(self.root, ignore_errors=True)
                raise
        shutil.rmtree(self.root, ignore_errors=True)

    def scratch(self, index: int) -> Path:
        """Where an input image may be unpacked."""
        return self.folder / f"input-{index}.raw"

    @property
    def settings(self) -> dict[str, Any] | None:
        """What `begin` was given, by this run or an earlier one."""
        path = self.folder / "settings.json"
        return json.loads(path.read_text()) if path.exists() else None

    def begin(self, tiles: Sequence[tuple[int, ...]], settings: dict[str, Any]) -> None:
        """Make room for the images, which will be written in multiples of `tiles`."""
        shutil.rmtree(self.store.parent, ignore_errors=True)
        self.store.parent.mkdir()
        if self.kind.is_folder:
            lay_out = self.kind.lay_out_new if self.is_converted else self.document.lay_out  # type: ignore[attr-defined]
            lay_out(self.store, self.images, tiles, self.note)
        for output in self.outputs:
            output.marks.mkdir(exist_ok=True)
            if not self.kind.is_folder:
                output.array.allocate()
        with atomic_path(self.folder / "settings.json", overwrite=True) as draft:
            draft.write_text(json.dumps(settings))

    @property
    def outputs(self) -> list[Output]:
        """Where each image is written: the store itself, or a working copy in the order of the file."""
        if self.kind.is_folder:
            find = self.kind.new_arrays if self.is_converted else self.document.arrays  # type: ignore[attr-defined]
            arrays = find(self.store, self.images)
        else:
            order = self.kind.new_order if self.is_converted else self.document.order
            arrays = [
                RawArray.at(self.store.with_name(f"{index}.raw"), 0, image.shape, image.dtype, order(image))
                for index, image in enumerate(self.images)
            ]
        return [Output(array, self.folder / f"done-{index}") for index, array in enumerate(arrays)]

    def finish(self, overwrite: bool) -> None:
        """Give the result its name."""
        if self.kind.is_folder:
            for stray in list(self.store.rglob("*.partial")):  # Chunks that a killed process was writing.
                stray.unlink(missing_ok=True)
            keep_private(self.store, self.document.path)
            publish(self.store, self.target, overwrite=overwrite)
        else:
            pairs = zip(self.images, self.outputs, strict=True)
            images = [image.storing(output.array) for image, output in pairs]
            write(self.document, images, [self.target], self.note, overwrite=overwrite)


def _fingerprint(sources: Sequence[Path], note: str) -> str:
    """Changes with the options, and with the size or date of any file of the input."""
    digest = hashlib.sha256(note.encode(errors="backslashreplace"))
    for source in sources:
        for path in [source] if source.is_file() else sorted(filter(Path.is_file, source.rglob("*"))):
            name, status = os.fsencode(path.relative_to(source.parent)), path.stat()
            digest.update(b"%s %d %d" % (name, status.st_size, status.st_mtime_ns))
    return f"job-{digest.hexdigest()[:16]}"


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = locket.lock_file(path, timeout=1)
    try:
        lock.acquire()
    except locket.LockError:
        raise ValueError(f"another process is working in {path.parent}") from None
    try:
        yield
    finally:
        lock.release()
