"""What the memories hold of a leaf's weights, and the traffic of copying that from DRAM to the shared buffers."""

import numpy as np

from simulator.cost.kernels import regions
from simulator.cost.kernels.arrays import PRELOADS, Access, ChipArrays, Pieces, Sums
from simulator.cost.kernels.ports import stripe
from simulator.cost.kernels.routing import send
from simulator.cost.kernels.sharing import find_sharers, workspace
from simulator.jit import Ints, kernel


@kernel
def distinct_bytes(hull: Pieces, access: Access, memories: Ints) -> Ints:
    """By piece, the bytes that it reads in one step; 0 if an earlier piece reads the same from the same memory."""
    no_tiles = np.empty((0, 2), np.int64)
    space, sizes = workspace(hull, access, no_tiles, 0), np.zeros(len(hull.info), np.int64)
    find_sharers(hull, 0, no_tiles, access, memories, space)
    for piece in range(len(sizes)):
        if space.first_sharer[piece] != piece:
            continue
        if regions.cover(access.program, hull.boxes[0, piece], space.stack, space.region):
            sizes[piece] = regions.region_bytes(space.region, access.axes, access.bits)
    return sizes


@kernel
def staging_traffic(chip: ChipArrays, sizes: Ints, buffers: Ints, moves: float, sums: Sums) -> None:
    """Copies each of `sizes` to one of `buffers`, from that one's DRAM, so many times."""
    loads, totals = sums.loads[PRELOADS], sums.traffic[PRELOADS]
    port_bytes = np.zeros(chip.port_nodes.shape[1], np.int64)
    for piece in range(len(sizes)):
        buffer = buffers[piece]
        dram = chip.memories[buffer].dram
        stripe(chip, dram, sizes[piece], 1, port_bytes)
        loads[chip.first_memory + dram] += sizes[piece] * moves
        loads[chip.first_memory + buffer] += sizes[piece] * moves
        for port in range(len(port_bytes)):
            if port_bytes[port]:
                route = send(
                    chip, chip.port_nodes[dram, port], chip.fed_nodes[buffer, port], port_bytes[port] * moves, loads
                )
                latency = route + chip.memories[dram].latency + chip.memories[buffer].latency
                totals.route_cycles = max(totals.route_cycles, latency)
                port_bytes[port] = 0
