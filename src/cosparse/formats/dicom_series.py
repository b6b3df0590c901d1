"""The slices of a DICOM series as one volume."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray

from .dicom import Dicom
from .document import Document
from .image import Image

#: What the slices of one volume have in common.
_SHARED = [
    "SeriesInstanceUID",
    "Rows",
    "Columns",
    "BitsAllocated",
    "BitsStored",
    "PixelRepresentation",
    "PhotometricInterpretation",
    "PixelPaddingValue",
    "PixelSpacing",
    "EchoNumbers",
    "TemporalPositionIdentifier",
    "DiffusionBValue",
    "ImageType",
]


def group_slices(paths: Sequence[Path]) -> list[tuple[Path, ...]]:
    """Slices of one folder that stack into a volume, in spatial order; every other file alone."""
    groups: dict[Hashable, list[tuple[float, Path]]] = defaultdict(list)
    for path in paths:
        try:
            header = pydicom.dcmread(path, stop_before_pixels=True)
            if (
                int(header.get("NumberOfFrames") or 1) > 1
                or "MONOCHROME" not in header.PhotometricInterpretation
            ):
                raise ValueError("not a grey slice")
            direction = tuple(np.round(np.array(header.ImageOrientationPatient, float), 3))
            key = (path.parent, direction, *(str(header.get(keyword)) for keyword in _SHARED))
            groups[key].append((_depth(header), path))
        except Exception:  # If it is damaged, that is reported when it is opened.
            groups[path].append((0.0, path))
    volumes: list[tuple[Path, ...]] = []
    for members in groups.values():
        depths, ordered = zip(*sorted(members), strict=True)
        is_stack = np.all(
            np.diff(depths) > 1e-3
        )  # Otherwise positions repeat, in an order that is not known.
        volumes += [ordered] if is_stack else [(path,) for path in ordered]
    return volumes


def _depth(header: Any) -> float:
    normal = np.cross(*np.array(header.ImageOrientationPatient, float).reshape(2, 3))
    return float(normal @ np.array(header.ImagePositionPatient, float))


def _affine(headers: Sequence[Any]) -> NDArray | None:
    """None unless the slices are evenly spaced."""
    first, places = headers[0], np.array([header.ImagePositionPatient for header in headers], float)
    step = (places[-1] - places[0]) / (len(places) - 1)
    is_even = np.allclose(np.diff(places, axis=0), step, rtol=0, atol=0.02 * np.linalg.norm(step))
    if not is_even or not first.get("PixelSpacing"):
        return None
    along_row, along_column = np.array(first.ImageOrientationPatient, float).reshape(2, 3)
    height, width = map(float, first.PixelSpacing)
    to_patient = np.column_stack([along_row * width, along_column * height, step, places[0]])
    return np.vstack([to_patient * [[-1], [-1], [1]], [0, 0, 0, 1]])  # DICOM counts leftwards and backwards.


class DicomSeries(Dicom):
    def __init__(self, paths: Sequence[Path]) -> None:
        Document.__init__(self, paths[0])
        self.slices = [_named(path, functools.partial(Dicom, path)) for path in paths]
        planes = [part.images[0] for part in self.slices]
        slopes, intercepts = np.array([plane.scale for plane in planes]).T[..., None, None]
        step = float(np.median(np.diff([_depth(part.header) for part in self.slices])))
        volume = replace(
            planes[0],
            shape=(len(planes), *planes[0].shape),
            axes="ZYX",
            decode=lambda: np.stack([_named(part.path, part.images[0].decode) for part in self.slices]),
            spacing={**planes[0].spacing, "Z": step},
            affine=_affine([part.header for part in self.slices]),
            scale=(slopes, intercepts),
        )
        self.images = [volume]

    def parts(self, images: Sequence[Image]) -> Iterator[tuple[Document, Sequence[Image]]]:
        for part, plane in zip(self.slices, images[0].decode(), strict=True):
            yield part, [replace(part.images[0], decode=plane.view)]


def _named(path: Path, action: Any) -> Any:
    """Do something with one slice, and name it if that fails."""
    try:
        return action()
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"slice {path.name}: {error}") from error
