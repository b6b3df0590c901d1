"""Signals in CSV: one a column. Time, labels and text pass through untouched."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..memory import require_memory
from .columns import is_measurement, is_signal
from .document import Document, FormatOptions, listed
from .image import Image
from .table import Table

_MISSING_INTEGER = -(2**62)
#: Bytes of memory for each byte of text, once every cell is a string.
_EXPANSION = 40


class Csv(Document):
    title = "CSV"

    @classmethod
    def open(cls, path: Path, options: FormatOptions) -> "Csv":
        return cls(path, options)

    def __init__(self, path: Path, options: FormatOptions) -> None:
        super().__init__(path)
        size = path.stat().st_size
        require_memory(_EXPANSION * size, f"it has {size:,} bytes of text")
        # Bytes that are not UTF-8 go back out as they came.
        text = path.read_bytes().decode("utf-8", "surrogateescape")
        if "\0" in text:
            raise ValueError("it is UTF-16 or not text; save it as CSV UTF-8")
        self.table = table = Table(text, options)
        names = dict(zip(table.columns, table.names, strict=True))
        titles = {at: name or f"column {at + 1}" for at, name in names.items()}
        test = is_measurement if options.is_matrix else is_signal
        self.columns = [_find(wanted, names) for wanted in dict.fromkeys(options.columns)] or [
            at
            for at, name in names.items()
            if test(name, table.numbers(at, strict=False)) and not table.has_serials(at)
        ]
        chosen = [titles[at] for at in self.columns]
        others = listed([title for at, title in titles.items() if at not in self.columns])
        if not chosen:
            kind = "measurement" if options.is_matrix else "sampled signal"
            raise ValueError(f"no column behaves like a {kind}; choose among {others} with --columns")
        self.notes.append(f"using {listed(chosen)}" + (f"; leaving {others} alone" if others else ""))
        self.values = np.stack([table.numbers(at, strict=True) for at in self.columns], axis=1)
        stored = self.values[:, 0] if len(self.columns) == 1 else self.values
        missing = ~np.isfinite(stored)
        is_integer = not any(map(table.has_fractions, self.columns)) and np.all(abs(stored[~missing]) < 2**53)
        if is_integer:
            stored = np.where(missing, _MISSING_INTEGER, stored).astype(np.int64)
        image = Image(
            stored.shape,
            stored.dtype,
            "TC"[: stored.ndim],
            stored.view,
            name=", ".join(chosen),
            nodata=_MISSING_INTEGER if is_integer and missing.any() else None,
        )
        self.images = [image]

    def adapt(self, image: Image) -> Image:
        return replace(image, nodata=None) if image.dtype.kind == "f" else image

    def rewrite(self, path: Path, images: Sequence[Image], note: str) -> None:
        stored = images[0].decode().reshape(self.values.shape)
        numbers = {}
        for column, new, old in zip(self.columns, stored.T, self.values.T, strict=True):
            is_changed = np.isfinite(old) & (new != old)
            numbers[column] = [
                text if flag else None for text, flag in zip(_texts(new), is_changed, strict=True)
            ]
        path.write_bytes(self.table.text(numbers).encode("utf-8", "surrogateescape"))

    @classmethod
    def check_foreign(cls, image: Image) -> None:
        if len(image.shape) > 2 or image.dtype.kind == "c":
            raise cls.shape_error(image, "real numbers on one or two axes")

    @classmethod
    def create(cls, path: Path, images: Sequence[Image], note: str) -> None:
        delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
        rows = images[0].decode().reshape(images[0].shape[0], -1)
        path.write_text("".join(delimiter.join(_texts(row)) + "\n" for row in rows))


def _texts(numbers: NDArray) -> list[str]:
    """The shortest text that gives each number back."""
    return numbers.astype(str).tolist()


def _find(wanted: str, names: dict[int, str]) -> int:
    for at, name in names.items():
        if name.casefold() == wanted.casefold():
            return at
    if wanted.isdecimal() and int(wanted) - 1 in names:
        return int(wanted) - 1
    known = ", ".join(f"{at + 1} {name}".strip() for at, name in names.items())
    raise ValueError(f"it has no column of numbers called {wanted!r}; there are: {known}")
