"""Fit a noise model to noisy planes alone."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..choices import NoiseKind
from .curve import VarianceCurve
from .detail import Detail, measure_channels
from .levels import Form, fit_rician
from .model import NoiseModel
from .structure import fit_structure
from .white import floor_sigma


def fit_noise(
    stack: NDArray, noise: NoiseKind, is_complex: bool = False, is_rough: bool = False
) -> NoiseModel:
    """One model for excerpts of shape (channels, excerpts, *space).

    The noise in the parts of complex data is not let depend on their level. A rough fit, from few patches, is
    enough to check a model that was given.
    """
    details = measure_channels(stack, is_rough)
    noisy = [channel for channel, detail in enumerate(details) if detail]
    if noise in ("gaussian", "rician") or not noisy:
        measure = fit_rician if noise == "rician" else floor_sigma
        curves = [VarianceCurve.constant(measure(detail) if detail else 0) for detail in details]
        return NoiseModel(_overall_sigma(curves, details), tuple(curves), rician=noise == "rician")
    form: Form = "constant" if is_complex else "line" if noise == "poisson" else "any"
    found = fit_structure(stack[noisy], [detail for detail in details if detail], form, noise != "correlated")
    curves = [VarianceCurve.constant(0)] * len(stack)
    for channel, curve in zip(noisy, found.curves, strict=True):
        curves[channel] = curve
    mixing = None if found.mixing is None else np.eye(len(stack))[:, noisy] @ found.mixing
    sigma = _overall_sigma(curves, details)
    return NoiseModel(sigma, tuple(curves), mixing, found.spectrum, processed=found.processed)


def _overall_sigma(curves: Sequence[VarianceCurve], details: Sequence[Detail | None]) -> float:
    variances = [curve(detail.level).mean() for curve, detail in zip(curves, details, strict=True) if detail]
    return math.sqrt(np.mean(variances)) if variances else 0.0
