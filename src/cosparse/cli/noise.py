"""`cosparse noise`."""

from typing import TYPE_CHECKING

import cosparse

from . import terminal
from .options import Inputs, Noise, Reading

if TYPE_CHECKING:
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
    from .arrays import Data, facts
    from .batch import conclude, run_jobs
    from .plan import find_jobs

    def measure(turn: "Turn") -> list["Record"]:
        records = []
        for image in turn.document.images:
            if not image.copied:
                data = Data.of(image, image.read(), reading)
                model = cosparse.estimate_noise(data.values, noise=noise, **data.layout)
                records.append(facts(image) | {"sigma": model.sigma, "noise": str(model)})
        return records

    jobs = find_jobs(inputs)
    records = run_jobs("noise", jobs, measure, reading, n_jobs)
    for job, record in zip(jobs, records, strict=True):
        for item in [] if json else record.get("images", []):
            terminal.result(f"{job}{' (' + item['name'] + ')' if item['name'] else ''}: {item['noise']}")
    return conclude(records, json)
