"""Outliers, for those who want to know of them: where they are, and whether an array has evident ones."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..defects.detector import OutlierDetector
from ..noise.model import NoiseModel
from ..parallel import map_in_order, serial_blas
from .excerpts import draw_excerpts, read_excerpts
from .measuring import measure_noise
from .options import Options
from .source import Source

# The positions searched for evident outliers, and a strictness that glints in photographs seldom meet.
_POSITIONS, _REPORTED = 2**18, 3.5
# Fewer lone samples with one value may be the highest counts of a dim channel.
_FEWEST_STUCK = 10


def outlier_mask(options: Options, source: Source) -> NDArray:
    """Where `denoise` would replace a sample."""
    layout, options = options.layout, replace(options, removes_outliers=True)

    def in_item(item: tuple[int, ...]) -> NDArray:
        detector = measure_noise(options, source, item).detector
        (whole,) = read_excerpts(options, source, [layout.region_of(item)])
        assert detector
        found = detector.find(whole.part(options))
        return found[0::2] | found[1::2] if options.dtype.kind == "c" else found

    mask, items = np.zeros(layout.shape, bool), list(layout.items())
    with serial_blas():
        for item, found in zip(items, map_in_order(in_item, items, options.n_jobs), strict=True):
            layout.view(mask, item)[...] = found
    return mask


def evident_share(options: Options, source: Source, noise: NoiseModel | None = None) -> float:
    """The share of the samples, in excerpts, that are outliers beyond doubt."""
    parts = [each.part(options) for each in draw_excerpts(options, source, None, _POSITIONS)]

    rough = OutlierDetector.rough(parts, options.mosaic if isinstance(options.mosaic, int) else None)
    rough = replace(rough, strictness=_REPORTED)
    found = np.array([rough.find(part, is_thorough=False) for part in parts])
    if found.any():  # They may be single photons, which only the noise can tell.
        noise = noise or measure_noise(options, source).noise
        informed = replace(rough, noise=noise, mosaic=noise.mosaic)
        found &= np.array([informed.find(part, is_thorough=False) for part in parts])
    of_values = rough.for_stuck_values(parts)
    stuck = np.array([of_values.find(part) for part in parts])
    return float(np.mean(found | stuck if stuck.sum() >= _FEWEST_STUCK else found))


def kept_outliers(share: float) -> str:
    """What a report says of them."""
    return f"About 1 sample in {round(1 / share):,} is an evident outlier, such as a hot pixel, and was kept"
