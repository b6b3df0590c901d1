"""`cosparse denoise`."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cosparse

from . import figures
from .options import Inputs, Integers, Method, Noise, Quality, Reading, Writing, as_flags, sides

if TYPE_CHECKING:
    from .arrays import Data
    from .batch import Record, Turn
    from .plan import Job


def denoise(
    inputs: Inputs,
    /,
    *,
    sigma: float | None = None,
    noise: Noise | None = None,
    method: Method | None = None,
    quality: Quality | None = None,
    patch_shape: Integers = None,
    model: Path | None = None,
    report: Path | None = None,
    memory: str | None = None,
    scheduler: str | None = None,
    n_jobs: int | None = None,
    random_state: int | None = None,
    writing: Writing,
    reading: Reading = Reading(),
) -> int:
    """Denoise files or folders, and keep their format, dtype and metadata.

    Examples:
      cosparse denoise noisy.png -o clean.png
      cosparse denoise data/ -o clean/ --skip-existing
      cosparse denoise scan.nii.gz -o clean.nii.gz --noise rician --report check.png

    Parameters
    ----------
    inputs
        PNG, JPEG, TIFF, NIfTI, MRC, FITS, DICOM, WAV, NPY, CSV or Zarr files, or folders of them.
    sigma
        The noise's standard deviation, in the data's physical units. By default it is estimated.
    noise
        The kind of noise. By default, auto.
    method
        By default, grouped.
    quality
        By default, balanced.
    patch_shape
        The size of a patch along each axis of space or time, or one for all.
    model
        A file from `cosparse learn`, to use instead of learning from each input.
    report
        Also save a figure of diagnostics: a .png, .pdf or .svg file, or a folder for several inputs.
    memory
        The most memory to take, such as 4GB. Larger files are streamed. By default, 90% of what is free.
    scheduler
        The address of a Dask scheduler, whose workers then write a Zarr output.
    n_jobs
        The number of threads. By default, every core.
    random_state
        The seed. By default, 0.
    """
    from ..validation import check_bytes
    from .plan import plan_jobs
    from .rewriting import rewrite_files
    from .routing import Router

    limit = None if memory is None else check_bytes("--memory", memory)
    options: dict[str, Any] = {"sigma": sigma, "noise": noise, "method": method, "quality": quality}
    options |= {"patch_shape": sides(patch_shape), "random_state": random_state}
    jobs = plan_jobs(inputs, writing, [report] if report else [])
    reports = _plan_reports(jobs, report) if report else {}
    denoiser = _denoiser({name: value for name, value in options.items() if value is not None}, model)

    def watch(turn: "Turn", record: "Record") -> Callable[["Data", Any], None] | None:
        """What --json and --report want to do with an image and its result."""
        figure = _report_path(reports[turn.job], turn, record) if reports else None
        if figure:
            figures.check_figure(figure, writing.overwrite or writing.skip_existing)

        def review(data: "Data", clean: Any) -> None:
            if writing.json:
                record["sigma"] = _sigma(denoiser, data)
            if figure and not (writing.skip_existing and figure.exists()):
                from ..plots.noise import plot_diagnostics

                draw = functools.partial(
                    plot_diagnostics, data.values, clean, noise=denoiser.noise, **data.layout
                )
                figures.save_figure(draw, figure, writing.overwrite)
                record["report"] = str(figure)

        return review if figure or writing.json else None

    def operation(data: "Data", turn: "Turn", record: "Record") -> Any:
        review = watch(turn, record)
        clean = denoiser.denoise(
            data.values, **data.layout, spacing=data.spacing, n_jobs=turn.n_jobs, progress=turn.progress
        )
        if review:
            review(data, clean)
        return clean

    if model:
        options["model"] = f"sha256:{hashlib.sha256(model.read_bytes()).hexdigest()[:12]}"
    else:
        options |= {"method": denoiser.method, "quality": denoiser.quality}
    router = Router(denoiser, watch, reading, limit, scheduler, writing.overwrite, not writing.dtype)
    return rewrite_files(
        "denoise", as_flags(options), jobs, operation, reading, writing, n_jobs, router=router
    )


def _denoiser(options: dict[str, Any], model: Path | None) -> Any:
    if model is None:
        return cosparse.Denoiser(**options)
    stored = cosparse.load(model)
    if isinstance(stored, cosparse.NoiseModel):
        return cosparse.Denoiser(**{"noise": stored, **options})
    is_denoiser = isinstance(stored, cosparse.Denoiser)
    if fixed := options.keys() & ({"method", "quality", "patch_shape"} if is_denoiser else {"method"}):
        raise ValueError(f"--{min(fixed).replace('_', '-')} was settled when the model was learned")
    return replace(stored, **options) if is_denoiser else cosparse.Denoiser(method=stored, **options)


def _sigma(denoiser: Any, data: "Data") -> float | None:
    if denoiser.sigma is not None:
        return float(denoiser.sigma) if isinstance(denoiser.sigma, int | float) else None
    if isinstance(denoiser.noise, cosparse.NoiseModel):
        return denoiser.noise.sigma
    return cosparse.estimate_noise(data.values, noise=denoiser.noise, **data.layout).sigma


def _plan_reports(jobs: Sequence["Job"], report: Path) -> dict["Job", Path]:
    from .plan import check_targets

    if report.suffix and not report.is_dir():
        if len(jobs) > 1:
            raise ValueError(f"there are several inputs, so --report must be a folder, not {report}")
        paths = {jobs[0]: report}
    else:
        paths = {job: report / f"{job.names[0]}.report.png" for job in jobs}
    for job, path in paths.items():
        if path.resolve() in map(Path.resolve, job.sources):
            raise ValueError(f"the report would replace the input {path}")
    check_targets([*paths.items(), *((job, target) for job in jobs for target in job.targets)])
    return paths


def _report_path(path: Path, turn: "Turn", record: "Record") -> Path:
    """A file's first image gets the report's own name, and later ones a number."""
    names = [image.name for image in turn.document.images if not image.copied]
    index = names.index(record["name"])
    return path.with_stem(f"{path.stem}-{index + 1}") if index else path
