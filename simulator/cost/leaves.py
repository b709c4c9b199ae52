"""Costs leaves and edges, each cached on all that it depends on and on no name."""

from collections.abc import Hashable
from itertools import takewhile
from math import prod
from typing import NamedTuple

import numpy as np

from simulator.chip import Chip, Network
from simulator.cost.cache import Cache
from simulator.cost.claims import claims_of
from simulator.cost.grid import Grid, Split
from simulator.cost.kernels import arrays, rows
from simulator.cost.kernels.arrays import FLOW_FIGURES, Access, Fabric
from simulator.cost.kernels.rows import Counts, add_flow, leaf_row
from simulator.cost.kernels.traffic import dram_flow, kept_flow
from simulator.cost.kernels.work import leaf_work
from simulator.cost.nest import Nest, Unroll
from simulator.jit import Floats, Ints
from simulator.schedule.iterations import IterationSlice
from simulator.schedule.nodes import Leaf, Weights
from simulator.schedule.pieces import tile_counts
from simulator.schedule.problem import Problem

CACHE_BYTES = 96 * 2**20
"""For each of the three caches."""

_ENTRY_BYTES = 1024
_UNTILED = np.zeros((0, 2), np.int64)

Tiles = tuple[tuple[str, int], ...]


class LeafCost(NamedTuple):
    row: Floats
    work: Floats
    unroll: Unroll
    read_buffers: tuple[Floats, ...]  # for each of the task's reads, the bytes on each core
    claims: Floats | None  # see claims.py; None if it makes none


class LeafCosts:
    def __init__(self, problem: Problem, network: Network) -> None:
        self.fabric = _fabric(problem.chip, network)
        self._problem, self._fetches_pinned = problem, problem.fetches_pinned
        self._timesteps = problem.graph.timesteps
        self._buffers_at = FLOW_FIGURES + len(network.tail)
        self._no_flow = np.zeros(self._buffers_at + len(network.last_link))
        self._grids: Cache[Hashable, Grid] = Cache(CACHE_BYTES)
        self._flows: Cache[Hashable, Floats] = Cache(CACHE_BYTES)
        self._costs: Cache[Hashable, LeafCost] = Cache(CACHE_BYTES)

    def grid(self, nest: Nest, iterations: IterationSlice, split: Split, cores: tuple[int, ...]) -> Grid:
        key = nest, iterations, split, cores
        if (grid := self._grids.get(key)) is None:
            grid = Grid(nest, iterations, split, cores)
            self._grids.put(key, grid, 2 * grid.pieces.boxes.nbytes + 3 * _ENTRY_BYTES)
        return grid

    def cost(self, grid: Grid, leaf: Leaf, spills: bool, producers: tuple[Grid | None, ...]) -> LeafCost:
        """`producers` has, for each of the task's reads, the grid that keeps it, or None if none does."""
        key = grid, leaf.tiles, leaf.unroll, leaf.weights, bool(leaf.keep), spills, producers
        if (cost := self._costs.get(key)) is None:
            cost = self._compute(grid, leaf, spills, producers)
            # An entry keeps its grid and its flows alive too.
            held = grid.pieces.boxes.nbytes + len(producers) * self._no_flow.nbytes
            self._costs.put(key, cost, cost.row.nbytes + cost.work.nbytes + held + _ENTRY_BYTES)
        return cost

    def _compute(self, grid: Grid, leaf: Leaf, spills: bool, producers: tuple[Grid | None, ...]) -> LeafCost:
        nest, fabric = grid.nest, self.fabric
        counts = [(nest.loops[loop], count) for loop, count in tile_counts(nest.task, leaf)]
        tiles = np.array(counts, np.int64) if counts else _UNTILED
        steps = grid.steps * self._timesteps
        work, stores, choice = leaf_work(
            fabric, nest.arithmetic, grid.pieces, tiles, nest.unrollings(leaf.unroll), steps, grid.iterations.inner
        )
        claims, neuron_energy = None, 0.0
        if nest.cells or nest.task.updates or nest.is_carried or nest.task.fires:
            claims = claims_of(self._problem, grid, len(fabric.last_link))
            neuron_energy = self._add_state(grid, work)
        if spills:
            add_flow(stores, self._flow(grid, leaf.tiles, tiles, None, None))
        loads, preloads, buffers = self._no_flow.copy(), self._no_flow.copy(), []
        firsts, most_fetches, passes = self._no_flow, 1, 1
        for position, (read, producer) in enumerate(zip(nest.reads, producers, strict=True)):
            if read.is_weight and leaf.weights is not Weights.STREAM:
                add_flow(preloads, flow := self._resident_flow(grid, position, leaf.weights))
                passes = max(passes, _passes(read.resident, counts)) if counts else 1
            else:
                add_flow(loads, flow := self._flow(grid, leaf.tiles, tiles, position, producer))
                if counts:
                    fetches = _fetches(read.resident if producer else read.fetched, counts)
                    firsts, most_fetches = firsts + flow / fetches, max(most_fetches, fetches)
            buffers.append(flow[self._buffers_at :])
        runs = grid.iterations.runs * self._timesteps
        tile_count = turns = 1
        if counts:
            tile_count = prod(count for _, count in counts)
            # Partial sums have one slot, not two.
            turns = _fetches(nest.output, counts) * (2 if fabric.overlap and work[arrays.PARTIAL_SUMS].any() else 1)
        rounds = Counts(tile_count, runs * nest.ordered_points, runs * most_fetches, runs * turns)
        row = leaf_row(
            fabric, work, loads, stores, preloads, firsts, rounds, bool(leaf.keep), leaf.weights is Weights.PIN
        )
        row[rows.NEURON_ENERGY], row[rows.REUSING_CYCLES] = neuron_energy, row[rows.CYCLES] * (1 - 1 / passes)
        return LeafCost(row, work, leaf.unroll or nest.unrolls[choice], tuple(buffers), claims)

    def _add_state(self, grid: Grid, work: Floats) -> float:
        """Adds to `work` the SRAM accesses that keep state, and returns the energy of neurons and their firing."""
        nest, task, unit = grid.nest, grid.nest.task, self._problem.chip.energy
        boxes, facts = grid.pieces
        columns = [0, *(nest.loops[loop] for loop in task.output_loops)]
        outputs = np.diff(boxes[:, :, columns])[..., 0].prod(axis=2).sum(axis=0) * grid.steps * self._timesteps
        outputs *= facts[:, arrays.OWNER] == np.arange(len(facts))
        updates = np.bincount(facts[:, arrays.CORE], outputs, work.shape[1])
        state_bytes = len(task.updates) * self.fabric.accumulator_bits / 8
        work[arrays.READS] += updates * state_bytes
        work[arrays.WRITES] += updates * (state_bytes + nest.is_carried * nest.output.bits / 8)
        return float(updates.sum()) * (unit.neuron * task.neurons + unit.spike * task.fires * nest.output_rate)

    def _flow(self, grid: Grid, named: Tiles, tiles: Ints, position: int | None, producer: Grid | None) -> Floats:
        """The flow of the read at `position`, or of the output if that is None."""
        key = grid, named, position, producer
        if (flow := self._flows.get(key)) is not None:
            return flow
        steps = grid.steps * self._timesteps
        if position is None:
            flow = dram_flow(self.fabric, grid.pieces, tiles, grid.nest.output, steps, True)
        elif producer is None:
            read = grid.nest.reads[position]
            flow = dram_flow(self.fabric, grid.pieces, tiles, read.fetched, steps, False)
            if read.in_place:
                flow[self._buffers_at :] = 0
        else:
            access, suppliers = grid.nest.reads[position].resident, grid.suppliers(producer)
            first_samples, times = grid.steps_against(producer)
            holders, times = producer.holders, times * self._timesteps
            flow = kept_flow(self.fabric, grid.pieces, tiles, access, holders, suppliers, first_samples, times)
        if (rate := grid.nest.output_rate if position is None else grid.nest.reads[position].rate) < 1:
            # A route is as long for few spikes as for many, and a buffer must have room for all.
            route = flow[arrays.ROUTE_CYCLES]
            flow[: self._buffers_at] *= rate
            flow[arrays.ROUTE_CYCLES] = route
        return self._remember(key, grid, flow)

    def _resident_flow(self, grid: Grid, position: int, weights: Weights) -> Floats:
        fetched = weights is Weights.HOLD or self._fetches_pinned
        key = grid, position, fetched
        if (flow := self._flows.get(key)) is not None:
            return flow
        # A segment runs once in each timestep, and fetches its held weights each time.
        flow = dram_flow(self.fabric, grid.hull, _UNTILED, grid.nest.reads[position].resident, self._timesteps, False)
        # Every run uses the weights, and all but a run that fetches them finds them on its own core.
        per_run = flow[arrays.OPERAND_BYTES]
        if not fetched:
            flow[: self._buffers_at] = 0
        flow[arrays.OPERAND_BYTES] = per_run * grid.iterations.runs
        flow[arrays.LOCAL_BYTES] = per_run * (grid.iterations.runs - fetched)
        return self._remember(key, grid, flow)

    def _remember(self, key: Hashable, grid: Grid, flow: Floats) -> Floats:
        return self._flows.put(key, flow, flow.nbytes + grid.pieces.boxes.nbytes + _ENTRY_BYTES)


def _fetches(access: Access, counts: list[tuple[int, int]]) -> int:
    """How many transfers the largest piece makes in a run: one for each tile, down to the last loop that moves it."""
    tiles = fetches = 1
    for loop, count in counts:
        tiles *= count if access.tiled_by >> loop & 1 else 1
        fetches = tiles if access.loops >> loop & 1 else fetches
    return fetches


def _passes(access: Access, counts: list[tuple[int, int]]) -> int:
    """How many times a run goes through all of a tensor: the tiles of the loops outside the first that moves it."""
    outer = takewhile(lambda level: not access.loops >> level[0] & 1, counts)
    return 1 if access.owners_only else prod(count for _, count in outer)


def _fabric(chip: Chip, network: Network) -> Fabric:
    return Fabric(
        last_link=np.array(network.last_link, np.int32),
        links=np.stack([network.tail, network.multicast], axis=1).astype(np.int64),
        rates=np.array([1 / network.bandwidth, network.latency, network.hops, network.energy], np.float64),
        ports=np.array(network.ports, np.int64),
        dram_cycles_per_byte=1 / chip.dram.bandwidth,
        has_latency=bool(network.latency.any()),
        overlap=chip.core.overlap,
        alignment=chip.core.alignment,
        lanes=chip.core.vector_lanes,
        accumulator_bits=chip.precision.accumulator.bits,
    )
