"""Refusing, from the header alone, a file that would not fit in memory."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from ..layout import result_dtype
from .image import Image

#: The floating-point copies of an image that are alive while it is processed.
_WORKING_COPIES = 5


def check_memory(images: Sequence[Image], limit: int | None = None) -> None:
    """Refuse images that could not be decoded, processed and written, within `limit` bytes if given."""
    stored = sum(image.size * image.dtype.itemsize for image in images)
    largest = max(images, key=lambda image: image.size)
    working = _WORKING_COPIES * largest.size * result_dtype(largest.dtype).itemsize
    shape = " × ".join(map(str, largest.shape))
    require_memory(2 * stored + working, f"its header declares {shape} samples of {largest.dtype}", limit)


def require_memory(needed: int, cause: str, limit: int | None = None) -> None:
    """Refuse a job that needs more bytes than this process may still take."""
    if needed > (available := min(free_memory(), limit or needed)):
        raise ValueError(
            f"{cause}, which need about {needed / 1e9:,.1f} GB of memory; {available / 1e9:,.1f} GB is"
            f" {'allowed' if available == limit else 'free'}"
        )


def free_memory() -> int:
    """The bytes that this process may still take."""
    return max(0, min(_headrooms()))


def _headrooms() -> Iterator[int]:
    yield psutil.virtual_memory().available
    process = psutil.Process()
    used = process.memory_info()
    if hasattr(process, "rlimit"):
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken
    for path in _group_limits():
        with contextlib.suppress(OSError, ValueError):  # No such file, or "max".
            yield int(path.read_text()) - used.rss


def _group_limits() -> Iterator[Path]:
    """The files in which containers and batch schedulers on Linux state a cap."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                for folder in Path(group), *Path(group).parents:
                    yield Path("/sys/fs/cgroup", controllers, *folder.parts[1:], name)
