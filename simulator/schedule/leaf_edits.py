"""The rewrites of single tasks: split, tile, unroll and store."""

from collections.abc import Callable, Sequence
from collections.abc import Mapping as Table
from itertools import islice
from typing import Any

from simulator.errors import StmapError, suggest
from simulator.graph import BATCH, Task
from simulator.schedule import rules
from simulator.schedule.core_allocation import MAX_LOGICAL_CORES, replaced, resized
from simulator.schedule.iterations import ParentContext
from simulator.schedule.nodes import Leaf, Mapping, Node, Parts, Residence, Weights, part_count
from simulator.schedule.problem import Problem
from simulator.schedule.targets import USUAL_LOOPS, checked_choice, checked_int, is_list, quoted, tasks_of


def split(problem: Problem, mapping: Mapping, target: str, parts: Table[str, Any]) -> Mapping:
    asked = {loop.lower(): _parts(loop, value) for loop, value in parts.items()}

    def edit(mapping: Mapping, path: list[Node], leaf: Leaf, task: Task) -> Node:
        new, parent = leaf.but(split=_cut_loops(task, asked)), ParentContext.above(problem, path)
        rules.check_split(task, new.split, parent.iterations(leaf))
        if isinstance(asked.get(BATCH), tuple):  # one part, as in n=[4], is dropped once its size is checked
            new = new.but(split=tuple(entry for entry in new.split if part_count(entry[1]) > 1))
        if new.pieces != leaf.pieces:
            new = new.but(cores=resized(mapping, path, leaf.used_cores, new.pieces * new.copies))
        return rules.revalidated(new, parent) if new.tiles else new

    return _each_leaf(problem, mapping, target, edit)


def tile(problem: Problem, mapping: Mapping, target: str, counts: Table[str, Any]) -> Mapping:
    asked = {loop.lower(): checked_int(count, loop) for loop, count in counts.items()}

    def edit(_: Mapping, path: list[Node], leaf: Leaf, task: Task) -> Node:
        new = leaf.but(tiles=_cut_loops(task, asked))
        rules.check_tiles(task, new, ParentContext.above(problem, path).iterations(leaf))
        return new

    return _each_leaf(problem, mapping, target, edit)


def unroll(problem: Problem, mapping: Mapping, target: str, loops: Sequence[Any]) -> Mapping:
    for loop in loops:
        if not isinstance(loop, str | None):
            raise StmapError(f'{quoted(loop)} is not a loop; give each axis a name in quotes, such as "k", or None')
    asked = tuple(None if loop is None else loop.lower() for loop in loops)

    def edit(_mapping: Mapping, _path: list[Node], leaf: Leaf, task: Task) -> Node:
        # Loops of one point are dropped from a task, so an axis that is given such a loop stays idle.
        idle = USUAL_LOOPS.difference(task.loops, "n")
        loops = tuple(None if loop in idle else loop for loop in asked)
        rules.check_unroll(problem, task, loops)
        return leaf.but(unroll=loops)

    return _each_leaf(problem, mapping, target, edit)


def store(problem: Problem, mapping: Mapping, target: str, output: Any, weights: Any, reader: Any) -> Mapping:
    if output is None and (weights is None or reader is not None):
        choices = 'output="keep", "share" or "spill", or weights="stream", "share", "hold" or "pin"'
        raise StmapError(f"nothing to set; give {choices}")
    residence = None if output is None else checked_choice(output, Residence, "output")
    weight_residence = None if weights is None else checked_choice(weights, Weights, "weights")
    chosen = None if reader is None else frozenset(tasks_of(mapping, reader))
    if chosen is not None:
        readers = [name for task in tasks_of(mapping, target) for name in problem.graph.readers[task]]
        if chosen.isdisjoint(readers):
            raise StmapError(f"{reader!r} does not read {target!r}; {suggest(reader, readers)}")

    def edit(_mapping: Mapping, _path: list[Node], leaf: Leaf, task: Task) -> Node:
        edges = frozenset(problem.graph.readers[task.name])
        edges = edges if chosen is None else edges & chosen
        if residence is not None:
            leaf = leaf.stored(edges, residence)
        if weight_residence is not None:
            leaf = leaf.but(weights=weight_residence)
        rules.check_residence(problem, leaf)
        return leaf

    return _each_leaf(problem, mapping, target, edit)


def _each_leaf(
    problem: Problem, mapping: Mapping, target: str, edit: Callable[[Mapping, list[Node], Leaf, Task], Node]
) -> Mapping:
    for name in tasks_of(mapping, target):
        path = mapping.path(name)
        leaf = path[-1]
        assert isinstance(leaf, Leaf)
        new = edit(mapping, path, leaf, problem.graph.by_name[name])
        if new != leaf:
            mapping = replaced(mapping, path, new)
    return mapping


def _parts(loop: str, value: Any) -> Parts:
    if not is_list(value):
        return checked_int(value, loop)
    sizes = tuple(checked_int(size, f"a part of {loop}") for size in islice(value, MAX_LOGICAL_CORES + 1))
    if not 0 < len(sizes) <= MAX_LOGICAL_CORES:
        raise StmapError(f"the list for {loop} is empty or too long; give the sizes of 1 to {MAX_LOGICAL_CORES} parts")
    return sizes


def _cut_loops(task: Task, asked: Table[str, Any]) -> tuple[tuple[str, Any], ...]:
    """Drops the loops that are not cut. Those may include usual loops that the task lacks, as they have one point."""
    for loop in asked:
        if loop not in USUAL_LOOPS:
            rules.loop_kind(task, loop)
    return tuple((loop, parts) for loop, parts in asked.items() if parts not in (1, (task.loops.get(loop),)))
