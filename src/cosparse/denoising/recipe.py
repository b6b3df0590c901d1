"""The options that say what is learned and how, checked against the data's layout."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..layout import Layout
from ..operators import check_patch_shape
from ..parallel import Progress
from ..patches import Shape
from ..validation import check_choice, check_number, random_generator
from . import grouped
from .method import Field, Model
from .schedules import SCHEDULES

METHODS = ("grouped", "transform-ksvd", "subset-pursuit", "analysis-ksvd", "finite-difference")
MAX_PATCH_SIZE = 1024


@dataclass(frozen=True)
class Recipe:
    """A method with its options. `spacing` and `patch` have an entry for each axis of a plane."""

    method: Any
    quality: str
    spacing: tuple[float, ...] | None
    patch: Shape | None
    seed: int

    @classmethod
    def of(
        cls, layout: Layout, method: Any, quality: str, spacing: Any, patch_shape: Any, random_state: Any
    ) -> "Recipe":
        """Check the options of `denoise` that have these names."""
        if isinstance(method, str):
            check_choice("method", method, METHODS)
        elif not hasattr(method, "fit") and np.ndim(method) != 2:
            raise TypeError(f"method must be one of {METHODS}, a learner or a 2-D operator; got {method!r}")
        check_choice("quality", quality, SCHEDULES)
        seed = int(random_generator(random_state).integers(2**63))
        return cls(method, quality, _plane_spacing(spacing, layout), _plane_patch(patch_shape, layout), seed)

    @property
    def is_grouped(self) -> bool:
        """Whether the method is the default one, not a single operator."""
        return isinstance(self.method, str) and self.method == "grouped"

    def learn(
        self, fields: Iterable[Field], sigma: float, n_jobs: int | None, progress: Progress | None
    ) -> Model:
        """Learn from fields whose noise was `sigma` in the data's units."""
        shared: dict[str, Any] = {
            "patch": self.patch,
            "spacing": self.spacing,
            "rng": np.random.default_rng(self.seed),
            "n_jobs": n_jobs,
        }
        if self.is_grouped:
            model = grouped.learn(fields, self.quality, **shared)
            if progress:
                progress(1.0)
            return model
        from . import pursuit_method  # It imports scikit-learn, which is slow to load.

        return pursuit_method.learn(self.method, fields, sigma, **shared, progress=progress)


def _plane_spacing(spacing: Any, layout: Layout) -> tuple[float, ...] | None:
    if spacing is None:
        return None
    if np.shape(spacing) != (len(layout.shape),):
        raise ValueError(
            f"spacing must have a number for each of the {len(layout.shape)} axes; got {spacing!r}"
        )
    steps = tuple(check_number("spacing", spacing[axis], 0) for axis in layout.spatial_axes)
    if not all(steps):
        raise ValueError(f"spacing must be positive; got {spacing!r}")
    return steps


def _plane_patch(patch_shape: Any, layout: Layout) -> Shape | None:
    if patch_shape is None:
        return None
    axes = layout.denoised_axes
    sides = check_patch_shape(patch_shape) * (1 if np.iterable(patch_shape) else len(axes))
    if len(sides) != len(axes):
        raise ValueError(
            f"patch_shape must have a side for each of the {len(axes)} spatial axes; got {sides}"
        )
    patch = tuple(min(sides[axes.index(axis)], layout.shape[axis]) for axis in layout.spatial_axes)
    if math.prod(patch) > MAX_PATCH_SIZE:
        raise ValueError(f"patch_shape must hold at most {MAX_PATCH_SIZE} samples; got {sides}")
    return patch
