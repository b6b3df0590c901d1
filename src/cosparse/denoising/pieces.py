"""Small tiles that stand for all the excerpts in a trial."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape
from ..kernels.blur import blur
from .method import WhitenedPlanes

# So many tiles are looked at for each that is taken.
_CHOICE = 16
# The level of counts is taken over about so many samples.
_LEVEL_SAMPLES = 50
# A few bright samples may count for at most this many times the usual.
_MOST_IMPORTANCE = 9


@dataclass(frozen=True)
class Pieces:
    """`count` tiles, joined along the first axis of space."""

    noisy: WhitenedPlanes
    count: int

    @classmethod
    def of(cls, excerpts: Sequence[WhitenedPlanes], sides: Shape, most: int) -> "Pieces":
        """At `most` so many tiles, which span the range from plain to detailed."""
        tiles = [(each, region) for each in excerpts for region in _tiling(each.planes.shape[1:], sides)]
        tiles = tiles[:: len(tiles) // (_CHOICE * most) + 1]
        if len(tiles) > most:
            order = np.argsort([each.planes[region][0].var() for each, region in tiles], kind="stable")
            tiles = [tiles[at] for at in order[(2 * np.arange(most) + 1) * len(order) // (2 * most)]]
        planes = np.concatenate([each.planes[region] for each, region in tiles], axis=1)
        gaps = [
            np.zeros((len(planes), *sides), bool) if each.missing is None else each.missing[region]
            for each, region in tiles
        ]
        return cls(
            WhitenedPlanes(planes, np.concatenate(gaps, axis=1), counts=excerpts[0].counts), len(tiles)
        )

    def tiles(self, planes: NDArray) -> NDArray:
        """A view of such planes with the shape (channels, count, *sides)."""
        return planes.reshape(len(planes), self.count, -1, *planes.shape[2:])

    def variances(self) -> NDArray:
        """That of each sample's noise. Gaps and padding have none, and few photons have less than 1."""
        planes = self.noisy.planes
        variances, repeats = np.ones_like(planes), planes[..., 1:] == planes[..., :-1]
        variances[..., 1:-1][repeats[..., 1:] & repeats[..., :-1]] = 0
        for channel, table in enumerate(self.noisy.counts):
            if table:
                variances[channel] = table.variance(_levels(planes[channel]))
        variances[self.noisy.missing] = 0
        return variances

    def importance(self, margin: int) -> NDArray:
        """What each sample's error counts for: as in the data's units, and nothing near a seam."""
        importance = np.ones_like(self.noisy.planes)
        for channel, table in enumerate(self.noisy.counts):
            if table:
                levels = _levels(self.noisy.planes[channel])
                slopes = table.inverse(levels + 0.1) - table.inverse(levels)
                importance[channel] = np.square(slopes / (slopes.mean() or 1)).clip(max=_MOST_IMPORTANCE)
        importance[self.noisy.missing] = 0
        tiles = self.tiles(importance)
        margin = min(margin, tiles.shape[2] // 4)
        tiles[:, 1:, :margin] = tiles[:, :-1, tiles.shape[2] - margin :] = 0
        return importance


def _tiling(space: Shape, sides: Shape) -> list[tuple[slice, ...]]:
    """Regions of planes that are spread over the space, and hardly overlap."""
    starts = (
        np.linspace(0, n - side, round(n / side - 0.2) * (n >= side)).astype(int)
        for n, side in zip(space, sides, strict=True)
    )
    along = [[slice(at, at + side) for at in each] for each, side in zip(starts, sides, strict=True)]
    return list(itertools.product([slice(None)], *along))


def _levels(plane: NDArray) -> NDArray:
    return blur(plane, [_LEVEL_SAMPLES ** (1 / plane.ndim) / 2.5] * plane.ndim)
