"""Reads CSV tables as programs, people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from simulator.errors import StmapError
from simulator.files import PathLike, read_text

_DELIMITERS = ",;\t|"
_MOST_ROWS_ABOVE_HEADER = 50
_LARGEST = 2**60

_PLAIN = re.compile(r"[+-]?\d{1,30}(?:[.,]\d+)?(?:[eE][+-]?\d{1,2})?")
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<mark>[.,'_\s\u2019])(?:\d{2,3}(?P=mark)){0,8}\d{3})(?:(?!(?P=mark))[.,]0+)?"
)

_Row = tuple[int, list[str]]


class Sheet(NamedTuple):
    path: PathLike
    header: list[str]
    delimiter: str
    body: list[_Row]  # the rows below the header that are not blank, each with its number

    def columns(self, name: str) -> list[int]:
        """Those with this name, in any letter case and with any spaces, dashes or underscores."""
        return [column for column, written in enumerate(self.header) if _key(written) == _key(name)]

    def rows(self) -> Iterator[_Row]:
        """With a cell for each column."""
        width = len(self.header)
        for line, cells in self.body:
            if any(cell.strip() for cell in cells[width:]):
                problem = f"more cells than the header's {width}; quote any that hold {self.delimiter!r}"
                raise StmapError(f"{self.path}, row {line}: {problem}")
            yield line, (cells + [""] * width)[:width]

    def is_total(self, line: int, label: str, cell: str, above: Sequence[int]) -> bool:
        """Whether a row is the last, and its `cell` sums the numbers above it, as a spreadsheet's does."""
        named = _key(label).rstrip(":") in ("", "total", "totals", "grandtotal")
        return line == self.body[-1][0] and named and len(above) > 1 and re.sub(r"\D", "", cell) == str(sum(above))


def read_sheet(path: PathLike, required: Sequence[str], optional: Sequence[str] = (), *, limit: int) -> Sheet:
    """Titles may come before the header, and joined files repeat it. `limit` is in bytes."""
    text, keys = read_text(path, limit=limit), {*map(_key, required)}
    delimiter = max(_DELIMITERS, key=lambda mark: _columns_found(text, mark, keys))
    rows = _rows(path, text, delimiter)
    remedy = f"the header must name {', '.join(required)}"
    if not rows:
        raise StmapError(f"{path}: the file is empty; {remedy}")
    line, header = max(rows[:_MOST_ROWS_ABOVE_HEADER], key=lambda row: len({*map(_key, row[1])} & keys))
    sheet = Sheet(path, header, delimiter, [row for row in rows if row[0] > line and row[1] != header])
    if missing := [name for name in required if not sheet.columns(name)]:
        raise StmapError(f"{path}, row {line}: no column {' or '.join(map(repr, missing))}; {remedy}")
    if repeated := [name for name in (*required, *optional) if len(sheet.columns(name)) > 1]:
        raise StmapError(f"{path}, row {line}: more than one column is {repeated[0]!r}; rename the others")
    return sheet


def whole_number(place: str, text: str, delimiter: str) -> int:
    """A whole number, which may have grouped digits, zero decimals or an exponent."""
    if not text:
        raise StmapError(f"{place} is empty; fill it in, or delete the row")
    text = text.replace("\u2212", "-")
    grouped = _GROUPED.fullmatch(text)
    plain = _PLAIN.fullmatch(text)
    if grouped and plain and not (grouped["mark"] == delimiter == ","):
        raise StmapError(f"{place} is {text!r}, where {grouped['mark']!r} may mark thousands or decimals; leave it out")
    if grouped:
        value = Decimal(grouped["whole"].replace(grouped["mark"], ""))
    elif plain:
        value = Decimal(text.replace(",", "."))
    if not (grouped or plain) or value != int(value):
        raise StmapError(f"{place} is {text[:40]!r}, not a whole number; write digits only, with no unit")
    if abs(value) > _LARGEST:
        raise StmapError(f"{place} is {text!r}, beyond the limit of 2^60; use a coarser unit")
    return int(value)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def _columns_found(text: str, delimiter: str, keys: set[str]) -> int:
    """The most required columns that any of the first lines names, when split at `delimiter`."""
    lines = text.lstrip().split("\n", _MOST_ROWS_ABOVE_HEADER)[:_MOST_ROWS_ABOVE_HEADER]
    return max(len({_key(cell.replace('"', "")) for cell in line.split(delimiter)} & keys) for line in lines)


def _rows(path: PathLike, text: str, delimiter: str) -> list[_Row]:
    """The rows that are not blank, each with its number as a spreadsheet shows it."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return [(line, cells) for line, cells in enumerate(reader, 1) if any(cell.strip() for cell in cells)]
    except csv.Error as error:
        raise StmapError(f"{path}, line {reader.line_num}: not CSV ({error}); look for an unclosed quote") from None
