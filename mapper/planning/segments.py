"""Cuts a run of tasks into segments, and chooses how each one steps, by dynamic programming over estimates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mapper.planning.advisor import RENTS, Advisor, Aim
from mapper.planning.splits import Estimates, Run
from simulator.graph import ROWS, Graph, LoopKind
from simulator.jit import Floats, Ints
from simulator.schedule.bands import follows_rows

_LONGEST_SEGMENT = 256
_MOST_STEP_SIZES = 8
_SEGMENT_PRICE = 1e-5  # of two equal plans, the one with fewer segments wins
_SPILL_EXPOSED = 0.7  # of the time to move a tensor through DRAM at a cut, which no compute hides
_UNEVENNESS = 1.15  # the fullest core's share of a tensor, over the mean


class Segment(NamedTuple):
    tasks: tuple[str, ...]
    samples: int
    bands: int = 1
    stages: int = 1  # of a pipeline
    spilled: bool = False  # its tasks stand alone and pass everything through DRAM
    rent: int | None = None  # a place in RENTS; None for the cheapest that fits


class Style(NamedTuple):
    samples: int
    bands: int
    rent: int
    spilled: bool


class Plan(NamedTuple):
    segments: list[Segment]
    kept_cuts: list[bool]  # for each segment, whether what crosses its end stays on the cores


def step_sizes(batch: int) -> list[int]:
    """Divisors of the batch, spread evenly."""
    divisors = [size for size in range(1, batch + 1) if batch % size == 0]
    places = np.linspace(0, len(divisors) - 1, min(len(divisors), _MOST_STEP_SIZES)).round().astype(int)
    return [divisors[place] for place in places]


def has_rows(graph: Graph, task: str, bands: int) -> bool:
    kinds = graph.by_name[task].kinds
    free = kinds.get(ROWS) is LoopKind.PARALLEL and LoopKind.ORDERED not in kinds.values()
    return free and graph.by_name[task].loops[ROWS] >= bands


def working_bytes(figures: Estimates, last_reader: Ints) -> Floats:
    """[style, task]: the kept tensors that are live, and the scratch, while each task runs."""
    change = np.zeros((len(figures.kept_bytes), len(last_reader) + 1))
    change[:, :-1] = figures.kept_bytes
    np.subtract.at(change.T, np.minimum(last_reader, len(last_reader) - 1) + 1, figures.kept_bytes.T)
    live: Floats = change.cumsum(axis=1)[:, :-1]
    return live + figures.scratch_bytes


def last_readers(graph: Graph, tasks: Sequence[str]) -> Ints:
    """The place of each task's last reader; one past the end for a reader that is not among `tasks`."""
    place = {task: number for number, task in enumerate(tasks)}
    return np.array([max(place.get(r, len(tasks)) for r in (task, *graph.readers[task])) for task in tasks], np.int64)


def plan_segments(advisor: Advisor, aim: Aim, tasks: Sequence[str], *, grouped: bool = True) -> Plan:
    """Without `grouped`, tasks run one after another on the whole batch."""
    return _Programme(advisor, aim, tuple(tasks), grouped).solve()


class _Programme:
    """Arrays are [style, task], or by cut: cut i lies before task i."""

    def __init__(self, advisor: Advisor, aim: Aim, tasks: tuple[str, ...], grouped: bool) -> None:
        problem = advisor.problem
        self.advisor, self.aim, self.tasks, self.chip = advisor, aim, tasks, problem.chip
        self.last_reader = last_readers(problem.graph, tasks)
        self.styles: list[Style] = []
        columns = [self._add_styles(problem.batch, 1, spilled=True)]
        if grouped:
            columns += [self._add_styles(samples, 1) for samples in step_sizes(problem.batch)]
            columns += [self._add_styles(1, bands) for bands in self._band_counts(columns[1])]
        else:
            columns.append(self._add_styles(problem.batch, 1, rents=[len(RENTS) - 1]))
        self.figures = Estimates(*np.concatenate(columns).transpose(2, 0, 1))
        self.working = working_bytes(self.figures, self.last_reader)
        self.spilled = np.array([style.spilled for style in self.styles])[:, None]
        self.bands = np.array([style.bands for style in self.styles])[:, None]
        self.runs = np.array([problem.batch // style.samples for style in self.styles])[:, None] * self.bands
        self.halos = np.array([advisor.shape(task).halo_share for task in tasks])
        self.crossing = self._crossing_bytes()
        self.needs_from, self.needed_until = self._band_limits()

    def solve(self) -> Plan:
        count = len(self.tasks)
        best, came = np.full((2, count + 1), np.inf), np.zeros((2, count + 1, 3), np.int64)
        best[0, 0] = 0
        for start in range(count):
            ends = slice(start + 1, min(start + _LONGEST_SEGMENT, count) + 1)
            price, room = self._segments_from(start, ends.stop - 1)
            for kept_in in np.flatnonzero(np.isfinite(best[:, start])).tolist():
                in_price, in_bytes = self._cut(slice(start, start + 1), kept_in)
                for kept_out in (0, 1):
                    out_price, out_bytes = self._cut(ends, kept_out)
                    total = np.where(in_bytes + out_bytes <= room, price + in_price + out_price, np.inf)
                    styles = total.argmin(axis=0)
                    total = total[styles, np.arange(len(styles))] + best[kept_in, start] + _SEGMENT_PRICE
                    better = np.flatnonzero(total < best[kept_out, ends])
                    best[kept_out, ends][better] = total[better]
                    came[kept_out, ends][better] = np.column_stack(np.broadcast_arrays(start, kept_in, styles[better]))
        plan, end, kept = Plan([], []), count, 0
        while end:
            start, kept_in, chosen = came[kept, end].tolist()
            style = self.styles[chosen]
            plan.segments.append(
                Segment(self.tasks[start:end], style.samples, style.bands, 1, style.spilled, style.rent)
            )
            plan.kept_cuts.append(bool(kept))
            end, kept = start, kept_in
        return Plan(plan.segments[::-1], plan.kept_cuts[::-1])

    def _segments_from(self, start: int, stop: int) -> tuple[Floats, Floats]:
        """For each style and each end: the price, and the bytes that are left on the fullest core."""
        figures, bandwidth, span = self.figures, self.chip.dram.bandwidth, slice(start, stop)
        recomputed = (self.bands - 1) * (self.halos[span].cumsum() - self.halos[start])
        cycles = figures.cycles[:, span].cumsum(axis=1) * (1 + recomputed / 2)
        preload = figures.preload_bytes[:, span].cumsum(axis=1) / bandwidth
        if self.chip.core.overlap:
            dram = figures.dram_bytes[:, span].cumsum(axis=1) / bandwidth
            stall = np.maximum.accumulate(np.maximum(preload + (dram - cycles) / self.runs, 0), axis=1)
            cycles = np.maximum(cycles + stall, preload + dram)
        else:
            cycles += preload
        price = self.aim.prices.cycle * cycles + figures.price[:, span].cumsum(axis=1) * (1 + recomputed / 2)
        used = np.maximum.accumulate(self.working[:, span], axis=1) * (1 + recomputed)
        room = np.where(self.spilled, 0, self.aim.capacity - used - figures.resident_bytes[:, span].cumsum(axis=1))
        if self.bands.max() > 1:
            inner_needed = np.maximum.accumulate(np.concatenate([[0], self.needed_until[start : stop - 1]]))
            possible = (inner_needed <= np.arange(start, stop)) & (np.maximum.accumulate(self.needs_from[span]) < start)
            room[(self.bands > 1) & ~possible] = -1
        return price, room

    def _cut(self, cuts: slice, kept: int) -> tuple[Floats, Floats]:
        """What a cut adds to the price and the memory of a segment on one side of it."""
        size, prices, chip, terrain = self.crossing[cuts], self.aim.prices, self.chip, self.advisor.terrain
        if kept:
            share = np.where(self.runs > 1, size * _UNEVENNESS / self.aim.cores, 0)
            return np.zeros(1), np.where(self.spilled, np.inf, share)
        energy = chip.dram.energy + terrain.port_hops * terrain.hop_energy + chip.energy.sram_write
        per_byte = prices.picojoule * energy + prices.hop * terrain.port_hops
        per_byte += prices.cycle * _SPILL_EXPOSED / chip.dram.bandwidth
        return np.where(self.spilled, 0, size * per_byte), np.zeros(1)

    def _add_styles(
        self, samples: int, bands: int, *, spilled: bool = False, rents: Sequence[int] = range(len(RENTS))
    ) -> Floats:
        """[rent, task, field]. A task that cannot run in these bands gets figures that nothing can afford."""
        rents = [0] if spilled else rents
        self.styles += [Style(samples, bands, rent, spilled) for rent in rents]
        graph, run = self.advisor.problem.graph, Run(samples, bands, self.aim.cores)
        unaffordable = np.zeros((len(RENTS), len(Estimates._fields)))
        unaffordable[:, Estimates._fields.index("resident_bytes")] = 2 * self.aim.capacity
        figures = [
            self.advisor.ranking(task, run, self.aim, kept=not spilled).best
            if bands == 1 or has_rows(graph, task, bands)
            else unaffordable
            for task in self.tasks
        ]
        return np.array(figures).transpose(1, 0, 2)[list(rents)]

    def _band_counts(self, single_samples: Floats) -> list[int]:
        """Bands are worth trying only where one sample's tensors crowd the cores."""
        figures = Estimates(*single_samples[-1:].transpose(2, 0, 1))
        crowding = float(working_bytes(figures, self.last_reader).max()) / self.aim.capacity
        return sorted({max(round(crowding * factor), 2) for factor in (0.4, 0.8, 1.4, 2, 3)}) if crowding > 0.7 else []

    def _crossing_bytes(self) -> Floats:
        problem, count = self.advisor.problem, len(self.tasks)
        sizes, change = [problem.batch * problem.sample_bytes(task) for task in self.tasks], np.zeros(count + 2)
        change[1 : count + 1] = sizes
        np.subtract.at(change, self.last_reader + 1, sizes)
        return change.cumsum()[:-1]

    def _band_limits(self) -> tuple[Ints, Ints]:
        """For each task, the last one whose rows it needs all of, and the last that needs its own output."""
        graph, place = self.advisor.problem.graph, {task: number for number, task in enumerate(self.tasks)}
        needs_from = np.full(len(self.tasks), -1)
        for number, task in enumerate(self.tasks):
            for _, source in graph.by_name[task].reads:
                if source.tensor in place and not follows_rows(graph, source):
                    needs_from[number] = max(needs_from[number], place[source.tensor])
        return needs_from, np.where([task in graph.results for task in self.tasks], len(self.tasks), self.last_reader)
