"""The default method: a pilot from learned transforms, refined by passes of the group filter."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape, fit_patch, patch_stride, sample_from_all
from ..kernels.group_pass import Geometry, Ridge, group_pass
from ..kernels.remix import remix
from ..kernels.thresholding import threshold_patches
from ..learners.operators import dct_operator
from ..parallel import Progress, split_progress
from ..validation import check_orthonormal, check_sides
from .method import MethodOptions, WhitenedPlanes
from .pilot import PATCH_SIZE, THRESHOLD, learn_transforms
from .schedules import SCHEDULES, Pass, Schedule
from .traits import DataTraits, measure_traits


@dataclass(frozen=True)
class GroupedModel:
    """What the grouped method learns.

    Attributes
    ----------
    transforms
        Orthonormal transforms of shape (n_transforms, n, n), for patches of shape `patch`.
    traits
        Those of the data that shape the passes.
    binning
        The second scale of a model that release 0.1 stored. Scales are now chosen for each array.
    """

    patch: Shape
    transforms: NDArray
    traits: DataTraits
    binning: Shape | None = None

    def check_stored(self) -> None:
        size = math.prod(check_sides("patch", self.patch))
        check_orthonormal("transforms", self.transforms, (None, size, size))
        self.traits.check_stored()

    def denoise(
        self, noisy: WhitenedPlanes, options: MethodOptions, n_jobs: int | None, progress: Progress | None
    ) -> NDArray:
        """Estimate the noise-free planes, which may have any shape."""
        schedule = SCHEDULES[options.quality]
        traits = self.traits if self.traits.suits(noisy.planes) else measure_traits([noisy.planes])
        traits = replace(traits, spacing=options.spacing or traits.spacing)
        target = traits.decorrelate(noisy.planes)
        stages = split_progress(progress, [1, 4 * len(schedule.passes), 4 * bool(schedule.partner)])
        pilot = self.pilot(target, schedule, noisy.origin or (0,) * (target.ndim - 1), n_jobs, stages[0])
        if schedule.partner:
            result = refine(target.copy(), pilot.copy(), schedule, traits, noisy, n_jobs, stages[1])
            result += refine(target, pilot, SCHEDULES[schedule.partner], traits, noisy, n_jobs, stages[2])
            result /= 2
        else:
            result = refine(target, pilot, schedule, traits, noisy, n_jobs, stages[1])
        return traits.recorrelate(result)

    def adapted_to(self, planes: NDArray) -> "GroupedModel":
        """With the traits of other planes, such as one channel or a binned copy."""
        return replace(self, traits=measure_traits([planes]))

    def pilot(
        self,
        planes: NDArray,
        schedule: Schedule,
        origin: Shape,
        n_jobs: int | None,
        progress: Progress | None,
    ) -> NDArray:
        """Threshold in the learned transforms, or in the DCT if their patch does not fit in the planes."""
        space, patch, transforms = planes.shape[1:], self.patch, self.transforms
        if len(space) != len(patch) or any(np.less(space, patch)):
            patch = fit_patch(space, PATCH_SIZE)
            transforms = dct_operator(patch)[None]
        # Larger patches cost more and overlap more, so fewer are taken.
        stride = patch_stride(patch, round(schedule.pilot_cell * max(1, math.prod(patch) / PATCH_SIZE) ** 2))
        return threshold_patches(planes, transforms, THRESHOLD, patch, stride, origin, n_jobs, progress)

    def halo(self, space: Shape, options: MethodOptions) -> NDArray:
        """How far the first pass looks along each axis: a patch and a search window."""
        schedule, own = SCHEDULES[options.quality], self.traits.spacing
        traits = replace(self.traits, spacing=options.spacing or (own if len(own) == len(space) else ()))
        geometry = pass_geometry(space, schedule.passes[0], schedule, traits)
        return np.add(geometry.patch, geometry.window)


def learn(
    options: MethodOptions,
    first: Sequence[WhitenedPlanes],
    others: Iterable[WhitenedPlanes],
    n_jobs: int | None,
) -> GroupedModel:
    """Measure the traits of the `first` planes, and learn transforms from patches of them all."""
    schedule, space = SCHEDULES[options.quality], first[0].planes.shape[1:]
    traits = measure_traits([each.planes for each in first], options.spacing)
    size = round(PATCH_SIZE * traits.patch_scale) if len(space) == 1 else PATCH_SIZE
    patch = options.patch or fit_patch(space, size, traits.spacing)

    def training_planes(noisy: WhitenedPlanes) -> NDArray:
        planes = noisy.planes if noisy.missing is None else np.where(noisy.missing, np.nan, noisy.planes)
        return traits.decorrelate(planes, only_strong=True) if traits.suits(planes) else planes

    arrays = map(training_planes, itertools.chain(first, others))
    samples = sample_from_all(arrays, patch, schedule.samples, np.random.default_rng(options.seed))
    return GroupedModel(
        patch, learn_transforms(samples, patch, schedule.transforms, schedule.rounds, n_jobs), traits
    )


def pass_geometry(
    space: Shape, step: Pass, schedule: Schedule, traits: DataTraits, extent: Shape | None = None
) -> Geometry:
    """The shapes of one pass: patches grow as the noise does, relative to the data's contrast."""
    size, cell = round(step.size * traits.patch_scale), round(schedule.cell * max(1, traits.patch_scale))
    return Geometry.fit(space, size, step.group, cell, schedule.candidates, traits.spacing, extent)


def refine(
    target: NDArray,
    pilot: NDArray,
    schedule: Schedule,
    traits: DataTraits,
    noisy: WhitenedPlanes,
    n_jobs: int | None = None,
    progress: Progress | None = None,
    remembered: dict | None = None,
) -> NDArray:
    """Run the schedule's passes on the decorrelated planes of `noisy`, overwriting `target` and `pilot`.

    Calls with the same `remembered` dictionary reuse the first one's groups.
    """
    guide, missing = pilot, None if noisy.missing is None else noisy.missing.all(axis=0)
    guide += np.float32(schedule.first_noise) * (target - guide)
    work = list(itertools.product(traits.families, enumerate(schedule.passes)))
    stages = split_progress(progress, [(end - first) * step.group**2 for (first, _, end), (_, step) in work])
    for ((first, strong, end), (number, step)), stage in zip(work, stages, strict=True):
        geometry = pass_geometry(target.shape[1:], step, schedule, traits, noisy.extent)
        result = group_pass(
            guide[first:end],
            target[first:end],
            (target if number else guide)[first:strong],
            geometry,
            Ridge(*step.lead[:2]),
            Ridge(*step.others[:2]),
            phase=tuple(number * (np.array(geometry.stride) // 2 | 1) - (noisy.origin or 0)),
            remembered=None if remembered is None else remembered.setdefault((first, number), {}),
            n_jobs=n_jobs,
            progress=stage,
        )
        for channel in range(first, end):
            tuning = step.lead if channel == first else step.others
            remix(result[channel - first], guide[channel], target[channel], tuning[2:])
        if missing is not None:
            np.copyto(target[first:end], result, where=missing)
        del result  # Or it would outlive the next pass's sums, and add a copy to the peak memory.
    return target
