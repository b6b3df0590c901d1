"""The default method: a pilot from learned transforms, refined by passes of the group filter."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..kernels.matching import STRIP
from ..kernels.remix import remix
from ..operators import dct_operator
from ..parallel import Progress, split_progress
from ..patches import Shape, fit_patch, sample_from_all
from ..validation import check_choice, check_orthonormal, check_sides
from .group_pass import Geometry, Ridge, group_pass
from .method import Field
from .pilot import PATCH_SIZE, learn_transforms, threshold_patches
from .schedules import SCHEDULES, Pass, Schedule
from .survey import Survey, survey


@dataclass(frozen=True)
class GroupedModel:
    """What the grouped method learns.

    Attributes
    ----------
    quality
        The name of its schedule.
    transforms
        Orthonormal transforms of shape (n_transforms, n, n), for patches of shape `patch`.
    survey
        The traits of the data that shape the passes.
    """

    quality: str
    patch: Shape
    transforms: NDArray
    survey: Survey

    def _check_stored(self) -> None:
        check_choice("quality", self.quality, SCHEDULES)
        size = math.prod(check_sides("patch", self.patch))
        check_orthonormal("transforms", self.transforms, (None, size, size))
        if not isinstance(self.survey, Survey):
            raise ValueError("its survey is missing")

    def denoise(self, field: Field, n_jobs: int | None, progress: Progress | None) -> NDArray:
        """Estimate the noise-free planes."""
        schedule = SCHEDULES[self.quality]
        traits = self.survey if self.survey.suits(field.planes) else survey(field)
        target = traits.decorrelate(field.planes)
        origin = field.origin or (0,) * (target.ndim - 1)
        stages = split_progress(progress, [1, 4 * len(schedule.passes), 4 * bool(schedule.partner)])
        pilot = self.pilot(target, origin, n_jobs, stages[0])
        missing = None if field.missing is None else np.asarray(field.missing.all(axis=0, keepdims=True))

        order = kernel_order(field.extent or target.shape[1:])
        axes = 0, *(axis + 1 for axis in order)
        target, pilot = (np.ascontiguousarray(planes.transpose(axes)) for planes in (target, pilot))
        missing = None if missing is None else missing.transpose(axes)
        turned = replace(traits, spacing=tuple(traits.spacing[axis] for axis in order))
        origin = tuple(origin[axis] for axis in order)
        shared = turned, missing, origin, n_jobs
        if schedule.partner:
            result = refine(target.copy(), pilot.copy(), schedule, *shared, stages[1])
            result += refine(target, pilot, SCHEDULES[schedule.partner], *shared, stages[2])
            result /= 2
        else:
            result = refine(target, pilot, schedule, *shared, stages[1])
        return traits.recorrelate(np.ascontiguousarray(result.transpose(axes)))

    def pilot(self, planes: NDArray, origin: Shape, n_jobs: int | None, progress: Progress | None) -> NDArray:
        """Threshold in the learned transforms, or in the DCT if their patch does not fit in the planes."""
        space, patch, transforms = planes.shape[1:], self.patch, self.transforms
        if len(space) != len(patch) or any(np.less(space, patch)):
            patch = fit_patch(space, PATCH_SIZE)
            transforms = dct_operator(patch)[None]
        # Larger patches cost more and overlap more, so fewer are taken.
        cell = round(SCHEDULES[self.quality].pilot_cell * max(1, math.prod(patch) / PATCH_SIZE) ** 2)
        return threshold_patches(planes, transforms, patch, cell, origin, n_jobs, progress)


def kernel_order(space: Shape) -> list[int]:
    """Kernels vectorise along the last axis, so a short one changes places with the longest."""
    order = list(range(len(space)))
    if space[-1] < 2 * STRIP:
        longest = int(np.argmax(space))
        order[longest], order[-1] = order[-1], longest
    return order


def learn(
    fields: Iterable[Field],
    quality: str,
    *,
    patch: Shape | None,
    spacing: tuple[float, ...] | None,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> GroupedModel:
    """Survey the first field, and learn transforms from patches of them all."""
    schedule = SCHEDULES[quality]
    fields = iter(fields)
    first = next(fields)
    traits = survey(first, spacing)
    space = first.planes.shape[1:]
    size = round(PATCH_SIZE * traits.patch_scale) if len(space) == 1 else PATCH_SIZE
    patch = patch or fit_patch(space, size, traits.spacing)

    def training_planes(field: Field) -> NDArray:
        planes = field.planes if field.missing is None else np.where(field.missing, np.nan, field.planes)
        return traits.decorrelate(planes, only_strong=True) if traits.suits(planes) else planes

    arrays = map(training_planes, itertools.chain([first], fields))
    samples = sample_from_all(arrays, patch, schedule.samples, rng)
    transforms = learn_transforms(samples, patch, schedule.transforms, schedule.rounds, n_jobs)
    return GroupedModel(quality, patch, transforms, traits)


def pass_geometry(space: Shape, step: Pass, schedule: Schedule, traits: Survey) -> Geometry:
    """The shapes of one pass: patches grow as the noise does, relative to the data's contrast."""
    size, cell = round(step.size * traits.patch_scale), round(schedule.cell * max(1, traits.patch_scale))
    return Geometry.fit(space, size, step.group, cell, schedule.candidates, traits.spacing)


def refine(
    target: NDArray,
    pilot: NDArray,
    schedule: Schedule,
    traits: Survey,
    missing: NDArray | None = None,
    origin: Shape | None = None,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    remembered: dict | None = None,
) -> NDArray:
    """Run the schedule's passes on decorrelated planes, overwriting `target` and `pilot`.

    Calls with the same `remembered` dictionary reuse the first one's groups.
    """
    guide = pilot
    guide += np.float32(schedule.first_noise) * (target - guide)
    work = list(itertools.product(traits.families, enumerate(schedule.passes)))
    stages = split_progress(progress, [(end - first) * step.group**2 for (first, _, end), (_, step) in work])
    for ((first, strong, end), (number, step)), stage in zip(work, stages, strict=True):
        geometry = pass_geometry(target.shape[1:], step, schedule, traits)
        result = group_pass(
            guide[first:end],
            target[first:end],
            (target if number else guide)[first:strong],
            geometry,
            Ridge(*step.lead[:2]),
            Ridge(*step.others[:2]),
            phase=tuple(number * (np.array(geometry.stride) // 2 | 1) - (origin or 0)),
            remembered=None if remembered is None else remembered.setdefault((first, number), {}),
            n_jobs=n_jobs,
            progress=stage,
        )
        for channel in range(first, end):
            tuning = step.lead if channel == first else step.others
            remix(
                result[channel - first].ravel(), guide[channel].ravel(), target[channel].ravel(), *tuning[2:]
            )
        if missing is not None:
            np.copyto(target[first:end], result, where=missing)
        del result  # Or it would outlive the next pass's sums, and add a copy to the peak memory.
    return target
