"""The noise model and transforms of one item, from excerpts of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..denoising.grouped import GroupedModel, kernel_order, pass_geometry
from ..denoising.method import Model
from ..denoising.noise_options import NoiseOptions
from ..denoising.oversampling import TwoScales
from ..denoising.pipeline import Standardised, standardise
from ..denoising.repeats import without_repeats
from ..denoising.schedules import SCHEDULES
from ..excerpts import Excerpt
from ..layout import Layout
from ..noise.estimation import fit_noise
from ..noise.model import NoiseModel
from ..patches import Shape, fit_patch

# The overlap, in reaches of the first pass, for each number of axes. A border's influence falls steeply
# beyond one reach, and overlap is dearer the more axes it is on.
_REACHES = {1: 2.0, 2: 1.25, 3: 1.0}
_JOINED = 8


@dataclass(frozen=True)
class Fit:
    """All that the blocks of an item share, so that each can be denoised alone.

    If the item was enlarged by repeating samples, `enlargement` has the factor along each axis.
    """

    noise: NoiseModel
    model: Model
    enlargement: tuple[float, ...] | None = None

    def overlap(self, space: Shape) -> Shape:
        """How far, along each axis, a block must extend for its core to be as good as the whole."""
        model = self.model.model if isinstance(self.model, TwoScales) else self.model
        patch = getattr(model, "patch", ())
        reach = 2.0 * np.array(patch if len(patch) == len(space) else fit_patch(space, 64))
        if isinstance(model, GroupedModel) and len(model.survey.spacing) == len(space):
            schedule, order = SCHEDULES[model.quality], kernel_order(space)
            turned = replace(model.survey, spacing=tuple(model.survey.spacing[axis] for axis in order))
            geometry = pass_geometry(
                tuple(space[axis] for axis in order), schedule.passes[0], schedule, turned
            )
            reach = np.add(geometry.patch, geometry.window)[np.argsort(order)]
        factor = _REACHES.get(len(space), 0.75) + 0.3 * (self.noise.spectrum is not None)
        return tuple(np.ceil(factor * reach * (self.enlargement or 1)).astype(int).tolist())


def reduced_excerpts(
    excerpts: list[Excerpt], layout: Layout
) -> tuple[list[Excerpt], tuple[float, ...] | None]:
    """The excerpts without repeated samples, if most have them, and the factors of enlargement."""
    found = [(each, pair[1]) for each in excerpts if (pair := without_repeats(each.planes(layout)))]
    if 2 * len(found) <= len(excerpts):
        return excerpts, None
    counts = np.min([[along[-1] + 1 for along in places] for _, places in found], axis=0).tolist()
    reduced = []
    for (region, values), places in found:
        for axis, along, count in zip(layout.spatial_axes, places, counts, strict=True):
            values = values.take(np.searchsorted(along, range(count)), axis)
        region = tuple(
            slice(part.start, part.start + n) for part, n in zip(region, values.shape, strict=True)
        )
        reduced.append(Excerpt(region, values))
    return reduced, tuple(len(along) / count for along, count in zip(found[0][1], counts, strict=True))


def settle_noise(
    excerpts: Sequence[Excerpt], sigmas: Sequence[NDArray] | None, noise: NoiseOptions
) -> NoiseModel | None:
    """The model for every block, given each excerpt's σ if the user did. None if there is no noise."""
    layout = noise.layout
    if sigmas is None and not isinstance(noise.noise, NoiseModel):
        return fit_noise([each.planes(layout) for each in excerpts], noise.noise, noise.is_complex)
    # What was given is completed, and checked, as it would be for one array.
    axis = layout.spatial_axes[0]
    joined = np.ma.concatenate([each.values for each in excerpts[:_JOINED]], axis)
    part, item = layout.of_part(joined.shape), (0,) * len(layout.batch_axes)
    sigma = None if sigmas is None else np.concatenate(sigmas[:_JOINED], axis)
    noisy = replace(noise, sigma=sigma, layout=part).standardise(part.planes(joined, item), item, 1)
    return noisy.model if noisy else None


def sigma_planes(sigma: NDArray | None, layout: Layout, is_complex: bool) -> NDArray | None:
    """A block's part of a σ map, in the form that `standardise` takes."""
    if sigma is None:
        return None
    return layout.view(sigma, (0,) * len(layout.batch_axes)).repeat(1 + is_complex, axis=0)


def standardised_excerpts(
    excerpts: Sequence[Excerpt], maps: Sequence[NDArray] | None, model: NoiseModel, noise: NoiseOptions
) -> Iterator[Standardised]:
    """The noisy excerpts. Learning surveys the first, so that one has the detail nearest to their mean."""

    def prepared(index: int) -> Standardised | None:
        excerpt = excerpts[index]
        part = noise.layout.of_part(excerpt.values.shape)
        sigmas = sigma_planes(maps[index] if maps else None, part, noise.is_complex)
        return standardise(excerpt.planes(noise.layout), model, sigmas=sigmas, n_jobs=1)

    # Each is prepared twice, since keeping them all would take more memory than a small block does.
    details = {index: _detail(noisy) for index in range(len(excerpts)) if (noisy := prepared(index))}
    mean = sum(details.values()) / max(1, len(details))
    order = sorted(details, key=lambda index: abs(np.log((details[index] + 0.01) / (mean + 0.01))))
    return filter(None, map(prepared, order))


def _detail(noisy: Standardised) -> float:
    """The mean square of the difference between samples four apart."""
    planes = noisy.field.planes
    powers = []
    for axis in range(1, planes.ndim):
        slices = np.moveaxis(planes, axis, 0)
        lag = min(4, len(slices) - 1)
        powers.append(np.mean(np.square(slices[lag:] - slices[: len(slices) - lag], dtype=np.float64)))
    return float(np.mean(powers))
