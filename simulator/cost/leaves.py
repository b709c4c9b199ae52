"""Costs leaves. A cost is cached on all that it depends on, and on no name."""

import threading
from collections.abc import Hashable
from collections.abc import Mapping as Table

import numpy as np

from simulator.chip import Network
from simulator.cost.cache import Cache
from simulator.cost.capacities import SRAM, Allocation, CapacityTable, static_allocations
from simulator.cost.kernels import arrays
from simulator.cost.kernels.arrays import FETCHES, FIRST_READ_BUFFER, NO_BUFFER, OUTPUTS, PRELOADS, Destination, Sums
from simulator.cost.kernels.leaf import FETCH_ROW, READ_BUFFER_ROW, RUN_ROW, Repeats, summarise_leaf
from simulator.cost.kernels.lifetimes import LIFETIMES, Lifetime
from simulator.cost.kernels.sparse import add_to, to_sparse
from simulator.cost.kernels.traffic import kept_traffic, memory_traffic, transfers_per_run
from simulator.cost.kernels.work import LeafWork, leaf_work, new_shape_cache
from simulator.cost.leaf_cost import Breakdown, Decisions, LeafCost, OwnCost, Producers
from simulator.cost.loop_nest import LoopNest
from simulator.cost.partition import Partition, Split
from simulator.cost.resources import ResourceTable
from simulator.graph import Graph, Task
from simulator.jit import Floats
from simulator.schedule.addresses import Use
from simulator.schedule.iterations import IterationSlice
from simulator.schedule.nodes import Leaf, Weights
from simulator.schedule.problem import Problem

CACHE_BYTES = 96 * 2**20
"""For each of the three caches."""

_ENTRY_BYTES = 1024  # the Python objects of one entry


class LeafCoster:
    def __init__(self, problem: Problem, network: Network) -> None:
        self.problem = problem
        self.resources = ResourceTable(problem.chip, network)
        self.capacities = CapacityTable(problem, self.resources.cores)
        self._chip = self.resources.arrays
        self._timesteps = problem.graph.timesteps
        self._sources = {task.name: _sources(problem.graph, task) for task in problem.graph.tasks}
        self._partitions: Cache[Hashable, Partition] = Cache(CACHE_BYTES)
        self._own_costs: Cache[Hashable, OwnCost] = Cache(CACHE_BYTES)
        self._costs: Cache[Hashable, LeafCost] = Cache(CACHE_BYTES)
        self._lock = threading.Lock()  # for the next three, which the kernels write
        self._shapes = new_shape_cache()
        self._values, self._sums = self._new_sums(FIRST_READ_BUFFER + max(map(len, self._sources.values()), default=0))

    def partition(self, nest: LoopNest, iterations: IterationSlice, split: Split, cores: tuple[int, ...]) -> Partition:
        key = nest, iterations, split, cores
        if (partition := self._partitions.get(key)) is None:
            partition = Partition(nest, iterations, split, cores)
            self._partitions.put(key, partition, 2 * partition.nbytes + 3 * _ENTRY_BYTES)
        return partition

    def producers(self, task: str, leaves: Table[str, Leaf], partitions: Table[str, Partition]) -> Producers:
        sources = self._sources[task]
        return tuple([partitions[t] if t and (carried or task in leaves[t].keep) else None for t, carried in sources])

    def cost(self, leaf: Leaf, partition: Partition, producers: Producers) -> LeafCost:
        """The partition stands in for the leaf's own split and cores."""
        graph = self.problem.graph
        spills = len(leaf.keep) < len(graph.readers[leaf.name]) or leaf.name in graph.results
        key = partition, leaf.tiles, leaf.unroll, leaf.weights, bool(leaf.keep), spills, producers
        if (cost := self._costs.get(key)) is not None:
            return cost
        chosen = Decisions(*key)
        with self._lock:
            own = self._fill_sums(chosen)
            figures, rows, busiest, largest = summarise_leaf(self._chip, self._sums, own.lifetimes, own.repeats)
        cost = LeafCost(chosen, figures, self.resources, own, rows, busiest, largest)
        size = rows.entries.nbytes + own.sums.nbytes // 2 + partition.nbytes + 2 * _ENTRY_BYTES
        return self._costs.put(chosen, cost, size)

    def breakdown(self, cost: LeafCost) -> Breakdown:
        """Few callers need it and it is large, so it is expanded on demand."""
        chosen, lifetimes, size, cores = cost.decisions, cost._own.lifetimes, self.resources.size, self.resources.cores
        with self._lock:
            self._values.fill(0)
            add_to(self._values, cost._own.sums)
            computing, _, _, outputs, preloads = self._sums.loads.copy()
            buffers = list(self._sums.buffers[:FIRST_READ_BUFFER].copy())
        buffers += list(cost._dense(READ_BUFFER_ROW, len(chosen.producers) * cores).reshape(-1, cores))
        reads = [(Use.READ, position) for position in range(len(chosen.producers))]
        uses = [(Use.KEPT if chosen.keeps else Use.OUTPUT, None), (Use.SUMS, None), *reads]
        allocations = [Allocation(SRAM, Lifetime(lifetimes[n]), buffers[n], *use) for n, use in enumerate(uses)]
        allocations.append(allocations.pop(arrays.SUM_BUFFER))  # the address planner is given them in this order
        allocations += static_allocations(self.problem, chosen.partition, chosen.spills, cores)
        outputs[self._chip.first_link :] = 0  # the row of its runs has those
        in_runs = computing + outputs + cost._dense(FETCH_ROW, size) + cost._dense(RUN_ROW, size)
        return Breakdown(computing, in_runs, in_runs + preloads, allocations)

    def _fill_sums(self, chosen: Decisions) -> OwnCost:
        partition, nest = chosen.partition, chosen.partition.nest
        self._values.fill(0)
        key = *chosen[:-1], *map(bool, chosen.producers)
        if own := self._own_costs.get(key):
            add_to(self._values, own.sums)
        else:
            own = self._add_own_cost(chosen)
            self._own_costs.put(key, own, own.sums.nbytes + partition.nbytes + _ENTRY_BYTES)
        tiles = nest.tiling(chosen.tiles).array
        for position, producer in enumerate(chosen.producers):
            if producer:
                read = nest.reads[position]
                moves = read.rate * self._timesteps
                into = Destination(self._sums, FETCHES, FIRST_READ_BUFFER + position, moves, moves)
                kept_traffic(self._chip, partition.pieces, tiles, read.resident, partition.source(producer), into)
        return own

    def _add_own_cost(self, chosen: Decisions) -> OwnCost:
        partition, nest, sums = chosen.partition, chosen.partition.nest, self._sums
        tiling = nest.tiling(chosen.tiles)
        steps, runs = partition.steps * self._timesteps, partition.runs * self._timesteps
        leaf = self._chip, partition.pieces, tiling.array
        unrollings = nest.unrolling_rows(chosen.unroll)
        work = LeafWork(nest.arithmetic, unrollings, steps, partition.iterations.inner, chosen.keeps)
        best = nest.unrolls[leaf_work(*leaf, work, self._shapes, sums)]
        if chosen.spills:
            memory_traffic(*leaf, nest.output, steps, Destination(sums, OUTPUTS, NO_BUFFER, nest.output_rate, 0.0))
        # Partial sums have one slot and not two, so with overlap each of their tiles waits twice as long for a route.
        one_slot = self._chip.core.overlap and tiling.levels and sums.buffers[arrays.SUM_BUFFER].any()
        sums.traffic["transfers"][OUTPUTS] = transfers_per_run(nest.output, tiling.array) * (2 if one_slot else 1)
        lifetimes = [Lifetime.KEPT if chosen.keeps else Lifetime.TASK, Lifetime.TASK]
        weight_passes = 1
        for buffer, (read, producer) in enumerate(zip(nest.reads, chosen.producers, strict=True), FIRST_READ_BUFFER):
            lifetimes.append(chosen.weight_lifetime if read.is_weight else Lifetime.TASK)
            if lifetimes[-1] is not Lifetime.TASK:
                # A segment runs once in each timestep, and fetches its held weights each time.
                moves = self._timesteps * (chosen.weights is Weights.HOLD or self.problem.fetches_pinned)
                into = Destination(sums, PRELOADS, buffer, float(moves), float(runs))
                memory_traffic(self._chip, partition.hull, tiling.array[:0], read.resident, 1, into)
                weight_passes = max(weight_passes, tiling.passes(read.resident))
            elif not producer:
                into = Destination(sums, FETCHES, NO_BUFFER if read.in_place else buffer, read.rate, read.rate)
                memory_traffic(*leaf, read.fetched, steps, into)
        for allocation in static_allocations(self.problem, partition, chosen.spills, self._chip.cores):
            sums.usage[allocation.lifetime, self.capacities.places[allocation.capacity]] += allocation.amounts
        repeats = Repeats(runs, tiling.tiles, nest.ordered_points, weight_passes)
        return OwnCost(to_sparse(self._values), repeats, chosen.unroll or best, np.array(lifetimes, np.int64))

    def _new_sums(self, buffers: int) -> tuple[Floats, Sums]:
        """Also returns the one array that they are views of, by which they are cleared, saved and restored."""
        fields = [
            ("loads", float, (PRELOADS + 1, self.resources.size)),
            ("traffic", arrays.TRAFFIC_TOTALS, (PRELOADS + 1,)),
            ("usage", float, (LIFETIMES, len(self.capacities.sizes))),
            ("buffers", float, (buffers, self.resources.cores)),
        ]
        record = np.zeros(1, fields)
        return record.view(float), Sums(*(record[name][0] for name in Sums._fields))


def _sources(graph: Graph, task: Task) -> list[tuple[str | None, bool]]:
    """For each read, the task that makes the tensor, if one does, and whether it is carried from the last timestep.

    A carried tensor always stays on the cores that made it.
    """
    tensors = [source.tensor for _, source in task.reads]
    return [(name if name in graph.by_name else graph.carriers.get(name), name in graph.carriers) for name in tensors]
