"""Writes a result folder."""

import csv
import io
import json
from collections.abc import Mapping as Table
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from simulator.cost.model import CostModel
from simulator.cost.tables import core_table, link_table, task_table
from simulator.errors import StmapError
from simulator.files import PathLike, write_files
from simulator.schedule.nodes import Mapping
from simulator.schedule.script import script_text
from simulator.schedule.storage import FILE_NAME, FORMAT, mapping_json

Rows = Sequence[Table[str, Any]]

_OWN_FILES = (FILE_NAME, "mapping.msl", "metrics.json", "tasks.csv", "cores.csv", "links.csv", "history.csv")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_folder(folder: PathLike) -> Path:
    """Refuses a folder where saving would overwrite a file that is not part of an earlier result."""
    path = Path(folder)
    if blocker := next((part for part in (path, *path.parents) if part.exists() and not part.is_dir()), None):
        raise StmapError(f"{blocker} is a file, and a result needs a folder; choose another --out")
    clashes = [name for name in _OWN_FILES if (path / name).exists()]
    if clashes and not is_result(path):
        raise StmapError(f"{path / clashes[0]} is not part of a stmap result; move it, or choose another --out")
    return path


def save_result(folder: PathLike, model: CostModel, mapping: Mapping, extras: Table[str, Any], history: Rows) -> None:
    """`extras` are added to metrics.json."""
    path, metrics = check_folder(folder), model.evaluate(mapping).to_dict()
    unsearched = {"seconds": 0, "evaluations": 0, "module": "start", "cost": None}
    contents = (
        mapping_json(model.problem, mapping),
        script_text(model.problem, mapping),
        json.dumps(metrics | dict(extras), indent=2) + "\n",
        csv_text(task_table(model, mapping)),
        csv_text(core_table(model, mapping)),
        csv_text(link_table(model, mapping)),
        csv_text(history or [unsearched | {name: metrics[name] for name in ("latency_cycles", "energy_pj")}]),
    )
    write_files({path / name: text for name, text in zip(_OWN_FILES, contents, strict=True)})


def csv_text(rows: Rows) -> str:
    """A name that a spreadsheet would take for a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0] if rows else ())
    for row in rows:
        writer.writerow(f"'{v}" if isinstance(v, str) and v.startswith(_FORMULA_STARTS) else v for v in row.values())
    return text.getvalue()


def remove_result(folder: Path) -> None:
    """Removes a result's own files, and the folder if that empties it."""
    for name in _OWN_FILES:
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def is_result(folder: Path) -> bool:
    try:
        with (folder / FILE_NAME).open("rb") as file:
            return FORMAT.encode() in file.read(256)
    except OSError:
        return False
