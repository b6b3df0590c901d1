"""Fit the constants of a quality's schedule, and print it for `denoising/schedules.py`.

Gauss–Newton steps raise the mean PSNR on crops of the tuning images and on generated scenes, at several noise
levels. Groups are frozen while derivatives are taken, because matching is not differentiable.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from common import parser, read_images
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from cosparse.denoising import grouped
from cosparse.denoising.method import Field
from cosparse.denoising.schedules import SCHEDULES, Pass, Schedule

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


class Example:
    """A noisy image with its pilot, in units of the noise."""

    def __init__(self, clean: NDArray, sigma: float, quality: str, rng: np.random.Generator) -> None:
        self.clean = (clean[None] - clean.mean()) / np.float32(sigma)
        # The level is rarely known exactly, and a schedule must not depend on that.
        level = float(rng.uniform(0.96, 1.04))
        self.noisy = self.clean + level * rng.standard_normal(self.clean.shape, np.float32)
        self.peak = 255 / sigma
        model = grouped.learn([Field(self.noisy)], quality, patch=None, spacing=None, rng=rng, n_jobs=1)
        self.pilot, self.traits = model.pilot(self.noisy, (0, 0), 1, None), model.survey
        self.groups: list[dict] = []

    def error(self, schedule: Schedule, rematch: bool) -> NDArray:
        if rematch:
            self.groups = [{} for _ in schedule.passes]
        arguments = self.noisy.copy(), self.pilot.copy(), schedule, self.traits
        return (grouped.refine(*arguments, n_jobs=1, remembered=self.groups) - self.clean).ravel()


def make_examples(data: Path, quality: str, count: int) -> list[Example]:
    rng = np.random.default_rng(0)
    photographs = list(read_images(data / "tuning").values())
    images = [photographs[index][-SIDE:, :SIDE] for index in rng.permutation(len(photographs))[:count]]
    images += [dead_leaves(rng) for _ in range(count // 4)]
    return [Example(image, SIGMAS[index % len(SIGMAS)], quality, rng) for index, image in enumerate(images)]


def constants(schedule: Schedule) -> NDArray:
    return np.array([schedule.first_noise, *np.ravel([step[2:] for step in schedule.passes])])


def with_constants(schedule: Schedule, values: NDArray) -> Schedule:
    rows = values[1:].round(3).reshape(len(schedule.passes), -1).tolist()
    passes = tuple(Pass(*step[:2], *row) for step, row in zip(schedule.passes, rows, strict=True))
    return replace(schedule, first_noise=round(float(values[0]), 3), passes=passes)


def mean_psnr(schedule: Schedule, examples: list[Example]) -> float:
    ratios = [example.peak**2 / np.mean(example.error(schedule, True) ** 2) for example in examples]
    return float(10 * np.mean(np.log10(ratios)))


def improve(schedule: Schedule, examples: list[Example]) -> tuple[Schedule, float]:
    """One damped Gauss–Newton step, or none if no damping helps; and the mean PSNR after it."""
    values = constants(schedule)
    nudged = [with_constants(schedule, values + NUDGE * unit) for unit in np.eye(len(values))]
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
    trials = [schedule, *(with_constants(schedule, values - step) for step in steps)]
    return max(((trial, mean_psnr(trial, examples)) for trial in trials), key=lambda pair: pair[1])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("quality", choices=SCHEDULES)
    arguments.add_argument("--steps", type=int, default=4)
    arguments.add_argument("--images", type=int, default=20)
    options = arguments.parse_args()
    examples = make_examples(options.data, options.quality, options.images)
    schedule = SCHEDULES[options.quality]
    for _ in range(options.steps):
        schedule, quality = improve(schedule, examples)
        print(f"{quality:.3f} dB", flush=True)
    print(schedule)


if __name__ == "__main__":
    main()
