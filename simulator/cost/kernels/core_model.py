"""The core model: the load that a box of a task's loops puts on each resource of the core that computes it.

The evaluator, the lower bounds and the fast estimate all take a core's cycles and energy from here.
"""

from typing import NamedTuple

import numpy as np

from simulator.cost.kernels import blocking
from simulator.cost.kernels.sparsity import NO_LOOP, Sparsity, computed_shares
from simulator.jit import Floats, Ints, Records, helper, inlined, kernel, record_type

# The resources of a core. simulator/cost/resources.py gives each one a name, a rate and an energy.
ARRAY_CYCLES, LANE_CYCLES, MACS, VECTOR_OPS, SRAM_READS, SRAM_WRITES, NEURON_UPDATES, SPIKES = range(8)
CELL_CYCLES, BUFFER_ENERGY, CORE_RESOURCES = range(8, 11)

SENDS_SUMS = -1
"""In place of a count of senders: the piece sends its partial sums to another, and finishes no output."""


class CoreParameters(NamedTuple):
    cycles_per_unit: Floats  # by resource of the core
    picojoules_per_unit: Floats
    lanes: int
    accumulator_bits: float
    alignment: int
    overlap: bool
    buffers: Records  # of blocking.InnerBuffer


class OperandInfo(NamedTuple):
    loops: int  # a bit for each loop that it depends on
    bits: float
    late: bool  # only the epilogue reads it
    side: int  # of a product: blocking.INPUT or blocking.WEIGHT


class Arithmetic(NamedTuple):
    """What a task computes."""

    number: int  # the same only for tasks that compute the same
    points_before: Ints  # [loop, position], if a position can stand for several points; -1 for other loops
    operands: Records  # of OperandInfo
    output_loops: int  # a bit for each
    output_bits: float
    macs_per_point: int
    array_rate: float  # MACs for each cell and cycle; 0 in a crossbar, which has no rate and no inner buffers
    ops_per_point: float
    ops_per_output: int
    activity: float  # the share of its products that spikes set off
    active_fraction: float  # the share that takes time and reads operands; below 1 on an event-driven core only
    neurons_per_output: int
    spikes_per_output: float
    state_bytes_read: float  # for each output
    state_bytes_written: float
    sparsity: Sparsity
    row_loop: int  # the last of the output, along which a reduction's state has `row_state` more elements
    row_state: int
    sums_per_output: float
    ops_per_sum: float  # of adding another piece's partial result, for each output


OPERAND = record_type(OperandInfo)


@helper
def depends_on_position(task: Arithmetic, loop: int) -> bool:
    is_masked = task.sparsity.key_loop != NO_LOOP and loop in (task.sparsity.row_loop, task.sparsity.key_loop)
    return is_masked or _has_density(task, loop)


@helper
def _has_density(task: Arithmetic, loop: int) -> bool:
    return len(task.points_before) > 0 and bool(task.points_before[loop, 0] == 0)


@helper
def _passes(task: Arithmetic, box: Ints, loop: int, tiles: int, unrolled: int) -> int:
    """The sum over a loop's tiles of ceil(points / unrolled)."""
    start = box[loop, 0]
    extent = box[loop, 1] - start
    if _has_density(task, loop):
        passes = 0
        for tile in range(tiles):
            first, stop = start + extent * tile // tiles, start + extent * (tile + 1) // tiles
            passes += (task.points_before[loop, stop] - task.points_before[loop, first] + unrolled - 1) // unrolled
        return passes
    if unrolled == 1:
        return int(extent)
    size, longer = divmod(extent, tiles)
    return int(longer * ((size + unrolled) // unrolled) + (tiles - longer) * ((size + unrolled - 1) // unrolled))


@inlined
def new_scratch(loops: int) -> Ints:
    """For `box_loads`, which reads the number of tiles along each loop from its first row."""
    return np.ones((7, max(loops, 3)), np.int64)


@helper
def _operand_reads(task: Arithmetic, loops: int, points: Ints, passes: Ints) -> blocking.Triple:
    """The bytes that the products read of inputs and of weights, and those that the epilogue reads.

    One read serves all the array's cells along a loop that the operand ignores.
    """
    inputs = weights = late = 0.0
    for operand in task.operands:
        reads = operand.bits / 8
        for loop in range(loops):
            if operand.loops >> loop & 1:
                reads *= points[loop]
            elif not operand.late:
                reads *= passes[loop]
        late += reads * operand.late
        inputs += reads * task.active_fraction * (not operand.late and operand.side == blocking.INPUT)
        weights += reads * task.active_fraction * (not operand.late and operand.side == blocking.WEIGHT)
    return inputs, weights, late


@helper
def _pass_points(unrolled: int, points: int, tiles: int) -> int:
    """Along one loop. A tile may be too short to fill the array."""
    return min(unrolled, -(-points // tiles))


@helper
def _through_buffers(
    core: CoreParameters, task: Arithmetic, unrolling: Ints, totals: blocking.Triple, scratch: Ints
) -> blocking.BufferTraffic:
    """`totals` has the bytes that the array reads of inputs and of weights, and those of all the sums."""
    tiles, points, passes, state = scratch[0], scratch[1], scratch[2], scratch[3:]
    input_loops = weight_loops = 0
    input_bytes = weight_bytes = 0.0
    for operand in task.operands:
        size = operand.bits / 8
        for loop in range(len(unrolling) - 1):
            size *= _pass_points(unrolling[loop], points[loop], tiles[loop]) if operand.loops >> loop & 1 else 1
        if not operand.late and operand.side == blocking.INPUT:
            input_loops, input_bytes = input_loops | operand.loops, input_bytes + size
        elif not operand.late:
            weight_loops, weight_bytes = weight_loops | operand.loops, weight_bytes + size
    sum_bytes = core.accumulator_bits / 8
    state[:2] = 1
    for loop in range(len(unrolling) - 1):
        dimension = blocking.K
        if task.output_loops >> loop & 1:
            sum_bytes *= _pass_points(unrolling[loop], points[loop], tiles[loop])
            if input_loops >> loop & 1 and weight_loops >> loop & 1:
                continue  # groups share nothing
            dimension = blocking.N if weight_loops >> loop & 1 else blocking.M
        state[0, dimension] *= max(passes[loop], 1)
        state[1, dimension] *= min(tiles[loop], max(passes[loop], 1))
    once = totals[0] / state[0, blocking.N], totals[1] / state[0, blocking.M], totals[2]
    return blocking.buffer_traffic(core.buffers, (input_bytes, weight_bytes, sum_bytes), once, state)


@helper
def box_loads(
    core: CoreParameters, task: Arithmetic, box: Ints, unrolling: Ints, senders: int, scratch: Ints, loads: Floats
) -> float:
    """Fills `loads` for a box that adds the partial sums of `senders` others. Returns the outputs that it finishes.

    `unrolling` has each loop's factor, and then the array cycles of one pass, or 0 for the lanes.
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
    shares = computed_shares(task.sparsity, box, tiles, unrolling, passes)
    all_points = all_points / shares.of_points * shares.points
    all_passes *= shares.passes
    reduction_tiles = max(reduction_tiles * shares.tiles, 1.0)
    if task.sparsity.expert_loop != NO_LOOP and task.output_loops >> task.sparsity.expert_loop & 1:
        outputs = outputs / shares.of_points * shares.points
    pass_cycles = unrolling[len(box)]
    owns = senders != SENDS_SUMS
    finished = outputs * owns
    sum_bytes = outputs * task.sums_per_output * core.accumulator_bits / 8
    macs = all_points * task.macs_per_point
    ops = all_points * task.ops_per_point + finished * (task.ops_per_output + senders * task.ops_per_sum)
    on_array = pass_cycles > 0 and task.array_rate > 0
    rate = task.array_rate if on_array else 1.0
    input_reads, weight_reads, late_reads = _operand_reads(task, len(box), points, passes)
    traffic = blocking.BufferTraffic(input_reads + weight_reads, reduction_tiles, 0.0)
    if on_array and len(core.buffers):
        traffic = _through_buffers(core, task, unrolling, (input_reads, weight_reads, sum_bytes), scratch)
    operand_reads = traffic.operand_reads * shares.passes
    loads[ARRAY_CYCLES] = all_passes * task.macs_per_point * pass_cycles * task.active_fraction / rate
    loads[LANE_CYCLES] = (ops + macs * task.active_fraction * (pass_cycles == 0)) / core.lanes
    loads[MACS] = macs * task.activity
    loads[CELL_CYCLES] = macs * task.activity / rate
    loads[VECTOR_OPS] = ops
    loads[SRAM_READS] = operand_reads + late_reads * owns + sum_bytes * (traffic.sum_visits - 1 + senders * owns)
    loads[SRAM_WRITES] = sum_bytes * (traffic.sum_visits - owns) + finished * task.output_bits / 8
    loads[BUFFER_ENERGY] = traffic.energy_pj * shares.passes
    loads[NEURON_UPDATES] = finished * task.neurons_per_output
    loads[SPIKES] = finished * task.spikes_per_output
    return finished


@helper
def sram_cycles(cycles_per_unit: Floats, loads: Floats, first: int) -> float:
    """Reads and writes share one port. In both vectors, the core's resources begin at `first`."""
    return float((loads[first + SRAM_READS] + loads[first + SRAM_WRITES]) * cycles_per_unit[first + SRAM_READS])


@helper
def core_cycles(cycles_per_unit: Floats, overlap: bool, loads: Floats, first: int) -> float:
    """A core's units work at the same time if it overlaps, and otherwise in turn. The SRAM serves them meanwhile."""
    cycles = 0.0
    for resource in range(CORE_RESOURCES):
        own = loads[first + resource] * cycles_per_unit[first + resource] * (resource not in (SRAM_READS, SRAM_WRITES))
        cycles = max(cycles, own) if overlap else cycles + own
    return max(cycles, sram_cycles(cycles_per_unit, loads, first))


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
    scratch = new_scratch(boxes.shape[1])
    loads = np.zeros(CORE_RESOURCES)
    for box in range(len(boxes)):
        for choice in range(len(unrollings)):
            box_loads(core, task, boxes[box], unrollings[choice], senders[box], scratch, loads)
            costs[0, box, choice] = core_cycles(core.cycles_per_unit, core.overlap, loads, 0)
            costs[1, box, choice] = core_energy(core, loads)
    return costs
