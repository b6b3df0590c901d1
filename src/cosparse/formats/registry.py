"""Which format a file has. A format's library is imported only when one of its files is met."""

import contextlib
import importlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..validation import missing_library
from .document import Document, FormatOptions
from .identity import Stamp

_DICOM = "dicom:Dicom"
_FORMATS = {
    "png:Png": ".png",
    "jpeg:Jpeg": ".jpg .jpeg",
    "tiff:Tiff": ".tif .tiff .btf",
    "tiff:OmeTiff": ".ome.tif .ome.tiff",
    "nifti:Nifti": ".nii .nii.gz",
    "mrc:Mrc": ".mrc .mrcs .map .rec .st .ali .mrc.gz .map.gz",
    "fits:Fits": ".fits .fit .fts .fits.gz .fits.fz",
    _DICOM: ".dcm .dicom .ima",
    "wav:Wav": ".wav",
    "npy:Npy": ".npy",
    "zarr:Zarr": ".zarr",
    "zarr:OmeZarr": ".ome.zarr",
    "csv:Csv": ".csv .tsv",
}
SUFFIXES = {suffix: place for place, suffixes in _FORMATS.items() for suffix in suffixes.split()}
#: The ending of the folder in which a streamed result is built.
UNFINISHED = ".unfinished"


def is_store(path: Path) -> bool:
    """Whether this is a Zarr array or group: a folder that counts as one file."""
    return any(os.path.exists(path / name) for name in ("zarr.json", ".zarray", ".zgroup"))  # noqa: PTH110


def suffix_of(path: Path) -> str:
    """The longest known ending of the name, in lower case; empty if there is none."""
    return max((suffix for suffix in SUFFIXES if path.name.lower().endswith(suffix)), key=len, default="")


def _place(path: Path) -> str | None:
    if suffix := suffix_of(path):
        return SUFFIXES[suffix]
    if is_store(path):
        return SUFFIXES[".zarr"]
    # Scanners name DICOM files freely.
    with contextlib.suppress(OSError):
        if path.is_file() and path.name.upper() != "DICOMDIR":
            with path.open("rb") as file:
                return _DICOM if file.read(132)[128:] == b"DICM" else None
    return None


def is_readable(path: Path) -> bool:
    """Whether the file belongs to a known format."""
    return _place(path) is not None


def format_of(path: Path) -> type[Document]:
    """The format of a file, which need not exist yet."""
    if (place := _place(path)) is None:
        raise ValueError(f"unknown file type {path.suffix!r}; the known ones are {' '.join(SUFFIXES)}")
    module, _, name = place.partition(":")
    try:
        return getattr(importlib.import_module(f"{__package__}.{module}"), name)
    except ModuleNotFoundError as error:
        raise missing_library("this format", error) from error


def group_files(paths: Iterable[Path]) -> list[tuple[Path, ...]]:
    """The files in the groups that make one document each: the slices of a DICOM volume, or one file."""
    groups: list[tuple[Path, ...]] = []
    slices: list[Path] = []
    for path in paths:
        if _place(path) == _DICOM:
            slices.append(path)
        else:
            groups.append((path,))
    if len(slices) > 1:
        with contextlib.suppress(ModuleNotFoundError):  # Then each file says so when it is opened.
            from .dicom_series import group_slices

            return groups + group_slices(slices)
    return groups + [(path,) for path in slices]


def open_document(paths: Sequence[Path], options: FormatOptions | None = None) -> Document:
    """Read the header of one of the groups that `group_files` returns."""
    stamp = Stamp.of(paths)
    if len(paths) > 1:
        from .dicom_series import DicomSeries

        document: Document = DicomSeries(paths)
    else:
        document = _open_file(paths[0], options or FormatOptions())
    document.stamp = stamp
    return document


def _open_file(path: Path, options: FormatOptions) -> Document:
    if not path.stat().st_size and not path.is_dir():
        raise ValueError("the file is empty")
    kind = format_of(path)
    try:
        return kind.open(path, options)
    except (ValueError, PermissionError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own.
        raise ValueError(f"not a valid {kind.title} file: {error}") from error
