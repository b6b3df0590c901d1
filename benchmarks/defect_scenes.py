"""Star fields, spectra and sinograms, and the outliers and stripes that detectors add to them."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

SKY = 100.0
OUTLIERS = ("salt and pepper", "dead", "hot", "cosmic rays")
STRIPES = ("offsets", "gains", "wide", "partial", "dead", "all of those", "dense", "soft shadows")


def _between(rng: Generator, least: float, most: float, size: int | None = None) -> NDArray:
    return np.exp(rng.uniform(np.log(least), np.log(most), size))


def star_field(
    rng: Generator, side: int = 256, width: float = 2.5, most: float = 1000
) -> tuple[NDArray, NDArray]:
    """Photons from stars of this full width at half height, with peaks from 30 up; and where they are."""
    y, x = np.indices((side, side))
    scene, is_star = np.full((side, side), SKY), np.zeros((side, side), bool)
    for peak in _between(rng, 30, most, side**2 // 650):
        squares = ((y - rng.uniform(0, side)) ** 2 + (x - rng.uniform(0, side)) ** 2) / width**2
        scene += peak * 16.0**-squares
        is_star |= squares < 1
    return scene, is_star


def spectrum(rng: Generator, length: int = 4000) -> tuple[NDArray, NDArray]:
    """The same for Gaussian and Lorentzian peaks that are 2.5 to 12 samples wide."""
    places = np.arange(length)
    scene, is_peak = 2 * SKY + SKY * np.sin(places / 700), np.zeros(length, bool)
    for peak in _between(rng, 30, 1000, length // 150):
        squares = ((places - rng.uniform(0, length)) / rng.uniform(2.5, 12)) ** 2
        scene += peak * (1 / (1 + 4 * squares) if rng.random() < 0.5 else 16.0**-squares)
        is_peak |= squares < 1
    return scene, is_peak


def with_outliers(
    rng: Generator, noisy: NDArray, kind: str, sigma: float, full: float, share: float = 0.02
) -> NDArray:
    """Hot pixels are 5 to 100 σ high and cosmic rays 10 to 300. `full` is the value of salt."""
    spoiled, hit = noisy.copy(), rng.random(noisy.shape) < share
    if kind == "hot":
        spoiled[hit] += sigma * _between(rng, 5, 100, hit.sum())
    elif kind != "cosmic rays":
        spoiled[hit] = 0 if kind == "dead" else rng.choice([0, full], hit.sum())
    while kind == "cosmic rays" and np.mean(spoiled != noisy) < share / 2:
        start, height = rng.uniform(0, noisy.shape), sigma * _between(rng, 10, 300)
        direction, length = (
            rng.standard_normal(noisy.ndim),
            rng.choice([1, 2, 3, 6, 12, 20][: 4 * noisy.ndim - 2]),
        )
        track = start + np.outer(np.arange(0, length - 0.5, 0.7), direction / np.linalg.norm(direction))
        places = tuple(np.unique((track % noisy.shape).astype(int), axis=0).T)
        spoiled[places] += height * rng.uniform(0.5, 1.5, len(places[0]))
    return spoiled


def sinogram(rng: Generator, angles: int = 360, pixels: int = 400, is_centred: bool = False) -> NDArray:
    """The transmission through a body with 24 inclusions. A centred body is a cylinder on the axis."""
    turns, offsets = np.linspace(0, np.pi, angles, endpoint=False)[:, None], np.linspace(-1, 1, pixels)
    body = (0.8, 0.8, 0, 0) if is_centred else (*rng.uniform(0.6, 0.8, 2), *rng.uniform(-0.08, 0.08, 2))
    ellipses = [(0.5, *body)] + [
        (rng.uniform(-0.4, 2), *rng.uniform(0.015, 0.2, 2), *rng.uniform(-0.4, 0.4, 2)) for _ in range(24)
    ]
    depth = np.zeros((angles, pixels))
    for density, long, short, x, y in ellipses:
        tilts = turns - rng.uniform(0, np.pi)
        squares = (long * np.cos(tilts)) ** 2 + (short * np.sin(tilts)) ** 2
        across = offsets - x * np.cos(turns) - y * np.sin(turns)
        depth += 2 * density * long * short / squares * np.sqrt((squares - across**2).clip(0))
    return gaussian_filter1d(np.exp(-depth), 0.6, axis=1)


def stripes(rng: Generator, clean: NDArray, kind: str) -> NDArray:
    """What faults of one kind add to a sinogram. All but the dense ones are 3 to 20% of the open beam."""
    if kind == "all of those":
        return sum(stripes(rng, clean, each) for each in ("gains", "wide", "partial", "dead"))
    (angles, pixels), added = clean.shape, np.zeros_like(clean)
    if kind == "dense":
        return clean * rng.normal(0, 0.02, pixels)
    count = {"wide": 4, "dead": 4, "partial": 8, "soft shadows": 8}.get(kind, pixels // 20)
    for first in rng.choice(pixels - 12, count, replace=False):
        size = rng.choice([-1, 1]) * rng.uniform(0.03, 0.2)
        lines = slice(first, first + (rng.integers(4, 12) if kind == "wide" else rng.integers(1, 3)))
        if kind == "soft shadows":
            added -= (
                abs(size) * clean * np.exp(-((np.arange(pixels) - first) ** 2) / 2 / rng.uniform(1, 3) ** 2)
            )
        elif kind == "dead":
            added[:, first] = rng.choice([0, 0.5, 1]) - clean[:, first]
        elif kind == "partial":
            start = rng.integers(angles // 2)
            added[start : start + rng.integers(angles // 4, angles // 2), first] = size
        else:
            added[:, lines] = size * (clean[:, lines] if kind == "gains" else 1)
    return added
