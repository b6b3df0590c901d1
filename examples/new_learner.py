"""Add a learner: one update rule gives a scikit-learn estimator that `denoise` accepts."""

import numpy as np
import scipy.linalg
from skimage import data

import cosparse
from cosparse.learners.thresholding import ThresholdingLearner


class ParsevalFrame(ThresholdingLearner):
    """Minimise ‖YWᵀ − X‖² over sparse X and overcomplete W with WᵀW = I."""

    def __init__(
        self,
        n_components=None,
        *,
        n_nonzero_coefs=None,
        init="dct",
        max_iter=20,
        tol=0.0,
        warm_start=False,
        random_state=0,
        n_jobs=None,
        progress=None,
    ):
        self._keep(locals())

    def _iterate(self, samples, rng):
        cross, error = self._correlate(samples)  # The means of xᵀy and of ‖Wy − x‖².
        inertia = 0.01 * error * self.components_  # Holds a row that no code uses.
        self.components_ = scipy.linalg.polar(cross + inertia)[0]
        return self._summary(error, samples.sums, error)


clean = data.camera()[64:256, 160:352]
noisy = clean + 20 * np.random.default_rng(0).standard_normal(clean.shape)
estimate = cosparse.denoise(noisy, method=ParsevalFrame(80, n_nonzero_coefs=12))
print(f"{cosparse.psnr(clean, noisy, peak=255):.1f} dB to {cosparse.psnr(clean, estimate, peak=255):.1f} dB")
