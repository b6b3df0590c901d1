"""Estimate how noise is shared between channels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .windows import Windows, power_of

#: Up to this many channels may be colours, and each component of their noise has a spectrum of its own.
FEW_CHANNELS = 4


class Mixings(NamedTuple):
    """Matrices that make the channels' noise from independent components."""

    white: NDArray | None  #: If the noise is white; None if the channels are independent.
    coloured: NDArray  #: If it is correlated in space.
    are_colours: bool  #: Whether the channels are few, and share their finest variations.


def channel_mixings(windows: Windows) -> Mixings:
    """Measure the correlation between channels in the quietest windows.

    Correlated noise mixes differently at each frequency. Its components are then the signal's principal
    directions, such as brightness and colours.
    """
    identity = np.eye(len(windows.coefficients))
    if len(identity) == 1:
        return Mixings(None, identity, False)
    rings = windows.periodogram.rings
    coarse = windows.coefficients[:, :, rings[: max(1, len(rings) // 2)].any(axis=0)]
    activity = power_of(coarse).sum(axis=(0, 2))
    quiet = windows.coefficients[:, np.argsort(activity, kind="stable")[: max(30, len(activity) // 6)]]
    middle, finest = (_covariance(quiet[:, :, rings[ring]]) for ring in (len(rings) // 2, -1))

    def correlation(covariance: NDArray) -> NDArray:
        deviations = np.sqrt(np.diag(covariance)) + 1e-30
        return covariance / np.outer(deviations, deviations)

    shared, shared_below = (np.abs(correlation(c) - identity).max(axis=1).mean() for c in (finest, middle))
    white = None
    # Texture is shared between channels too, but ever less at higher frequencies.
    if shared > 0.2 and (1 - shared_below > 0.75 * (1 - shared) or shared > 0.99):
        values, vectors = np.linalg.eigh(correlation(finest))
        white = (vectors * np.sqrt(values.clip(0)))[:, values >= 1e-5 * values.max()][:, ::-1]
    if len(identity) > FEW_CHANNELS:
        return Mixings(white, identity if white is None else white, False)
    directions = np.linalg.eigh(_covariance(coarse / np.sqrt(activity + 1e-20)[:, None]))[1][:, ::-1]
    variances = np.diag(directions.T @ finest @ directions)
    return Mixings(white, directions[:, variances >= 1e-5 * variances.max()], bool(shared_below > 0.2))


def _covariance(coefficients: NDArray) -> NDArray:
    rows = coefficients.reshape(len(coefficients), -1).astype(np.complex128)
    return (rows @ rows.conj().T).real / rows.shape[1]
