"""Costs leaves. Their work and each of their transfers is cached on all that it depends on, and on no name."""

import threading
from collections.abc import Hashable
from collections.abc import Mapping as Table

from simulator.chip import Network
from simulator.cost.cache import Cache
from simulator.cost.capacities import CapacityTable
from simulator.cost.kernels.arrays import Traffic
from simulator.cost.kernels.traffic import kept_traffic, memory_traffic
from simulator.cost.kernels.work import Work, leaf_work, new_shape_cache
from simulator.cost.leaf_cost import LeafCost, Producers, Tables
from simulator.cost.loop_nest import LoopNest, Tiles
from simulator.cost.partition import Partition, Split
from simulator.cost.resources import ResourceTable
from simulator.schedule.iterations import IterationSlice
from simulator.schedule.nodes import Leaf, Weights
from simulator.schedule.problem import Problem

CACHE_BYTES = 72 * 2**20
"""For each of the four caches."""

_ENTRY_BYTES = 1024  # the Python objects of one entry


class LeafCoster:
    def __init__(self, problem: Problem, network: Network) -> None:
        self.problem = problem
        self.resources = ResourceTable(problem.chip, network)
        self.capacities = CapacityTable(problem, self.resources.cores)
        self._tables = Tables(problem, self.resources, self.capacities)
        self._chip, self._core = self.resources.arrays, self.resources.core
        self._timesteps = problem.graph.timesteps
        self._sources = {task.name: [source.tensor for _, source in task.reads] for task in problem.graph.tasks}
        self._shapes, self._shapes_lock = new_shape_cache(), threading.Lock()
        self._partitions: Cache[Hashable, Partition] = Cache(CACHE_BYTES)
        self._works: Cache[Hashable, Work] = Cache(CACHE_BYTES)
        self._traffic: Cache[Hashable, Traffic] = Cache(CACHE_BYTES)
        self._costs: Cache[Hashable, LeafCost] = Cache(CACHE_BYTES)

    def partition(self, nest: LoopNest, iterations: IterationSlice, split: Split, cores: tuple[int, ...]) -> Partition:
        key = nest, iterations, split, cores
        if (partition := self._partitions.get(key)) is None:
            partition = Partition(nest, iterations, split, cores)
            self._partitions.put(key, partition, 2 * partition.nbytes + 3 * _ENTRY_BYTES)
        return partition

    def producers(self, task: str, leaves: Table[str, Leaf], partitions: Table[str, Partition]) -> Producers:
        carriers = self.problem.graph.carriers
        found: list[Partition | None] = []
        for tensor in self._sources[task]:
            if tensor in carriers:  # the last timestep's output, which stays on the cores that made it
                found.append(partitions[carriers[tensor]])
            else:
                found.append(partitions[tensor] if tensor in leaves and task in leaves[tensor].keep else None)
        return tuple(found)

    def cost(self, leaf: Leaf, partition: Partition, producers: Producers) -> LeafCost:
        """The partition stands in for the leaf's own split and cores."""
        graph = self.problem.graph
        spills = len(leaf.keep) < len(graph.readers[leaf.name]) or leaf.name in graph.results
        key = partition, leaf.tiles, leaf.unroll, leaf.weights, bool(leaf.keep), spills, producers
        if (cost := self._costs.get(key)) is None:
            reads = [
                self._preload(partition, position, leaf.weights)
                if read.is_weight and leaf.weights is not Weights.STREAM
                else self._transfer(partition, leaf.tiles, position, producers[position])
                for position, read in enumerate(partition.nest.reads)
            ]
            store = self._transfer(partition, leaf.tiles, None, None) if spills else None
            cost = LeafCost(self._tables, leaf, partition, producers, self._work(partition, leaf), reads, store)
            # An entry also keeps its partition, work and traffic alive, which are about as large as its rows.
            self._costs.put(key, cost, 3 * cost.rows.entries.nbytes + partition.nbytes + 2 * _ENTRY_BYTES)
        return cost

    def _work(self, partition: Partition, leaf: Leaf) -> Work:
        key = partition, leaf.tiles, leaf.unroll
        if (work := self._works.get(key)) is None:
            nest, steps, inner = partition.nest, partition.steps * self._timesteps, partition.iterations.inner
            task = nest.arithmetic, partition.pieces, nest.tiling(leaf.tiles).array, nest.unrolling_rows(leaf.unroll)
            with self._shapes_lock:
                work = leaf_work(self._chip, self._core, *task, steps, inner, self._shapes)
            size = 2 * work.core_loads.nbytes + work.partial_sums.loads.nbytes
            self._works.put(key, work, size + partition.nbytes + _ENTRY_BYTES)
        return work

    def _transfer(
        self, partition: Partition, tiles: Tiles, position: int | None, producer: Partition | None
    ) -> Traffic:
        """The traffic of the read at `position`, or of the output if that is None."""
        key = partition, tiles, position, producer
        if (traffic := self._traffic.get(key)) is not None:
            return traffic
        nest, steps = partition.nest, partition.steps * self._timesteps
        leaf = self._chip, self._core, partition.pieces, nest.tiling(tiles).array
        if position is None:
            traffic = memory_traffic(*leaf, nest.output, steps, True)
        elif producer is None:
            traffic = memory_traffic(*leaf, nest.reads[position].fetched, steps, False)
            if nest.reads[position].in_place:
                traffic = traffic._replace(buffers=traffic.buffers[:0])
        else:
            first_samples, times = partition.steps_against(producer)
            source = producer.shards, partition.suppliers(producer)
            traffic = kept_traffic(
                *leaf, nest.reads[position].resident, *source, first_samples, times * self._timesteps
            )
        rate = nest.output_rate if position is None else nest.reads[position].rate
        return self._remember(key, partition, traffic if rate >= 1 else _at_firing_rate(traffic, rate))

    def _preload(self, partition: Partition, position: int, weights: Weights) -> Traffic:
        """The traffic of held or pinned weights. A segment runs once in each timestep, and fetches them each time."""
        fetched = weights is Weights.HOLD or self.problem.fetches_pinned
        key = partition, position, fetched
        if (traffic := self._traffic.get(key)) is not None:
            return traffic
        access, untiled = partition.nest.reads[position].resident, partition.nest.tiling(()).array[:0]
        traffic = memory_traffic(self._chip, self._core, partition.hull, untiled, access, self._timesteps, False)
        # Every run uses the weights, and all but a run that fetches them finds them on its own core.
        traffic = Traffic(
            loads=traffic.loads if fetched else traffic.loads[:0],
            buffers=traffic.buffers,
            route_cycles=traffic.route_cycles * fetched,
            link_cycles=0.0,
            operand_bytes=traffic.operand_bytes * partition.runs,
            local_bytes=traffic.operand_bytes * (partition.runs - fetched),
        )
        return self._remember(key, partition, traffic)

    def _remember(self, key: Hashable, partition: Partition, traffic: Traffic) -> Traffic:
        size = traffic.loads.nbytes + traffic.buffers.nbytes + partition.nbytes
        return self._traffic.put(key, traffic, size + _ENTRY_BYTES)


def _at_firing_rate(traffic: Traffic, rate: float) -> Traffic:
    """Only the spikes travel. A route is as long for few as for many, and a buffer must have room for all."""
    traffic.loads["amount"] *= rate
    return traffic._replace(
        link_cycles=traffic.link_cycles * rate,
        operand_bytes=traffic.operand_bytes * rate,
        local_bytes=traffic.local_bytes * rate,
    )
