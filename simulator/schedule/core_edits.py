"""The rewrites of where things run: place, bind, unbind and merge."""

import re
from collections.abc import Mapping as Table
from typing import Any

from simulator.chip import Chip
from simulator.errors import StmapError
from simulator.schedule.core_allocation import MAX_LOGICAL_CORES, core_limit, relabelled, replaced
from simulator.schedule.nodes import Group, Leaf, Mapping, Node
from simulator.schedule.problem import Problem
from simulator.schedule.targets import checked_int, is_list, matching_names, quoted

_CORE_FORMS = 'give numbers, as in [0, 1] or "0-3,8", or positions, as in [[0, 0], [1, 0]]'
_CORE_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:[-\u2013]\s*([0-9]{1,9})\s*)?")


def place(problem: Problem, mapping: Mapping, target: str, where: Any) -> Mapping:
    if isinstance(where, str):
        where = _parse_cores(mapping, where)
    if not is_list(where) or not len(where[:1]):
        raise StmapError(f"the cores are {quoted(where)}; {_CORE_FORMS}")
    cores = []
    for core in where:
        if is_list(core):
            mapping, core = _logical_at(problem.chip, mapping, core)
        cores.append(logical_core(mapping, core))
    for name in matching_names(mapping, target):
        path = mapping.path(name)
        node = path[-1]
        need = node.pieces * node.copies if isinstance(node, Leaf) else len(node.first_copy_cores) * node.copies
        if len(cores) < need:
            raise StmapError(f"{name!r} needs {need} cores, and {len(cores)} are given; list {need}")
        if len(cores) > need and isinstance(node, Group):
            raise StmapError(f"{len(cores)} cores are given, and {name!r} uses {need}; list {need}, or split it first")
        node = node.but(cores=tuple(cores)) if isinstance(node, Leaf) else _placed(node, cores)
        mapping = replaced(mapping, path, node, repack=False)
    return mapping


def bind(problem: Problem, mapping: Mapping, positions: Any) -> Mapping:
    """Binds logical cores to positions. Unlisted ones stay where they are, or take the live cores round-robin."""
    if not isinstance(positions, Table):
        raise StmapError(f"the binding is {quoted(positions)}; give logical cores and positions, as in {{0: [2, 3]}}")
    chosen = {checked_int(core, "a logical core", 0): physical_core(problem.chip, at) for core, at in positions.items()}
    count = max((*chosen, *mapping.root.used_cores), default=0) + 1
    if count > MAX_LOGICAL_CORES:
        raise StmapError(f"logical core {count - 1} is beyond the limit of {MAX_LOGICAL_CORES}; use a lower number")
    live, bound = problem.chip.live_cores, mapping.binding or ()
    defaults = (live[core % len(live)] for core in range(len(bound), max(count, len(live))))
    return mapping.but(binding=tuple(chosen.get(core, at) for core, at in enumerate((*bound, *defaults))))


def merge(mapping: Mapping, kept: Any, dropped: Any) -> Mapping:
    """Moves the work of the `dropped` core to the `kept` one."""
    first, second = logical_core(mapping, kept), logical_core(mapping, dropped)
    if mapping.binding is None:
        return mapping.but(root=relabelled(mapping.root, {second: first}))
    target, vacated = mapping.binding[first], mapping.binding[second]
    return mapping.but(binding=tuple(target if core == vacated else core for core in mapping.binding))


def logical_core(mapping: Mapping, core: Any) -> int:
    number, limit = checked_int(core, "a core", 0), core_limit(mapping)
    if number >= limit:
        raise StmapError(f"there is no logical core {number}; use 0 to {limit - 1}")
    return number


def actual_core(chip: Chip, mapping: Mapping, core: Any) -> int:
    """The core that a number or a position stands for: physical, unless the mapping is logical."""
    if is_list(core):
        mapping, core = _logical_at(chip, mapping, core)
    number = logical_core(mapping, core)
    if mapping.binding is None and number not in mapping.root.used_cores:
        raise StmapError(f"nothing runs on logical core {number}; show() lists the cores in use")
    return number if mapping.binding is None else mapping.binding[number]


def physical_core(chip: Chip, position: Any) -> int:
    if not is_list(position) or len(position[:3]) != 2:
        raise StmapError(f"{quoted(position)} is not a position; give [x, y]")
    x, y = checked_int(position[0], "x", 0), checked_int(position[1], "y", 0)
    if (core := chip.core_at(x, y)) in chip.empty:
        raise StmapError(f"the position {[x, y]} is empty, with a router and no core; choose another")
    if core not in chip.live_cores:
        raise StmapError(f"the core at {[x, y]} is dead; choose another")
    return core


def _parse_cores(mapping: Mapping, text: str) -> list[int]:
    """Reads "0-3,8", which is how `show` prints cores."""
    cores: list[int] = []
    for part in text.split(","):
        if not (span := _CORE_RANGE.fullmatch(part)) or int(span[2] or span[1]) < int(span[1]):
            raise StmapError(f"the cores are {text!r}; {_CORE_FORMS}")
        cores += range(int(span[1]), logical_core(mapping, int(span[2] or span[1])) + 1)
        if len(cores) > MAX_LOGICAL_CORES:
            raise StmapError(f"more cores are listed than the limit of {MAX_LOGICAL_CORES}; list fewer")
    return cores


def _placed(group: Group, cores: list[int]) -> Node:
    """The first copy takes the first of the cores, the second the next, and so on."""
    width = len(group.first_copy_cores)
    copies = tuple(tuple(cores[copy * width : (copy + 1) * width]) for copy in range(group.copies))
    if group.copies > 1 and len(set(copies[0])) < width:
        raise StmapError(f"the first copy of {group.name!r} is given a core twice; give {width} different ones")
    first = relabelled(group.but(copy_cores=()), dict(zip(group.first_copy_cores, copies[0], strict=True)))
    return first.but(copy_cores=copies[1:])


def _logical_at(chip: Chip, mapping: Mapping, position: Any) -> tuple[Mapping, int]:
    """A logical core that is bound to a position. If there is none, the returned mapping has a new one."""
    if mapping.binding is None:
        raise StmapError("the mapping is logical, so its cores have no positions; give numbers, or bind() first")
    core = physical_core(chip, position)
    if core in mapping.binding:
        return mapping, mapping.binding.index(core)
    return mapping.but(binding=(*mapping.binding, core)), len(mapping.binding)
