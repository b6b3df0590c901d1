"""From an image in a file to the arguments of the Python functions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import formats
from ..formats.image import AXES, Image
from ..validation import check_integer
from .options import Reading


def open_images(
    sources: Sequence[Path], reading: Reading, *, whole: bool = True, is_matrix: bool = False
) -> formats.Document:
    """Read a header, apply the user's word on its axes, and refuse what cannot be processed.

    Images that will be read `whole` must fit in memory.
    """
    options = formats.FormatOptions(
        reading.columns or (), reading.delimiter, reading.decimal, is_matrix, reading.hdus or ()
    )
    document = formats.open_document(sources, options)
    measured = [image for image in document.images if image.size and not image.copied]
    if not measured:
        reason = next((image.copied for image in document.images if image.copied), "")
        raise ValueError(f"it is {reason}, which has no noise to remove" if reason else "it holds no samples")
    if whole:
        formats.check_memory(document.images)
    # In a file of unlike images, the options are for those that have as many axes as they name.
    named = len(reading.axes or reading.spacing or ())
    ranks = {len(image.shape) for image in measured}
    if named and named not in ranks:
        option, first = "--axes" if reading.axes else "--spacing", measured[0]
        raise ValueError(f"{option} names {named} axes, but it has shape {first.shape} ({first.axes})")
    rank = named or max(ranks)
    document.images = [_relabel(im, reading) if len(im.shape) == rank else im for im in document.images]
    return document


def _relabel(image: Image, reading: Reading) -> Image:
    axes = list((reading.axes or image.axes).upper())
    if not set(axes) <= set(AXES):
        raise ValueError(f"--axes takes the letters X, Y, Z, T, C and N; got {reading.axes!r}")
    if reading.channel_axis is not None:
        axes = ["Q" if axis in "CS" else axis for axis in axes]
        axes[check_integer("--channel-axis", reading.channel_axis, -len(axes), len(axes) - 1)] = "C"
    for axis in reading.batch_axes or ():
        axes[check_integer("--batch-axes", axis, -len(axes), len(axes) - 1)] = "N"
    if "S" in image.axes and axes[at := image.axes.index("S")] == "C":
        axes[at] = "S"
    if image.alpha and "".join(axes).find("S") != image.axes.index("S"):
        raise ValueError(f"it has an alpha channel, so axis {image.axes.index('S')} must stay its channels")
    return replace(image, axes="".join(axes))


@dataclass(frozen=True)
class Data:
    """An image's physical values without alpha, and the role of each axis."""

    values: NDArray
    channel_axis: int | None
    batch_axes: tuple[int, ...]
    spacing: tuple[float, ...] | None

    @classmethod
    def of(cls, image: Image, values: NDArray, reading: Reading) -> "Data":
        """Colour samples are the channels if there are any; then a second axis of channels is a batch."""
        channels = [at for kind in "SC" for at, axis in enumerate(image.axes) if axis == kind]
        batch = sorted([at for at, axis in enumerate(image.axes) if axis == "N"] + channels[1:])
        given = reading.spacing if len(reading.spacing or ()) == values.ndim else None
        colours = values[image.colour_index]
        return cls(colours, channels[0] if channels else None, tuple(batch), given or _spacing(image))

    @property
    def layout(self) -> dict[str, Any]:
        return {"channel_axis": self.channel_axis, "batch_axes": self.batch_axes}


def _spacing(image: Image) -> tuple[float, ...] | None:
    """None unless the file gives a step in space for every axis that patches extend along."""
    steps = [
        1.0 if axis in "CSN" or length == 1 else image.spacing.get(axis) if axis in "XYZ" else None
        for axis, length in zip(image.axes, image.shape, strict=True)
    ]
    return None if None in steps else tuple(filter(None, steps))


def with_alpha(image: Image, values: NDArray, colours: NDArray) -> NDArray:
    """New colours beside the alpha channel of `values`."""
    if not image.alpha:
        return colours
    result = values.astype(np.result_type(values, colours))
    result[image.colour_index] = colours
    return result


def facts(image: Image) -> dict[str, Any]:
    """What --json says of an image."""
    return {"name": image.name, "shape": image.shape, "axes": image.axes, "dtype": image.dtype.name}
