"""What a leaf's cores do: their loads, their buffers for outputs, and the partial sums that pass between them."""

from typing import Any, NamedTuple

import numpy as np

from simulator.cost.kernels import core_model
from simulator.cost.kernels.arrays import COMPUTING, OUTPUT_BUFFER, OUTPUTS, SUM_BUFFER, ChipArrays, Pieces, Sums
from simulator.cost.kernels.core_model import CORE_RESOURCES, SRAM_READS, SRAM_WRITES, Arithmetic, CoreParameters
from simulator.cost.kernels.regions import aligned, bytes_of, is_empty
from simulator.cost.kernels.routing import send
from simulator.cost.kernels.sharing import mixed
from simulator.jit import Floats, Ints, Records, fixed_kernel, helper, record_type


class LeafWork(NamedTuple):
    """The work of a leaf's pieces on one kind of core."""

    kind: int
    core: CoreParameters
    task: Arithmetic
    unrollings: Ints  # to choose among
    steps: int
    inner: bool  # its output lasts for one band only
    keeps: bool  # a reader takes its output from the cores


class PieceBytes(NamedTuple):
    digest: int  # of all that the piece's figures depend on
    output_tile: int
    output_slots: int
    accumulators: int
    received_sums: int
    output_run: int
    sent_sums: int  # in one step


class ShapeCache(NamedTuple):
    """The figures of the shapes of piece that were costed last. A shape's digest picks its slot."""

    sizes: Records  # of PieceBytes
    loads: Floats  # [slot, resource of the core], for one step


def new_shape_cache(slots: int = 4096) -> ShapeCache:
    return ShapeCache(np.zeros(slots, record_type(PieceBytes)), np.zeros((slots, CORE_RESOURCES)))


@helper
def _count_tiles(tiles: Ints, box: Ints, counts: Ints) -> None:
    """By loop. A piece with fewer points than tiles has a tile for each point."""
    counts[:] = 1
    for level in range(len(tiles)):
        loop = tiles[level, 0]
        counts[loop] = min(tiles[level, 1], box[loop, 1] - box[loop, 0])


@helper
def _run_loads(
    core: CoreParameters, task: Arithmetic, box: Ints, unrolling: Ints, senders: int, scratch: Ints, loads: Floats
) -> None:
    """Fills `loads` for one run of a piece. The arguments are those of `box_loads`."""
    outputs = core_model.box_loads(core, task, box, unrolling, senders, scratch, loads)
    loads[core_model.LANE_CYCLES] = np.ceil(loads[core_model.LANE_CYCLES])
    loads[SRAM_READS] += outputs * task.state_bytes_read
    loads[SRAM_WRITES] += outputs * task.state_bytes_written


@helper
def _best_unrolling(chip: ChipArrays, pieces: Pieces, tiles: Ints, work: LeafWork, scratch: Ints, loads: Floats) -> int:
    """The quickest on the largest piece of this kind; of equals, the one that reads least."""
    core, task, unrollings, boxes = work.core, work.task, work.unrollings, pieces.boxes
    most_points, largest = 0.0, boxes[0, 0]
    for band in range(boxes.shape[0]):
        for piece in range(boxes.shape[1]):
            points = 1.0 if chip.kinds[pieces.info[piece].core] == work.kind else 0.0
            for loop in range(boxes.shape[2]):
                points *= boxes[band, piece, loop, 1] - boxes[band, piece, loop, 0]
            if points > most_points:
                most_points, largest = points, boxes[band, piece]
    best, least_cycles, least_reads = 0, np.inf, np.inf
    _count_tiles(tiles, largest, scratch[0])
    for choice in range(len(unrollings) if most_points else 0):
        _run_loads(core, task, largest, unrollings[choice], 0, scratch, loads)
        cycles = core_model.core_cycles(core.cycles_per_unit, core.overlap, loads, 0)
        if cycles < least_cycles or (cycles == least_cycles and loads[SRAM_READS] < least_reads):
            best, least_cycles, least_reads = choice, cycles, loads[SRAM_READS]
    return best


@helper
def _output_bytes(task: Arithmetic, box: Ints, counts: Ints, tiled: int, bits: float, extra: int) -> int:
    """The bytes of a piece's output, cut down to its largest tile along the loops in the bit mask `tiled`.

    Each row has `extra` more elements.
    """
    samples = elements = 1
    for loop in range(len(box)):
        if task.output_loops >> loop & 1:
            extent = box[loop, 1] - box[loop, 0]
            extent = (extent + counts[loop] - 1) // counts[loop] if tiled >> loop & 1 else extent
            if loop == 0:
                samples = extent
            else:
                elements *= extent + extra * (loop == task.row_loop)
    return samples * bytes_of(elements, bits)


@helper
def _sent_bytes(task: Arithmetic, box: Ints, counts: Ints, bits: float) -> int:
    """The bytes of a piece's output, sent tile by tile. Each tile is rounded up to whole bytes on its own."""
    uneven = 0  # a bit for each loop whose tiles have two lengths
    for loop in range(1, len(box)):
        if task.output_loops >> loop & 1 and (box[loop, 1] - box[loop, 0]) % counts[loop]:
            uneven |= 1 << loop
    total = 0
    longer = uneven  # goes through its subsets, each of which is one shape of tile
    while True:
        tiles = elements = 1
        for loop in range(1, len(box)):
            if task.output_loops >> loop & 1:
                length, remainder = divmod(box[loop, 1] - box[loop, 0], counts[loop])
                is_longer = longer >> loop & 1
                elements *= length + is_longer + task.row_state * (loop == task.row_loop)
                tiles *= remainder if is_longer else counts[loop] - remainder
        total += tiles * bytes_of(elements, bits)
        if not longer:
            return int(box[0, 1] - box[0, 0]) * total
        longer = (longer - 1) & uneven


@helper
def _add_band_bytes(
    core: CoreParameters, task: Arithmetic, box: Ints, tiles: Ints, counts: Ints, senders: int, inner: bool, sizes: Any
) -> None:
    """Grows a piece's `sizes` to serve one more band. An `inner` task's output lasts for one band only."""
    outside_reduction = 0  # a bit for each output loop that is tiled outside the first tiled reduction
    tiles_reduction = tiles_output = False
    for level in range(len(tiles)):
        loop = tiles[level, 0]
        if task.output_loops >> loop & 1:
            tiles_output |= counts[loop] > 1
            outside_reduction |= (not tiles_reduction) << loop
        else:
            tiles_reduction |= counts[loop] > 1
    if tiles_reduction or senders:
        unfinished = _output_bytes(task, box, counts, outside_reduction, core.accumulator_bits, task.row_state)
        sizes.accumulators = max(sizes.accumulators, aligned(unfinished, core.alignment))
    if senders == core_model.SENDS_SUMS:
        sizes.sent_sums += _sent_bytes(task, box, counts, core.accumulator_bits)
        return
    if senders:
        received = _output_bytes(task, box, counts, -1, core.accumulator_bits, task.row_state)
        sizes.received_sums = max(sizes.received_sums, aligned(received, core.alignment))
    tile = aligned(_output_bytes(task, box, counts, -1, task.output_bits, 0), core.alignment)
    run = aligned(_output_bytes(task, box, counts, 0, task.output_bits, 0), core.alignment)
    sizes.output_tile = max(sizes.output_tile, tile)
    sizes.output_slots = max(sizes.output_slots, 2 if core.overlap and tiles_output else 1)
    sizes.output_run = max(sizes.output_run, run) if inner else sizes.output_run + run


@helper
def _shape_digest(task: Arithmetic, boxes: Ints, piece: int, digest: int) -> int:
    for band in range(boxes.shape[0]):
        for loop in range(boxes.shape[2]):
            digest = mixed(digest, boxes[band, piece, loop, 1] - boxes[band, piece, loop, 0])
            if core_model.depends_on_position(task, loop):
                digest = mixed(digest, boxes[band, piece, loop, 0])
    return digest


@fixed_kernel
def leaf_work(chip: ChipArrays, pieces: Pieces, tiles: Ints, work: LeafWork, cache: ShapeCache, sums: Sums) -> int:
    """Adds the work to `sums`, and returns the number of the best unrolling. Each shape of piece is costed once."""
    boxes, info = pieces
    kind, core, task, unrollings, steps, inner, keeps = work
    scratch = core_model.new_scratch(boxes.shape[2])
    run = np.zeros(CORE_RESOURCES)
    best = _best_unrolling(chip, pieces, tiles, work, scratch, run) if len(unrollings) > 1 else 0
    leaf_digest = 1
    for fact in (task.number, kind, int(core.overlap), int(inner), len(tiles)):
        leaf_digest = mixed(leaf_digest, fact)
    for value in tiles.ravel():
        leaf_digest = mixed(leaf_digest, int(value))
    for value in unrollings[best]:
        leaf_digest = mixed(leaf_digest, int(value))
    senders_per_owner = -1
    for piece in info:
        senders_per_owner += piece.owner == 0
    sending = sums.loads[OUTPUTS]
    for number, piece in enumerate(info):
        if chip.kinds[piece.core] != kind:
            continue
        senders = senders_per_owner if piece.owner == number else core_model.SENDS_SUMS
        digest = _shape_digest(task, boxes, number, mixed(leaf_digest, senders))
        sizes, loads = cache.sizes[digest % len(cache.sizes)], cache.loads[digest % len(cache.sizes)]
        if sizes.digest != digest:
            sizes.digest = digest
            sizes.output_tile = sizes.output_slots = sizes.output_run = 0
            sizes.accumulators = sizes.received_sums = sizes.sent_sums = 0
            loads[:] = 0.0
            for band in range(len(boxes)):
                box = boxes[band, number]
                if not is_empty(box):
                    _count_tiles(tiles, box, scratch[0])
                    _run_loads(core, task, box, unrollings[best], senders, scratch, run)
                    _add_band_bytes(core, task, box, tiles, scratch[0], senders, inner, sizes)
                    for resource in range(CORE_RESOURCES):
                        loads[resource] += run[resource]
        for resource in range(CORE_RESOURCES):
            sums.loads[COMPUTING, piece.core * CORE_RESOURCES + resource] += loads[resource] * steps
        sums.buffers[OUTPUT_BUFFER, piece.core] += sizes.output_run if keeps else sizes.output_tile * sizes.output_slots
        sums.buffers[SUM_BUFFER, piece.core] += sizes.accumulators + sizes.received_sums
        if sizes.sent_sums:
            sent = float(sizes.sent_sums * steps)
            owner = info[piece.owner].core
            route = send(chip, piece.core, owner, sent, sending)
            sums.traffic[OUTPUTS].route_cycles = max(sums.traffic[OUTPUTS].route_cycles, route)
            sending[piece.core * CORE_RESOURCES + SRAM_READS] += sent
            sending[owner * CORE_RESOURCES + SRAM_WRITES] += sent
    return best
