"""A sparse grid of cells, and the reading and writing of CSV files."""

import csv
import io
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Literal, NamedTuple

from seatrial.core import csv_reader
from seatrial.core.errors import Invalid
from seatrial.core.text import printable

MAX_BYTES = 16 * 1024 * 1024
MAX_ROWS, MAX_COLUMNS = 100_000, 100

# Where a formula could start, and must be escaped. That includes after a delimiter inside a cell,
# since a spreadsheet in another locale splits the line elsewhere.
_CELL_START = r"(^|[,;|\t\n])"
_FORMULA = r"(?=['\" ]{0,20}[=+@-])"


class Cell(NamedTuple):
    text: str
    # What a spreadsheet made of it. A date's text is ISO 8601.
    held_as: Literal["text", "number", "date", "formula"] = "text"


EMPTY = Cell("")
# A row's number, from 1, and its cells by their column, from 0.
SparseRow = tuple[int, Mapping[int, Cell]]


class Grid:
    """Keeps only the cells that hold something, since a sheet's extent is mostly empty."""

    def __init__(self, rows: Iterable[SparseRow] = ()) -> None:
        self._numbers, self._columns = array("I"), array("B")
        self._cells: list[Cell] = []
        for row in rows:
            self.add(*row)

    def add(self, number: int, cells: Mapping[int, Cell]) -> None:
        for column, cell in cells.items():
            if not cell.text:
                continue
            if number > MAX_ROWS:
                raise too_many_rows()
            self._numbers.append(number)
            self._columns.append(column)
            self._cells.append(cell)

    def __bool__(self) -> bool:
        return bool(self._cells)

    def __iter__(self) -> Iterator[tuple[int, list[Cell]]]:
        """Each row that is not empty, with its number, up to its last cell."""
        kept = zip(self._numbers, self._columns, self._cells, strict=True)
        for number, found in groupby(kept, itemgetter(0)):
            cells = {column: cell for _, column, cell in found}
            yield number, [cells.get(column, EMPTY) for column in range(max(cells) + 1)]


Table = Sequence[Sequence[str | int]]


def tidy(text: str) -> str:
    text = re.sub("[\xa0\u202f]", " ", unicodedata.normalize("NFC", printable(text)))
    return re.sub("[\ufeff\u200b\u200e\u200f]", "", text).strip()


def csv_rows(text: str, delimiter: str) -> Iterator[SparseRow]:
    for number, cells in csv_reader.rows(text, delimiter):
        if any(cells[MAX_COLUMNS:]):
            raise Invalid(f"Row {number:,} has more than {MAX_COLUMNS} columns, the limit.")
        yield number, {at: _cell(field) for at, field in enumerate(cells) if field}


def _cell(field: str) -> Cell:
    text = re.sub(f"{_CELL_START}'{_FORMULA}", r"\1", tidy(field))
    # ="007" is how exporters keep a spreadsheet from making a number of it.
    return Cell(tidy(kept[1]) if (kept := re.fullmatch(r'="([^"]*)"', tidy(field))) else text)


def too_many_rows() -> Invalid:
    return Invalid(f"The sheet has more than {MAX_ROWS:,} rows, which is the limit.")


def to_csv(rows: Iterable[Sequence[str | int]]) -> bytes:
    """With a byte order mark, without which Excel misreads UTF-8."""
    out = io.StringIO()

    @cache  # most cells of a long table repeat
    def cell(value: str | int) -> str:
        return re.sub(_CELL_START + _FORMULA, r"\1'", tidy(str(value)))

    csv.writer(out).writerows(map(cell, row) for row in rows)
    return out.getvalue().encode("utf-8-sig")
