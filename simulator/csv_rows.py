"""Tables as lists of rows, and their text in a CSV file."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

Rows = Sequence[Mapping[str, Any]]

_ESCAPED_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def csv_text(rows: Rows) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe, which `cell_text` takes off."""
    columns = column_names(rows)
    lines = []
    for row in (dict(zip(columns, columns, strict=True)), *rows):
        # The writer quotes a carriage return only if its own lines end with one.
        csv.writer(line := io.StringIO(), lineterminator="\r\n").writerow(_escaped(row.get(name)) for name in columns)
        lines.append(line.getvalue().removesuffix("\r\n"))
    return "\n".join(lines) + "\n"


def column_names(rows: Rows) -> list[str]:
    """The keys of all rows. A new key goes before the known key that follows it in its row, or else last."""
    names: list[str] = []
    for keys in dict.fromkeys(map(tuple, rows)):
        place = len(names)
        for key in reversed(keys):
            if key in names:
                place = names.index(key)
            else:
                names.insert(place, key)
    return names


def cell_text(cell: str) -> str:
    return cell.removeprefix("'")


def _escaped(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_ESCAPED_STARTS) else value
