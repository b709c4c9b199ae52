"""The boxes of a leaf's pieces, and what its cores do with them: cycles, operations, SRAM use and output buffers."""

import numpy as np

from simulator.cost.kernels.arrays import (
    ARRAY,
    BITS,
    CORE,
    FLOW_FIGURES,
    LATE,
    LOOPS,
    MACS,
    OPS,
    OUTPUT_RUN,
    OUTPUT_TILE,
    OWNER,
    PARTIAL_SUMS,
    READS,
    ROUTE_CYCLES,
    SPARE,
    SRAM_READ,
    SRAM_WRITTEN,
    VECTOR,
    WORK_ROWS,
    WRITES,
    Arithmetic,
    Fabric,
    Pieces,
)
from simulator.cost.kernels.regions import aligned, bytes_of, is_empty
from simulator.cost.kernels.routing import route_cycles, unicast
from simulator.jit import Floats, Ints, helper, kernel

SPLIT_LOOP, SPLIT_PARTS, SPLIT_SUMMED, SPLIT_CUTS = range(4)


@kernel
def lay_out(runs: Ints, split: Ints, copies: Ints, cores: Ints) -> tuple[Ints, Ints]:
    """The arrays of `Pieces`, from each band's box, each copy's (first sample, is spare) and the split loops.

    A split loop's row ends with its cuts if it is uneven, else with zeros.
    """
    count, loops = cores.shape[0], runs.shape[1]
    boxes, facts = np.empty((runs.shape[0], count, loops, 2), np.int64), np.empty((count, 3), np.int64)
    for band in range(runs.shape[0]):
        for piece in range(count):
            box = boxes[band, piece]
            for loop in range(loops):
                box[loop, 0], box[loop, 1] = runs[band, loop, 0], runs[band, loop, 1]
            rest, owner, stride = piece, piece, 1
            for row in range(split.shape[0] - 1, -1, -1):
                loop, parts = split[row, SPLIT_LOOP], split[row, SPLIT_PARTS]
                part, start, extent = rest % parts, box[loop, 0], box[loop, 1] - box[loop, 0]
                if split[row, SPLIT_CUTS + 1]:
                    box[loop, 0], box[loop, 1] = split[row, SPLIT_CUTS + part], split[row, SPLIT_CUTS + part + 1]
                else:
                    box[loop, 0], box[loop, 1] = start + extent * part // parts, start + extent * (part + 1) // parts
                owner -= part * stride * split[row, SPLIT_SUMMED]
                rest //= parts
                stride *= parts
            box[0, 0] += copies[rest, 0]
            box[0, 1] += copies[rest, 0]
            facts[piece, CORE], facts[piece, OWNER], facts[piece, SPARE] = cores[piece], owner, copies[rest, 1]
    return boxes, facts


@helper
def _passes(task: Arithmetic, box: Ints, loop: int, tiles: int, unrolled: int) -> int:
    """The sum over a loop's tiles of ceil(points / unrolled)."""
    start, extent = box[loop, 0], box[loop, 1] - box[loop, 0]
    if task.work.shape[0] and task.work[loop, 0] == 0:
        passes = 0
        for tile in range(tiles):
            first, stop = start + extent * tile // tiles, start + extent * (tile + 1) // tiles
            passes += (task.work[loop, stop] - task.work[loop, first] + unrolled - 1) // unrolled
        return passes
    if unrolled == 1:
        return int(extent)
    size, longer = extent // tiles, extent % tiles
    return int(longer * ((size + unrolled) // unrolled) + (tiles - longer) * ((size + unrolled - 1) // unrolled))


@helper
def _operand_reads(task: Arithmetic, points: Ints, passes: Ints, owns: bool) -> float:
    """The bytes that a piece reads. One read serves all the array's cells along a loop that the operand ignores."""
    total = 0.0
    for operand in range(task.operands.shape[0]):
        late, reads = task.operands[operand, LATE], task.operands[operand, BITS] / 8
        for loop in range(points.shape[0]):
            if task.operands[operand, LOOPS] >> loop & 1:
                reads *= points[loop]
            elif not late:
                reads *= passes[loop]
        total += reads * (owns if late else task.pace)
    return total


@helper
def _count_tiles(tiles: Ints, box: Ints, counts: Ints) -> None:
    for loop in range(box.shape[0]):
        counts[loop] = 1
    for level in range(tiles.shape[0]):
        loop = tiles[level, 0]
        counts[loop] = min(tiles[level, 1], box[loop, 1] - box[loop, 0])


@helper
def _run_piece(
    fabric: Fabric, task: Arithmetic, box: Ints, unrolling: Ints, senders: int, scratch: Ints, done: Floats
) -> None:
    """Fills `done` with the work of one run of a piece, which adds the partial sums of `senders` others.

    A piece that sends its own has -1 senders. An unrolling ends with the array cycles of a pass, or 0 for the lanes.
    """
    counts, points, passes = scratch[0], scratch[1], scratch[2]
    all_points = all_passes = outputs = folds = 1
    for loop in range(box.shape[0]):
        points[loop] = _passes(task, box, loop, 1, 1)
        passes[loop] = points[loop] if unrolling[loop] == 1 else _passes(task, box, loop, counts[loop], unrolling[loop])
        all_points *= points[loop]
        all_passes *= passes[loop]
        if task.output_loops >> loop & 1:
            outputs *= box[loop, 1] - box[loop, 0]
        else:
            folds *= counts[loop]
    pass_cycles, owns, sum_bytes = unrolling[box.shape[0]], senders >= 0, outputs * fabric.accumulator_bits / 8
    macs = all_points * task.macs_per_point
    ops = all_points * task.ops_per_point + outputs * (task.ops_per_output + senders) * owns
    done[MACS], done[OPS] = macs * task.activity, ops
    done[ARRAY] = all_passes * task.macs_per_point * pass_cycles * task.pace
    done[VECTOR] = np.ceil((ops + macs * task.pace * (pass_cycles == 0)) / fabric.lanes)
    done[READS] = _operand_reads(task, points, passes, owns) + sum_bytes * (folds - 1 + max(senders, 0))
    done[WRITES] = sum_bytes * (folds - 1) + (outputs * task.output_bits / 8 if owns else sum_bytes)


@helper
def _best_unrolling(
    fabric: Fabric, task: Arithmetic, pieces: Pieces, tiles: Ints, unrollings: Ints, scratch: Ints, done: Floats
) -> int:
    """The quickest on the largest piece; of equals, the one that reads least."""
    most, largest = -1.0, pieces.boxes[0, 0]
    for band in range(pieces.boxes.shape[0]):
        for piece in range(pieces.boxes.shape[1]):
            points = 1.0
            for loop in range(pieces.boxes.shape[2]):
                points *= pieces.boxes[band, piece, loop, 1] - pieces.boxes[band, piece, loop, 0]
            if points > most:
                most, largest = points, pieces.boxes[band, piece]
    best, least_cycles, least_reads = 0, np.inf, np.inf
    _count_tiles(tiles, largest, scratch[0])
    for choice in range(unrollings.shape[0] if most > 0 else 0):
        _run_piece(fabric, task, largest, unrollings[choice], 0, scratch, done)
        cycles = max(done[ARRAY], done[VECTOR]) if fabric.overlap else done[ARRAY] + done[VECTOR]
        if cycles < least_cycles or (cycles == least_cycles and done[READS] < least_reads):
            best, least_cycles, least_reads = choice, cycles, done[READS]
    return best


@helper
def _output_bytes(task: Arithmetic, box: Ints, counts: Ints, tiled: int, bits: int) -> int:
    """The bytes of a piece's output, cut down to its largest tile along the loops in the mask `tiled`."""
    samples = elements = 1
    for loop in range(box.shape[0]):
        if task.output_loops >> loop & 1:
            extent = box[loop, 1] - box[loop, 0]
            extent = (extent + counts[loop] - 1) // counts[loop] if tiled >> loop & 1 else extent
            if loop == 0:
                samples = extent
            else:
                elements *= extent
    return samples * bytes_of(elements, bits)


@helper
def _sent_bytes(task: Arithmetic, box: Ints, counts: Ints, bits: int) -> int:
    """The bytes of a piece's output, sent tile by tile. At 4 bits, a tile with an odd count wastes half a byte."""
    elements = odd_tiles = 1
    for loop in range(1, box.shape[0]):
        if task.output_loops >> loop & 1:
            extent = box[loop, 1] - box[loop, 0]
            longer = extent % counts[loop]
            elements *= extent
            odd_tiles *= counts[loop] - longer if extent // counts[loop] % 2 else longer
    return int(box[0, 1] - box[0, 0]) * bytes_of(elements + odd_tiles * (bits < 8), bits)


@helper
def _size_buffers(
    fabric: Fabric, task: Arithmetic, box: Ints, tiles: Ints, counts: Ints, senders: int, inner: bool, sizes: Ints
) -> None:
    """Grows a piece's (output tile, its slots, accumulators, received sums, whole output) to hold one more band."""
    outside, folded, several = 0, False, False
    for level in range(tiles.shape[0]):
        loop = tiles[level, 0]
        if task.output_loops >> loop & 1:
            several |= counts[loop] > 1
            outside |= (not folded) << loop
        else:
            folded |= counts[loop] > 1
    if folded or senders:
        sizes[2] = max(sizes[2], _output_bytes(task, box, counts, outside, fabric.accumulator_bits))
    if senders > 0:
        sizes[3] = max(sizes[3], _output_bytes(task, box, counts, -1, fabric.accumulator_bits))
    if senders >= 0:
        sizes[0] = max(sizes[0], _output_bytes(task, box, counts, -1, task.output_bits))
        sizes[1] = max(sizes[1], 2 if fabric.overlap and several else 1)
        run = aligned(_output_bytes(task, box, counts, 0, task.output_bits), fabric.alignment)
        sizes[4] = max(sizes[4], run) if inner else sizes[4] + run


@kernel
def leaf_work(
    fabric: Fabric, task: Arithmetic, pieces: Pieces, tiles: Ints, unrollings: Ints, steps: int, inner: bool
) -> tuple[Floats, Floats, int]:
    """The work of each core over all runs, the flow of partial sums, and the unrolling chosen."""
    count, loops, nodes = pieces.facts.shape[0], pieces.boxes.shape[2], fabric.last_link.shape[0]
    work, sums = np.zeros((WORK_ROWS, nodes)), np.zeros(FLOW_FIGURES + fabric.links.shape[0] + nodes)
    scratch, sizes, done = np.zeros((3, loops), np.int64), np.zeros(5, np.int64), np.zeros(WORK_ROWS)
    best = _best_unrolling(fabric, task, pieces, tiles, unrollings, scratch, done) if unrollings.shape[0] > 1 else 0
    others = -1
    for piece in range(count):
        others += pieces.facts[piece, OWNER] == 0
    for piece in range(count):
        core, owner = pieces.facts[piece, CORE], pieces.facts[piece, OWNER]
        senders, sent = others if owner == piece else -1, 0
        for place in range(5):
            sizes[place] = 0
        for band in range(pieces.boxes.shape[0]):
            box = pieces.boxes[band, piece]
            if is_empty(box):
                continue
            _count_tiles(tiles, box, scratch[0])
            _run_piece(fabric, task, box, unrollings[best], senders, scratch, done)
            for row in range(WRITES + 1):
                work[row, core] += done[row] * steps
            _size_buffers(fabric, task, box, tiles, scratch[0], senders, inner, sizes)
            if senders < 0:
                sent += _sent_bytes(task, box, scratch[0], fabric.accumulator_bits) * steps
        work[OUTPUT_TILE, core] += aligned(sizes[0], fabric.alignment) * sizes[1]
        work[PARTIAL_SUMS, core] += aligned(sizes[2], fabric.alignment) + aligned(sizes[3], fabric.alignment)
        work[OUTPUT_RUN, core] += sizes[4]
        if sent:
            unicast(fabric, core, pieces.facts[owner, CORE], float(sent), sums)
            sums[ROUTE_CYCLES] = max(sums[ROUTE_CYCLES], route_cycles(fabric, core, pieces.facts[owner, CORE]))
            sums[SRAM_READ] += sent
            sums[SRAM_WRITTEN] += sent
    return work, sums, best
