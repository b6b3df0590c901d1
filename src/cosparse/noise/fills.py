"""Values that fill whole regions: padding, masks, saturation, and the flat colours of a drawing."""

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape, fit_patch
from .sampling import Sample, cut_windows


def find_fills(sample: Sample) -> list[NDArray | None]:
    """For each channel, the values that fill whole windows; None if those leave no room for noise."""
    # Equal neighbours are the only sign of a drawing as small as an icon.
    size = 36 if sample.size >= 1000 else 9 if sample.size >= 200 else 2
    found: list[NDArray | None] = []
    for planes in sample.stack:
        for shape in fit_patch(planes.shape[1:], size), fit_patch(planes.shape[1:], 2):
            rows = cut_windows(planes[None], shape, 2000)[0][0]
            if (complete := ~np.isnan(rows).any(axis=1)).mean() > 0.02:
                break
        rows = rows[complete]
        constant = (rows == rows[:, :1]).all(axis=1)
        if constant.all() or (rows.shape[1] == 2 and constant.mean() > 1 / 3):
            found.append(None)
            continue
        fills, rows = np.unique(rows[constant, 0]) if rows.shape[1] > 2 else rows[:0, 0], rows[~constant]
        touched = np.isin(rows, fills).mean(axis=1) >= 0.1
        if touched.any() and _are_sparse_counts(rows[touched], shape, fills[0]):
            fills = fills[fills > np.median(rows[touched].mean(axis=1))]
            touched = np.isin(rows, fills).mean(axis=1) >= 0.1
        found.append(fills if touched.mean() <= 0.9 else None)
    return found


def _are_sparse_counts(rows: NDArray, shape: Shape, zero: float) -> bool:
    """Counts are mostly zeros too, but unlike a drawing they rise from them, with a flat spectrum."""
    deviations = rows - rows.mean(axis=1, keepdims=True, dtype=np.float64)
    deviations /= np.linalg.norm(deviations, axis=1, keepdims=True)
    power = np.abs(np.fft.fftn(deviations[:500].reshape(-1, *shape), axes=range(1, len(shape) + 1))) ** 2
    low, high = np.quantile(power.mean(axis=0).ravel()[1:], [0.15, 0.85])
    return bool(high < 1.7 * low and zero <= np.median(rows.mean(axis=1)))
