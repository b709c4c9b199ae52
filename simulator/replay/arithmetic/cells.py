"""One step of a recurrent layer, from the products with the previous state to the new state."""

from collections.abc import Sequence

import numpy as np

from simulator.graph import Step, Task
from simulator.graph.steps import run_step
from simulator.graph.view import Array


def next_state(task: Task, time: int, total: Array, late: Sequence[Array]) -> Array:
    """`total` and `late` have the gates along their last axis. The result has the states there, then zeros."""

    def activate(which: int, x: Array, clipped: bool = True) -> Array:
        activation, limit = task.attrs["activations"][which], task.attrs["clip"]
        x = np.clip(x, -limit, limit) if clipped and limit is not None else x
        return run_step(Step(activation["op"], ("$",), activation["attrs"]), [x])

    if task.attrs["cell"] == "rnn":
        return activate(0, total + late[0])
    recurrent, projected, state, extra = (np.moveaxis(v, -1, 0) for v in np.broadcast_arrays(total, *late))
    gates = recurrent + projected
    match task.attrs["cell"]:
        case "lstm":  # the gates are input, output, forget and candidate; `extra` is the peepholes
            admit, keep = (activate(0, gates[gate] + extra[gate] * state[0]) for gate in (0, 2))
            cell = keep * state[0] + admit * activate(1, gates[3])
            states = [activate(0, gates[1] + extra[1] * cell) * activate(2, cell, clipped=False), cell]
        case "gru":  # the gates are update, reset and candidate; `extra` is the candidate's recurrent bias
            update, reset = activate(0, gates[0]), activate(0, gates[1])
            candidate = activate(1, projected[2] + reset * (recurrent[2] + extra[0]))
            states = [(1 - update) * candidate + update * state[0]]
        case _ if time % 2 == 0:  # the first half step leaves the reset state, and the update gate
            states = [activate(0, gates[1]) * state[0], activate(0, gates[0])]
        case _:  # `extra` is that update gate
            states = [(1 - extra[0]) * activate(1, gates[0]) + extra[0] * state[0]]
    return np.stack([*states, *[np.zeros_like(states[0])] * (len(gates) - len(states))], axis=-1)
