"""Writing that leaves either the whole result under its final name, or nothing."""

import contextlib
import errno
import os
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path

# On Windows a folder made with 0o700 gets an owner-only access list, which a file moved out of it keeps.
_DRAFT_MODE = 0o700 if os.name == "posix" else 0o777
_DISCARD_SECONDS = 2.0

_drafts: set[Path] = set()
_publishing = threading.Lock()


@contextlib.contextmanager
def atomic_path(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path at which to make a file or folder, and rename it to `path` on success.

    The temporary path has the final name, inside a hidden folder, since libraries read meaning into names.
    """
    if not overwrite and os.path.lexists(path):
        raise _exists(path)
    with _draft_folder(path.parent) as folder, writing_to(path):
        yield (draft := folder / path.name)
        if draft.is_file():
            with draft.open("rb+") as file:  # Some file systems report a full disk only now.
                os.fsync(file.fileno())
        publish(draft, path, overwrite=overwrite)


def check_writable(path: Path) -> None:
    """Fail now, not after the work, if nothing can be made at `path`. Its folders need not exist yet."""
    with _draft_folder(next(folder for folder in path.parents if os.path.lexists(folder))):
        pass


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Make an error that names no file, as a full disk gives, or only a draft, name the result instead."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and ".cosparse-" not in f"{error.filename} {error.filename2}":
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


@contextlib.contextmanager
def _draft_folder(parent: Path) -> Iterator[Path]:
    folder = parent / f".cosparse-{secrets.token_urlsafe(6)}"
    try:
        folder.mkdir(_DRAFT_MODE)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write in this folder: {error.strerror}", str(parent)) from error
    _drafts.add(folder)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _drafts.discard(folder)


def publish(draft: Path, path: Path, *, overwrite: bool) -> None:
    """Rename a file or folder to `path`. A folder that it replaces is moved beside where the draft was."""
    with _publishing:
        (_replace if overwrite else _publish)(draft, path)


@contextlib.contextmanager
def drafts_discarded() -> Iterator[None]:
    """Remove what other threads are still writing, and let none of them publish, to end the process."""
    with _publishing:
        deadline = time.monotonic() + _DISCARD_SECONDS
        for folder in list(_drafts):
            # Windows deletes no open file, so the writer gets a moment to close it.
            while folder.exists() and time.monotonic() < deadline:
                shutil.rmtree(folder, ignore_errors=True)
        yield


def _replace(draft: Path, path: Path) -> None:
    with contextlib.suppress(OSError):
        if draft.is_dir() == path.is_dir():
            shutil.copymode(path, draft)  # A private file stays private.
    if not (draft.is_dir() and os.path.lexists(path)):
        draft.replace(path)
        return
    old = path.rename(draft.with_name(f"{draft.name}~"))
    try:
        draft.rename(path)
    except BaseException:
        old.rename(path)
        raise


def _publish(draft: Path, path: Path) -> None:
    """Rename without replacing a file that appeared meanwhile: unlike a rename, a link fails on one."""
    try:
        os.link(draft, path)
    except OSError:  # The name is taken, or this is a folder, or the file system has no links.
        if os.path.lexists(path):
            raise _exists(path) from None
        draft.rename(path)


def _exists(path: Path) -> FileExistsError:
    return FileExistsError(errno.EEXIST, "File exists, and overwrite was not asked for", str(path))
