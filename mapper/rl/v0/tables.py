"""A problem and a mapping as the flat arrays that the kernels read."""

from math import prod
from typing import NamedTuple

import numpy as np

from mapper.rl.v0.actions import WIDTH, N, slot_loops
from simulator.chip import Chip
from simulator.cost import CostModel, LoopNest
from simulator.graph import LoopKind, Role, Source, Task
from simulator.jit import Floats, Ints
from simulator.schedule.problem import Problem

# A task's state. ORDER lists the slots, the one whose pieces are furthest apart first; LIMIT is the most parts.
PARTS, ORDER, BOX, LIMIT = range(0, 4 * WIDTH, WIDTH)
RUNS, COPIES, CORES, HELD, KEEPS, SPILLS, TILED, FIXED = range(4 * WIDTH, STATE := 4 * WIDTH + 8)

# A task's shape: these, then for each slot whether the output has it.
OUTPUT_BYTES, OUTPUT_OPS, WEIGHT_BYTES, RESULT, READERS, IN_OUTPUT = range(6)

# A read: these, then for each slot its size (0 if the read ignores it), its halo, and the producer's matching slot.
PRODUCER, BYTES, LATE, SIZE = range(4)
HALO, MATCH = SIZE + WIDTH, SIZE + 2 * WIDTH
INPUT, WEIGHT = -1, -2  # in place of a producer

# An unrolling: each slot's factor, then the cycles of one pass on the array, and of one point on the lanes.
PASS_CYCLES, POINT_CYCLES = WIDTH, WIDTH + 1

# The chip: its sizes and bandwidths, its energies for a byte, and the rest.
SRAM, LINK_BANDWIDTH, DRAM_BANDWIDTH, HOP_ENERGY, DRAM_ENERGY, WRITE_ENERGY = range(6)
PORT_HOPS, SUM_RATIO, OVERLAP, HAS_DRAM, ALL_CORES = range(6, 11)


class Tables(NamedTuple):
    shapes: Floats  # [task, column]
    reads: Floats  # [read, column]
    unrollings: Floats  # [unrolling, column]
    starts: Ints  # [task, (its first read, its first unrolling)], and a last row
    chip: Floats


def make_tables(model: CostModel) -> Tables:
    problem = model.problem
    graph = problem.graph
    numbers = {task.name: number for number, task in enumerate(graph.tasks)}
    shapes = []
    reads: list[list[float]] = []
    unrollings: list[list[float]] = []
    starts = [(0, 0)]
    for task in graph.tasks:
        own = [_read(problem, task, source, operand.late, numbers) for operand, source in task.reads]
        reads += own
        unrollings += _unrollings(model.nests[task.name], task, problem.chip.core.vector_lanes)
        starts.append((len(reads), len(unrollings)))
        loops = slot_loops(task)
        in_output = [slot == N or loop in task.output_loops for slot, loop in enumerate(loops)]
        rest = prod(task.loops[loop] for loop in task.output_loops if loop not in loops)
        output_bytes = rest * problem.stored_type(task.name).bits / 8
        output_ops = rest * task.ops_per_output / problem.chip.core.vector_lanes
        weight_bytes = sum(read[BYTES] for read in own if read[PRODUCER] == WEIGHT)
        is_result = task.name in graph.results
        shapes.append([output_bytes, output_ops, weight_bytes, is_result, len(graph.readers[task.name]), *in_output])
    return Tables(
        np.array(shapes, float),
        np.array(reads, float).reshape(-1, MATCH + WIDTH),
        np.array(unrollings, float),
        np.array(starts, np.int64),
        np.array(_chip_row(problem.chip), float),
    )


def _read(problem: Problem, task: Task, source: Source, late: bool, numbers: dict[str, int]) -> list[float]:
    loops = slot_loops(task)
    is_weight = problem.graph.tensors[source.tensor].role is Role.WEIGHT
    producer = problem.graph.by_name.get(source.tensor)
    sizes = [float(slot == N and not is_weight) for slot in range(WIDTH)]
    halos = [0.0] * WIDTH
    matches = [N if slot == N else -1.0 for slot in range(WIDTH)]
    size = problem.sample_bytes(source.tensor) * 1.0
    for position, axis in enumerate(source.index):
        first, last = axis.interval({})
        size *= min(((last - first) // axis.stride + 1) / problem.graph.tensors[source.tensor].shape[position], 1)
        for slot in (s for s, loop in enumerate(loops) if any(loop == var.name for var in axis.variables)):
            extent = sizes[slot] = task.loops[loops[slot]]
            low, high = axis.interval({loops[slot]: (extent // 2, extent // 2)})
            if last - first > high - low:
                halos[slot] = max((high - low + 1) * (extent - 1) / (last - first - high + low) - 1, 0)
            if producer and producer.output_loops[position] in slot_loops(producer):
                matches[slot] = slot_loops(producer).index(producer.output_loops[position])
    if task.is_lookup(source):
        size = problem.sample_bytes(task.name)
        sizes = [1.0, *(task.loops[loop] * 1.0 if loop in task.output_loops else 0.0 for loop in loops[1:])]
    origin = WEIGHT if is_weight else numbers.get(source.tensor, INPUT)
    return [origin, size, late, *sizes, *halos, *matches]


def _unrollings(nest: LoopNest, task: Task, lanes: int) -> list[list[float]]:
    """Those that no other beats in every slot."""
    loops, found = slot_loops(task), set[tuple[float, ...]]()
    others = {loop: size for loop, size in task.loops.items() if loop not in loops}
    density = task.points / prod(task.loops.values())
    for factors, on_array in map(nest.first_core_model.unrolling, nest.first_core_model.unrolls):
        passes = prod(-(-size // factors[loop]) for loop, size in others.items())
        ops = prod(others.values()) * (task.ops_per_point + task.macs_per_point * (1 - on_array))
        cycles = passes * task.macs_per_point * on_array * density, ops * density / lanes
        found.add((*(factors[loop] if loop else 1 for loop in loops), *cycles))
    rows = np.array(sorted(found))
    merits = rows * ([1] * WIDTH + [-1, -1])
    return [row.tolist() for row, own in zip(rows, merits, strict=True) if (merits >= own).all(axis=1).sum() == 1]


def _chip_row(chip: Chip) -> list[float]:
    network = chip.network
    linked = len(network.tail) > 0
    return [
        chip.core.sram,
        1 / (1 / network.bandwidth).mean() if linked else 1e9,
        chip.dram.bandwidth,
        network.energy.mean() if linked else 0,
        chip.dram.energy,
        chip.energy.sram_write,
        (chip.width + chip.height - 2) * 0.4,
        chip.precision.accumulator.bits / chip.precision.activation.bits,
        chip.core.overlap,
        chip.has_dram,
        len(chip.live_cores),
    ]


def can_split(task: Task, loop: str) -> bool:
    """Saved policies never saw a split of a reduced loop."""
    return bool(loop) and task.kinds.get(loop, LoopKind.PARALLEL) in (LoopKind.PARALLEL, LoopKind.CONTRACTED)
