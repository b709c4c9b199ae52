"""An operand's values over a box of points."""

from collections.abc import Mapping

import numpy as np

from simulator.graph import Operand, Task
from simulator.graph.view import Array, Read, grid, sample

Box = Mapping[str, range]
"""A range for each of a task's loops, for one sample."""


def gather(task: Task, operand: Operand, box: Box, read: Read) -> Array:
    """The operand's values, with an axis for each of the task's loops: of size 1 where they do not vary."""
    point = grid({loop: box.get(loop, range(1)) for loop in task.loops})
    for source in operand.sources:
        for variable in source.variables:
            if variable.name not in point:
                # The value of index variable p0 comes from operand 1, and so on. Negative ones count from the end.
                chosen = gather(task, task.operands[int(variable.name[1:]) + 1], box, read)
                point[variable.name] = np.nan_to_num(chosen).astype(np.int64) % variable.extent
    values = sample(operand, point, read, np.dtype(np.float64))
    return values if values.ndim else values.reshape([1] * len(task.loops))


def full_shape(task: Task, box: Box) -> tuple[int, ...]:
    return tuple(len(box[loop]) for loop in task.loops)


def output_shape(task: Task, box: Box) -> tuple[int, ...]:
    return tuple(len(box[loop]) for loop in task.output_loops)


def reduced_axes(task: Task) -> tuple[int, ...]:
    return tuple(axis for axis, loop in enumerate(task.loops) if not task.kinds[loop].in_output)


def at_outputs(task: Task, operand: Operand, box: Box, read: Read) -> Array:
    """The values of an operand that depends on output loops only, with an axis for each of those."""
    return gather(task, operand, box, read).squeeze(reduced_axes(task))
