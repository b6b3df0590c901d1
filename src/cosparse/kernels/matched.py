"""The loops of the matched filters: sums under a decay, and the search for peaks."""

import math

import numpy as np
from numpy.typing import NDArray

from .compiler import kernel

#: The level on which an event stands is the mean of so many frames, this far before it and after it.
BASELINE_FRAMES, BASELINE_GAP = 6, 3


def under_decay(values: NDArray, ratio: float, duration: int | None = None) -> NDArray:
    """``Σ ratioᵏ values[t + k]`` along the first axis, in units of what white noise of variance 1 would give.

    Given an event's `duration`, the values count from its baseline. For that, the end frames repeat.
    """
    rows = np.ascontiguousarray(values).reshape(len(values), -1)
    out, sums = np.empty_like(rows), np.zeros((2, rows.shape[1]), rows.dtype)
    powers = ratio ** np.arange(len(rows))
    scales = np.array([(powers**2).cumsum() ** -0.5, powers.cumsum() / (2 * BASELINE_FRAMES)], rows.dtype)
    _under_decay(rows, rows.dtype.type(ratio), duration or 0, scales[:, ::-1].copy(), sums, out)
    return out.reshape(values.shape)


@kernel
def _under_decay(
    rows: NDArray, ratio: float, duration: int, scales: NDArray, sums: NDArray, out: NDArray
) -> None:
    last, decayed, baseline = len(rows) - 1, sums[0], sums[1]
    for k in range(BASELINE_FRAMES if duration else 0):
        before = rows[max(last - BASELINE_GAP - k, 0)]
        for j in range(len(baseline)):
            baseline[j] += before[j] + rows[last, j]
    for t in range(last, -1, -1):
        scale, weight, row, result = scales[0, t], scales[1, t], rows[t], out[t]
        for j in range(len(row)):
            decayed[j] = row[j] + ratio * decayed[j]
            result[j] = scale * (decayed[j] - weight * baseline[j])
        if duration:  # Both boxes move back by a frame.
            early, late = t - BASELINE_GAP, t + duration + BASELINE_GAP - 2
            a, b = rows[max(early - BASELINE_FRAMES, 0)], rows[max(early, 0)]
            c, d = rows[min(late, last)], rows[min(late + BASELINE_FRAMES, last)]
            for j in range(len(row)):
                baseline[j] += (a[j] - b[j]) + (c[j] - d[j])


def extrema(values: NDArray, least: float, levels: NDArray | None = None, lag: int = 0) -> NDArray:
    """The flat places where the values are highest or lowest along every axis, and at least so far from 0.

    With `levels`, they count instead from the level `lag` samples before, along the last axis.
    """
    lines = values.reshape(-1, values.shape[-1])
    levels = np.zeros_like(lines[:1]) if levels is None else levels.reshape(lines.shape)
    steps = np.array(
        [(math.prod(values.shape[axis + 1 :]), n) for axis, n in enumerate(values.shape) if n > 1]
    )
    steps = steps.astype(np.intp).reshape(-1, 2)[::-1].copy()
    places = np.empty(values.size, np.intp)
    return places[: _extrema(lines, lines.ravel(), levels, lag, least, steps, places)].copy()


@kernel
def _extrema(
    lines: NDArray, flat: NDArray, levels: NDArray, lag: int, least: float, steps: NDArray, places: NDArray
) -> int:
    count, width = 0, lines.shape[1]
    for index in range(len(lines)):
        line, level = lines[index], levels[min(index, len(levels) - 1)]
        for j in range(width):
            height = line[j] - level[np.uintp(max(j - lag, 0))]
            if abs(height) > least:
                place, axis = index * width + j, 0
                while axis < len(steps):
                    step, length = steps[axis, 0], steps[axis, 1]
                    at = j if step == 1 and length == width else place // step % length
                    if at > 0 and height * (line[j] - flat[place - step]) <= 0:
                        break
                    if at < length - 1 and height * (line[j] - flat[place + step]) < 0:
                        break
                    axis += 1
                places[count] = place
                count += axis == len(steps)
    return count
