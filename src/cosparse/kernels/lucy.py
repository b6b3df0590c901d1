"""The two passes over the samples in a step of Richardson–Lucy. A run is a row of the 2-D arrays."""

import numpy as np
from numpy.typing import NDArray

from .compiler import kernel


@kernel
def relative_misfit(targets: NDArray, seen: NDArray, pedestal: float, blurred: NDArray) -> None:
    """Overwrite `blurred` with ``(target − blurred) / (blurred + pedestal)`` where `seen`, and with 0."""
    for run in range(len(blurred)):
        target, row = targets[run], blurred[run]
        for at in range(len(row)):
            row[at] = seen[at] * (target[at] - row[at]) / (abs(row[at]) + pedestal)


@kernel
def ascend(pulls: NDArray, rates: NDArray, momentum: float, roots: NDArray, light: NDArray) -> None:
    """Multiply `light` by ``1 + rates · pull``, and carry on past that by `momentum`, in its square root.

    `roots` holds those of the last step before it was carried on. Nothing falls far in one step, or to 0.
    """
    one, least, half, tiny = np.float32(1), np.float32(0.01), np.float32(0.5), np.float32(1e-6)
    for run in range(len(light)):
        pull, before, row = pulls[run], roots[run], light[run]
        for at in range(len(row)):
            root = max(np.sqrt(row[at] * max(one + rates[at] * pull[at], least)), tiny)
            ahead = max(root + momentum * (root - before[at]), half * root)
            before[at], row[at] = root, ahead * ahead
