"""The best Gaussian blur of noisy planes. Its widths tell the scale of what can be recovered."""

import numpy as np
from numpy.typing import NDArray

from ..learners.operators import dct_operator
from ..noise.periodogram import along_axes

_WIDTHS = np.append(0, 0.5 * 2 ** (np.arange(21) / 4))
# A window shows no blur that is wider than this share of its side, but a thin one may be blurred across.
_WIDEST, _ALWAYS_SHOWN = 1 / 6, 4
# In variances of a sample: what unequal widths must save, for each unit of variance among their logarithms.
_UNEVEN_COST = 120
# Lone samples that stand out by more than this many σ would pass for fine detail everywhere.
_SPIKE = 6


def best_widths(windows: NDArray, variance: float) -> tuple[float, ...]:
    """The blur with the least risk on windows (count, *sides) whose noise is white with this variance.

    A filter with the response H has the risk Σ (1 − H)² P + 2 H variance, up to a constant, for the noisy
    power P. Since H is a product over the axes, the sums for all widths are a few matrix products.
    """
    sides = windows.shape[1:]
    windows = _without_spikes(windows)
    centred = windows - windows.mean(axis=tuple(range(1, windows.ndim)), keepdims=True)
    cosines = [dct_operator(side).astype(windows.dtype) for side in sides]
    power = np.square(along_axes(centred, cosines), dtype=float).mean(axis=0)
    ladders = [
        _WIDTHS[: np.searchsorted(_WIDTHS, max(_WIDEST * side, min(side / 2, _ALWAYS_SHOWN)), "right")]
        for side in sides
    ]
    responses = [
        np.exp(-0.5 * np.outer(widths, np.pi * np.arange(side) / side) ** 2)
        for widths, side in zip(ladders, sides, strict=True)
    ]
    risks = along_axes(power, [each**2 for each in responses]) - 2 * along_axes(power - variance, responses)
    logarithms = np.stack(np.meshgrid(*[np.log(ladder + 0.5) for ladder in ladders], indexing="ij"))
    risks += _UNEVEN_COST * variance / len(windows) * logarithms.var(axis=0)
    best = np.unravel_index(risks.argmin(), risks.shape)
    return tuple(float(widths[at]) for widths, at in zip(ladders, best, strict=True))


def _without_spikes(windows: NDArray) -> NDArray:
    before, after, calmed = windows[..., :-2], windows[..., 2:], windows.copy()
    inside = calmed[..., 1:-1]
    inside.clip(np.minimum(before, after) - _SPIKE, np.maximum(before, after) + _SPIKE, out=inside)
    return calmed
