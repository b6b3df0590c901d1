"""When a result cannot go back into its input's integers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .. import formats
from ..formats import Document, Image

# Rounding may move the mean by this share of the mean magnitude.
_LARGEST_SHIFT = 0.005
# Sharpened edges in an 8-bit picture pass white by up to this share of its range, and are clipped.
_OVERSHOOT = 0.5
# Counts are faint under this level, which is judged in runs of so many samples, and in so many runs.
_FAINT, _RUN, _MOST_RUNS = 2, 32, 4096


def rounding_ruins(image: Image, noisy: NDArray, clean: NDArray) -> bool:
    """Whether any channel or item is faint counts, or would have its mean moved by rounding.

    `noisy` and `clean` are the physical values, without alpha, of the input and of the result for `image`.
    """
    if image.dtype.kind not in "iu":
        return False
    apart = [axis for axis, kind in enumerate(image.axes) if kind in "CN"]
    parts = image.unscaled(noisy), image.unscaled(clean), np.ma.getdata(noisy), ~np.ma.getmaskarray(noisy)
    arrays = [np.moveaxis(each, apart, range(len(apart))) for each in parts]
    step = float(np.mean(np.abs(image.scale[0])))
    for item in np.ndindex(arrays[0].shape[: len(apart)]):
        counts, result, physical, present = (each[item] for each in arrays)
        if not present.all():
            counts, result, physical = counts[present], result[present], physical[present]
        error = np.clip(result, float(image.range[0]), float(image.range[1]))
        error -= np.rint(error)
        if error.size and max(error.max(), -error.min()) > 0.01:
            level = np.abs(physical).mean(dtype=np.float64)
            shift = step * abs(error.mean(dtype=np.float64))
            if shift > _LARGEST_SHIFT * level or _are_faint(counts.ravel()):
                return True
    return False


def clipping_ruins(image: Image, result: NDArray) -> bool:
    """Whether peaks pass the image's integers by more than the overshoot at an edge does."""
    if image.dtype.kind not in "iu":
        return False
    low, high = map(float, image.range)
    return bool(image.unscaled(result).max() > high + _OVERSHOOT * (high - low) * (image.dtype.itemsize == 1))


def _are_faint(counts: NDArray) -> bool:
    """Whether most of what is not blank lies under 2 steps above the floor, and varies as counts do.

    A picture on a black ground is as dark, but has no photon noise there.
    """
    runs = counts[: len(counts) // _RUN * _RUN].reshape(-1, _RUN)
    runs = runs[:: 1 + len(runs) // _MOST_RUNS].astype(np.float64) - counts.min()
    runs = runs[np.ptp(runs, axis=1) > 0]
    faint = runs[runs.mean(axis=1) < _FAINT]
    # The variance of a count equals its mean.
    return 2 * len(faint) > len(runs) and 0.5 < np.mean(np.diff(faint) ** 2) / 2 / faint.mean() < 1.5


def widened(
    document: Document, target: Path, ruined: Sequence[Image], has_peaks: bool = False
) -> list[Image]:
    """The document's images as `target` will store them, with the dtypes of the `ruined` ones as float32."""
    narrow = {image.dtype for image in ruined}  # The levels of a pyramid must agree.
    cause = f"rounding to {ruined[0].dtype} would lose its faint levels"
    cause = f"{ruined[0].dtype} may not hold its sharpened peaks" if has_peaks else cause
    dtypes = ["float32" if image.dtype in narrow else None for image in document.images]
    try:
        stores = formats.prepare(document, target, dtypes)
    except ValueError as error:
        title = formats.target_format(document, target).title
        raise ValueError(
            f"{cause}, and this {title} cannot hold float32; write .ome.tif or .npy, or give"
            f" --dtype {ruined[0].dtype} to {'clip' if has_peaks else 'round'} them"
        ) from error
    document.notes.append(f"{cause}, so the result is float32")
    return stores
