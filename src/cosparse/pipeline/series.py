"""The trial that tells how a series is best denoised."""

import math

import numpy as np

from ..denoising.series.blend import SeriesBlend
from ..noise.model import NoiseModel
from .excerpts import Excerpt, along_series, draw_excerpts
from .options import Options
from .source import Source
from .standardise import standardise

#: More channels than this are bands, and are tried as a series.
MANY_CHANNELS = 8
# A piece has so many slices at most, and about so many samples, but at least so many positions.
_SLICES, _SAMPLES, _POSITIONS = 192, 2**17, 1024
_MOST_PIECES = 4


def series_blend(
    options: Options, source: Source, item: tuple[int, ...], noise: NoiseModel
) -> SeriesBlend | None:
    """None if the item is no series, has no noise, or is best denoised as a volume."""
    layout = options.layout
    channels = layout.item_size // math.prod(layout.space)
    if not options.method.is_grouped or (layout.series is None and channels <= MANY_CHANNELS):
        return None
    length = 1 if layout.series is None else min(layout.space[layout.series], _SLICES)
    window = along_series(layout, _SLICES, max(_POSITIONS, _SAMPLES // (channels * length)))
    count = int(np.clip(math.prod(layout.space) // (16 * math.prod(window)), 1, _MOST_PIECES))

    def change(excerpt: Excerpt) -> float:
        values = np.nan_to_num(excerpt.planes).astype(float).clip(-1e150, 1e150)
        return float(values.var(axis=0 if layout.series is None else 1 + layout.series).mean())

    # Where the scene changes most, methods for series are most likely to fail.
    excerpts = sorted(
        draw_excerpts(options, source, item, 2**22, 4 * count, window), key=change, reverse=True
    )
    pieces = [
        noisy.whitened.planes for each in excerpts[:count] if (noisy := standardise(options, noise, each))
    ]
    if not (pieces := [each for each in pieces if each.shape == pieces[0].shape]):
        return None
    are_counts = any(curve.gain > 0 for curve in noise.curves)
    blend = SeriesBlend(layout.series, are_counts).tried_on(pieces, options.method, options.n_jobs)
    return blend if blend.volume < 1 else None
