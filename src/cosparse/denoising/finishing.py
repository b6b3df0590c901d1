"""An empirical Wiener filter on patches, which turns a first estimate into a better one."""

import math

import numpy as np
from numpy.typing import NDArray

from ..kernels.runs import RUN, gather, merge
from ..operators import dct_operator
from ..parallel import Progress
from ..patches import RunTable, Shape, Tile, blend_tiles, flat_offsets, make_tiles

# The noise variance that is assumed; under 1, because a pilot understates the signal.
_VARIANCE = 0.7


def wiener_finish(
    noisy: NDArray, pilot: NDArray, patch: Shape, n_jobs: int | None, progress: Progress | None
) -> NDArray:
    """Scale each patch's DCT coefficients, but not its mean, by p² / (p² + variance) for the pilot's p."""
    size = math.prod(patch)
    dct = dct_operator(patch).astype(noisy.dtype)

    def estimate(tile: Tile, table: RunTable, sums: NDArray, corner_weights: NDArray) -> None:
        corners = flat_offsets(tile.corners, tile.shape)
        rows = np.zeros((len(corners), size + RUN), noisy.dtype)

        def spectra(source: NDArray) -> NDArray:
            gather(source, corners, table.runs, rows)
            return rows[:, :size] @ dct.T

        for channel, (source, guide) in enumerate(zip(tile.cut(noisy), tile.cut(pilot), strict=True)):
            gains = spectra(guide) ** 2
            gains /= gains + _VARIANCE
            gains[:, 0] = 1
            weights = 1 / np.einsum("ij,ij->i", gains, gains)
            gains *= spectra(source)
            np.matmul(gains, dct, out=rows[:, :size])
            merge(rows, weights, corners, *table, sums[channel])
            corner_weights[channel, corners] = weights

    tiles = make_tiles(noisy.shape[1:], patch, (1,) * len(patch), max(256, 2**17 // size))
    return blend_tiles(estimate, noisy, tiles, patch, 0.0, n_jobs, progress)
