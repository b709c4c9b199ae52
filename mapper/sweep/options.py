"""The search options of a sweep, read as `optimize` takes them."""

import re
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from mapper.passes.flows import FLOWS
from mapper.problem_options import OPTIONS, parse_seconds
from mapper.run.optimize import DEFAULT_SECONDS
from mapper.run.searchers import SEARCHERS
from mapper.sweep.spec import Spec
from simulator import StmapError
from simulator.chip import Chip
from simulator.chip.fields import flag, keyword
from simulator.chip.units import parse_count
from simulator.objectives import Limit, Objective
from simulator.schedule.problem import MAX_BATCH


def read_options(spec: Spec, chip: Chip) -> list[dict[str, Any]]:
    """Each combination of `optimize`'s options."""
    for entry in spec.limits:
        with entry.locating_errors():
            Limit.parse(str(entry.value), chip)
    # For each option: the function that reads a value, and the default.
    readers: dict[str, tuple[Callable[[Any], Any], Any]] = {
        "batch": (_batch, OPTIONS["batch"].default),
        "objective": (lambda value: _objective(value, chip), "edp"),
        "flow": (lambda value: keyword(value, {name: name for name in FLOWS}, "a flow"), None),
        "searcher": (lambda value: keyword(value, {name: name for name in SEARCHERS}, "a searcher"), None),
        "warm": (flag, OPTIONS["warm"].default),
        "evals": (parse_count, None),
        "seconds": (parse_seconds, None if "evals" in spec.axes else DEFAULT_SECONDS),
        "seed": (parse_count, 0),
    }

    def values(name: str) -> Iterator[Any]:
        for entry in spec.axes[name]:
            with entry.locating_errors():
                yield readers[name][0](entry.value)

    axes = [list(values(name)) if name in spec.axes else [default] for name, (_, default) in readers.items()]
    return [dict(zip(readers, chosen, strict=True)) for chosen in product(*axes)]


def _batch(value: object) -> int:
    if not 1 <= (batch := parse_count(value)) <= MAX_BATCH:
        raise StmapError(f"{batch:,} is out of range; give a whole number from 1 to the limit of {MAX_BATCH:,}")
    return batch


def _objective(value: object, chip: Chip) -> str:
    terms = [f"{name}:{weight}" for name, weight in value.items()] if isinstance(value, dict) else [str(value)]
    text = re.sub(r"\s", "", ",".join(terms)).lower()
    Objective.parse(text, (), chip)
    if ":" in text and "," not in text:
        remedy = 'put weights that belong together in quotes, as in ["latency:2,energy:1"]'
        raise StmapError(f"{text!r} weighs one figure against nothing; {remedy}")
    return text
