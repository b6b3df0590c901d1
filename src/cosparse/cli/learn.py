"""`cosparse learn`."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from cyclopts import Parameter

import cosparse

from . import terminal
from .options import Inputs, Integers, Method, Noise, Output, Quality, Reading, sides

if TYPE_CHECKING:
    from .arrays import Data
    from .plan import Job

Learned = Literal[
    "grouped",
    "transform-ksvd",
    "subset-pursuit",
    "analysis-ksvd",
    "union-of-transforms",
    "square-transform",
    "overcomplete-transform",
    "tight-frame-operator",
    "sequential-eigenvectors",
]


@Parameter(name="*", group="Learner")
@dataclass(frozen=True, kw_only=True)
class Settings:
    """The learner's arguments.

    Parameters
    ----------
    n_components
        The number of rows of the operator.
    n_nonzero_coefs
        The number of coefficients that a sample keeps.
    subspace_dim
        The dimension of the subspace that a sample lies in.
    max_iter
        The number of iterations.
    set
        Any other argument of the learner, as NAME=VALUE. May be repeated.
    """

    n_components: int | None = None
    n_nonzero_coefs: int | None = None
    subspace_dim: int | None = None
    max_iter: int | None = None
    set: tuple[str, ...] | None = None

    def arguments(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        for assignment in given.pop("set", ()):
            name, is_pair, text = assignment.partition("=")
            if not is_pair:
                raise ValueError(f"--set takes NAME=VALUE; got {assignment!r}")
            try:
                value = json.loads(text.lower() if text in ("True", "False") else text)
            except ValueError:
                value = None if text == "None" else text
            given[name.replace("-", "_")] = value
        return given


def learn(
    inputs: Inputs,
    /,
    *,
    output: Output,
    samples: Annotated[bool | None, Parameter(negative="--images")] = None,
    method: Learned | None = None,
    sigma: float | None = None,
    noise: Noise | None = None,
    quality: Quality | None = None,
    patch_shape: Integers = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    random_state: int = 0,
    settings: Settings = Settings(),
    reading: Reading = Reading(),
) -> None:
    """Learn a denoiser from images, or an operator from a matrix of samples, and store it.

    Examples:
      cosparse learn training/ -o model.npz
      cosparse learn spectra.csv --samples --method subset-pursuit -o operator.npz

    Parameters
    ----------
    inputs
        Files, or folders of them.
    output
        The .npz file to write.
    samples
        Whether the inputs are matrices with one sample in each row, or images and signals.
    method
        By default, grouped for images and transform-ksvd for samples.
    sigma
        The noise's standard deviation. By default it is estimated, for each later input too.
    noise
        The kind of noise. By default, auto.
    quality
        By default, balanced.
    patch_shape
        The size of a patch along each axis of space or time, or one for all.
    overwrite
        Replace the output if it exists.
    n_jobs
        The number of threads. By default, every core.
    random_state
        The seed.
    """
    from ..formats import suffix_of
    from .plan import check_free, find_jobs

    if output.suffix.lower() != ".npz":
        raise ValueError(f"a model's name must end in .npz; got {output}")
    check_free(output, overwrite)
    jobs = find_jobs(inputs)
    given = {"sigma": sigma, "noise": noise, "quality": quality, "patch_shape": sides(patch_shape)}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if samples and options:
        raise ValueError(f"--{min(options).replace('_', '-')} is for images, not for --samples")
    arguments = settings.arguments()
    with terminal.working("learn") as progress:
        is_table = len(jobs) == 1 and suffix_of(jobs[0].sources[0]) in (".npy", ".csv", ".tsv")
        first = next(
            data := _read_all(jobs, reading, bool(samples), is_table if samples is None else samples)
        )
        items = itertools.chain([first], data)
        if samples is None and is_table and first.values.ndim == 2:
            raise ValueError(f"{jobs[0]} could be either: give --samples or --images")
        shared = {"random_state": random_state, "n_jobs": n_jobs, "progress": progress}
        if samples:
            model = _learner(method or "transform-ksvd", arguments | shared).fit(_matrix(items))
            model.set_params(n_jobs=None)
        else:
            name = method or "grouped"
            chosen = name if name in get_args(Method) and not arguments else _learner(name, arguments)
            model = _fit_denoiser(first, items, {"method": chosen, **options, **shared})
    output.parent.mkdir(parents=True, exist_ok=True)
    cosparse.save(model, output, overwrite=overwrite)
    terminal.chat(f"Saved {output}")


def _learner(method: str, arguments: dict[str, Any]) -> Any:
    if method == "grouped":
        raise ValueError("--samples and a learner's arguments need another --method, such as transform-ksvd")
    learner = getattr(cosparse, method.title().replace("Ksvd", "KSVD").replace("-", ""))()
    if unknown := arguments.keys() - (known := learner.get_params().keys()):
        raise ValueError(f"{method} has no argument {min(unknown)}; it has {', '.join(known)}")
    return learner.set_params(**arguments)


def _read_all(jobs: Sequence["Job"], reading: Reading, whole: bool, is_matrix: bool) -> Iterator["Data"]:
    from .arrays import open_images
    from .parts import data_or_excerpts

    for job in jobs:
        with terminal.about(job):
            try:
                document = open_images(job.sources, reading, whole=whole, is_matrix=is_matrix)
                terminal.say_notes(job, document.notes)
                images = [image for image in document.images if not image.copied]
                found = [data for image in images for data in data_or_excerpts(image, reading, whole)]
            except Exception as error:
                raise ValueError(f"{job}: {terminal.describe(error)}") from error
        yield from found


def _matrix(items: Iterator["Data"]) -> Any:
    import numpy as np

    blocks = [np.ma.filled(item.values.astype(np.result_type(item.values, 0.0)), np.nan) for item in items]
    if any(block.ndim != 2 or block.shape[1] != blocks[0].shape[-1] for block in blocks):
        shapes = ", ".join(str(block.shape) for block in blocks[:5])
        raise ValueError(f"--samples needs matrices with the same number of columns; got {shapes}")
    return np.concatenate(blocks)


def _fit_denoiser(first: "Data", items: Iterator["Data"], options: dict[str, Any]) -> Any:
    """Files order their axes in different ways, so each item is passed with its channels first."""
    from ..layout import Layout

    def channels_first() -> Iterator[Any]:
        for data in items:
            layout = Layout.of(data.values.shape, **data.layout)
            yield from (layout.view(data.values, item) for item in layout.items())

    axes = Layout.of(first.values.shape, **first.layout).spatial_axes
    spacing = first.spacing and (1.0, *(first.spacing[axis] for axis in axes))
    denoiser = cosparse.Denoiser(**options, channel_axis=0, spacing=spacing).fit(channels_first())
    return replace(denoiser, channel_axis="auto", spacing=None, n_jobs=None)
