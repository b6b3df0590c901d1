"""What a denoising method is given, and what it must offer."""

from dataclasses import dataclass
from typing import Protocol

from numpy.typing import NDArray

from ..parallel import Progress


@dataclass(frozen=True)
class Field:
    """Data as a method sees it, after the pipeline has dealt with the input contract and the noise model.

    Attributes
    ----------
    planes
        Finite values of shape (channels, *space), centred, with Gaussian noise of variance 1 that is
        independent between channels. They are float32 unless that would not resolve the noise.
    missing
        Where the planes were filled in because a sample is missing, or None.
    origin
        The position of the first sample in the whole array, to which patch grids are anchored, or None.
    extent
        The shape in space of that whole array, or None. A choice that depends on the shape goes by this.
    """

    planes: NDArray
    missing: NDArray | None = None
    origin: tuple[int, ...] | None = None
    extent: tuple[int, ...] | None = None


class Model(Protocol):
    """What a method has learned. Implementations are frozen dataclasses, which makes them storable."""

    def denoise(self, field: Field, n_jobs: int | None, progress: Progress | None) -> NDArray:
        """Estimate the noise-free planes. The field may have any shape, and is not modified."""
