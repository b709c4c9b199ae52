"""The traffic of one tensor that a leaf reads or writes: through a memory's ports, or from the cores that keep it."""

import numpy as np

from simulator.cost.kernels import arrays, regions
from simulator.cost.kernels.arrays import Access, ChipArrays, Destination, KeptSource, Pieces, ShardLayout
from simulator.cost.kernels.core_model import CORE_RESOURCES, SRAM_READS, SRAM_WRITES
from simulator.cost.kernels.routing import (
    ask_memory,
    count_packets,
    first_core,
    issue,
    multicast,
    send,
    transfer_cycles,
)
from simulator.cost.kernels.sharing import NO_PIECE, Workspace, find_sharers, find_writers, sharing_cores, workspace
from simulator.jit import Floats, Ints, fixed_kernel, helper, kernel

_LARGEST_TILE, _MOST_TILES = range(2)


@kernel
def transfers_per_run(access: Access, tiles: Ints) -> float:
    """Those of the largest piece: one for each tile, down to the last tile loop that the tensor depends on."""
    count = transfers = 1.0
    for level in range(len(tiles)):
        count *= tiles[level, 1] if access.tiled_by >> tiles[level, 0] & 1 else 1
        transfers = count if access.loops >> tiles[level, 0] & 1 else transfers
    return transfers


@helper
def _note_tile(buffers: Ints, piece: int, size: int, tiles: int) -> None:
    buffers[piece, _LARGEST_TILE] = max(buffers[piece, _LARGEST_TILE], size)
    buffers[piece, _MOST_TILES] = max(buffers[piece, _MOST_TILES], tiles)


@helper
def _add_loads(into: Destination, loads: Floats, found: arrays.TrafficTotals, tiled: bool) -> None:
    for resource in range(len(loads)):
        into.sums.loads[into.row, resource] += loads[resource] * into.moves
    for resource in range(len(loads) if tiled and into.row == arrays.FETCHES else 0):
        into.sums.loads[arrays.FIRST_FETCHES, resource] += loads[resource] * (into.moves / found.transfers)
    totals = into.sums.traffic[into.row]
    totals.route_cycles = max(totals.route_cycles, found.route_cycles)
    totals.transfers = max(totals.transfers, found.transfers)
    totals.link_cycles = max(totals.link_cycles, found.link_cycles * into.moves)
    totals.operand_bytes += found.operand_bytes * into.uses
    totals.local_bytes += found.local_bytes * into.moves + found.operand_bytes * (into.uses - into.moves)


@helper
def _add_buffers(into: Destination, chip: ChipArrays, pieces: Pieces, buffers: Ints) -> None:
    """A tile that changes while the core computes needs a second slot. A buffer has room for all spikes."""
    for piece in range(len(buffers) if into.buffer != arrays.NO_BUFFER else 0):
        slots = 2 if chip.core.overlap and buffers[piece, _MOST_TILES] > 1 else 1
        size = regions.aligned(buffers[piece, _LARGEST_TILE], chip.core.alignment)
        into.sums.buffers[into.buffer, pieces.info[piece].core] += size * slots


@helper
def _stripe(size: int, times: int, port_bytes: Ints) -> None:
    """Adds a transfer that is made so many times to the bytes at each port."""
    before = 0
    for port in range(len(port_bytes) if times else 0):
        upto = size * (port + 1) // len(port_bytes)
        port_bytes[port] += (upto - before) * times
        before = upto


@helper
def _route_ports(
    chip: ChipArrays,
    pieces: Pieces,
    next_sharer: Ints,
    port_bytes: Ints,
    packets: Floats,
    writes: bool,
    space: Workspace,
    loads: Floats,
) -> float:
    """Routes and clears each first sharer's packets and its bytes at each port. Returns the longest latency."""
    longest = 0.0
    for piece in range(len(port_bytes)):
        total = 0
        for size in port_bytes[piece]:
            total += size
        if not total:
            continue
        cores = sharing_cores(pieces, next_sharer, piece, space.cores)
        for core in cores:
            loads[core * CORE_RESOURCES + (SRAM_READS if writes else SRAM_WRITES)] += total
        direct, relayed = len(cores), 0.0
        if not writes:
            direct, relayed = ask_memory(chip, cores, float(total), packets[piece], loads, space.seen)
        packets[piece] = 0.0
        for number, port in enumerate(chip.ports):
            size = float(port_bytes[piece, number])
            if size:
                port_bytes[piece, number] = 0
                loads[port.resource] += size
                if writes:
                    longest = max(longest, send(chip, cores[0], port.node, size, loads))
                else:
                    latency = multicast(chip, port.node, cores[:direct], size, loads, space.seen)
                    longest = max(longest, latency + relayed)
    return longest


@fixed_kernel
def memory_traffic(
    chip: ChipArrays, pieces: Pieces, tiles: Ints, access: Access, steps: int, into: Destination
) -> None:
    """Reads from DRAM, or writes to it. Every step moves the same bytes, so only one is worked out."""
    count, writes = len(pieces.info), into.row == arrays.OUTPUTS
    loads = np.zeros(len(chip.cycles_per_unit))
    space = workspace(pieces, access, tiles, chip.last_link.shape[1])
    buffers = np.zeros((count, 2), np.int64)
    port_bytes = np.zeros((count, len(chip.ports)), np.int64)
    packets = np.zeros(count)
    one_supplier, next_sharer = np.zeros(count, np.int64), np.zeros(count, np.int64)
    longest = 0.0
    for band in range(len(pieces.boxes)):
        if writes:
            find_writers(pieces, band, space)
        else:
            find_sharers(pieces, band, tiles, access, one_supplier, space)
        # The same pieces share in most bands, whose bytes are then routed together.
        sharers_changed = False
        for piece in range(count):
            sharers_changed |= next_sharer[piece] != space.next_sharer[piece]
        if sharers_changed and band:
            longest = max(longest, _route_ports(chip, pieces, next_sharer, port_bytes, packets, writes, space, loads))
        for piece in range(count):
            next_sharer[piece] = space.next_sharer[piece]
        for piece in range(count):
            if space.first_sharer[piece] != piece:
                continue
            box = pieces.boxes[band, piece]
            distinct, repeats = regions.count_fetches(access, tiles, box, space.counts)
            regions.copy_box(box, 0, space.tile)
            largest = previous_size = of_that_size = 0
            for number in range(distinct):
                regions.select_tile(access, tiles, space.counts, box, number, space.tile)
                if regions.cover(access.program, space.tile, space.stack, space.region):
                    size = regions.region_bytes(space.region, access.axes, access.bits)
                    if size != previous_size:
                        _stripe(previous_size, of_that_size * repeats * steps, port_bytes[piece])
                        largest, previous_size, of_that_size = max(largest, size), size, 0
                    of_that_size += 1
                    packets[piece] += count_packets(chip, size) * repeats * steps
            _stripe(previous_size, of_that_size * repeats * steps, port_bytes[piece])
            sharer = piece
            while sharer != NO_PIECE:
                _note_tile(buffers, sharer, largest, distinct)
                sharer = next_sharer[sharer]
    longest = max(longest, _route_ports(chip, pieces, next_sharer, port_bytes, packets, writes, space, loads))
    fetched = 0.0
    for resource in range(SRAM_WRITES, chip.first_link, CORE_RESOURCES):
        fetched += loads[resource]
    totals = arrays.TrafficTotals(longest, transfers_per_run(access, tiles), 0.0, fetched, 0.0)
    _add_loads(into, loads, totals, len(tiles) > 0)
    _add_buffers(into, chip, pieces, buffers)


@helper
def _list_fragments(shards: ShardLayout, band: int, access: Access, region: Ints, fragments: Ints) -> int:
    """Fills `fragments` with (piece, bytes) for each shard that a region meets, and returns how many there are."""
    # Overlap is separable, so the list grows by one axis at a time. The batch comes last, as samples are packed apart.
    fragments[0, 0], fragments[0, 1] = 0, 1
    count = 1
    for axis in range(access.axes - 1, -1, -1):
        if axis == 0:
            for entry in range(count):
                fragments[entry, 1] = regions.bytes_of(fragments[entry, 1], access.bits)
        edges = shards.edges[band, axis]
        first, stop = 0, shards.counts[axis]
        while stop - first > 1:
            middle = (first + stop) // 2
            if edges[middle] <= region[axis, regions.FIRST]:
                first = middle
            else:
                stop = middle
        while stop < shards.counts[axis] and edges[stop] <= region[axis, regions.LAST]:
            stop += 1
        for shard in range(stop - 1, first - 1, -1):
            points = regions.points_between(region, axis, edges[shard], edges[shard + 1])
            for entry in range(count):
                fragments[(shard - first) * count + entry, 0] = fragments[entry, 0] + shards.offsets[axis, shard]
                fragments[(shard - first) * count + entry, 1] = fragments[entry, 1] * points
        count *= stop - first
    return count


@fixed_kernel
def kept_traffic(
    chip: ChipArrays, pieces: Pieces, tiles: Ints, access: Access, source: KeptSource, into: Destination
) -> None:
    """Reads from the cores that keep a tensor."""
    shards, holders, suppliers, first_samples, steps = source
    count = len(pieces.info)
    loads, run_loads = np.zeros(len(chip.cycles_per_unit)), np.zeros(len(chip.cycles_per_unit))
    space = workspace(pieces, access, tiles, chip.last_link.shape[1])
    buffers = np.zeros((count, 2), np.int64)
    fragments = np.empty((shards.counts.prod(), 2), np.int64)
    senders = np.empty(chip.cores, np.int64)
    tile_bytes, run_bytes = np.zeros(chip.cores, np.int64), np.zeros(chip.cores, np.int64)  # by sender
    run_packets = np.zeros(chip.cores)
    longest = link_cycles = operand_bytes = local_bytes = 0.0
    for band in range(len(pieces.boxes)):
        find_sharers(pieces, band, tiles, access, suppliers, space)
        shards_band = min(band, len(shards.edges) - 1)
        for first_sample in first_samples:
            for piece in range(count):
                if space.first_sharer[piece] != piece:
                    continue
                regions.copy_box(pieces.boxes[band, piece], first_sample, space.box)
                regions.copy_box(space.box, 0, space.tile)
                distinct, repeats = regions.count_fetches(access, tiles, space.box, space.counts)
                sender_count = 0
                for number in range(distinct):
                    regions.select_tile(access, tiles, space.counts, space.box, number, space.tile)
                    if not regions.cover(access.program, space.tile, space.stack, space.region):
                        continue
                    found = _list_fragments(shards, shards_band, access, space.region, fragments)
                    total = 0
                    for entry in range(found):
                        sender, size = holders[fragments[entry, 0] + suppliers[piece]], fragments[entry, 1]
                        if size and not run_bytes[sender]:
                            senders[sender_count] = sender
                            sender_count += 1
                        run_bytes[sender] += size
                        tile_bytes[sender] += size
                        total += size
                    sharer = piece
                    while sharer != NO_PIECE:
                        _note_tile(buffers, sharer, total - tile_bytes[pieces.info[sharer].core], distinct)
                        sharer = space.next_sharer[sharer]
                    for entry in range(found):
                        sender = holders[fragments[entry, 0] + suppliers[piece]]
                        run_packets[sender] += count_packets(chip, tile_bytes[sender])
                        tile_bytes[sender] = 0
                readers = sharing_cores(pieces, space.next_sharer, piece, space.cores)
                for sender in senders[:sender_count]:
                    sent = float(run_bytes[sender] * repeats * steps)
                    issuing = run_packets[sender] * repeats * steps * chip.packets.issue_cycles
                    issue(chip, first_core(readers, sender), issuing, run_loads)
                    run_packets[sender] = 0.0
                    run_bytes[sender] = local = 0
                    for reader in readers:
                        local += reader == sender
                        loads[reader * CORE_RESOURCES + SRAM_WRITES] += sent * (reader != sender)
                    loads[sender * CORE_RESOURCES + SRAM_READS] += sent * (local < len(readers))
                    operand_bytes += sent * len(readers)
                    local_bytes += sent * local
                    longest = max(longest, multicast(chip, sender, readers, sent, run_loads, space.seen))
            # Runs may load different links, and an average over them would hide each one's bottleneck.
            link_cycles += transfer_cycles(chip, run_loads)
            for resource in range(chip.first_link, len(loads)):
                loads[resource] += run_loads[resource]
                run_loads[resource] = 0.0
    totals = arrays.TrafficTotals(longest, transfers_per_run(access, tiles), link_cycles, operand_bytes, local_bytes)
    _add_loads(into, loads, totals, len(tiles) > 0)
    _add_buffers(into, chip, pieces, buffers)
