"""Samples that no optics could have made: hot and dead pixels, cosmic rays, salt and pepper, and spikes.

The frames are images or lines whose noise has variance 1. A bright sample is an outlier only if it is sharper
than a *star*, a Gaussian with a full width of 2.5 samples at half its height, and stands out from what is
around it.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from .filling import interpolate
from .frames import Frames

# In σ: the least height of a lone outlier, of a sample worth testing, and of one with a stuck value.
_LONE, _SUSPECT, _STUCK = 3.5, 2.5, 1.5
# A lone one also exceeds these multiples of how unpredictable its surroundings are, and of their range.
_ROUGHNESS, _RANGE = 6.0, 0.6
# With so many like it within 2 samples, a value is clipped or dark, not stuck.
_MOST_ALIKE = 4
# The most that a star's centre rises over its neighbours, in units of their rise over a ring. The same for
# runs of 1, 2 and 3 samples along one axis, where a Lorentzian peak must pass too.
_CENTRE_RISE, _RUN_RISES = 0.75, (1.25, 2.4, 3.6)
# The σ by which a lone outlier is sharper than that, the seed of a track, and the rest of it.
_SHARPER, _TRACK_SHARPER, _FAIRLY_SHARPER = 3.0, 4.5, 1.5
# Those two stand so many times higher than their surroundings spread.
_SEED_CALM, _CALM = 4.0, 2.0
# A run rises from the flat if its flanks have less than this share of its height.
_FLAT_SHARE = 0.06
# A longer line is part of the scene.
_LARGEST_TRACK = 120
# Outliers that touch hide each other, so they are sought in rounds.
_ROUNDS = 3


def outliers_in(values: NDArray, is_stuck: NDArray, strictness: float, has_tracks: bool = True) -> NDArray:
    """Where they are in finite frames (count, *sides). `strictness` multiplies the heights that it takes."""
    frames = Frames(values)
    is_stuck, is_inside = frames.with_margin(is_stuck), frames.with_margin(np.ones(values.shape, bool))
    found = np.zeros_like(is_inside)

    def add(fresh: NDArray) -> NDArray:
        """Interpolate over new outliers, and return the suspects that they may have hidden."""
        if len(fresh):
            found.flat[fresh] = True
            interpolate(frames, found)
        return _suspects_near(frames, fresh, is_inside & ~found) if len(fresh) else fresh

    for _ in range(2):
        add(_stuck(frames, np.flatnonzero(is_stuck & ~found), is_stuck & ~found))
    if math.isinf(strictness):
        return frames.inside(found)
    places = suspects = np.flatnonzero(is_inside & ~found & _are_suspect(frames))
    for _ in range(_ROUNDS):
        places = add(_lone(frames, places, strictness))
    places, is_track = suspects[~found.take(suspects)], np.zeros_like(found)
    for _ in range(_ROUNDS * has_tracks):
        if not len(places):
            break
        is_track = _tracks(frames, places, is_inside & ~found, is_track, strictness)
        places = add(np.flatnonzero(is_track & ~found))
    return frames.inside(found)


def _suspects_near(frames: Frames, places: NDArray, is_open: NDArray) -> NDArray:
    is_near = np.zeros_like(is_open)
    is_near.flat[np.add.outer(places, frames.steps(2))] = True
    return np.flatnonzero(is_near & is_open & _are_suspect(frames))


def _are_suspect(frames: Frames) -> NDArray:
    """Where a sample departs from the mean of two neighbours, as the start of every run does."""
    flat, are_suspect = frames.padded.ravel(), np.zeros(frames.padded.shape, bool)
    for step in frames.axes:
        rises = flat[step:-step] - (flat[2 * step :] + flat[: -2 * step]) / 2
        are_suspect.ravel()[step:-step] |= np.abs(rises) > _SUSPECT
    return are_suspect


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
    stays = (np.abs(heights) > strictness * least) & (_departures(frames, places) > np.abs(heights) / 2)
    places, heights = places[stays], heights[stays]
    return places[(heights < 0) | (_sharpness(frames, places) > strictness**0.5 * _SHARPER)]


def _stuck(frames: Frames, places: NDArray, is_stuck: NDArray) -> NDArray:
    """Those places with a stuck value that their neighbours do not share."""
    heights, alike = (
        _heights(frames, places),
        is_stuck.take(np.add.outer(places, frames.steps(2))).sum(axis=1),
    )
    stays = (np.abs(heights) > _STUCK) & (alike < _MOST_ALIKE)
    return places[stays & ((heights < 0) | (_sharpness(frames, places) > 0))]


def _sharpness(frames: Frames, places: NDArray) -> NDArray:
    """How many σ sharper than a star each sample is."""
    if len(frames.axes) == 1:
        return _run_sharpness(frames, places, 1, 1)[0]
    pairs = (frames.at(places, frames.axes) + frames.at(places, -frames.axes)) / 2
    near = np.maximum(pairs.mean(axis=1), pairs.max(axis=1) - 1)  # A border narrows a star along one axis.
    ring = np.quantile(frames.at(places, np.setdiff1d(frames.steps(3), frames.steps(2))), 0.4, axis=1)
    excess = frames.at(places) - near - _CENTRE_RISE * (near - ring).clip(0)
    return excess / (1 + (1 + _CENTRE_RISE) ** 2 / 4) ** 0.5


def _run_sharpness(frames: Frames, places: NDArray, step: int, width: int) -> tuple[NDArray, NDArray]:
    """The same for runs that start at the places, and their heights over the higher flank."""
    values, rise = frames.at(places, step * np.arange(-2, width + 2)), _RUN_RISES[width - 1]
    top, flanks, beyond = values[:, 2:-2].min(axis=1), values[:, [1, -2]], values[:, [0, -1]].min(axis=1)
    heights, flank = top - flanks.max(axis=1), flanks.mean(axis=1)
    excess = top - flank - rise * (flank - beyond - 0.56).clip(0)  # The lower of two is that low by chance.
    return np.minimum(excess / (1 + (1 + rise) ** 2 / 2 + rise**2 / 2) ** 0.5, heights), heights


def _tracks(frames: Frames, places: NDArray, is_sound: NDArray, known: NDArray, strictness: float) -> NDArray:
    """Short, thin, bright streaks and blobs: runs that are sharp somewhere, and fairly sharp elsewhere.

    Beside a border or an interpolated sample, a star may look sharp too, but it does not rise from the flat.
    """
    from scipy.ndimage import label

    is_hit, is_seed = known.copy(), known.copy()
    for step, width in itertools.product(frames.axes.tolist(), (1, 2, 3)):
        sharpness, heights = _run_sharpness(frames, places, step, width)
        stays = (sharpness > _FAIRLY_SHARPER) & (heights > _LONE)
        starts, sharpness, heights = places[stays], sharpness[stays], heights[stays]
        runs = np.add.outer(starts, step * np.arange(-2, width + 2))
        floors, roughness = _surroundings(frames, starts + step * (width // 2))
        is_flat = frames.at(runs[:, [1, -2]]).max(axis=1) - floors < _LONE + _FLAT_SHARE * heights
        stays = is_flat | is_sound.take(runs).all(axis=1)
        is_hit.flat[runs[stays & (heights > _CALM * roughness), 2:-2]] = True
        is_seed.flat[
            runs[
                stays & (sharpness > _TRACK_SHARPER) & (heights > _SEED_CALM * strictness**2 * roughness),
                2:-2,
            ]
        ] = True
    is_hit &= is_sound | known
    within_a_frame = np.zeros((3,) * is_hit.ndim, bool)
    within_a_frame[1] = True
    labels = label(is_hit, within_a_frame)[0][is_hit]
    has_seed = np.bincount(labels, is_seed[is_hit]) > 0
    is_hit[is_hit] = (has_seed & (np.bincount(labels) <= _LARGEST_TRACK))[labels]
    return is_hit


def _surroundings(frames: Frames, places: NDArray) -> tuple[NDArray, NDArray]:
    """The floor around each place, and how much more than noise the darker half spreads over that.

    A line has no thin features that could be taken for tracks, so none of it counts as rough.
    """
    around = np.sort(frames.at(places, frames.steps(3)))
    low, middle = around[:, around.shape[1] // 10], around[:, around.shape[1] // 2 - 1]
    return low, (middle - low - 1).clip(0) * (len(frames.axes) > 1)
