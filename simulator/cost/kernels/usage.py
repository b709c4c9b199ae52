"""Sums the leaves' sparse rows into how full each capacity gets, and how busy each core is."""

from typing import NamedTuple

import numpy as np

from simulator.cost.kernels.leaf import BUSY_ROW, FIRST_LIFETIME_ROW
from simulator.cost.kernels.lifetimes import LIFETIMES, Lifetime
from simulator.cost.kernels.sparse import SparseRows, row_of
from simulator.jit import Floats, Records, fixed_kernel, kernel

_NONE = -1


class Occupancy(NamedTuple):
    peaks: Floats  # by place in the table of capacities, which begins with each core's SRAM
    fullest: Floats  # by task: the bytes on the fullest core while it runs
    beside_scratch: Floats  # by task: the most bytes that are live beside its scratch, on a core that has some
    least_free: Floats  # the same two as the bytes that are free, which matters where cores differ in size
    free_for_scratch: Floats


class CoreTotals(NamedTuple):
    busy_cycles: float
    most_busy_cycles: float
    peak_bytes: float
    greatest_peak_bytes: float
    overflow_bytes: float
    cores_used: int


@fixed_kernel
def occupancy(rows: SparseRows, ranges: Records, always: Floats, sizes: Floats) -> Occupancy:
    """Goes through the phases, allocating and freeing.

    `always` is what is live throughout and belongs to no task, and `sizes` has the SRAM of each core.
    """
    tasks = len(ranges)
    # The allocations that begin and that end in each phase, as linked lists. Each is task × LIFETIMES + lifetime.
    first = np.full((2, tasks), _NONE)
    following = np.empty((2, tasks * LIFETIMES), np.int64)
    running = np.empty(tasks, np.int64)
    for task in range(tasks):
        running[ranges[task, Lifetime.TASK.value].first_phase] = task
        for lifetime in range(1, LIFETIMES):
            if len(row_of(rows, task, FIRST_LIFETIME_ROW + lifetime)):
                number, live_range = task * LIFETIMES + lifetime, ranges[task, lifetime]
                following[0, number], first[0, live_range.first_phase] = first[0, live_range.first_phase], number
                following[1, number], first[1, live_range.last_phase] = first[1, live_range.last_phase], number
    live, peaks = always.copy(), always.copy()
    fullest, beside_scratch = np.empty(tasks), np.empty(tasks)
    least_free, free_for_scratch = np.empty(tasks), np.empty(tasks)

    def apply(side: int, phase: int, sign: int) -> None:
        number = first[side, phase]
        while number != _NONE:
            owner, lifetime = number // LIFETIMES, number % LIFETIMES
            slots = float(sign * ranges[owner, lifetime].slots)
            for entry in row_of(rows, owner, FIRST_LIFETIME_ROW + lifetime):
                live[entry.place] += entry.amount * slots
                peaks[entry.place] = max(peaks[entry.place], live[entry.place])
            number = following[side, number]

    for phase in range(tasks):
        task = running[phase]
        apply(0, phase, 1)
        most = others = 0.0
        free = room = np.inf
        for core in range(len(sizes)):
            most = max(most, live[core])
            free = min(free, sizes[core] - live[core])
        for entry in row_of(rows, task, FIRST_LIFETIME_ROW + Lifetime.TASK.value):
            others = max(others, live[entry.place])
            most = max(most, live[entry.place] + entry.amount)
            room = min(room, sizes[entry.place] - live[entry.place])
            free = min(free, sizes[entry.place] - live[entry.place] - entry.amount)
            peaks[entry.place] = max(peaks[entry.place], live[entry.place] + entry.amount)
        fullest[task], beside_scratch[task] = most, others
        least_free[task], free_for_scratch[task] = free, room
        apply(1, phase, -1)
    return Occupancy(peaks, fullest, beside_scratch, least_free, free_for_scratch)


@fixed_kernel
def task_sums(rows: SparseRows, figures: Floats, cores: int) -> tuple[Floats, Floats]:
    """The busy cycles of each core, and each column of `figures`, summed over all tasks."""
    busy, totals = np.zeros(cores), np.zeros(figures.shape[1])
    for task in range(len(figures)):
        for entry in row_of(rows, task, BUSY_ROW):
            busy[entry.place] += entry.amount
        for column in range(len(totals)):
            totals[column] += figures[task, column]
    return busy, totals


@kernel
def core_totals(busy: Floats, peaks: Floats, sizes: Floats, overflow_weights: Floats) -> CoreTotals:
    """`busy` is by core, and the other three are by place in the table of capacities."""
    total_busy = most_busy = total_peak = greatest_peak = overflow = 0.0
    used = 0
    for core in range(len(busy)):
        total_busy += busy[core]
        most_busy = max(most_busy, busy[core])
        total_peak += peaks[core]
        greatest_peak = max(greatest_peak, peaks[core])
        used += busy[core] > 0 or peaks[core] > 0
    for place in range(len(peaks)):
        overflow += max(peaks[place] - sizes[place], 0.0) * overflow_weights[place]
    return CoreTotals(total_busy, most_busy, total_peak, greatest_peak, overflow, used)
