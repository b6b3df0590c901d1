"""Use `denoise` as the prior in PyProximal's plug-and-play solver, to undo a blur."""

import numpy as np
import pylops
import pyproximal
from pyproximal.optimization.pnp import PlugAndPlay
from pyproximal.optimization.primal import ADMM
from skimage import data

import cosparse

SIGMA, LEVEL = 2.0, 8.0

truth = data.camera()[60:188, 180:308].astype(float)
blur = pylops.signalprocessing.Convolve2D(truth.shape, np.full((5, 5), 1 / 25), offset=(2, 2))
blurred = blur @ truth + SIGMA * np.random.default_rng(0).standard_normal(truth.shape)


def prior(x, tau):
    return cosparse.denoise(x, noise=cosparse.NoiseModel(np.sqrt(tau)), quality="fast")


misfit = pyproximal.L2(blur, blurred.ravel(), sigma=1 / SIGMA**2, niter=10, warm=True)
_, sharp = PlugAndPlay(misfit, prior, truth.shape, blurred.ravel(), solver=ADMM, tau=LEVEL**2, niter=12)
print(f"blurred: {cosparse.psnr(truth, blurred, peak=255):.1f} dB")
print(f"restored: {cosparse.psnr(truth, sharp.reshape(truth.shape), peak=255):.1f} dB")
