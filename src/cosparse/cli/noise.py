"""`cosparse noise`."""

import functools

from ..choices import NoiseKind
from ..files.options import Reading
from . import terminal
from .options import Denoising, Inputs, Json, ReadingFlags


def noise(
    inputs: Inputs,
    /,
    *,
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

    Parameters
    ----------
    inputs
        Files, or folders of them.
    noise
        The kind of noise to fit.
    mosaic
        A colour filter pattern, such as RGGB, or none. By default it is recognised.
    n_jobs
        The number of files measured at once. By default, one for each core.
    """
    from ..files.batch import Batch
    from ..files.jobs import find_jobs
    from ..files.measuring import noise_records

    jobs = find_jobs(inputs, reading)
    with terminal.working("noise") as progress:
        task = functools.partial(noise_records, Denoising(noise=noise, mosaic=mosaic).given(), reading)
        report = Batch(n_jobs, progress, terminal.say_outcome).run(jobs, task, reading)
    for job, record in zip(jobs, report["files"], strict=True):
        for item in [] if json else record.get("images", []):
            terminal.result(f"{job}{' (' + item['name'] + ')' if item['name'] else ''}: {item['noise']}")
    return terminal.conclude(report, json)
