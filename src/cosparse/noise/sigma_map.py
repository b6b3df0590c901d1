"""How the strength of noise varies smoothly with position."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape
from ..validation import check_sides


@dataclass(frozen=True, eq=False)
class SigmaMap:
    """Factors on the noise's standard deviation, between which it varies smoothly.

    Attributes
    ----------
    factors
        One for the centre of each of some equal cells, with an axis for each spatial axis of the data.
        Along a series there may be one for each slice.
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
        logarithms = np.log(self.factors, dtype=np.float32)
        for axis, (at, cells) in enumerate(zip(places, self.factors.shape, strict=True)):
            if cells == self.extent[axis] > 1:
                logarithms = logarithms.take((at * cells).astype(int), axis, mode="clip")
            else:
                weights = _weights(at if cells > 1 else at[:1], cells)
                logarithms = np.moveaxis(np.tensordot(weights, logarithms, (1, axis)), 0, axis)
        return np.exp(logarithms, order="C")

    def on_block(self, origin: Shape, space: Shape, extent: Shape) -> NDArray:
        """The same for the samples of a block in an array of this `extent`."""
        triples = zip(origin, space, extent, strict=True)
        return self.on_grid([(start + 0.5 + np.arange(n)) / whole for start, n, whole in triples])

    @classmethod
    def of_slices(cls, factors: NDArray, axis: int, extent: Shape, smooth: "SigmaMap | None") -> "SigmaMap":
        """A factor for each slice along an axis, times those of a smooth map if there is one."""
        smooth = smooth or cls(np.ones((1,) * len(extent)), extent)
        cells = [len(factors) if at == axis else n for at, n in enumerate(smooth.factors.shape)]
        grid = smooth.on_grid([(np.arange(n) + 0.5) / n for n in cells])
        return cls(grid * factors.reshape(-1, *[1] * (len(extent) - 1 - axis)), extent)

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
