"""Packs tasks whose weights stay in place: a split for each, and cores with room for its pieces.

A core has a vector of capacities. The first is SRAM, which also holds each output until its last reader ends. The
others, such as crossbar arrays and neurons, are *static*: a piece takes its part of them for the whole run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mapper.planning.analytical import AnalyticalModel, PlanTarget
from mapper.planning.stages import apportion
from simulator.chip import Chip
from simulator.cost.capacities import static_use
from simulator.estimate.splits import Estimates, RunShape, Split, SplitTable, total_cost
from simulator.jit import Floats, Ints

SRAM = 0
_ODD_COUNTS = (3, 5, 6, 7, 10, 12, 20)  # of pieces: a fan-in seldom fills its arrays when halved again and again
_LOG_PENALTIES = (-12.0, 6.0)  # the range of a static capacity's penalty
_LARGE_PIECE_PENALTY = 0.05  # on the square of a piece's static use: small pieces pack better
_STATIC_SHORTFALL = 1e3  # bytes for each byte's worth: no repair can make up for a missing array
_FULLNESS_COST = 1.5  # a full core is as bad as one this many widths of the task away
_OTHER_CHIP_COST = 2.0
_MOST_TRIED = 64  # splits of one task


class Pressure(NamedTuple):
    """How hard a packing economises. Penalties buy fewer copies of weights, and then smaller pieces."""

    fill: float  # the share of each static capacity to use
    memory_penalty: float  # the cost of filling all the cores' SRAM with weights
    piece_penalty: float = 0.0  # the cost of filling one core's SRAM with one piece


class Placement(NamedTuple):
    split: Split
    cores: list[int]  # logical
    stage: int = 0  # of a pipeline


class Candidates(NamedTuple):
    """A task's splits over any number of cores. Arrays are by split, and sizes are those of the largest piece."""

    splits: Sequence[tuple[SplitTable, int]]  # a table and its row
    pieces: Ints
    cycles: Floats
    cost: Floats
    use: Floats  # [capacity, split], for the whole run
    kept: Floats  # bytes of output


@dataclass
class Packer:
    """Places the largest tasks first, each near its own position along the order of the cores.

    That order fills a chip before the next, and a task that fits one chip stays in one, so neighbours in the network
    are neighbours on the machine and their traffic seldom crosses between chips.
    """

    tasks: list[Candidates]  # in running order
    last_reader: Ints  # by task
    sizes: Floats  # [capacity], of the largest core
    taken: Floats  # [capacity, core]: what a smaller core lacks of that, and what tasks that are not packed here use
    chip_of: Ints  # by core

    def pack(self, pressure: Pressure, stages: int = 1) -> tuple[list[Placement], Floats]:
        """Each task's placement, and for each capacity the cores' worth of it that is lacking."""
        costs = self._penalised_costs(pressure)
        rows = [int(cost.argmin()) for cost in costs]
        worth = self.sizes[SRAM] / self.sizes  # of a unit of each capacity, in bytes
        piece = np.array([task.use[:, row] for task, row in zip(self.tasks, rows, strict=True)]) * worth
        wanted = piece.sum(axis=1) * [task.pieces[row] for task, row in zip(self.tasks, rows, strict=True)] + 1
        position = (wanted.cumsum() - wanted / 2) / wanted.sum() * len(self.chip_of)
        stage_of, first_core = self._stages(rows, wanted, stages)
        worth[1:] *= _STATIC_SHORTFALL
        free = self.sizes[:, None] - self.taken
        live = np.zeros((len(self.tasks), len(self.chip_of)))  # the kept bytes while each task runs
        peak = np.zeros(len(self.chip_of))
        placements, lacking = dict[int, Placement](), np.zeros(len(self.sizes))
        for number in np.lexsort((-wanted, -piece[:, 1:].sum(axis=1))).tolist():
            task, stage = self.tasks[number], int(stage_of[number])
            cores = np.arange(first_core[stage], first_core[stage + 1])
            lifetime = slice(number, self.last_reader[number] + 1)
            during = live[lifetime].max(axis=0)
            row, short = _cheapest_that_fits(task, costs[number], free[:, cores], peak[cores], during[cores], worth)
            fullness = 1 - (free[SRAM] - peak) / self.sizes[SRAM]
            distance = (self._distances(position[number], task.pieces[row]) + _FULLNESS_COST * fullness)[cores]
            order = np.lexsort((np.where(short.any(axis=0), 0, distance), worth @ short))[: task.pieces[row]]
            lacking += short[:, order].sum(axis=1)
            chosen = np.sort(cores[order])
            free[:, chosen] -= task.use[:, row, None]
            live[lifetime, chosen] += task.kept[row]
            peak[chosen] = np.maximum(peak[chosen], during[chosen] + task.kept[row])
            table, table_row = task.splits[row]
            placements[number] = Placement(table.split(table_row), chosen.tolist(), stage)
        return [placements[number] for number in range(len(self.tasks))], lacking / self.sizes

    def _penalised_costs(self, pressure: Pressure) -> list[Floats]:
        """Each static capacity gets the least penalty at which the cheapest splits use no more than `pressure.fill`."""
        costs = []
        for task in self.tasks:
            replication = pressure.memory_penalty * task.use[SRAM] * task.pieces / len(self.chip_of)
            size = pressure.piece_penalty * (task.use[SRAM] + task.kept)
            costs.append(task.cost + (replication + size) / self.sizes[SRAM])
        for capacity, size in list(enumerate(self.sizes))[1:]:
            shares = [task.use[capacity] / size for task in self.tasks]
            totals = [np.where(s > 1, np.inf, s * task.pieces) for s, task in zip(shares, self.tasks, strict=True)]
            charges = [total * (1 + _LARGE_PIECE_PENALTY * s) for s, total in zip(shares, totals, strict=True)]
            allowed = pressure.fill * np.maximum(1 - self.taken[capacity] / size, 0).sum()
            low, high = _LOG_PENALTIES
            while high - low > 1e-3:
                middle = (low + high) / 2
                used = sum(t[(c + 10**middle * p).argmin()] for t, c, p in zip(totals, costs, charges, strict=True))
                low, high = (low, middle) if used <= allowed else (middle, high)
            costs = [cost + 10**high * charge for cost, charge in zip(costs, charges, strict=True)]
        return costs

    def _stages(self, rows: list[int], wanted: Floats, stages: int) -> tuple[Ints, Ints]:
        """Each task's stage, of about equal times, and each stage's first core: stages that shared one would wait."""
        times = np.array([task.cycles[row] + 1 for task, row in zip(self.tasks, rows, strict=True)])
        stages = min(stages, len(self.chip_of))
        stage_of = np.unique((times.cumsum() - times / 2) * stages // times.sum(), return_inverse=True)[1]
        return stage_of, np.cumsum([0, *apportion(np.bincount(stage_of, wanted).astype(float), len(self.chip_of))])

    def _distances(self, position: float, count: int) -> Floats:
        """From each core to the aligned run of `count` cores at a position, which is a compact patch of the chip."""
        cores = len(self.chip_of)
        centre = min(position // count * count + count / 2, cores - count / 2) if count > 1 else position
        other_chip = self.chip_of != self.chip_of[min(int(centre), cores - 1)]
        return np.asarray(np.abs(np.arange(cores) + 0.5 - centre) / max(count, 4) + _OTHER_CHIP_COST * other_chip)


def _cheapest_that_fits(
    task: Candidates, costs: Floats, free: Floats, peak: Floats, during: Floats, worth: Floats
) -> tuple[int, Floats]:
    """The cheapest split that enough cores have room for, or else the one that lacks least; and what each core lacks.

    `peak` is each core's most kept bytes at any time, and `during` the most while this task's output lives.
    """
    last = np.minimum(task.pieces, len(peak)) - 1  # of the cores that a split would take, the roomiest first
    slack = -np.sort(-free)[:, last]
    slack[SRAM] = -np.maximum(np.sort(peak - free[SRAM])[last], np.sort(during - free[SRAM])[last] + task.kept)
    shortfall = np.where(task.pieces <= len(peak), worth @ np.maximum(task.use - slack, 0), np.inf)
    possible = np.flatnonzero(shortfall == 0)
    for row in [*possible[np.argsort(costs[possible], kind="stable")][:_MOST_TRIED].tolist(), int(shortfall.argmin())]:
        short = task.use[:, row, None] - free
        short[SRAM] += np.maximum(peak, during + task.kept[row])
        if (short <= 0).all(axis=0).sum() >= task.pieces[row]:
            break
    return row, short.clip(0)


def chip_numbers(chip: Chip, cores: int) -> Ints:
    """The chip that each of the first logical cores is on."""
    blocks = map(chip.chip_of, chip.live_cores[:cores])
    return np.cumsum([0, *(here != before for before, here in pairwise(blocks))])


def list_candidates(analytical: AnalyticalModel, target: PlanTarget, name: str, samples: int) -> Candidates:
    problem, shape = analytical.problem, analytical.footprints(name)
    task, alignment = problem.graph.by_name[name], problem.chip.first_core.alignment
    counts = {target.cores, *(1 << power for power in range(target.cores.bit_length()))}
    counts.update(count for count in _ODD_COUNTS if count < target.cores and any(static_use(problem, task, {})))
    runs = [RunShape(samples, 1, count) for count in sorted(counts)]
    tables = [analytical.table(name, run) for run in runs]
    figures = Estimates(*np.hstack([analytical.estimates(name, run, target, resident=True, kept=True) for run in runs]))
    parts = np.concatenate([table.parts for table in tables])
    extents = np.ceil(np.array([samples, *shape.extents[1:]]) / parts)
    extents[:, 0] *= problem.batch // samples  # each sample has state of its own
    state = (len(task.updates) * shape.sum_ratio + (name in problem.graph.later_readers)) * shape.outputs(extents)
    resident = figures.resident_bytes + state + alignment * shape.is_weight.sum() / 2
    static = static_use(problem, task, dict(zip(shape.loops, extents.T, strict=True)))
    return Candidates(
        [(table, row) for table in tables for row in range(len(table.parts))],
        parts.prod(axis=1),
        figures.cycles,
        total_cost(figures, target.objective, problem.chip.dram_bandwidth_of(target.cores)),
        np.array(np.broadcast_arrays(resident, *static)),
        figures.kept_bytes + alignment,
    )
