"""How much memory this process may take, counting the caps of `ulimit`, containers and Slurm."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil


def require_memory(needed: int, cause: str, limit: int | None = None) -> None:
    """Refuse a job that needs more bytes than this process may still take."""
    if needed > (available := min(free_memory(), limit or needed)):
        raise ValueError(
            f"{cause}, which need about {needed / 1e9:,.1f} GB of memory; {available / 1e9:,.1f} GB is"
            f" {'allowed' if available == limit else 'free'}"
        )


def free_memory() -> int:
    """The bytes that this process may still take."""
    return max(0, min(cap - taken for cap, taken in _caps()))


def total_memory() -> int:
    """The bytes that this process may take in all. Unlike what is free, it is the same on every run."""
    return min(cap for cap, _ in _caps())


def _caps() -> Iterator[tuple[int, int]]:
    """Each limit on this process, and how much of it is taken."""
    machine, process = psutil.virtual_memory(), psutil.Process()
    yield machine.total, machine.total - machine.available
    used = process.memory_info()
    if hasattr(process, "rlimit"):
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit, taken
    for path in _group_limits():
        with contextlib.suppress(OSError, ValueError):  # No such file, or "max".
            yield int(path.read_text()), used.rss
    if mebibytes := _slurm_limit():
        yield mebibytes << 20, used.rss


def _slurm_limit() -> int:
    """In MiB, or 0. Some clusters enforce it by watching the job, without a control group."""
    node, core, cores = (
        int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return node or core * cores


def _group_limits() -> Iterator[Path]:
    """The files in which containers and batch schedulers on Linux state a cap."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                for folder in Path(group), *Path(group).parents:
                    yield Path("/sys/fs/cgroup", controllers, *folder.parts[1:], name)
