"""Cuts a run of tasks into segments, and chooses how each one steps, by dynamic programming over a survey."""

from typing import NamedTuple

import numpy as np

from mapper.planning.analytical import AnalyticalModel, Option, PlanTarget
from mapper.planning.configs import ConfigCosts, last_readers, working_bytes
from simulator.jit import Floats, Ints
from simulator.schedule.bands import follows_rows
from simulator.schedule.problem import Problem

_LONGEST_SEGMENT = 256
_SEGMENT_PRICE = 1e-5  # of two equal plans, the one with fewer segments wins
_UNEVENNESS = 1.15  # the fullest core's share of a tensor, over the mean


class Segment(NamedTuple):
    tasks: tuple[str, ...]
    samples: int
    bands: int = 1
    stages: int = 1  # of a pipeline
    spilled: bool = False  # its tasks stand alone and pass everything through DRAM
    memory_penalty: int | None = None  # a place in RENTS; None for the cheapest that fits
    options: tuple[Option, ...] | None = None  # for each task, if they are settled


class Plan(NamedTuple):
    segments: list[Segment]
    kept_cuts: list[bool]  # for each segment, whether what crosses its end stays on the cores


def crossing_bytes(problem: Problem, tasks: tuple[str, ...]) -> Floats:
    """For the cut before each task, and the one after the last: the bytes of the whole batch that cross it."""
    sizes, change = [problem.batch * problem.sample_bytes(task) for task in tasks], np.zeros(len(tasks) + 2)
    change[1:-1] = sizes
    np.subtract.at(change, last_readers(problem.graph, tasks) + 1, sizes)
    return change.cumsum()[:-1]


def plan_segments(analytical: AnalyticalModel, target: PlanTarget, survey: ConfigCosts) -> Plan:
    return SegmentDP(analytical, target, survey).solve()


class SegmentDP:
    """Arrays are [style, task], or by cut: cut i lies before task i."""

    def __init__(self, analytical: AnalyticalModel, target: PlanTarget, survey: ConfigCosts) -> None:
        problem, configs = analytical.problem, survey.configs
        self.analytical, self.target, self.chip, self.survey = analytical, target, problem.chip, survey
        self.tasks, self.figures = survey.tasks, survey.figures
        self.last_reader = last_readers(problem.graph, self.tasks)
        self.working = working_bytes(self.figures, self.last_reader)
        self.spilled = np.array([config.spilled for config in configs])[:, None]
        self.bands = np.array([config.bands for config in configs])[:, None]
        self.runs = np.array([problem.batch // config.samples for config in configs])[:, None] * self.bands
        self.halos = np.array([analytical.footprints(task).halo_share for task in self.tasks])
        self.needs_from, self.needed_until = self._band_limits()
        crossing = crossing_bytes(problem, self.tasks)
        shares = np.where(self.runs > 1, crossing * _UNEVENNESS / target.cores, 0)
        self.kept_cut_bytes = np.where(self.spilled, np.inf, shares)
        self.load_price, self.store_price = self._spill_prices(crossing[:-1]), self._spill_prices(crossing[1:])

    def solve(self) -> Plan:
        count = len(self.tasks)
        best, came = np.full((2, count + 1), np.inf), np.zeros((2, count + 1, 3), np.int64)
        best[0, 0] = 0
        for start in range(count):
            ends = slice(start + 1, min(start + _LONGEST_SEGMENT, count) + 1)
            price, room = self._segments_from(start, ends.stop - 1)
            for kept_in in np.flatnonzero(np.isfinite(best[:, start])).tolist():
                entered = price if kept_in else price + self.load_price[:, start, None]
                left = room - self.kept_cut_bytes[:, start, None] if kept_in else room
                for kept_out in (0, 1):
                    if kept_out:
                        total = np.where(left >= self.kept_cut_bytes[:, ends], entered, np.inf)
                    else:
                        total = np.where(left >= 0, entered + self.store_price[:, start : ends.stop - 1], np.inf)
                    configs = total.argmin(axis=0)
                    total = total[configs, np.arange(len(configs))] + best[kept_in, start] + _SEGMENT_PRICE
                    better = np.flatnonzero(total < best[kept_out, ends])
                    best[kept_out, ends][better] = total[better]
                    came[kept_out, ends][better] = np.column_stack(np.broadcast_arrays(start, kept_in, configs[better]))
        plan, end, kept = Plan([], []), count, 0
        while end:
            start, kept_in, chosen = came[kept, end].tolist()
            (samples, bands, memory_penalty, spilled), options = self.survey.configs[chosen], self.survey.options
            decided = options and tuple(options[chosen][start:end])
            plan.segments.append(
                Segment(self.tasks[start:end], samples, bands, 1, spilled, memory_penalty, decided or None)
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
        price = self.target.objective.cycle * cycles + figures.price[:, span].cumsum(axis=1) * (1 + recomputed / 2)
        used = np.maximum.accumulate(self.working[:, span], axis=1) * (1 + recomputed)
        room = np.where(self.spilled, 0, self.target.capacity - used - figures.resident_bytes[:, span].cumsum(axis=1))
        if self.bands.max() > 1:
            inner_needed = np.maximum.accumulate(np.concatenate([[0], self.needed_until[start : stop - 1]]))
            possible = (inner_needed <= np.arange(start, stop)) & (np.maximum.accumulate(self.needs_from[span]) < start)
            room[(self.bands > 1) & ~possible] = -1
        return price, room

    def _spill_prices(self, size: Floats) -> Floats:
        """[style, task]: the price for a task to move so many more bytes through DRAM, which its compute may hide."""
        objective, chip, network, figures = self.target.objective, self.chip, self.analytical.network, self.figures
        energy = chip.dram.energy + network.port_hops * network.hop_energy + chip.energy.sram_write
        cycles = size / chip.dram.bandwidth
        if chip.core.overlap:
            cycles = np.maximum(cycles + figures.dram_bytes / chip.dram.bandwidth - figures.cycles, 0.1 * cycles)
        price = size * (objective.picojoule * energy + objective.hop * network.port_hops) + objective.cycle * cycles
        return np.where(self.spilled, 0, price)

    def _band_limits(self) -> tuple[Ints, Ints]:
        """For each task, the last one whose rows it needs all of, and the last that needs its own output."""
        graph, place = self.analytical.problem.graph, {task: number for number, task in enumerate(self.tasks)}
        needs_from = np.full(len(self.tasks), -1)
        for number, task in enumerate(self.tasks):
            for _, source in graph.by_name[task].reads:
                if source.tensor in place and not follows_rows(graph, source):
                    needs_from[number] = max(needs_from[number], place[source.tensor])
        return needs_from, np.where([task in graph.results for task in self.tasks], len(self.tasks), self.last_reader)
