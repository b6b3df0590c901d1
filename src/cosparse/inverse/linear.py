"""Any linear operator, from SciPy or PyLops, as the forward model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from ..arrays.filling import fill_missing
from ..arrays.layout import ChannelAxis, Layout, result_dtype
from ..kernels.blur import blur
from ..noise.drawing import variances_at
from ..noise.model import NoiseModel
from ..parallel import Progress
from ..pipeline.excerpts import draw_excerpts
from ..pipeline.options import Options
from ..pipeline.source import ArraySource
from ..validation import check_integer, numeric_array
from .gappy_noise import measure_between_gaps
from .inputs import gaps_in, known_sigma, widened
from .lone_samples import lone_samples
from .measurement import Measurement
from .solver import restore

# Measurements that are rougher than this, as random projections are, say nothing about their noise.
_SMOOTH = 0.25
# No measurement is trusted to have less than this share of the mean variance.
_LEAST_VARIANCE = 0.05
# A lone measurement is an outlier if this share of it is left after so many steps of fitting it.
_UNEXPLAINED, _FEW_STEPS = 0.5, 3


def solve(
    operator: Any,
    measured: ArrayLike,
    shape: int | Sequence[int] | None = None,
    *,
    sigma: float | None = None,
    noise: Any = "auto",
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
    noise
        As for `denoise`, in the measurements. Those with more noise count for less; correlation is not used.
        A lone one that is far from its neighbours, and that the operator cannot produce, is left out.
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
    options = Options.of(np.broadcast_to(array.dtype.type(0), sides), locals())
    dtype = np.result_type(
        result_dtype(array.dtype), np.complex64 if linear.dtype.kind == "c" else np.float32
    )
    sigmas = _sigmas(array, options)
    return restore(options, lambda _: Linear(linear, array.astype(dtype), options.layout, sigmas), dtype)


def _sigmas(measured: NDArray, options: Options) -> NDArray | None:
    """One σ, or that of each measurement. None if they are too rough to show it."""
    if options.sigma is not None:
        return known_sigma(options)
    source = ArraySource(measured)
    own = Options.of(source, {"noise": options.noise, "channel_axis": None, "mosaic": None})
    if np.isnan(planes := own.layout.planes(measured)).all():
        return None
    model, _ = measure_between_gaps(own, source, (), draw_excerpts(own, source, ()))
    if not (
        isinstance(options.noise, NoiseModel) or 0 < model.sigma < _SMOOTH * np.nanstd(planes[0], dtype=float)
    ):
        return None
    levels = blur(
        np.stack([fill_missing(plane, np.isnan(plane)) for plane in planes]), [1.0] * len(own.extent)
    )
    variances = variances_at(model, levels, own.origin, own.extent).mean(axis=0).ravel()
    return np.sqrt(variances.clip(_LEAST_VARIANCE * variances.mean()))


class Linear(Measurement):
    """A is the user's operator, on x in the user's order of axes, with its rows scaled to one σ."""

    steps = 8

    def __init__(
        self, operator: LinearOperator, measured: NDArray, layout: Layout, sigmas: NDArray | None
    ) -> None:
        gaps, values = gaps_in(measured), widened(measured)
        self.operator, self.layout, self.weights = operator, layout, 1.0 * ~gaps.ravel()
        self.values = np.where(gaps, 0, values).ravel()
        sizes = np.where(gaps, np.nan, np.abs(values) if np.iscomplexobj(values) else values)
        if not gaps.all() and (lone := lone_samples(sizes, float(np.nanstd(sizes))).ravel()).any():
            self.weights[
                lone & (np.abs(self.leftover(lone.astype(values.dtype), _FEW_STEPS)) > _UNEXPLAINED)
            ] = 0
        if sigmas is not None and sigmas.any():
            self.weights *= sigmas.mean() / sigmas
        self.values = self.weights * self.values
        self.sigma = np.array(self.unexplained_noise() if sigmas is None else sigmas.mean())

    def forward(self, x: NDArray) -> NDArray:
        arranged = np.empty(self.layout.shape, self.values.dtype)
        self.layout.view(arranged)[...] = x
        return self.weights * self.operator.matvec(arranged.ravel())

    def adjoint(self, y: NDArray) -> NDArray:
        flat = np.asarray(self.operator.rmatvec(self.weights * y), self.values.dtype)
        return self.layout.view(flat.reshape(self.layout.shape))
