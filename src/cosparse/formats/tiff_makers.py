"""TIFF files in which an instrument keeps blocks outside the tags, which a copy page by page would lose.

Such a file is copied byte for byte, and its pixels are overwritten where they lie.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tifffile

from .raw import slabs
from .tiff_copy import is_indexed, ome_xml

#: Tags whose value is a place in the file.
_POINTERS = {37706: "TVIPS", 33560: "Olympus SIS"}


def maker(tif: Any) -> str:
    """Whose blocks the file has; empty if it has none."""
    if tif.is_micromanager and tif.micromanager_metadata:
        return "Micro-Manager"
    if tif.is_scanimage and tif.is_bigtiff:
        return "ScanImage"
    return next((name for code, name in _POINTERS.items() if code in tif.pages.first.tags), "")


def refusal(name: str, pixels: str) -> ValueError:
    return ValueError(f"its {name} blocks cannot be kept beside {pixels}; convert it, by writing .ome.tif")


def can_patch(tif: Any, levels: Sequence[tuple[Any, Any]]) -> bool:
    """Whether the new pixels of each series take exactly the place of the old."""
    return all(
        level.keyframe.is_final and pixels.dtype == level.dtype and not is_indexed(tif, level.keyframe)
        for level, pixels in levels
    )


def patch(tif: Any, levels: Sequence[tuple[Any, Any]], path: Path, note: str) -> None:
    """Write the file `tif` to `path`, with the given pixels for each of its series."""
    shutil.copyfile(tif.filehandle.path, path)
    with path.open("rb+") as file:
        for level, pixels in levels:
            # A series that has one page for all its planes is one run of bytes.
            for page, run in zip(level.pages, pixels.reshape(len(level.pages), -1), strict=True):
                if page is not None:
                    file.seek(page.dataoffsets[0])
                    file.writelines(slab.data for slab in slabs(run, level.dtype.newbyteorder(tif.byteorder)))
    # A new tag would move the first page, so the note goes only where there is one that holds no settings.
    with tifffile.TiffFile(path, mode="r+", is_mmstack=False) as out:
        first: Any = out.pages.first
        if "Software" in first.tags and "\n" not in first.software:
            first.tags["Software"].overwrite(f"{first.software}; {note}".encode())
        if tif.is_ome and (xml := ome_xml(old := first.description.encode(), {})) != old:
            first.tags["ImageDescription"].overwrite(xml)
