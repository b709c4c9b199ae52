"""The chips of a sweep: each listed chip, with each combination of the values under `set`."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from mapper.sweep.spec import Spec
from simulator import StmapError, load_chip
from simulator.chip import Chip, preset_names
from simulator.chip.fields import normalize_key


class Machine(NamedTuple):
    labels: dict[str, Any]  # its columns in the table
    name: str
    picks: dict[str, int]  # for each field under `set`, the index of its value
    chip: Chip | str  # or why these values make no chip together


def read_machines(spec: Spec) -> list[Machine]:
    """A value that makes no chip at all is a mistake in the file; a combination that makes none is a failed job."""
    machines = list(_combinations(spec))
    usable = {pick: each.chip for each in machines if isinstance(each.chip, Chip) for pick in each.picks.items()}
    _refuse_useless_values(spec, machines, set(usable))
    for labels, _, picks, chip in machines:
        labels.update(_read_back(chip if isinstance(chip, Chip) else usable[pick], pick[0]) for pick in picks.items())
    return machines


def _combinations(spec: Spec) -> Iterator[Machine]:
    bases = []
    for entry in spec.axes["chips"]:
        with entry.locating_errors():
            path = spec.resolve(entry.value, preset_names())
            bases.append((entry.value, path, load_chip(path).name))
    files = Counter(name for _, name in {base[1:] for base in bases})
    fields = spec.chip_fields
    for (written, path, name), *places in product(bases, *(range(len(entries)) for entries in fields.values())):
        picks = dict(zip(fields, places, strict=True))
        try:
            chip: Chip | str = load_chip(path, {field: fields[field][place].value for field, place in picks.items()})
        except StmapError as error:
            chip = str(error).replace("--set ", "set ")
        yield Machine({"chip": name if files[name] == 1 else written}, name, picks, chip)


def _refuse_useless_values(spec: Spec, machines: list[Machine], usable: set[tuple[str, int]]) -> None:
    suspects = [
        (field, spec.chip_fields[field][place], str(machine.chip))
        for machine in machines
        for field, place in machine.picks.items()
        if (field, place) not in usable
    ]
    # One bad field spoils every chip, so a value is to blame if the chip's own message names its field.
    for field, entry, message in suspects:
        if cause := message.partition(f", set {field}: ")[2]:
            hint = "; the values to try are a list of such pairs, as in [[4, 4], [8, 8]]" * ("not a pair" in cause)
            raise StmapError(f"{entry.place}: {cause}{hint}")
    if suspects:
        raise StmapError(f"{suspects[0][1].place}: {suspects[0][2]}")


def _read_back(chip: Chip, field: str) -> tuple[str, Any]:
    """A field's own spelling, and its value in the chip's units, so that a column is the same however it is written."""
    value: Any = chip.model_dump()
    steps: list[str] = []
    for step in map(normalize_key, field.split(".")):
        children = value if isinstance(value, dict) else dict(enumerate(value if isinstance(value, tuple) else ()))
        key = next((key for key in children if normalize_key(str(key)) == step), step)
        steps.append(str(key))
        value = children.get(key)
    return ".".join(steps), json.dumps(value) if isinstance(value, tuple | dict) else value
