"""Other packages' denoisers, each at the settings that suit it best."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage import restoration


def bm3d(noisy: NDArray, sigma: float) -> NDArray:
    import bm3d as package

    return (package.bm3d_rgb if noisy.ndim == 3 else package.bm3d)(noisy, sigma)


def bm4d(noisy: NDArray, sigma: float) -> NDArray:
    import bm4d as package

    return package.bm4d(noisy, sigma)


def non_local_means(noisy: NDArray, sigma: float) -> NDArray:
    channel_axis = -1 if noisy.ndim == 3 else None
    return restoration.denoise_nl_means(noisy, 7, 11, h=0.6 * sigma, sigma=sigma, channel_axis=channel_axis)


def vapoursynth_bm3d(noisy: NDArray, sigma: float) -> NDArray:
    """Both stages of vapoursynth-bm3dcpu, on one thread."""
    import vapoursynth

    core = vapoursynth.core
    core.num_threads = 1
    blank = core.std.BlankClip(height=len(noisy), width=noisy.shape[1], format=vapoursynth.GRAYS, length=1)

    def paste(n: int, f: Any) -> Any:
        frame = f.copy()
        np.asarray(frame[0])[:] = noisy / 255
        return frame

    clip = core.std.ModifyFrame(blank, blank, paste)
    options = {"sigma": 1.33 * sigma, "block_step": 3, "bm_range": 19}
    final = core.bm3dcpu.BM3D(clip, ref=core.bm3dcpu.BM3D(clip, **options), **options)
    return 255 * np.asarray(final.get_frame(0)[0])


def best_wavelet_shrinkage(noisy: NDArray, sigma: float, clean: NDArray) -> NDArray:
    """The best of 60 settings of scikit-image's wavelet shrinkage, judged against the truth."""
    settings = itertools.product(
        ("db1", "db4", "sym8", "coif3", "db16"), ("soft", "hard"), ("BayesShrink", "VisuShrink"), (None, 4, 6)
    )
    results = (
        restoration.denoise_wavelet(noisy, sigma, wavelet, mode=mode, method=method, wavelet_levels=levels)
        for wavelet, mode, method, levels in settings
    )
    return min(results, key=lambda result: float(np.mean((result - clean) ** 2)))
