"""Reads the description of a problem that an environment is given."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from simulator import Context, StmapError, load_chip, load_graph
from simulator.chip import Chip
from simulator.context import with_mapping
from simulator.errors import suggest
from simulator.graph import Graph
from simulator.msl import run_script
from simulator.objectives import Objective
from simulator.schedule.targets import tasks_of

DEFAULTS: Mapping[str, Any] = {
    "model": None,
    "dims": None,
    "chip": None,
    "batch": None,
    "warm": False,
    "objective": "edp",
    "limits": (),
    "start": None,
    "scope": None,
}


class Setting(NamedTuple):
    start: Context
    objective: Objective
    scope: frozenset[str] | None


def open_problem(given: Mapping[str, Any]) -> Setting:
    for key in sorted(given.keys() - DEFAULTS.keys()):
        raise StmapError(f"stmap/Mapping-v0 has no argument {key!r}; {suggest(key, DEFAULTS)}")
    fields = {**DEFAULTS, **given}
    context = _context(fields)
    context = with_mapping(context, context.mapping)
    if context.mapping.binding is None:
        context.bind()
    objective = Objective.parse(fields["objective"], _listed(fields["limits"]), context.chip)
    targets, mapping = fields["scope"], context.mapping
    scope = None if targets is None else frozenset(t for name in _listed(targets) for t in tasks_of(mapping, name))
    locked = {task for name in mapping.locks for task in mapping.node(name).tasks}
    if locked.issuperset(mapping.root.tasks if scope is None else scope):
        raise StmapError(f"{context.graph.name}: no task is in scope and unlocked; widen `scope`, or unlock some")
    return Setting(context, objective, scope)


def _context(fields: Mapping[str, Any]) -> Context:
    start, model, chip = fields["start"], fields["model"], fields["chip"]
    if isinstance(start, str | os.PathLike) and (Path(start).is_dir() or Path(start).suffix == ".json"):
        start = Context.load(start)
    if isinstance(start, Context):
        if any(fields[key] is not None for key in ("model", "dims", "chip", "batch")):
            raise StmapError("`start` has a model, a chip and a batch of its own; leave those arguments out")
        return start
    if model is None or chip is None:
        raise StmapError('stmap/Mapping-v0 needs a problem, as in model="resnet18", chip="tile16"; or give `start`')
    context = Context(
        model if isinstance(model, Graph) else load_graph(model, fields["dims"]),
        chip if isinstance(chip, Chip) else load_chip(chip),
        1 if fields["batch"] is None else fields["batch"],
        warm=fields["warm"],
    )
    if start is not None:
        run_script(context, start, echo=lambda _: None)
    return context


def _listed(value: str | Sequence[str]) -> Sequence[str]:
    return [value] if isinstance(value, str) else value
