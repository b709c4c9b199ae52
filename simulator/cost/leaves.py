"""Costs leaves. A cost is cached on all that it depends on, and on no name."""

import threading
from collections.abc import Hashable
from collections.abc import Mapping as Table
from typing import NamedTuple

import numpy as np

from simulator.chip import Network
from simulator.cost.cache import Cache
from simulator.cost.capacities import SRAM, Allocation, CapacityTable, static_allocations
from simulator.cost.kernels.arrays import (
    COMPUTING,
    FETCHES,
    NO_BUFFER,
    OUTPUTS,
    PRELOADS,
    TRAFFIC_TOTALS,
    Sums,
    TrafficTotals,
)
from simulator.cost.kernels.leaf import Repeats, summarise_leaf
from simulator.cost.kernels.lifetimes import LIFETIMES, Lifetime
from simulator.cost.kernels.sparse import add_to, to_sparse
from simulator.cost.kernels.traffic import Destination, kept_traffic, memory_traffic, transfers_per_run
from simulator.cost.kernels.work import leaf_work, new_shape_cache
from simulator.cost.leaf_cost import Breakdown, LeafCost
from simulator.cost.loop_nest import LoopNest, Tiles, Unroll
from simulator.cost.partition import Partition, Split
from simulator.cost.resources import ResourceTable
from simulator.graph import Graph, Task
from simulator.jit import Floats, Ints, Records
from simulator.schedule.addresses import Use
from simulator.schedule.iterations import IterationSlice
from simulator.schedule.nodes import Leaf, Weights
from simulator.schedule.problem import Problem

CACHE_BYTES = 96 * 2**20
"""For each of the three caches."""

Producers = tuple[Partition | None, ...]
"""For each of a task's reads, the partition whose cores keep the tensor; None if it comes from DRAM."""

_ENTRY_BYTES = 1024  # the Python objects of one entry
_WEIGHT_LIFETIMES = {Weights.STREAM: Lifetime.TASK, Weights.HOLD: Lifetime.SEGMENT, Weights.PIN: Lifetime.ALWAYS}


class _Decisions(NamedTuple):
    """All that a leaf's cost depends on."""

    partition: Partition
    tiles: Tiles
    unroll: Unroll
    weights: Weights
    keeps: bool
    spills: bool
    producers: Producers


class _OwnCost(NamedTuple):
    """A leaf's work and its traffic with DRAM, which stay the same when only a producer moves."""

    sums: Records  # a sparse copy of the values of its `Sums`
    repeats: Repeats
    unroll: Unroll
    lifetimes: Ints  # of its buffers


class LeafCoster:
    def __init__(self, problem: Problem, network: Network) -> None:
        self.problem = problem
        self.resources = ResourceTable(problem.chip, network)
        self.capacities = CapacityTable(problem, self.resources.cores)
        self._chip, self._core = self.resources.arrays, self.resources.core
        self._timesteps = problem.graph.timesteps
        self._sources = {task.name: _sources(problem.graph, task) for task in problem.graph.tasks}
        self._partitions: Cache[Hashable, Partition] = Cache(CACHE_BYTES)
        self._own_costs: Cache[Hashable, _OwnCost] = Cache(CACHE_BYTES)
        self._costs: Cache[Hashable, LeafCost] = Cache(CACHE_BYTES)
        self._lock = threading.Lock()  # for the next three, which the kernels write
        self._shapes = new_shape_cache()
        self._values, self._sums = self._new_sums(max(map(len, self._sources.values()), default=0) + 2)

    def partition(self, nest: LoopNest, iterations: IterationSlice, split: Split, cores: tuple[int, ...]) -> Partition:
        key = nest, iterations, split, cores
        if (partition := self._partitions.get(key)) is None:
            partition = Partition(nest, iterations, split, cores)
            self._partitions.put(key, partition, 2 * partition.nbytes + 3 * _ENTRY_BYTES)
        return partition

    def producers(self, task: str, leaves: Table[str, Leaf], partitions: Table[str, Partition]) -> Producers:
        # What was made in the last timestep stays on the cores that made it.
        sources = self._sources[task]
        return tuple(
            [partitions[name] if name and (carried or task in leaves[name].keep) else None for name, carried in sources]
        )

    def cost(self, leaf: Leaf, partition: Partition, producers: Producers) -> LeafCost:
        """The partition stands in for the leaf's own split and cores."""
        graph = self.problem.graph
        spills = len(leaf.keep) < len(graph.readers[leaf.name]) or leaf.name in graph.results
        key = partition, leaf.tiles, leaf.unroll, leaf.weights, bool(leaf.keep), spills, producers
        if (cost := self._costs.get(key)) is not None:
            return cost
        chosen = _Decisions(*key)
        with self._lock:
            own = self._fill_sums(chosen)
            figures, rows, busiest, largest = summarise_leaf(
                self._chip, self._core, self._sums, own.lifetimes, own.repeats
            )
        lifetime = _WEIGHT_LIFETIMES[leaf.weights]
        cost = LeafCost(
            partition, own.unroll, spills, lifetime, figures, chosen, self.resources, rows, busiest, largest
        )
        return self._costs.put(chosen, cost, rows.entries.nbytes + partition.nbytes + 2 * _ENTRY_BYTES)

    def breakdown(self, cost: LeafCost) -> Breakdown:
        """Few callers need it and it is large, so it is worked out again and not kept."""
        chosen = _Decisions(*cost.decisions)
        with self._lock:
            lifetimes = self._fill_sums(chosen).lifetimes
            loads, buffers = self._sums.loads.copy(), self._sums.buffers.copy()
        reads = [(Use.READ, position) for position in range(len(chosen.producers))]
        uses = [(Use.KEPT if chosen.keeps else Use.OUTPUT, None), *reads, (Use.SUMS, None)]
        allocations = [Allocation(SRAM, Lifetime(lifetimes[n]), buffers[n], *use) for n, use in enumerate(uses)]
        allocations += static_allocations(self.problem, chosen.partition, chosen.spills, self._chip.cores)
        in_runs = loads[COMPUTING] + loads[FETCHES] + loads[OUTPUTS]
        return Breakdown(loads[COMPUTING], in_runs, in_runs + loads[PRELOADS], allocations)

    def _fill_sums(self, chosen: _Decisions) -> _OwnCost:
        partition, nest, sums = chosen.partition, chosen.partition.nest, self._sums
        self._values.fill(0)
        key = *chosen[:-1], *map(bool, chosen.producers)
        if own := self._own_costs.get(key):
            add_to(self._values, own.sums)
        else:
            own = self._add_own_cost(chosen)
            self._own_costs.put(key, own, own.sums.nbytes + partition.nbytes + _ENTRY_BYTES)
        leaf = self._chip, self._core, partition.pieces, nest.tiling(chosen.tiles).array
        for position, producer in enumerate(chosen.producers):
            if producer:
                read, suppliers = nest.reads[position], partition.suppliers(producer)
                starts, times = partition.steps_against(producer)
                into = Destination(FETCHES, 1 + position, read.rate * self._timesteps)
                kept_traffic(
                    *leaf, read.resident, producer.shards, producer.cores, suppliers, starts, times, sums, into
                )
        return own

    def _add_own_cost(self, chosen: _Decisions) -> _OwnCost:
        partition, nest, sums = chosen.partition, chosen.partition.nest, self._sums
        tiling, steps = nest.tiling(chosen.tiles), partition.steps * self._timesteps
        leaf = self._chip, self._core, partition.pieces, tiling.array
        unrollings, inner, sum_buffer = (
            nest.unrolling_rows(chosen.unroll),
            partition.iterations.inner,
            1 + len(nest.reads),
        )
        choice = leaf_work(
            *leaf, nest.arithmetic, unrollings, steps, inner, chosen.keeps, self._shapes, sums, sum_buffer
        )
        if chosen.spills:
            memory_traffic(*leaf, nest.output, steps, sums, Destination(OUTPUTS, NO_BUFFER, nest.output_rate))
        # Partial sums have one slot and not two, so with overlap each of their tiles waits twice as long for a route.
        one_slot = self._core.overlap and tiling.levels and sums.buffers[sum_buffer].any()
        sums.traffic["transfers"][OUTPUTS] = transfers_per_run(nest.output, tiling.array) * (2 if one_slot else 1)
        lifetimes, weight_passes = [Lifetime.KEPT if chosen.keeps else Lifetime.TASK], 1
        for position, read in enumerate(nest.reads):
            lifetimes.append(_WEIGHT_LIFETIMES[chosen.weights] if read.is_weight else Lifetime.TASK)
            if lifetimes[-1] is not Lifetime.TASK:
                # A segment runs once in each timestep, and fetches its held weights each time.
                whole = self._chip, self._core, partition.hull, tiling.array[:0]
                memory_traffic(*whole, read.resident, self._timesteps, sums, Destination(PRELOADS, 1 + position, 1.0))
                weight_passes = max(weight_passes, tiling.passes(read.resident))
            elif not chosen.producers[position]:
                into = Destination(FETCHES, NO_BUFFER if read.in_place else 1 + position, read.rate)
                memory_traffic(*leaf, read.fetched, steps, sums, into)
        if chosen.weights is not Weights.STREAM:
            self._count_reuse(partition.runs, chosen.weights is Weights.HOLD or self.problem.fetches_pinned)
        for allocation in static_allocations(self.problem, partition, chosen.spills, self._chip.cores):
            sums.usage[allocation.lifetime, self.capacities.places[allocation.capacity]] += allocation.amounts
        repeats = Repeats(partition.runs * self._timesteps, tiling.tiles, nest.ordered_points, weight_passes)
        unroll = chosen.unroll or nest.unrolls[choice]
        return _OwnCost(to_sparse(self._values), repeats, unroll, np.array([*lifetimes, Lifetime.TASK], np.int64))

    def _count_reuse(self, runs: int, fetched: bool) -> None:
        """Every run uses the resident weights, and all but a run that fetches them finds them on its own core."""
        once = TrafficTotals(*self._sums.traffic[PRELOADS].item())
        reused = once._replace(
            operand_bytes=once.operand_bytes * runs, local_bytes=once.operand_bytes * (runs - fetched)
        )
        self._sums.traffic[PRELOADS] = reused
        if not fetched:
            self._sums.loads[PRELOADS] = 0

    def _new_sums(self, buffers: int) -> tuple[Floats, Sums]:
        """Also returns the one array that they are views of, by which they are cleared, saved and restored."""
        rows, cores = PRELOADS + 1, self.resources.cores
        shapes = [
            (rows, self.resources.size),
            (rows, len(TrafficTotals._fields)),
            (LIFETIMES, len(self.capacities.sizes)),
            (buffers, cores),
        ]
        ends = np.prod(shapes, axis=1).cumsum()
        values = np.zeros(ends[-1])
        loads, traffic, *rest = (
            part.reshape(shape) for part, shape in zip(np.split(values, ends[:-1]), shapes, strict=True)
        )
        return values, Sums(loads, traffic.view(TRAFFIC_TOTALS).ravel(), *rest)


def _sources(graph: Graph, task: Task) -> list[tuple[str | None, bool]]:
    """For each read, the task that makes the tensor, if one does, and whether it did so in the last timestep."""
    tensors = [source.tensor for _, source in task.reads]
    return [(name if name in graph.by_name else graph.carriers.get(name), name in graph.carriers) for name in tensors]
