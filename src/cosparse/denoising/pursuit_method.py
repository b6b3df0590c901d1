"""The papers' denoiser: one operator for all patches, and optimised backward greedy pursuit on each."""

import copy
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import Shape, fit_patch, patch_stride, sample_from_all
from ..kernels.analysis import Analysis
from ..kernels.thresholding import threshold_patches
from ..kernels.tiles import filter_patches
from ..learners.operators import dct_operator, finite_difference_operator
from ..parallel import Progress, split_progress
from ..validation import check_array, check_sides, unit_rows
from .method import MethodOptions, WhitenedPlanes
from .pilot import THRESHOLD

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
# At "fast", there is a patch in every so many samples; otherwise at every sample.
_FAST_CELL = 4
# The noise variance that the Wiener filter assumes; under 1, because its guide understates the signal.
_WIENER_VARIANCE = 0.7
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
    binning
        The second scale of a model that release 0.1 stored. Scales are now chosen for each array.
    """

    operator: NDArray
    patch: Shape
    history: dict[str, list[float]]
    finish: bool = False
    binning: Shape | None = None

    def check_stored(self) -> None:
        size = math.prod(check_sides("patch", self.patch))
        check_array(
            "operator", self.operator, (None, size, size) if np.ndim(self.operator) == 3 else (None, size)
        )
        if abs(self.operator).max() > 1.01 or not np.allclose(
            np.linalg.norm(self.operator, axis=-1), 1, atol=0.01
        ):
            raise ValueError("operator must have rows of length 1")

    def denoise(
        self, noisy: WhitenedPlanes, options: MethodOptions, n_jobs: int | None, progress: Progress | None
    ) -> NDArray:
        """Estimate the noise-free planes. Where the patch does not fit, the DCT of a smaller one is used."""
        planes, (operator, patch) = noisy.planes, self._fitting(noisy.planes.shape[1:])
        stride = patch_stride(patch, _FAST_CELL if options.quality == "fast" else 1)
        origin = noisy.origin or (0,) * len(patch)
        if operator.ndim == 3:
            return threshold_patches(planes, operator, THRESHOLD, patch, stride, origin, n_jobs, progress)
        phase = tuple(-start for start in origin)
        filtered = functools.partial(filter_patches, planes, patch, stride=stride, phase=phase, n_jobs=n_jobs)
        stages = split_progress(progress, [3, 1.5, 1] if self.finish else [1])
        estimate = filtered(_Projector(operator), progress=stages[0])
        if not self.finish:
            return estimate
        # A greedy pursuit jumps with the least change of its input; the DCT's does not, and steadies it.
        dct = dct_operator(patch)
        estimate += filtered(_Projector(dct), progress=stages[1])
        estimate /= 2
        return filtered(functools.partial(_wiener, dct.astype(planes.dtype)), estimate, progress=stages[2])

    def adapted_to(self, planes: NDArray) -> "PursuitModel":
        """One operator is applied alike to any planes."""
        return self

    def halo(self, space: Shape, options: MethodOptions) -> NDArray:
        """How far the result looks along each axis."""
        return 2 * np.array(self._fitting(space)[1])

    def _fitting(self, space: Shape) -> tuple[NDArray, Shape]:
        patch = (1,) * (len(space) - len(self.patch)) + tuple(self.patch)
        if len(patch) == len(space) and all(np.less_equal(patch, space)):
            return self.operator, patch
        patch = fit_patch(space, self.operator.shape[-1])
        return dct_operator(patch), patch


def _wiener(dct: NDArray, patches: NDArray, guides: NDArray) -> NDArray:
    """Scale each patch's DCT coefficients, but not its mean, by g² / (g² + variance) for the guide's g."""
    gains = (guides @ dct.T) ** 2
    gains /= gains + _WIENER_VARIANCE
    gains[:, 0] = 1
    np.matmul(gains * (patches @ dct.T), dct, out=patches)
    return 1 / np.einsum("ij,ij->i", gains, gains)


class _Projector:
    """Moves each patch onto the smallest subspace within the noise's reach, and weights it by sparsity."""

    def __init__(self, operator: NDArray) -> None:
        self.size = operator.shape[1]
        analyses = Analysis(operator, np.float32), Analysis(operator, np.float64)
        self.single, self.double = ((analysis, analysis.synthesis()) for analysis in analyses)

    def __call__(self, patches: NDArray) -> NDArray:
        return 1 / (1 + self.project(patches))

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
    options: MethodOptions,
    first: Sequence[WhitenedPlanes],
    others: Iterable[WhitenedPlanes],
    sigma: float,
    n_jobs: int | None,
    progress: Progress | None,
) -> PursuitModel:
    """The model for a named method, a learner or an operator. A fitted learner is not fitted again.

    `sigma` is the noise in the data's own units. A learner with a numeric `gamma`, `alpha` or `threshold` is
    shown the patches in those; any other, in units of the noise.
    """
    method, patch, space = options.method, options.patch, first[0].planes.shape[1:]
    named, rng = isinstance(method, str), np.random.default_rng(options.seed)
    if not named and (operator := _operator_in(method)) is not None:
        width = operator.shape[-1]
        patch = patch or _patch_for(width, len(space))
        if math.prod(patch) < width and any(np.equal(patch, space)):  # It was shrunk to fit the data.
            return PursuitModel(dct_operator(patch), patch, {})
        if math.prod(patch) != width:
            raise ValueError(f"patch_shape must hold {width} samples, the width of the operator; got {patch}")
        if hasattr(method, "components_") or not hasattr(method, "fit"):
            return PursuitModel(operator, patch, copy.deepcopy(getattr(method, "history_", {})))

    patch = patch or fit_patch(space, _PATCH_SIZE, options.spacing)
    if (size := math.prod(patch)) > _MAX_PATCH_SIZE:
        raise ValueError(f"patch_shape must hold at most {_MAX_PATCH_SIZE} samples; got {patch}")
    if method == "finite-difference" and size > 1:
        return PursuitModel(finite_difference_operator(patch), patch, {})
    count = _TUNED_PATCHES if named else _PAPERS_PATCHES
    samples = _training_patches(itertools.chain(first, others), patch, count, rng)
    if size < 4 or len(samples) < 8 * size:  # Too little to learn from.
        return PursuitModel(dct_operator(patch), patch, {}, named)
    if named and _is_piecewise_constant(samples, patch):
        return PursuitModel(finite_difference_operator(patch), patch, {})
    learner = _tuned_learner(method, patch, rng) if named else copy.deepcopy(method)
    if any(isinstance(getattr(learner, name, None), Real) for name in _IN_DATA_UNITS):
        samples *= sigma
    else:  # Round the samples, so that a float32 offset does not change the learned operator.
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
    learners: dict[str, tuple[Any, float, dict[str, Any]]] = {
        "transform-ksvd": (TransformKSVD, 1.5, {"max_iter": 10, "n_nonzero_coefs": size // 4}),
        "subset-pursuit": (SubsetPursuit, 1.25, {"max_iter": 15}),
        "analysis-ksvd": (AnalysisKSVD, 1.25, {"max_iter": 10}),
    }
    kind, redundancy, options = learners[name]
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


def _training_patches(
    inputs: Iterable[WhitenedPlanes], patch: Shape, count: int, rng: np.random.Generator
) -> NDArray:
    """Random patches; as far as there are enough, those that are complete and hold more than noise."""
    # A filled-in sample is marked by an imaginary part, which the draw carries along.
    arrays = (
        noisy.planes if noisy.missing is None else noisy.planes + np.complex64(1j) * noisy.missing
        for noisy in inputs
        if noisy.planes.ndim == 1 + len(patch)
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
