"""The axis along which one scene repeats."""

import math

import numpy as np
from numpy.typing import NDArray

# Slopes span so many samples, which is enough for most scenes to show through their noise.
_LAG = 3
_SLICES, _SLOPES, _PATTERNS = 12, 4000, 3
# Far slices must be predicted this well, relative to near ones. A wrong guess costs only the time of a trial.
_LEAST_RATIO = 0.1


def find_series(pieces: NDArray) -> int | None:
    """For pieces (count, *space): the axis whose distant slices share most structure, if they share enough.

    Where nothing shows through the noise, it is the first.
    """
    scores = {}
    for axis in (axis for axis, length in enumerate(pieces.shape[1:]) if length > 4):
        near, far = _predicted_shares(pieces, axis).T
        if far.size and (far / near).min() > _LEAST_RATIO:
            scores[axis] = (far * np.sqrt(far / near)).min() * (2 if axis == 0 else 1)
    return max(scores, key=scores.__getitem__, default=None)


def _predicted_shares(pieces: NDArray, axis: int) -> NDArray:
    """How much of their neighbours, and of those at the other end, the slices at each end of an axis predict.

    There is a row for the slopes along each other axis. They are regressed on the strongest patterns among
    those slices, so contrasts may differ. Both shares are raised by more than chance could give.
    """
    slices, rng = np.moveaxis(pieces, 1 + axis, 0), np.random.default_rng(0)
    count = min(max(2, len(slices) // 3), _SLICES)
    ends, shares = np.concatenate([slices[:count], slices[-count:]]), []
    flat = ends.reshape(len(ends), -1)
    for along in range(2, ends.ndim):
        lag, step = min(_LAG, ends.shape[along] - 1), math.prod(ends.shape[along + 1 :])
        places = np.unique(rng.integers(ends[0].size, size=_SLOPES))
        places = places[places // step % ends.shape[along] >= lag]
        with np.errstate(over="ignore", invalid="ignore"):
            slopes = np.nan_to_num(
                flat[:, places].astype(float) - flat[:, places - lag * step], posinf=0, neginf=0
            )
        if not (moving := np.abs(slopes[::3][slopes[::3] != 0])).size:
            continue
        slopes = np.arcsinh(slopes / np.median(moving[::7]) / 4).clip(-4, 4)  # Outliers are drawn in.
        slopes -= slopes.mean(axis=1, keepdims=True)
        slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300
        products, own, other = slopes @ slopes.T, 0.0, 0.0
        for near, far in (np.arange(2 * count).reshape(2, -1)[::way] for way in (1, -1)):
            powers, patterns = np.linalg.eigh(products[np.ix_(near[::2], near[::2])])
            patterns = (patterns / np.sqrt(powers.clip(1e-9)))[:, -_PATTERNS:]
            explained = ((products[:, near[::2]] @ patterns) ** 2).sum(axis=1)
            own, other = own + explained[near[1::2]].mean(), other + explained[far].mean()
        chance = 20 * _PATTERNS / len(places)
        shares.append((max(own, other) + chance, other + chance))
    return np.reshape(shares, (-1, 2))
