"""Reconstruct a phantom from 24 noisy projections, with a sparse matrix as the forward model."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr
from skimage import data, transform

import cosparse

SIDE, ANGLES = 96, 24
DETECTORS = int(1.5 * SIDE)


def projection(angle):
    """Each pixel's value is shared between the two detectors nearest to its shadow."""
    y, x = np.indices((SIDE, SIDE)).reshape(2, -1) - SIDE / 2
    detector, share = np.divmod(x * np.cos(angle) + y * np.sin(angle) + DETECTORS / 2, 1)
    places = np.concatenate([detector, detector + 1]).astype(int), np.tile(np.arange(SIDE**2), 2)
    return sparse.csr_array((np.concatenate([1 - share, share]), places), (DETECTORS, SIDE**2))


radon = sparse.vstack([projection(angle) for angle in np.linspace(0, np.pi, ANGLES, endpoint=False)])
phantom = transform.resize(data.shepp_logan_phantom(), (SIDE, SIDE))
sinogram = (radon @ phantom.ravel()).reshape(ANGLES, DETECTORS)
sinogram += 0.2 * np.random.default_rng(0).standard_normal(sinogram.shape)

learned = cosparse.solve(radon, sinogram, phantom.shape)
plain = lsqr(radon, sinogram.ravel(), damp=1)[0].reshape(phantom.shape)
print(f"least squares: {cosparse.psnr(phantom, plain, peak=1):.1f} dB")
print(f"learned prior: {cosparse.psnr(phantom, learned, peak=1):.1f} dB")
