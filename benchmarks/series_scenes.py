"""Generated series over one scene, with the series first: what constants for series are tuned on."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scenes import field, power_law, sample, stretched
from scipy.ndimage import gaussian_filter, shift
from scipy.signal import lfilter


def picture(rng: Generator, side: int) -> NDArray:
    crop = sample(str(rng.choice(["camera", "coffee", "rocket", "immunohistochemistry"])), rng, side)
    return crop.mean(axis=2) if crop.ndim == 3 else crop


def cell_bodies(rng: Generator, side: int) -> NDArray:
    """Discs, rings and winding fibres, each with a peak of 1."""
    y, x = np.mgrid[:side, :side]
    size, bodies = rng.uniform(2, 6), []
    for _ in range(max(2, round(side**2 * rng.uniform(0.04, 0.2) / size**2))):
        radius = np.hypot(y - rng.uniform(0, side), x - rng.uniform(0, side)) / size / rng.uniform(0.7, 1.3)
        body = (radius < 1) - rng.uniform(0, 0.7) * (radius < 0.55)
        bodies.append(gaussian_filter(body, 0.7))
    for _ in range(round(side**2 * rng.uniform(0, 0.006))):
        path = rng.uniform(0, side) * (1 + 0j) + 1j * rng.uniform(0, side)
        path += np.cumsum(np.exp(1j * (rng.uniform(0, 7) + np.cumsum(rng.normal(0, 0.2, 35)))))
        body = np.histogram2d(path.real, path.imag, side, [(0, side)] * 2)[0]
        bodies.append(0.5 * gaussian_filter(body, 0.8))
    return np.array([body / (body.max() or 1) * rng.uniform(0.3, 1) for body in bodies])


def transients(rng: Generator, frames: int, cells: int) -> NDArray:
    """Spikes of any height that rise within a few frames and decay."""
    decay, rise = rng.uniform(3, 20), rng.choice([0.01, 0.7, 1.5])
    spikes = (rng.random((cells, frames)) < rng.uniform(0.004, 0.05, (cells, 1))) * rng.lognormal(
        0, 0.5, (cells, frames)
    )
    courses = [lfilter([1], [1, -np.exp(-1 / decay / rng.uniform(0.7, 1.4))], each) for each in spikes]
    return lfilter([1 - np.exp(-1 / rise)], [1, -np.exp(-1 / rise)], courses).T


def _movie(rng: Generator, courses: NDArray, bodies: NDArray) -> NDArray:
    frames, side = len(courses), bodies.shape[1]
    haze = [stretched(field(rng, (side, side), side / 5)) / 245 for _ in range(3)]
    still = 0.15 + 0.2 * stretched(power_law(rng, (side, side), 2.5)) / 245
    movie = np.tensordot(courses, bodies, 1) + still
    return 150 * (movie + np.tensordot(0.05 + 0.015 * field(rng, (frames, 3), (6, 0)), haze, 1))


def calcium(rng: Generator, side: int, frames: int) -> NDArray:
    bodies = cell_bodies(rng, side)
    return _movie(rng, 0.3 + 0.6 * transients(rng, frames, len(bodies)), bodies)


def voltage(rng: Generator, side: int, frames: int) -> NDArray:
    """Spikes of one frame on slow waves."""
    bodies = cell_bodies(rng, side)
    shape = (frames, len(bodies))
    waves = np.sin(np.outer(range(frames), rng.uniform(0.1, 0.6, len(bodies))) + field(rng, shape, (20, 0)))
    spikes = rng.random(shape) < 0.02
    return _movie(rng, 1 + 0.08 * waves + 0.08 * field(rng, shape, (4, 0)) + 0.5 * spikes, bodies)


def still(rng: Generator, side: int, frames: int) -> NDArray:
    return np.stack([picture(rng, side)] * frames)


def bleaching(rng: Generator, side: int, frames: int) -> NDArray:
    rates = rng.uniform(0.3, 2) * np.exp(0.3 * field(rng, (side, side), 6))
    return picture(rng, side) * np.exp(-np.multiply.outer(np.linspace(0, 1, frames), rates))


def _moved(frames: NDArray, path: NDArray) -> NDArray:
    return np.stack([shift(each, to, order=1, mode="mirror") for each, to in zip(frames, path, strict=True)])


def drifting(rng: Generator, side: int, frames: int) -> NDArray:
    path = np.outer(np.linspace(0, 1, frames), rng.normal(0, rng.choice([2, 8, 30]), 2))
    return _moved(still(rng, side, frames), path)


def shaking(rng: Generator, side: int, frames: int) -> NDArray:
    return _moved(calcium(rng, side, frames), rng.uniform(0.3, 2) * field(rng, (frames, 2), (1, 0)))


def particles(rng: Generator, side: int, frames: int) -> NDArray:
    """Spots that wander over a still background."""
    count, (y, x) = max(2, round(side**2 * rng.uniform(0.0005, 0.004))), np.ogrid[:side, :side]
    steps = rng.normal(0, rng.uniform(0.2, 1.5), (frames, count, 2))
    places = (rng.uniform(0, side, (count, 2)) + steps.cumsum(axis=0)) % side
    width = rng.uniform(1.2, 3)
    spots = [sum(np.exp(-((y - a) ** 2 + (x - b) ** 2) / 2 / width**2) for a, b in each) for each in places]
    return 0.5 * picture(rng, side) + 120 * np.array(spots)


def cube(rng: Generator, side: int, frames: int) -> NDArray:
    """Mixtures of a few materials, each with a spectrum of slopes and lines."""
    count = int(rng.integers(4, 14))
    spectra = np.abs(2 + field(rng, (frames, count), (frames / 12, 0)) + 0.3 * field(rng, (frames, count), 1))
    layers = np.array([picture(rng, side) for _ in range(3)]) / 60
    shares = np.tensordot(rng.normal(size=(count, 3)), layers - 2, 1)
    shares = np.exp(shares + 0.4 * np.array([field(rng, (side, side), 1.5) for _ in range(count)]))
    return stretched(np.tensordot(spectra, shares / shares.sum(axis=0) * (2 + layers[0]), 1))


def diffusion(rng: Generator, side: int, frames: int) -> NDArray:
    """Ten slices of fluid, grey matter and winding fibres. Every sixth volume has b = 0."""
    shape = (10, side, side)
    tissue = field(rng, shape, 1.8)
    fluid, fibres = (gaussian_filter(1.0 * each, 0.6) for each in (tissue > 0.9, tissue < -0.1))
    along = np.array([field(rng, shape, 3) for _ in "zyx"])
    directions = rng.standard_normal((frames, 3))
    cosines = np.tensordot(directions / np.linalg.norm(directions, axis=1)[:, None], along, 1) ** 2
    rates = 0.8 + 2.2 * fluid + fibres * 1.2 * (cosines / (along**2).sum(axis=0) - 0.37)
    weights = (np.arange(frames) % 6 > 0)[:, None, None, None]
    return (130 + 120 * fluid - 40 * fibres) * np.exp(0.06 * field(rng, shape, 0.7) - weights * rates)


SCENES = (calcium, voltage, still, bleaching, drifting, shaking, particles, cube, diffusion)
