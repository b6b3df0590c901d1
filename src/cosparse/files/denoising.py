"""`denoise_file`: what `cosparse denoise` does."""

import functools
import math
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from .. import formats
from ..api import LEARNING_OPTIONS, Denoiser, load, with_options
from ..arrays.layout import Region, is_auto
from ..atomic import writing_to
from ..choices import Dtype
from ..noise.model import NoiseModel
from ..parallel import Progress
from ..pipeline.apply import denoise_block
from ..pipeline.blocks import PROGRAM_BYTES, process_budget
from ..pipeline.executors import make_executor
from ..pipeline.measuring import measure_noise
from ..pipeline.options import Options
from ..pipeline.outliers import evident_share, kept_outliers
from ..validation import check_bytes, check_callback, check_choice
from .batch import Batch, OpenJob, Record
from .calibration import Calibration, file_named_by, with_files_read
from .figures import check_figure, report_paths, save_figure
from .jobs import Job, plan_jobs
from .options import Reading, Writing
from .reading import ImageSource, require_room, whole_bytes
from .rewriting import Rewriter
from .streaming import stream
from .unfinished import Unfinished, folder_for

FilePath = str | os.PathLike[str]


def denoise_file(
    source: FilePath | Sequence[FilePath],
    target: FilePath,
    *,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Denoise files or folders as `cosparse denoise` does: keep their metadata, stream them, and resume.

    Parameters
    ----------
    source
        A file, a folder or a pattern, or several.
    target
        A file, whose ending chooses the format, or a folder.
    n_jobs, progress
        As for `denoise`.
    **options
        Any other option of `denoise` or of the command, such as `overwrite`, `dtype`, `axes`, `columns`,
        `model`, `dark`, `flat`, `report` or `scheduler`. `sigma` and `noise` may name files. `memory` is what
        the whole process may take.

    Returns
    -------
    dict
        What the command prints with ``--json``. A single input that fails raises its error; of several, each
        that fails gives a warning and the status "failed", and the others are done.
    """

    def taken(group: Any) -> dict[str, Any]:
        return {each.name: options.pop(each.name) for each in fields(group) if each.name in options}

    def warn(job: Job, record: Record) -> None:
        if "error" in record:
            warnings.warn(f"{job}: {record['error']}", stacklevel=1)

    check_callback("progress", progress)
    reading, writing = Reading(**taken(Reading)), Writing(**taken(Writing))
    inputs = [Path(source)] if isinstance(source, str | os.PathLike) else list(map(Path, source))
    batch = Batch(n_jobs, progress, warn, is_strict=True)
    return denoise_files(inputs, os.fspath(target), reading, writing, batch, **options)


def denoise_files(
    inputs: Sequence[Path],
    target: str,
    reading: Reading,
    writing: Writing,
    batch: Batch,
    model: Any = None,
    report: FilePath | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    dark: FilePath | None = None,
    flat: FilePath | None = None,
    **options: Any,
) -> Record:
    """The same, with the options in their groups."""
    limit = None if memory is None else check_bytes("--memory", memory)
    if writing.dtype is not None:
        check_choice("dtype", writing.dtype, get_args(Dtype))
    files = {name: path for name in ("sigma", "noise") if (path := file_named_by(name, options.get(name)))}
    frames = {name: Path(path) for name, path in {"dark": dark, "flat": flat}.items() if path}
    others = [*files.values(), *frames.values(), *([Path(report)] if report else [])]
    jobs = plan_jobs(inputs, target, reading, writing, others)
    model = Path(model) if isinstance(model, str | os.PathLike) else model
    denoiser = _denoiser(load(model) if isinstance(model, Path) else model, with_files_read(options))
    if frames and (denoiser.sigma is not None or not is_auto(denoiser.noise)):
        raise ValueError(
            f"--{min(frames)} tells the noise; leave out --sigma, --noise and any stored noise model"
        )
    calibration = Calibration.read(frames.get("dark"), frames.get("flat")) if frames else None
    shown = (
        {"model": model} if model is not None else {"method": denoiser.method, "quality": denoiser.quality}
    )
    rewriter = Rewriter("denoise", dict(sorted((options | files | frames | shown).items())), reading, writing)
    figures = report_paths(jobs, Path(report)) if report else {}
    return rewriter.run(
        jobs, batch, _FileDenoiser(denoiser, rewriter, figures, limit, scheduler, calibration).write
    )


def _denoiser(model: Any, options: dict[str, Any]) -> Denoiser:
    if model is None or isinstance(model, NoiseModel):
        if model and "noise" in options:
            raise ValueError("--noise cannot replace the stored noise model; give one of them")
        return with_options(Denoiser(noise=model or "auto"), options)
    denoiser = model if isinstance(model, Denoiser) else Denoiser(method=model)
    settled = LEARNING_OPTIONS if denoiser.model_ else ("method",) * (denoiser is not model)
    if fixed := options.keys() & settled:
        raise ValueError(f"--{min(fixed).replace('_', '-')} was settled when the model was learned")
    return with_options(denoiser, options)


@dataclass(frozen=True)
class _FileDenoiser:
    denoiser: Denoiser
    rewriter: Rewriter
    figures: dict[Job, Path]
    memory: int | None
    scheduler: str | None
    calibration: Calibration | None

    def write(self, opened: OpenJob, stores: list[formats.Image]) -> list[Record]:
        """Denoise a job in memory if it fits, and otherwise stream it."""
        images, target = opened.document.images, opened.job.targets[0]
        kind = formats.target_format(opened.document, target)
        if self.scheduler is not None and not kind.is_folder:
            raise ValueError(
                "with --scheduler the output must be .zarr or .ome.zarr, which many can write at once"
            )
        for image in images:
            self._figure(opened, image.name)
        if not (can_stream := kind.streams and all(image.sliceable for image in images)):
            require_room(images, self.memory)
        denoiser = self.denoiser
        needs_more = (
            denoiser.outliers == "remove" or denoiser.stripes is not None or np.ndim(denoiser.sigma) > 1
        )
        is_large = (
            whole_bytes(images, needs_more=needs_more) > process_budget(self.memory)
            or folder_for(target).exists()
        )
        if kind.is_folder or (can_stream and is_large):
            return self._stream(opened, stores)
        return self.rewriter.in_memory(self._denoise_whole, opened, stores)

    def _options(self, opened: OpenJob, source: ImageSource) -> Options:
        work = {"n_jobs": opened.n_jobs, "progress": opened.progress}
        if source.image.copied:
            return source.options({"noise": NoiseModel(0), "mosaic": None} | work)
        options = source.options(vars(self.denoiser) | work)
        return (
            replace(options, noise=self.calibration.noise_in(options, source))
            if self.calibration
            else options
        )

    def _denoise_whole(self, source: ImageSource, noisy: NDArray, opened: OpenJob, record: Record) -> NDArray:
        clean, sigmas = denoise_block(options := self._options(opened, source), noisy)
        self._review(opened, record, sigmas, options, source, lambda region: clean[region], source.everywhere)
        return clean

    def _stream(self, opened: OpenJob, stores: list[formats.Image]) -> list[Record]:
        target, overwrite = opened.job.targets[0], self.rewriter.writing.overwrite
        if self.memory and self.memory < PROGRAM_BYTES * 4 // 3:
            warnings.warn(
                f"the program itself takes up to {PROGRAM_BYTES / 1e9} GB, so it may pass --memory",
                stacklevel=1,
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        work = Unfinished(opened.document, stores, target, self.rewriter.note)
        with (
            make_executor(self.scheduler, self.memory, opened.n_jobs) as executor,
            writing_to(target),
            work.claimed(opened.job.sources, overwrite, opened.n_jobs),
        ):
            outcomes = stream(
                work, self.rewriter, functools.partial(self._options, opened), executor, opened.progress
            )
            for record, sigmas, blocks, sink in outcomes:
                if "copied" not in record:
                    self._review(opened, record, sigmas, blocks.options, sink.source, sink.result, None)
            work.finish(overwrite)
        return [record for record, *_ in outcomes]

    def _review(
        self,
        opened: OpenJob,
        record: Record,
        sigmas: list[float],
        options: Options,
        source: ImageSource,
        result: Callable[[Region], NDArray],
        region: Region | None,
    ) -> None:
        """Record the axes, the noise and kept outliers, and draw any figure: of a region, or an excerpt."""
        record |= {"axes": source.axes_in(options.layout), "sigma": overall_sigma(sigmas)}
        if not options.removes_outliers and (share := evident_share(options, source)):
            record["outliers"] = share
            opened.document.notes.append(f"{kept_outliers(share)}; --outliers remove replaces them")
        if path := self._figure(opened, record["name"]):
            from ..plots.noise import plot_diagnostics  # matplotlib is slow to import.

            noise, excerpts = measure_noise(options, source)[:2]
            region, layout = region or excerpts[0].region, options.layout
            arrays = source.read([region])[0], result(region)
            axes = {"channel_axis": layout.channel_axis, "batch_axes": layout.batch_axes}
            draw = functools.partial(plot_diagnostics, *arrays, noise=noise, **axes)  # type: ignore[arg-type]
            save_figure(draw, path, self.rewriter.writing.overwrite)
            record["report"] = str(path)

    def _figure(self, opened: OpenJob, name: str) -> Path | None:
        """Where an image's figure is to go. A file's first gets the report's name, later ones a number."""
        if (path := self.figures.get(opened.job)) is None:
            return None
        names = [image.name for image in opened.document.images if not image.copied]
        if name not in names:
            return None
        writing = self.rewriter.writing
        path = path.with_stem(f"{path.stem}-{names.index(name) + 1}") if names.index(name) else path
        check_figure(path, writing.overwrite or writing.skip_existing)
        return None if writing.skip_existing and path.exists() else path


def overall_sigma(sigmas: Sequence[float]) -> float:
    """The root mean square of the items' σ."""
    return math.hypot(*sigmas) / math.sqrt(len(sigmas))
