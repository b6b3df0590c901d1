"""What is known about the noise in an array."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..validation import check_integer, check_number
from .curve import SpeckleKind, VarianceCurve, speckle_variance
from .sigma_map import SigmaMap


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """A description of noise: estimated by `estimate_noise`, or given by hand.

    ``NoiseModel(15)`` is white Gaussian noise; `poisson`, `speckle` and `correlated` build other kinds.
    ``str(model)`` is a sentence, and `cosparse.save` stores it.

    Attributes
    ----------
    sigma
        The overall standard deviation, in the data's units. With `curves` it is only a summary.
    curves
        How the variance depends on the level, and the clipping limits: one `VarianceCurve` for each channel,
        or one for all. The real and imaginary parts of complex data are separate channels.
    mixing
        A matrix with rows of unit length that makes the channels' noise from independent components:
        ``mixing @ mixing.T`` is the correlation between channels. None if they are independent.
    spectrum
        The power spectrum of each component, or one for all, with shape (components, *frequencies).
        Frequencies are in the order of `numpy.fft.fftn`, on a grid of any size. Along leading axes that it
        lacks, or if it is None, the noise is white.
    rician
        Whether the data is the magnitude of a complex signal, with noise as above in each part.
    processed
        Whether a camera has processed the picture, so that the noise is stronger near detail than the rest
        of the model says. Denoising then allows a margin.
    enlargement
        If the data was enlarged by repeating samples, the factor along each spatial axis. The rest of the
        model then describes the distinct samples, each of which is denoised once.
    sigma_map
        How σ varies with position, as a `SigmaMap` of factors whose median is 1; None if it does not.
    mosaic
        If the last two axes hold a colour filter mosaic, the side of its cell. Each site of the cell then
        keeps its local mean.
    """

    sigma: float
    curves: tuple[VarianceCurve, ...] = ()
    mixing: NDArray | None = None
    spectrum: NDArray | None = None
    rician: bool = False
    processed: bool = False
    enlargement: tuple[float, ...] | None = None
    sigma_map: SigmaMap | None = None
    mosaic: int | None = None

    def __post_init__(self) -> None:
        def put(name: str, value: object) -> None:
            object.__setattr__(self, name, value)

        put("sigma", check_number("sigma", self.sigma, 0))
        put("curves", tuple(self.curves) or (VarianceCurve.constant(self.sigma),))
        if not all(isinstance(curve, VarianceCurve) for curve in self.curves):
            raise TypeError(f"curves must be a sequence of VarianceCurve; got {self.curves!r}")
        if self.rician and any(len(curve.levels) > 1 for curve in self.curves):
            raise ValueError("the curves of Rician noise must be constants")
        if self.enlargement is not None:
            put("enlargement", tuple(check_number("enlargement", factor, 1) for factor in self.enlargement))
        if not isinstance(self.sigma_map, SigmaMap | None):
            raise TypeError(f"sigma_map must be a SigmaMap or None; got {type(self.sigma_map).__name__}")
        if self.mosaic is not None:
            put("mosaic", check_integer("mosaic", self.mosaic, 2, 6))
        if self.mixing is not None:
            put("mixing", mixing := np.array(self.mixing, float))
            if mixing.ndim != 2 or not 0 < mixing.shape[1] <= len(mixing) or not np.isfinite(mixing).all():
                raise ValueError("mixing must be a finite matrix with no more columns than rows")
        if self.spectrum is not None:
            spectrum = np.asarray(self.spectrum, float)
            if spectrum.ndim < 2 or not spectrum.size or not (np.isfinite(spectrum) & (spectrum >= 0)).all():
                raise ValueError(
                    "spectrum must be finite and at least 0, with shape (components, *frequencies)"
                )
            means = spectrum.mean(axis=tuple(range(1, spectrum.ndim)), keepdims=True)
            if not means.all():
                raise ValueError("each spectrum must have some power")
            put("spectrum", spectrum if np.allclose(means, 1, rtol=1e-9, atol=0) else spectrum / means)

    @classmethod
    def poisson(cls, gain: float = 1.0, *, offset: float = 0.0, read_sigma: float = 0.0) -> "NoiseModel":
        """The noise of ``gain · Poisson(photons) + offset + read_sigma · Normal()``.

        Its `sigma` is that of a single photon with the read noise.
        """
        if check_number("gain", gain, 0) == 0:
            raise ValueError("gain must be greater than 0")
        dark = check_number("read_sigma", read_sigma, 0) ** 2
        offset = check_number("offset", offset, -math.inf)
        span = 100 * gain + abs(offset)
        curve = VarianceCurve((offset, offset + span), (dark, dark + gain * span))
        return cls(math.sqrt(dark + gain**2), (curve,))

    @classmethod
    def speckle(cls, looks: float = 1.0, *, amplitude: bool = False) -> "NoiseModel":
        """Speckle in an intensity that is the mean of so many `looks`, or in the `amplitude`, its root.

        Its `sigma` is that at a level of 1. Denoising keeps the mean of the intensity or amplitude.
        """
        kind: SpeckleKind = "amplitude" if amplitude else "intensity"
        variance = float(speckle_variance(check_number("looks", looks, 0.1, 1e5), kind))
        return cls(math.sqrt(variance), (VarianceCurve((0.0, 1.0), (0.0, variance), speckle=kind),))

    @classmethod
    def correlated(cls, kernel: ArrayLike, sigma: float | None = None) -> "NoiseModel":
        """White noise of variance 1 convolved with `kernel`, and rescaled to `sigma` if that is given."""
        taps = np.asarray(kernel, float)
        if taps.ndim == 0 or not np.isfinite(taps).all() or not taps.any():
            raise ValueError("kernel must be an array of finite numbers that are not all 0")
        grid = [max(64 if taps.ndim <= 2 else 16, 2 * side) for side in taps.shape]
        spectrum = np.abs(np.fft.fftn(taps, grid, range(taps.ndim))) ** 2
        return cls(float(np.linalg.norm(taps)) if sigma is None else sigma, spectrum=spectrum[None])

    @property
    def axis_count(self) -> int:
        """The spatial axes that data must have at least, or 0 if the model fits any."""
        spectral = 0 if self.spectrum is None else self.spectrum.ndim - 1
        return max(spectral, len(self.enlargement or ()), len(self.sigma_map.extent) if self.sigma_map else 0)

    def for_extent(self, extent: tuple[int, ...]) -> "NoiseModel":
        """This model for data of a shape in space. A map for another shape gives way to a σ that is safe."""
        if self.sigma_map is None or self.sigma_map.suits(extent):
            return self
        share = min(1.0, 2 * self.sigma_map.factors.min() ** 2)  # Harm begins at twice the true variance.
        curves = tuple(curve.scaled(share) for curve in self.curves)
        return replace(self, sigma=self.sigma * share**0.5, curves=curves, sigma_map=None)

    def channel_curves(self, channels: int) -> tuple[VarianceCurve, ...]:
        """One curve for each of so many channels, after checking that the model fits them."""
        components = channels if self.mixing is None else self.mixing.shape[1]
        counts: list[tuple[int, tuple[int, ...]]] = [(len(self.curves), (1, channels))]
        counts += [] if self.mixing is None else [(len(self.mixing), (channels,))]
        counts += [] if self.spectrum is None else [(len(self.spectrum), (1, components))]
        for count, allowed in counts:
            if count not in allowed:
                raise ValueError(f"noise describes {count} channels, but the data has {channels}")
        return self.curves * (channels // len(self.curves))

    def plane_spectra(self, components: int, axes: int) -> list[NDArray]:
        """One spectrum for each of so many components with so many axes; none if the noise is white."""
        if self.spectrum is None:
            return []
        if self.spectrum.ndim - 1 > axes:
            raise ValueError(
                f"noise has a spectrum over {self.spectrum.ndim - 1} axes, but the data has {axes}"
            )
        shape = (1,) * (axes + 1 - self.spectrum.ndim) + self.spectrum.shape[1:]
        return [self.spectrum[index % len(self.spectrum)].reshape(shape) for index in range(components)]

    @property
    def neighbour_correlation(self) -> tuple[float, ...]:
        """The correlation between neighbours along each spatial axis; empty if the noise is white."""
        if self.spectrum is None:
            return ()
        shares = None if self.mixing is None or len(self.spectrum) == 1 else (self.mixing**2).sum(axis=0)
        covariance = np.fft.ifftn(np.average(self.spectrum, axis=0, weights=shares)).real
        steps = np.eye(covariance.ndim, dtype=int) * (np.array(covariance.shape) > 1)
        return tuple(float(covariance[tuple(step)]) if step.any() else 0.0 for step in steps)

    def __str__(self) -> str:
        noisy = [curve for curve in self.curves if not curve.is_silent]
        if not noisy:
            return "No noise."
        bends = max(len(curve.levels) for curve in noisy)
        kind = (
            "Rician"
            if self.rician
            else ["Gaussian", "Poisson–Gaussian", "level-dependent"][min(bends, 3) - 1]
        )
        speckle = all(curve.speckle for curve in noisy) and noisy[0].speckle
        name = f"speckle in an {speckle}" if speckle else f"{kind} noise"
        parts = [f"{'White' if self.spectrum is None else 'Correlated'} {name} with σ = {self.sigma:.3g}"]
        if speckle:
            parts.append(f"an equivalent number of looks of {_listed([c.looks for c in noisy], '.2g')}")
        elif bends == 2:
            parts.append(f"a gain of {_listed([curve.gain for curve in noisy if not curve.speckle])}")
        elif bends > 2 or len(noisy) > 1:
            low, high = (f"{math.sqrt(end(end(c.variances) for c in noisy)):.3g}" for end in (min, max))
            parts += [f"ranging from {low} to {high}"] * (low != high)
        if self.sigma_map:
            factors = self.sigma_map.factors
            parts.append(f"varying with position from {factors.min():.2g} to {factors.max():.2g} times that")
        if self.spectrum is not None:
            parts.append(f"a correlation of {_listed(self.neighbour_correlation, '.2f')} between neighbours")
        if self.mixing is not None and len(self.mixing) > 1:
            between = (self.mixing @ self.mixing.T)[np.triu_indices(len(self.mixing), 1)]
            strongest = between[np.argmax(np.abs(between))]
            parts += [f"a correlation of up to {strongest:.2f} between channels"] * bool(
                abs(strongest) > 0.05
            )
        if limits := sorted({end for c in noisy for end in (c.low, c.high) if math.isfinite(end)}):
            parts.append(f"clipped at {_listed(limits, '.6g')}")
        if self.enlargement:
            parts.append(f"in data enlarged {_listed(self.enlargement, '.2g')} times")
        if self.mosaic:
            parts.append(f"in a mosaic of {self.mosaic}×{self.mosaic} colour sites")
        return ", ".join(parts) + "."


def _listed(values: "list[float] | tuple[float, ...]", style: str = ".3g") -> str:
    texts = [format(value, style) for value in values]
    if len(texts) > 4:
        return f"{min(values):{style}} to {max(values):{style}}"
    return texts[0] if len(set(texts)) == 1 else " / ".join(texts)
