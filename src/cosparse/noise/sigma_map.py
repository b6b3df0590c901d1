"""How the strength of noise varies smoothly with position."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape
from ..validation import check_sides
from .periodogram import along_axes


@dataclass(frozen=True, eq=False)
class SigmaMap:
    """Factors on the noise's standard deviation, between which it varies smoothly.

    Attributes
    ----------
    factors
        One for the centre of each of some equal cells, with an axis for each spatial axis of the data.
    extent
        The shape in space of the data that they describe.
    """

    factors: NDArray
    extent: Shape

    def __post_init__(self) -> None:
        object.__setattr__(self, "factors", factors := np.asarray(self.factors, float))
        object.__setattr__(self, "extent", tuple(check_sides("extent", self.extent)))
        if (
            factors.ndim != len(self.extent)
            or not factors.size
            or not (np.isfinite(factors) & (factors > 0)).all()
        ):
            raise ValueError("factors must be positive, with an axis for each length in extent")

    def suits(self, extent: Shape) -> bool:
        """Whether data with this shape has the same length along every axis on which the factors vary."""
        triples = zip(self.factors.shape, self.extent, extent, strict=False)
        return len(extent) == len(self.extent) and all(cells == 1 or a == b for cells, a, b in triples)

    def on_grid(self, places: list[NDArray]) -> NDArray:
        """The factors at given shares of each side, with length 1 along the axes on which they are equal."""
        cells = self.factors.shape
        weights = [_weights(at if n > 1 else at[:1], n) for at, n in zip(places, cells, strict=True)]
        return np.exp(along_axes(np.log(self.factors, dtype=np.float32), weights))

    def at(self, places: NDArray) -> NDArray:
        """The factors at places of shape (count, axes), which are shares of each side."""
        values = np.log(self.factors)[None]
        for shares in places.T:
            values = np.einsum("ij,ij...->i...", _weights(shares, values.shape[1]), values)
        return np.exp(values)


def _weights(shares: NDArray, cells: int) -> NDArray:
    """Each cell's weight at each place: a cosine series through the centres, which has no kinks."""
    at, centres = (
        np.cos(np.pi * np.outer(x, range(cells))) for x in (shares, (np.arange(cells) + 0.5) / cells)
    )
    return (at @ np.linalg.inv(centres)).astype(np.float32)
