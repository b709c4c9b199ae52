"""Splits a loop over tokens into rows and columns, where a model reshapes the tokens to an image.

A reader of token `64*y + x` that wants a few columns would have to fetch nearly all the rows' tokens. So the task that
makes them runs over rows and columns too, and then, for the same reason, the tasks that it reads.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import log

from simulator.graph import ROWS, Index, LoopKind, Operand, Task, variable
from simulator.graph.index import Clamp, Var
from simulator.graph.view import substitute

_COLUMNS = "x"
# The other operations give their loops a meaning in their attributes.
_OPS = {"contract", "copy", "norm", "pointwise", "softmax"}


def with_token_rows(tasks: Sequence[Task], outputs: Sequence[Operand]) -> tuple[list[Task], list[Operand]]:
    """`tasks` are in topological order."""
    current = {task.name: task for task in tasks}
    readers: dict[str, list[str]] = {name: [] for name in current}
    for task in tasks:
        for tensor in task.tensors_read & current.keys():
            readers[tensor].append(task.name)
    for task in reversed(tasks):
        is_flat = task.kinds.get(ROWS) is LoopKind.PARALLEL and _COLUMNS not in task.loops
        if not is_flat or task.op not in _OPS or task.density:
            continue
        axis = task.output_loops.index(ROWS)
        if width := _width(task, axis, [current[name] for name in readers[task.name]]):
            current[task.name] = _over_columns(task, width)
            for name in readers[task.name]:
                operands = _cut(current[name].operands, task.name, axis, width)
                current[name] = replace(current[name], operands=operands)
            outputs = _cut(outputs, task.name, axis, width)
    return list(current.values()), list(outputs)


def _width(task: Task, axis: int, readers: Iterable[Task]) -> int | None:
    """The row width that is nearest to a square, of those that help a reader and add no division to any index."""
    reads = [(reader, s.index[axis]) for reader in readers for _, s in reader.reads if s.tensor == task.name]
    count = task.loops[ROWS]
    helpful = {
        scale
        for reader, index in reads
        for _, scale in index.terms[:-1]
        if 1 < scale < count and count % scale == 0
        if any(reader.kinds.get(own.name) is LoopKind.PARALLEL for own in (index % scale).variables)
    }
    free = [
        w for w in sorted(helpful) if all(_divisions(i // w) + _divisions(i % w) <= _divisions(i) for _, i in reads)
    ]
    return min(free, key=lambda width: abs(log(width * width / count)), default=None)


def _divisions(index: Index) -> int:
    atoms = (atom for atom, _ in index.terms if not isinstance(atom, Var))
    return sum((not isinstance(atom, Clamp)) + _divisions(atom.inner) for atom in atoms)


def _over_columns(task: Task, width: int) -> Task:
    grid: Mapping[str, int] = {ROWS: task.loops[ROWS] // width, _COLUMNS: width}
    loops = {
        new: grid.get(new, extent) for old, extent in task.loops.items() for new in (grid if old == ROWS else [old])
    }
    token = {ROWS: variable(ROWS, grid[ROWS]) * width + variable(_COLUMNS, width)}
    operands = tuple(replace(operand, sources=substitute(operand.sources, token)) for operand in task.operands)
    kinds = {loop: task.kinds.get(loop, LoopKind.PARALLEL) for loop in loops}
    return replace(task, loops=loops, kinds=kinds, operands=operands)


def _cut(operands: Iterable[Operand], tensor: str, axis: int, width: int) -> tuple[Operand, ...]:
    def halves(index: tuple[Index, ...]) -> tuple[Index, ...]:
        return *index[:axis], index[axis] // width, index[axis] % width, *index[axis + 1 :]

    return tuple(
        replace(o, sources=tuple(replace(s, index=halves(s.index)) if s.tensor == tensor else s for s in o.sources))
        for o in operands
    )
