"""`cosparse noise`."""

import functools
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..choices import NoiseKind
from ..files.options import Reading
from . import terminal
from .options import Denoising, Inputs, Json, ReadingFlags


def noise(
    inputs: Inputs,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    overwrite: bool = False,
    noise: NoiseKind = "auto",
    mosaic: str | None = None,
    json: Json = False,
    n_jobs: int | None = None,
    reading: ReadingFlags = Reading(),
) -> int:
    """Measure and describe the noise in files, without changing them.

    Examples:
      cosparse noise stack.tif
      cosparse noise data/ --json
      cosparse noise dark.tif --noise correlated -o camera.npz

    Parameters
    ----------
    inputs
        Files, or folders of them.
    output
        A .npz file in which to store the model of one image, for `cosparse denoise --noise`.
    overwrite
        Replace it if it exists.
    noise
        The kind of noise to fit.
    mosaic
        A colour filter pattern, such as RGGB, or none. By default it is recognised.
    n_jobs
        The number of files measured at once. By default, one for each core.
    """
    from ..files.batch import Batch
    from ..files.jobs import check_free, find_jobs
    from ..files.measuring import noise_records

    jobs = find_jobs(inputs, reading)
    if output:
        if len(jobs) > 1 or output.suffix.lower() != ".npz":
            raise ValueError(f"-o stores the model of one input, in a file that ends in .npz; got {output}")
        check_free(output, overwrite)
    with terminal.working("noise") as progress:
        options = Denoising(noise=noise, mosaic=mosaic).given()
        task = functools.partial(noise_records, options, reading, output, overwrite)
        report = Batch(n_jobs, progress, terminal.say_outcome).run(jobs, task, reading)
    for job, record in zip(jobs, report["files"], strict=True):
        for item in [] if json else record.get("images", []):
            terminal.result(f"{job}{' (' + item['name'] + ')' if item['name'] else ''}: {item['noise']}")
    return terminal.conclude(report, json)
