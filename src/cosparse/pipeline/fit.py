"""The one fit: an item's noise, and what the method learns, from its excerpts."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ..arrays.repeats import without_repeats
from ..denoising.learning import Model, learn
from ..denoising.oversampling import binning_for
from ..noise.curve import VarianceCurve
from ..noise.estimation import fit_noise
from ..noise.model import NoiseModel
from ..noise.scaling import typical_value
from ..parallel import serial_blas
from .excerpts import POSITIONS, Excerpt, draw_excerpts
from .options import Options
from .source import Source
from .standardise import Standardised, standardise

# A given σ this many times the estimate, or the reverse, is probably in other units.
_IMPLAUSIBLE = 8
_FEWEST_TO_JUDGE = 256
# Excerpts of enlarged data are drawn up to this many times larger, to hold enough distinct samples.
_MOST_GROWTH = 8
# A halo, in reaches of the method, for each number of axes. A border's influence falls steeply beyond one
# reach, and overlap is dearer the more axes it is on.
_REACHES = {1: 2.0, 2: 1.25, 3: 1.0}


@dataclass(frozen=True)
class Fitted:
    """All that the blocks of an item share, so that each can be denoised alone.

    Attributes
    ----------
    model
        None if the item has no noise.
    whole
        The item, ready for the method, if its only excerpt was all of it.
    """

    noise: NoiseModel
    model: Model | None
    whole: Standardised | None = field(default=None, repr=False)

    def halo(self, options: Options) -> NDArray:
        """How far, along each axis, a block must extend for its core to be as good as the whole."""
        space = options.layout.space
        reach = self.model.halo(space, options.method) if self.model else np.ones(len(space))
        factor = _REACHES.get(len(space), 0.75) + 0.3 * (self.noise.spectrum is not None)
        return np.ceil(factor * reach * (self.noise.enlargement or 1)).astype(int)


def fit(options: Options, source: Source, item: tuple[int, ...]) -> Fitted:
    """Fit whatever the options do not give."""
    with serial_blas():
        noise, excerpts = measure_noise(options, source, item)
        is_whole = excerpts[0].region == options.layout.region_of(item)
        if options.model and not is_whole:
            return Fitted(noise, options.model)
        if not (noisy := _standardised(options, noise, excerpts)):
            return Fitted(noise, None)
        return Fitted(noise, options.model or _learn(options, noisy, ()), noisy[0] if is_whole else None)


def fit_model(arrays: Iterable[tuple[Options, Source, int | None]]) -> Model:
    """Learn from several arrays, which are seen one at a time: from all items of each, or at most so many."""
    items = (
        (options, noisy)
        for options, source, most in arrays
        for item in options.layout.items(most)
        if (noisy := _standardised(options, *measure_noise(options, source, item)))
    )

    def later_excerpts(axes: int) -> Iterable[Standardised]:
        for later, noisy in items:
            if len(later.extent) != axes:
                raise ValueError(
                    f"data must all have {axes} spatial axes like the first; got shape {later.layout.shape}"
                )
            yield from noisy

    with serial_blas():
        for options, first in items:
            return _learn(options, first, later_excerpts(len(options.extent)))
    raise ValueError("data must hold an array with noise in it to learn from")


def _standardised(options: Options, noise: NoiseModel, excerpts: Sequence[Excerpt]) -> list[Standardised]:
    return [noisy for excerpt in excerpts if (noisy := standardise(options, noise, excerpt))]


def _learn(options: Options, first: Sequence[Standardised], others: Iterable[Standardised]) -> Model:
    whitened, noise = [each.whitened for each in first], first[0].model
    later = (each.whitened for each in others)
    model = learn(options.method, whitened, later, noise.sigma, options.n_jobs, options.progress)
    # The margin for a camera's processing hides fine detail from the test for oversampling.
    return replace(model, binning=None if noise.processed and first[0].whitenings else binning_for(whitened))


def measure_noise(
    options: Options, source: Source, item: tuple[int, ...] | None = None
) -> tuple[NoiseModel, list[Excerpt]]:
    """The noise of one item, or one model for all, and the excerpts in which it was measured."""
    excerpts, given = draw_excerpts(options, source, item), options.noise
    enlargement = given.enlargement if isinstance(given, NoiseModel) else None
    stack = np.stack([each.planes for each in excerpts], axis=1)
    if not options.has_map and (enlargement or not isinstance(given, NoiseModel)):
        stack, enlargement = _distinct(excerpts, options.extent) or (stack, None)
    if enlargement and excerpts[0].planes.shape[1:] != options.layout.space:
        larger = draw_excerpts(
            options, source, item, POSITIONS * min(round(math.prod(enlargement)), _MOST_GROWTH)
        )
        if found := _distinct(larger, options.extent):
            excerpts, (stack, enlargement) = larger, found
    with serial_blas():
        if isinstance(given, NoiseModel):
            model = _sparing_clean_channels(given, stack)
        elif options.sigma is None:
            model = fit_noise(stack, given, options.dtype.kind == "c")
        else:
            model = _from_sigmas(excerpts, given == "rician", stack)
    return replace(model, enlargement=enlargement) if enlargement != model.enlargement else model, excerpts


def _distinct(excerpts: Sequence[Excerpt], extent: Sequence[int]) -> tuple[NDArray, tuple[float, ...]] | None:
    """If most excerpts repeat their samples: a stack of them without the repeats, and the factors."""
    reduced = [pair[0] for each in excerpts if (pair := without_repeats(each.planes, extent))]
    if 2 * len(reduced) <= len(excerpts):
        return None
    shape = np.min([planes.shape for planes in reduced], axis=0)
    stack = np.stack([planes[*map(slice, shape)] for planes in reduced], axis=1)
    return stack, tuple((excerpts[0].planes.shape / shape)[1:].tolist())


def _from_sigmas(excerpts: Sequence[Excerpt], is_rician: bool, stack: NDArray) -> NoiseModel:
    """The model for the σ that was given, which is checked against the data."""
    found = fit_noise(stack, "rician" if is_rician else "gaussian", is_rough=True)
    sigmas = np.stack([each.sigmas for each in excerpts if each.sigmas is not None], axis=1)
    typical = [
        0.0 if curve.is_silent or not each.any() else typical_value(each[each > 0])
        for each, curve in zip(sigmas, found.curves, strict=True)
    ]
    overall = math.sqrt(sum(sigma**2 for sigma in typical) / (sum(map(bool, typical)) or 1))
    can_judge = overall and stack[0].size >= _FEWEST_TO_JUDGE
    if can_judge and not 1 / _IMPLAUSIBLE < overall / found.sigma < _IMPLAUSIBLE:
        warnings.warn(
            f"sigma is {overall:.3g}, but the noise in the data has an estimated sigma of"
            f" {found.sigma:.3g}. Give sigma in the data's units, or leave it out.",
            stacklevel=1,
        )
    return NoiseModel(overall, tuple(map(VarianceCurve.constant, typical)), rician=found.rician)


def _sparing_clean_channels(model: NoiseModel, stack: NDArray) -> NoiseModel:
    """One curve for all channels does not mean that a channel such as alpha has noise."""
    if len(model.curves) == len(stack) or model.mixing is not None:
        return model
    curves = zip(
        model.channel_curves(len(stack)), fit_noise(stack, "gaussian", is_rough=True).curves, strict=True
    )
    return replace(model, curves=tuple(found if found.is_silent else curve for curve, found in curves))
