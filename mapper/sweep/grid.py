"""Turns a sweep file into jobs. Whatever is wrong with the file is found here, before any job runs."""

import hashlib
import json
import pickle
import re
from collections import Counter
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from mapper.problem_options import OPTIONS, arguments_for, open_graph
from mapper.sweep.jobs import VERSION, Job
from mapper.sweep.machines import read_machines
from mapper.sweep.options import read_options
from mapper.sweep.spec import Entry, Spec
from simulator import StmapError
from simulator.chip import Chip
from simulator.chip.fields import fold
from simulator.chip.units import shown
from simulator.errors import suggest
from simulator.graph.storage import graph_to_data
from simulator.importers.built_in import BUILT_IN

Labels = dict[str, Any]

_MODEL_FIELDS = ("model", *(name for name, option in OPTIONS.items() if option.consumer == "load_graph"))


class Cell(NamedTuple):
    """A row of the results: what it asks for, and the job that answers it. Equal requests share a job."""

    labels: Labels
    job: Job


class _Model(NamedTuple):
    written: str  # as the sweep file has it
    labels: Labels
    name: str
    digest: str
    pickled: bytes


def expand(spec: Spec, warn: Callable[[str], None]) -> list[Cell]:
    machines = read_machines(spec)
    settings = read_options(spec, next(machine.chip for machine in machines if isinstance(machine.chip, Chip)))
    models = [_model(spec, entry, warn) for entry in spec.axes["models"]]
    files = Counter(name for name, _ in {(model.name, model.written) for model in models})
    digests = [
        _digest(machine.chip if isinstance(machine.chip, str) else machine.chip.to_data()) for machine in machines
    ]
    limits = [str(entry.value) for entry in spec.limits]
    cells = []
    for model, (machine, digest), chosen in product(models, zip(machines, digests, strict=True), settings):
        options = chosen | {"limits": limits}
        key = _digest([VERSION, model.digest, digest, options])
        name = re.sub(r"[^A-Za-z0-9_]+", "-", f"{model.name[:40]}-{machine.name[:40]}-{key}").lstrip("-")
        labels = {"model": model.name if files[model.name] == 1 else model.written, **model.labels, **machine.labels}
        labels |= {option: value for option, value in chosen.items() if value is not None}
        cells.append(Cell(labels, Job(name, VERSION, model.pickled, machine.chip, options)))
    return cells


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def _model(spec: Spec, entry: Entry, warn: Callable[[str], None]) -> _Model:
    with entry.blamed():
        given = entry.value if isinstance(entry.value, dict) else {"model": entry.value}
        fields = {fold(key): value for key, value in given.items()}
        for key in (key for key in fields if key not in _MODEL_FIELDS):
            raise StmapError(f"{shown(key)} is not a field of a model; {suggest(key[:60], _MODEL_FIELDS)}")
        if "model" not in fields or not isinstance(fields.get("dims") or {}, dict):
            raise StmapError("write a model as its path or name, or as in {model: bert, dims: {sequence: 128}}")
        written = fields.pop("model")
        options = {name: OPTIONS[name].from_yaml(value) for name, value in fields.items() if value is not None}
        try:
            graph = open_graph(spec.located(written, BUILT_IN), options, warn)
        except StmapError as error:
            raise StmapError(re.sub(r"--dim (\S+)=VALUE", r"dims: {\1: VALUE}", str(error))) from None
    # The digest covers the file's checksum but not its path, so that a sweep can resume after a move.
    digest = _digest(graph_to_data(graph) | {"model": ""})
    labels: Labels = {f"dims.{name}": extent for name, extent in graph.origin.dims.items()}
    for name, value in arguments_for("load_graph", options | {"dims": None}).items():
        labels[name] = json.dumps(value) if isinstance(value, dict | list) else value
    return _Model(written, labels, graph.name, digest, pickle.dumps(graph))
