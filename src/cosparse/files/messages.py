"""Failures in one line each, and the file that a warning is about."""

import contextlib
import os
import traceback
from collections.abc import Iterator
from contextvars import ContextVar

#: The file that this thread is working on.
current_file: ContextVar[str] = ContextVar("current_file", default="")


@contextlib.contextmanager
def about(name: object) -> Iterator[None]:
    """Name the file that this thread's warnings are about."""
    token = current_file.set(str(name))
    try:
        yield
    finally:
        current_file.reset(token)


def describe(error: BaseException) -> str:
    """The cause of a failure, in one line."""
    if os.environ.get("COSPARSE_TRACEBACK"):
        traceback.print_exception(error)
    text = " ".join(str(error).split())
    if isinstance(error, OSError) and error.strerror:
        name = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes | os.PathLike) else ""
        return f"{name}: {error.strerror}" if name not in ("", current_file.get()) else error.strerror
    if isinstance(error, MemoryError):
        return f"out of memory. {text}".strip()
    is_worded = isinstance(error, ValueError | TypeError | OSError) or "cyclopts" in type(error).__module__
    return text if is_worded and text else f"{type(error).__name__}: {text}"
