"""Ranks the splits and tilings of one problem's tasks by their estimated costs, and caches the rankings."""

from collections.abc import Hashable
from functools import cache
from typing import NamedTuple

import numpy as np

from simulator.cost import CostModel, LoopNest
from simulator.cost.cache import Cache
from simulator.estimate.footprints import Footprints
from simulator.estimate.rates import NetworkAverages, ObjectiveWeights
from simulator.estimate.splits import USABLE_SHARE, Estimates, RunShape, Split, SplitTable, outermost, total_cost
from simulator.estimate.tilings import Tiles, UntiledPiece, rank_tilings
from simulator.jit import Floats

MEMORY_PENALTIES = (0.002, 0.008, 0.025, 0.07, 0.2, 2.0)
"""Costs of a core full of resident weights. A higher one favours splits that replicate fewer weights. The highest
streams them from DRAM. A *penalty level* is an index into these."""

_CACHE_BYTES = 128 * 2**20
_MOST_RANKED = 24
_OVERSIZE_PENALTY = 10  # for each core's worth of weights and output beyond the usable share of SRAM


class PlanTarget(NamedTuple):
    """What a plan is made for."""

    objective: ObjectiveWeights
    capacity: int  # the bytes of each core that it may fill
    cores: int
    margin: float = 0.0  # the bytes that it must leave free on each core, which binds on the smaller kinds
    shared_fill: float = 0.97  # the share of each shared buffer that it may fill

    def with_cycle_cost(self, cost: float) -> "PlanTarget":
        return self._replace(objective=self.objective._replace(cycle=cost))


class Option(NamedTuple):
    split: Split
    resident: bool  # the weights are held or pinned, not streamed


class Ranking(NamedTuple):
    options: list[tuple[Option, ...]]  # for each penalty level, cheapest first
    best: Floats  # [penalty level, field of Estimates], of the cheapest option
    splits: list[Split]  # those of all levels, interleaved
    across_chips: list[tuple[Option, ...]]  # for each level: the best that give each chip a part of one loop


class AnalyticalModel:
    def __init__(self, model: CostModel) -> None:
        self.model, self.problem = model, model.problem
        self.chip = self.problem.chip
        self.network = NetworkAverages.of(self.problem.chip)
        self._footprints: dict[LoopNest, Footprints] = {}
        self._tables: Cache[Hashable, SplitTable] = Cache(_CACHE_BYTES)
        self._rankings: Cache[Hashable, Ranking] = Cache(_CACHE_BYTES)
        self._tilings: Cache[Hashable, list[Tiles]] = Cache(_CACHE_BYTES // 8)

    def footprints(self, task: str) -> Footprints:
        nest = self.model.nests[task]
        if nest not in self._footprints:
            self._footprints[nest] = Footprints(self.problem, nest)
        return self._footprints[nest]

    def table(self, task: str, run: RunShape) -> SplitTable:
        shape = self.footprints(task)
        if (table := self._tables.get((shape.nest, run))) is None:
            table = SplitTable(self.problem, self.network, shape, run)
            self._tables.put((shape.nest, run), table, 64 * len(table.parts) * (1 + len(shape.depends)))
        return table

    def ranking(self, task: str, run: RunShape, target: PlanTarget, *, kept: bool = True) -> Ranking:
        key = self.model.nests[task], run, target.objective, target.capacity, kept, task in self.problem.graph.results
        return self._rankings.get(key) or self._rankings.put(key, self._rank(task, run, target, kept), 8192)

    def tilings(self, task: str, piece: UntiledPiece, room: float) -> list[Tiles]:
        # Rooms are rounded down to a few bits, so that near misses hit the cache.
        room = max(int(room), 1)
        room &= -1 << max(room.bit_length() - 4, 0)
        key = self.model.nests[task], piece, room
        return self._tilings.get(key) or self._tilings.put(
            key, rank_tilings(self.problem.chip, self.footprints(task), piece, room), 2048
        )

    def estimates(self, task: str, run: RunShape, target: PlanTarget, resident: bool, kept: bool) -> Floats:
        """[field of Estimates, split]."""
        result = task in self.problem.graph.results
        table = self.table(task, run)
        return np.array(table.estimate(target.objective, target.capacity, resident=resident, kept=kept, result=result))

    def _rank(self, task: str, run: RunShape, target: PlanTarget, kept: bool) -> Ranking:
        chip, table = self.problem.chip, self.table(task, run)
        may_hold = kept and self.footprints(task).is_weight.any()
        residences = [True] if not chip.has_dram else [False, True] if may_hold else [False]
        figures = np.hstack([self.estimates(task, run, target, resident, kept) for resident in residences])
        estimates = Estimates(*figures)
        unpenalised = total_cost(estimates, target.objective, chip.dram_bandwidth_of(run.cores))
        oversize = np.maximum((estimates.resident_bytes + estimates.kept_bytes) / target.capacity - USABLE_SHARE, 0)
        count = len(table.parts)
        split = cache(table.split)
        options, best, across_chips = [], [], []
        chips = run.cores * len(chip.drams) // len(chip.live_cores)
        by_loop = {loop: np.flatnonzero(np.tile(rows, len(residences))) for loop, rows in table.cutting(chips).items()}
        for penalty in MEMORY_PENALTIES:
            costs = unpenalised + penalty / target.capacity * estimates.resident_bytes + oversize * _OVERSIZE_PENALTY
            order = np.argsort(costs, kind="stable")[:_MOST_RANKED].tolist()
            options.append(tuple(Option(split(place % count), residences[place // count]) for place in order))
            best.append(figures[:, order[0]])
            cheapest = {loop: int(places[costs[places].argmin()]) for loop, places in by_loop.items()}
            across_chips.append(
                tuple(
                    Option(outermost(split(at % count), loop), residences[at // count]) for loop, at in cheapest.items()
                )
            )
        ranked = [(own[0], *across, *own[1:]) for own, across in zip(options, across_chips, strict=True)]
        interleaved = dict.fromkeys(option.split for rank in zip(*ranked, strict=True) for option in rank)
        return Ranking(options, np.array(best), list(interleaved), across_chips)
