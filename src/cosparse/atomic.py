"""Writing that leaves either the whole result under its final name, or nothing."""

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_drafts: set[str] = set()


@contextlib.contextmanager
def atomic_path(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path at which to make a file or folder, and rename it to `path` on success.

    The temporary path has the final name, inside a hidden folder, since libraries read meaning into names.
    """
    if not overwrite and os.path.lexists(path):
        raise _exists(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(path.parent))
    folder = tempfile.mkdtemp(prefix=".cosparse-", dir=path.parent)
    _drafts.add(folder)
    try:
        yield (draft := Path(folder, path.name))
        if draft.is_file():
            with draft.open("rb+") as file:  # Some file systems report a full disk only now.
                os.fsync(file.fileno())
        publish(draft, path, overwrite=overwrite)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _drafts.discard(folder)


def publish(draft: Path, path: Path, *, overwrite: bool) -> None:
    """Rename a file or folder to `path`. A folder that it replaces is moved beside where the draft was."""
    (_replace if overwrite else _publish)(draft, path)


def discard_drafts() -> None:
    """Remove what other threads are still writing, before the process is ended."""
    for folder in list(_drafts):
        with contextlib.suppress(OSError):  # Moved first, so that what is left of it cannot be published.
            shutil.rmtree(Path(folder).rename(f"{folder}-discarded"))


def _replace(draft: Path, path: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.copymode(path, draft)  # A private file stays private.
    if draft.is_dir() and os.path.lexists(path):
        path.rename(draft.with_name(f"{draft.name}.replaced"))
    draft.replace(path)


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
