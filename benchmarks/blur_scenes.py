"""Scenes for deconvolution, what a detector makes of them, and Richardson–Lucy stopped on the truth."""

import time
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scenes import field, points
from scipy import fft, signal
from scipy.ndimage import gaussian_filter

import cosparse

STACKS = ("beads", "filaments", "shells", "nuclei")
#: For each kind of microscope: the shape of its PSF, and the spacing in micrometres.
OPTICS = {"widefield": ((31, 47, 47), (0.2, 0.08, 0.08)), "confocal": ((15, 17, 17), (0.12, 0.05, 0.05))}


def gaussian_psf(width: float, axes: int = 2) -> NDArray:
    offsets = np.indices((2 * round(4 * width) + 1,) * axes) - round(4 * width)
    psf = np.exp(-(offsets**2).sum(axis=0) / (2 * width**2))
    return psf / psf.sum()


def optical_psf(kind: str) -> NDArray:
    return cosparse.microscope_psf(*OPTICS[kind], kind=kind)


def stars(rng: Generator, side: int, width: float) -> NDArray:
    """Stars with this standard deviation, or points if it is 0, on a faint sky."""
    light = points(rng, (side, side), 0.002, 1.2, width)
    return light + 0.03 * gaussian_filter(light, 2).max()


def stack(kind: str, rng: Generator, shape: tuple[int, ...]) -> NDArray:
    """A specimen that fills the volume, on a faint glow."""
    if kind == "beads":
        light = points(rng, shape, 2e-4, 0.4, 1.0)
    elif kind == "filaments":
        light = np.zeros(shape)
        for _ in range(light.size // 20_000):
            heading = rng.normal(0, (0.4, 1, 1)) + np.cumsum(rng.normal(0, 0.03, (400, 3)), axis=0)
            steps = 0.4 * heading / np.linalg.norm(heading, axis=1, keepdims=True)
            path = (rng.uniform(0, shape) + np.cumsum(steps, axis=0)) % shape
            np.add.at(light, tuple(path.T.astype(int)), rng.uniform(0.4, 1))
        light = gaussian_filter(light, 0.8)
    elif kind == "shells":
        light, places = np.zeros(shape), np.ogrid[tuple(map(slice, shape))]
        for _ in range(light.size // 30_000):
            offsets = (place - rng.uniform(0, place.size) for place in places)
            radii = np.sqrt(
                sum((stretch * each) ** 2 for stretch, each in zip((2, 1, 1), offsets, strict=True))
            )
            light += rng.uniform(0.4, 1) * np.exp(-((radii - rng.uniform(5, 14)) ** 2) / 2)
    else:
        inside = gaussian_filter(1.0 * (field(rng, shape, (3, 7, 7)) > 1), 0.7)
        light = inside * np.exp(0.3 * field(rng, shape, 1.5))
    return light + 0.002 * light.max()


def seen_through(scene: NDArray, psf: NDArray) -> tuple[NDArray, NDArray]:
    """The middle of a scene, and its blurred image, into which the rest has spilled."""
    middle = tuple(slice((n - 1) // 2, m - n // 2) for n, m in zip(psf.shape, scene.shape, strict=True))
    return scene[middle], signal.fftconvolve(scene, psf, "valid").clip(0)


def photographed(scene: NDArray, psf: NDArray, peak: float, rng: Generator) -> tuple[NDArray, NDArray]:
    """The truth and its counts, with `peak` photons expected in the brightest sample of the blurred image."""
    truth, blurred = seen_through(scene, psf)
    scale = peak / blurred.max()
    return scale * truth, rng.poisson(scale * blurred).astype(np.float32)


def squared_error(estimate: NDArray, truth: NDArray) -> float:
    return float(np.mean(np.square(estimate - truth), dtype=float))


def gain_over(estimate: NDArray, other: NDArray, truth: NDArray) -> float:
    """How much nearer to the truth one estimate is than another, in dB."""
    return float(10 * np.log10(squared_error(other, truth) / squared_error(estimate, truth)))


class Stopped(NamedTuple):
    """An iteration's best estimate, and the steps and seconds that led to it."""

    estimate: NDArray
    steps: int
    seconds: float


def richardson_lucy(counts: NDArray, psf: NDArray, truth: NDArray, most: int = 2000) -> Stopped:
    """The scene beyond the borders is an unknown too. It runs in float32, on every core."""
    grid = [fft.next_fast_len(n + m - 1, True) for n, m in zip(counts.shape, psf.shape, strict=True)]
    inside, axes = tuple(map(slice, counts.shape)), tuple(range(psf.ndim))
    padded = np.pad(psf.astype(np.float32), [(0, n - m) for n, m in zip(grid, psf.shape, strict=True)])
    start = time.perf_counter()
    response = fft.rfftn(np.roll(padded, [-(m // 2) for m in psf.shape], axes))
    mirrored = response.conj()

    def convolved(values: NDArray, by: NDArray) -> NDArray:
        return fft.irfftn(by * fft.rfftn(values, grid, workers=-1), grid, workers=-1, overwrite_x=True)

    seen = convolved(np.ones_like(counts), mirrored)
    shares = np.where(seen > 1e-4, 1 / seen.clip(1e-4), 0).astype(np.float32)
    x, seconds = np.full(grid, counts.mean(), np.float32), time.perf_counter() - start
    best, least = Stopped(counts, 0, 0.0), np.inf
    for step in range(1, most + 1):
        start = time.perf_counter()
        x *= shares * convolved(counts / convolved(x, response)[inside].clip(1e-9), mirrored).clip(0)
        seconds += time.perf_counter() - start
        if (error := squared_error(x[inside], truth)) < least:
            best, least = Stopped(x[inside].copy(), step, seconds), error
        elif step > 1.3 * best.steps + 5:
            break
    return best
