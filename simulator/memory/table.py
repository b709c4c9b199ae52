"""Reads and writes tables of buffers, as programs, people and spreadsheets save them."""

import csv
import io
import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simulator.errors import StmapError
from simulator.files import PathLike, read_text, write_files
from simulator.jit import Ints
from simulator.memory.bounds import LARGEST

_COLUMNS = ("id", "lower", "upper", "size")
_DELIMITERS = ",;\t|"
_FILE_LIMIT = 64 * 2**20
_MOST_ROWS_ABOVE_HEADER = 50

_PLAIN = re.compile(r"[+-]?\d{1,30}(?:[.,]\d+)?(?:[eE][+-]?\d{1,2})?")
_GROUPED = re.compile(
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<mark>[.,'_\s\u2019])(?:\d{2,3}(?P=mark)){0,8}\d{3})(?:(?!(?P=mark))[.,]0+)?"
)

_Row = tuple[int, list[str]]


class BufferTable(NamedTuple):
    """The buffers of a file, with its header and rows as they were written."""

    header: list[str]
    rows: list[list[str]]
    delimiter: str
    ids: list[str]
    lower: Ints
    upper: Ints
    size: Ints

    def write(self, path: PathLike, offsets: Ints) -> None:
        """Writes the table with an `offset` column, which replaces any that it had."""
        kept = [column for column, name in enumerate(self.header) if _key(name) != "offset"]
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.delimiter, lineterminator="\n")
        for row, offset in zip([self.header, *self.rows], ["offset", *offsets.tolist()], strict=True):
            writer.writerow([*(row[column] for column in kept), offset])
        write_files({Path(path): text.getvalue()})


def read_table(path: PathLike) -> BufferTable:
    text = read_text(path, limit=_FILE_LIMIT)
    delimiter = max(_DELIMITERS, key=lambda mark: _columns_found(text, mark))
    header, body = _split_header(path, _rows(path, text, delimiter))
    columns = [[_key(name) for name in header].index(name) for name in _COLUMNS]
    line_of: dict[str, int] = {}
    numbers: list[tuple[int, int, int]] = []
    rows = []
    for line, cells in body:
        place = f"{path}, row {line}"
        if any(cell.strip() for cell in cells[len(header) :]):
            raise StmapError(f"{place}: more cells than the header's {len(header)}; quote any that hold {delimiter!r}")
        row = (cells + [""] * len(header))[: len(header)]
        name, *fields = (row[column].strip() for column in columns)
        if name.startswith(("#", "```")) and not any(fields):
            continue
        if line == body[-1][0] and _is_total(name, fields[-1], numbers):
            break
        numbers.append(_buffer(place, name, fields, delimiter))
        if line_of.setdefault(name, line) != line:
            raise StmapError(f"{place}: row {line_of[name]} has the id {name!r} too; give each buffer its own")
        rows.append(row)
    lower, upper, size = np.array(numbers, np.int64).reshape(-1, 3).T
    return BufferTable(header, rows, delimiter, list(line_of), lower, upper, size)


def _key(name: str) -> str:
    return name.strip().lower()


def _columns_found(text: str, delimiter: str) -> int:
    """The most required columns that any of the first lines names, when split at `delimiter`."""
    lines = text.lstrip().split("\n", _MOST_ROWS_ABOVE_HEADER)[:_MOST_ROWS_ABOVE_HEADER]
    return max(len({_key(cell.replace('"', "")) for cell in line.split(delimiter)} & {*_COLUMNS}) for line in lines)


def _rows(path: PathLike, text: str, delimiter: str) -> list[_Row]:
    """The rows that are not blank, each with its number as a spreadsheet shows it."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        return [(line, cells) for line, cells in enumerate(reader, 1) if any(cell.strip() for cell in cells)]
    except csv.Error as error:
        raise StmapError(f"{path}, line {reader.line_num}: not CSV ({error}); look for an unclosed quote") from None


def _split_header(path: PathLike, rows: list[_Row]) -> tuple[list[str], list[_Row]]:
    """The header, and the rows below it. Titles may come first, and joined files repeat the header."""
    remedy = f"the header must name {', '.join(_COLUMNS)}"
    if not rows:
        raise StmapError(f"{path}: the file is empty; {remedy}")
    line, header = max(rows[:_MOST_ROWS_ABOVE_HEADER], key=lambda row: len({*map(_key, row[1])} & {*_COLUMNS}))
    names = [_key(name) for name in header]
    if missing := [name for name in _COLUMNS if name not in names]:
        raise StmapError(f"{path}, row {line}: no column {' or '.join(map(repr, missing))}; {remedy}")
    if repeated := [name for name in _COLUMNS if names.count(name) > 1]:
        raise StmapError(f"{path}, row {line}: more than one column is {repeated[0]!r}; rename the others")
    return header, [row for row in rows if row[0] > line and row[1] != header]


def _is_total(name: str, size: str, above: list[tuple[int, int, int]]) -> bool:
    """Whether a last row sums the sizes above it, as a spreadsheet's does."""
    named = _key(name).rstrip(":") in ("", "total", "totals", "grand total")
    return named and len(above) > 1 and re.sub(r"\D", "", size) == str(sum(buffer[2] for buffer in above))


def _buffer(place: str, name: str, fields: list[str], delimiter: str) -> tuple[int, int, int]:
    if not name:
        raise StmapError(f"{place}: the id is empty; name the buffer, or delete the row")
    cells = zip(_COLUMNS[1:], fields, strict=True)
    lower, upper, size = (_integer(f"{place}: {column}", field, delimiter) for column, field in cells)
    if lower > upper:
        raise StmapError(f"{place}: buffer {name!r} has lower {lower} after upper {upper}; swap them")
    if lower == upper and size:
        # Such a buffer could share any address, which is seldom what was meant.
        remedy = "upper is the first time after its last use, so add 1 to every upper if yours are inclusive"
        raise StmapError(f"{place}: buffer {name!r} is never live, as lower and upper are both {lower}; {remedy}")
    if size < 0:
        raise StmapError(f"{place}: buffer {name!r} has size {size}; use 0 or more bytes")
    return lower, upper, size


def _integer(place: str, text: str, delimiter: str) -> int:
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
    if abs(value) > LARGEST:
        raise StmapError(f"{place} is {text!r}, beyond the limit of 2^60; use a coarser unit")
    return int(value)
