"""Running one task over many files: both cores busy, one bar, and no failure that stops the rest."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from .. import __version__
from ..formats import Document
from ..parallel import Progress, serial_blas, worker_count
from . import terminal
from .arrays import open_images
from .options import Reading
from .plan import Job

#: Files of up to this many samples each take one core, which wastes less than sharing cores within one.
_SMALL = 1 << 22

#: What happened to one job, as --json prints it.
Record = dict[str, Any]


@dataclass(frozen=True)
class Turn:
    """A job whose header has been read, and the means that it may use."""

    job: Job
    document: Document
    n_jobs: int | None
    progress: Progress


def run_jobs(
    label: str,
    jobs: Sequence[Job],
    task: Callable[[Turn], list[Record]],
    reading: Reading,
    n_jobs: int | None,
    *,
    whole: bool = True,
) -> list[Record]:
    """Give each job to `task`, which returns a record for each image. Failures are said as they happen.

    A task that does not read every file `whole` checks for itself what fits in memory.
    """
    workers = worker_count(n_jobs)
    records: dict[Job, Record] = {}

    def attempt(job: Job, is_alone: bool, advance: Callable[[Job, float], None]) -> None:
        start = time.perf_counter()
        with terminal.about(job):
            try:
                document = open_images(job.sources, reading, whole=whole)
                if not is_alone and sum(image.size for image in document.images) > _SMALL:
                    return
                turn = Turn(job, document, n_jobs if is_alone else 1, lambda done: advance(job, done))
                records[job] = record(job, "done", images=task(turn), notes=document.notes)
                terminal.say_notes(job, document.notes)
            except Exception as error:
                records[job] = record(job, "failed", error=terminal.describe(error))
                terminal.say(f"error: {job}: {records[job]['error']}")
        records[job]["seconds"] = round(time.perf_counter() - start, 3)
        advance(job, 1.0)

    with terminal.working(label) as progress:
        advance = _tally(jobs, progress)
        if len(jobs) >= 2 * workers > 2:
            with serial_blas(), ThreadPoolExecutor(workers) as pool:
                list(pool.map(lambda job: attempt(job, False, advance), jobs))
        for job in jobs:
            if job not in records:
                attempt(job, True, advance)
    return [records[job] for job in jobs]


def _tally(jobs: Sequence[Job], progress: Progress) -> Callable[[Job, float], None]:
    """One measure of progress, in which each job weighs as much as its files."""
    weights = {job: 1 + _bytes(job) for job in jobs}
    total, shares, finished, lock = sum(weights.values()), dict.fromkeys(jobs, 0.0), 0.0, threading.Lock()

    def advance(job: Job, done: float) -> None:
        nonlocal finished
        with lock:
            finished += (done - shares[job]) * weights[job]
            shares[job] = done
            progress(finished / total)

    return advance


def _bytes(job: Job) -> int:
    with contextlib.suppress(OSError):
        return sum(path.stat().st_size for path in job.sources)
    return 0


def record(job: Job, status: str, **more: Any) -> Record:
    return {
        "inputs": list(map(str, job.sources)),
        "outputs": list(map(str, job.targets)),
        "status": status,
        **more,
    }


def conclude(records: Sequence[Record], as_json: bool) -> int:
    """Sum a batch up, and return the exit status."""
    counts = {kind: sum(item["status"] == kind for item in records) for kind in ("done", "skipped", "failed")}
    if as_json:
        terminal.result_json({"version": __version__, **counts, "files": records})
    if len(records) > 1:
        summary = ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        (terminal.say if counts["failed"] else terminal.chat)(summary)
    return 1 if counts["failed"] else 0
