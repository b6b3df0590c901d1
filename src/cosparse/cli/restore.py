"""`cosparse inpaint`, `cosparse deblur` and `cosparse mri`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ..choices import Method, Outliers, Quality
from ..files.options import Microscope, Reading, Writing
from . import terminal
from .options import (
    Inputs,
    Json,
    Memory,
    Noise,
    Output,
    ReadingFlags,
    Scheduler,
    Sigma,
    Threads,
    WritingFlags,
)

MicroscopeFlags = Annotated[Microscope, Parameter(name="*", group="Microscope", consume_multiple=True)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Restoring:
    """The options that every restoration takes.

    Parameters
    ----------
    method
        The prior.
    quality
        How much work the solver does.
    random_state
        The seed.
    """

    output: Output
    sigma: Sigma = None
    noise: Noise = None
    method: Method = "grouped"
    quality: Quality = "balanced"
    n_jobs: Threads = None
    random_state: int = 0
    json: Json = False
    writing: WritingFlags = Writing()
    reading: ReadingFlags = Reading()

    def run(self, command: str, inputs: Inputs, task: Callable[..., Any], *arguments: Any) -> int:
        """Call `task` with a request for the inputs and with these arguments, and report."""
        from ..files.batch import Batch
        from ..files.restoring import Request

        names = "sigma", "noise", "method", "quality", "random_state"
        solving = {name: value for name in names if (value := getattr(self, name)) is not None}
        with terminal.working(command) as progress:
            batch = Batch(self.n_jobs, progress, terminal.say_outcome)
            report = task(
                Request(inputs, self.output, self.reading, self.writing, batch, solving), *arguments
            )
        return terminal.conclude(report, self.json)


def inpaint(
    inputs: Inputs,
    /,
    *,
    missing: Path | None = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    restoring: Restoring,
) -> int:
    """Fill in missing pixels, dead lines, scratches and text.

    Examples:
      cosparse inpaint scratched.png --missing mask.png -o whole.png
      cosparse inpaint with-nan.fits -o whole.fits

    Parameters
    ----------
    inputs
        Files, or folders of them. NaN and no-data values are missing.
    missing
        An image that is not zero where more samples are missing.
    """
    from ..files.restoring import inpaint_files

    return restoring.run("inpaint", inputs, inpaint_files, missing, memory, scheduler)


def deblur(
    inputs: Inputs,
    /,
    *,
    psf: Path | None = None,
    beads: Path | None = None,
    background: Annotated[tuple[float, ...] | None, Parameter(consume_multiple=True)] = None,
    nonnegative: Annotated[bool | None, Parameter(negative="--no-nonnegative")] = None,
    outliers: Outliers = "remove",
    memory: Memory = None,
    scheduler: Scheduler = None,
    microscope: MicroscopeFlags = Microscope(),
    restoring: Restoring,
) -> int:
    """Undo a known blur. Without --psf or --beads, the PSF is that of the microscope.

    Examples:
      cosparse deblur blurred.tif --psf psf.tif -o sharp.tif
      cosparse deblur cells.tif --beads beads.tif -o sharp.tif
      cosparse deblur cells.ome.tif --na 1.4 --wavelength 0.52 0.61 -o sharp.ome.tif

    Parameters
    ----------
    inputs
        Files, or folders of them.
    psf
        An image of the point-spread function, centred, with no background, or of one for each channel.
    beads
        An image of one bead or many, as it was measured.
    background
        The level of the sky or the camera's offset: one, or one for each channel. By default it is found.
    nonnegative
        Whether to keep the result from falling under 0. By default it is for counts.
    outliers
        Whether to leave out samples that are too sharp for the PSF, such as hot pixels.
    """
    from ..files.restoring import deblur_files

    light = {
        "background": background or "auto",
        "nonnegative": "auto" if nonnegative is None else nonnegative,
        "outliers": outliers,
    }
    return restoring.run("deblur", inputs, deblur_files, psf, beads, microscope, light, memory, scheduler)


def mri(
    inputs: Inputs,
    /,
    *,
    sampled: Path | None = None,
    sensitivities: Path | None = None,
    magnitude: bool = False,
    restoring: Restoring,
) -> int:
    """Reconstruct images from undersampled Cartesian k-space.

    Examples:
      cosparse mri kspace.npy --sampled mask.npy -o image.npy
      cosparse mri coils.npy --sensitivities maps.npy --magnitude -o image.nii.gz

    Parameters
    ----------
    inputs
        NPY files of centred, orthonormal k-space, or folders of them.
    sampled
        An array that is not zero where k-space was measured. By default, where k-space itself is not.
    sensitivities
        The coils' maps. Coils are the first axis here and in k-space.
    magnitude
        Write the magnitude, which more formats hold than complex values.
    """
    from ..files.restoring import reconstruct_files

    return restoring.run("mri", inputs, reconstruct_files, sampled, sensitivities, magnitude)
