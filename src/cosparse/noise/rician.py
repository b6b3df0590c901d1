"""The noise of a magnitude image."""

import numpy as np

from .points import Detail, level_points
from .stabilise import moments, rician_outcomes
from .variances import fit_constant


def fit_rician(detail: Detail) -> float:
    """The variance of the complex noise under these magnitudes."""
    points = level_points(detail)
    mean, variance = moments(*rician_outcomes(np.linspace(0, 8, 65)))
    ratio = (points.level - detail.zero) / np.sqrt(points.variance)
    share = np.interp(ratio, mean / np.sqrt(variance), variance)
    # Near the background the ratio hardly depends on the signal, so sampling error would look like signal.
    dark = ratio < 2.5
    if dark.any() and np.average(ratio[dark], weights=points.error[dark] ** -2) < 2.15:
        share[dark] = variance[0]
    return fit_constant(points._replace(variance=points.variance / share))[0]
