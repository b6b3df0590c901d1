"""Recognising a colour filter mosaic on the last two axes."""

import numpy as np
from numpy.typing import NDArray

_SHORTEST_SIDE = 16
# A weaker alternation hides under the noise, and is not worth telling from a picture's own detail.
_LEAST_ALTERNATION = 0.05


def is_bayer_mosaic(pictures: NDArray) -> bool:
    """Whether the samples go up and down in turn, in step over many of them, along both of the last axes."""
    if min(pictures.shape[-2:]) < _SHORTEST_SIDE:
        return False
    for view in (pictures, pictures.swapaxes(-1, -2)):
        count = view.size // view.shape[-1]
        chosen = np.arange(0, count, view.size // 2**15 | 1)
        lines = view[np.unravel_index(chosen, view.shape[:-1])]
        with np.errstate(over="ignore", invalid="ignore"):
            bends = np.nan_to_num(np.sign(np.diff(lines, 2)))
        # Shorter lags share samples, and any one lag could be a grating's.
        agreement = min((-1) ** lag * np.sum(bends[:, lag:] * bends[:, :-lag]) for lag in range(4, 8))
        signs = np.count_nonzero(bends)
        if agreement <= max(_LEAST_ALTERNATION * signs, 3 * signs**0.5):
            return False
    return True
