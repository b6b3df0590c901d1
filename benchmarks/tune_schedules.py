"""Fit the constants of a quality's schedule, and print it for `denoising/schedules.py`.

Gauss–Newton steps raise the mean PSNR on crops of the tuning images and on generated scenes, at several noise
levels. Groups are frozen while derivatives are taken, because matching is not differentiable.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import skimage.data
from common import parser, read_images
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from cosparse.denoising import grouped
from cosparse.denoising.method import MethodOptions, WhitenedPlanes
from cosparse.denoising.schedules import SCHEDULES, Schedule, Tuning

SIDE = 120
SIGMAS = (25, 10, 25, 50, 25, 5, 20, 35)
NUDGE = 0.02


def dead_leaves(rng: np.random.Generator) -> NDArray:
    """Overlapping boxes and discs, plain, shaded or striped, on 0–255."""
    y, x = np.indices((2 * SIDE, 2 * SIDE)) / 2
    scene = np.full(y.shape, 128.0)
    for radius in np.sort(4 / rng.uniform(0.05, 1, 50))[::-1]:
        angle, (top, left) = rng.uniform(0, np.pi), rng.uniform(0, SIDE, 2)
        along = (x - left) * np.cos(angle) + (y - top) * np.sin(angle)
        across = (y - top) * np.cos(angle) - (x - left) * np.sin(angle)
        inside = np.hypot(along, across) if rng.random() < 0.5 else np.maximum(abs(along), 2 * abs(across))
        stripes = rng.choice([0, 0, 0, 10, 30]) * np.sin(along * rng.uniform(0.4, 1.8))
        scene = np.where(inside < radius, rng.uniform(40, 215) + rng.normal(0, 0.4) * across + stripes, scene)
    grain = 5 * gaussian_filter(rng.standard_normal((SIDE, SIDE)), 0.8)
    return (gaussian_filter(scene, 1.2)[::2, ::2] + grain).astype(np.float32)


def tinted(grey: NDArray, rng: np.random.Generator) -> NDArray:
    """Three opponent channels: the image, and faint colours that partly follow its tones and regions."""

    def blotches(width: float) -> NDArray:
        field = gaussian_filter(rng.standard_normal(grey.shape), width)
        return field / field.std()

    def colour() -> NDArray:
        tones = rng.normal(0, 0.15) * (grey - grey.mean()) * (1 + 0.4 * blotches(15))
        regions = rng.uniform(2, 8) * np.tanh((gaussian_filter(grey, 2) - rng.uniform(60, 180)) / 10)
        return tones + regions + 3 * blotches(12) + 0.8 * blotches(1.5)

    return np.stack([3**0.5 * grey, 1.5 * colour(), 0.6 * colour()], dtype=np.float32)


def colour_crops() -> list[NDArray]:
    """Crops of scikit-image's colour photographs, since the tuning images are grey."""
    photographs = skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee()
    crops = [
        image[top:, left:][:SIDE, :SIDE] for image in photographs for top, left in ((60, 160), (170, 290))
    ]
    return [np.moveaxis(crop, -1, 0).astype(np.float32, order="C") for crop in crops]


class Example:
    """Noisy planes with their pilot, in units of the noise."""

    def __init__(self, clean: NDArray, sigma: float, quality: str, rng: np.random.Generator) -> None:
        clean = (clean - clean.mean(axis=(1, 2), keepdims=True)) / np.float32(sigma)
        # The level is rarely known exactly, and a schedule must not depend on that.
        noisy = clean + float(rng.uniform(0.96, 1.04)) * rng.standard_normal(clean.shape, np.float32)
        model = grouped.learn(MethodOptions(quality=quality), [WhitenedPlanes(noisy)], (), 1)
        self.traits, self.peak = model.traits, 255 / sigma
        self.clean, self.noisy = self.traits.decorrelate(clean), self.traits.decorrelate(noisy)
        self.pilot = model.pilot(self.noisy, SCHEDULES[quality], (0, 0), 1, None)
        self.groups: dict = {}

    def error(self, schedule: Schedule, rematch: bool) -> NDArray:
        if rematch:
            self.groups = {}
        arguments = self.noisy.copy(), self.pilot.copy(), schedule, self.traits, WhitenedPlanes(self.noisy)
        return (grouped.refine(*arguments, n_jobs=1, remembered=self.groups) - self.clean).ravel()


def make_examples(data: Path, quality: str, count: int, role: str) -> list[Example]:
    rng = np.random.default_rng(0)
    photographs = list(read_images(data / "tuning").values())
    images = [photographs[index][-SIDE:, :SIDE] for index in rng.permutation(len(photographs))[:count]]
    images += [dead_leaves(rng) for _ in range(count // 4)]
    planes = [image[None] for image in images]
    if role == "others":
        planes = [tinted(image, rng) for image in images[::3]] + colour_crops()
    return [Example(clean, SIGMAS[index % len(SIGMAS)], quality, rng) for index, clean in enumerate(planes)]


def constants(schedule: Schedule, role: str) -> NDArray:
    tunings = np.ravel([getattr(step, role) for step in schedule.passes])
    return np.append(tunings, schedule.first_noise) if role == "lead" else tunings


def with_constants(schedule: Schedule, role: str, values: NDArray) -> Schedule:
    rounded = iter(values.round(3).tolist())
    passes = [
        step._replace(**{role: Tuning(*(next(rounded) for _ in Tuning._fields))}) for step in schedule.passes
    ]
    return replace(schedule, passes=tuple(passes), first_noise=next(rounded, schedule.first_noise))


def mean_psnr(schedule: Schedule, examples: list[Example]) -> float:
    ratios = [example.peak**2 / np.mean(example.error(schedule, True) ** 2) for example in examples]
    return float(10 * np.mean(np.log10(ratios)))


def improve(schedule: Schedule, role: str, examples: list[Example]) -> tuple[Schedule, float]:
    """One damped Gauss–Newton step, or none if no damping helps; and the mean PSNR after it."""
    values = constants(schedule, role)
    nudged = [with_constants(schedule, role, values + NUDGE * unit) for unit in np.eye(len(values))]
    curvature, slope = np.zeros((len(values), len(values))), np.zeros(len(values))
    for example in examples:
        error = example.error(schedule, True)
        jacobian = np.stack([example.error(other, False) - error for other in nudged]).astype(float) / NUDGE
        weight = 1 / (len(examples) * float(error @ error))
        curvature += weight * jacobian @ jacobian.T
        slope += weight * jacobian @ error
    steps = [
        np.linalg.solve(curvature + damping * np.eye(len(values)), slope) for damping in (1e-3, 1e-2, 0.1)
    ]
    trials = [schedule, *(with_constants(schedule, role, values - step) for step in steps)]
    return max(((trial, mean_psnr(trial, examples)) for trial in trials), key=lambda pair: pair[1])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("quality", choices=SCHEDULES)
    arguments.add_argument("role", choices=("lead", "others"), help="the channels whose constants move")
    arguments.add_argument("--steps", type=int, default=4)
    arguments.add_argument("--images", type=int, default=20)
    options = arguments.parse_args()
    examples = make_examples(options.data, options.quality, options.images, options.role)
    schedule = SCHEDULES[options.quality]
    for _ in range(options.steps):
        schedule, quality = improve(schedule, options.role, examples)
        print(f"{quality:.3f} dB", flush=True)
    print(schedule)


if __name__ == "__main__":
    main()
