"""Small patches split into coarse and fine detail: what the level of noise is measured on.

Patches are ranked by their coarse DCT coefficients and measured on their fine ones. Noise is independent
between the two, or nearly so, and picking the flattest patches therefore does not bias the measurement.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape, fit_patch, sample_patches
from ..learners.operators import dct_operator

_PATCH_COUNT = 12_000
_ENOUGH = 100
# Under this many samples, equal neighbours are the only sign of a drawing.
_ICON = 200
# Each patch size, and the samples that it needs.
_SIZES = {49: 9800, 25: 5000, 16: 1000, 9: 100, 4: 0}
# Relative to a typical patch; patches with no-data values such as −3e38 are left out.
_LOUDEST = 1e15


class Detail(NamedTuple):
    """The patches of one plane that hold noise. Coefficients are in units of `scale`."""

    level: NDArray  #: Each patch's mean.
    roughness: NDArray  #: The mean square of its coarse coefficients.
    fine: NDArray  #: Its fine coefficients.
    coefficients: NDArray  #: All of them but the mean, from coarse to fine.
    scale: float
    independence: float  #: What a patch counts for, given how much patches overlap.
    fills: NDArray  #: The values of padding, masks and saturated regions.

    @property
    def coarse(self) -> NDArray:
        """The coefficients whose mean square is the roughness."""
        return _split(self.coefficients)[0]

    def swapped(self) -> "Detail":
        """Measure the coarse coefficients and rank by the fine ones."""
        coarse = self.coarse
        roughness = mean_square(self.fine)
        typical = mean_square(coarse[roughness <= np.median(roughness)].T)
        return self._replace(roughness=roughness, fine=coarse / np.sqrt(typical / typical.mean() + 1e-6))


def measure_channels(stack: NDArray, is_rough: bool = False) -> list[Detail | None]:
    """The detail of each channel of a stack (channels, blocks, *space)."""
    count = 2000 if is_rough else max(2000, _PATCH_COUNT // math.isqrt(len(stack)))
    return [measure_detail(planes, count) for planes in stack]


def measure_detail(stack: NDArray, count: int = _PATCH_COUNT) -> Detail | None:
    """Sample the blocks of one plane, stacked along the first axis. None means that there is no noise."""
    if stack.size < _ICON and 3 * np.count_nonzero(stack[..., 1:] == stack[..., :-1]) > stack.size:
        return None
    rows, patch = _complete_patches(stack, count)
    if len(rows) == 0 or rows.shape[1] < 2:
        present = stack[~np.isnan(stack)]
        return measure_detail(present[None], count) if 1 < present.size < stack.size else None
    independence = min(1.0, 2.5 * stack.size / rows.size)
    with np.errstate(over="ignore"):
        steps = rows - rows[:, :1]
        constant = ~steps.any(axis=1)
        if constant.all():
            return None
        sizes = np.abs(steps[np.flatnonzero(~constant)[:200]]).max(axis=1)
        scale = float(min(np.quantile(sizes, 0.5, method="lower"), np.finfo(steps.dtype).max))
        steps /= scale
    if not -_LOUDEST < steps.min() <= steps.max() < _LOUDEST:
        sane = np.abs(steps).max(axis=1) < _LOUDEST
        rows, steps, constant = rows[sane], steps[sane], constant[sane]
        if constant.all():
            return None
    level = rows[:, 0] + scale * steps.mean(axis=1).astype(np.float64)
    coefficients = steps @ _dct_by_frequency(patch).T.astype(steps.dtype)
    coarse, fine = _split(coefficients)
    roughness = mean_square(coarse)

    fills = np.unique(rows[constant, 0])
    if fills.size:
        noisy = np.isin(rows, fills).sum(axis=1) < max(1, math.isqrt(rows.shape[1]) - 2)
        # Sparse counts are mostly zeros too, but unlike a drawing they rise from them, with a flat spectrum.
        is_flat = _has_flat_spectrum(coefficients[~constant])
        if (
            is_flat
            and fills[-1] <= np.median(level[~constant])
            and noisy.sum() < 0.3 * np.count_nonzero(~constant)
        ):
            noisy, fills = ~constant, fills[:0]
        elif noisy.sum() < 0.1 * np.count_nonzero(~constant):
            return None
        level, roughness, fine, coefficients = (
            part[noisy] for part in (level, roughness, fine, coefficients)
        )
    return Detail(level, roughness, fine.astype(np.float64), coefficients, scale, independence, fills)


def _has_flat_spectrum(coefficients: NDArray) -> bool:
    """Whether the patches, each counting the same, spread their energy evenly."""
    shares = np.mean(coefficients**2 / mean_square(coefficients)[:, None], axis=0)
    low, high = np.quantile(shares, [0.15, 0.85])
    return bool(high < 1.7 * low)


def _split(coefficients: NDArray) -> tuple[NDArray, NDArray]:
    """Coarse and fine coefficients. The very coarsest say little about the fine ones, and are in neither."""
    width = coefficients.shape[1]
    return coefficients[:, width // 9 : int(0.6 * width)], coefficients[:, int(0.6 * width) :]


def mean_square(rows: NDArray) -> NDArray:
    """The mean square of each row."""
    return np.einsum("ij,ij->i", rows, rows, dtype=np.float64) / max(1, rows.shape[1])


@functools.lru_cache(maxsize=64)
def _dct_by_frequency(patch: Shape) -> NDArray:
    """The DCT of a patch without its mean, as rows from coarse to fine."""
    frequency = functools.reduce(np.add.outer, [np.arange(side) / side for side in patch])
    return dct_operator(patch)[np.argsort(frequency, axis=None, kind="stable")[1:]]


def _complete_patches(stack: NDArray, count: int) -> tuple[NDArray, Shape]:
    """Patches without missing samples, of the largest size that gives enough of them."""
    space = stack.shape[1:]
    for size, needed in _SIZES.items():
        if stack.size >= needed:
            patch = fit_patch(space, size if len(space) > 1 else max(4, size // 3))
            wanted = min(count, max(2000, stack.size // 4))
            rows = sample_patches(stack, patch, wanted, np.random.default_rng(0))
            complete = ~np.isnan(rows).any(axis=1)
            if complete.sum() >= max(min(_ENOUGH, len(rows) / 2), 0.1 * len(rows)):
                break
    return (rows if complete.all() else rows[complete]), patch
