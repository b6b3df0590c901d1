"""Text tables as spreadsheets and loggers save them: finding the separator, the header and the numbers.

Cells keep their exact text, so that everything which is not replaced is written back as it came.
"""

import math
import re
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from .document import FormatOptions

_MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "--", "–", "—", "?", ".", "#n/a", "inf", "-inf"}
_TOTALS = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)
#: The rows from which the layout is judged.
_SAMPLE = 2000


class Table:
    """A table's cells, and the matrix of its columns of numbers.

    Attributes
    ----------
    rows, endings
        The cells of each line, and what ends it.
    data_rows, columns
        The rows and columns that `values` is taken from.
    names
        The heading of each of `columns`; empty if there is none.
    values
        The numbers, with NaN where one is missing.
    """

    def __init__(self, text: str, options: FormatOptions) -> None:
        self.prefix = "\ufeff" if text.startswith("\ufeff") else ""
        text = text.removeprefix(self.prefix)
        self.delimiter = options.delimiter or _delimiter(text)
        self.rows, self.endings = _split(text, self.delimiter)
        filled = [at for at, row in enumerate(self.rows) if any(map(_plain, row)) and not _is_comment(row)]
        sample = [[_plain(cell) for cell in self.rows[at]] for at in filled[:_SAMPLE]]
        self.decimal = options.decimal or _decimal(sample, self.delimiter)
        self._pattern = _number_pattern(self.decimal)
        self.columns = self._numeric_columns(sample)
        if not self.columns:
            raise ValueError("it has no column of numbers")
        start = self._first_data_row(sample)
        self.width = Counter(len(row) for row in sample[start:]).most_common(1)[0][0]
        self.names = self._names(sample[:start])
        if not options.delimiter and self.delimiter == ",":
            _check_commas(sample[:start], sample[start:])
        self.data_rows = [at for at in filled[start:] if not self._is_remark(self.rows[at])]
        self._headings = max(map(len, sample[:start]), default=0)

    def _numeric_columns(self, sample: list[list[str]]) -> list[int]:
        numbers = Counter(
            at for row in sample for at, cell in enumerate(row) if self._pattern.fullmatch(cell)
        )
        texts = Counter(at for row in sample for at, cell in enumerate(row) if cell.lower() not in _MISSING)
        return sorted(at for at, count in numbers.items() if 2 * count >= texts[at] and count > 1)

    def _kinds(self, row: list[str]) -> set[str]:
        """Whether the row has "number", "text" or both in the columns of numbers."""
        cells = [row[at] for at in self.columns if at < len(row) and row[at].lower() not in _MISSING]
        return {"number" if self._pattern.fullmatch(cell) else "text" for cell in cells}

    def _first_data_row(self, sample: list[list[str]]) -> int:
        kinds = [self._kinds(row) if len(row) > self.columns[-1] else set() for row in sample]
        if {"number"} not in kinds:
            raise ValueError("none of its rows has only numbers in the columns of numbers")
        start = clean = kinds.index({"number"})
        # Between a header and the first clean row, a row with some numbers is data with a bad or absent cell.
        while start and "number" in self._kinds(sample[start - 1]):
            start -= 1
        if not start or "text" not in kinds[start - 1]:
            start = clean
        return start + _is_numbering(sample[start])

    def _names(self, above: list[list[str]]) -> list[str]:
        """The headings are in the last row above the data, or in the one before if units follow them."""
        above = [row for row in above if self._kinds(row)]
        rows = [[row[at] if at < len(row) else "" for at in self.columns] for row in above[-2:]]
        if len(rows) == 2:
            is_full = all(rows[0]) and len(above[-2]) == self.width > 1
            rows = rows if is_full and self._kinds(above[-2]) == {"text"} else rows[1:]
        return rows[0] if rows else [""] * len(self.columns)

    def _is_remark(self, row: list[str]) -> bool:
        """A line of totals, or a note in the first cell of a wider table."""
        first = _plain(row[0])
        is_alone = self.width > 1 and (len(row) == 1 or (0 in self.columns and not any(map(_plain, row[1:]))))
        return bool(_TOTALS.fullmatch(first)) or (is_alone and not self._pattern.fullmatch(first))

    def numbers(self, column: int, *, strict: bool) -> NDArray:
        """One column's numbers. Text among them is refused if `strict`, and otherwise counts as missing."""
        values = np.full(len(self.data_rows), math.nan)
        grouping = re.compile(rf"[^\deE+\-{self.decimal}]")
        for index, at in enumerate(self.data_rows):
            row = self.rows[at]
            if len(row) > max(self.width, self._headings) and any(map(_plain, row[self.width :])):
                raise ValueError(f"line {self._line(at)} has {len(row)} cells, and the others {self.width}")
            cell = _plain(row[column]) if column < len(row) else ""
            if self._pattern.fullmatch(cell):
                values[index] = float(grouping.sub("", cell.replace("−", "-")).replace(",", "."))
            elif strict and cell.lower() not in _MISSING:
                raise ValueError(
                    f"line {self._line(at)} has {cell[:40]!r} in column {column + 1}, which holds numbers;"
                    " correct or empty that cell, or leave the column out with --columns"
                )
        return values

    def _line(self, row: int) -> int:
        return row + 1 + sum(cell.count("\n") for cells in self.rows[:row] for cell in cells)

    def has_fractions(self, column: int) -> bool:
        """Whether any cell of the column is written with a decimal mark or an exponent."""
        return self._has(column, rf"\d[eE]|[{self.decimal}]\d|\d[{self.decimal}]")

    def has_serials(self, column: int) -> bool:
        """Whether any cell has digits that a number would lose: leading zeros, or more than 15."""
        return self._has(column, r"^(0\d+|\d{16,})$")

    def _has(self, column: int, pattern: str) -> bool:
        cells = (_plain(self.rows[at][column]) for at in self.data_rows if column < len(self.rows[at]))
        return any(map(re.compile(pattern).search, cells))

    def text(self, numbers: dict[int, list[str | None]]) -> str:
        """The table with new numbers, written with a point, in the given columns. None keeps a cell."""
        rows = [list(row) for row in self.rows]
        for column, cells in numbers.items():
            for at, cell in zip(self.data_rows, cells, strict=True):
                if cell is not None:
                    cell = cell.replace(".", self.decimal)
                    is_quoted = self.delimiter in cell or rows[at][column].lstrip().startswith('"')
                    rows[at][column] = f'"{cell}"' if is_quoted else cell
        lines = (self.delimiter.join(row) + end for row, end in zip(rows, self.endings, strict=True))
        return self.prefix + "".join(lines)


def _plain(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and _plain(row[0]).lower() not in _MISSING and len(row) == 1


def _is_numbering(row: list[str]) -> bool:
    """Whether the row is the header 0, 1, 2… of a table whose columns have no names."""
    cells = row[1:] if not row[0] else row
    return (len(cells) > 2 or cells is not row) and cells == [str(at) for at in range(len(cells))]


def _split(text: str, delimiter: str) -> tuple[list[list[str]], list[str]]:
    """Split as the csv module does, but leave quotes in place."""
    mark = re.escape(delimiter)
    cell = re.compile(rf'((?: *"[^"]*+(?:""[^"]*+)*+")?[^{mark}\r\n]*)({mark}|\r\n|\r|\n|\Z)')
    rows, endings, row = [], [], []
    for content, end in cell.findall(text):
        row.append(content)
        if end != delimiter:
            rows.append(row)
            endings.append(end)
            row = []
    return rows, endings


def _delimiter(text: str) -> str:
    """The mark that most lines have. The comma comes last, as it may be a decimal mark."""
    if stated := re.match(r'"?sep=(.)"?[\r\n]', text):
        return stated[1]
    lines = [line for line in re.sub(r'"[^"]*"', "0", text[:1_000_000]).splitlines() if line.strip()][
        :_SAMPLE
    ]

    def is_common(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)

    for mark in "\t;|":
        # A mark inside a text column of a comma-separated table is not in its header.
        header = next((line for line in lines if "," in line and not re.search(r"\d,\d", line)), mark)
        is_text = mark not in header and all(line.count(",") >= header.count(",") for line in lines[-5:])
        if is_common(re.escape(mark)) and not (is_text and is_common(rf"[^\W\d] ?{re.escape(mark)}")):
            return mark
    if not is_common(",") and is_common(r"^\s*[-+.\deE]+( +[-+.\deE]+)+\s*$"):
        raise ValueError("its columns seem to be separated by spaces; save it with commas or tabs")
    return ","


def _number_pattern(decimal: str) -> re.Pattern[str]:
    grouping = "[,' \u00a0\u202f’]" if decimal == "." else "[.' \u00a0\u202f’]"
    whole = rf"(?:[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+|\d+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


def _decimal(sample: list[list[str]], delimiter: str) -> str:
    cells = [cell for row in sample for cell in row if "," in cell or "." in cell]
    points, commas = ({cell for cell in cells if _number_pattern(mark).fullmatch(cell)} for mark in ".,")
    only_point, only_comma, either = points - commas, commas - points, points & commas
    if only_point and only_comma and min(len(only_point), len(only_comma)) > 2:
        raise ValueError(f"it has both {min(only_point)!r} and {min(only_comma)!r}; use one decimal mark")
    if only_point or only_comma:
        return "." if len(only_point) >= len(only_comma) else ","
    if either and (delimiter == ";" or any("," in cell for cell in either)):
        raise ValueError(f"{min(either)!r} may have a decimal or a thousands mark; give --decimal . or ,")
    return "."


def _check_commas(above: list[list[str]], data: list[list[str]]) -> None:
    """Refuse what may be one column with decimal commas, unless a header shows two."""
    is_pairs = all(re.fullmatch(r"[-+]?\d+(,\d+([eE][-+]?\d+)?)?", ",".join(row)) for row in data)
    pair = next((row for row in data if len(row) == 2), None)
    if is_pairs and pair and not (above and len(above[-1]) == 2):
        raise ValueError(
            f"{','.join(pair)!r} may be two numbers or one with a decimal comma;"
            " give --delimiter , for two or --delimiter ';' for one"
        )
