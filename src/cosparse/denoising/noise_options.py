"""The options `sigma` and `noise`, checked against the data, and the model that they give for each item."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..layout import Layout
from ..noise.curve import VarianceCurve
from ..noise.estimation import KINDS, NoiseKind, check_kind, fit_noise
from ..noise.model import NoiseModel
from ..validation import check_number
from .pipeline import Standardised, standardise
from .repeats import without_repeats
from .scaling import typical_value

# A given σ this many times the estimate, or the reverse, is probably in other units.
_IMPLAUSIBLE = 8
_FEWEST_TO_JUDGE = 256


@dataclass(frozen=True)
class NoiseOptions:
    """What the user said about the noise. `sigma` is None, or broadcast to the data's shape."""

    sigma: NDArray | None
    noise: NoiseKind | NoiseModel
    layout: Layout
    is_complex: bool

    @classmethod
    def of(cls, sigma: Any, noise: Any, layout: Layout, dtype: np.dtype) -> "NoiseOptions":
        """Check the options of `denoise` that have these names."""
        if not isinstance(noise, NoiseModel) and not (isinstance(noise, str) and noise in KINDS):
            raise ValueError(
                f"noise must be a NoiseModel or one of {', '.join(map(repr, KINDS))}; got {noise!r}"
            )
        check_kind(noise, dtype)
        if sigma is not None:
            if noise not in ("auto", "gaussian", "rician"):
                raise ValueError(
                    "sigma goes only with noise='auto', 'gaussian' or 'rician'; for known photon noise,"
                    " pass noise=NoiseModel.poisson(gain, offset=..., read_sigma=...) alone"
                )
            sigma = _broadcast_sigma(sigma, layout)
        return cls(sigma, noise, layout, dtype.kind == "c")

    def standardise(self, planes: NDArray, item: tuple[int, ...], n_jobs: int | None) -> Standardised | None:
        """Prepare the planes of one item, estimating whatever was not given."""
        if isinstance(self.noise, NoiseModel):
            return standardise(planes, _sparing_clean_channels(self.noise, planes), n_jobs=n_jobs)
        sigmas = None if self.sigma is None else self._item_sigmas(self.sigma, item)
        places = None
        if sigmas is None or sigmas[0].size == 1:
            planes, places = without_repeats(planes) or (planes, None)
        if sigmas is None:
            result = standardise(planes, fit_noise([planes], self.noise, self.is_complex), n_jobs=n_jobs)
        else:
            result = self._with_sigmas(planes, sigmas, n_jobs)
        return result and replace(result, places=places)

    def _item_sigmas(self, sigma: NDArray, item: tuple[int, ...]) -> NDArray:
        """A map for each plane, or one number for each if that says the same."""
        maps = self.layout.view(sigma, item)
        firsts = maps[:, *[slice(1)] * (maps.ndim - 1)]
        is_uniform = not any(maps.strides[1:]) or (maps == firsts).all()
        return (firsts if is_uniform else maps).repeat(1 + self.is_complex, axis=0)

    def _with_sigmas(self, planes: NDArray, sigmas: NDArray, n_jobs: int | None) -> Standardised | None:
        found = fit_noise([planes], "rician" if self.noise == "rician" else "gaussian", is_rough=True)
        typical = [
            0.0 if curve.is_silent or not each.any() else typical_value(each[each > 0])
            for each, curve in zip(sigmas, found.curves, strict=True)
        ]
        if not any(typical):
            return None
        overall = float(np.sqrt(np.mean([sigma**2 for sigma in typical if sigma])))
        if not 1 / _IMPLAUSIBLE < overall / found.sigma < _IMPLAUSIBLE and planes[0].size >= _FEWEST_TO_JUDGE:
            warnings.warn(
                f"sigma is {overall:.3g}, but the noise in the data has an estimated sigma of"
                f" {found.sigma:.3g}. Give sigma in the data's units, or leave it out.",
                stacklevel=6,
            )
        model = NoiseModel(overall, tuple(map(VarianceCurve.constant, typical)), rician=found.rician)
        return standardise(planes, model, sigmas=sigmas if sigmas[0].size > 1 else None, n_jobs=n_jobs)


def _broadcast_sigma(sigma: Any, layout: Layout) -> NDArray:
    if isinstance(sigma, NoiseModel):
        raise TypeError("sigma must be a number or a map; pass a NoiseModel as noise")
    if np.ndim(sigma) == 0:
        number = sigma.item() if isinstance(sigma, np.ndarray) else sigma
        return np.broadcast_to(check_number("sigma", number, 0), layout.shape)
    values = np.asarray(sigma)
    if values.dtype.kind not in "iuf":
        raise TypeError(f"sigma must be a number or an array of real numbers; got dtype {values.dtype}")
    if (values < 0).any() or np.isinf(values).any():
        raise ValueError("sigma must be finite and at least 0, or NaN where samples are to be left alone")
    axis = layout.channel_axis
    if axis is not None and values.shape == layout.shape[:axis] + layout.shape[axis + 1 :]:
        values = np.expand_dims(values, axis)
    elif axis is not None and values.shape == (layout.shape[axis],):
        values = values.reshape(-1, *(1,) * (len(layout.shape) - 1 - axis))
    try:
        return np.broadcast_to(np.nan_to_num(values.astype(np.float64)), layout.shape)
    except ValueError:
        raise ValueError(
            f"sigma must be a number, or a map that broadcasts to the data's shape {layout.shape};"
            f" got shape {values.shape}"
        ) from None


def _sparing_clean_channels(model: NoiseModel, planes: NDArray) -> NoiseModel:
    """One curve for all channels does not mean that a channel such as alpha has noise."""
    if len(model.curves) == len(planes) or model.mixing is not None:
        return model
    curves = zip(
        model.channel_curves(len(planes)), fit_noise([planes], "gaussian", is_rough=True).curves, strict=True
    )
    spared = tuple(found if found.is_silent else curve for curve, found in curves)
    return replace(model, curves=spared)
