"""Fit the weights with which the noise estimator trusts a white floor, and admits a spectrum.

Each case is denoised with several shares of its floor, and with its spectrum. The weights maximise the mean
gain, with each dB of harm counted many times. The scenes are the tuning half, and the tuning images.
"""

import functools
import math
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import harm
import numpy as np
import scenes
import skimage
from common import parser, read_images
from numpy.random import Generator
from numpy.typing import NDArray
from scenes import HALVES, Scene, in_colour
from scipy.ndimage import convolve, gaussian_filter
from scipy.optimize import minimize
from scipy.special import expit

import cosparse
from cosparse.noise.estimation import NoisyChannels
from cosparse.noise.floor import trust_in
from cosparse.noise.white import fit_white
from cosparse.pipeline.axes import recognised_options
from cosparse.pipeline.measuring import bounds_of, distinct_samples
from cosparse.pipeline.source import ArraySource

SHARES = np.array([0, 0.05, 0.15, 0.4, 0.7, 1])
# A wrong floor is the commoner risk, and only a share of it is lost by caution.
FLOOR_HARM, SPECTRUM_HARM = 40, 5
MIXED_CASES, DIM_FRAMES = 6000, 600
# A clean picture may change by this much, which allows for its own grain.
GRAIN = 2.5


class Trial(NamedTuple):
    """The evidence in a case, and the gains in dB: with each share of the floor, and with the spectrum."""

    name: str
    floor: tuple[float, ...] | None
    white_gains: list[float]
    spectrum: tuple[float, ...] | None
    gains: tuple[float, float]


def photographed(scene: NDArray, rng: Generator) -> tuple[NDArray, NDArray]:
    """A scene through a camera's mosaic, colour interpolation and tone curve: without noise, and with it."""
    light = (scene / 255).clip(0.02) ** 2.2
    y, x = np.indices(light.shape[:2])
    sites = (y % 2 + x % 2)[..., None] == range(3)
    gain, blur = math.exp(rng.uniform(-7.5, -4.5)), rng.uniform(0, 1.5)
    tent = np.outer([1, 2, 1], [1, 2, 1])[..., None]

    def developed(raw: NDArray) -> NDArray:
        colours = convolve(raw * sites, tent, mode="mirror") / convolve(1.0 * sites, tent, mode="mirror")
        toned = 255 * colours.clip(0) ** (1 / 2.2)
        grey = toned.mean(axis=2, keepdims=True)
        return (grey + gaussian_filter(2 * (toned - grey), blur, axes=(0, 1))).clip(0, 255)

    return developed(light), np.rint(
        developed(gain * (rng.poisson(light / gain) + rng.normal(0, 1, light.shape)))
    )


@functools.cache
def tuning_images(data: Path) -> list[NDArray]:
    return list(read_images(data / "tuning").values())


def dim_frame(rng: Generator) -> tuple[str, NDArray, NDArray]:
    """A whole frame whose noise is about as strong as its scene: what users most need denoised."""
    pictures = [each for each in HALVES["tuning"] if each.axes == 2]
    scene, kind = pictures[rng.integers(len(pictures))], str(rng.choice(["white", "short-range"]))
    clean = scene.draw(rng, 400)
    clean = clean.mean(axis=2) if clean.ndim == 3 else clean
    noise = harm.with_noise(kind, clean, (0, 1), rng)[0] - clean
    return (
        f"{scene.name} dim {kind}",
        clean,
        clean + noise * (rng.uniform(0.4, 1.5) * clean.std() / noise.std()),
    )


def make_case(data: Path, number: int) -> tuple[str, NDArray, NDArray]:
    """Its name, and its clean and noisy arrays. Some have a camera's noise, and some none."""
    rng = np.random.default_rng([2, number])
    image = tuning_images(data)[rng.integers(len(tuning_images(data)))]
    scene = HALVES["tuning"][rng.integers(len(HALVES["tuning"]))]
    if rng.random() < 0.25:
        scene = Scene("tuning", "photographs", 2, lambda _, side: image[:side, :side] * 1.0)
    if number >= MIXED_CASES:
        return dim_frame(rng)
    if scene.axes == 2 and scene.kind in ("photographs", "cells", "textures") and rng.random() < 0.3:
        picture = in_colour(scene.draw(rng, int(rng.choice([180, 300, 400]))), rng)
        if rng.random() < 0.35:
            return f"{scene.name} clean", picture, picture
        part = np.s_[..., rng.integers(3)] if rng.random() < 0.3 else np.s_[...]
        return f"{scene.name} camera", *(each[part] for each in photographed(picture, rng))
    layout, clean, axes = harm.laid_out(scene, rng)
    if layout == "picture" and rng.random() < 0.25:
        clean = scene.draw(rng, 400)
        clean = clean.mean(axis=2) if clean.ndim == 3 else clean
    kind = str(rng.choice(harm.NOISES))
    return f"{scene.name} {layout} {kind}", clean, harm.with_noise(kind, clean, axes, rng)[0]


def try_case(data: Path, number: int) -> Trial | None:
    """The first item of a case, under each candidate."""
    name, clean, noisy = make_case(data, number)
    options = recognised_options(source := ArraySource(noisy := noisy.astype(np.float32)), {})
    layout = options.layout
    samples, region = distinct_samples(options, source, item := next(layout.items())), layout.region_of(item)
    if not (channels := NoisyChannels.of(samples.stack, bounds_of(options, samples.excerpts))):
        return None
    channels = replace(channels, is_raw=bool(samples.mosaic), series=layout.series)
    clean, noisy = clean[region], noisy[region]
    before = np.mean((noisy - clean) ** 2)

    def gain(model: cosparse.NoiseModel) -> float:
        axes = {"channel_axis": layout.channel_axis, "batch_axes": layout.batch_axes}
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            result = cosparse.denoise(
                noisy, noise=samples.described_by(model), quality="fast", n_jobs=1, **axes
            )
        after = np.mean((result - clean) ** 2) + 1e-9
        return 10 * math.log10(before / after if before > 1e-6 else min(1, GRAIN**2 / after))

    floor, white_gains = None, []
    if len(channels.channels) == 1:
        bound = fit_white(channels.patches, "any", options.extent, is_wary=False)
        floor = bound.floors[0].evidence
        white_gains = [0.0, *(gain(channels.white_model(bound.scaled([share]))) for share in SHARES[1:])]
    white, coloured = channels.fits("any", options.extent, "auto")
    if coloured is None or coloured.source or coloured.odds == -math.inf:
        return Trial(f"{number}: {name} {noisy.shape}", floor, white_gains, None, (0, 0))
    gains = gain(channels.white_model(white)), gain(channels.coloured_model(coloured))
    return Trial(f"{number}: {name} {noisy.shape}", floor, white_gains, coloured.evidence, gains)


def anchors() -> tuple[NDArray, NDArray, NDArray]:
    """Cases that users expect to come out right: their evidence, and the least and most trust that is."""
    rng, grass, gravel = np.random.default_rng(0), skimage.data.grass(), skimage.data.gravel()
    cases = [(grass, 10), (grass, 25), (gravel, 10), (gravel, 25), (np.zeros((64, 64)), 1)]
    cases += [
        (scenes.tones(rng, 4000), 3),
        (scenes.small_print(rng, 192), 3),
        (scenes.field(rng, (8000,), 1.5), 0.15),
    ]
    tiles = np.kron(rng.uniform(50, 200, (5, 5)), np.ones((8, 8)))
    cases += [(np.where(rng.random(tiles.shape) < gaps, np.nan, tiles), 15) for gaps in (0, 0.02, 0.03, 0.04)]
    cases += [(grass[::4, ::4], 5)]
    rows = []
    for index, (clean, sigma) in [*enumerate(cases)] * 4:
        stack = (clean + sigma * rng.standard_normal(clean.shape))[None, None]
        patches = NoisyChannels.of(stack, np.array([[[0] * clean.ndim], [[1] * clean.ndim]])).patches
        fit = fit_white(patches, "constant", None, is_wary=False)
        right = sigma**2 / (fit.variances.curves[0].variances[0] * patches.sample.units[0] ** 2)
        # The last case's noise cannot be measured, so it may be left.
        rows.append((fit.floors[0].evidence, min(0.9 * right, 0.9) * (index < len(cases) - 1), 1.12 * right))
    return tuple(map(np.array, zip(*rows, strict=True)))


def best_weights(
    rows: list[tuple], shares: NDArray, harm_weight: float, share_for: Callable, penalty: Callable
) -> tuple[float, ...]:
    """Those with which `share_for(evidence, weights)` picks the share that is worth most, on average."""
    evidence, gains = map(np.array, zip(*rows, strict=True))
    worths = gains + harm_weight * (np.minimum(gains + 0.1, 0) - np.minimum(gains + 0.5, 0) ** 2 / 2)

    def loss(weights: NDArray) -> float:
        place = np.interp(share_for(evidence, weights), shares, range(len(shares)))
        nearness = (1 - np.abs(place[:, None] - range(len(shares)))).clip(0)
        return 3e-4 * weights @ weights - np.mean(np.sum(nearness * worths, axis=1))

    def regression_loss(weights: NDArray) -> float:
        stakes = worths[:, -1] - worths[:, 0]
        errors = np.logaddexp(0, -np.sign(stakes) * (evidence @ weights))
        return 3e-4 * weights @ weights + np.mean(np.abs(stakes) * errors)

    # The loss has flat parts, so the search starts from a logistic regression, which is convex.
    start = minimize(loss, minimize(regression_loss, np.zeros(evidence.shape[1])).x).x
    return tuple(minimize(lambda weights: loss(weights) + penalty(weights), start).x.round(2).tolist())


def fit_weights(trials: list[Trial]) -> None:
    evidence, least, most = anchors()

    def missed_anchors(weights: NDArray) -> float:
        trust = trust_in(evidence, weights)
        return 100 * np.sum((trust - trust.clip(least, most)) ** 2)

    floors = [(each.floor, each.white_gains) for each in trials if each.floor]
    print("TRUST_WEIGHTS =", best_weights(floors, SHARES, FLOOR_HARM, trust_in, missed_anchors))
    spectra, choices = [(each.spectrum, each.gains) for each in trials if each.spectrum], np.array([0, 1])
    weights = best_weights(spectra, choices, SPECTRUM_HARM, lambda x, w: expit(x @ w), lambda _: 0)
    print("ADMISSION_WEIGHTS =", weights)


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    with ProcessPoolExecutor() as pool:
        results = pool.map(functools.partial(try_case, data), range(MIXED_CASES + DIM_FRAMES), chunksize=10)
        fit_weights(list(filter(None, results)))
