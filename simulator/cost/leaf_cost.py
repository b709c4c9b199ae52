"""The cost of one leaf, summed from its work and its traffic."""

from itertools import takewhile
from math import prod
from typing import NamedTuple

import numpy as np

from simulator.cost.capacities import DRAM, SRAM, Allocation, CapacityTable, static_allocations
from simulator.cost.kernels import leaf as sums
from simulator.cost.kernels.arrays import Access, Traffic
from simulator.cost.kernels.lifetimes import Lifetime
from simulator.cost.kernels.sparse import ENTRY, add_to, largest_amounts
from simulator.cost.kernels.work import Work
from simulator.cost.loop_nest import Tiling
from simulator.cost.partition import Partition
from simulator.cost.resources import Busiest, ResourceTable
from simulator.jit import Floats, Records
from simulator.lazy import lazy
from simulator.schedule.addresses import Use
from simulator.schedule.nodes import Leaf, Weights
from simulator.schedule.problem import Problem

Producers = tuple[Partition | None, ...]
"""For each of a task's reads, the partition whose cores keep the tensor; None if it comes from DRAM."""

_WEIGHT_LIFETIMES = {Weights.STREAM: Lifetime.TASK, Weights.HOLD: Lifetime.SEGMENT, Weights.PIN: Lifetime.ALWAYS}


class Tables(NamedTuple):
    problem: Problem
    resources: ResourceTable
    capacities: CapacityTable


class LeafCost:
    """Layers that are alike and are mapped alike share one. `work` and `rows` are for simulator.cost alone."""

    def __init__(
        self,
        tables: Tables,
        leaf: Leaf,
        partition: Partition,
        producers: Producers,
        work: Work,
        reads: list[Traffic],
        store: Traffic | None,
    ) -> None:
        self.partition = partition
        self.unroll = leaf.unroll or partition.nest.unrolls[work.unrolling]
        self.spills = store is not None
        self.weight_lifetime = _WEIGHT_LIFETIMES[leaf.weights]
        self.work = work
        self._tables = tables
        self._keeps = bool(leaf.keep)
        self._reads = reads
        self._store = store
        self._producers = producers
        self._tiling = partition.nest.tiling(leaf.tiles)
        usage = tables.capacities.usage(self.allocations())
        chip, core = tables.resources.arrays, tables.resources.core
        self.figures, self.rows = sums.summarise_leaf(chip, core, *self._sum_loads(), usage)

    def allocations(self) -> list[Allocation]:
        """All that it takes from the chip's capacities."""
        nest, work = self.partition.nest, self.work
        if self._keeps:
            found = [Allocation(SRAM, Lifetime.KEPT, work.output_run, Use.KEPT)]
        else:
            found = [Allocation(SRAM, Lifetime.TASK, work.output_tiles, Use.OUTPUT)]
        for position, read in enumerate(nest.reads):
            lifetime = self.weight_lifetime if read.is_weight else Lifetime.TASK
            found.append(Allocation(SRAM, lifetime, self._reads[position].buffers, Use.READ, position))
        found.append(Allocation(SRAM, Lifetime.TASK, work.partial_sums.buffers, Use.SUMS))
        if nest.has_static_resources:
            found += static_allocations(self._tables.problem, self.partition)
        if self.spills and DRAM in self._tables.capacities.places:
            found.append(Allocation(DRAM, Lifetime.SPILLED, np.array([(0, nest.output_bytes)], ENTRY)))
        return found

    def loads(self, *, preloads: bool = True) -> Floats:
        """By place in the table of resources."""
        loads, _, _ = self._sum_loads()
        return np.asarray(loads[sums.FETCHES] + loads[sums.OUTPUTS] + loads[sums.PRELOADS] * preloads)

    @lazy
    def busiest(self) -> dict[str, Busiest]:
        """For each resource that takes time, the instance that would take longest over the leaf's runs if alone."""
        table = self._tables.resources
        found = table.busiest(self.loads(preloads=False))
        link = found[table.link.name]
        cycles = max([link.cycles] + [traffic.link_cycles for traffic in self._reads])
        return found | {table.link.name: Busiest(cycles, link.instance)}

    def busy_cycles(self) -> Floats:
        """By core."""
        busy = np.zeros(self._tables.resources.cores)
        add_to(busy, 0, self.rows.entries[slice(*self.rows.starts[0, sums.BUSY_ROW : sums.BUSY_ROW + 2])])
        return busy

    def usage(self, capacity: str = SRAM) -> Floats:
        """[lifetime, core]: what it takes of a capacity. Of a kept output, that is one run."""
        table = self._tables.capacities
        return table.usage(self.allocations())[:, table.places[capacity]]

    @lazy
    def most_bytes(self) -> list[float]:
        """By lifetime: the most SRAM that it takes on one core."""
        return list(largest_amounts(self.rows, self._tables.resources.cores).tolist()[sums.FIRST_LIFETIME_ROW :])

    @property
    def resident_bytes(self) -> float:
        """The most bytes on one core that stay for as long as its weights do, if those are held or pinned."""
        return 0.0 if self.weight_lifetime is Lifetime.TASK else self.most_bytes[self.weight_lifetime]

    @lazy
    def read_bytes(self) -> list[float]:
        """For each of its task's reads, the largest buffer on one core."""
        return [float(traffic.buffers["amount"].max(initial=0)) for traffic in self._reads]

    def _sum_loads(self) -> tuple[Floats, Records, sums.Repeats]:
        nest, work, table, tiling = self.partition.nest, self.work, self._tables.resources, self._tiling
        loads, delays = np.zeros((sums.LOAD_ROWS, table.size)), np.zeros(sums.LOAD_ROWS, sums.DELAYS)
        most_fetches = weight_passes = 1
        for read, producer, traffic in zip(nest.reads, self._producers, self._reads, strict=True):
            if read.is_weight and self.weight_lifetime is not Lifetime.TASK:
                sums.add_traffic(loads, delays, sums.PRELOADS, traffic, 0.0)
                weight_passes = max(weight_passes, _passes(read.resident, tiling))
            else:
                fetches = _transfers_per_run(read.resident if producer else read.fetched, tiling)
                sums.add_traffic(loads, delays, sums.FETCHES, traffic, 1 / fetches)
                most_fetches = max(most_fetches, fetches)
        add_to(loads[sums.OUTPUTS], 0, work.core_loads)
        sums.add_traffic(loads, delays, sums.OUTPUTS, work.partial_sums, 0.0)
        if self._store:
            sums.add_traffic(loads, delays, sums.OUTPUTS, self._store, 0.0)
        runs = self.partition.runs * self._tables.problem.graph.timesteps
        # Partial sums have one slot and not two, so with overlap each of their tiles waits twice as long for a route.
        one_slot = table.core.overlap and tiling.levels and len(work.partial_sums.buffers)
        stores = _transfers_per_run(nest.output, tiling) * (2 if one_slot else 1)
        repeats = sums.Repeats(
            tiling.tiles, runs * nest.ordered_points, runs * most_fetches, runs * stores, weight_passes
        )
        return loads, delays, repeats


def _transfers_per_run(access: Access, tiling: Tiling) -> int:
    """Those of the largest piece: one for each tile, down to the last tile loop that the tensor depends on."""
    tiles = transfers = 1
    for loop, count in tiling.levels:
        tiles *= count if access.tiled_by >> loop & 1 else 1
        transfers = tiles if access.loops >> loop & 1 else transfers
    return transfers


def _passes(access: Access, tiling: Tiling) -> int:
    """How often a run goes through all of a tensor: the tiles of the loops outside the first that it depends on."""
    if access.owners_only or not tiling.levels:
        return 1
    return prod(count for _, count in takewhile(lambda level: not access.loops >> level[0] & 1, tiling.levels))
