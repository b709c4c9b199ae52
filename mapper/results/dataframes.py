"""Results as pandas DataFrames."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from mapper.results.result import Result
from mapper.results.saved import read_table, result_rows
from simulator import Context, StmapError
from simulator.context import cost_model
from simulator.cost import CostModel, tables
from simulator.csv_rows import Rows, column_names
from simulator.errors import suggest
from simulator.files import PathLike
from simulator.results import is_result, unsearched_history
from simulator.schedule.nodes import Mapping

_TABLES: dict[str, Callable[[CostModel, Mapping], Rows]] = {
    "tasks": tables.task_table,
    "cores": tables.core_table,
    "links": tables.link_table,
    "buffers": tables.buffer_table,
    "history": unsearched_history,
}


def load_results(folder: PathLike) -> pd.DataFrame:
    """A row for each result, and each finished job of a sweep, in or below a folder."""
    rows = result_rows(folder)
    return pd.DataFrame(rows, columns=column_names(rows))


def load_table(source: Result | Context | PathLike, name: str) -> pd.DataFrame:
    """The "tasks", "cores", "links", "buffers" or "history" of a result, a context, or all results below a folder.

    Rows from a folder have a `folder` column, by which they join those of `load_results`.
    """
    if name not in _TABLES:
        raise StmapError(f"there is no table {name!r}; {suggest(str(name), _TABLES)}")
    if isinstance(source, Result):
        return source.history if name == "history" else load_table(source.context, name)
    if isinstance(source, Context):
        return pd.DataFrame(_TABLES[name](cost_model(source), source.mapping))
    folders = dict.fromkeys(row["folder"] for row in result_rows(source) if is_result(Path(row["folder"])))
    return pd.DataFrame([{"folder": folder, **row} for folder in folders for row in _saved(Path(folder), name)])


def _saved(folder: Path, name: str) -> Rows:
    if name != "buffers":
        return read_table(folder / f"{name}.csv")
    # With a row for each buffer on each core, this table is too long to save with every result.
    context = Context.load(folder)
    return tables.buffer_table(cost_model(context), context.mapping)
