"""Fit all the parts of a noise model in turn: stripes, curves, mixing and spectra."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .channels import channel_mixings
from .curve import VarianceCurve
from .detail import Detail, measure_channels
from .levels import Form, clipping_limits, coloured_curve, white_curve
from .spectrum import fit_spectra
from .stripes import find_stripes, with_ridges
from .texture import looks_like_texture
from .windows import sample_windows, usual_size


class Structure(NamedTuple):
    """The fields of `NoiseModel` with these names."""

    curves: list[VarianceCurve]
    mixing: NDArray | None = None
    spectrum: NDArray | None = None
    processed: bool = False


def fit_structure(stack: NDArray, details: list[Detail], form: Form, needs_evidence: bool) -> Structure:
    """Fit a stack (channels, blocks, *space) whose channels all have noise, and which may be overwritten.

    If `needs_evidence`, a spectrum is dropped where it may belong to the subject.
    """
    limits = [clipping_limits(planes.ravel()) for planes in stack]
    stripes = {}
    for along in (2, 3):
        if (offsets := find_stripes(stack, along)) is not None:
            stripes[along] = offsets.reshape(len(stack), -1)
            stack -= offsets
    if stripes:
        details = [new or old for new, old in zip(measure_channels(stack), details, strict=True)]

    found = _fit_without_stripes(stack, details, limits, form, needs_evidence)
    if not stripes and found.spectrum is None:
        return found
    mixing = np.eye(len(stack)) if found.mixing is None else found.mixing
    spectrum = np.ones((1, 1, 1)) if found.spectrum is None else found.spectrum
    if stripes:
        sigmas = np.sqrt(
            [curve(each.level).mean() for curve, each in zip(found.curves, details, strict=True)]
        )
        unmixing = np.linalg.pinv(mixing * sigmas[:, None])
        variances = {along: np.mean((unmixing @ offsets) ** 2, axis=1) for along, offsets in stripes.items()}
        spectrum = with_ridges(np.broadcast_to(spectrum, (len(unmixing), *spectrum.shape[1:])), variances)

    # The spectra tell the true variance of each component, and so of each channel.
    mixing = mixing * np.sqrt(spectrum.reshape(len(spectrum), -1).mean(axis=1))
    totals = (mixing**2).sum(axis=1)
    curves = [curve.scaled(total) for curve, total in zip(found.curves, totals, strict=True)]
    mixing /= np.sqrt(totals)[:, None]
    return Structure(curves, mixing if len(stack) > 1 else None, spectrum, found.processed)


def _fit_without_stripes(
    stack: NDArray, details: list[Detail], limits: list[tuple[float, float]], form: Form, needs_evidence: bool
) -> Structure:
    """If there are spectra, their means are factors on the variances that the curves give."""
    fits = [white_curve(detail, limit, form) for detail, limit in zip(details, limits, strict=True)]
    white = [curve for curve, _ in fits]
    sample = functools.partial(sample_windows, stack, white, [detail.fills for detail in details])
    size = usual_size(stack)
    if any(curve.is_silent for curve in white) or not (windows := sample(size) or sample(size := size // 4)):
        return Structure(white)

    curves = list(white)
    for channel, (curve, is_rough) in enumerate(fits):
        if is_rough and not windows.ends_white(channel):
            curve = coloured_curve(details[channel], limits[channel], form)
        if form == "any" and len(curve.levels) > 1 and not windows.confirm(channel, curve):
            curve = replace(curve, levels=(0.0,), variances=(np.median(curve(details[channel].level)),))
        curves[channel] = curve

    windows = windows.standardised(curves)
    wide = sample(4 * size) if stack.ndim <= 4 else None
    white_mixing, mixing, colours = channel_mixings(windows)
    spectrum = fit_spectra(windows, wide and wide.standardised(curves), mixing, colours, needs_evidence)
    if spectrum is None:
        return Structure(white, white_mixing)
    variance = curves[0](details[0].level).mean() * np.sum(mixing[0] ** 2)
    # A camera's colour noise has long tails of its own, and its correlations are evidence enough.
    if (
        needs_evidence
        and not colours
        and looks_like_texture(stack[0], variance * spectrum[0], len(curves[0].levels) > 1)
    ):
        return Structure(white, white_mixing)
    # A camera's colour interpolation leaves the correlations, and its tone curve the dependence on level.
    return Structure(curves, mixing, spectrum, colours and sum(len(c.levels) > 1 for c in curves) > 1)
