"""`cosparse inpaint`, `cosparse deblur` and `cosparse mri`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cyclopts import Parameter

import cosparse

from ..choices import Method, Quality
from ..files.options import Reading, Writing
from . import terminal
from .options import Inputs, Json, Output, ReadingFlags, Threads, WritingFlags


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Restoring:
    """The options that every restoration takes.

    Parameters
    ----------
    sigma
        The noise's standard deviation, in the data's physical units. By default it is estimated.
    method
        The prior.
    quality
        How much work the solver does.
    random_state
        The seed.
    """

    output: Output
    sigma: float | None = None
    method: Method = "grouped"
    quality: Quality = "balanced"
    n_jobs: Threads = None
    random_state: int = 0
    json: Json = False
    writing: WritingFlags = Writing()
    reading: ReadingFlags = Reading()


def inpaint(inputs: Inputs, /, *, missing: Path | None = None, restoring: Restoring) -> int:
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

    def restore(values: Any, **options: Any) -> Any:
        if mask is None and not np.ma.masked_invalid(values).mask.any():
            raise ValueError("it has no NaN or no-data value; mark what to fill with --missing")
        return cosparse.inpaint(values, missing=mask, **options)

    return _rewrite("inpaint", restore, {"missing": missing}, inputs, restoring)


def deblur(inputs: Inputs, /, *, psf: Path, restoring: Restoring) -> int:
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
    restore = functools.partial(cosparse.deblur, psf=_read_plain("--psf", psf))
    return _rewrite("deblur", restore, {"psf": psf}, inputs, restoring)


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
    import numpy as np

    from ..arrays.layout import result_dtype
    from ..files.reading import read_only_image
    from ..formats import Image

    mask = _read_plain("--sampled", sampled) if sampled else None
    maps = read_only_image("--sensitivities", sensitivities)[0] if sensitivities else None
    coil_axes = int(maps is not None)

    def header(kspace: Image) -> Image:
        if kspace.dtype.kind != "c":
            raise ValueError(f"k-space is complex, as in an NPY file, but this holds {kspace.dtype}")
        dtype = result_dtype(kspace.dtype)
        dtype = np.finfo(dtype).dtype if magnitude else dtype
        return replace(kspace, shape=kspace.shape[coil_axes:], axes=kspace.axes[coil_axes:], dtype=dtype)

    def restore(kspace: Any, channel_axis: Any, batch_axes: Any, spacing: Any, **options: Any) -> Any:
        image = cosparse.reconstruct_mri(
            kspace,
            sampled=mask,
            sensitivities=maps,
            channel_axis=channel_axis and channel_axis - coil_axes,
            batch_axes=[axis - coil_axes for axis in batch_axes if axis >= coil_axes],
            spacing=spacing and spacing[coil_axes:],
            **options,
        )
        return np.abs(image) if magnitude else image

    files = {"sampled": sampled, "sensitivities": sensitivities}
    return _rewrite("mri", restore, files, inputs, restoring, header)


def _rewrite(
    command: str,
    restore: Callable[..., Any],
    files: dict[str, Path | None],
    inputs: Inputs,
    restoring: Restoring,
    header: Callable[[Any], Any] = lambda image: image,
) -> int:
    from ..files.batch import Batch, OpenJob, Record
    from ..files.jobs import plan_jobs
    from ..files.reading import ImageSource, require_room
    from ..files.rewriting import Rewriter

    solving = {name: getattr(restoring, name) for name in ("sigma", "method", "quality", "random_state")}

    def operation(source: ImageSource, values: Any, opened: OpenJob, _: Record) -> Any:
        return restore(values, **source.roles, **solving, n_jobs=opened.n_jobs, progress=opened.progress)

    def write(opened: OpenJob, stores: list[Any]) -> list[Record]:
        require_room(opened.document.images, is_restoring=True)
        return rewriter.in_memory(operation, opened, stores)

    # The folders of the other files are not recorded, since they may be private.
    names = {option: path and path.name for option, path in files.items()}
    rewriter = Rewriter(command, names | solving, restoring.reading, restoring.writing)
    jobs = plan_jobs(
        inputs, restoring.output, restoring.reading, restoring.writing, filter(None, files.values())
    )
    with terminal.working(command) as progress:
        report = rewriter.run(jobs, Batch(restoring.n_jobs, progress, terminal.say_outcome), write, header)
    return terminal.conclude(report, restoring.json)


def _read_plain(option: str, path: Path) -> Any:
    """A mask or PSF. Paint programs save them in colour, so the channels are merged."""
    import numpy as np

    from ..files.reading import read_only_image

    values, channel_axis = read_only_image(option, path)
    if channel_axis is None or path.suffix.lower() == ".npy":  # There, channels are only a guess.
        return values
    channels = np.moveaxis(values, channel_axis, 0)
    if option == "--psf" and (channels != channels[0]).any():
        raise ValueError(f"--psf {path}: its channels differ, and one PSF serves them all; save it in grey")
    return channels.max(axis=0)
