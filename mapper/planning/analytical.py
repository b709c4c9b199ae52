"""Holds the formulas for one problem, and remembers their answers."""

from collections.abc import Hashable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from simulator.cost.cache import Cache
from simulator.cost.model import CostModel
from simulator.cost.nest import Nest
from simulator.estimate.footprints import Footprints
from simulator.estimate.rates import NetworkAverages, ObjectiveWeights, row_rates
from simulator.estimate.splits import Estimates, RunShape, Split, SplitTable, total_cost
from simulator.estimate.tilings import Tiles, UntiledPiece, rank_tilings
from simulator.jit import Floats

MEMORY_PENALTIES = (0.002, 0.008, 0.025, 0.07, 0.2, 2.0)
"""Prices for a core full of resident weights. A dearer rent buys splits that copy weights less, then streaming."""

_CACHE_BYTES = 128 * 2**20
_MOST_RANKED = 24


class PlanTarget(NamedTuple):
    """What a plan is made for."""

    objective: ObjectiveWeights
    capacity: int  # the bytes of each core that it may fill
    cores: int


class Option(NamedTuple):
    split: Split
    resident: bool


class Ranking(NamedTuple):
    """A task's best options at each rent, cheapest first."""

    options: tuple[tuple[Option, ...], ...]
    best: Floats  # [rent, field of Estimates]
    splits: list[Split]  # those of all rents, each rent's best first


class AnalyticalModel:
    def __init__(self, model: CostModel) -> None:
        self.model, self.problem = model, model.problem
        self.network = NetworkAverages.of(self.problem.chip)
        self.rates = lru_cache(maxsize=64)(partial(row_rates, self.problem.chip))
        self._shapes: dict[Nest, Footprints] = {}
        self._tables: Cache[Hashable, SplitTable] = Cache(_CACHE_BYTES)
        self._rankings: Cache[Hashable, Ranking] = Cache(_CACHE_BYTES)
        self._tilings: Cache[Hashable, list[Tiles]] = Cache(_CACHE_BYTES // 8)

    def footprints(self, task: str) -> Footprints:
        nest = self.model.nests[task]
        if nest not in self._shapes:
            self._shapes[nest] = Footprints(self.problem, nest)
        return self._shapes[nest]

    def table(self, task: str, run: RunShape) -> SplitTable:
        shape = self.footprints(task)
        if (table := self._tables.get((shape.nest, run))) is None:
            table = SplitTable(self.problem, self.network, shape, run)
            self._tables.put((shape.nest, run), table, 64 * len(table.parts) * (1 + len(shape.depends)))
        return table

    def ranking(self, task: str, run: RunShape, target: PlanTarget, *, kept: bool = True) -> Ranking:
        shape, result = self.footprints(task), task in self.problem.graph.results
        key = shape.nest, run, target.objective, target.capacity, kept, result
        if (ranking := self._rankings.get(key)) is None:
            ranking = self._rankings.put(key, self._rank(shape, self.table(task, run), target, kept, result), 8192)
        return ranking

    def tilings(self, task: str, piece: UntiledPiece, room: float) -> list[Tiles]:
        # Rooms are rounded down to a few bits, so that near misses hit the cache.
        room = max(int(room), 1)
        room &= -1 << max(room.bit_length() - 4, 0)
        key = self.model.nests[task], piece, room
        if (found := self._tilings.get(key)) is None:
            found = self._tilings.put(key, rank_tilings(self.problem.chip, self.footprints(task), piece, room), 2048)
        return found

    def _rank(self, shape: Footprints, table: SplitTable, target: PlanTarget, kept: bool, result: bool) -> Ranking:
        chip = self.problem.chip
        homes = [False] * chip.has_dram + [True] * bool((shape.is_weight.any() and kept) or not chip.has_dram)
        each = [
            table.estimate(target.objective, target.capacity, resident=home, kept=kept, result=result) for home in homes
        ]
        figures = np.concatenate([np.array(estimates) for estimates in each], axis=1)
        estimates, count = Estimates(*figures), len(table.parts)
        too_large = np.maximum((estimates.resident_bytes + estimates.kept_bytes) / target.capacity - 0.85, 0) * 10
        options, best, splits = [], [], dict[int, Split]()
        for memory_penalty in MEMORY_PENALTIES:
            objective = (
                total_cost(estimates, target.objective, chip.dram.bandwidth, memory_penalty / target.capacity)
                + too_large
            )
            order = np.argsort(objective, kind="stable")[:_MOST_RANKED].tolist()
            splits.update((place % count, table.split(place % count)) for place in order if place % count not in splits)
            options.append(tuple(Option(splits[place % count], homes[place // count]) for place in order))
            best.append(figures[:, order[0]])
        mixed = dict.fromkeys(option.split for rank in zip(*options, strict=True) for option in rank)
        return Ranking(tuple(options), np.array(best), list(mixed))
