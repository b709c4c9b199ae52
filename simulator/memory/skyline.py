"""An exact search for a plan within a given capacity.

Time is cut into *sections*, the largest sets of buffers that are live together. Plans grow from address 0 upwards.
Each waiting buffer has a lowest possible offset, and a section's *floor* is the least of these. A *valley* is a run of
sections with one floor, between higher *walls*. A decision picks a buffer in a valley, and places it there or lifts it.

If any plan fits, so does one in which no buffer can drop into a gap below it. Only such plans are visited.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator.jit import Floats, Ints, helper, kernel

FOUND, GAVE_UP, IMPOSSIBLE = range(3)

_PLACED = 2**62
_RESTART_DEPTH = 16

# Rows of `_State.values`. By buffer: its lowest offset, and the highest top of a placed buffer that is live with it.
# It is supported when the two are equal. By section: the floor, and how many supported buffers could go on it.
_LOWEST, _SUPPORT, _FLOOR, _CHOICES = range(4)
# Entries of `_State.counters`.
_TRAIL, _EFFORT, _WAITING, _RESTARTS = range(4)
# `changed` is the range of sections that a decision changed, and `conflict` the range in which placing it failed.
_DECISION_FIELDS = ("buffer", "placed", "trail_length", "changed_from", "changed_to", "conflict_from", "conflict_to")
_DECISION = np.dtype([(name, np.int64) for name in _DECISION_FIELDS])


class Sections(NamedTuple):
    """Buffers in order of their start, each live in sections `first` up to but not including `last`."""

    first: Ints
    last: Ints
    size: Ints

    @classmethod
    def of(cls, lower: Ints, upper: Ints, size: Ints) -> "Sections":
        # A set of live buffers is at its largest at the last start before an end.
        times = np.unique(lower[np.searchsorted(lower, upper) - 1])
        return cls(np.searchsorted(times, lower), np.searchsorted(times, upper), size)

    def total(self, amount: Ints | int) -> Ints:
        """The sum of `amount` over the buffers of each section, and a 0 for the end of time."""
        changes = np.zeros(self.last.max() + 1, np.int64)
        np.add.at(changes, self.first, amount)
        np.subtract.at(changes, self.last, amount)
        return changes.cumsum()


class Heuristics(NamedTuple):
    """What to try first. It changes how soon a search ends, and never the verdict."""

    priority: Floats  # by buffer; the highest goes first
    conflicts: Floats  # by section; the highest goes first, and the search adds 1 for each dead end there
    slack_bias: float  # the smaller it is, the more a section with little free room is preferred
    fit_bonus: float  # priority for each wall that a buffer touches, and again if its top is level with that wall
    lookahead: int  # how many sections past the earliest unfinished one are searched for valleys
    restart_after: int  # after so many dead ends with no progress, the last decisions are undone
    noise: Floats  # added to the priorities, and rotated by one buffer at each such partial restart


class Outcome(NamedTuple):
    verdict: int
    offsets: Ints  # valid if the verdict is FOUND
    effort: int


class _State(NamedTuple):
    first: Ints
    last: Ints
    size: Ints
    offsets: Ints
    members: Ints  # Section s has `waiting[s]` buffers to place, from `members[start[s]]` on, then its placed ones.
    start: Ints
    waiting: Ints
    load: Ints  # The bytes waiting in each section.
    crossing: Ints  # The waiting buffers that each section shares with the one before.
    values: Ints
    trail: Ints  # The row, column and old value of each change to `values`.
    decisions: NDArray[np.void]  # a `_DECISION` for each level of the search
    neighbours: Ints
    counters: Ints


def search(sections: Sections, capacity: int, heuristics: Heuristics, dead_ends: int, effort: int) -> Outcome:
    """Searches for a plan within `capacity`. Gives up past the limit of `dead_ends` or of `effort`."""
    buffers = len(sections.size)
    count = sections.total(1)
    state = _State(
        *sections,
        offsets=np.empty(buffers, np.int64),
        members=np.empty(count.sum(), np.int64),
        start=count.cumsum() - count,
        waiting=np.zeros_like(count),
        load=np.zeros_like(count),
        crossing=np.zeros_like(count),
        values=np.zeros((4, buffers), np.int64),
        trail=np.empty((min(32 * buffers**2, 2**22) + 32 * buffers, 3), np.int64),
        decisions=np.empty(32 * buffers, _DECISION),
        neighbours=np.empty(buffers, np.int64),
        counters=np.array([0, count.sum(), 0, 0], np.int64),
    )
    verdict = _search(state, capacity, heuristics, dead_ends, effort)
    return Outcome(verdict, state.offsets, int(state.counters[_EFFORT]))


def warm_up() -> None:
    """Compiles or loads the search, for a caller that is about to start a clock."""
    one = np.ones(1, np.int64)
    search(Sections(one - 1, one, one), 1, Heuristics(np.ones(1), np.ones(1), 1.0, 0.0, 1, 1, np.ones(1)), 0, 0)


@kernel
def _search(state: _State, capacity: int, heuristics: Heuristics, dead_ends: int, effort: int) -> int:
    counters = state.counters
    sections = len(state.load) - 1
    for buffer in range(len(state.size)):
        for section in range(state.first[buffer], state.last[buffer]):
            state.members[state.start[section] + state.waiting[section]] = buffer
        _add_waiting(state, buffer, 1)
    if _update_floors(state, 0, sections, capacity) >= 0:
        return IMPOSSIBLE
    depth = unfinished = stalls = 0
    retrying = False
    fewest_waiting = len(state.size)
    while dead_ends >= 0 and counters[_EFFORT] < effort:
        # A decision changes at most two values for each buffer and two for each section.
        if depth == len(state.decisions) or counters[_TRAIL] + 4 * len(state.size) > len(state.trail):
            break
        decision = state.decisions[depth]
        if not retrying:
            while unfinished < sections and state.waiting[unfinished] == 0:
                unfinished += 1
            if unfinished == sections:
                return FOUND
            decision["buffer"] = _choose(state, unfinished, capacity, heuristics)
            decision["conflict_from"], decision["conflict_to"] = sections, 0
        buffer = decision["buffer"]
        decision["placed"] = placing = not retrying and state.values[_LOWEST, buffer] == state.values[_SUPPORT, buffer]
        decision["trail_length"] = counters[_TRAIL]
        lifetime = state.first[buffer], state.last[buffer]
        start, stop = _place(state, buffer, heuristics.priority) if placing else lifetime
        decision["changed_from"], decision["changed_to"] = start, stop
        depth += 1
        retrying = False
        if placing or _lift(state, buffer):
            overfull = _update_floors(state, start, stop, capacity)
            if overfull < 0:
                if counters[_WAITING] < fewest_waiting:
                    fewest_waiting = counters[_WAITING]
                    stalls = 0
                continue
            heuristics.conflicts[overfull] += 1
            start, stop = overfull, overfull + 1
        depth = _jump_back(state, depth, start, stop)
        if depth < 0:
            return IMPOSSIBLE
        dead_ends -= 1
        stalls += 1
        unfinished = 0
        retrying = stalls % heuristics.restart_after != 0
        if not retrying:
            # Restarts go back 1, 2, 1, 4, 1, 2, 1, 8, ... times as far, until one leads to progress.
            restarts = stalls // heuristics.restart_after
            for _ in range(min(depth, _RESTART_DEPTH * (restarts & -restarts))):
                depth -= 1
                _undo(state, depth)
            counters[_RESTARTS] += 1
    return GAVE_UP


@helper
def _choose(state: _State, start: int, capacity: int, heuristics: Heuristics) -> int:
    """The next buffer: the best fit for the most constrained section of the valleys within the lookahead."""
    values = state.values
    chosen = left = right = start
    least = np.inf
    horizon = start + heuristics.lookahead
    while True:
        floor = values[_FLOOR, start]
        stop = start + 1
        while state.crossing[stop] and values[_FLOOR, stop] == floor:
            stop += 1
        state.counters[_EFFORT] += 3 * (stop - start)
        if _wall(state, start, start - 1) > floor and _wall(state, stop, stop) > floor:
            for section in range(start, min(stop, max(horizon, start + 1))):
                slack = (capacity - floor - state.load[section]) / capacity
                freedom = values[_CHOICES, section] * (heuristics.slack_bias + slack) / heuristics.conflicts[section]
                if freedom < least:
                    least, chosen = freedom, section
                    left, right = start, stop
        if state.crossing[stop] == 0 or (stop >= horizon and least < np.inf):
            break
        start = stop
    floor = values[_FLOOR, chosen]
    highest, best = -np.inf, -1
    for buffer in state.members[state.start[chosen] : state.start[chosen] + state.waiting[chosen]]:
        if values[_LOWEST, buffer] != floor or (values[_SUPPORT, buffer] != floor and values[_CHOICES, chosen]):
            continue
        top = floor + state.size[buffer]
        fit = (state.first[buffer] == left) * (1 + (_wall(state, left, left - 1) == top))
        fit += (state.last[buffer] == right) * (1 + (_wall(state, right, right) == top))
        noise = heuristics.noise[(buffer + state.counters[_RESTARTS]) % len(heuristics.noise)]
        score = heuristics.priority[buffer] + noise + heuristics.fit_bonus * fit
        if score > highest:
            highest, best = score, buffer
    return best


@helper
def _wall(state: _State, boundary: int, section: int) -> int:
    """The floor of `section`, which is beside `boundary`. It counts as infinite if no waiting buffer crosses that."""
    return state.values[_FLOOR, section] if state.crossing[boundary] else _PLACED


@helper
def _place(state: _State, buffer: int, priority: Floats) -> tuple[int, int]:
    """Puts `buffer` at its lowest offset and its neighbours above it. Returns the sections that this changes."""
    first, last = state.first[buffer], state.last[buffer]
    state.offsets[buffer] = state.values[_LOWEST, buffer]
    top = state.offsets[buffer] + state.size[buffer]
    _set(state, _LOWEST, buffer, _PLACED)
    _add_waiting(state, buffer, -1)
    for section in range(first, last):
        slot = state.start[section]
        end = slot + state.waiting[section]
        while state.members[slot] != buffer:
            slot += 1
        state.members[slot], state.members[end] = state.members[end], buffer
    start, stop = first, last
    for index in range(_list_neighbours(state, buffer)):
        other = state.neighbours[index]
        if state.values[_SUPPORT, other] < top:
            _set(state, _SUPPORT, other, top)
        if state.values[_LOWEST, other] <= top:
            # Two buffers of one lifetime, one directly on the other, can swap: allow one order only.
            mirrored = state.first[other] == first and state.last[other] == last and priority[other] > priority[buffer]
            _set(state, _LOWEST, other, top + mirrored)
            start, stop = min(start, state.first[other]), max(stop, state.last[other])
    return start, stop


@helper
def _lift(state: _State, buffer: int) -> bool:
    """Raises `buffer` to the lowest top that a waiting neighbour could offer, unless it could drop back from there."""
    ground = top = _PLACED
    for index in range(_list_neighbours(state, buffer)):
        other = state.neighbours[index]
        ground = min(ground, state.values[_LOWEST, other])
        top = min(top, state.values[_LOWEST, other] + state.size[other])
    if state.values[_SUPPORT, buffer] + state.size[buffer] <= ground:
        return False
    _set(state, _LOWEST, buffer, top)
    return True


@helper
def _update_floors(state: _State, start: int, stop: int, capacity: int) -> int:
    """Returns a section whose waiting buffers cannot be stacked within the capacity, or else -1."""
    values = state.values
    for section in range(start, stop):
        waiting = state.members[state.start[section] : state.start[section] + state.waiting[section]]
        floor = _PLACED
        choices = 0
        for buffer in waiting:
            floor = min(floor, values[_LOWEST, buffer])
        for buffer in waiting:
            choices += (values[_LOWEST, buffer] == floor) & (values[_SUPPORT, buffer] == floor)
        state.counters[_EFFORT] += 2 * state.waiting[section] + 8
        # The stack must start by `limit`. Buffers that cannot go so low form a smaller stack, with the same test.
        bottom = floor
        load = state.load[section]
        while load:
            limit = capacity - load
            if bottom > limit:
                return section
            bottom = _PLACED
            load = 0
            for buffer in waiting:
                lowest = values[_LOWEST, buffer]
                load += state.size[buffer] * (lowest > limit)
                bottom = min(bottom, lowest if lowest > limit else _PLACED)
            state.counters[_EFFORT] += state.waiting[section]
        if values[_FLOOR, section] != floor:
            _set(state, _FLOOR, section, floor)
        if values[_CHOICES, section] != choices:
            _set(state, _CHOICES, section, choices)
    return -1


@helper
def _jump_back(state: _State, depth: int, start: int, stop: int) -> int:
    """Undoes decisions up to the last placement that affects the sections of a dead end. Returns its depth, or -1."""
    for level in range(depth - 1, -1, -1):
        decision = state.decisions[level]
        _undo(state, level)
        if decision["changed_from"] < stop and start < decision["changed_to"]:
            start = min(start, state.first[decision["buffer"]], decision["conflict_from"])
            stop = max(stop, state.last[decision["buffer"]], decision["conflict_to"])
            if decision["placed"]:
                decision["conflict_from"], decision["conflict_to"] = start, stop
                return level
    return -1


@helper
def _undo(state: _State, level: int) -> None:
    decision = state.decisions[level]
    for entry in range(state.counters[_TRAIL] - 1, decision["trail_length"] - 1, -1):
        state.values[state.trail[entry, 0], state.trail[entry, 1]] = state.trail[entry, 2]
    state.counters[_TRAIL] = decision["trail_length"]
    if decision["placed"]:
        _add_waiting(state, decision["buffer"], 1)


@helper
def _list_neighbours(state: _State, buffer: int) -> int:
    """Puts the waiting buffers that overlap `buffer` in time in `state.neighbours`, and returns their number."""
    section = state.first[buffer]
    found = 0
    for other in state.members[state.start[section] : state.start[section] + state.waiting[section]]:
        if other < buffer:
            state.neighbours[found] = other
            found += 1
    other = buffer + 1
    while other < len(state.size) and state.first[other] < state.last[buffer]:
        if state.values[_LOWEST, other] != _PLACED:
            state.neighbours[found] = other
            found += 1
        other += 1
    state.counters[_EFFORT] += 100 + 4 * found + other - buffer
    return found


@helper
def _add_waiting(state: _State, buffer: int, sign: int) -> None:
    state.counters[_WAITING] += sign
    for section in range(state.first[buffer], state.last[buffer]):
        state.waiting[section] += sign
        state.load[section] += sign * state.size[buffer]
        state.crossing[section] += sign * (section > state.first[buffer])


@helper
def _set(state: _State, row: int, column: int, value: int) -> None:
    entry = state.counters[_TRAIL]
    state.trail[entry, 0], state.trail[entry, 1], state.trail[entry, 2] = row, column, state.values[row, column]
    state.counters[_TRAIL] = entry + 1
    state.values[row, column] = value
