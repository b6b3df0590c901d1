"""The fit's check of itself: denoise a small part quickly under a model, and test what was removed."""

import math
from dataclasses import replace

from ..arrays.patches import fit_patch, middle_of, patch_stride
from ..denoising.local_means import keep_local_means
from ..denoising.pilot import PATCH_SIZE, THRESHOLD
from ..kernels.thresholding import threshold_patches
from ..learners.operators import dct_operator
from ..noise.model import NoiseModel
from ..noise.residual import Residual
from .excerpts import Excerpt
from .options import Options
from .standardise import standardise

_TRIAL_SAMPLES = 2**15


def trial_residual(options: Options, model: NoiseModel, excerpt: Excerpt) -> Residual:
    """The statistics of the median channel, after thresholding the DCT of the excerpt's middle."""
    space = excerpt.planes.shape[1:]
    middle = middle_of(space, fit_patch(space, max(1024, _TRIAL_SAMPLES // len(excerpt.planes))))
    region = list(excerpt.region)
    for axis, part in zip(options.layout.spatial_axes, middle, strict=True):
        region[axis] = slice(region[axis].start + part.start, region[axis].start + part.stop)
    noisy = excerpt.planes[:, *middle]
    prepared = standardise(replace(options, n_jobs=1), model, Excerpt(tuple(region), noisy, None))
    if prepared is None:  # The middle is blank, which says nothing against the model.
        return Residual(removed=1.0)
    planes, clean = prepared.whitened.planes, noisy.copy()
    patch = fit_patch(planes.shape[1:], PATCH_SIZE)
    stride, origin = patch_stride(patch, math.prod(patch) // 4), (0,) * len(patch)
    estimate = threshold_patches(planes, dct_operator(patch)[None], THRESHOLD, patch, stride, origin, 1, None)
    if model.mosaic:
        keep_local_means(prepared.whitened, estimate, model.mosaic)
    prepared.restore(estimate, clean)
    return Residual.of_channels(noisy, clean, model)
