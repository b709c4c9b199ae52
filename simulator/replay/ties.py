"""Rounding on a tie, where the last bit of a sum decides: either neighbour is right, so the reference's is taken."""

from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np

from simulator.graph import Operand, Step, Task
from simulator.graph.view import Array, Read
from simulator.replay.arithmetic import Box, accumulate, finish

TIE_WIDTH = 1e-3
"""In steps of the quantised scale: several times the error of a float32 sum that spans 256 of them."""

_MOST_INDEPENDENT = 4


def rounds(task: Task) -> bool:
    return any(step.op == "QuantizeLinear" for step in task.epilogue)


def finish_like(task: Task, box: Box, total: Array, read: Read, guide: Array) -> Array:
    """The task's outputs, with `guide`'s value wherever a rounding that is on a tie could have given it."""
    values = finish(task, box, total, read)
    for leaning in () if np.array_equal(values, guide) else _leanings(task):
        other = finish(leaning, box, accumulate(leaning, box, read) if task.op == "pointwise" else total, read)
        values = np.where(np.abs(other - guide) < np.abs(values - guide), other, values)
    return values


@lru_cache(maxsize=1024)
def _leanings(task: Task) -> tuple[Task, ...]:
    """The task with each of its roundings pushed just up or just down."""
    count = sum(step.op == "QuantizeLinear" for step in task.epilogue)
    signs = product((-1, 1), repeat=count) if count <= _MOST_INDEPENDENT else ((-1,) * count, (1,) * count)
    return tuple(_leaning(task, own) for own in signs) if count else ()


def _leaning(task: Task, signs: tuple[int, ...]) -> Task:
    operands, steps, moved = list(task.operands), list[Step](), dict[str, str]()
    for number, step in enumerate(task.epilogue):
        args = [moved.get(arg, arg) for arg in step.args]
        if step.op == "QuantizeLinear":
            operands.append(Operand((), signs[len(operands) - len(task.operands)] * TIE_WIDTH, late=True))
            steps.append(Step("Mul", (args[1], f"@{len(operands) - 1}")))
            steps.append(Step("Add", (args[0], f"#{len(steps) - 1}")))
            args[0] = f"#{len(steps) - 1}"
        moved[f"#{number}"] = f"#{len(steps)}"
        steps.append(replace(step, args=tuple(args)))
    return replace(task, operands=tuple(operands), epilogue=tuple(steps))
