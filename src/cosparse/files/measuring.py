"""The noise in files, as denoising them would find it."""

from pathlib import Path
from typing import Any

from ..pipeline.measuring import measure_noise
from ..storage import save
from .batch import OpenJob, Record
from .options import Reading
from .processing import overall_sigma
from .reading import ImageSource, image_record

# Of an image with more independent items, so many are measured.
_MOST_ITEMS = 64


def noise_records(
    arguments: dict[str, Any], reading: Reading, output: Path | None, overwrite: bool, opened: OpenJob
) -> list[Record]:
    """A record for each image. Of independent items, the sentence describes that with the median σ.

    One model for all the items of the only image is stored in `output`, if that is given.
    """
    records, images = [], [image for image in opened.document.images if not image.copied]
    if output and len(images) > 1:
        raise ValueError(f"-o stores the model of one image, but it holds {len(images)}")
    for image in images:
        with ImageSource.for_excerpts(image, reading) as source:
            options = source.options(arguments)
            models = (
                measure_noise(options, source, item).noise for item in options.layout.items(_MOST_ITEMS)
            )
            sigmas, sentences = zip(*sorted((model.sigma, str(model)) for model in models), strict=True)
            if output:
                output.parent.mkdir(parents=True, exist_ok=True)
                save(measure_noise(options, source).noise, output, overwrite=overwrite)
        spread = f" In {len(sigmas)} items σ ranges from {sigmas[0]:.3g} to {sigmas[-1]:.3g}." * (
            len(sigmas) > 1
        )
        records.append(
            image_record(image)
            | {"axes": source.axes_in(options.layout)}
            | {"sigma": overall_sigma(sigmas), "noise": sentences[len(sigmas) // 2] + spread}
        )
    return records
