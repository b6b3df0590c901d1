"""Estimate how noise is shared between channels."""

import numpy as np
from numpy.typing import NDArray

from .windows import Windows, power_of

#: Up to this many channels may be colours, and each component of their noise has a spectrum of its own.
FEW_CHANNELS = 4


def channel_mixings(windows: Windows) -> tuple[NDArray | None, NDArray]:
    """The channels' mixing if the noise is white (None if they are independent), and if it is not.

    Correlated noise mixes differently at each frequency. Its components are then the signal's principal
    directions, such as brightness and colours.
    """
    identity = np.eye(len(windows.coefficients))
    if len(identity) == 1:
        return None, identity
    rings = windows.periodogram.rings
    coarse = windows.coefficients[:, :, rings[: max(1, len(rings) // 2)].any(axis=0)]
    activity = power_of(coarse).sum(axis=(0, 2))
    quiet = np.argsort(activity, kind="stable")[: max(30, len(activity) // 6)]
    noise = _covariance(windows.coefficients[:, quiet][:, :, rings[len(rings) // 2 :].any(axis=0)])

    deviations = np.sqrt(np.diag(noise)) + 1e-30
    correlation = noise / np.outer(deviations, deviations)
    white = None
    if np.abs(correlation - identity).max(axis=1).mean() > 0.2:
        values, vectors = np.linalg.eigh(correlation)
        white = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-5][:, ::-1]
    if len(noise) > FEW_CHANNELS:
        return white, identity if white is None else white
    directions = np.linalg.eigh(_covariance(coarse / np.sqrt(activity + 1e-20)[:, None]))[1][:, ::-1]
    variances = np.diag(directions.T @ noise @ directions)
    return white, directions[:, variances > 1e-5 * variances.max()]


def _covariance(coefficients: NDArray) -> NDArray:
    rows = coefficients.reshape(len(coefficients), -1).astype(np.complex128)
    return (rows @ rows.conj().T).real / rows.shape[1]
