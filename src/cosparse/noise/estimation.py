"""Estimate a noise model from the noisy data alone, at a cost that does not grow with its size."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..excerpts import Reader, dask_reader, draw_excerpts
from ..labelled import is_labelled
from ..layout import BatchAxes, ChannelAxis, Layout
from ..parallel import serial_blas
from ..patches import fit_patch
from ..validation import check_choice, is_dask, numeric_array
from .curve import VarianceCurve
from .detail import Detail, measure_channels
from .levels import Form, fit_rician
from .model import NoiseModel
from .structure import fit_structure
from .white import floor_sigma

NoiseKind = Literal["auto", "gaussian", "poisson", "correlated", "rician"]
KINDS = ("auto", "gaussian", "poisson", "correlated", "rician")

_SAMPLES = 1 << 20
_REGION = 1 << 15
_MOST_ITEMS = 16


def estimate_noise(
    x: ArrayLike, *, noise: NoiseKind = "auto", channel_axis: ChannelAxis = "auto", batch_axes: BatchAxes = ()
) -> NoiseModel:
    """Find the simplest model of the noise in `x` that the data supports.

    Missing samples, padding, saturated regions and hot pixels are left out.

    Parameters
    ----------
    x
        A signal, image, volume or video.
    noise
        "auto" considers dependence on the level, clipping, and correlation in space and between channels.
        "gaussian" is white noise with one σ for each channel. "poisson" is like "auto", but the variance is
        a straight line in the level. "correlated" always fits a spectrum, as a dark frame needs. "rician" is
        for magnitude MRI, and is never guessed.
    channel_axis
        The axis of colours or other channels. "auto" means a last axis of length 2 to 4, on 3 or more axes.
    batch_axes
        Axes of separate items. They are taken to share one model.

    Returns
    -------
    NoiseModel
        It prints as a sentence, and can be passed to `denoise` as `noise`.

    Examples
    --------
    >>> counts = np.random.default_rng(0).poisson(np.linspace(1, 50, 200) * np.ones((200, 1)))
    >>> round(estimate_noise(2 * counts).curves[0].gain)
    2
    """
    check_choice("noise", noise, KINDS)
    if is_dask(lazy := getattr(x, "data", None) if is_labelled(x) else x):
        return estimate_from_excerpts(dask_reader(lazy), lazy, noise, channel_axis, batch_axes)
    array = numeric_array("x", x)
    check_kind(noise, array.dtype)
    layout = Layout.of(array.shape, channel_axis, batch_axes)
    items = list(layout.items())
    most = max(_MOST_ITEMS, _SAMPLES // math.prod(layout.space))
    return fit_noise(
        [layout.planes(array, item) for item in items[:: -(-len(items) // most)]],
        noise,
        array.dtype.kind == "c",
    )


def estimate_from_excerpts(
    read: Reader, like: Any, noise: NoiseKind, channel_axis: ChannelAxis, batch_axes: BatchAxes
) -> NoiseModel:
    """`estimate_noise` for data, with the shape and dtype of `like`, that is too large to read whole."""
    check_kind(noise, like.dtype)
    layout = Layout.of(like.shape, channel_axis, batch_axes)
    blocks = [each.planes(layout) for each in draw_excerpts(read, layout)]
    return fit_noise(blocks, noise, like.dtype.kind == "c")


def check_kind(noise: object, dtype: np.dtype) -> None:
    """Refuse the kinds of noise that complex data cannot have."""
    if dtype.kind == "c" and (noise in ("poisson", "rician") or getattr(noise, "rician", False)):
        raise ValueError("noise must be 'auto' or 'gaussian' for complex data: its parts have Gaussian noise")


def fit_noise(
    blocks: Sequence[NDArray], noise: NoiseKind = "auto", is_complex: bool = False, is_rough: bool = False
) -> NoiseModel:
    """One model for separate blocks of planes, such as samples from across a huge array.

    The noise in the parts of complex data is not let depend on their level. A rough fit, from few patches, is
    enough to check a model that was given.
    """
    stack = _sample_regions(blocks)
    with serial_blas():
        details = measure_channels(stack, is_rough)
        noisy = [channel for channel, detail in enumerate(details) if detail]
        if noise in ("gaussian", "rician") or not noisy:
            measure = fit_rician if noise == "rician" else floor_sigma
            curves = [VarianceCurve.constant(measure(detail) if detail else 0) for detail in details]
            return NoiseModel(_overall_sigma(curves, details), tuple(curves), rician=noise == "rician")
        form: Form = "constant" if is_complex else "line" if noise == "poisson" else "any"
        found = fit_structure(
            stack[noisy], [detail for detail in details if detail], form, noise != "correlated"
        )
    curves = [VarianceCurve.constant(0)] * len(stack)
    for channel, curve in zip(noisy, found.curves, strict=True):
        curves[channel] = curve
    mixing = None if found.mixing is None else np.eye(len(stack))[:, noisy] @ found.mixing
    sigma = _overall_sigma(curves, details)
    return NoiseModel(sigma, tuple(curves), mixing, found.spectrum, processed=found.processed)


def _sample_regions(blocks: Sequence[NDArray]) -> NDArray:
    """Regions of one shape from all over the blocks, as (channels, regions, *space)."""
    budget = max(_SAMPLES // math.isqrt(len(blocks[0])), _REGION)
    largest = max(blocks, key=np.size)
    if len(blocks) == 1 and largest[0].size <= budget:
        return largest[:, None]
    alike = [block for block in blocks if block.ndim == largest.ndim and 4 * block.size >= largest.size]
    space = tuple(np.min([block.shape[1:] for block in alike], axis=0).tolist())
    if sum(block[0].size for block in alike) > budget:
        space = fit_patch(space, _REGION)
    grids = [np.array(block.shape[1:]) // space for block in alike]
    ends = np.cumsum([grid.prod() for grid in grids])
    wanted = min(ends[-1], max(1, budget // math.prod(space)))
    regions = []
    for index in np.sort(np.random.default_rng(0).choice(ends[-1], wanted, replace=False)):
        block = int(np.searchsorted(ends, index, side="right"))
        corner = np.multiply(np.unravel_index(ends[block] - 1 - index, grids[block]), space)
        regions.append(alike[block][:, *map(slice, corner, corner + space)])
    return np.stack(regions, axis=1)


def _overall_sigma(curves: Sequence[VarianceCurve], details: Sequence[Detail | None]) -> float:
    variances = [curve(detail.level).mean() for curve, detail in zip(curves, details, strict=True) if detail]
    return math.sqrt(np.mean(variances)) if variances else 0.0
