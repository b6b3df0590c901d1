"""Which methods suit a series, as a trial on pieces of it shows, and their blend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...arrays.patches import Shape, fit_patch, middle_of
from ...kernels.blur import blur
from ...parallel import Progress, map_in_order, split_progress
from ..method import MethodOptions
from ..risk import Split, best_share
from .footprints import MARGIN, WINDOW_SIZE, denoise_by_footprints
from .images import grouped_estimate
from .subspace import denoise_in_subspace

#: A shorter series shows too little of each course.
SHORTEST_COURSE = 24
# Outside these, a blend gains too little to be worth its time. Small pieces flatter the footprints.
_FOOTPRINT_SHARES, _VOLUME_SHARES = (0.4, 0.6), (0.4, 0.7)
_VOLUME_TRIAL = 2**15


@dataclass(frozen=True)
class SeriesBlend:
    """How a series is denoised.

    Attributes
    ----------
    axis
        The series' place among the axes of space, or None if it is the channels.
    are_counts
        Whether the noise is that of photons.
    footprints
        The share of `denoise_by_footprints` in the series' estimate. `denoise_in_subspace` has the rest.
    volume
        The share in the result of the usual method, to which the series is one more axis of space.
    """

    axis: int | None
    are_counts: bool
    footprints: float = 0.0
    volume: float = 0.0

    def tried_on(
        self, pieces: Sequence[NDArray], options: MethodOptions, n_jobs: int | None
    ) -> "SeriesBlend":
        """With the shares that have the least risk on these whitened planes."""
        splits = [
            Split.of(self._from_series(_levelled(self._as_series(each), self.are_counts)[0]))
            for each in pieces
        ]
        space = pieces[0].shape[1:]
        part = np.s_[:, *middle_of(space, fit_patch(space, max(256, _VOLUME_TRIAL // len(pieces[0]))))]
        quick = replace(options, quality="fast")
        methods: list[Callable[[NDArray], NDArray]] = [
            lambda planes: grouped_estimate(planes[part], quick, 1),
            lambda planes: self._by(denoise_in_subspace, planes, quick, 1, None),
        ]
        if self.axis is not None and space[self.axis] >= SHORTEST_COURSE:
            methods.append(lambda planes: self._by(denoise_by_footprints, planes, quick, 1, None))
        jobs = [(method, split.noisy) for split in splits for method in methods]
        results = list(map_in_order(lambda job: job[0](job[1]), jobs, n_jobs))
        volumes, subspaces, footprints = (results[at :: len(methods)] for at in (0, 1, len(methods) - 1))
        share = _rounded(
            best_share([each.judge for each in splits], subspaces, footprints), *_FOOTPRINT_SHARES
        )
        series = [
            (first + share * (second - first))[part]
            for first, second in zip(subspaces, footprints, strict=True)
        ]
        volume = best_share([each.judge[part] for each in splits], series, volumes, doubt=1)
        return replace(self, footprints=share, volume=_rounded(volume, *_VOLUME_SHARES))

    def denoise(
        self, planes: NDArray, options: MethodOptions, n_jobs: int | None, progress: Progress | None
    ) -> NDArray:
        """The estimate of the methods for series alone."""
        levelled, undo = _levelled(self._as_series(planes), self.are_counts)
        planes, stages = (
            self._from_series(levelled),
            split_progress(progress, [1 - self.footprints, self.footprints]),
        )
        method = denoise_by_footprints if self.footprints == 1 else denoise_in_subspace
        estimate = self._by(method, planes, options, n_jobs, stages[self.footprints == 1])
        if 0 < self.footprints < 1:
            estimate += self.footprints * (
                self._by(denoise_by_footprints, planes, options, n_jobs, stages[1]) - estimate
            )
        return np.ascontiguousarray(self._from_series(undo(self._as_series(estimate))))

    def halo(self, space: Shape) -> NDArray:
        """How far the methods for series look along each axis."""
        reach = [
            side // 2 + 1
            for side in fit_patch(tuple(n for axis, n in enumerate(space) if axis != self.axis), WINDOW_SIZE)
        ]
        return np.array(reach if self.axis is None else [*reach[: self.axis], MARGIN, *reach[self.axis :]])

    def _by(
        self,
        method: Callable[..., NDArray],
        planes: NDArray,
        options: MethodOptions,
        n_jobs: int | None,
        progress: Progress | None,
    ) -> NDArray:
        spacing = options.spacing and tuple(
            step for at, step in enumerate(options.spacing) if at != self.axis
        )
        options = replace(options, spacing=spacing, patch=None)
        return self._from_series(
            method(np.ascontiguousarray(self._as_series(planes)), options, n_jobs, progress)
        )

    def _as_series(self, planes: NDArray) -> NDArray:
        return planes[None] if self.axis is None else np.moveaxis(planes, 1 + self.axis, 1)

    def _from_series(self, series: NDArray) -> NDArray:
        return series[0] if self.axis is None else np.moveaxis(series, 1, 1 + self.axis)


def _rounded(share: float, least: float, most: float) -> float:
    return 0.0 if share < least else 1.0 if share > most else round(share, 2)


def _levelled(series: NDArray, are_counts: bool) -> tuple[NDArray, Callable[[NDArray], NDArray]]:
    """The series with noise of variance 1, and the way back. Stabilising leaves very few photons less."""
    if not are_counts:
        return series, lambda estimate: estimate
    steps = np.diff(series[:, :: series.shape[1] // 256 + 1], axis=1)
    variances = blur(
        np.einsum("ct...,ct...->c...", steps, steps) / (2 * steps.shape[1]), [2.0] * (series.ndim - 2)
    )
    sigmas = np.sqrt((1.1 * variances).clip(0.02, 1))[:, None]
    centres = blur(series.mean(axis=1), [2.0] * (series.ndim - 2))[:, None] * (1 - sigmas)
    return (series - centres) / sigmas, lambda estimate: estimate * sigmas + centres
