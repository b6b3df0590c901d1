"""Groups of options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

Inputs = list[Path]
Output = Annotated[Path, Parameter(alias="-o")]
Integers = Annotated[tuple[int, ...] | None, Parameter(consume_multiple=True)]
Noise = Literal["auto", "gaussian", "poisson", "correlated", "rician"]
Quality = Literal["fast", "balanced", "best"]
Method = Literal["grouped", "transform-ksvd", "subset-pursuit", "analysis-ksvd", "finite-difference"]
Dtype = Literal["uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "float32", "float64"]


@Parameter(name="*", group="Reading")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How inputs are understood.

    Parameters
    ----------
    axes
        One letter for each axis, in place of what the file says: X, Y and Z for space, T for time,
        C for channels, N for independent items. Example: NYX.
    channel_axis
        The axis, counted from 0, that holds channels.
    batch_axes
        The axes, counted from 0, whose items are independent.
    spacing
        The distance between samples, one number for each axis, in place of the file's.
    columns
        CSV: the columns that are signals, by heading or by number from 1.
    delimiter
        CSV: the character between cells, where that is ambiguous.
    decimal
        CSV: the decimal mark, where that is ambiguous.
    hdus
        FITS: the planes that are science, by name or by number from 0.
    """

    axes: str | None = None
    channel_axis: int | None = None
    batch_axes: Integers = None
    spacing: Annotated[tuple[float, ...] | None, Parameter(consume_multiple=True)] = None
    columns: Annotated[tuple[str, ...] | None, Parameter(consume_multiple=True)] = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    hdus: Annotated[tuple[str, ...] | None, Parameter(consume_multiple=True)] = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"--delimiter must be one character; got {self.delimiter!r}")


@Parameter(name="*", group="Writing")
@dataclass(frozen=True, kw_only=True)
class Writing:
    """Where results go.

    Parameters
    ----------
    output
        A file, whose ending chooses the format, or a folder.
    format
        The ending, such as tif or nii.gz, of the files in an output folder. By default, the input's.
    dtype
        Store values as this type instead of the input's, or float32 for faint counts. It never rescales.
    overwrite
        Replace outputs that exist.
    skip_existing
        Pass over inputs whose output exists, to resume a batch.
    json
        Print what happened to each file as JSON.
    """

    output: Annotated[str, Parameter(alias="-o", metavar="PATH")]
    format: str | None = None
    dtype: Dtype | None = None
    overwrite: bool = False
    skip_existing: bool = False
    json: bool = False


def sides(patch_shape: tuple[int, ...] | None) -> int | tuple[int, ...] | None:
    """One number stands for every side."""
    return patch_shape[0] if patch_shape and len(patch_shape) == 1 else patch_shape


def as_flags(options: dict[str, object]) -> str:
    """The options that were given, as they would be typed."""
    words = []
    for name, value in options.items():
        if value is not None:
            words += [
                f"--{name.replace('_', '-')}",
                *map(str, value if isinstance(value, tuple) else [value]),
            ]
    return " ".join(words)
