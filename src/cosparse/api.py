"""`denoise`, and `Denoiser`, which keeps what it has learned."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import storage
from .denoising.method import Model
from .denoising.noise_options import NoiseOptions
from .denoising.oversampling import adapted
from .denoising.pipeline import Standardised
from .denoising.recipe import Recipe
from .labelled import is_labelled, positional_options, relabelled
from .layout import BatchAxes, ChannelAxis, Layout, result_dtype, with_gaps_of
from .parallel import Progress, map_in_order, serial_blas, split_progress
from .validation import check_bytes, check_callback, check_jobs, is_dask, numeric_array

# Items up to this many samples share the cores better side by side than one after another.
_SMALL_ITEM = 300**2


def denoise(
    data: ArrayLike,
    sigma: Any = None,
    *,
    noise: Any = "auto",
    method: Any = "grouped",
    quality: str = "balanced",
    channel_axis: ChannelAxis = "auto",
    batch_axes: BatchAxes = (),
    spacing: Sequence[float] | None = None,
    patch_shape: int | Sequence[int] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    progress: Progress | None = None,
    memory: int | str | None = None,
) -> Any:
    """Remove the noise from a signal, image, volume or series, learning only from the data itself.

    Parameters
    ----------
    data
        Real or complex numbers in any units, with up to five spatial axes. It is never modified.
        A Dask array gives a lazy Dask array, and an xarray DataArray keeps its labels.
    sigma
        The noise's standard deviation in the data's units, for each real component: a number, one for each
        channel, or a map. The noise is then white and Gaussian, unless `noise` is "rician".
    noise
        "auto" estimates how the noise depends on the level, its clipping, and its correlation in space and
        between channels. "gaussian" is white noise, "poisson" has a variance that is linear in the level,
        "correlated" always gets a spectrum, and "rician" is for magnitude MRI. A `NoiseModel` is used as is.
    method
        "grouped", the best; "transform-ksvd", "subset-pursuit", "analysis-ksvd" or "finite-difference",
        which project each patch with one operator; a learner, fitted or not; or an operator as an array.
    quality
        "fast", "balanced" or "best": how much work the grouped method does.
    channel_axis
        The axis of colours or channels, which are denoised jointly, or None. "auto" takes a last axis of
        length 2 to 4, if there are at least two more besides `batch_axes`.
    batch_axes
        Axes whose items are denoised independently, each with its own noise estimate.
    spacing
        The distance between samples along each axis of `data`. Patches are shorter along coarse axes.
    patch_shape
        The patch that transforms are learned on: a side for each spatial axis, or one for all.
    n_jobs
        The number of threads; None means every core. It never changes the result.
    random_state
        Seeds the choice of training patches.
    progress
        Called now and then with the share of the work that is done, from 0 to 1.
    memory
        For a Dask array, what each task may take, in bytes or as text such as "500MB". It sets the size of
        the chunks. By default, half of the memory that the machine or worker has for each thread.

    Returns
    -------
    ndarray
        The same shape and units, not clipped. float64 for float64 and for integers wider than 16 bits, else
        float32; likewise for complex data. NaN, infinite and masked entries come back as they were.

    Examples
    --------
    >>> import numpy as np, cosparse
    >>> clean = np.kron(np.eye(4), np.ones((16, 16)))
    >>> noisy = clean + 0.2 * np.random.default_rng(0).standard_normal(clean.shape)
    >>> bool(np.std(cosparse.denoise(noisy) - clean) < 0.05)
    True
    """
    denoiser = Denoiser(
        sigma,
        noise=noise,
        method=method,
        quality=quality,
        channel_axis=channel_axis,
        batch_axes=batch_axes,
        spacing=spacing,
        patch_shape=patch_shape,
        n_jobs=n_jobs,
        random_state=random_state,
        progress=progress,
        memory=memory,
    )
    return denoiser.denoise(data)


@dataclass(eq=False)
class Denoiser:
    """The options of `denoise`, and the transforms learned with them.

    A fitted denoiser keeps its transforms; an unfitted one learns from each input, as `denoise` does. Either
    estimates the noise of each input again, unless it was given `sigma` or a `NoiseModel`.

    Attributes
    ----------
    model_
        What `fit` learned, or None.
    """

    sigma: Any = None
    _: KW_ONLY
    noise: Any = "auto"
    method: Any = "grouped"
    quality: str = "balanced"
    channel_axis: ChannelAxis = "auto"
    batch_axes: BatchAxes = ()
    spacing: Sequence[float] | None = None
    patch_shape: int | Sequence[int] | None = None
    n_jobs: int | None = None
    random_state: Any = 0
    progress: Progress | None = None
    memory: int | str | None = None
    model_: Model | None = field(default=None, repr=False)

    def fit(self, data: ArrayLike | Iterable[ArrayLike]) -> Self:
        """Learn from one noisy array, or from an iterable of them, which is read once and not kept."""
        items = self._noisy_items(data)
        with serial_blas():
            if (found := next(items, None)) is None:
                raise ValueError("data must hold an array with noise in it to learn from")
            recipe, first = found
            fields = itertools.chain([first.field], (item.field for _, item in items))
            self.model_ = adapted(recipe.learn(fields, first.sigma, self.n_jobs, self.progress), first)
        return self

    def denoise(self, data: ArrayLike, **options: Any) -> Any:
        """Denoise an array. `options`, such as `sigma`, replace the stored ones for this call."""
        if options:
            return replace(self, **options).denoise(data)
        if is_labelled(data):
            return relabelled(data, self._positional(data).denoise(data.data))  # type: ignore[union-attr]
        if is_dask(data):
            from .chunked.lazy import denoise_lazily

            return denoise_lazily(self, data)
        array, layout, noise, recipe = self._checked(data)
        out = np.empty(array.shape, result_dtype(array.dtype))

        def run(item: tuple[int, ...], n_jobs: int | None = 1, progress: Progress | None = None) -> None:
            planes = layout.planes(array, item)
            self._denoise_planes(planes, noise.standardise(planes, item, n_jobs), recipe, n_jobs, progress)
            layout.put(out, planes, item)

        items = list(layout.items())
        stages = split_progress(self.progress, [1] * len(items))
        with serial_blas():
            if len(items) > 1 and math.prod(layout.space) <= _SMALL_ITEM:
                for _, stage in zip(map_in_order(run, items, self.n_jobs), stages, strict=True):
                    if stage:
                        stage(1.0)
            else:
                for item, stage in zip(items, stages, strict=True):
                    run(item, self.n_jobs, stage)
        return with_gaps_of(array, out)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Store the options and what was learned, for `cosparse.load`."""
        storage.save(self, path, overwrite=overwrite)

    def _check_stored(self) -> None:
        if self.model_ is not None and not hasattr(self.model_, "patch"):
            raise ValueError(f"model_ must be what a method has learned; got a {type(self.model_).__name__}")

    def _positional(self, data: Any) -> Self:
        return replace(self, **positional_options(data, self.channel_axis, self.batch_axes, self.sigma))

    def _checked(self, data: Any) -> tuple[NDArray, Layout, NoiseOptions, Recipe]:
        array = numeric_array("data", data)
        layout = Layout.of(array.shape, self.channel_axis, self.batch_axes)
        noise = NoiseOptions.of(self.sigma, self.noise, layout, array.dtype)
        check_jobs(self.n_jobs)
        if self.memory is not None:
            check_bytes("memory", self.memory)
        check_callback("progress", self.progress)
        recipe = Recipe.of(
            layout, self.method, self.quality, self.spacing, self.patch_shape, self.random_state
        )
        return array, layout, noise, recipe

    def _noisy_items(self, data: Any) -> Iterator[tuple[Recipe, Standardised]]:
        axes = None
        for each in [data] if _is_one_array(data) else data:
            for recipe, noisy in self._items_of(each):
                if (count := noisy.field.planes.ndim - 1) != (axes := axes or count):
                    raise ValueError(
                        f"data must all have {axes} spatial axes like the first array;"
                        f" got shape {np.shape(each)}"
                    )
                yield recipe, noisy

    def _items_of(self, data: Any) -> Iterator[tuple[Recipe, Standardised]]:
        if is_labelled(data):
            yield from self._positional(data)._items_of(data.data)
        elif is_dask(data):
            from .chunked.lazy import training_excerpts

            yield from training_excerpts(self, data)
        else:
            array, layout, noise, recipe = self._checked(data)
            for item in layout.items():
                if standardised := noise.standardise(layout.planes(array, item), item, self.n_jobs):
                    yield recipe, standardised

    def _denoise_planes(
        self,
        planes: NDArray,
        noisy: Standardised | None,
        recipe: Recipe,
        n_jobs: int | None,
        progress: Progress | None,
    ) -> None:
        if noisy:
            learning, denoising = split_progress(progress, [0 if self.model_ else 1, 5])
            model = self.model_ or adapted(recipe.learn([noisy.field], noisy.sigma, n_jobs, learning), noisy)
            noisy.restore(model.denoise(noisy.field, n_jobs, denoising), planes)
        elif progress:
            progress(1.0)


def _is_one_array(data: Any) -> bool:
    """Nested lists of numbers are one array; a list of arrays is several."""
    if isinstance(data, list | tuple):
        return not any(getattr(item, "ndim", 0) for item in data)
    return hasattr(data, "__array__") or isinstance(data, str) or not np.iterable(data)
