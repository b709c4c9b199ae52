"""The core model: the load that a box of a task's loops puts on each resource of the core that computes it.

The evaluator, the lower bounds and the fast estimate all take a core's cycles and energy from here.
"""

from typing import NamedTuple

import numpy as np

from simulator.jit import Floats, Ints, Records, helper, kernel, record_type

# The resources of a core. simulator/cost/resources.py gives each one a name, a rate and an energy.
ARRAY_CYCLES, LANE_CYCLES, MACS, VECTOR_OPS, SRAM_READS, SRAM_WRITES, NEURON_UPDATES, SPIKES = range(8)
CORE_RESOURCES = 8

SENDS_SUMS = -1
"""In place of a count of senders: the piece sends its partial sums to another, and finishes no output."""


class CoreParameters(NamedTuple):
    cycles_per_unit: Floats  # by resource of the core
    picojoules_per_unit: Floats
    lanes: int
    accumulator_bits: int
    alignment: int
    overlap: bool


class OperandInfo(NamedTuple):
    loops: int  # a bit for each loop that it depends on
    bits: int
    late: bool  # only the epilogue reads it


class Arithmetic(NamedTuple):
    """What a task computes."""

    number: int  # the same only for tasks that compute the same
    points_before: Ints  # [loop, position], if a position can stand for several points; -1 for other loops
    operands: Records  # of OperandInfo
    output_loops: int  # a bit for each
    output_bits: int
    macs_per_point: int
    ops_per_point: int
    ops_per_output: int
    activity: float  # the share of its products that spikes set off
    active_fraction: float  # the share that takes time and reads operands; below 1 on an event-driven core only
    neurons_per_output: int
    spikes_per_output: float
    state_bytes_read: float  # for each output
    state_bytes_written: float


OPERAND = record_type(OperandInfo)


@helper
def depends_on_position(task: Arithmetic, loop: int) -> bool:
    return len(task.points_before) > 0 and bool(task.points_before[loop, 0] == 0)


@helper
def _passes(task: Arithmetic, box: Ints, loop: int, tiles: int, unrolled: int) -> int:
    """The sum over a loop's tiles of ceil(points / unrolled)."""
    start = box[loop, 0]
    extent = box[loop, 1] - start
    if depends_on_position(task, loop):
        passes = 0
        for tile in range(tiles):
            first, stop = start + extent * tile // tiles, start + extent * (tile + 1) // tiles
            passes += (task.points_before[loop, stop] - task.points_before[loop, first] + unrolled - 1) // unrolled
        return passes
    if unrolled == 1:
        return int(extent)
    size, longer = divmod(extent, tiles)
    return int(longer * ((size + unrolled) // unrolled) + (tiles - longer) * ((size + unrolled - 1) // unrolled))


@helper
def _operand_reads(task: Arithmetic, points: Ints, passes: Ints, owns: bool) -> float:
    """The bytes that are read from SRAM. One read serves all the array's cells along a loop that it ignores."""
    total = 0.0
    for operand in task.operands:
        reads = operand.bits / 8
        for loop in range(len(points)):
            if operand.loops >> loop & 1:
                reads *= points[loop]
            elif not operand.late:
                reads *= passes[loop]
        total += reads * (owns if operand.late else task.active_fraction)
    return total


@helper
def box_loads(
    core: CoreParameters, task: Arithmetic, box: Ints, unrolling: Ints, senders: int, scratch: Ints, loads: Floats
) -> float:
    """Fills `loads` for a box that adds the partial sums of `senders` others. Returns the outputs that it finishes.

    `unrolling` has each loop's factor, and then the array cycles of one pass, or 0 for the lanes.
    `scratch` is [3, loop], and its first row has the number of tiles along each loop.
    """
    tiles, points, passes = scratch[0], scratch[1], scratch[2]
    all_points = all_passes = outputs = reduction_tiles = 1.0
    for loop in range(len(box)):
        points[loop] = _passes(task, box, loop, 1, 1)
        passes[loop] = points[loop] if unrolling[loop] == 1 else _passes(task, box, loop, tiles[loop], unrolling[loop])
        all_points *= points[loop]
        all_passes *= passes[loop]
        if task.output_loops >> loop & 1:
            outputs *= box[loop, 1] - box[loop, 0]
        else:
            reduction_tiles *= tiles[loop]
    pass_cycles = unrolling[len(box)]
    owns = senders != SENDS_SUMS
    finished = outputs * owns
    sum_bytes = outputs * core.accumulator_bits / 8
    macs = all_points * task.macs_per_point
    ops = all_points * task.ops_per_point + finished * (task.ops_per_output + senders)
    loads[ARRAY_CYCLES] = all_passes * task.macs_per_point * pass_cycles * task.active_fraction
    loads[LANE_CYCLES] = (ops + macs * task.active_fraction * (pass_cycles == 0)) / core.lanes
    loads[MACS] = macs * task.activity
    loads[VECTOR_OPS] = ops
    loads[SRAM_READS] = _operand_reads(task, points, passes, owns) + sum_bytes * (reduction_tiles - 1 + senders * owns)
    loads[SRAM_WRITES] = sum_bytes * (reduction_tiles - owns) + finished * task.output_bits / 8
    loads[NEURON_UPDATES] = finished * task.neurons_per_output
    loads[SPIKES] = finished * task.spikes_per_output
    return finished


@helper
def core_cycles(core: CoreParameters, loads: Floats, first: int) -> float:
    """The core's loads begin at `first`. Its resources work at the same time if it overlaps, and otherwise in turn."""
    cycles = 0.0
    for resource in range(CORE_RESOURCES):
        own = loads[first + resource] * core.cycles_per_unit[resource]
        cycles = max(cycles, own) if core.overlap else cycles + own
    return cycles


@helper
def core_energy(core: CoreParameters, loads: Floats) -> float:
    energy = 0.0
    for resource in range(CORE_RESOURCES):
        energy += loads[resource] * core.picojoules_per_unit[resource]
    return energy


@kernel
def cost_boxes(core: CoreParameters, task: Arithmetic, boxes: Ints, senders: Ints, unrollings: Ints) -> Floats:
    """[(cycles, picojoules), box, unrolling], for boxes that are not tiled."""
    costs = np.empty((2, len(boxes), len(unrollings)))
    scratch = np.ones((3, boxes.shape[1]), np.int64)
    loads = np.zeros(CORE_RESOURCES)
    for box in range(len(boxes)):
        for choice in range(len(unrollings)):
            box_loads(core, task, boxes[box], unrollings[choice], senders[box], scratch, loads)
            costs[0, box, choice] = core_cycles(core, loads, 0)
            costs[1, box, choice] = core_energy(core, loads)
    return costs
