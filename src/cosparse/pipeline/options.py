"""The options of `denoise` and the restorations, checked once against the data."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, Literal, Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from ..arrays.labels import aligned, axis_number
from ..arrays.layout import BatchAxes, ChannelAxis, Layout, Region, SeriesAxis, is_auto, shape_of
from ..arrays.patches import Shape
from ..choices import NoiseKind, Outliers
from ..defects.detector import OutlierDetector
from ..denoising.learning import Model
from ..denoising.method import MethodOptions
from ..noise.model import NoiseModel
from ..parallel import Progress
from ..validation import (
    check_bytes,
    check_callback,
    check_choice,
    check_integer,
    check_jobs,
    check_number,
    is_dask,
)
from .source import ArraySource, Source

MAX_STRENGTH = 10


@dataclass(eq=False)
class Settings:
    """The options of `denoise` as they were given, and what was learned with them."""

    sigma: Any = None
    _: KW_ONLY
    noise: Any = "auto"
    method: Any = "grouped"
    quality: str = "balanced"
    strength: float = 1.0
    outliers: str = "keep"
    stripes: int | str | None = None
    channel_axis: ChannelAxis = "auto"
    batch_axes: BatchAxes = "auto"
    series_axis: SeriesAxis = "auto"
    mosaic: str | None = "auto"
    spacing: Sequence[float] | None = None
    patch_shape: int | Sequence[int] | None = None
    n_jobs: int | None = None
    random_state: Any = 0
    progress: Progress | None = None
    memory: int | str | None = None
    model_: Model | None = field(default=None, repr=False)


class FittedRestoration(Protocol):
    """All that the blocks of an item share when it is deblurred or inpainted."""

    @property
    def noise(self) -> NoiseModel: ...

    def halo(self, options: "Options", is_tight: bool = False) -> NDArray:
        """How far, along each axis, a block must extend."""

    def restore(self, options: "Options", block: Source, item: tuple[int, ...]) -> NDArray:
        """The restored planes of what a block holds of the item."""


Restoration = Callable[["Options", Source, tuple[int, ...]], FittedRestoration]


@dataclass(frozen=True)
class Options:
    """What the user asked for, for one array or one block of it.

    Attributes
    ----------
    sigma
        None, or a NumPy or Dask array with the data's axes, of length 1 where it is constant.
    mosaic
        The side of the colour filter's cell.
    stripes
        The array's axis along which stripes run, if they are to be removed.
    model
        What a fitted `Denoiser` has learned.
    origin, extent
        In space: where the block starts in the whole array, and that array's shape.
    detector
        What finds the outliers that are to be removed, once it has been fitted to an item.
    restoration
        What fits an item, if the task is not denoising.
    missing
        None, or where more samples are missing than the data shows, with axes like those of `sigma`.
    """

    layout: Layout
    dtype: np.dtype
    sigma: Any
    noise: NoiseKind | NoiseModel
    mosaic: int | Literal["auto"] | None
    method: MethodOptions
    strength: float
    removes_outliers: bool
    stripes: int | None
    model: Model | None
    n_jobs: int | None
    progress: Progress | None
    memory: int | None
    origin: Shape
    extent: Shape
    detector: OutlierDetector | None = None
    restoration: Restoration | None = None
    missing: NDArray | None = None

    @classmethod
    def of(cls, like: Any, arguments: Mapping[str, Any], labels: Any = None) -> "Options":
        """Check those `arguments` that `denoise` has, for data with the shape and dtype of `like`.

        Axes may be named after the dimensions of `labels`, if that is a DataArray.
        """
        given = Settings(
            **{each.name: arguments[each.name] for each in fields(Settings) if each.name in arguments}
        )
        layout = layout_for(like.shape, arguments, labels)
        _check_noise(given.noise, like.dtype, given.sigma is not None)
        check_choice("outliers", given.outliers, get_args(Outliers))
        check_jobs(given.n_jobs)
        check_callback("progress", given.progress)
        sigma = (
            None if given.sigma is None else _sigma_with_axes(aligned("sigma", given.sigma, labels), layout)
        )
        method = MethodOptions.of(
            layout, given.method, given.quality, given.spacing, given.patch_shape, given.random_state
        )
        memory = None if given.memory is None else check_bytes("memory", given.memory)
        work = given.n_jobs, given.progress, memory
        return cls(
            layout,
            like.dtype,
            sigma,
            given.noise,
            _mosaic_period(given.mosaic, layout),
            method,
            check_number("strength", given.strength, 0, MAX_STRENGTH),
            given.outliers == "remove",
            _stripes_axis(axis_number("stripes", given.stripes, labels), layout),
            given.model_,
            *work,
            (0,) * len(layout.space),
            layout.space,
        )

    @property
    def has_map(self) -> bool:
        """Whether σ was given, and varies in space."""
        return self.sigma is not None and any(self.sigma.shape[axis] > 1 for axis in self.layout.spatial_axes)

    @property
    def stripe_axes(self) -> tuple[int, int]:
        """In space: the axis along the stripes, and the last other one, by preference no series."""
        along, count = self.layout.spatial_axes.index(self.stripes), len(self.extent)
        others = [axis for axis in range(count) if axis != along]
        return along, max(others, key=lambda axis: (axis != self.layout.series, axis))

    def for_block(self, region: Region, n_jobs: int | None) -> "Options":
        """These options for a region of the whole array. They can be sent to another process."""
        return replace(
            self,
            layout=replace(self.layout, shape=shape_of(region)),
            sigma=None if self.sigma is None else self.sigma[_within(self.sigma, region)],
            missing=None if self.missing is None else self.missing[_within(self.missing, region)],
            origin=self.corner(region),
            n_jobs=n_jobs,
            progress=None,
        )

    def as_volume(self) -> "Options":
        """These options, with any series taken for one more axis of space."""
        return replace(self, layout=replace(self.layout, series_axis=None))

    def corner(self, region: Region) -> Shape:
        """Where in the whole array's space a region starts."""
        pairs = zip(self.origin, self.layout.spatial_axes, strict=True)
        return tuple(start + region[axis].start for start, axis in pairs)

    def sigma_planes(self, regions: Sequence[Region]) -> list[NDArray]:
        """The given σ in regions of single items: for each plane a map, or one number if there is none."""
        planes, first = [], (0,) * len(self.layout.batch_axes)
        parts = ArraySource(self.sigma).read([_within(self.sigma, region) for region in regions])
        for region, part in zip(regions, parts, strict=True):
            sides = (
                n if self.has_map or axis == self.layout.channel_axis else 1
                for axis, n in enumerate(shape_of(region))
            )
            view = self.layout.view(np.broadcast_to(_checked_sigma(part), tuple(sides)), first)
            planes.append(view.repeat(1 + (self.dtype.kind == "c"), axis=0))
        return planes

    def masked(self, region: Region, values: NDArray) -> NDArray:
        """The values of a region, masked also where they were said to be missing."""
        if self.missing is None:
            return values
        return np.ma.MaskedArray(
            values, np.broadcast_to(self.missing[_within(self.missing, region)], values.shape)
        )


def _within(array: Any, region: Region) -> Region:
    """A region of the data as one of an array that has length 1 where it is constant."""
    return tuple(part if n > 1 else slice(0, 1) for part, n in zip(region, array.shape, strict=True))


def layout_for(shape: Shape, arguments: Mapping[str, Any], labels: Any) -> Layout:
    """The roles of the axes, as far as the arguments and the shape tell them."""
    names: Any = arguments.get("batch_axes", ())
    names = () if is_auto(names) else [names] if isinstance(names, str) or not np.iterable(names) else names
    batch = [axis_number("batch_axes", name, labels) for name in names]
    channel, series = (
        axis_number(name, arguments.get(name, "auto"), labels) for name in ("channel_axis", "series_axis")
    )
    return Layout.of(shape, channel, batch, series)


def _stripes_axis(axis: Any, layout: Layout) -> int | None:
    if axis is None:
        return None
    number = check_integer("stripes", axis, -len(layout.shape), len(layout.shape) - 1) % len(layout.shape)
    if number not in layout.spatial_axes or len(layout.space) < 2:
        raise ValueError(
            f"stripes must be one of at least two axes of space; got {axis!r}, and the data of shape"
            f" {layout.shape} has the spatial axes {layout.spatial_axes}"
        )
    return number


def _mosaic_period(pattern: Any, layout: Layout) -> int | Literal["auto"] | None:
    if pattern is None or is_auto(pattern):
        return pattern
    if not (isinstance(pattern, str) and pattern.isalpha() and len(pattern) in (4, 9, 16, 36)):
        raise ValueError(
            "mosaic must be 'auto', None, or a letter for each site of a square cell of 2, 3, 4 or 6 samples"
            f" a side, such as 'RGGB'; got {pattern!r}"
        )
    if len(layout.space) < 2:
        raise ValueError(f"mosaic needs two spatial axes; the data has shape {layout.shape}")
    return math.isqrt(len(pattern))


def _check_noise(noise: Any, dtype: np.dtype, has_sigma: bool) -> None:
    kinds = get_args(NoiseKind)
    if not isinstance(noise, NoiseModel) and not (isinstance(noise, str) and noise in kinds):
        raise ValueError(f"noise must be a NoiseModel or one of {', '.join(map(repr, kinds))}; got {noise!r}")
    if dtype.kind == "c" and _needs_real_values(noise):
        raise ValueError("noise must be 'auto' or 'gaussian' for complex data: its parts have Gaussian noise")
    if has_sigma and noise not in ("auto", "gaussian", "rician"):
        raise ValueError(
            "sigma goes only with noise='auto', 'gaussian' or 'rician'; for known photon noise,"
            " pass noise=NoiseModel.poisson(gain, offset=..., read_sigma=...) alone"
        )


def _needs_real_values(noise: str | NoiseModel) -> bool:
    if isinstance(noise, NoiseModel):
        return noise.rician or any(curve.speckle for curve in noise.curves)
    return noise in ("poisson", "rician", "speckle")


def _sigma_with_axes(sigma: Any, layout: Layout) -> Any:
    if isinstance(sigma, NoiseModel):
        raise TypeError("sigma must be a number or a map; pass a NoiseModel as noise")
    shape, axis = layout.shape, layout.channel_axis
    is_lazy = is_dask(sigma) and sigma.ndim > 1  # Its values are checked as they are read.
    sigma = sigma.compute() if is_dask(sigma) and not is_lazy else sigma
    if not is_lazy and np.ndim(sigma) == 0:
        number = np.asarray(sigma).item() if hasattr(sigma, "ndim") else sigma
        return np.full((1,) * len(shape), check_number("sigma", number, 0))
    values = sigma if is_lazy else _checked_sigma(np.asarray(sigma))
    given = values.shape
    if axis is not None and values.shape == shape[:axis] + shape[axis + 1 :]:
        values = values[*[slice(None)] * axis, None]
    elif axis is not None and values.shape == (shape[axis],):
        values = values.reshape(-1, *(1,) * (len(shape) - 1 - axis))
    if values.ndim > len(shape) or any(
        n not in (1, m) for n, m in zip(values.shape[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"sigma must broadcast to the data's shape {shape}; got shape {given}")
    values = values[(None,) * (len(shape) - values.ndim)]
    for axis in range(0 if is_lazy else values.ndim):
        if (values == (first := values.take([0], axis))).all():
            values = first
    return values


def _checked_sigma(values: NDArray) -> NDArray:
    if values.dtype.kind not in "iuf":
        raise TypeError(f"sigma must be a number or an array of real numbers; got dtype {values.dtype}")
    if (values < 0).any() or np.isinf(values).any():
        raise ValueError("sigma must be finite and at least 0, or NaN where samples are to be left alone")
    return np.nan_to_num(values.astype(np.float64), copy=False)
