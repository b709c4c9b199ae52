"""Saves a running search now and then, beside its result, so that it can go on after a kill."""

import csv
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mapper.run.starting import same_graph
from mapper.search.pareto import Front
from mapper.search.state import Search, Trial
from simulator import Context, StmapError
from simulator.context import cost_model
from simulator.files import read_text
from simulator.results import FRONT, is_result, remove_result, replace_result, result_files
from simulator.schedule.nodes import Mapping
from simulator.schedule.storage import FILE_NAME, mapping_json

_FOLDER = "checkpoint"
_FIRST_SECONDS = 2.0
_WORK_PER_SAVE = 40  # a search runs this many times as long as a save took, between saves
_MAX_BYTES = 2**28
_COLUMNS = {
    "seconds": float,
    "evaluations": int,
    "module": str,
    "cost": float,
    "latency_cycles": int,
    "energy_pj": float,
}


class Progress(NamedTuple):
    context: Context
    seconds: float
    evaluations: int
    history: list[dict[str, Any]]
    front: list[Mapping]


class Checkpointer:
    """A watcher of a search. It only reads, so that saving does not change what a seed gives."""

    def __init__(self, out: Path, search: Search, front: Front) -> None:
        self._folder, self._search, self._front = out / _FOLDER, search, front
        self._due = time.monotonic() + _FIRST_SECONDS

    def __call__(self, _trial: Trial) -> None:
        if (started := time.monotonic()) < self._due:
            return
        search, leader = self._search, self._search.best
        if leader is not None and leader.metrics.legal:
            spent = {"evaluations": int(search.budget.evaluations), "search_seconds": search.budget.elapsed}
            files = result_files(search.model, leader.context.mapping, spent, search.history)
            for number, point in enumerate(self._front.points()):
                files[f"{FRONT}/{number:02}/{FILE_NAME}"] = mapping_json(search.model.problem, point.context.mapping)
            replace_result(self._folder, files)
        self._due = time.monotonic() + max(_FIRST_SECONDS, _WORK_PER_SAVE * (time.monotonic() - started))


def drop_checkpoint(out: Path) -> None:
    if is_result(out / _FOLDER):
        for point in _points(out / _FOLDER):
            remove_result(point)
        with suppress(OSError):
            (out / _FOLDER / FRONT).rmdir()
        remove_result(out / _FOLDER)


def read_progress(out: Path, fresh: Context, *, with_front: bool) -> Progress | None:
    """The checkpoint in `out`, or else its finished result; None if it has neither."""
    folder = next((path for path in (out / _FOLDER, out) if is_result(path)), None)
    if folder is None:
        return None
    context = Context.load(folder)
    saved, asked = cost_model(context).problem, cost_model(fresh).problem
    differences = {
        "model": not same_graph(context, fresh),
        "chip": saved.chip != asked.chip,
        "batch": saved.batch != asked.batch,
        "--warm": saved.warm != asked.warm,
        "--timesteps": saved.graph.timesteps != asked.graph.timesteps,
        "--dt": saved.graph.origin.dt != asked.graph.origin.dt,
        "--rate": saved.graph.rates != asked.graph.rates,
    }
    if differing := [name for name, differs in differences.items() if differs]:
        raise StmapError(f"{folder} was searched with another {differing[0]}; repeat that command, or drop --resume")
    front = [Context.load(point).mapping for point in _points(folder)] if with_front else []
    try:
        spent = json.loads(read_text(folder / "metrics.json", limit=_MAX_BYTES))
        rows = csv.DictReader(read_text(folder / "history.csv", limit=_MAX_BYTES).splitlines())
        history = [{name: kind(row[name]) for name, kind in _COLUMNS.items()} for row in rows if row["cost"]]
        seconds, evaluations = float(spent.get("search_seconds", 0)), int(spent.get("evaluations", 0))
        return Progress(context, seconds, evaluations, history, front)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise StmapError(f"{folder}: metrics.json or history.csv is damaged; use --start {folder} instead") from None


def _points(folder: Path) -> list[Path]:
    return [point for point in sorted((folder / FRONT).glob("[0-9][0-9]")) if is_result(point)]
