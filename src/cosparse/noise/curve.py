"""How the variance of one channel's noise depends on its level."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class VarianceCurve:
    """The variance of one channel's noise as a function of the noise-free level.

    Attributes
    ----------
    levels, variances
        Points of the curve, by rising level. One point is a constant. Two are a line that continues both
        ways, as for photon noise. More are joined by lines, and the curve is constant beyond them.
    low, high
        The limits at which the noisy values were clipped.
    """

    levels: tuple[float, ...]
    variances: tuple[float, ...]
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        levels, variances = np.asarray(self.levels, float), np.asarray(self.variances, float)
        if levels.ndim != 1 or levels.shape != variances.shape or not levels.size:
            raise ValueError("levels and variances must be sequences of numbers with the same length")
        if not (np.isfinite(levels).all() and (np.diff(levels) > 0).all()):
            raise ValueError(f"levels must be finite and rising; got {self.levels}")
        if not (np.isfinite(variances).all() and (variances >= 0).all()):
            raise ValueError(f"variances must be finite and at least 0; got {self.variances}")
        if not self.low < self.high:
            raise ValueError(f"low must be less than high; got {self.low} and {self.high}")
        object.__setattr__(self, "levels", tuple(levels.tolist()))
        object.__setattr__(self, "variances", tuple(variances.tolist()))

    @classmethod
    def constant(cls, sigma: float) -> "VarianceCurve":
        """Noise with the same standard deviation at every level."""
        return cls((0.0,), (float(sigma) ** 2,))

    @property
    def gain(self) -> float:
        """The slope of a line, which is the step that one photon makes; 0 for other curves."""
        if len(self.levels) != 2:
            return 0.0
        return (self.variances[1] - self.variances[0]) / (self.levels[1] - self.levels[0])

    @property
    def is_clipped(self) -> bool:
        """Whether either limit is finite."""
        return math.isfinite(self.low) or math.isfinite(self.high)

    @property
    def is_silent(self) -> bool:
        """Whether the channel is free of noise."""
        return not any(self.variances)

    def __call__(self, level: ArrayLike) -> NDArray:
        """The variance at each level, before clipping."""
        if self.gain:
            return np.maximum(self.variances[0] + self.gain * (np.asarray(level, float) - self.levels[0]), 0)
        return np.interp(np.asarray(level, float), self.levels, self.variances)

    def scaled(self, factor: float) -> "VarianceCurve":
        """The curve with every variance multiplied by `factor`."""
        return replace(self, variances=tuple(factor * variance for variance in self.variances))
