"""What every command that turns files into files shares: an operation on arrays is all that it adds."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .. import __version__, formats
from ..formats import Image
from ..parallel import split_progress
from . import terminal
from .arrays import Data, facts, with_alpha
from .batch import Record, Turn, conclude, record, run_jobs
from .options import Reading, Writing, as_flags
from .plan import Job, check_free
from .widening import rounding_ruins, widened

#: Returns new values for the data, masked where they are still missing. It may add to the image's record.
Operation = Callable[[Data, Turn, Record], NDArray]
#: Given the images to write and the note, does a job block by block, or returns None if it fits in memory.
Router = Callable[[Turn, Sequence[Image], str], list[Record] | None]


def rewrite_files(
    command: str,
    flags: str,
    jobs: Sequence[Job],
    operation: Operation,
    reading: Reading,
    writing: Writing,
    n_jobs: int | None,
    *,
    header: Callable[[Image], Image] | None = None,
    router: Router | None = None,
) -> int:
    """Apply `operation` to each image of each job, write the results, and return the exit status.

    The command and its `flags` are recorded in each file. `header` describes the result for an image, if
    that has another shape or dtype.
    """
    shared = as_flags({**asdict(reading), "dtype": writing.dtype})
    note = " ".join(filter(None, ["cosparse", __version__, command, flags, shared]))

    def task(turn: Turn) -> list[Record]:
        targets = _free_targets(turn.job, writing)
        formats.check_replaceable(turn.document, target := turn.job.targets[0])
        results = copy.copy(turn.document)
        results.images = [header(image) if header else image for image in results.images]
        stores = formats.prepare(results, target, [writing.dtype] * len(results.images))
        records = (router and router(turn, stores, note)) or in_memory(turn, stores, targets)
        terminal.chat(f"{turn.job} → {target}{_details(records)}")
        return records

    def in_memory(turn: Turn, stores: Sequence[Image], targets: Sequence[Path | None]) -> list[Record]:
        sources, stages = turn.document.images, split_progress(turn.progress, [im.size for im in stores])
        results: list[NDArray | None] = []
        records, ruined = [], []
        for source, store, progress in zip(sources, stores, stages, strict=True):
            records.append(facts(store) | ({"copied": source.copied} if source.copied else {}))
            if source.copied and not source.is_scaled and source.dtype == store.dtype:
                results.append(None)
                continue
            result = values = _read(source)
            if store.dtype != source.dtype and (store.dtype.kind == "c") == (source.dtype.kind == "c"):
                store.check_holds(values)
            if not source.copied:
                share = replace(turn, progress=progress or turn.progress)
                result = np.asanyarray(operation(Data.of(source, values, reading), share, records[-1]))
                result = with_alpha(source, values, result)
                if not writing.dtype and store.dtype.kind in "iu" and rounding_ruins(store, values, result):
                    ruined.append(source)
            results.append(result)
        if ruined:
            stores = widened(turn.document, turn.job.targets[0], ruined)
        images = []
        for store, entry in zip(stores, records, strict=True):
            entry["dtype"], kept = store.dtype.name, results.pop(0)
            images.append(store if kept is None else store.holding(kept))
        for target in turn.job.targets:
            target.parent.mkdir(parents=True, exist_ok=True)
        formats.write(turn.document, images, targets, note, overwrite=writing.overwrite)
        return records

    skipped = {job for job in jobs if writing.skip_existing and all(map(Path.exists, job.targets))}
    pending = [job for job in jobs if job not in skipped]
    done = dict(
        zip(pending, run_jobs(command, pending, task, reading, n_jobs, whole=not router), strict=True)
    )
    return conclude([done.get(job) or record(job, "skipped") for job in jobs], writing.json)


def _free_targets(job: Job, writing: Writing) -> list[Path | None]:
    """The job's targets, with None for the slices that an earlier run has written."""
    targets = [None if writing.skip_existing and path.exists() else path for path in job.targets]
    for path in filter(None, targets):
        check_free(path, writing.overwrite, "--overwrite or --skip-existing")
    return targets


def _read(image: Image) -> NDArray:
    try:
        return image.read()
    except (ValueError, MemoryError):
        raise
    except Exception as error:  # Each decoder has errors of its own.
        raise ValueError(f"its data cannot be decoded: {terminal.describe(error)}") from error


def _details(records: Sequence[Record]) -> str:
    """How the file was understood, so that a wrong guess is seen."""
    parts = [
        " ".join(filter(None, [item["name"], "copied" if "copied" in item else item["axes"]]))
        for item in records
    ]
    return f" ({'; '.join(parts[:4])}{'; …' * (len(parts) > 4)})"
