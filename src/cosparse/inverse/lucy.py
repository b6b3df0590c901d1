"""Richardson–Lucy with open borders and Nesterov's momentum, for the light x ≥ 0 above a background.

    x ← x · (1 + Hᵀ[(y − H x) / (H x + p)] / Hᵀ1)

climbs the Poisson likelihood of y + p, and keeps its flux. The pedestal p is the count whose noise is that
of the background and the read-out together. With momentum, k steps do the work of about k² / 8 plain ones.
"""

import numpy as np
from numpy.typing import NDArray

from ..kernels.lucy import ascend, relative_misfit
from ..parallel import Progress
from .convolution import Convolution

# Added to Hᵀ1, so that what is barely seen changes slowly.
_DAMPING = 0.005


class Lucy:
    """Several runs side by side, each with a plane of `target` and of `start`, in units of the noise.

    Attributes
    ----------
    light
        x, on the convolution's grid.
    """

    def __init__(
        self, convolution: Convolution, target: NDArray, start: NDArray, seen: NDArray, pedestal: float
    ) -> None:
        self.convolution, self.pedestal, self.count = convolution, start.dtype.type(pedestal), 0
        self.target, self.light = (
            convolution.padded(target),
            np.ascontiguousarray(convolution.padded(start, "edge")),
        )
        self.seen = convolution.padded(seen[None].astype(start.dtype))
        self.rates = 1 / (convolution.filter(self.seen, convolution.mirrored).clip(0) + _DAMPING)
        self.roots, self.blurred = np.sqrt(self.light), convolution.filter(self.light, convolution.response)

    @property
    def predicted(self) -> NDArray:
        """H x where the data lies. The next step overwrites it."""
        return self.convolution.cropped(self.blurred)

    def run(self, steps: int, progress: Progress | None = None) -> None:
        """Take so many more steps."""
        convolution = self.convolution
        for step in range(steps):
            relative_misfit(_rows(self.target), self.seen.ravel(), self.pedestal, _rows(self.blurred))
            pull = convolution.filter(self.blurred, convolution.mirrored)
            momentum = pull.dtype.type(self.count / (self.count + 3))
            ascend(_rows(pull), self.rates.ravel(), momentum, _rows(self.roots), _rows(self.light))
            self.blurred, self.count = convolution.filter(self.light, convolution.response), self.count + 1
            if progress:
                progress((step + 1) / steps)


def _rows(planes: NDArray) -> NDArray:
    return planes.reshape(len(planes), -1)
