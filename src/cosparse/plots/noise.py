"""Figures of a noise model, and of what a denoiser removed."""

import math
import textwrap

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from ..arrays.labels import matched_pair
from ..arrays.layout import BatchAxes, ChannelAxis
from ..arrays.patches import fit_patch, sample_patches
from ..choices import NoiseKind
from ..diagnostics import diagnose
from ..noise.model import NoiseModel
from ..noise.periodogram import Periodogram
from ..pipeline.axes import recognised_options
from ..pipeline.source import ArraySource
from .comparison import section


def plot_noise(model: NoiseModel) -> Figure:
    """Draw a noise model: each channel's σ against the level, and the spectrum.

    Of a spectrum with more than two axes, the mean over the leading ones is shown.
    """
    if not isinstance(model, NoiseModel):
        raise TypeError(f"model must be a NoiseModel, as from estimate_noise; got {type(model).__name__}")
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
    marks = [level for curve in model.curves if len(curve.levels) > 1 for level in curve.levels]
    marks += [limit for curve in model.curves for limit in (curve.low, curve.high)]
    marks = sorted({mark for mark in marks if math.isfinite(mark)})
    levels = np.linspace(marks[0], marks[-1], 200) if len(marks) > 1 else np.array([0.0, 1.0])
    for channel, curve in enumerate(model.curves):
        left.plot(levels, np.sqrt(curve(levels)), label=f"channel {channel}")
    left.set(xlabel="level", ylabel="σ", title="Noise against level", ylim=(0, 1.05 * left.get_ylim()[1]))
    if len(marks) < 2:
        left.set_xticks([])
    if 1 < len(model.curves) <= 6:
        left.legend()
    _draw_spectrum(right, np.ones(2) if model.spectrum is None else model.spectrum.mean(axis=0))
    right.set_title("Spectrum")
    figure.suptitle(textwrap.fill(str(model), 110), fontsize="medium")
    return figure


def plot_diagnostics(
    noisy: ArrayLike,
    denoised: ArrayLike,
    *,
    noise: NoiseKind | NoiseModel = "auto",
    channel_axis: ChannelAxis = "auto",
    batch_axes: BatchAxes = "auto",
) -> Figure:
    """Draw the input, the output, the residual and its spectrum, under the figures of `diagnose`.

    The arguments are those of `diagnose`. The pictures show the middle item, averaged over its channels,
    and of a volume or video the middle slice across its shortest axes. Complex data shows its magnitude.
    """
    arrays = matched_pair(noisy=noisy, denoised=denoised)
    arguments = {"noise": noise, "channel_axis": channel_axis, "batch_axes": batch_axes}
    layout = recognised_options(ArraySource(arrays[0]), arguments).layout
    report = diagnose(*arrays, noise=noise, channel_axis=layout.channel_axis, batch_axes=layout.batch_axes)
    before, after = (
        section(abs(each) if each.dtype.kind == "c" else each, layout).mean(axis=0) for each in arrays
    )
    residual = before - after
    low, high = np.nanquantile(before, [0.002, 0.998]) if np.isfinite(before).any() else (0, 1)
    reach = 3 * float(np.nanstd(residual)) if np.isfinite(residual).any() else 0

    figure, axes = plt.subplots(1, 4, figsize=(14, 4.2), layout="constrained")
    panels = [
        ("Input", before, low, high),
        ("Output", after, low, high),
        ("Residual", residual, -reach, reach),
    ]
    for panel, (title, values, bottom, top) in zip(axes, panels, strict=False):
        if values.ndim == 1:
            panel.plot(values, linewidth=0.6)
        else:
            panel.imshow(values, cmap="gray", vmin=bottom, vmax=top)
            panel.set_axis_off()
        panel.set_title(title)
    _draw_spectrum(axes[3], _mean_spectrum(np.nan_to_num(residual / (reach or 1))))
    axes[3].set_title("Residual spectrum")
    figure.suptitle(textwrap.fill(str(report), 170), fontsize="medium")
    return figure


def _mean_spectrum(values: NDArray) -> NDArray:
    window = fit_patch(values.shape, int(np.clip(values.size // 16, 4, 128 if values.ndim == 1 else 1024)))
    rows = sample_patches(values[None], window, 1000, np.random.default_rng(0))
    periodogram = Periodogram(window)
    power = np.mean(np.abs(periodogram.transform(rows.reshape(-1, *window))) ** 2, axis=0) + 1e-12
    return periodogram.spectrum(power, tuple(2 * side for side in window))


def _draw_spectrum(panel: Axes, spectrum: NDArray) -> None:
    spectrum = spectrum.mean(axis=tuple(range(spectrum.ndim - 2))) / spectrum.mean()
    spectrum = np.maximum(spectrum, 1e-4)
    low, high = min(0.25, spectrum.min()), max(4, spectrum.max())
    if spectrum.ndim == 1:
        half = spectrum[: len(spectrum) // 2 + 1]
        panel.semilogy(np.fft.rfftfreq(len(spectrum)), half)
        panel.set(xlabel="cycles per sample", ylabel="relative power", ylim=(low, high))
    else:
        image = panel.imshow(
            np.fft.fftshift(spectrum), norm=LogNorm(low, high), extent=(-0.5, 0.5, 0.5, -0.5)
        )
        panel.set(xlabel="cycles per sample", ylabel="cycles per sample")
        panel.figure.colorbar(image, ax=panel, label="relative power", shrink=0.8)
