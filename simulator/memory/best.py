"""The strong planner: many short exact searches, each in another order, on whichever part peaks highest."""

import heapq
from math import inf
from time import monotonic
from typing import TypeVar

import numpy as np

from simulator.jit import Ints
from simulator.memory.bounds import peak_bytes
from simulator.memory.first_fit import first_fit
from simulator.memory.largest_first import largest_first
from simulator.memory.parts import independent_parts
from simulator.memory.skyline import FOUND, IMPOSSIBLE, Guide, Sections, search, warm_up

# Work is counted in visits to a buffer or a section.
_WORK_TO_START_A_SEARCH = 50_000
# On the low side, so that a search that is given the remaining time in work ends before the deadline.
_WORK_PER_SECOND = 100_000_000
# A part's area is the sum of its lifetimes, in sections. Past the first figure a search is slow, and past the second
# its tables take too much memory.
_CROWDED_AREA, _LARGEST_AREA = 2**15, 2**24
_MOST_FOR_LARGEST_FIRST = 30_000
_DEAD_ENDS = 500
_NO_LIMIT = 2**40

_Choice = TypeVar("_Choice")


def best(lower: Ints, upper: Ints, size: Ints, goal: int, seconds: float | None, effort: int | None) -> Ints:
    """The lowest plan found before it peaks at `goal` or less, is proved optimal, or a budget is spent."""
    unit = int(np.gcd.reduce(size))
    size, goal = size // unit, goal // unit
    offsets = np.empty_like(size)
    parts = [
        _Part(buffers, lower[buffers], upper[buffers], size[buffers], int(offsets[buffers[0]]))
        for buffers in independent_parts(lower, upper, size, offsets)
    ]
    heapq.heapify(parts)
    random = np.random.default_rng(0)
    work_left, deadline = inf if effort is None else effort, inf
    most_for_one = min(work_left / 3 + 1, _NO_LIMIT)  # So that one hopeless search cannot take it all.
    if seconds is not None:
        warm_up()
        deadline = monotonic() + seconds
    while parts and parts[0].peak > goal and parts[0].is_searchable:
        work = min(work_left, (deadline - monotonic()) * _WORK_PER_SECOND, most_for_one)
        if work <= 0:
            break
        part = parts[0]
        work_left -= part.improve(goal, int(work), random) + _WORK_TO_START_A_SEARCH
        goal = max(goal, part.bound)
        heapq.heapreplace(parts, part)
    for part in parts:
        offsets[part.buffers] += part.offsets
    return offsets * unit


class _Part:
    """Buffers that can be planned on their own above `base`, their best plan so far, and a proved bound on its peak."""

    def __init__(self, buffers: Ints, lower: Ints, upper: Ints, size: Ints, base: int) -> None:
        self.buffers = buffers
        self.base = base
        self.sections = Sections.of(lower, upper, size)
        area = (self.sections.last - self.sections.first).sum()
        plans = [first_fit(lower, upper, size)]
        if area > _CROWDED_AREA and len(size) <= _MOST_FOR_LARGEST_FIRST:
            plans.append(largest_first(lower, upper, size))
        self.offsets = min(plans, key=lambda offsets: peak_bytes(size, offsets))
        self.peak = base + peak_bytes(size, self.offsets)
        self.bound = 0
        self.is_searchable = area <= _LARGEST_AREA
        self._trouble = np.ones(self.sections.last.max())
        self._searches = 0
        self._is_easy = True

    def __lt__(self, other: "_Part") -> bool:
        """The highest comes first in a heap."""
        return self.peak > other.peak

    def improve(self, goal: int, work: int, random: np.random.Generator) -> int:
        """Runs one search, and returns its work. Every other one aims above `goal`, which may be out of reach.

        Those go most of the way to the goal until one fails, and take smaller steps from then on.
        """
        rounds, modest = divmod(self._searches, 2)
        eighths = 8 if not modest else 6 if self._is_easy else _pick(random, 1, 2, 4)
        target = self.peak - 1 - (self.peak - 1 - goal) * eighths // 8
        dead_ends = (_DEAD_ENDS + len(self.buffers)) * _luby(rounds + 1)
        verdict, offsets, done = search(self.sections, target - self.base, self._guide(random), dead_ends, work)
        self._searches += 1
        if modest and verdict != FOUND:
            self._is_easy = False
        if verdict == FOUND:
            self.offsets, self.peak = offsets, self.base + peak_bytes(self.sections.size, offsets)
        elif verdict == IMPOSSIBLE:
            self.bound = target + 1
        return done

    def _guide(self, random: np.random.Generator) -> Guide:
        """No one setting suits all problems, so after a first try that suits a network's layers they are drawn."""
        first, last, size = self.sections
        longest = np.log(last - first)
        if not self._searches:
            return Guide(longest, self._trouble, 0.02, 0.5, 64, 20, random.normal(0, 0.3, len(size)))
        load = self.sections.total(size)
        fullest_section = np.maximum.reduceat(load, np.column_stack((first, last)).ravel())[::2] / load.max()
        tightest, largest = longest + 100 * fullest_section, np.log(size)
        self._trouble = (1 + self._trouble) / 2 + random.uniform(0, 0.01, len(self._trouble))
        return Guide(
            priority=_pick(random, *[longest, tightest] * 3, largest, longest + largest),
            trouble=self._trouble,
            slack_bias=_pick(random, 0.002, 0.02, 1.0),
            fit_bonus=_pick(random, 0.0, 0.5, 2.0),
            reach=_pick(random, 16, 64, _NO_LIMIT),
            patience=_pick(random, 20, 20, 60, _NO_LIMIT),
            noise=random.normal(0, _pick(random, 0.3, 0.7), len(size)),
        )


def _pick(random: np.random.Generator, *choices: _Choice) -> _Choice:
    return choices[random.integers(len(choices))]


def _luby(index: int) -> int:
    """1, 1, 2, 1, 1, 2, 4, ...: lengths of restarts that lose little, whichever length would have been best."""
    while index & (index + 1):
        index -= 2 ** (index.bit_length() - 1) - 1
    return (index + 1) // 2
