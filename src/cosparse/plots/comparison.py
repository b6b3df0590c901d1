"""Before, after and what was removed."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from ..arrays.labels import matched_pair
from ..arrays.layout import BatchAxes, ChannelAxis, Layout

_MAX_TRACES = 4


def plot_comparison(
    before: ArrayLike,
    after: ArrayLike,
    *,
    channel_axis: ChannelAxis = "auto",
    batch_axes: BatchAxes = (),
    titles: Sequence[str] = ("Before", "After", "Residual"),
) -> Figure:
    """Draw data before and after denoising on one scale, and their difference.

    A residual that shows no trace of the data means that only noise was removed.

    Parameters
    ----------
    before, after
        Arrays of one shape. Of a volume, the middle slice across its two longest axes is drawn; of a batch,
        the middle item. Complex data is drawn as its magnitude.
    channel_axis, batch_axes
        As for `denoise`. The three or four channels of a picture are drawn as RGB; of another number the
        first is drawn. Up to four channels of a signal are drawn.
    titles
        One for each of the three panels, shown as plain text.
    """
    before, after = matched_pair(before=before, after=after)
    if len(titles) != 3:
        raise ValueError(f"titles must be three strings; got {titles!r}")
    layout = Layout.of(before.shape, channel_axis, batch_axes)
    first, second = section(before, layout), section(after, layout)
    panels = [np.abs(x) if np.iscomplexobj(x) else x for x in (first, second, first - second)]
    figure = _draw_signals(panels) if first.ndim == 2 else _draw_pictures(panels)
    for axes, title in zip(figure.axes, titles, strict=False):
        axes.set_title(title, parse_math=False)
    return figure


def section(array: NDArray, layout: Layout) -> NDArray:
    """The part that is drawn, as (channels, *one or two axes), with NaN where a sample is missing."""
    view = layout.view(array, tuple(layout.shape[axis] // 2 for axis in layout.batch_axes))
    shown = np.argsort(layout.space, kind="stable")[-2:]
    shown_part = view[:, *(slice(None) if at in shown else n // 2 for at, n in enumerate(layout.space))]
    return np.ma.masked_invalid(shown_part.astype(np.result_type(shown_part, np.float64))).filled(np.nan)


def _draw_signals(panels: list[NDArray]) -> Figure:
    figure = plt.figure(figsize=(11, 6.5), layout="constrained")
    rows = figure.subplots(3, 1, sharex=True)
    rows[1].sharey(rows[0])
    for axes, panel in zip(rows, panels, strict=True):
        axes.plot(panel[:_MAX_TRACES].T, linewidth=0.7)
        axes.margins(x=0)
    rows[-1].set_xlabel("Sample")
    return figure


def _draw_pictures(panels: list[NDArray]) -> Figure:
    channels, height, width = panels[0].shape
    is_colour = channels in (3, 4)
    pictures = [np.moveaxis(panel[:3], 0, -1) if is_colour else panel[0] for panel in panels]
    shape = min(max(height / width, 0.25), 1.6)
    figure = plt.figure(figsize=(13, 4.3 * shape + 0.6), layout="constrained")
    low, high = _limits(pictures[1])
    reach = max(map(abs, _limits(pictures[2])))
    ranges = [(low, high), (low, high), (-reach, reach)]
    for axes, picture, (start, end) in zip(figure.subplots(1, 3), pictures, ranges, strict=True):
        style: dict[str, Any] = {"aspect": "equal" if 0.1 < height / width < 10 else "auto"}
        if is_colour:
            axes.imshow(np.nan_to_num((picture - start) / (end - start)).clip(0, 1), **style)
        else:
            drawn = axes.imshow(picture, cmap="gray", vmin=start, vmax=end, **style)
        axes.set_axis_off()
    if not is_colour:
        figure.colorbar(drawn, ax=axes, shrink=0.8)
    return figure


def _limits(picture: NDArray) -> tuple[float, float]:
    """A range that hot pixels do not stretch, and that is never empty."""
    values = picture[np.isfinite(picture)]
    low, high = np.percentile(values, (0.2, 99.8)) if values.size else (0.0, 0.0)
    margin = 0 if high > low else max(abs(low), 1)
    return float(low - margin), float(high + margin)
