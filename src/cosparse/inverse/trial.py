"""The trial that chooses how each channel is deconvolved, by how well each estimate predicts the data.

Each window is restored twice, with fresh noise added and subtracted: see `MirroredSplit`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..denoising.method import MethodOptions
from ..denoising.risk import MirroredSplit
from ..parallel import map_in_order
from .background import filling
from .light import Light
from .observation import Observation

_MOST_STEPS = {"fast": 70, "balanced": 200, "best": 500}
# The search goes on for so many times the best number of steps, and a few more.
_PATIENCE, _FEW = 1.15, 2
# In variances of the noise: what e times the steps must save, so that chance does not decide on little data.
_STEP_PRICE = 6.0
# Of the misfit to the denoised data, in variances of the noise, this much is left by a PSF that is right.
# What is left besides must fall by this share of itself whenever the steps double.
_USUAL_MISFIT, _LEAST_PROGRESS, _FEWEST_TO_STALL = 0.1, 0.4, 30
# Their widths, and the share of the risk that each must save. A narrow one adds detail that it cannot see.
_SIEVES: dict[float | None, float] = {0.0: 0.1, 0.55: 0.07, 1.0: 0.04, 1.4: 0.03}
# Sieves are tried on light that fills less than the first share of a window, and the solver over the second.
_SPARSE, _DENSE = 0.5, 0.2
# The share of the risk that one more estimate must save.
_PRICE = 0.002
# The risk sees only what the PSF passes, and the solver gains most beyond that. So its share is multiplied.
_SOLVER_FAVOUR = 2.0


class Ascent(NamedTuple):
    """Steps of Richardson–Lucy, with a sieve of some width or on the denoised data, and their share."""

    steps: int
    sieve: float | None = None
    share: float = 1.0


#: For one channel. The solver has the share that is left.
Recipe = tuple[Ascent, ...]


@dataclass(frozen=True)
class Window:
    """An observation, its split, and the denoised planes of the split's two inputs."""

    observation: Observation
    split: MirroredSplit
    denoised: NDArray

    def light(self, channel: int) -> Light:
        return Light(
            self.observation, channel, np.stack(self.split.inputs)[:, channel], self.denoised[:, channel]
        )

    def annealed(self, method: MethodOptions, n_jobs: int | None) -> NDArray:
        """What the solver predicts from each input."""
        copies = [replace(self.observation, planes=planes) for planes in self.split.inputs]
        return np.stack(list(map_in_order(lambda copy: copy.annealed(method, 1, None)[1], copies, n_jobs)))


def choose_recipes(
    windows: Sequence[Window], method: MethodOptions, is_thorough: bool, n_jobs: int | None
) -> list[Recipe]:
    """One for each channel. A trial that is not thorough has only Richardson–Lucy on the denoised data."""
    trials = [_ChannelTrial(windows, channel) for channel in range(len(windows[0].observation.planes))]
    most, annealed = _MOST_STEPS[method.quality], []
    if is_thorough and any(trial.filling > _DENSE for trial in trials):
        annealed = [window.annealed(replace(method, quality="fast"), n_jobs) for window in windows]
    recipes = []
    for channel, trial in enumerate(trials):
        stopped, predicted = trial.stopped(most)
        ascents, results = [stopped], [predicted]
        if is_thorough and trial.filling < _SPARSE:
            ascents += [Ascent(most, sieve) for sieve in _SIEVES]
            results += map_in_order(trial.predictions, ascents[1:], n_jobs)
        if annealed:
            results.append(trial.joined([each[:, channel] for each in annealed]))
        prices = [_PRICE, *(_SIEVES[each.sieve] for each in ascents[1:]), _PRICE][: len(results)]
        shares = trial.split.best_weights(np.stack(results), prices)
        if annealed and shares[-1] < 1:
            shares *= max(0, 1 - _SOLVER_FAVOUR * shares[-1]) / (1 - shares[-1])
        recipes.append(
            tuple(
                each._replace(share=share)
                for each, share in zip(ascents, shares.tolist(), strict=False)
                if share
            )
        )
    return recipes


class _ChannelTrial:
    """One channel of all the windows, in units of its noise."""

    def __init__(self, windows: Sequence[Window], channel: int) -> None:
        self.lights = [window.light(channel) for window in windows]
        self.unit, self.filling = self.lights[0].unit, filling(self.lights[0].smooth[0])
        planes, added, seen = (
            np.stack(parts) for parts in zip(*(each.split.channel(channel) for each in windows), strict=True)
        )
        self.split = MirroredSplit(planes[:, 0] / self.unit, added[:, 0] / self.unit, seen[:, 0])

    def joined(self, predictions: Sequence[NDArray]) -> NDArray:
        """Each window's two predictions of the data, as the split takes them."""
        return np.stack(predictions, axis=1) / self.unit

    def stopped(self, most: int) -> tuple[Ascent, NDArray]:
        """The steps on the denoised data that have the least risk, and the predictions after them."""
        runs = [light.lucy(None) for light in self.lights]
        least, best, misfits = np.inf, 0, []
        for step in range(most + 1):
            predicted = self.joined(
                [light.in_data_units(run.predicted) for light, run in zip(self.lights, runs, strict=True)]
            )
            if (risk := self.split.risk(predicted) + _STEP_PRICE * math.log1p(step)) < least or not step:
                least, best, kept = risk, step, predicted
            misfits.append(sum(map(Light.misfit, self.lights, runs)) / len(runs))
            if step >= _PATIENCE * best + _FEW or _has_stalled(misfits):
                break
            for run in runs:
                run.run(1)
        return Ascent(best), kept

    def predictions(self, ascent: Ascent) -> NDArray:
        """Those after all its steps."""
        runs = [light.lucy(ascent.sieve) for light in self.lights]
        for run in runs:
            run.run(ascent.steps)
        return self.joined(
            [light.in_data_units(run.predicted) for light, run in zip(self.lights, runs, strict=True)]
        )


def _has_stalled(misfits: Sequence[float]) -> bool:
    """Whether most of the misfit is the model's own error, which more steps would turn into artefacts."""
    now, before = misfits[-1], misfits[len(misfits) // 2]
    return len(misfits) > _FEWEST_TO_STALL and before - now < _LEAST_PROGRESS * (now - _USUAL_MISFIT)
