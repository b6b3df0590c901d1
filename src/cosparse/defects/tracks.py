"""Cosmic rays and spikes: runs of up to three samples that are sharper than a star, and what they join."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .frames import Frames

# For runs of 1, 2 and 3 samples: the most that the top of a star or a Lorentzian peak rises over its flanks,
# in units of their rise over the next samples.
_RISES = (1.25, 2.4, 3.6)
# The σ by which a run is sharper than that: the seed of a track in a line and in an image, and its rest.
_SEED_SHARPER, _SHARPER = (3.5, 4.5), 1.5
# A seed and the rest stand so many times higher than their surroundings spread, and all at least so many σ.
_SEED_CALM, _CALM, _LEAST_HEIGHT = 4.0, 2.0, 3.5
# A run rises from the flat if its flanks have less than this share of its height.
_FLAT_SHARE = 0.06
# The rarer outliers are, the more a seed must exceed the thin features of the scene: 2.5 times at most.
_ABOVE_THE_SCENE = 5.0
# A longer line is part of the scene.
_LARGEST_TRACK = 120


class Runs(NamedTuple):
    """The places in runs of one width along one axis, their heights, and whether each is a seed."""

    places: NDArray
    heights: NDArray
    is_seed: NDArray


class Search(NamedTuple):
    """What stays the same in all rounds: the outliers that are no seeds, and what a seed must exceed."""

    is_lone: NDArray
    strictness: float
    thin_height: float


def tracks_in(frames: Frames, places: NDArray, is_filled: NDArray, known: NDArray, search: Search) -> NDArray:
    """The tracks that start at the places or are `known`, in frames with some samples interpolated."""
    from scipy.ndimage import label

    least = _ABOVE_THE_SCENE * (search.strictness - 1) ** 2 * search.thin_height
    is_hit, is_seed = known.copy(), known.copy()
    for runs in _sharp_runs(frames, places, frames.is_inside & ~is_filled, search.strictness):
        is_hit.flat[runs.places] = True
        is_seed.flat[runs.places[runs.is_seed & (runs.heights > least)]] = True
    is_hit &= frames.is_inside
    within_a_frame = np.zeros((3,) * is_hit.ndim, bool)
    within_a_frame[1] = True
    labels = label(is_hit, within_a_frame)[0][is_hit]
    has_seed = np.bincount(labels, (is_seed & ~search.is_lone | known)[is_hit]) > 0
    is_hit[is_hit] = (has_seed & (np.bincount(labels) <= _LARGEST_TRACK))[labels]
    return is_hit


def height_of_thin_features(frames: Frames, places: NDArray) -> float:
    """That of an image's own thin features, as its dark ones show."""
    if len(frames.axes) == 1:
        return 0.0
    rims = np.minimum(frames.at(places, frames.axes), frames.at(places, -frames.axes))
    depths = np.sort(rims.max(axis=1) - frames.at(places))
    by_chance = 5 + frames.padded.size // 8000  # Noise, and the gaps between tracks or stars.
    return float(depths[-by_chance]) if len(depths) >= by_chance else 0.0


def run_sharpness(frames: Frames, places: NDArray, step: int, width: int) -> tuple[NDArray, NDArray]:
    """For runs that start at the places: how many σ sharper than a star each is, and its height."""
    values, rise = frames.at(places, step * np.arange(-2, width + 2)), _RISES[width - 1]
    top, flanks, beyond = values[:, 2:-2].min(axis=1), values[:, [1, -2]], values[:, [0, -1]].min(axis=1)
    heights, flank = top - flanks.max(axis=1), flanks.mean(axis=1)
    excess = top - flank - rise * (flank - beyond - 0.56).clip(0)  # The lower of two is that low by chance.
    return np.minimum(excess / (1 + (1 + rise) ** 2 / 2 + rise**2 / 2) ** 0.5, heights), heights


def _sharp_runs(frames: Frames, places: NDArray, is_sound: NDArray, strictness: float) -> list[Runs]:
    """Beside a border or an interpolated sample a star may look sharp, but it does not rise from the flat."""
    found = []
    for step, width in itertools.product(frames.axes.tolist(), (1, 2, 3)):
        sharpness, heights = run_sharpness(frames, places, step, width)
        stays = (sharpness > _SHARPER) & (heights > _LEAST_HEIGHT)
        starts, sharpness, heights = places[stays], sharpness[stays], heights[stays]
        runs = np.add.outer(starts, step * np.arange(-2, width + 2))
        floors, spreads = _surroundings(frames, starts + step * (width // 2))
        is_flat = frames.at(runs[:, [1, -2]]).max(axis=1) - floors < _LEAST_HEIGHT + _FLAT_SHARE * heights
        stays = (is_flat | is_sound.take(runs).all(axis=1)) & (heights > _CALM * spreads)
        is_seed = (sharpness > _SEED_SHARPER[len(frames.axes) - 1]) & (
            heights > _SEED_CALM * strictness**2 * spreads
        )
        found.append(Runs(runs[stays, 2:-2], heights[stays], is_seed[stays]))
    return found


def _surroundings(frames: Frames, places: NDArray) -> tuple[NDArray, NDArray]:
    """The floor around each place, and how much more than noise the darker half spreads over that.

    A line has no thin features that could be taken for tracks, so its spread does not count.
    """
    around = np.sort(frames.at(places, frames.steps(3)))
    low, middle = around[:, around.shape[1] // 10], around[:, around.shape[1] // 2 - 1]
    return low, (middle - low - 1).clip(0) * (len(frames.axes) > 1)
