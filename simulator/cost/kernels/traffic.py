"""The traffic of one access of one leaf, over all its runs, as a flow."""

import numpy as np

from simulator.cost.kernels.arrays import (
    CORE,
    DRAM_BYTES,
    FLOW_FIGURES,
    LOCAL_BYTES,
    OPERAND_BYTES,
    PEAK_CYCLES,
    ROUTE_CYCLES,
    SRAM_READ,
    SRAM_WRITTEN,
    Access,
    Fabric,
    Holders,
    Pieces,
)
from simulator.cost.kernels.regions import (
    FIRST,
    LAST,
    aligned,
    bytes_of,
    copy_box,
    count_fetches,
    cover,
    points_between,
    region_bytes,
    select_tile,
)
from simulator.cost.kernels.routing import busiest_link_cycles, multicast, route_cycles, unicast
from simulator.cost.kernels.sharing import IDLE, Workspace, find_groups, find_writers, list_cores, workspace
from simulator.jit import Floats, Ints, helper, kernel

LARGEST, SLOTS = range(2)


@kernel
def _new_flow(fabric: Fabric) -> Floats:
    return np.zeros(FLOW_FIGURES + fabric.links.shape[0] + fabric.last_link.shape[0])


@helper
def _note_buffer(fabric: Fabric, buffers: Ints, piece: int, size: int, fetches: int) -> None:
    """A tile that changes while the core computes needs a second slot."""
    buffers[piece, LARGEST] = max(buffers[piece, LARGEST], size)
    buffers[piece, SLOTS] = max(buffers[piece, SLOTS], 2 if fabric.overlap and fetches > 1 else 1)


@helper
def _add_buffers(fabric: Fabric, pieces: Pieces, buffers: Ints, flow: Floats) -> None:
    start = FLOW_FIGURES + fabric.links.shape[0]
    for piece in range(buffers.shape[0]):
        size = aligned(buffers[piece, LARGEST], fabric.alignment)
        flow[start + pieces.facts[piece, CORE]] += size * buffers[piece, SLOTS]


@helper
def _share_among_ports(size: int, times: int, port_bytes: Ints, piece: int) -> None:
    ports, before = port_bytes.shape[1], 0
    for port in range(ports if times else 0):
        upto = size * (port + 1) // ports
        port_bytes[piece, port] += (upto - before) * times
        before = upto


@helper
def _route_ports(
    fabric: Fabric, pieces: Pieces, follower: Ints, port_bytes: Ints, writes: bool, space: Workspace, flow: Floats
) -> None:
    """Routes, and clears, the bytes that each group has waiting at each port."""
    for piece in range(port_bytes.shape[0]):
        count = 0
        for port in range(port_bytes.shape[1]):
            size, node = float(port_bytes[piece, port]), fabric.ports[port]
            if not size:
                continue
            port_bytes[piece, port] = 0
            count = count or list_cores(pieces, follower, piece, space.cores)
            flow[DRAM_BYTES] += size
            if writes:
                unicast(fabric, space.cores[0], node, size, flow)
                cycles = route_cycles(fabric, space.cores[0], node)
                flow[SRAM_READ] += size
            else:
                cycles = multicast(fabric, node, space.cores, count, size, flow, space.seen)
                flow[SRAM_WRITTEN] += size * count
                flow[OPERAND_BYTES] += size * count
            flow[ROUTE_CYCLES] = max(flow[ROUTE_CYCLES], cycles)


@kernel
def dram_flow(fabric: Fabric, pieces: Pieces, tiles: Ints, access: Access, steps: int, writes: bool) -> Floats:
    """Reads from DRAM, or writes to it. Every step moves the same bytes, so one is worked out."""
    count = pieces.facts.shape[0]
    flow, space = _new_flow(fabric), workspace(pieces, access, tiles, fabric.last_link.shape[0])
    buffers, port_bytes = np.zeros((count, 2), np.int64), np.zeros((count, fabric.ports.shape[0]), np.int64)
    same_copy, follower = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for band in range(pieces.boxes.shape[0]):
        if writes:
            find_writers(pieces, band, space)
        else:
            find_groups(pieces, band, tiles, access, same_copy, space)
        # Bands mostly have the same groups, whose bytes are then routed together.
        regrouped = False
        for piece in range(count):
            regrouped |= follower[piece] != space.follower[piece]
        if regrouped and band:
            _route_ports(fabric, pieces, follower, port_bytes, writes, space, flow)
        for piece in range(count):
            follower[piece] = space.follower[piece]
        for piece in range(count):
            if space.leader[piece] != piece:
                continue
            box = pieces.boxes[band, piece]
            distinct, repeats = count_fetches(access, tiles, box, space.counts)
            copy_box(box, 0, space.tile)
            largest = previous = alike = 0
            for number in range(distinct):
                select_tile(access, tiles, space.counts, box, number, space.tile)
                if cover(access.program, space.tile, space.stack, space.region):
                    size = region_bytes(space.region, access.axes, access.bits)
                    if size != previous:
                        _share_among_ports(previous, alike * repeats * steps, port_bytes, piece)
                        largest, previous, alike = max(largest, size), size, 0
                    alike += 1
            _share_among_ports(previous, alike * repeats * steps, port_bytes, piece)
            member = piece
            while member != IDLE:
                _note_buffer(fabric, buffers, member, largest, distinct)
                member = follower[member]
    _route_ports(fabric, pieces, follower, port_bytes, writes, space, flow)
    _add_buffers(fabric, pieces, buffers, flow)
    return flow


@helper
def _list_fragments(holders: Holders, band: int, access: Access, region: Ints, spans: Ints, fragments: Ints) -> int:
    """Fills `fragments` with (holder, bytes) for each cell that a region meets, and returns how many there are."""
    for axis in range(access.axes):
        low, high = 0, holders.cells[axis]
        while high - low > 1:
            middle = (low + high) // 2
            if holders.edges[band, axis, middle] <= region[axis, FIRST]:
                low = middle
            else:
                high = middle
        while high < holders.cells[axis] and holders.edges[band, axis, high] <= region[axis, LAST]:
            high += 1
        spans[axis, 0], spans[axis, 1] = low, high
    # Overlap is separable, so the list grows by one axis at a time. The batch comes last, as samples are packed apart.
    fragments[0, 0], fragments[0, 1], count = 0, 1, 1
    for axis in range(access.axes - 1, -1, -1):
        if axis == 0:
            for entry in range(count):
                fragments[entry, 1] = bytes_of(fragments[entry, 1], access.bits)
        width = spans[axis, 1] - spans[axis, 0]
        for place in range(width - 1, -1, -1):
            cell = spans[axis, 0] + place
            points = points_between(region, axis, holders.edges[band, axis, cell], holders.edges[band, axis, cell + 1])
            for entry in range(count):
                fragments[place * count + entry, 0] = fragments[entry, 0] + holders.offsets[axis, cell]
                fragments[place * count + entry, 1] = fragments[entry, 1] * points
        count *= width
    return count


@kernel
def kept_flow(
    fabric: Fabric,
    pieces: Pieces,
    tiles: Ints,
    access: Access,
    holders: Holders,
    suppliers: Ints,
    first_samples: Ints,
    times: int,
) -> Floats:
    """Reads from the cores that keep a tensor: the steps at `first_samples`, each standing for `times` steps."""
    count, nodes, cells = pieces.facts.shape[0], fabric.last_link.shape[0], 1
    for axis in range(access.axes):
        cells *= holders.cells[axis]
    flow, run, space = _new_flow(fabric), _new_flow(fabric), workspace(pieces, access, tiles, nodes)
    buffers, fragments = np.zeros((count, 2), np.int64), np.empty((cells, 2), np.int64)
    spans, senders = np.empty((access.axes, 2), np.int64), np.empty(nodes, np.int64)
    in_tile, in_run = np.zeros(nodes, np.int64), np.zeros(nodes, np.int64)
    for band in range(pieces.boxes.shape[0]):
        find_groups(pieces, band, tiles, access, suppliers, space)
        holders_band = min(band, holders.edges.shape[0] - 1)
        for first_sample in first_samples:
            for piece in range(count):
                if space.leader[piece] != piece:
                    continue
                copy_box(pieces.boxes[band, piece], first_sample, space.box)
                copy_box(space.box, 0, space.tile)
                distinct, repeats = count_fetches(access, tiles, space.box, space.counts)
                sender_count = 0
                for number in range(distinct):
                    select_tile(access, tiles, space.counts, space.box, number, space.tile)
                    if not cover(access.program, space.tile, space.stack, space.region):
                        continue
                    found, total = _list_fragments(holders, holders_band, access, space.region, spans, fragments), 0
                    for entry in range(found):
                        core, size = holders.cores[fragments[entry, 0] + suppliers[piece]], fragments[entry, 1]
                        if size and not in_run[core]:
                            senders[sender_count] = core
                            sender_count += 1
                        in_run[core] += size
                        in_tile[core] += size
                        total += size
                    member = piece
                    while member != IDLE:
                        _note_buffer(fabric, buffers, member, total - in_tile[pieces.facts[member, CORE]], distinct)
                        member = space.follower[member]
                    for entry in range(found):
                        in_tile[holders.cores[fragments[entry, 0] + suppliers[piece]]] = 0
                members = list_cores(pieces, space.follower, piece, space.cores)
                for entry in range(sender_count):
                    core = senders[entry]
                    size, local = float(in_run[core] * repeats * times), 0
                    in_run[core] = 0
                    for member in range(members):
                        local += space.cores[member] == core
                    flow[OPERAND_BYTES] += size * members
                    flow[LOCAL_BYTES] += size * local
                    flow[SRAM_WRITTEN] += size * (members - local)
                    flow[SRAM_READ] += size * (local < members)
                    cycles = multicast(fabric, core, space.cores, members, size, run, space.seen)
                    flow[ROUTE_CYCLES] = max(flow[ROUTE_CYCLES], cycles)
            # Runs may load different links, and an average over them would hide each one's bottleneck.
            flow[PEAK_CYCLES] += busiest_link_cycles(fabric, run, FLOW_FIGURES)
            for place in range(FLOW_FIGURES, FLOW_FIGURES + fabric.links.shape[0]):
                flow[place] += run[place]
                run[place] = 0.0
    _add_buffers(fabric, pieces, buffers, flow)
    return flow
