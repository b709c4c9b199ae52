"""Turns a sweep file into jobs. Whatever is wrong with the file is found here, before any job runs."""

import hashlib
import json
import os
import pickle
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

from mapper.flows import FLOWS
from mapper.optimizing import DEFAULT_SECONDS
from mapper.searchers import SEARCHERS
from mapper.sweep.jobs import Job, stmap_version
from mapper.sweep.spec import Entry, Spec
from simulator import StmapError, load_chip, load_graph
from simulator.chip import Chip, preset_names
from simulator.chip.fields import flag, fold, keyword
from simulator.chip.units import Dimension, parse_count, parse_quantity, shown
from simulator.errors import suggest
from simulator.graph.storage import graph_to_data
from simulator.importers.built_in import BUILT_IN
from simulator.objectives import Limit, Objective
from simulator.schedule.problem import MAX_BATCH

Labels = dict[str, Any]

_SECONDS = Dimension("s", "30 s", {})
_MODEL_FIELDS = ("model", "dims")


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


class _Hardware(NamedTuple):
    labels: Labels
    name: str
    digest: str
    chip: Chip | str  # or why these values make no chip together


def expand(spec: Spec, warn: Callable[[str], None]) -> list[Cell]:
    bases = [_base_chip(spec, entry) for entry in spec.axes["chips"]]
    settings, machines = _settings(spec, bases[0][1]), _machines(spec, bases)
    models = [_model(spec, entry, warn) for entry in spec.axes["models"]]
    files = Counter(name for name, _ in {(model.name, model.written) for model in models})
    dims = {name: None for model in models for name in model.labels}
    limits, version, cells = [str(entry.value) for entry in spec.limits], stmap_version(), []
    for model, machine, chosen in product(models, machines, settings):
        options = chosen | {"limits": limits}
        key = _digest([version, model.digest, machine.digest, options])
        stem = re.sub(r"[^A-Za-z0-9_.]+", "-", f"{model.name[:40]}-{machine.name[:40]}").strip("-.")
        labels = {"model": model.name if files[model.name] == 1 else model.written, **dims, **model.labels}
        job = Job(f"{stem}-{key}".lstrip("-"), version, model.pickled, machine.chip, options)
        cells.append(Cell(labels | machine.labels | _labelled(chosen), job))
    return cells


def _labelled(options: dict[str, Any]) -> Labels:
    return {name: value for name, value in options.items() if value is not None}


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def _located(spec: Spec, written: object, names: set[str]) -> str:
    """A built-in's name, or the path of a file."""
    if not isinstance(written, str) or not written.strip() or "\0" in written:
        raise StmapError(f"{shown(written)} is not a name or a path; put it in quotes if it is one")
    paths = [str(spec.folder / os.path.expanduser(text)) for text in (written, written.replace("\\", "/"))]  # noqa: PTH111
    if found := next(filter(os.path.isfile, paths), None):
        return os.path.join(".", found)  # noqa: PTH118 (Path would drop the dot that tells a file from a built-in)
    if fold(written) in (by_fold := {fold(name): name for name in names}):
        return by_fold[fold(written)]
    remedy = "a relative path starts at the sweep file's folder" if "." in written else suggest(written, sorted(names))
    raise StmapError(f"{paths[0] if '.' in written else written} is neither a file nor a built-in name; {remedy}")


def _model(spec: Spec, entry: Entry, warn: Callable[[str], None]) -> _Model:
    with entry.blamed():
        given = entry.value if isinstance(entry.value, dict) else {"model": entry.value}
        fields = {fold(key): value for key, value in given.items()}
        if fields.keys() - set(_MODEL_FIELDS) or not isinstance(fields.get("dims") or {}, dict):
            raise StmapError("write a model as its path or name, or as in {model: bert, dims: {sequence: 128}}")
        dims = {name: parse_count(extent) for name, extent in (fields.get("dims") or {}).items()}
        try:
            graph = load_graph(_located(spec, fields.get("model"), set(BUILT_IN)), dims)
        except StmapError as error:
            raise StmapError(re.sub(r"--dim (\S+)=VALUE", r"dims: {\1: VALUE}", str(error))) from None
    for warning in graph.warnings:
        warn(f"warning: {warning}")
    # The file's checksum is among the data, and its place is left out, so that a sweep survives a move.
    digest = _digest(graph_to_data(graph) | {"model": ""})
    labels = {f"dims.{name}": extent for name, extent in graph.origin.dims.items()}
    return _Model(fields["model"], labels, graph.name, digest, pickle.dumps(graph))


def _base_chip(spec: Spec, entry: Entry) -> tuple[str, Chip]:
    with entry.blamed():
        return (path := _located(spec, entry.value, set(preset_names()))), load_chip(path)


def _machines(spec: Spec, bases: list[tuple[str, Chip]]) -> list[_Hardware]:
    """A value that makes no chip at all is a mistake in the file; a combination that makes none is a failed job."""
    fields, names = spec.chip_fields, Counter(chip.name for _, chip in dict(bases).items())
    variants: list[tuple[str, str, tuple[int, ...], Chip | str]] = []
    values: dict[tuple[str, int], tuple[str, Any]] = {}
    for entry, (path, base) in zip(spec.axes["chips"], bases, strict=True):
        label = base.name if names[base.name] == 1 else entry.value
        for picks in product(*(range(len(entries)) for entries in fields.values())):
            picked = list(zip(fields, picks, strict=True))
            try:
                chip = load_chip(path, {field: fields[field][pick].value for field, pick in picked})
            except StmapError as error:
                variants.append((label, base.name, picks, str(error).replace("--set ", "set ")))
                continue
            variants.append((label, base.name, picks, chip))
            values |= {(field, pick): _read_back(chip, field) for field, pick in picked}
    _refuse_useless_values(fields, variants, values)
    return [
        _Hardware(
            {"chip": label}
            | dict(
                values[field, pick] if isinstance(chip, str) else _read_back(chip, field)
                for field, pick in zip(fields, picks, strict=True)
            ),
            name,
            _digest(chip if isinstance(chip, str) else chip.to_data()),
            chip,
        )
        for label, name, picks, chip in variants
    ]


def _refuse_useless_values(
    fields: dict[str, list[Entry]],
    variants: list[tuple[str, str, tuple[int, ...], Chip | str]],
    usable: dict[tuple[str, int], Any],
) -> None:
    faults = []
    for axis, (field, entries) in enumerate(fields.items()):
        for pick in (pick for pick in range(len(entries)) if (field, pick) not in usable):
            cause = next(str(chip) for *_, picks, chip in variants if picks[axis] == pick)
            own = cause.partition(f", set {field}: ")[2]
            if "is not a pair" in own:
                own += "; the values to try are a list of such pairs, as in [[4, 4], [8, 8]]"
            faults.append((not own, f"{entries[pick].place}: {own or cause}"))
    if faults:
        # One bad value spoils every chip, so the field that the chip's own message names comes first.
        raise StmapError(min(faults, key=lambda fault: fault[0])[1])


def _read_back(chip: Chip, field: str) -> tuple[str, Any]:
    """A field's own spelling, and its value in the chip's units, so that a column is the same however it is written."""
    value: Any = chip.model_dump()
    steps: list[str] = []
    for step in map(fold, field.split(".")):
        children = value if isinstance(value, dict) else dict(enumerate(value if isinstance(value, tuple) else ()))
        key = next((key for key in children if fold(str(key)) == step), step)
        steps, value = [*steps, str(key)], children.get(key)
    return ".".join(steps), json.dumps(value) if isinstance(value, tuple | dict) else value


def _settings(spec: Spec, chip: Chip) -> list[dict[str, Any]]:
    """Each combination of `optimize`'s options."""
    for entry in spec.limits:
        with entry.blamed():
            Limit.parse(str(entry.value), chip)
    readers: dict[str, tuple[Callable[[Any], Any], Any]] = {
        "batch": (_batch, 1),
        "objective": (lambda value: _objective(value, chip), "edp"),
        "flow": (lambda value: keyword(value, {name: name for name in FLOWS}, "a flow"), None),
        "searcher": (lambda value: keyword(value, {name: name for name in SEARCHERS}, "a searcher"), None),
        "warm": (flag, False),
        "evals": (parse_count, None),
        "seconds": (_seconds, None if "evals" in spec.axes else DEFAULT_SECONDS),
        "seed": (parse_count, 0),
    }

    def values(name: str) -> Iterator[Any]:
        for entry in spec.axes[name]:
            with entry.blamed():
                yield readers[name][0](entry.value)

    axes = [list(values(name)) if name in spec.axes else [default] for name, (_, default) in readers.items()]
    return [dict(zip(readers, chosen, strict=True)) for chosen in product(*axes)]


def _batch(value: object) -> int:
    if not 1 <= (batch := parse_count(value)) <= MAX_BATCH:
        raise StmapError(f"{batch:,} is out of range; give a whole number from 1 to the limit of {MAX_BATCH:,}")
    return batch


def _seconds(value: object) -> float:
    return parse_quantity(re.sub(r"(?i)\s*s(ec(onds?)?)?$", "", str(value)), _SECONDS, bare=True)


def _objective(value: object, chip: Chip) -> str:
    terms = [f"{name}:{weight}" for name, weight in value.items()] if isinstance(value, dict) else [str(value)]
    text = re.sub(r"\s", "", ",".join(terms)).lower()
    Objective.parse(text, (), chip)
    if ":" in text and "," not in text:
        remedy = 'put weights that belong together in quotes, as in ["latency:2,energy:1"]'
        raise StmapError(f"{text!r} weighs one figure against nothing; {remedy}")
    return text
