"""Samples that no optics could have made: hot and dead pixels, cosmic rays, salt and pepper, and spikes.

The frames are images or lines whose noise has variance 1. A bright sample is an outlier only if it is sharper
than a *star*, a Gaussian with a full width of 2.5 samples at half its height, and stands out from what is
around it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .filling import interpolate
from .frames import Frames
from .optics import beyond_the_optics
from .tracks import Search, height_of_thin_features, run_sharpness, tracks_in

# In σ: the least height of a lone outlier, of a sample worth testing, and of one with a stuck value.
_LONE, _SUSPECT, _STUCK = 3.5, 2.5, 1.5
# A lone one also exceeds these multiples of how unpredictable its surroundings are, and of their range.
_ROUGHNESS, _RANGE = 6.0, 0.6
# With so many like it within 2 samples, a value is clipped or dark, not stuck.
_MOST_ALIKE = 4
# The most that a star's centre rises over its neighbours, in units of their rise over a ring, and the σ by
# which a lone outlier exceeds that.
_CENTRE_RISE, _SHARPER = 0.75, 2.0
# Outliers that touch hide each other, so they are sought in rounds.
_ROUNDS = 3


def outliers_in(values: NDArray, is_stuck: NDArray, strictness: float, is_thorough: bool = True) -> NDArray:
    """Where they are in finite frames (count, *sides).

    `strictness` multiplies the heights that it takes; if infinite, only stuck values are found. A thorough
    search also finds tracks, and outliers on the flanks of stars.
    """
    frames = Frames(values)
    is_stuck, found = frames.with_margin(is_stuck), np.zeros_like(frames.is_inside)

    def add(fresh: NDArray) -> NDArray:
        """Interpolate over new outliers, and return the suspects that they may have hidden."""
        if not len(fresh):
            return fresh
        found.flat[fresh], is_near = True, np.zeros_like(found)
        is_near.flat[np.add.outer(fresh, frames.steps(2))] = True
        interpolate(frames, found)
        return _suspects(frames, is_near & ~found)

    for _ in range(2):
        add(_stuck(frames, np.flatnonzero(is_stuck & ~found), is_stuck & ~found))
    if math.isinf(strictness):
        return frames.inside(found)
    places = suspects = _suspects(frames, ~found)
    # Tracks are sought first as they are, since a lone part of one leaves a ramp when it is interpolated.
    whole, is_filled = Frames(frames.inside(frames.padded)), found.copy()
    for _ in range(_ROUNDS):
        places = add(_lone(frames, places, strictness))
    if is_thorough:
        search = Search(found.copy(), strictness, height_of_thin_features(frames, suspects))
        is_track = tracks_in(whole, suspects, is_filled, np.zeros_like(found), search)
        add(np.flatnonzero(is_track & ~found))
        places = _suspects(frames, ~found)
        for _ in range(_ROUNDS - 1):
            is_track = tracks_in(frames, places, found, is_track, search)
            places = add(np.flatnonzero(is_track & ~found))
        found.flat[beyond_the_optics(frames, _suspects(frames, ~found), found)] = True
    return frames.inside(found)


def _suspects(frames: Frames, is_open: NDArray) -> NDArray:
    """The open places that depart from the mean of two neighbours."""
    flat, are_suspect = frames.padded.ravel(), np.zeros(frames.padded.shape, bool)
    for step in frames.axes:
        rises = flat[step:-step] - (flat[2 * step :] + flat[: -2 * step]) / 2
        are_suspect.ravel()[step:-step] |= np.abs(rises) > _SUSPECT
    return np.flatnonzero(are_suspect & is_open & frames.is_inside)


def _heights(frames: Frames, places: NDArray) -> NDArray:
    """Over the median of the nearest neighbours."""
    return frames.at(places) - np.median(frames.at(places, np.append(frames.axes, -frames.axes)), axis=1)


def _departures(frames: Frames, places: NDArray) -> NDArray:
    """How far each sample is from the mean of its two neighbours, along the line that predicts it best."""
    lines = frames.directions
    rises = frames.at(places)[..., None] - (frames.at(places, lines) + frames.at(places, -lines)) / 2
    return rises.min(axis=-1).clip(0) - rises.max(axis=-1).clip(max=0)


def _lone(frames: Frames, places: NDArray, strictness: float) -> NDArray:
    """Those of the places that stand out from all their surroundings."""
    steps = frames.steps(2 if len(frames.axes) > 1 else 4)
    around, heights = np.sort(frames.at(places, steps)), _heights(frames, places)
    least = _RANGE * (around[:, -1 - len(steps) // 8] - around[:, len(steps) // 8])
    stays = np.abs(heights) > strictness * np.maximum(least, _LONE)
    places, heights, least = places[stays], heights[stays], least[stays]
    if len(frames.axes) > 1:
        least += _ROUGHNESS * np.sort(_departures(frames, np.add.outer(places, steps)))[:, :-2].mean(axis=1)
    else:  # Along a single line, the outlier's own neighbours depart from theirs.
        least += _ROUGHNESS / 3 * np.median(_departures(frames, np.add.outer(places, steps)), axis=1)
        # Beside a spike, a sound sample is under the mean of its neighbours, but not under both.
        is_pit = frames.at(places) < frames.at(places, np.array([-1, 1])).min(axis=1) - _LONE
        least[(heights < 0) & ~is_pit] = np.inf
    # Texture and stars have longer tails than noise, so strictness counts for more against them.
    stays = (np.abs(heights) > strictness**1.5 * least) & (_departures(frames, places) > np.abs(heights) / 2)
    places, heights = places[stays], heights[stays]
    return places[(heights < 0) | (_sharpness(frames, places) > strictness**1.3 * _SHARPER)]


def _stuck(frames: Frames, places: NDArray, is_stuck: NDArray) -> NDArray:
    """Those places with a stuck value that their neighbours do not share."""
    heights = _heights(frames, places)
    alike = is_stuck.take(np.add.outer(places, frames.steps(2))).sum(axis=1)
    stays = (np.abs(heights) > _STUCK) & (alike < _MOST_ALIKE)
    return places[stays & ((heights < 0) | (_sharpness(frames, places) > 0))]


def _sharpness(frames: Frames, places: NDArray) -> NDArray:
    """How many σ sharper than a star each sample is."""
    if len(frames.axes) == 1:
        return run_sharpness(frames, places, 1, 1)[0]
    pairs = (frames.at(places, frames.axes) + frames.at(places, -frames.axes)) / 2
    # A mirror narrows a star along one axis.
    near = np.where(frames.are_inner(places, 1), pairs.mean(axis=1), pairs.max(axis=1))
    ring = np.quantile(frames.at(places, np.setdiff1d(frames.steps(3), frames.steps(2))), 0.4, axis=1)
    excess = frames.at(places) - near - _CENTRE_RISE * (near - ring).clip(0)
    return excess / (1 + (1 + _CENTRE_RISE) ** 2 / 4) ** 0.5
