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

# The positions that are searched for evident outliers.
_POSITIONS = 2**18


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

    def share(detector: OutlierDetector) -> float:
        return float(np.mean([detector.find(part, is_thorough=False).mean() for part in parts]))

    rough = OutlierDetector.rough(parts, options.mosaic if isinstance(options.mosaic, int) else None)
    if not share(rough):  # Then the noise need not be measured.
        return 0.0
    noise = noise or measure_noise(options, source).noise
    return share(replace(rough, noise=noise, mosaic=noise.mosaic))


def kept_outliers(share: float) -> str:
    """What a report says of them."""
    return f"About 1 sample in {round(1 / share):,} is an evident outlier, such as a hot pixel, and was kept"
