"""Small patches of every channel: what the level of noise is measured on."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arrays.layout import mix_planes
from .floor import Bands, principal_components
from .points import Detail
from .sampling import Sample, Windows

#: Up to this many channels may be colours, which can share their noise.
FEW_CHANNELS = 4
#: Large patches predict better, and small ones fit between the strokes of print.
LARGE, SMALL = 64, 16
PATCH_COUNT = 8000


@dataclass(frozen=True)
class Patches:
    """Patches of every channel, and their principal components."""

    sample: Sample
    windows: Windows
    coefficients: NDArray

    @classmethod
    def of(cls, sample: Sample, size: int = LARGE, count: int = PATCH_COUNT) -> "Patches | None":
        """Smaller than `size` if the data is small or full of gaps. None if a channel has no usable patch."""
        count = min(max(500, count // math.isqrt(len(sample.stack))), max(2000, sample.size // 4))
        windows = sample.windows(max(2, min(size, sample.size // 4)), count, follows_data=True)
        usable = windows.usable.mean(axis=1).min()
        smaller = cls.of(sample, size // 2, count) if usable < 0.3 and size > 2 else None
        has_gaps = smaller and smaller.windows.usable.mean() > 1.6 * usable
        if has_gaps or usable < 0.02 or math.prod(windows.shape) < 2:
            return smaller
        return cls(sample, windows, principal_components(windows))

    @property
    def usable_samples(self) -> float:
        """About how many of a channel's samples are clear of gaps and padding."""
        return self.sample.size * float(self.windows.usable.mean())

    @functools.cached_property
    def details(self) -> list[Detail]:
        """What the variances of white noise are fitted to, for each channel."""
        coefficients, usable = self.coefficients, self.windows.usable.all(axis=0)
        rows = coefficients[:, np.flatnonzero(usable)[::2]]
        if len(rows) > FEW_CHANNELS and rows[0].size * self.windows.independence > 20 * len(rows):
            # Many channels are repeats of one scene, so each is measured on what the others cannot predict.
            rows = (rows / np.sqrt(np.einsum("cij,cij->i", rows, rows))[:, None]).reshape(len(rows), -1)
            precision = precision_of(rows)
            unshared = mix_planes(precision / np.diag(precision)[:, None], coefficients)
            unshared[:, ~usable] = coefficients[:, ~usable]
            return self.details_of(unshared)
        return self.details_of(coefficients)

    @functools.cached_property
    def is_spread(self) -> NDArray:
        """Whether each patch has neither spikes nor only two values, or is mostly scene in any case."""
        rows, size = self.windows.deviations, math.prod(self.windows.shape)
        weak = self.coefficients[..., -max(1, size // 4) :]
        energy, floor = (np.einsum("cij,cij->ci", each, each) / each.shape[2] for each in (rows, weak))
        rows = rows / (np.sqrt(energy)[..., None] + 1e-30)
        squares = rows * rows
        skewness, kurtosis = (np.einsum("cij,cij->ci", squares, each) / size for each in (rows, squares))
        # The number of samples that hold the energy is size / kurtosis. Two values give 1 below, noise 3.
        is_even = (size > kurtosis * (1 + 0.4 * size**0.5)) & (kurtosis - skewness**2 > 1.6)
        return is_even | (floor < 0.1 * energy) | (size < SMALL)

    def details_of(self, coefficients: NDArray) -> list[Detail]:
        """The same, from other coefficients of these patches."""
        windows, found = self.windows, []
        for channel, usable in enumerate(windows.usable):
            bands = Bands.of(coefficients[channel], windows.independence)
            found.append(
                Detail(
                    bands._replace(power=bands.power[:, usable]),
                    windows.levels[channel, usable],
                    windows.places[usable],
                    self.is_spread[channel, usable],
                    self.sample.covariance[channel, channel],
                    self.sample.limits[channel],
                    -self.sample.centres[channel] / self.sample.units[channel],
                )
            )
        return found


def precision_of(rows: NDArray) -> NDArray:
    """The inverse of the rows' products. Its diagonal tells how well the other rows predict each."""
    products = rows.astype(np.float64) @ rows.T
    return np.linalg.inv(products + 1e-6 * np.diag(np.diag(products) + 1e-30))
