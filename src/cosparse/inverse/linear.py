"""Any linear operator, from SciPy or PyLops, as the forward model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from ..arrays.layout import ChannelAxis, Layout, result_dtype
from ..parallel import Progress
from ..pipeline.options import Options
from ..validation import check_integer, numeric_array
from .inputs import gaps_in, known_sigma, white_noise_in, widened
from .measurement import Measurement
from .solver import restore

# Measurements that are rougher than this, as random projections are, say nothing about their noise.
_SMOOTH = 0.25


def solve(
    operator: Any,
    measured: ArrayLike,
    shape: int | Sequence[int] | None = None,
    *,
    sigma: float | None = None,
    method: Any = "grouped",
    quality: str = "balanced",
    channel_axis: ChannelAxis = "auto",
    spacing: Sequence[float] | None = None,
    patch_shape: int | Sequence[int] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: Progress | None = None,
) -> NDArray:
    """Find the array x for which ``measured = operator @ x.ravel() + noise``, with a learned prior.

    Parameters
    ----------
    operator
        A dense or sparse matrix, or a SciPy or PyLops linear operator with an adjoint.
    measured
        The measurements in their natural shape, such as a sinogram. NaN and masked entries are left out.
    shape
        The shape of x. By default, the `dims` of a PyLops operator.
    sigma
        The standard deviation of the noise in the measurements. If None it is estimated where they are smooth
        or redundant enough to show it, and otherwise taken to be 0.
    method, quality, channel_axis, spacing, patch_shape, n_jobs, random_state, progress
        As for `denoise`. Axes are counted in x.

    Returns
    -------
    ndarray
        x, complex if the operator or the measurements are, in the precision of the measurements.
    """
    array = numeric_array("measured", measured)
    try:
        linear = aslinearoperator(operator)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"operator must be a matrix or a linear operator; got {type(operator).__name__}"
        ) from error
    sides: Any = getattr(operator, "dims", None) if shape is None else shape
    if sides is None:
        raise ValueError("shape must be given, because the operator does not say what shape it acts on")
    sides = tuple(check_integer("shape", side, 1) for side in np.atleast_1d(sides))
    if linear.shape != (array.size, math.prod(sides)):
        raise ValueError(
            f"operator must map {math.prod(sides)} values, for shape {sides}, to the {array.size} measured;"
            f" got one of shape {linear.shape}"
        )
    options = Options.of(np.broadcast_to(0.0, sides), locals())
    dtype = np.result_type(
        result_dtype(array.dtype), np.complex64 if linear.dtype.kind == "c" else np.float32
    )
    return restore(
        options, lambda _: Linear(linear, array.astype(dtype), options.layout, known_sigma(options)), dtype
    )


class Linear(Measurement):
    """A is the user's operator, on x in the user's order of axes."""

    steps = 8

    def __init__(
        self, operator: LinearOperator, measured: NDArray, layout: Layout, sigma: NDArray | None
    ) -> None:
        gaps, values = gaps_in(measured), widened(measured)
        self.operator, self.layout, self.seen = operator, layout, ~gaps.ravel()
        self.values = np.where(gaps, 0, values).ravel()
        if sigma is None:
            (found,) = white_noise_in(values[None], gaps[None])
            is_smooth = found and found < _SMOOTH * values.real[~gaps].std()
            sigma = np.array(found if is_smooth else self.unexplained_noise())
        self.sigma = sigma

    def forward(self, x: NDArray) -> NDArray:
        arranged = np.empty(self.layout.shape, self.values.dtype)
        self.layout.view(arranged)[...] = x
        return self.seen * self.operator.matvec(arranged.ravel())

    def adjoint(self, y: NDArray) -> NDArray:
        flat = np.asarray(self.operator.rmatvec(self.seen * y), self.values.dtype)
        return self.layout.view(flat.reshape(self.layout.shape))
