"""`cosparse noise`."""

from typing import TYPE_CHECKING

import cosparse

from . import terminal
from .options import Inputs, Noise, Reading

if TYPE_CHECKING:
    from ..formats import Image
    from .batch import Record, Turn


def noise(
    inputs: Inputs,
    /,
    *,
    noise: Noise = "auto",
    json: bool = False,
    n_jobs: int | None = None,
    reading: Reading = Reading(),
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
    json
        Print the results as JSON.
    n_jobs
        The number of files measured at once. By default, one for each core.
    """
    from .arrays import facts
    from .batch import conclude, run_jobs
    from .plan import find_jobs

    def measure(turn: "Turn") -> list["Record"]:
        records = []
        for image in turn.document.images:
            if not image.copied:
                model = _estimate(image, reading, noise)
                records.append(facts(image) | {"sigma": model.sigma, "noise": str(model)})
        return records

    jobs = find_jobs(inputs)
    records = run_jobs("noise", jobs, measure, reading, n_jobs, whole=False)
    for job, record in zip(jobs, records, strict=True):
        for item in [] if json else record.get("images", []):
            terminal.result(f"{job}{' (' + item['name'] + ')' if item['name'] else ''}: {item['noise']}")
    return conclude(records, json)


def _estimate(image: "Image", reading: Reading, noise: Noise) -> "cosparse.NoiseModel":
    from ..noise.estimation import estimate_from_excerpts
    from .parts import Parts, data_or_excerpts, is_too_large

    if is_too_large(image):
        with Parts.opened(image, reading) as parts:
            return estimate_from_excerpts(parts.read, parts, noise, **parts.corner.layout)
    (data,) = data_or_excerpts(image, reading, whole=True)
    return cosparse.estimate_noise(data.values, noise=noise, **data.layout)
