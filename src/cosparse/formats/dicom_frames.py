"""How DICOM frames stack into volumes, whether each is a file or all are in one."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .image import Image

# Millimetres within which two frames are at one position.
_SAME_PLACE = 0.01
# A step this many times its neighbour is a gap. Scanners round positions, so steps are never quite equal.
_GAP = 1.25
#: What tells apart the frames at one position: where an enhanced file keeps it, and its name.
_CONTRASTS = (
    ("MREchoSequence", "EffectiveEchoTime"),
    ("MRImageFrameTypeSequence", "ComplexImageComponent"),
    ("MRDiffusionSequence", "DiffusionBValue"),
    ("MRDiffusionSequence", "DiffusionGradientDirectionSequence"),
    ("MRDiffusionSequence", "DiffusionGradientOrientation"),
    ("FrameContentSequence", "TemporalPositionIndex"),
)


def group_of(header: Any, keyword: str, frame: int = 0) -> Any:
    """Where an enhanced file keeps the attributes that a classic one has at the top."""
    own = header.get("PerFrameFunctionalGroupsSequence", [])
    groups = [*([own[frame]] if frame < len(own) else []), *header.get("SharedFunctionalGroupsSequence", [])]
    return next((group.get(keyword)[0] for group in groups if group.get(keyword)), header)


@dataclass(frozen=True)
class Frame:
    """Where a frame lies in the patient, what it shows, and when it was taken among the others."""

    direction: tuple[float, ...]
    position: tuple[float, ...]
    contrast: tuple[str, ...]
    number: int

    @classmethod
    def of(cls, header: Any, index: int = 0) -> "Frame | None":
        """None if the header does not say where the frame lies."""
        direction = group_of(header, "PlaneOrientationSequence", index).get("ImageOrientationPatient")
        position = group_of(header, "PlanePositionSequence", index).get("ImagePositionPatient")
        if np.shape(direction) != (6,) or np.shape(position) != (3,):
            return None
        contrast = tuple(str(group_of(header, group, index).get(name)) for group, name in _CONTRASTS)
        number = int(header.get("InstanceNumber") or 0) + index
        return cls(tuple(map(float, direction)), tuple(map(float, position)), contrast, number)

    @property
    def facing(self) -> tuple[float, ...]:
        """The same for parallel frames."""
        return tuple(np.round(self.direction, 3).tolist())

    @property
    def depth(self) -> float:
        return float(np.cross(self.direction[:3], self.direction[3:]) @ self.position)


def stack_frames(frames: Sequence[Frame]) -> list[NDArray]:
    """Parallel frames as evenly spaced volumes: for each, their indices with shape (repeats, slices).

    If the positions do not all have the same repeats, in a known order, each frame is alone.
    """
    order = np.argsort(depths := np.array([frame.depth for frame in frames]), kind="stable")
    places = np.split(order, 1 + np.flatnonzero(np.diff(depths[order]) > _SAME_PLACE))
    columns = [_by_contrast(frames, place.tolist()) for place in places]
    alone = [np.array([[index]]) for index in order]
    if len(places) == 1:
        return alone
    if len(frames) == len(places):
        grid = order[None]
    elif len({frozenset(column) for column in columns}) == 1 and all(
        len({frames[index].number for index in place}) == len(place) == len(places[0]) for place in places
    ):
        grid = np.array([[column[key] for column in columns] for key in columns[0]])
    else:
        return alone
    steps = np.diff(depths[grid[0]])
    around = np.pad(steps, 1, constant_values=np.inf)
    return np.split(grid, 1 + np.flatnonzero(steps > _GAP * np.minimum(around[:-2], around[2:])), axis=1)


def _by_contrast(frames: Sequence[Frame], indices: list[int]) -> dict[tuple, int]:
    """The frames of one position in the order of taking, by contrast and how often that came before."""
    counts: dict[tuple, itertools.count] = defaultdict(itertools.count)
    ordered = sorted(indices, key=lambda index: frames[index].number)
    return {(frames[at].contrast, next(counts[frames[at].contrast])): at for at in ordered}


def _geometry(slices: Sequence[Frame], spacing: dict[str, float]) -> dict[str, Any]:
    """The fields `spacing` and `affine` of the volume with these slices, given their own spacing."""
    places = np.array([frame.position for frame in slices])
    step = (places[-1] - places[0]) / (len(places) - 1)
    facts: dict[str, Any] = {
        "spacing": spacing | {"Z": (slices[-1].depth - slices[0].depth) / (len(places) - 1)}
    }
    is_even = np.allclose(np.diff(places, axis=0), step, rtol=0, atol=(_GAP - 1) * np.linalg.norm(step))
    if is_even and {"X", "Y"} <= spacing.keys():
        along_row, along_column = np.reshape(slices[0].direction, (2, 3))
        to_patient = np.column_stack([along_row * spacing["X"], along_column * spacing["Y"], step, places[0]])
        # DICOM counts leftwards and backwards.
        facts["affine"] = np.vstack([to_patient * [[-1], [-1], [1]], [0, 0, 0, 1]])
    return facts


def stacked(image: Image, grid: NDArray, frames: Sequence[Frame]) -> Image:
    """An image that has its frames in a row, laid out on a grid from `stack_frames`.

    Repeats, such as echoes and directions, are a series.
    """
    leading, plane = grid.shape[len(grid) == 1 :], image.shape[image.axes.index("Y") :]
    slopes, intercepts = (
        np.ravel(term)[grid].reshape(*leading, 1, 1) if np.ndim(term) else term for term in image.scale
    )
    return replace(
        image,
        shape=(*leading, *plane),
        axes="TZ"[-len(leading) :] + image.axes[image.axes.index("Y") :],
        decode=lambda: image.decode()[grid].reshape(*leading, *plane),
        scale=(slopes, intercepts),
        **_geometry([frames[index] for index in grid[0]], image.spacing),
    )


def unstacked(stored: NDArray, grid: NDArray) -> NDArray:
    """The frames in a row again."""
    return stored.reshape(-1, *stored.shape[1 + (len(grid) > 1) :])[np.argsort(grid, axis=None)]
