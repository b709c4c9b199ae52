"""Turns a sweep file into jobs. Whatever is wrong with the file is found here, before any job runs."""

import hashlib
import json
import pickle
import re
from collections import Counter
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from mapper.sweep.jobs import Job, stmap_version
from mapper.sweep.machines import read_machines
from mapper.sweep.options import read_options, seconds_of
from mapper.sweep.spec import Entry, Spec
from simulator import StmapError, load_graph
from simulator.chip import Chip
from simulator.chip.fields import fold
from simulator.chip.units import parse_count, shown
from simulator.errors import suggest
from simulator.graph.storage import graph_to_data
from simulator.importers.built_in import BUILT_IN

Labels = dict[str, Any]

_SPIKING: dict[str, Callable[[Any], Any]] = {"timesteps": parse_count, "dt": seconds_of, "rate": lambda rate: rate}
_MODEL_FIELDS = ("model", "dims", *_SPIKING)


class Cell(NamedTuple):
    """A row of the results: what it asks for, and the job that answers it. Equal requests share a job."""

    labels: Labels
    job: Job


class _Model(NamedTuple):
    written: str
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
    limits, version, cells = [str(entry.value) for entry in spec.limits], stmap_version(), []
    for model, (machine, digest), chosen in product(models, zip(machines, digests, strict=True), settings):
        options = chosen | {"limits": limits}
        key = _digest([version, model.digest, digest, options])
        name = re.sub(r"[^A-Za-z0-9_]+", "-", f"{model.name[:40]}-{machine.name[:40]}-{key}").lstrip("-")
        labels = {"model": model.name if files[model.name] == 1 else model.written, **model.labels, **machine.labels}
        labels |= {option: value for option, value in chosen.items() if value is not None}
        cells.append(Cell(labels, Job(name, version, model.pickled, machine.chip, options)))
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
        dims = {name: parse_count(extent) for name, extent in (fields.get("dims") or {}).items()}
        spiking = {name: read(fields[name]) for name, read in _SPIKING.items() if fields.get(name) is not None}
        try:
            graph = load_graph(spec.located(fields["model"], BUILT_IN), dims, **spiking)
        except StmapError as error:
            raise StmapError(re.sub(r"--dim (\S+)=VALUE", r"dims: {\1: VALUE}", str(error))) from None
    for warning in graph.warnings:
        warn(f"warning: {warning}")
    # The file's checksum is among the data, and its place is left out, so that a sweep survives a move.
    digest = _digest(graph_to_data(graph) | {"model": ""})
    labels: Labels = {f"dims.{name}": extent for name, extent in graph.origin.dims.items()}
    labels |= {name: json.dumps(value) if isinstance(value, dict) else value for name, value in spiking.items()}
    return _Model(fields["model"], labels, graph.name, digest, pickle.dumps(graph))
