"""A σ for each slice of a series: measured first, then divided out while the rest is estimated."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape
from ..noise.curve import VarianceCurve
from ..noise.model import NoiseModel
from ..noise.scaling import typical_value
from ..noise.sigma_map import SigmaMap
from ..noise.slices import slice_factors
from .excerpts import Excerpt, along_series, draw_excerpts
from .options import Options
from .source import Source

#: A longer series gets no σ for each slice.
MOST_SLICES = 4096
_PROBES = 6


@dataclass(frozen=True)
class SliceNoise:
    """Noise that does not follow the level, with a factor on its σ for each slice along an axis of space."""

    axis: int
    factors: NDArray

    def levelled(self, options: Options, excerpts: list[Excerpt], stack: NDArray) -> NDArray:
        """The stack of these excerpts, with noise that is alike in every slice."""
        if not np.ptp(self.factors):
            return stack
        stack, starts = stack.copy(), [options.corner(each.region)[self.axis] for each in excerpts]
        factors = self.factors[np.add.outer(starts, range(stack.shape[2 + self.axis]))].astype(stack.dtype)
        for planes in stack:
            slices = np.moveaxis(planes, (0, 1 + self.axis), (-2, -1))
            slices[(slices == slices[..., :1]).all(axis=-1)] = np.nan  # Padding would no longer be constant.
            with np.errstate(over="ignore"):
                slices[...] = (slices - typical_value(planes)) / factors
        return stack

    def applied_to(self, model: NoiseModel, extent: Shape) -> NoiseModel:
        """A model of the levelled stack as one of the data."""
        if not (np.ptp(self.factors) and model.sigma):
            return model
        curves = tuple(VarianceCurve((0.0,), curve.variances[:1]) for curve in model.curves)
        return replace(
            model,
            curves=curves,
            sigma_map=SigmaMap.of_slices(self.factors, self.axis, extent, model.sigma_map),
        )


def slice_noise(
    options: Options, source: Source, item: tuple[int, ...] | None, excerpts: list[Excerpt]
) -> SliceNoise | None:
    """None if the slices tell nothing. The whole series is read only if the excerpts suggest that they do."""
    axis = options.layout.series
    if axis is None or options.noise != "auto" or options.extent[axis] > MOST_SLICES:
        return None

    def factors_in(some: list[Excerpt]) -> NDArray | None:
        return slice_factors(np.moveaxis(np.concatenate([each.planes for each in some]), 1 + axis, 1))

    if excerpts[0].planes.shape[1 + axis] < options.extent[axis]:
        probes = [factors_in([each]) is not None for each in excerpts[:_PROBES]]
        if np.mean(probes) < 0.25:
            return None
        excerpts = draw_excerpts(
            options, source, item, 2**22, 24, along_series(options.layout, MOST_SLICES, 256)
        )
    return None if (factors := factors_in(excerpts)) is None else SliceNoise(axis, factors)
