"""Reductions that can be cut into tiles and pieces. Each part yields a state; states combine; the last is finalised."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from simulator.graph import KEYS, ROWS, Task
from simulator.graph.view import Array
from simulator.replay.operations import REDUCERS
from simulator.schedule.pieces import Box


class Reduction(NamedTuple):
    combine: Callable[[Array, Array], Array]
    finalise: Callable[[Array], Array]


def reduction_of(task: Task) -> Reduction:
    if task.op == "attention":
        return Reduction(_combine_softmax, _finalise_softmax)
    return Reduction(REDUCERS[task.attrs.get("fold", "sum")], np.asarray)


# The state of a softmax has, along its last axis, the weighted sum of the values, the greatest score, and the sum of
# the weights. A weight is exp(score − greatest score).
_VALUES, _GREATEST, _TOTAL = np.s_[..., :-2], np.s_[..., -2:-1], np.s_[..., -1:]


def empty_softmax(task: Task, box: Box) -> Array:
    """The state of rows that have seen no key."""
    *rows, size = (len(box[loop]) for loop in task.output_loops)
    state = np.zeros((*rows, size + task.row_state))
    state[_GREATEST] = -np.inf
    return state


def attention_state(task: Task, box: Box, operands: Sequence[Array]) -> Array:
    """The operands have an axis for each loop, and so end in those of the head's elements and of the keys."""
    queries, keys, values, *bias = (one if KEYS in task.loops else one[..., None] for one in operands)
    head = len(box["k"]), len(box.get(KEYS, [0]))
    queries = np.broadcast_to(queries, (*queries.shape[:-2], head[0], 1))
    keys, values = (np.broadcast_to(one, (*one.shape[:-2], *head)) for one in (keys, values))
    scores = queries.swapaxes(-1, -2) @ keys * task.attrs["scale"]
    if cap := task.attrs["softcap"]:
        scores = cap * np.tanh(scores / cap)
    scores = scores + sum(bias)
    if task.mask:
        rows = np.reshape(box[ROWS], [-1 if loop == ROWS else 1 for loop in task.loops])
        distance = np.array(box[KEYS]) - rows
        scores = np.where((task.mask.low <= distance) & (distance <= task.mask.high), scores, -np.inf)
    greatest = scores.max(-1, keepdims=True)
    weights = _weight(scores, greatest)
    state = empty_softmax(task, box)
    state[_VALUES] = (weights @ values.swapaxes(-1, -2))[..., 0, :]
    state[_GREATEST], state[_TOTAL] = greatest[..., 0], weights.sum(-1)
    return state


def _weight(scores: Array, greatest: Array) -> Array:
    return np.asarray(np.exp(scores - np.where(greatest == -np.inf, 0, greatest)))


def _combine_softmax(a: Array, b: Array) -> Array:
    greatest = np.maximum(a[_GREATEST], b[_GREATEST])
    state = np.asarray(a * _weight(a[_GREATEST], greatest) + b * _weight(b[_GREATEST], greatest))
    state[_GREATEST] = greatest
    return state


def _finalise_softmax(state: Array) -> Array:
    return np.asarray(state[_VALUES] / np.where(state[_TOTAL] == 0, 1, state[_TOTAL]))
