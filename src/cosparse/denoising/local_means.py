"""Give an estimate its local means back, since a denoiser takes faint shading and faint colour for noise."""

import numpy as np
from numpy.typing import NDArray

from ..arrays.patches import fit_patch
from .method import WhitenedPlanes

# The samples in a box that is applied twice. It lets 0.1% of the noise back in, and more of the scene.
_BOX = 21**2


def keep_local_means(noisy: WhitenedPlanes, estimate: NDArray, mosaic: int | None) -> None:
    """Add the smoothed residual to the estimate: for each site of its cell, if the planes are a mosaic.

    A mosaic is denoised whole. Split into a plane for each site, it comes out about 0.7 dB worse.
    """
    from scipy.ndimage import uniform_filter

    box = fit_patch(noisy.extent or estimate.shape[1:], _BOX)
    sides = [1, *(side | 1 for side in box)]
    sites = (
        [np.s_[..., y::mosaic, x::mosaic] for y, x in np.ndindex(mosaic, mosaic)] if mosaic else [np.s_[...,]]
    )
    for site in sites:
        lost = noisy.planes[site] - estimate[site]
        estimate[site] += uniform_filter(uniform_filter(lost, sides, output=lost), sides, output=lost)
