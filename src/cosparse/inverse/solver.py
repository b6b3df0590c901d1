"""One solver for every forward model: alternate a data step with denoising at a falling level τ.

    z = argmin ‖A z − y‖² / σ² + ρ ‖z − v‖² / τ²
    x = the prior's estimate of z, as if z had noise τ
    v = x + momentum (x − the previous x)

τ falls geometrically from the size of the first estimate's detail to the noise that the data step lets in.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import fft

from ..denoising.recipe import Recipe
from ..layout import Layout, join_complex, split_complex
from ..parallel import Progress, serial_blas, split_progress, worker_count
from ..validation import check_callback, check_jobs
from .measurement import Measurement
from .prior import EFFORT, GroupedPrior, OperatorPrior

_RHO, _MOMENTUM = 0.65, 0.7
_LAST_LEVEL = 1.1
# How far the level falls at most: without noise, and with noise too faint to stop it.
_CLEAN_FALL, _NOISY_FALL = 30, 300
_LEAST_WEIGHT = 1e-8
_FEWEST_FOR_A_PRIOR = 48


@dataclass(frozen=True)
class Solver:
    """The options that every restoration shares, for an unknown array with the given layout."""

    layout: Layout
    recipe: Recipe
    n_jobs: int | None
    progress: Progress | None

    @classmethod
    def of(
        cls,
        layout: Layout,
        method: Any,
        quality: str,
        patch_shape: Any,
        n_jobs: int | None,
        random_state: Any,
        progress: Progress | None,
    ) -> "Solver":
        """Check the options of `denoise` that have these names."""
        check_jobs(n_jobs)
        check_callback("progress", progress)
        return cls(
            layout, Recipe.of(layout, method, quality, None, patch_shape, random_state), n_jobs, progress
        )

    def run(self, measure: Callable[[tuple[int, ...]], Measurement], dtype: DTypeLike) -> NDArray:
        """Restore each item from ``measure(item)``, into one array."""
        out = np.empty(self.layout.shape, dtype)
        stages = split_progress(self.progress, [1] * self.layout.item_count)
        with serial_blas(), fft.set_workers(worker_count(self.n_jobs)):
            for item, stage in zip(self.layout.items(), stages, strict=True):
                measurement = measure(item)
                self.layout.view(out, item)[...] = measurement.result(self._restore(measurement, stage))
        return out

    def _restore(self, measurement: Measurement, progress: Progress | None) -> NDArray:
        x = near = measurement.first_estimate()
        axes, is_complex = tuple(range(1, x.ndim)), np.iscomplexobj(x)
        centre, detail = x.mean(axis=axes, keepdims=True), _detail(x)
        if measurement.is_complete or not detail.any() or x[0].size < _FEWEST_FOR_A_PRIOR:
            if progress:
                progress(1.0)
            return x
        detail[detail == 0] = detail.max()
        sigma = np.broadcast_to(np.reshape(measurement.sigma, (-1, *(1 for _ in axes))), detail.shape)
        noise = _LAST_LEVEL * sigma / measurement.gain
        last = np.maximum(noise, detail / np.where(sigma > 0, _NOISY_FALL, _CLEAN_FALL))
        levels = np.geomspace(np.maximum(detail, last), last, EFFORT[self.recipe.quality][0])
        prior = (
            GroupedPrior(self.recipe, is_complex, self.n_jobs)
            if self.recipe.is_grouped
            else OperatorPrior(self.recipe, self.n_jobs)
        )
        for step, level in enumerate(levels):
            weight = np.maximum(_RHO * (sigma / level) ** 2, _LEAST_WEIGHT * measurement.gain**2)
            z = measurement.fit(near, weight, near)
            planes, previous = (split_complex((each - centre) / level).astype(np.float32) for each in (z, x))
            cleaner = prior(planes, previous, float(level.mean()), step)
            estimate = (join_complex(cleaner) if is_complex else cleaner) * level + centre
            near = estimate + _MOMENTUM * (estimate - x)
            x = estimate
            if progress:
                progress((step + 1) / len(levels))
        # Where the level ended above the noise, the prior removed more than noise: the data puts it back.
        return x if (noise >= last).all() else np.where(noise >= last, x, measurement.fit(x, weight, x))


def _detail(x: NDArray) -> NDArray:
    """For each channel, the root mean square of its changes over a few samples, shaped to broadcast."""
    axes = tuple(range(1, x.ndim))
    power = np.zeros((len(x), *(1 for _ in axes)))
    for axis in axes:
        if lag := min(4, x.shape[axis] - 1):
            along = np.moveaxis(x, axis, -1)
            power += np.mean(np.abs(along[..., lag:] - along[..., :-lag]) ** 2, axis=axes, keepdims=True)
    return np.sqrt(power / (2 * len(axes)))
