"""`cosparse inpaint`, `cosparse deblur` and `cosparse mri`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

import cosparse

from .options import Inputs, Method, Quality, Reading, Writing, as_flags

if TYPE_CHECKING:
    from .arrays import Data
    from .batch import Record, Turn


@Parameter(name="*", group="Solving")
@dataclass(frozen=True, kw_only=True)
class Solving:
    """The options that every restoration takes.

    Parameters
    ----------
    sigma
        The noise's standard deviation, in the data's physical units. By default it is estimated.
    method
        The prior.
    quality
        How much work the solver does.
    n_jobs
        The number of threads. By default, every core.
    random_state
        The seed.
    """

    sigma: float | None = None
    method: Method = "grouped"
    quality: Quality = "balanced"
    n_jobs: int | None = None
    random_state: int = 0

    def arguments(self, turn: "Turn") -> dict[str, Any]:
        return asdict(self) | {"n_jobs": turn.n_jobs, "progress": turn.progress}

    def flags(self, **files: Path | None) -> str:
        """What is recorded in the output. Folders are left out, since they may be private."""
        names = {option: path and path.name for option, path in files.items()}
        return as_flags(names | asdict(replace(self, n_jobs=None)))


def inpaint(
    inputs: Inputs,
    /,
    *,
    missing: Path | None = None,
    solving: Solving = Solving(),
    writing: Writing,
    reading: Reading = Reading(),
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
    import numpy as np

    mask = _read_plain("--missing", missing) if missing else None

    def operation(data: "Data", turn: "Turn", _: "Record") -> Any:
        if mask is None and not np.ma.masked_invalid(data.values).mask.any():
            raise ValueError("it has no NaN or no-data value; mark what to fill with --missing")
        return cosparse.inpaint(data.values, missing=mask, **data.layout, **solving.arguments(turn))

    return _rewrite("inpaint", inputs, operation, solving, writing, reading, missing=missing)


def deblur(
    inputs: Inputs,
    /,
    *,
    psf: Path,
    solving: Solving = Solving(),
    writing: Writing,
    reading: Reading = Reading(),
) -> int:
    """Undo a known blur.

    Examples:
      cosparse deblur blurred.tif --psf bead.tif -o sharp.tif

    Parameters
    ----------
    inputs
        Files, or folders of them.
    psf
        An image of the point-spread function, centred, with no background. Its scale does not matter.
    """
    kernel = _read_plain("--psf", psf)

    def operation(data: "Data", turn: "Turn", _: "Record") -> Any:
        return cosparse.deblur(data.values, kernel, **data.layout, **solving.arguments(turn))

    return _rewrite("deblur", inputs, operation, solving, writing, reading, psf=psf)


def mri(
    inputs: Inputs,
    /,
    *,
    sampled: Path | None = None,
    sensitivities: Path | None = None,
    magnitude: bool = False,
    solving: Solving = Solving(),
    writing: Writing,
    reading: Reading = Reading(),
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
    import numpy as np

    from ..formats import Image
    from ..layout import result_dtype

    mask = _read_plain("--sampled", sampled) if sampled else None
    maps = _read("--sensitivities", sensitivities).values if sensitivities else None
    coil_axes = int(maps is not None)

    def header(kspace: Image) -> Image:
        if kspace.dtype.kind != "c":
            raise ValueError(f"k-space is complex, as in an NPY file, but this holds {kspace.dtype}")
        dtype = result_dtype(kspace.dtype)
        dtype = np.finfo(dtype).dtype if magnitude else dtype
        return replace(kspace, shape=kspace.shape[coil_axes:], axes=kspace.axes[coil_axes:], dtype=dtype)

    def operation(data: "Data", turn: "Turn", _: "Record") -> Any:
        image = cosparse.reconstruct_mri(
            data.values,
            sampled=mask,
            sensitivities=maps,
            channel_axis=data.channel_axis and data.channel_axis - coil_axes,
            batch_axes=[axis - coil_axes for axis in data.batch_axes if axis >= coil_axes],
            **solving.arguments(turn),
        )
        return np.abs(image) if magnitude else image

    files = {"sampled": sampled, "sensitivities": sensitivities}
    return _rewrite("mri", inputs, operation, solving, writing, reading, header, **files)


def _rewrite(
    command: str,
    inputs: Inputs,
    operation: Any,
    solving: Solving,
    writing: Writing,
    reading: Reading,
    header: Any = None,
    **files: Path | None,
) -> int:
    from .plan import plan_jobs
    from .rewriting import rewrite_files

    jobs = plan_jobs(inputs, writing, filter(None, files.values()))
    return rewrite_files(
        command, solving.flags(**files), jobs, operation, reading, writing, solving.n_jobs, header=header
    )


def _read(option: str, path: Path) -> "Data":
    from .. import formats
    from . import terminal
    from .arrays import Data

    try:
        images = formats.open_document([path], formats.FormatOptions(is_matrix=True)).images
        if len(images) != 1:
            raise ValueError(f"it must hold one image, not {len(images)}")
        formats.check_memory(images)
        return Data.of(images[0], images[0].read(), Reading())
    except Exception as error:  # Each decoder has errors of its own.
        raise ValueError(f"{option} {path}: {terminal.describe(error)}") from error


def _read_plain(option: str, path: Path) -> Any:
    """A mask or PSF. Paint programs save them in colour, so the channels are merged."""
    import numpy as np

    data = _read(option, path)
    if data.channel_axis is None or path.suffix.lower() == ".npy":  # There, channels are only a guess.
        return data.values
    channels = np.moveaxis(data.values, data.channel_axis, 0)
    if option == "--psf" and (channels != channels[0]).any():
        raise ValueError(f"--psf {path}: its channels differ, and one PSF serves them all; save it in grey")
    return channels.max(axis=0)
