"""Options that several commands share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..choices import Quality
from ..files.options import Reading, Writing

Inputs = list[Path]
Output = Annotated[
    str, Parameter(alias="-o", metavar="PATH", help="A file, whose ending chooses the format, or a folder.")
]
Threads = Annotated[int | None, Parameter(help="The number of threads. By default, every core.")]
Json = Annotated[bool, Parameter(help="Print what happened to each file as JSON.")]
Sigma = Annotated[
    float | str | None,
    Parameter(
        metavar="NUMBER|FILE",
        help="The noise's standard deviation in physical units, or a file with its map."
        " By default it is estimated.",
    ),
]
Noise = Annotated[
    str | None,
    Parameter(
        metavar="KIND|FILE",
        help="auto, gaussian, poisson, correlated, speckle or rician,"
        " or a .npz file from `cosparse noise -o`.",
    ),
]
Memory = Annotated[
    str | None,
    Parameter(
        help="The most memory to take, such as 4GB. Larger files are streamed."
        " By default, 90% of what is free."
    ),
]
Scheduler = Annotated[
    str | None, Parameter(help="The address of a Dask scheduler, whose workers then write a Zarr output.")
]
ReadingFlags = Annotated[Reading, Parameter(name="*", group="Reading", consume_multiple=True)]
WritingFlags = Annotated[Writing, Parameter(name="*", group="Writing")]


@Parameter(name="*", group="Denoising")
@dataclass(frozen=True, kw_only=True)
class Denoising:
    """The options of a denoiser.

    Parameters
    ----------
    mosaic
        A colour filter pattern, such as RGGB, or none. By default it is recognised.
    quality
        By default, balanced.
    patch_shape
        The size of a patch along each axis of space or time, or one for all.
    """

    sigma: Sigma = None
    noise: Noise = None
    mosaic: str | None = None
    quality: Quality | None = None
    patch_shape: Annotated[tuple[int, ...] | None, Parameter(consume_multiple=True)] = None

    def given(self, **others: object) -> dict[str, Any]:
        """Those that were given, with the `others`. One number stands for every side of a patch."""
        side = {"patch_shape": self.patch_shape[0]} if self.patch_shape and len(self.patch_shape) == 1 else {}
        given = {name: value for name, value in (asdict(self) | side | others).items() if value is not None}
        return given | ({"mosaic": None} if str(self.mosaic).lower() == "none" and self.mosaic else {})
