"""Saves a running search now and then, beside its result, so that it can go on after a kill."""

import time
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from mapper.problem_options import OPTIONS
from mapper.results.saved import CHECKPOINT, read_table
from mapper.run.starting import same_graph
from mapper.search.pareto import Front
from mapper.search.space import Trial
from mapper.search.state import Improvement, Search
from simulator import Context, StmapError
from simulator.context import cost_model
from simulator.files import read_json
from simulator.results import FRONT, METRICS, front_points, is_result, remove_result, replace_result, result_files
from simulator.schedule.nodes import Mapping
from simulator.schedule.storage import FILE_NAME, mapping_json

_FIRST_SECONDS = 2.0
_WORK_PER_SAVE = 40  # a search runs this many times as long as a save took, between saves


class Progress(NamedTuple):
    """What an earlier run had found and spent."""

    context: Context
    seconds: float
    evaluations: int
    history: list[Improvement]
    front: list[Mapping]


class Checkpointer:
    """Called after each evaluation. It only reads the search, so that saving does not change what a seed gives."""

    def __init__(self, out: Path, search: Search, front: Front) -> None:
        self._folder = out / CHECKPOINT
        self._search = search
        self._front = front
        self._due = time.monotonic() + _FIRST_SECONDS

    def __call__(self, _trial: Trial) -> None:
        if (started := time.monotonic()) < self._due:
            return
        search = self._search
        if search.best is not None and search.best.metrics.legal:
            spent = {"evaluations": int(search.budget.evaluations), "search_seconds": search.budget.elapsed}
            history = [row._asdict() for row in search.history]
            files = result_files(search.model, search.best.context.mapping, history, **spent)
            for number, point in enumerate(self._front.points()):
                files[f"{FRONT}/{number:02}/{FILE_NAME}"] = mapping_json(search.model.problem, point.context.mapping)
            replace_result(self._folder, files)
        self._due = time.monotonic() + max(_FIRST_SECONDS, _WORK_PER_SAVE * (time.monotonic() - started))


def drop_checkpoint(out: Path) -> None:
    if is_result(out / CHECKPOINT):
        for point in front_points(out / CHECKPOINT):
            remove_result(point)
        with suppress(OSError):
            (out / CHECKPOINT / FRONT).rmdir()
        remove_result(out / CHECKPOINT)


def read_progress(out: Path, fresh: Context, *, with_front: bool) -> Progress | None:
    """The checkpoint in `out`, or else its finished result; None if it has neither."""
    folder = next((path for path in (out / CHECKPOINT, out) if is_result(path)), None)
    if folder is None:
        return None
    context = Context.load(folder)
    saved = cost_model(context).problem
    asked = cost_model(fresh).problem
    fields = {"chip": "chip", "batch": "batch"} | {option.flag: option.attribute for option in OPTIONS.values()}
    differences = {"model": not same_graph(context, fresh)}
    differences |= {name: attrgetter(path)(saved) != attrgetter(path)(asked) for name, path in fields.items() if path}
    if differing := [name for name, differs in differences.items() if differs]:
        raise StmapError(f"{folder} was searched with another {differing[0]}; repeat that command, or drop --resume")
    front = [Context.load(point).mapping for point in front_points(folder)] if with_front else []
    try:
        spent = read_json(folder / METRICS)
        rows = [row for row in read_table(folder / "history.csv") if row["cost"] is not None]
        history = TypeAdapter(list[Improvement]).validate_python(rows)
        seconds, evaluations = float(spent.get("search_seconds", 0)), int(spent.get("evaluations", 0))
        return Progress(context, seconds, evaluations, history, front)
    except (StmapError, ValueError, KeyError, TypeError):
        raise StmapError(f"{folder}: metrics.json or history.csv is damaged; use --start {folder} instead") from None
