"""A denoiser's work on one large array: what is fitted once, and what is then done to each block."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..denoising.noise_options import NoiseOptions
from ..denoising.oversampling import adapted
from ..denoising.pipeline import Standardised, standardise
from ..denoising.recipe import Recipe
from ..denoising.repeats import without_repeats
from ..excerpts import Reader, Region, dask_reader, draw_excerpts
from ..layout import Layout, result_dtype, with_gaps_of
from ..noise.model import NoiseModel
from ..parallel import serial_blas
from ..validation import check_jobs, is_dask, numeric_array
from .fitting import Fit, reduced_excerpts, settle_noise, sigma_planes, standardised_excerpts
from .grid import Block, Grid

#: Larger blocks would save little overlap, and take minutes each.
LARGEST_BLOCK = 2**25
# Arrays past `_SMALL` samples get at least this many blocks, for workers to share.
_SMALL, _FEWEST_BLOCKS = 2**21, 10
# The peak bytes for each real sample in single and in double precision, and what a σ map adds.
_WORKING_BYTES, _MAP_BYTES = {4: 44, 8: 72}, 56


def sample_bytes(dtype: np.dtype, has_map: bool = False) -> int:
    """The memory that denoising takes for each sample, the sample itself included."""
    parts = 2 if dtype.kind == "c" else 1
    working = _WORKING_BYTES[result_dtype(dtype).itemsize // parts] + _MAP_BYTES * has_map
    return dtype.itemsize + parts * working


@dataclass(frozen=True)
class Plan:
    """A `Denoiser` whose options have been checked against an array. It is small, and can be pickled.

    The methods take `sigma` as `Plan.of` returns it, since a map may be as large as the data.

    Attributes
    ----------
    has_map
        Whether σ was given, and varies in space.
    """

    denoiser: Any
    layout: Layout
    dtype: np.dtype
    recipe: Recipe
    has_map: bool

    @classmethod
    def of(cls, denoiser: Any, shape: tuple[int, ...], dtype: np.dtype) -> tuple["Plan", Any]:
        """The plan; and σ, if given, with the data's axes and a length of 1 on those where it is constant."""
        if any(map(math.isnan, shape)):
            raise ValueError("data must have a known shape: call its compute_chunk_sizes() first")
        numeric_array("data", np.broadcast_to(np.zeros((), dtype), shape))
        layout = Layout.of(shape, denoiser.channel_axis, denoiser.batch_axes)
        sigma = _aligned_sigma(denoiser, layout, dtype)
        check_jobs(denoiser.n_jobs)
        options = denoiser.method, denoiser.quality, denoiser.spacing, denoiser.patch_shape
        recipe = Recipe.of(layout, *options, denoiser.random_state)
        has_map = sigma is not None and any(sigma.shape[axis] > 1 for axis in layout.spatial_axes)
        axes = {"channel_axis": layout.channel_axis, "batch_axes": layout.batch_axes}
        return cls(
            replace(denoiser, sigma=None, progress=None, **axes), layout, dtype, recipe, has_map
        ), sigma

    @property
    def sample_bytes(self) -> int:
        """The memory that a block takes for each of its samples."""
        return sample_bytes(self.dtype, self.has_map)

    def block_limit(self, memory: int) -> int:
        """The most samples that a block should have, if it may take `memory` bytes."""
        shared = max(_SMALL, math.prod(self.layout.shape) // _FEWEST_BLOCKS)
        return min(memory // self.sample_bytes, LARGEST_BLOCK, shared)

    def splits_items(self, memory: int) -> bool:
        """Whether items are too large for a block, and so need a `fit` each."""
        return self.layout.item_size > self.block_limit(memory)

    def grid(self, memory: int, fits: Sequence[Fit | None]) -> Grid:
        """Blocks that take at most `memory` bytes each, given the fits if it `splits_items`."""
        if not self.splits_items(memory):
            return Grid.of_items(self.layout, self.block_limit(memory))
        space = self.layout.space
        reach = np.max([(1,) * len(space), *(fit.overlap(space) for fit in fits if fit)], axis=0)
        grid = Grid.of_parts(self.layout, self.block_limit(memory), reach.tolist())
        if grid.overlap_share > 0.5:  # With many axes or channels, only large blocks are worth their overlap.
            grid = Grid.of_parts(self.layout, memory // self.sample_bytes, reach.tolist())
        if (needed := grid.block_size * self.sample_bytes) > memory:
            raise ValueError(
                f"memory leaves {memory / 1e6:,.1f} MB for a block, and the smallest needs"
                f" {needed / 1e6:,.1f} MB: allow more, or name independent axes in batch_axes"
            )
        return grid

    def item_of(self, block: Block) -> tuple[int, ...]:
        """The first item that a block holds."""
        return tuple(block.core[axis].start for axis in self.layout.batch_axes)

    def sample(
        self, read: Reader, sigma: Any, item: tuple[int, ...]
    ) -> tuple[NoiseModel | None, Iterator[Standardised], tuple[float, ...] | None]:
        """An item's noise, excerpts to learn from, and its `Fit.enlargement`."""

        def read_sigmas(regions: Sequence[Region]) -> list[NDArray]:
            places = [sigma_region(sigma, region) for region in regions]
            parts = dask_reader(sigma)(places) if is_dask(sigma) else [sigma[place] for place in places]
            return [self._sigma_of(region, part) for region, part in zip(regions, parts, strict=True)]

        def read_noisy(regions: Sequence[Region]) -> list[NDArray]:
            pairs = zip(read(regions), read_sigmas(regions), strict=True)
            return [np.ma.masked_where(sigmas == 0, values) for values, sigmas in pairs]

        excerpts = draw_excerpts(read_noisy if self.has_map else read, self.layout, item)
        enlargement = None
        if not self.has_map and not isinstance(self.denoiser.noise, NoiseModel):
            excerpts, enlargement = reduced_excerpts(excerpts, self.layout)
        sigmas = None if sigma is None else read_sigmas([each.region for each in excerpts])
        noise = NoiseOptions(None, self.denoiser.noise, self.layout, self.dtype.kind == "c")
        if (model := settle_noise(excerpts, sigmas, noise)) is None:
            return None, iter(()), None
        maps = sigmas if self.has_map else None
        return model, standardised_excerpts(excerpts, maps, model, noise), enlargement

    def fit(self, read: Reader, sigma: Any, item: tuple[int, ...], n_jobs: int | None = 1) -> Fit | None:
        """Fit whatever the denoiser was not given. None if the item has no noise."""
        with serial_blas():
            noise, excerpts, enlargement = self.sample(read, sigma, item)
            if noise and self.denoiser.model_:
                return Fit(noise, self.denoiser.model_, enlargement)
            if not noise or (first := next(excerpts, None)) is None:
                return None
            fields = (each.field for each in itertools.chain([first], excerpts))
            return Fit(
                noise, adapted(self.recipe.learn(fields, first.sigma, n_jobs, None), first), enlargement
            )

    def denoise_items(self, values: NDArray, sigma: NDArray | None, n_jobs: int | None) -> NDArray:
        """Denoise a block of whole items, as in memory."""
        return self.denoiser.denoise(values, sigma=sigma, n_jobs=n_jobs)

    def denoise_part(
        self, values: NDArray, sigma: NDArray | None, block: Block, fit: Fit | None, n_jobs: int | None
    ) -> NDArray:
        """Denoise the region of a block that is part of an item."""
        layout, item = self.layout.of_part(values.shape), (0,) * len(self.layout.batch_axes)
        planes = layout.planes(values, item)
        given = self._sigma_of(block.region, sigma) if self.has_map else None
        sigmas = sigma_planes(given, layout, self.dtype.kind == "c")
        origin = tuple(block.region[axis].start for axis in layout.spatial_axes)
        distinct, places = (fit and fit.enlargement and without_repeats(planes)) or (planes, None)
        if fit and fit.enlargement and places:
            origin = tuple(
                round(start / factor) for start, factor in zip(origin, fit.enlargement, strict=True)
            )
        with serial_blas():
            if fit and (
                noisy := standardise(distinct, fit.noise, sigmas=sigmas, origin=origin, n_jobs=n_jobs)
            ):
                field = replace(noisy.field, extent=self.layout.space)
                replace(noisy, places=places).restore(fit.model.denoise(field, n_jobs, None), planes)
        out = np.empty(values.shape, result_dtype(self.dtype))
        layout.put(out, planes, item)
        return with_gaps_of(values, out)

    def _sigma_of(self, region: Region, sigma: NDArray | None) -> Any:
        """A part of σ, checked and broadcast to the region that it is for."""
        layout = self.layout.of_part(tuple(part.stop - part.start for part in region))
        return NoiseOptions.of(sigma, self.denoiser.noise, layout, self.dtype).sigma


def sigma_region(sigma: Any, region: Region) -> Region:
    """Where σ has its values for a region of the data."""
    return tuple(
        part if length > 1 else slice(0, 1) for part, length in zip(region, sigma.shape, strict=True)
    )


def _aligned_sigma(denoiser: Any, layout: Layout, dtype: np.dtype) -> Any:
    sigma = denoiser.sigma
    if not (is_dask(sigma) and sigma.ndim > 1):
        whole = NoiseOptions.of(sigma.compute() if is_dask(sigma) else sigma, denoiser.noise, layout, dtype)
        if whole.sigma is None:
            return None
        return whole.sigma[tuple(slice(None if stride else 1) for stride in whole.sigma.strides)]
    NoiseOptions.of(1, denoiser.noise, layout, dtype)  # The map's values are checked block by block.
    shape, axis = layout.shape, layout.channel_axis
    if axis is not None and sigma.shape == shape[:axis] + shape[axis + 1 :]:
        return np.expand_dims(sigma, axis)
    aligned = sigma[(None,) * (len(shape) - sigma.ndim)]
    if aligned.ndim > len(shape) or any(n not in (1, m) for n, m in zip(aligned.shape, shape, strict=True)):
        raise ValueError(f"sigma must broadcast to the data's shape {shape}; got shape {sigma.shape}")
    return aligned
