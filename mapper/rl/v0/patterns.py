"""Carries out an action on the states of the selected tasks."""

from mapper.rl.v0.actions import (
    COPY,
    FIRST,
    HOLD,
    JOIN,
    KEEP,
    LAST,
    NUDGE,
    SHIFT,
    SPILL,
    SPLIT,
    STREAM,
    SWAP,
    WIDTH,
    C,
    G,
    K,
)
from mapper.rl.v0.tables import (
    CORES,
    FIXED,
    HAS_DRAM,
    HELD,
    KEEPS,
    LIMIT,
    ORDER,
    PARTS,
    READERS,
    RESULT,
    SPILLS,
    STATE,
    WEIGHT_BYTES,
    Tables,
)
from simulator.jit import Floats, Ints, helper, kernel

_HASH_MASK = 2**40 - 1


@kernel
def patterned(tables: Tables, states: Ints, selected: Ints, pattern: Ints, templates: Ints) -> Ints:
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
    if states[task, FIXED]:
        return False
    if kind in (HOLD, STREAM):
        if not chip[HAS_DRAM] or not shapes[task, WEIGHT_BYTES] or states[task, HELD] == (kind == HOLD):
            return False
        after[task, HELD] = kind == HOLD
        return True
    if kind in (KEEP, SPILL):
        keeps = int(shapes[task, READERS]) * (kind == KEEP)
        if not chip[HAS_DRAM] or states[task, KEEPS] == keeps:
            return False
        after[task, KEEPS], after[task, SPILLS] = keeps, kind == SPILL or shapes[task, RESULT] > 0
        return True
    if kind == COPY:
        if not templates[a, PARTS]:
            return False
        _copy(after, task, templates, a)
    elif not _resplit(after, task, kind, a, b):
        return False
    pieces, fits = 1, True
    for slot in range(WIDTH):
        pieces *= after[task, PARTS + slot]
        fits &= after[task, PARTS + slot] <= states[task, LIMIT + slot]
    if fits and pieces <= states[task, CORES] and fingerprint(after, task) != fingerprint(states, task):
        return True
    restore(states, after, task)
    return False


@helper
def restore(states: Ints, after: Ints, task: int) -> None:
    for column in range(STATE):
        after[task, column] = states[task, column]


@helper
def fingerprint(states: Ints, task: int) -> int:
    """Of a task's split and residences. Where a loop that stays whole comes in the order makes no difference."""
    value = (task * 2 + states[task, HELD]) * 64 + states[task, KEEPS] + 1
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
    if kind == SPLIT:
        after[task, PARTS + a] *= 2
        if mine == 1:
            _move(after, task, a, WIDTH - 1)
    elif kind == SWAP:
        if mine == 1 and theirs == 1:
            return False
        after[task, PARTS + a], after[task, PARTS + b] = theirs, mine
        first, second = _place(after, task, a), _place(after, task, b)
        after[task, ORDER + first], after[task, ORDER + second] = b, a
    elif mine == 1:
        return False
    elif kind == NUDGE:
        after[task, PARTS + a] += b
    elif kind in (FIRST, LAST):
        _move(after, task, a, 0 if kind == FIRST else WIDTH - 1)
    elif kind in (JOIN, SHIFT):
        factor = 2
        while mine % factor:
            factor += 1
        after[task, PARTS + a] //= factor
        if kind == SHIFT:
            after[task, PARTS + b] *= factor
            if theirs == 1:  # it comes just after the loop that gave the factor, so that the others stay in place
                place = _place(after, task, a)
                _move(after, task, b, place + (_place(after, task, b) > place))
    return True


@helper
def _copy(after: Ints, task: int, templates: Ints, template: int) -> None:
    """Parts of a kind of channel that the task lacks go to its `k`."""
    for column in range(2 * WIDTH):
        after[task, PARTS + column] = templates[template, PARTS + column]
    for slot in (C, G):
        if after[task, PARTS + slot] > after[task, LIMIT + slot] and after[task, PARTS + K] == 1:
            _resplit(after, task, SWAP, slot, K)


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
