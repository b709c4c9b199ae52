"""The chips of a sweep: each listed chip, with each combination of the values under `set`."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from mapper.sweep.spec import Spec
from simulator import StmapError, load_chip
from simulator.chip import Chip, preset_names
from simulator.chip.fields import fold


class Machine(NamedTuple):
    labels: dict[str, Any]
    name: str
    chip: Chip | str  # or why these values make no chip together


class _Variant(NamedTuple):
    label: str
    name: str
    picks: dict[str, int]  # for each field, the place of its value in the list
    chip: Chip | str


def read_machines(spec: Spec) -> list[Machine]:
    """A value that makes no chip at all is a mistake in the file; a combination that makes none is a failed job."""
    variants = list(_variants(spec))
    usable = {pick: chip for *_, picks, chip in variants if isinstance(chip, Chip) for pick in picks.items()}
    _refuse_useless_values(spec, variants, set(usable))
    machines = []
    for label, name, picks, chip in variants:
        values = (_read_back(chip if isinstance(chip, Chip) else usable[pick], pick[0]) for pick in picks.items())
        machines.append(Machine({"chip": label, **dict(values)}, name, chip))
    return machines


def _variants(spec: Spec) -> Iterator[_Variant]:
    bases, fields = [], spec.chip_fields
    for entry in spec.axes["chips"]:
        with entry.blamed():
            path = spec.located(entry.value, preset_names())
            bases.append((entry.value, path, load_chip(path).name))
    files = Counter(name for _, name in {base[1:] for base in bases})
    for (written, path, name), *places in product(bases, *(range(len(entries)) for entries in fields.values())):
        picks = dict(zip(fields, places, strict=True))
        chip: Chip | str
        try:
            chip = load_chip(path, {field: fields[field][place].value for field, place in picks.items()})
        except StmapError as error:
            chip = str(error).replace("--set ", "set ")
        yield _Variant(name if files[name] == 1 else written, name, picks, chip)


def _refuse_useless_values(spec: Spec, variants: list[_Variant], usable: set[tuple[str, int]]) -> None:
    suspects = [
        (field, spec.chip_fields[field][place], str(variant.chip))
        for variant in variants
        for field, place in variant.picks.items()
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
    for step in map(fold, field.split(".")):
        children = value if isinstance(value, dict) else dict(enumerate(value if isinstance(value, tuple) else ()))
        key = next((key for key in children if fold(str(key)) == step), step)
        steps, value = [*steps, str(key)], children.get(key)
    return ".".join(steps), json.dumps(value) if isinstance(value, tuple | dict) else value
