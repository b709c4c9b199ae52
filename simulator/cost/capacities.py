"""The table of capacities: all that a mapping can run out of, and what tasks allocate from them."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from simulator.cost.kernels.lifetimes import Lifetime
from simulator.cost.partition import Partition
from simulator.graph import BATCH, Role, Task
from simulator.jit import Floats
from simulator.schedule.addresses import Use
from simulator.schedule.crossbars import Extents
from simulator.schedule.problem import Problem
from simulator.tensor import packed_bytes

SRAM, DRAM = "sram", "dram"


class Capacity(NamedTuple):
    name: str
    unit: str  # in messages
    size: int  # of each instance
    per_core: bool  # otherwise the chip has one
    overflow_weight: float  # the bytes that each unit beyond its size adds to `overflow_bytes`
    # Of a static resource, which a piece takes for the whole run: how much, for a task and the piece's extents.
    piece_use: Callable[[Task, Extents], Any] | None = None
    owners_only: bool = False  # only the pieces that finish outputs take any


class Allocation(NamedTuple):
    """Something that a leaf takes from a capacity."""

    capacity: str
    lifetime: Lifetime
    amounts: Floats  # by instance of the capacity
    use: Use | None = None  # of a buffer in SRAM, which gets an address
    read: int | None = None  # its place in `Task.reads`
    slots: int = 1  # the equal parts that it consists of


def capacities(problem: Problem) -> list[Capacity]:
    """Those that the chip has, SRAM first."""
    chip, core = problem.chip, problem.chip.core

    def neurons(task: Task, extents: Extents) -> Any:
        return task.neurons * prod(extents[loop] for loop in (BATCH, *task.output_loops))

    def arrays(task: Task, extents: Extents) -> Any:
        cells = problem.cells.get(task.name)
        return cells.arrays(core.crossbar, extents) if cells and core.crossbar else 0

    table = [Capacity(SRAM, "bytes", core.sram, True, 1.0)]
    if core.neurons:
        neuron_bytes = max(core.sram / core.neurons, 1.0)
        table.append(Capacity("neurons", "neurons", core.neurons, True, neuron_bytes, neurons, owners_only=True))
    if core.crossbar:
        array_bytes = chip.precision.weight.nbytes(core.crossbar.rows * core.crossbar.columns)
        table.append(Capacity("arrays", "crossbar arrays", core.crossbar.arrays, True, array_bytes, arrays))
    if chip.has_dram:
        table.append(Capacity(DRAM, "bytes", chip.dram.capacity, False, 0.0))
    return table


def static_resources(problem: Problem) -> list[Capacity]:
    return [capacity for capacity in capacities(problem) if capacity.piece_use]


def static_use(problem: Problem, task: Task, extents: Extents) -> list[Floats]:
    """What a piece takes of each static resource. Loops that are left out are whole, and `n` counts all its steps."""
    points = {BATCH: problem.batch, **task.loops, **extents}
    return [np.asarray(one.piece_use(task, points), float) for one in capacities(problem) if one.piece_use]


class CapacityTable:
    """A vector of usage has a place for each instance of each capacity in turn."""

    def __init__(self, problem: Problem, cores: int) -> None:
        self.by_name = {capacity.name: capacity for capacity in capacities(problem)}
        counts = [cores if capacity.per_core else 1 for capacity in self.by_name.values()]
        ends = np.cumsum(counts).tolist()
        self.places = {name: slice(end - n, end) for name, n, end in zip(self.by_name, counts, ends, strict=True)}
        self.sizes = np.repeat([float(capacity.size) for capacity in self.by_name.values()], counts)
        self.overflow_weights = np.repeat([float(c.overflow_weight) for c in self.by_name.values()], counts)
        # DRAM holds the weights and the inputs throughout, whatever the mapping.
        self.dram_tensors = {
            name: problem.sample_bytes(name) * (1 if info.role is Role.WEIGHT else problem.batch)
            for name, info in problem.graph.tensors.items()
            if info.role in (Role.WEIGHT, Role.INPUT)
        }
        self.always_used = np.zeros(len(self.sizes))
        if DRAM in self.places:
            self.always_used[self.places[DRAM]] = sum(self.dram_tensors.values())

    def on_cores(self, usage: Floats, cores: Floats) -> Floats:
        """The part of a vector of usage that is on the cores for which `cores` is 1."""
        kept = np.zeros_like(usage)
        for name, places in self.places.items():
            kept[places] = usage[places] * cores if self.by_name[name].per_core else 0
        return kept


def static_allocations(problem: Problem, partition: Partition, spills: bool, cores: int) -> list[Allocation]:
    """What a leaf takes beside its working buffers: DRAM for a spilled output, SRAM for state, and static resources."""
    nest, task, core = partition.nest, partition.nest.task, problem.chip.core
    spilled = Allocation(DRAM, Lifetime.SPILLED, np.array([nest.output_bytes]))
    found = [spilled] if spills and problem.chip.has_dram else []
    if not (nest.cells or task.updates or task.neurons or nest.is_carried):
        return found
    boxes, info = partition.hull
    extents = dict(zip(nest.loops, np.maximum(np.diff(boxes[0])[..., 0], 0).T, strict=True))
    working = np.all(list(extents.values()), axis=0)
    owning = working & (info["owner"] == np.arange(len(info)))
    outputs = owning * prod(extents[loop] for loop in task.output_loops)

    def allocation(capacity: str, by_piece: Floats, use: Use | None = None, slots: int = 1) -> Allocation:
        by_core = np.bincount(info["core"], by_piece * slots, cores).astype(float)
        return Allocation(capacity, Lifetime.ALWAYS, by_core, use, None, slots)

    # Every sample of the batch has state of its own, so a piece has a slot for each of its steps.
    state_bits = len(task.updates) * problem.chip.precision.accumulator.bits
    for use, bits in ((Use.STATE, state_bits), (Use.CARRIED, nest.output_bits * nest.is_carried)):
        sample_bytes = np.array([packed_bytes(count, bits) for count in outputs.tolist()])
        slot_bytes = np.ceil(extents[BATCH] * sample_bytes / core.alignment) * core.alignment
        found.append(allocation(SRAM, slot_bytes, use, partition.steps))
    uses = static_use(problem, task, extents | {BATCH: extents[BATCH] * partition.steps})
    for capacity, by_piece in zip(static_resources(problem), uses, strict=True):
        found.append(allocation(capacity.name, by_piece * (owning if capacity.owners_only else working)))
    return found
