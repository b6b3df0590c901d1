"""The papers' denoiser: one operator for all patches, and optimised backward greedy pursuit on each."""

import copy
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..operators import check_patch_shape, dct_operator, finite_difference_operator
from ..parallel import Progress, serial_blas, split_progress
from ..patches import Shape, filter_patches, fit_patch, sample_from_all
from ..pursuit import Analysis
from ..validation import check_array, check_choice, check_sides, unit_rows
from .finishing import wiener_finish
from .method import Field
from .pilot import threshold_patches

METHODS = ("transform-ksvd", "subset-pursuit", "analysis-ksvd", "finite-difference")

_PATCH_SIZE = 64
_MAX_PATCH_SIZE = 400
# A patch may move by this many standard deviations of the noise, root mean square.
_TOLERANCE = 1.15
_TUNED_PATCHES, _PAPERS_PATCHES = 10_000, 20_000
# Patches whose standard deviation is under this hold little but noise, and teach nothing.
_TEXTURE_FLOOR = 1.5
# Photographs are at 0.4 and more on the scale of `_is_piecewise_constant`, drawings at 0.1.
_PIECEWISE_CONSTANT = 0.33
_GRID = 0.5
_IN_DATA_UNITS = ("gamma", "alpha", "threshold")
# The pursuit amplifies rounding errors, which float32 keeps well under the noise up to this contrast.
_FLOAT32_CONTRAST = 1000.0


@dataclass(frozen=True)
class PursuitModel:
    """One operator for every patch.

    Attributes
    ----------
    operator
        Unit rows; or the stacked transforms of a union, which thresholds each patch in the best of them.
    patch
        The shape of the patches that they act on.
    history
        That of the operator's learner; empty if it had none.
    finish
        Whether the pursuit's result, averaged with that for the DCT, only guides a Wiener filter. It does for
        the learned methods that are chosen by name. A learner or operator that is passed in gets the pursuit
        alone, so that operators can be compared.
    """

    operator: NDArray
    patch: Shape
    history: dict[str, list[float]]
    finish: bool = False

    def _check_stored(self) -> None:
        size = math.prod(check_sides("patch", self.patch))
        check_array(
            "operator", self.operator, (None, size, size) if np.ndim(self.operator) == 3 else (None, size)
        )
        if abs(self.operator).max() > 1.01 or not np.allclose(
            np.linalg.norm(self.operator, axis=-1), 1, atol=0.01
        ):
            raise ValueError("operator must have rows of length 1")

    def denoise(self, field: Field, n_jobs: int | None, progress: Progress | None) -> NDArray:
        """Estimate the noise-free planes. Where the patch does not fit, the DCT of a smaller one is used."""
        space = field.planes.shape[1:]
        operator, patch = self.operator, (1,) * (len(space) - len(self.patch)) + tuple(self.patch)
        if len(patch) > len(space) or any(np.greater(patch, space)):
            patch = fit_patch(space, operator.shape[-1])
            operator = dct_operator(patch)
        stages = split_progress(progress, [3, 1.5, 1] if self.finish else [1])
        with serial_blas():
            if operator.ndim == 3:
                return threshold_patches(
                    field.planes, operator, patch, 1, (0,) * len(patch), n_jobs, progress
                )
            estimate = filter_patches(
                field.planes, patch, _Projector(operator), n_jobs=n_jobs, progress=stages[0]
            )
            if not self.finish:
                return estimate
            # A greedy pursuit jumps with the least change of its input; the DCT's does not, and steadies it.
            cosines = _Projector(dct_operator(patch))
            estimate += filter_patches(field.planes, patch, cosines, n_jobs=n_jobs, progress=stages[1])
            estimate /= 2
            return wiener_finish(field.planes, estimate, patch, n_jobs, stages[2])


class _Projector:
    """Moves each patch onto the smallest subspace within the noise's reach, and weights it by sparsity."""

    def __init__(self, operator: NDArray) -> None:
        self.size = operator.shape[1]
        analyses = Analysis(operator, np.float32), Analysis(operator, np.float64)
        self.single, self.double = ((analysis, analysis.synthesis()) for analysis in analyses)

    def __call__(self, rows: NDArray, channel: int) -> NDArray:
        return 1 / (1 + self.project(rows[:, : self.size]))

    def project(self, patches: NDArray) -> NDArray:
        """Project in place, and return the dimension of each patch's subspace."""
        means = np.einsum("ij->i", patches)[:, None] / self.size
        details = patches - means
        energies = np.einsum("ij,ij->i", details, details)
        limit = _TOLERANCE**2 * self.size
        busy = np.flatnonzero(energies > limit)
        analysis, synthesis = self.double if energies.max() > _FLOAT32_CONTRAST**2 else self.single
        details = details[busy].astype(analysis.dtype, copy=False)
        before = analysis.coefficients(details)
        z = before.copy()
        _, ranks = analysis.pursue(z, True, self.size - 1, limit)
        z -= before
        change = z @ synthesis
        estimates = patches[busy] + change
        patches[:] = means
        patches[busy] = estimates
        dimensions = np.ones(len(patches), patches.dtype)
        dimensions[busy] = self.size - ranks
        return dimensions


def learn(
    method: Any,
    fields: Iterable[Field],
    sigma: float,
    *,
    patch: Shape | None,
    spacing: tuple[float, ...] | None,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: Progress | None,
) -> PursuitModel:
    """The model for a name in METHODS, a learner or an operator. A fitted learner is not fitted again.

    The fields are seen once, one at a time. `sigma` is the noise in the data's own units. A learner with
    a numeric `gamma`, `alpha` or `threshold` is shown the patches in those; any other, in units of the noise.
    """
    fields = iter(fields)
    if (first := next(fields, None)) is None:
        raise ValueError("there is no data to learn from")
    space = first.planes.shape[1:]
    if patch is not None and len(patch := check_patch_shape(patch)) != len(space):
        raise ValueError(f"patch_shape must have one side for each of the {len(space)} axes; got {patch}")
    named = isinstance(method, str)
    if named:
        check_choice("method", method, METHODS)
    elif (operator := _operator_in(method)) is not None:
        width = operator.shape[-1]
        patch = patch or _patch_for(width, len(space))
        if math.prod(patch) < width and any(np.equal(patch, space)):  # It was shrunk to fit the data.
            return PursuitModel(dct_operator(patch), patch, {})
        if math.prod(patch) != width:
            raise ValueError(f"patch_shape must hold {width} samples, the width of the operator; got {patch}")
        if hasattr(method, "components_") or not hasattr(method, "fit"):
            return PursuitModel(operator, patch, copy.deepcopy(getattr(method, "history_", {})))

    patch = patch or fit_patch(space, _PATCH_SIZE, spacing)
    if (size := math.prod(patch)) > _MAX_PATCH_SIZE:
        raise ValueError(f"patch_shape must hold at most {_MAX_PATCH_SIZE} samples; got {patch}")
    if method == "finite-difference" and size > 1:
        return PursuitModel(finite_difference_operator(patch), patch, {})
    count = _TUNED_PATCHES if named else _PAPERS_PATCHES
    samples = _training_patches(itertools.chain([first], fields), patch, count, rng)
    if size < 4 or len(samples) < 8 * size:  # Too little to learn from.
        return PursuitModel(dct_operator(patch), patch, {}, named)
    if named and _is_piecewise_constant(samples, patch):
        return PursuitModel(finite_difference_operator(patch), patch, {})
    learner = _tuned_learner(method, patch, rng) if named else copy.deepcopy(method)
    if any(isinstance(getattr(learner, name, None), Real) for name in _IN_DATA_UNITS):
        samples *= sigma
    else:  # Learning is chaotic. On a grid, the rounding errors of a change of units seldom reach it.
        samples = np.round(samples / _GRID) * _GRID
    if named or hasattr(type(learner), "transforms_"):
        samples -= samples.mean(axis=1, keepdims=True)
    for name, value in {"patch_shape": patch, "n_jobs": n_jobs, "progress": progress}.items():
        if getattr(learner, name, False) is None:
            setattr(learner, name, value)
    learner.fit(samples)
    if (operator := _operator_in(learner)) is None:
        raise TypeError(f"method must be a learner that has components_ once it is fitted; got {method!r}")
    return PursuitModel(operator, patch, getattr(learner, "history_", {}), named)


def _is_piecewise_constant(samples: NDArray, patch: Shape) -> bool:
    """Whether differences describe the patches in far fewer dimensions than cosines do.

    Such data rests on exact dependencies between the differences, which no learned operator keeps.
    """
    differences, cosines = (
        _Projector(operator).project(samples[:500].copy()).mean()
        for operator in (finite_difference_operator(patch), dct_operator(patch))
    )
    return differences < _PIECEWISE_CONSTANT * cosines


def _tuned_learner(name: str, patch: Shape, rng: np.random.Generator) -> Any:
    """A learner that starts from the DCT and some random rows, and so needs few iterations."""
    # Imported here, because scikit-learn is slow to load and a stored model does not need it.
    from ..learners.analysis_ksvd import AnalysisKSVD
    from ..learners.subset_pursuit import SubsetPursuit
    from ..learners.transform_ksvd import TransformKSVD

    size = math.prod(patch)
    kind, redundancy, options = {
        "transform-ksvd": (TransformKSVD, 1.5, {"max_iter": 10, "n_nonzero_coefs": size // 4}),
        "subset-pursuit": (SubsetPursuit, 1.25, {"max_iter": 15}),
        "analysis-ksvd": (AnalysisKSVD, 1.25, {"max_iter": 10}),
    }[name]
    cosines = dct_operator(patch)[1:]
    mixtures = rng.standard_normal((round(redundancy * size) - len(cosines), len(cosines))) @ cosines
    return kind(init=np.vstack([cosines, mixtures]), rescue=False, random_state=rng, **options)


def _operator_in(method: Any) -> NDArray | None:
    """The operator that `method` is, has learned, or will start from."""
    if not hasattr(method, "fit"):
        return unit_rows(method, "method")
    if hasattr(method, "transforms_"):
        return method.transforms_.copy()
    operator = getattr(method, "components_", getattr(method, "init", None))
    return None if operator is None or isinstance(operator, str) else unit_rows(operator, "method")


def _patch_for(width: int, ndim: int) -> Shape:
    """The cube of `width` samples along as many of the last axes as possible."""
    for axes in range(ndim, min(ndim - 1, 1), -1):
        if (side := round(width ** (1 / axes))) ** axes == width:
            return (1,) * (ndim - axes) + (side,) * axes
    raise ValueError(f"an operator of width {width} fits no square patch of {ndim}-D data: give patch_shape")


def _training_patches(fields: Iterable[Field], patch: Shape, count: int, rng: np.random.Generator) -> NDArray:
    """Random patches; as far as there are enough, those that are complete and hold more than noise."""
    # A filled-in sample is marked by an imaginary part, which the draw carries along.
    arrays = (
        field.planes if field.missing is None else field.planes + np.complex64(1j) * field.missing
        for field in fields
        if field.planes.ndim == 1 + len(patch)
    )
    drawn = sample_from_all(arrays, patch, 3 * count, rng)
    enough = count // 4
    if np.iscomplexobj(drawn):
        drawn = _best(drawn.real, -np.count_nonzero(drawn.imag, axis=1), 0, enough)
    return _best(drawn, drawn.std(axis=1), _TEXTURE_FLOOR, enough)[:count].astype(np.float64)


def _best(rows: NDArray, merits: NDArray, floor: float, enough: int) -> NDArray:
    """The rows whose merit reaches the floor, which is lowered until `enough` do."""
    if len(rows) <= enough:
        return rows
    return rows[merits >= min(floor, np.partition(merits, -enough)[-enough])]
