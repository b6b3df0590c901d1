"""What channels share is the scene, unless it is as level across components as white noise is."""

import math

import numpy as np
from numpy.typing import NDArray

from .floor import EQUAL, Bands, Floor
from .patches import FEW_CHANNELS, Patches, precision_of
from .variances import Variances

# The most excess that what channels share may have and be noise; a scene's is at least twice that.
_LEVEL = 0.14


def shared_noise(patches: Patches, fit: Variances) -> tuple[list[float], Floor, NDArray | None] | None:
    """If the channels' floors have a part in common: the share of each that is noise, the floor of what they
    do not share, and the noise's mixing.
    """
    windows, channels = patches.windows, len(fit.curves)
    usable, width = windows.usable.all(axis=0), patches.coefficients.shape[2]
    weak = max(1, round(width / 4))
    freedom = usable.sum() // 2 * weak * windows.independence
    if channels == 1 or freedom < 4 * channels + 50:
        return None
    units = np.sqrt([fit.at(c, windows.levels[c, usable], windows.places[usable]) for c in range(channels)])
    rows = patches.coefficients[:, usable] / units[..., None].astype(patches.coefficients.dtype)
    roughness = np.einsum("cij,cij->i", *[rows[..., width // 9 : -weak]] * 2)
    flat = rows[:, np.argsort(roughness, kind="stable")[: len(roughness) // 2], -weak:].reshape(channels, -1)
    covariance = flat.astype(np.float64) @ flat.T / flat.shape[1]
    # In units of what the others cannot predict, independent noise has one eigenvalue, whatever its σ.
    own = np.diag(precision_of(flat)) ** -0.5
    own /= np.median(own)
    values, vectors = np.linalg.eigh(covariance / np.outer(own, own))
    values, vectors = values[values > 1e-5 * values[-1]], vectors[:, values > 1e-5 * values[-1]]
    ratio = math.sqrt(channels / freedom)  # Of the Marchenko–Pastur law.
    unshared = np.count_nonzero(values <= values[:1] * EQUAL * ((1 + ratio) / (1 - ratio)) ** 2)
    if unshared in (0, channels):
        return None
    scales = np.median(units, axis=1) * own
    scene = np.linalg.eigvalsh(patches.sample.covariance / np.outer(scales, scales))[-1]

    def floor_of(directions: NDArray) -> Floor:
        mixed = np.tensordot((directions.T / own).astype(rows.dtype), rows, 1).clip(-1e15, 1e15)
        return Bands.of(mixed.reshape(-1, width), windows.independence).floor(scene)[0]

    least = floor_of(vectors[:, : unshared : unshared // 4 + 1])
    noise = np.full(len(values), least.variance * least.trust)
    if unshared > 4:  # Those few were not typical of so many.
        noise[:] = min(values[:unshared].mean(), 2 * least.variance) * least.trust
    for index in range(unshared, len(values)):
        floor = floor_of(vectors[:, [index]])
        is_level = floor.excess + floor.error < _LEVEL * (1 - least.variance / floor.variance)
        noise[index] = max(noise[index], floor.variance * floor.trust * max(is_level, 1 - least.trust))
    mixing = (own[:, None] * vectors * np.sqrt(noise))[:, ::-1]
    shares = (mixing**2).sum(axis=1)
    mixing = mixing / np.sqrt(shares + 1e-300)[:, None]
    if (
        channels > FEW_CHANNELS
    ):  # The rare channel that is far louder than the rest may have a scene of its own.
        typical = np.median(units, axis=1) ** 2 * patches.sample.units**2
        shares = np.minimum(shares, EQUAL * np.quantile(shares * typical, 0.95, method="higher") / typical)
    is_mixed = len(values) < channels or noise.max() > EQUAL * noise.min()
    return shares.tolist(), least, mixing if is_mixed else None
