"""Generated events of a known size, and how much of them denoising keeps.

A size is the response of the matched filter in the raw data, in units of its noise. Each measure gives the
share of the height that is kept, and the share that appears in the frame before the onset.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, label

import cosparse


def cell_events(
    size: float, seed: int, radius: int, decay: float, repeats: int, rates: tuple[float, float]
) -> tuple[float, float]:
    """In 400 Poisson frames, discs at the second of the `rates`, on the first, each rise so many times."""
    rng, cell, frames = np.random.default_rng([seed, radius, repeats]), 4 * radius + 4, 400
    across = 96 // cell
    disc = np.hypot(*np.ogrid[-cell // 2 : cell // 2, -cell // 2 : cell // 2]) <= radius
    course = np.exp(-np.arange(6 * decay + 1) / (decay or 1))
    height = size * math.sqrt(rates[1] / disc.sum() / (course @ course))
    gap = (frames - 20) // repeats
    onsets = (
        10
        + gap * np.arange(repeats)
        + rng.integers(max(1, gap - len(course)), size=(across, across, repeats))
    )
    rises = np.zeros((frames + len(course), across, across))
    for y, x, event in np.ndindex(onsets.shape):
        rises[onsets[y, x, event] :][: len(course), y, x] += height * course
    rest = np.tile(np.where(disc, rates[1], rates[0]), (across, across))
    result = cosparse.denoise(rng.poisson(rest + np.kron(rises[:frames], disc)).astype(np.float32)) - rest
    traces = np.einsum("tyixj,ij->tyx", result.reshape(frames, across, cell, across, cell), disc / disc.sum())
    y, x, _ = np.indices(onsets.shape)
    return traces[onsets, y, x].mean() / height, (traces - rises[:frames])[onsets - 1, y, x].mean() / height


def stars(size: float, seed: int, width: float) -> tuple[float, float]:
    """The flux within 2.7 widths of 256 Gaussian stars on a flat sky."""
    rng = np.random.default_rng([seed, 1])
    y, x = np.ogrid[:32, :32]
    squares = np.array([(y - a) ** 2 + (x - b) ** 2 for a, b in rng.uniform(10, 22, (256, 2))]) / width**2
    bells = size / (math.sqrt(math.pi) * width) * np.exp(-squares / 2)
    sky, apertures = (
        each.reshape(16, 16, 32, 32).swapaxes(1, 2).reshape(512, 512) for each in (bells, squares < 2.7**2)
    )
    result = cosparse.denoise(100 + sky + rng.standard_normal(sky.shape)) - 100
    return result[apertures].sum() / sky[apertures].sum(), math.nan


_flashes = functools.partial(cell_events, radius=6, decay=0, rates=(30, 130))
_transients = functools.partial(cell_events, radius=3, decay=8, rates=(1, 3))
KINDS = {
    "One-frame flashes, eight in each cell": functools.partial(_flashes, repeats=8),
    "The same, one in each": functools.partial(_flashes, repeats=1),
    "Eight flashes of radius 20": functools.partial(_flashes, radius=20, repeats=8),
    "Transients at 3 photons a pixel, six in each cell": functools.partial(_transients, repeats=6),
    "The same, one in each cell": functools.partial(_transients, repeats=1),
    "Stars of width 1.5 in one image": functools.partial(stars, width=1.5),
    "Stars of width 3": functools.partial(stars, width=3),
}


def false_rate(shape: tuple[int, ...], seed: int) -> float:
    """The events in a million samples of denoised noise: where a Gaussian sees 3 σ of the raw noise."""
    result = cosparse.denoise(np.random.default_rng(seed).standard_normal(shape, np.float32))
    is_event = np.zeros(shape, bool)
    for width in (0, 1, 2, 4):
        axes = range(max(0, len(shape) - 2), len(shape))
        impulse: NDArray = gaussian_filter(1.0 * (np.arange(65) == 32), width)
        is_event |= np.abs(gaussian_filter(result, width, mode="constant", axes=axes)) > 3 * np.linalg.norm(
            impulse
        ) ** len(axes)
    return label(is_event)[1] / is_event.size * 1e6
