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
FLOOR_HARM, SPECTRUM_HARM = 40, 10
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


def make_case(data: Path, number: int) -> tuple[str, NDArray, NDArray]:
    """Its name, and its clean and noisy arrays. Some have a camera's noise, and some none."""
    rng = np.random.default_rng([2, number])
    image = tuning_images(data)[rng.integers(len(tuning_images(data)))]
    scene = HALVES["tuning"][rng.integers(len(HALVES["tuning"]))]
    if rng.random() < 0.25:
        scene = Scene("tuning", "photographs", 2, lambda _, side: image[:side, :side] * 1.0)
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
    channels = replace(channels, is_raw=bool(samples.mosaic))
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


def best_weights(
    share_for: Callable[[NDArray, NDArray], NDArray], evidence: NDArray, shares: NDArray, worths: NDArray
) -> tuple[float, ...]:
    """Those with which a function of the evidence picks the share that is worth most, on average."""

    def loss(weights: NDArray) -> float:
        place = np.interp(share_for(evidence, weights), shares, range(len(shares)))
        nearness = (1 - np.abs(place[:, None] - range(len(shares)))).clip(0)
        return 3e-4 * weights @ weights - np.mean(np.sum(nearness * worths, axis=1))

    def regression_loss(weights: NDArray) -> float:
        stakes = worths[:, -1] - worths[:, 0]
        errors = np.logaddexp(0, -np.sign(stakes) * (evidence @ weights))
        return 3e-4 * weights @ weights + np.mean(np.abs(stakes) * errors)

    # The loss has flat parts, so the search starts from a logistic regression, which is convex.
    start = minimize(regression_loss, np.zeros(evidence.shape[1])).x
    return tuple(minimize(loss, start).x.round(2).tolist())


def fit_weights(trials: list[Trial]) -> None:
    def table(rows: list[tuple], harm_weight: float) -> tuple[NDArray, NDArray]:
        evidence, gains = map(np.array, zip(*rows, strict=True))
        return evidence, gains + harm_weight * (
            np.minimum(gains + 0.1, 0) - np.minimum(gains + 0.5, 0) ** 2 / 2
        )

    evidence, worths = table([(each.floor, each.white_gains) for each in trials if each.floor], FLOOR_HARM)
    print("TRUST_WEIGHTS =", best_weights(trust_in, evidence, SHARES, worths))
    evidence, worths = table([(each.spectrum, each.gains) for each in trials if each.spectrum], SPECTRUM_HARM)
    print("ADMISSION_WEIGHTS =", best_weights(lambda x, w: expit(x @ w), evidence, np.array([0, 1]), worths))


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--cases", type=int, default=6000)
    given = arguments.parse_args()
    with ProcessPoolExecutor() as pool:
        results = pool.map(functools.partial(try_case, given.data), range(given.cases), chunksize=10)
        fit_weights(list(filter(None, results)))
