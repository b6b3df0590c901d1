"""One channel of an observation as light above a background, and Richardson–Lucy's two uses on it.

On the denoised data it is stopped early. For a field of sources it runs to the end on the noisy data, with
the scene held to points that are blurred by a Gaussian: Snyder and Miller's sieve.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from ..kernels.blur import blur
from .background import background_of, least_offset
from .lucy import Lucy
from .observation import Observation
from .psf import core_radii

# In units of the noise: the limits of the pedestal, and the least light that a sample starts with.
_PEDESTALS, _LEAST_LIGHT = (0.01, 10.0), 0.01
# The noisy data's share of the denoised, since a denoiser flattens peaks.
_GIVEN_BACK = 0.08
# In widths of a sieve's Gaussian.
_REACH = 3
# In σ of the background: light near which a sample counts half as part of a source.
_FAINTEST = 0.4


class Light:
    """For copies of a channel's noisy plane, each with its denoised one. They share one background.

    Attributes
    ----------
    smooth, noise
        In units of the noise: the denoised light of the sources, and what the denoiser took from them.
    faint
        The rest of the denoised light. It is not sharpened, or the sky would break up into points.
    """

    def __init__(self, observation: Observation, channel: int, noisy: NDArray, denoised: NDArray) -> None:
        recording = observation.recording
        self.observation, self.psf, self.seen = (
            observation,
            recording.psfs[channel],
            observation.seen[channel],
        )
        self.unit = float(recording.units[channel])
        curve = recording.noise.channel_curves(len(recording.psfs))[channel]
        if recording.backgrounds is None:
            plane = denoised.mean(axis=0)
            least = max(float(recording.least[channel]), least_offset(plane, curve))
            self.background = background_of(plane, self.seen, self.psf, curve, observation.circular).clip(
                least
            )
        else:
            self.background = recording.backgrounds[channel]
        dark = float(curve(np.mean(self.background)))
        self.pedestal = float(
            np.clip(dark / curve.gain / self.unit if curve.gain > 0 else np.inf, *_PEDESTALS)
        )
        smooth, rough = (
            ((each - self.background) / self.unit).astype(observation.dtype, copy=False)
            for each in (denoised, noisy)
        )
        share = _source_share(smooth, math.sqrt(dark) / self.unit, core_radii(self.psf[None]))
        self.smooth, self.noise = share * smooth.clip(0), share * (rough - smooth)
        self.faint = smooth - self.smooth

    def lucy(self, sieve: float | None) -> Lucy:
        """The iteration with a sieve of this width, or else on the denoised data."""
        target = self.smooth + (_GIVEN_BACK if sieve is None else 1) * self.noise
        margins = [(round(_REACH * width),) * 2 for width in self._widths(sieve or 0)]
        convolution = self.observation.convolution(self._sieved(np.pad(self.psf, margins), sieve)[None])
        return Lucy(convolution, target, self.smooth.clip(_LEAST_LIGHT), self.seen, self.pedestal)

    def misfit(self, lucy: Lucy) -> float:
        """The mean squared error with which an iteration predicts the first copy's denoised plane."""
        residual = self.seen * (lucy.predicted[0] - self.smooth[0])
        return float(np.vdot(residual, residual)) / residual.size

    def estimate(self, lucy: Lucy, sieve: float | None) -> NDArray:
        """The scene of the first copy, as that iteration has it."""
        return self.in_data_units(lucy.convolution.cropped(self._sieved(lucy.light[0], sieve)[None]))[0]

    def in_data_units(self, light: NDArray) -> NDArray:
        """For each copy, the scene with this light from its sources, or their blurred image."""
        return self.background + self.unit * (light + self.faint).astype(self.background.dtype, copy=False)

    def _widths(self, sieve: float) -> list[float]:
        return [sieve * (side > 1) for side in self.psf.shape]

    def _sieved(self, plane: NDArray, sieve: float | None) -> NDArray:
        return gaussian_filter(plane, self._widths(sieve), mode="wrap", truncate=_REACH) if sieve else plane


def _source_share(light: NDArray, sigma: float, radii: Sequence[int]) -> NDArray:
    """Near 1 on sources and their wings, and near 0 where the light is lost in the background's noise."""
    nearby = blur(light, [0.7 * radius for radius in radii]) / max(_FAINTEST * sigma, 1e-6)
    return 1 - 1 / (1 + np.square(np.square(nearby.clip(0, 100))))
