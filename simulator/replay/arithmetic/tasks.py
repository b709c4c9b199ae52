"""A task's work in three stages, so that a reduction can be cut into tiles and pieces."""

from collections.abc import Callable
from functools import cache
from math import prod

import numpy as np

from simulator.graph import LoopKind, Task
from simulator.graph.steps import run_step
from simulator.graph.view import Array, Read
from simulator.replay.arithmetic.boxes import Box, at_outputs, full_shape, gather, output_shape, reduced_axes
from simulator.replay.arithmetic.cells import next_state
from simulator.replay.arithmetic.operations import MAIN_OPS, REDUCERS

# Gathering a window duplicates input elements, so a larger box is computed in halves to bound host memory.
_MAX_GATHERED = 1 << 22


def accumulate(task: Task, box: Box, read: Read) -> Array:
    """The main operation over `box`, with an axis for each output loop. It reads no late operand.

    The box has one point of an ordered loop, and all of each whole loop and window.
    """
    if loop := _loop_to_halve(task, box):
        middle = len(box[loop]) // 2
        halves = [accumulate(task, {**box, loop: half}, read) for half in (box[loop][:middle], box[loop][middle:])]
        return np.concatenate(halves, task.output_loops.index(loop))
    if task.op == "pointwise":
        return _filled(task, box, _epilogue(task, box, np.zeros(()), read))
    values = [gather(task, operand, box, read) for operand in task.operands if not operand.late]
    with np.errstate(all="ignore"):
        return _filled(task, box, MAIN_OPS[task.op](task, values, full_shape(task, box)).squeeze(reduced_axes(task)))


def combine(task: Task, a: Array, b: Array) -> Array:
    """Merges two partial results for the same outputs."""
    with np.errstate(all="ignore"):
        return np.asarray(REDUCERS[task.attrs.get("fold", "sum")](a, b))


def finish(task: Task, box: Box, total: Array, read: Read) -> Array:
    """The outputs, from the complete result of the main operation. It reads late operands only."""
    if task.op == "pointwise":
        return total
    with np.errstate(all="ignore"):
        if task.op == "recurrent":
            late = [at_outputs(task, operand, box, read) for operand in task.operands if operand.late]
            return _filled(task, box, next_state(task, box.get("time", range(1))[0], total, late))
        if "average" in task.attrs:
            total = total / _taps_counted(task, box)
    return _filled(task, box, _epilogue(task, box, total, read))


def advance(task: Task, box: Box, total: Array, read: Read, state: Array) -> tuple[Array, Array]:
    """Like `finish`, for a task with state. Also returns the next state, as [state variable, outputs…]."""
    result, value = _run_steps(task, box, total, read, state)
    return _filled(task, box, result), np.array([_filled(task, box, value(word)) for word in task.updates])


def _filled(task: Task, box: Box, values: Array) -> Array:
    result = np.empty(output_shape(task, box))
    result[...] = values
    return result


def _epilogue(task: Task, box: Box, total: Array, read: Read) -> Array:
    return _run_steps(task, box, total, read, np.zeros(0))[0]


def _run_steps(task: Task, box: Box, total: Array, read: Read, state: Array) -> tuple[Array, Callable[[str], Array]]:
    """Runs the epilogue. Returns its result, and a function that gives the value of any argument of a step."""
    operand: Callable[[int], Array] = cache(lambda place: at_outputs(task, task.operands[place], box, read))
    results: list[Array] = []

    def value(argument: str) -> Array:
        if argument == "$":
            return total
        kind, place = argument[0], int(argument[1:])
        return operand(place) if kind == "@" else results[place] if kind == "#" else np.asarray(state[place])

    for step in task.epilogue:
        results.append(run_step(step, [value(argument) for argument in step.args]))
    return results[-1] if results else total, value


def _taps_counted(task: Task, box: Box) -> Array:
    """What an average pool divides by: windows at the edges have fewer taps that count."""
    count: Array = np.ones(())
    for axis in task.attrs["average"]:
        starts = axis["start"] + axis["stride"] * np.asarray(box.get(axis["loop"], range(1)))
        places = np.add.outer(starts, axis["dilation"] * np.arange(axis["taps"]))
        inside = ((places >= 0) & (places < axis["stop"])).sum(axis=1)
        count = count * inside.reshape([-1 if loop == axis["loop"] else 1 for loop in task.output_loops])
    return count


def _loop_to_halve(task: Task, box: Box) -> str | None:
    if prod(full_shape(task, box)) <= _MAX_GATHERED:
        return None
    for operand in task.operands:
        loops = {variable.name for source in operand.sources for variable in source.variables} & box.keys()
        if not operand.late and prod(len(box[loop]) for loop in loops) > _MAX_GATHERED:
            free = [loop for loop in task.loops if loop in loops and task.kinds[loop] is LoopKind.PARALLEL]
            if longest := max((loop for loop in free if len(box[loop]) > 1), key=lambda n: len(box[n]), default=None):
                return longest
    return None
