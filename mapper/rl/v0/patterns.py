"""Carries out an action on the states of the selected tasks."""

from mapper.rl.v0 import actions
from mapper.rl.v0 import tables as t
from mapper.rl.v0.actions import WIDTH, C, G, K
from mapper.rl.v0.tables import ORDER, PARTS, Tables
from simulator.jit import Floats, Ints, helper, kernel

_HASH_MASK = 2**40 - 1


@kernel
def states_after(tables: Tables, states: Ints, selected: Ints, pattern: Ints, templates: Ints) -> Ints:
    """The states that the action leads to."""
    after = states.copy()
    for task in selected:
        apply_pattern(tables.shapes, tables.chip, states, after, task, pattern[0], pattern[1], pattern[2], templates)
    return after


@helper
def apply_pattern(
    shapes: Floats, chip: Floats, states: Ints, after: Ints, task: int, kind: int, a: int, b: int, templates: Ints
) -> bool:
    """Changes the task's row of `after`, which equals that of `states`. False, with no change, if it cannot be done."""
    if states[task, t.FIXED]:
        return False
    if kind in (actions.HOLD, actions.STREAM):
        if not chip[t.HAS_DRAM] or not shapes[task, t.WEIGHT_BYTES] or states[task, t.HELD] == (kind == actions.HOLD):
            return False
        after[task, t.HELD] = kind == actions.HOLD
        return True
    if kind in (actions.KEEP, actions.SPILL):
        keeps = int(shapes[task, t.READERS]) * (kind == actions.KEEP)
        if not chip[t.HAS_DRAM] or states[task, t.KEEPS] == keeps:
            return False
        after[task, t.KEEPS] = keeps
        after[task, t.SPILLS] = kind == actions.SPILL or shapes[task, t.RESULT] > 0
        return True
    if kind == actions.COPY:
        if not templates[a, PARTS]:
            return False
        _copy(after, task, templates, a)
    elif not _resplit(after, task, kind, a, b):
        return False
    pieces = 1
    fits = True
    for slot in range(WIDTH):
        pieces *= after[task, PARTS + slot]
        fits &= after[task, PARTS + slot] <= states[task, t.LIMIT + slot]
    if fits and pieces <= states[task, t.CORES] and fingerprint(after, task) != fingerprint(states, task):
        return True
    restore(states, after, task)
    return False


@helper
def restore(states: Ints, after: Ints, task: int) -> None:
    for column in range(t.STATE):
        after[task, column] = states[task, column]


@helper
def fingerprint(states: Ints, task: int) -> int:
    """A hash of a task's split and residences. It ignores the position in the order of a loop that is not split."""
    value = (task * 2 + states[task, t.HELD]) * 64 + states[task, t.KEEPS] + 1
    for place in range(WIDTH):
        slot = states[task, ORDER + place]
        if states[task, PARTS + slot] > 1:
            value = mix(value, states[task, PARTS + slot] * WIDTH + slot)
    return int(value)


@helper
def mix(value: int, more: int) -> int:
    return ((value ^ (value >> 17)) * 1_000_003 + more) & _HASH_MASK


@helper
def _resplit(after: Ints, task: int, kind: int, a: int, b: int) -> bool:
    mine, theirs = after[task, PARTS + a], after[task, PARTS + max(b, 0)]
    if kind == actions.SPLIT:
        after[task, PARTS + a] *= 2
        if mine == 1:
            _move(after, task, a, WIDTH - 1)
    elif kind == actions.SWAP:
        if mine == 1 and theirs == 1:
            return False
        after[task, PARTS + a], after[task, PARTS + b] = theirs, mine
        first, second = _place(after, task, a), _place(after, task, b)
        after[task, ORDER + first], after[task, ORDER + second] = b, a
    elif mine == 1:
        return False
    elif kind == actions.NUDGE:
        after[task, PARTS + a] += b
    elif kind in (actions.FIRST, actions.LAST):
        _move(after, task, a, 0 if kind == actions.FIRST else WIDTH - 1)
    elif kind in (actions.JOIN, actions.SHIFT):
        factor = 2
        while mine % factor:
            factor += 1
        after[task, PARTS + a] //= factor
        if kind == actions.SHIFT:
            after[task, PARTS + b] *= factor
            if theirs == 1:  # it comes just after the loop that gave the factor, so that the others stay in place
                place = _place(after, task, a)
                _move(after, task, b, place + (_place(after, task, b) > place))
    return True


@helper
def _copy(after: Ints, task: int, templates: Ints, template: int) -> None:
    """Copies a template's split. If that splits a `c` or `g` that the task lacks, the task's `k` is split instead."""
    for column in range(2 * WIDTH):
        after[task, PARTS + column] = templates[template, PARTS + column]
    for slot in (C, G):
        if after[task, PARTS + slot] > after[task, t.LIMIT + slot] and after[task, PARTS + K] == 1:
            _resplit(after, task, actions.SWAP, slot, K)


@helper
def _place(states: Ints, task: int, slot: int) -> int:
    place = 0
    while states[task, ORDER + place] != slot:
        place += 1
    return place


@helper
def _move(states: Ints, task: int, slot: int, to: int) -> None:
    place = _place(states, task, slot)
    while place != to:
        step = 1 if to > place else -1
        states[task, ORDER + place] = states[task, ORDER + place + step]
        place += step
    states[task, ORDER + to] = slot
