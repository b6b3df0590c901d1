"""Which files are read, and where each result goes. Nothing is written until the whole plan is sound."""

import functools
import glob
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import formats
from ..atomic import check_writable
from .options import Reading, Writing


@dataclass(frozen=True, eq=False)
class Job:
    """One document: a file, or the slices of a DICOM volume.

    Attributes
    ----------
    names
        For each source, its place under an output folder.
    targets
        One for each source, or one for all if the format changes.
    """

    sources: tuple[Path, ...]
    names: tuple[Path, ...]
    targets: tuple[Path, ...] = ()

    def __str__(self) -> str:
        more = f" and {len(self.sources) - 1} more slices" if len(self.sources) > 1 else ""
        return f"{self.sources[0]}{more}"


def find_jobs(inputs: Sequence[Path], reading: Reading, ignored: Iterable[Path] = ()) -> list[Job]:
    """Every file named, and every file of a known format in or under each folder named."""
    excluded = {path.resolve() for path in ignored}
    names: dict[Path, Path] = {}
    for path in (inputs := _expanded(inputs)):
        if _is_folder(path):
            prefix = Path(path.resolve().name if len(inputs) > 1 else "")
            names |= {file: prefix / file.relative_to(path) for file in _walk(path, excluded)}
        else:
            names.setdefault(path, Path(path.name))
    if not names:
        raise ValueError(f"no file of a known format is in {', '.join(map(str, inputs))}")
    for option, suffix in {
        "columns": ".csv",
        "delimiter": ".csv",
        "decimal": ".csv",
        "hdus": ".fits",
    }.items():
        kinds = (formats.SUFFIXES.get(formats.suffix_of(path)) for path in names)
        if getattr(reading, option) and formats.SUFFIXES[suffix] not in kinds:
            raise ValueError(f"--{option} is for {suffix} files, and no input is one")
    return [Job(group, tuple(names[path] for path in group)) for group in formats.group_files(names)]


def _expanded(inputs: Sequence[Path]) -> list[Path]:
    """Windows shells pass `*.tif` as it is. A name that exists, or matches nothing, is left alone."""
    found = ([] if os.path.lexists(path) else sorted(glob.glob(str(path))) for path in inputs)  # noqa: PTH207
    return [Path(name) for path, names in zip(inputs, found, strict=True) for name in names or [str(path)]]


def _is_folder(path: Path) -> bool:
    """A Zarr store counts as a file."""
    if path.name.endswith(formats.UNFINISHED):
        raise ValueError(f"{path} is an unfinished job; repeat its command to finish it")
    return path.is_dir() and not formats.is_store(path) and not _names_store(path)


def _names_store(path: Path) -> bool:
    return formats.suffix_of(path).endswith(".zarr")


def _walk(folder: Path, excluded: set[Path]) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise error

    found: list[Path] = []
    others: list[Path] = []
    for root, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and not name.endswith(formats.UNFINISHED)
            and Path(root, name).resolve() not in excluded
        )
        found += (stores := [Path(root, name) for name in folders if formats.is_store(Path(root, name))])
        folders[:] = [name for name in folders if Path(root, name) not in stores]
        others += [Path(root, name) for name in folders if Path(root, name).is_symlink()]
        for path in (Path(root, name) for name in sorted(files) if not name.startswith(".")):
            (found if formats.is_readable(path) else others).append(path)
    if others:
        warnings.warn(
            f"leaving out {len(others)} of other formats or linked folders, such as {others[0]}", stacklevel=1
        )
    return found


def plan_jobs(
    inputs: Sequence[Path], target: str, reading: Reading, writing: Writing, ignored: Iterable[Path] = ()
) -> list[Job]:
    """The jobs, with their targets."""
    if writing.overwrite and writing.skip_existing:
        raise ValueError("give --overwrite or --skip-existing, not both")
    if not target:
        raise ValueError("--output is empty")
    suffix = "." + writing.format.lower().lstrip(".") if writing.format else ""
    if suffix and suffix not in formats.SUFFIXES:
        raise ValueError(f"--format must be one of {' '.join(formats.SUFFIXES)}; got {writing.format!r}")
    output = Path(target)
    jobs = find_jobs(inputs := _expanded(inputs), reading, [output, *ignored])
    is_one_file = len(inputs) == 1 and not _is_folder(inputs[0])
    names_file = formats.suffix_of(output) or (is_one_file and output.suffix) or output.is_file()
    is_store = _names_store(output) or formats.is_store(output)
    if not is_store and (output.is_dir() or target.endswith(("/", os.sep)) or not names_file):
        jobs = [Job(job.sources, job.names, tuple(output / n for n in _names(job, suffix))) for job in jobs]
    else:
        kind = formats.format_of(output)
        if suffix and formats.suffix_of(output) != suffix:
            raise ValueError(f"--format {writing.format} contradicts the name {output}")
        if len(jobs) > 1 or (len(jobs[0].sources) > 1 and kind.title == "DICOM"):
            raise ValueError(f"there are several inputs, so --output must be a folder, not {output}")
        jobs = [Job(jobs[0].sources, jobs[0].names, (output,))]
    check_targets([(job, target) for job in jobs for target in job.targets])
    return jobs


def _names(job: Job, suffix: str) -> Sequence[Path]:
    if not suffix:
        return job.names
    names = [
        name.with_name(name.name[: -len(formats.suffix_of(name)) or None] + suffix) for name in job.names
    ]
    return names if formats.SUFFIXES[suffix] == formats.SUFFIXES[".dcm"] else names[:1]


def check_targets(targets: Sequence[tuple[Job, Path]]) -> None:
    """Refuse two results under one name, and a result in the place of another job's input."""

    resolved = functools.cache(Path.resolve)

    def key(path: Path) -> str:
        return str(resolved(path)).casefold()  # Many disks ignore letter case.

    jobs = {job for job, _ in targets}
    readers = {key(source): job for job in jobs for source in job.sources}
    writers: dict[str, Job] = {}
    for job, target in targets:
        if other := writers.get(key(target)):
            raise ValueError(f"the results of {other} and {job} would both be written to {target}")
        if readers.get(key(target), job) is not job:
            raise ValueError(f"the result of {job} would replace another input, {target}")
        source = job.sources[0]  # Those of one job are in one folder.
        if resolved(source) in resolved(target).parents or resolved(target) in resolved(source).parents:
            raise ValueError(f"{source} and its result {target} must not lie one inside the other")
        writers[key(target)] = job


def check_free(path: Path, overwrite: bool, advice: str = "--overwrite") -> None:
    """Refuse, before any work is done, an output that may not be written."""
    if path.is_dir() and not formats.is_store(path):
        raise ValueError(f"{path} is a folder")
    if not overwrite and path.is_symlink() and not path.exists():
        raise ValueError(f"{path} is a link to a file that does not exist; remove it, or give --overwrite")
    if not overwrite and path.exists():
        raise ValueError(f"{path} exists; give {advice}")
    check_writable(path)
