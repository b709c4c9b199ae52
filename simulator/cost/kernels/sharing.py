"""Finds the pieces of a leaf that fetch the same regions in the same order, and so share multicast trees."""

from typing import NamedTuple

import numpy as np

from simulator.cost.kernels.arrays import CORE, OWNER, SPARE, Access, Pieces
from simulator.cost.kernels.regions import copy_box, count_fetches, cover, is_empty, select_tile
from simulator.jit import Ints, helper, kernel

IDLE = -1


class Workspace(NamedTuple):
    """Scratch arrays, so that the inner loops allocate nothing."""

    box: Ints
    tile: Ints
    stack: Ints
    region: Ints
    counts: Ints
    leader: Ints  # [piece]: the first piece of its group, or IDLE
    follower: Ints  # [piece]: the next piece of its group, or IDLE
    cores: Ints  # the cores of one group
    table: Ints  # [(by box, by regions), slot, (hash, piece + 1)]
    seen: Ints  # see routing.multicast


@kernel
def workspace(pieces: Pieces, access: Access, tiles: Ints, nodes: int) -> Workspace:
    count, loops = pieces.boxes.shape[1], pieces.boxes.shape[2]
    slots = 4
    while slots < 2 * count:
        slots *= 2
    return Workspace(
        np.empty((loops, 2), np.int64),
        np.empty((loops, 2), np.int64),
        np.empty((access.program.shape[0], 2), np.int64),
        np.empty((access.axes, 3), np.int64),
        np.empty(tiles.shape[0], np.int64),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty((2, slots, 2), np.int64),
        np.zeros(nodes + 1, np.int64),
    )


@helper
def _mixed(digest: int, value: int) -> int:
    digest = (digest ^ value) * -7046029254386353131
    return digest ^ (digest >> 29 & 0x7FFFFFFFF)


@helper
def _first_with(table: Ints, which: int, digest: int, piece: int) -> int:
    """The first piece that was entered with this digest."""
    mask = table.shape[1] - 1
    slot = digest & mask
    while table[which, slot, 1] and table[which, slot, 0] != digest:
        slot = (slot + 1) & mask
    if not table[which, slot, 1]:
        table[which, slot, 0], table[which, slot, 1] = digest, piece + 1
    return int(table[which, slot, 1] - 1)


@helper
def find_groups(pieces: Pieces, band: int, tiles: Ints, access: Access, suppliers: Ints, space: Workspace) -> None:
    """Fills `leader` and `follower`. Pieces with different `suppliers` read different copies of the tensor."""
    table, leader, follower, counts, region = space.table, space.leader, space.follower, space.counts, space.region
    for slot in range(table.shape[1]):
        table[0, slot, 1] = table[1, slot, 1] = 0
    for piece in range(leader.shape[0]):
        leader[piece] = follower[piece] = IDLE
        box = pieces.boxes[band, piece]
        if is_empty(box) or (access.owners_only and pieces.facts[piece, OWNER] != piece):
            continue
        distinct, _ = count_fetches(access, tiles, box, counts)
        order = _mixed(1, suppliers[piece])
        for level in range(tiles.shape[0]):
            order = _mixed(order, counts[level])
        # Equal boxes settle most pieces; only the first of each has its regions worked out.
        digest = order
        for loop in range(box.shape[0]):
            if access.loops >> loop & 1:
                digest = _mixed(_mixed(digest, box[loop, 0]), box[loop, 1])
        first = _first_with(table, 0, digest, piece)
        if first == piece:
            copy_box(box, 0, space.tile)
            for number in range(distinct):
                select_tile(access, tiles, counts, box, number, space.tile)
                touched = cover(access.program, space.tile, space.stack, region)
                order = _mixed(order, 1 + touched)
                for axis in range(access.axes * touched):
                    order = _mixed(_mixed(order, region[axis, 0]), region[axis, 1])
            first = _first_with(table, 1, order, piece)
        else:
            first = leader[first]
        leader[piece] = first
        if first != piece:
            follower[piece], follower[first] = follower[first], piece


@helper
def find_writers(pieces: Pieces, band: int, space: Workspace) -> None:
    """Makes each piece that writes output a group of its own. Spares write nothing."""
    for piece in range(space.leader.shape[0]):
        writes = pieces.facts[piece, OWNER] == piece and not pieces.facts[piece, SPARE]
        space.leader[piece] = piece if writes and not is_empty(pieces.boxes[band, piece]) else IDLE
        space.follower[piece] = IDLE


@helper
def list_cores(pieces: Pieces, follower: Ints, piece: int, cores: Ints) -> int:
    """Fills `cores` with those of the group that `piece` leads, and returns how many there are."""
    count = 0
    while piece != IDLE:
        cores[count] = pieces.facts[piece, CORE]
        count += 1
        piece = follower[piece]
    return count
