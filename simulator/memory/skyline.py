"""An exact search for a plan within a given capacity.

Time is cut into *sections*, the largest sets of buffers that are live together. Plans grow from address 0 upwards:
each waiting buffer has a lowest possible offset, and a section's *floor* is the least of these. A step picks a buffer
in a *valley* of the floors, where nothing can go beneath it, and either places it there or lifts it.

If any plan fits, so does one in which no buffer can drop into a gap below it. Only such plans are visited.
"""

from typing import NamedTuple, cast

import numpy as np

from simulator.jit import Floats, Ints, helper, kernel

FOUND, GAVE_UP, IMPOSSIBLE = range(3)

_PLACED = 2**62
_RETREAT_STEPS = 16
# Numba would compile a helper once more for a literal 0.
_ZERO = cast(int, np.int64(0))

# Rows of `_State.marks`. By buffer: its lowest offset, and the highest top of a placed buffer that it meets. It is
# supported when the two are equal. By section: the floor, and how many supported buffers could go on it.
_LOWEST, _SUPPORT, _FLOOR, _CHOICES = range(4)
# Columns of `_State.steps`: the buffer, whether it was placed or lifted, the trail's length before, the sections that
# changed, and the sections to blame for the failure of placing it.
_BUFFER, _WAS_PLACED, _TRAIL_BEFORE, _CHANGED_FROM, _CHANGED_TO, _BLAME_FROM, _BLAME_TO = range(7)
# Entries of `_State.counters`.
_TRAIL, _WORK, _WAITING, _RETREATS = range(4)


class Sections(NamedTuple):
    """Buffers in order of birth, each live in sections `first` up to but not including `last`."""

    first: Ints
    last: Ints
    size: Ints

    @classmethod
    def of(cls, lower: Ints, upper: Ints, size: Ints) -> "Sections":
        # A set of live buffers is at its largest at the last birth before a death.
        times = np.unique(lower[np.searchsorted(lower, upper) - 1])
        return cls(np.searchsorted(times, lower), np.searchsorted(times, upper), size)

    def total(self, amount: Ints | int) -> Ints:
        """The sum of `amount` over the buffers of each section, and a 0 for the end of time."""
        changes = np.zeros(self.last.max() + 1, np.int64)
        np.add.at(changes, self.first, amount)
        np.subtract.at(changes, self.last, amount)
        return changes.cumsum()


class Guide(NamedTuple):
    """What to try first. It changes how soon a search ends, and never the verdict."""

    priority: Floats
    """By buffer; the highest goes first."""
    trouble: Floats
    """By section; the most troubled goes first. The search adds 1 for each dead end there."""
    slack_bias: float
    """The smaller it is, the more a section with little room to spare is preferred."""
    fit_bonus: float
    """Priority for each side on which a buffer meets its valley's wall, and again if it ends level with the wall."""
    reach: int
    """How many sections past the earliest unfinished one to look for valleys. A short reach sweeps through time."""
    patience: int
    """After so many dead ends with no progress, take back the last steps and try them with other noise."""
    noise: Floats
    """Added to the priorities, and rotated by one buffer at each such retreat."""


class _State(NamedTuple):
    first: Ints
    last: Ints
    size: Ints
    offsets: Ints
    members: Ints  # Section s has `waiting[s]` buffers to place, from `members[start[s]]` on, then its placed ones.
    start: Ints
    waiting: Ints
    load: Ints  # The bytes waiting in each section.
    links: Ints  # The waiting buffers that each section shares with the one before.
    marks: Ints
    trail: Ints  # The row, column and old value of each change to `marks`.
    steps: Ints
    neighbours: Ints
    counters: Ints


def search(sections: Sections, capacity: int, guide: Guide, dead_ends: int, work: int) -> tuple[int, Ints, int]:
    """The verdict, the offsets if it is FOUND, and the work done. Gives up past either limit."""
    buffers, count = len(sections.size), sections.total(1)
    state = _State(
        *sections,
        offsets=np.empty(buffers, np.int64),
        members=np.empty(count.sum(), np.int64),
        start=count.cumsum() - count,
        waiting=np.zeros_like(count),
        load=np.zeros_like(count),
        links=np.zeros_like(count),
        marks=np.zeros((4, buffers), np.int64),
        trail=np.empty((min(32 * buffers**2, 2**22) + 32 * buffers, 3), np.int64),
        steps=np.empty((32 * buffers, 7), np.int64),
        neighbours=np.empty(buffers, np.int64),
        counters=np.array([0, count.sum(), 0, 0], np.int64),
    )
    verdict = _search(state, capacity, guide, dead_ends, work)
    return verdict, state.offsets, int(state.counters[_WORK])


def warm_up() -> None:
    """Compiles or loads the search, for a caller that is about to start a clock."""
    one = np.ones(1, np.int64)
    search(Sections(one - 1, one, one), 1, Guide(np.ones(1), np.ones(1), 1.0, 0.0, 1, 1, np.ones(1)), 0, 0)


@kernel
def _search(state: _State, capacity: int, guide: Guide, dead_ends: int, work: int) -> int:
    steps, counters, sections = state.steps, state.counters, len(state.load) - 1
    for buffer in range(len(state.size)):
        for section in range(state.first[buffer], state.last[buffer]):
            state.members[state.start[section] + state.waiting[section]] = buffer
        _count_in(state, buffer, 1)
    if _update_floors(state, _ZERO, sections, capacity) >= 0:
        return IMPOSSIBLE
    depth, unfinished, retrying = _ZERO, _ZERO, False
    fewest, stalls = len(state.size), 0
    while dead_ends >= 0 and counters[_WORK] < work:
        # A step changes at most two marks for each buffer and two for each section.
        if depth == len(steps) or counters[_TRAIL] + 4 * len(state.size) > len(state.trail):
            break
        if not retrying:
            while unfinished < sections and state.waiting[unfinished] == 0:
                unfinished += 1
            if unfinished == sections:
                return FOUND
            steps[depth, _BUFFER] = _choose(state, unfinished, capacity, guide)
            steps[depth, _BLAME_FROM], steps[depth, _BLAME_TO] = sections, 0
        buffer = steps[depth, _BUFFER]
        placing = not retrying and state.marks[_LOWEST, buffer] == state.marks[_SUPPORT, buffer]
        steps[depth, _WAS_PLACED], steps[depth, _TRAIL_BEFORE] = placing, counters[_TRAIL]
        start, stop = _place(state, buffer, guide.priority) if placing else (state.first[buffer], state.last[buffer])
        steps[depth, _CHANGED_FROM], steps[depth, _CHANGED_TO] = start, stop
        depth, retrying = depth + 1, False
        if placing or _lift(state, buffer):
            overfull = _update_floors(state, start, stop, capacity)
            if overfull < 0:
                if counters[_WAITING] < fewest:
                    fewest, stalls = counters[_WAITING], 0
                continue
            guide.trouble[overfull] += 1
            start, stop = overfull, overfull + 1
        depth = _jump_back(state, depth, start, stop)
        if depth < 0:
            return IMPOSSIBLE
        dead_ends, stalls, unfinished, retrying = dead_ends - 1, stalls + 1, 0, True
        if stalls % guide.patience == 0:
            # Retreats go 1, 2, 1, 4, 1, 2, 1, 8, ... times as far, until one leads to progress.
            retreats = stalls // guide.patience
            for _ in range(min(depth, _RETREAT_STEPS * (retreats & -retreats))):
                depth -= 1
                _undo(state, depth)
            counters[_RETREATS] += 1
            retrying = False
    return GAVE_UP


@helper
def _choose(state: _State, start: int, capacity: int, guide: Guide) -> int:
    """The next buffer: the best fit for the most constrained section of the valleys within reach."""
    marks, links = state.marks, state.links
    chosen, left, right, least, horizon = start, start, start, np.inf, start + guide.reach
    while True:
        floor, stop = marks[_FLOOR, start], start + 1
        while links[stop] and marks[_FLOOR, stop] == floor:
            stop += 1
        state.counters[_WORK] += 3 * (stop - start)
        if _wall(state, start, start - 1) > floor and _wall(state, stop, stop) > floor:
            for section in range(start, min(stop, max(horizon, start + 1))):
                slack = (capacity - floor - state.load[section]) / capacity
                freedom = marks[_CHOICES, section] * (guide.slack_bias + slack) / guide.trouble[section]
                if freedom < least:
                    chosen, left, right, least = section, start, stop, freedom
        if links[stop] == 0 or (stop >= horizon and least < np.inf):
            break
        start = stop
    floor, best, highest = marks[_FLOOR, chosen], -1, -np.inf
    for slot in range(state.start[chosen], state.start[chosen] + state.waiting[chosen]):
        buffer = state.members[slot]
        if marks[_LOWEST, buffer] != floor or (marks[_SUPPORT, buffer] != floor and marks[_CHOICES, chosen]):
            continue
        top = floor + state.size[buffer]
        fit = (state.first[buffer] == left) * (1 + (_wall(state, left, left - 1) == top))
        fit += (state.last[buffer] == right) * (1 + (_wall(state, right, right) == top))
        noise = guide.noise[(buffer + state.counters[_RETREATS]) % len(guide.noise)]
        merit = guide.priority[buffer] + noise + guide.fit_bonus * fit
        if merit > highest:
            best, highest = buffer, merit
    return best


@helper
def _wall(state: _State, boundary: int, section: int) -> int:
    """The floor of `section`, seen across a boundary. If no waiting buffer crosses that, it is as good as a wall."""
    return state.marks[_FLOOR, section] if state.links[boundary] else _PLACED


@helper
def _place(state: _State, buffer: int, priority: Floats) -> tuple[int, int]:
    """Puts `buffer` at its lowest offset and its neighbours above it. Returns the sections that this changes."""
    first, last = state.first[buffer], state.last[buffer]
    state.offsets[buffer] = state.marks[_LOWEST, buffer]
    top = state.offsets[buffer] + state.size[buffer]
    _set(state, _LOWEST, buffer, _PLACED)
    _count_in(state, buffer, -1)
    for section in range(first, last):
        slot = state.start[section]
        end = slot + state.waiting[section]
        while state.members[slot] != buffer:
            slot += 1
        state.members[slot], state.members[end] = state.members[end], buffer
    start, stop = first, last
    for index in range(_list_neighbours(state, buffer)):
        other = state.neighbours[index]
        if state.marks[_SUPPORT, other] < top:
            _set(state, _SUPPORT, other, top)
        if state.marks[_LOWEST, other] <= top:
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
        ground = min(ground, state.marks[_LOWEST, other])
        top = min(top, state.marks[_LOWEST, other] + state.size[other])
    if state.marks[_SUPPORT, buffer] + state.size[buffer] <= ground:
        return False
    _set(state, _LOWEST, buffer, top)
    return True


@helper
def _update_floors(state: _State, start: int, stop: int, capacity: int) -> int:
    """Returns a section whose waiting buffers cannot be stacked within the capacity, or else -1."""
    marks, members = state.marks, state.members
    for section in range(start, stop):
        slots = range(state.start[section], state.start[section] + state.waiting[section])
        floor, choices = _PLACED, 0
        for slot in slots:
            floor = min(floor, marks[_LOWEST, members[slot]])
        for slot in slots:
            choices += (marks[_LOWEST, members[slot]] == floor) & (marks[_SUPPORT, members[slot]] == floor)
        state.counters[_WORK] += 2 * state.waiting[section] + 8
        # The stack must start by `limit`. Buffers that cannot go so low form a smaller stack, with the same test.
        bottom, load = floor, state.load[section]
        while load:
            limit = capacity - load
            if bottom > limit:
                return section
            bottom, load = _PLACED, 0
            for slot in slots:
                lowest = marks[_LOWEST, members[slot]]
                load += state.size[members[slot]] * (lowest > limit)
                bottom = min(bottom, lowest if lowest > limit else _PLACED)
            state.counters[_WORK] += state.waiting[section]
        if marks[_FLOOR, section] != floor:
            _set(state, _FLOOR, section, floor)
        if marks[_CHOICES, section] != choices:
            _set(state, _CHOICES, section, choices)
    return -1


@helper
def _jump_back(state: _State, depth: int, start: int, stop: int) -> int:
    """Undoes steps up to the last placement that bears on a dead end in some sections. Returns its depth, or -1."""
    steps = state.steps
    for level in range(depth - 1, -1, -1):
        buffer = steps[level, _BUFFER]
        _undo(state, level)
        if steps[level, _CHANGED_FROM] < stop and start < steps[level, _CHANGED_TO]:
            start = min(start, min(state.first[buffer], steps[level, _BLAME_FROM]))
            stop = max(stop, max(state.last[buffer], steps[level, _BLAME_TO]))
            if steps[level, _WAS_PLACED]:
                steps[level, _BLAME_FROM], steps[level, _BLAME_TO] = start, stop
                return level
    return -1


@helper
def _undo(state: _State, level: int) -> None:
    trail, length = state.trail, state.steps[level, _TRAIL_BEFORE]
    for entry in range(state.counters[_TRAIL] - 1, length - 1, -1):
        state.marks[trail[entry, 0], trail[entry, 1]] = trail[entry, 2]
    state.counters[_TRAIL] = length
    if state.steps[level, _WAS_PLACED]:
        _count_in(state, state.steps[level, _BUFFER], 1)


@helper
def _list_neighbours(state: _State, buffer: int) -> int:
    """Puts the other waiting buffers that meet `buffer` in `state.neighbours`, and returns how many there are."""
    section, found = state.first[buffer], 0
    for slot in range(state.start[section], state.start[section] + state.waiting[section]):
        if state.members[slot] < buffer:
            state.neighbours[found] = state.members[slot]
            found += 1
    other = buffer + 1
    while other < len(state.size) and state.first[other] < state.last[buffer]:
        if state.marks[_LOWEST, other] != _PLACED:
            state.neighbours[found] = other
            found += 1
        other += 1
    state.counters[_WORK] += 100 + 4 * found + other - buffer
    return found


@helper
def _count_in(state: _State, buffer: int, sign: int) -> None:
    state.counters[_WAITING] += sign
    for section in range(state.first[buffer], state.last[buffer]):
        state.waiting[section] += sign
        state.load[section] += sign * state.size[buffer]
        state.links[section] += sign * (section > state.first[buffer])


@helper
def _set(state: _State, row: int, column: int, value: int) -> None:
    entry = state.counters[_TRAIL]
    state.trail[entry, 0], state.trail[entry, 1], state.trail[entry, 2] = row, column, state.marks[row, column]
    state.counters[_TRAIL] = entry + 1
    state.marks[row, column] = value
