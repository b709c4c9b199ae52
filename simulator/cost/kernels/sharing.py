"""Finds the pieces of a leaf that fetch the same regions in the same order, and so share multicast trees."""

from typing import NamedTuple

import numpy as np

from simulator.cost.kernels.arrays import Access, Pieces
from simulator.cost.kernels.regions import (
    copy_box,
    count_fetches,
    count_tile_classes,
    cover,
    is_empty,
    select_tile_class,
)
from simulator.jit import Floats, Ints, helper, inlined, kernel

NO_PIECE = -1
_BY_BOX, _BY_REGIONS = range(2)


class Workspace(NamedTuple):
    """Scratch arrays, so that the inner loops allocate nothing."""

    box: Ints
    tile: Ints
    stack: Ints
    region: Ints
    counts: Ints
    first_sharer: Ints  # [piece]: the first of the pieces that share with it; NO_PIECE if it takes no part
    next_sharer: Ints  # [piece]: the next of them, or NO_PIECE
    cores: Ints  # the cores of one set of sharers
    tables: Ints  # two hash tables: [(_BY_BOX, _BY_REGIONS), slot, (digest, piece + 1)]
    seen: Floats  # see routing.multicast


@kernel
def workspace(pieces: Pieces, access: Access, tiles: Ints, nodes: int) -> Workspace:
    _, count, loops, _ = pieces.boxes.shape
    slots = 4
    while slots < 2 * count:
        slots *= 2
    return Workspace(
        box=np.empty((loops, 2), np.int64),
        tile=np.empty((loops, 2), np.int64),
        stack=np.empty((len(access.program), 2), np.int64),
        region=np.empty((access.axes, 3), np.int64),
        counts=np.empty(len(tiles), np.int64),
        first_sharer=np.empty(count, np.int64),
        next_sharer=np.empty(count, np.int64),
        cores=np.empty(count, np.int64),
        tables=np.empty((2, slots, 2), np.int64),
        seen=np.zeros((nodes + 1, 2)),
    )


@helper
def mixed(digest: int, value: int) -> int:
    """A 64-bit digest with one more value hashed into it."""
    digest = (digest ^ value) * -7046029254386353131
    return digest ^ (digest >> 29 & 0x7FFFFFFFF)


@helper
def _first_with(table: Ints, digest: int, piece: int) -> int:
    """The first piece that was entered with this digest."""
    mask = len(table) - 1
    slot = digest & mask
    while table[slot, 1] and table[slot, 0] != digest:
        slot = (slot + 1) & mask
    if not table[slot, 1]:
        table[slot, 0], table[slot, 1] = digest, piece + 1
    return int(table[slot, 1] - 1)


@helper
def find_sharers(pieces: Pieces, band: int, tiles: Ints, access: Access, suppliers: Ints, space: Workspace) -> None:
    """Fills `first_sharer` and `next_sharer`. Pieces with different `suppliers` read different copies of the tensor."""
    for slot in range(space.tables.shape[1]):
        space.tables[_BY_BOX, slot, 1] = space.tables[_BY_REGIONS, slot, 1] = 0
    for piece in range(len(pieces.info)):
        space.first_sharer[piece] = space.next_sharer[piece] = NO_PIECE
        box = pieces.boxes[band, piece]
        if is_empty(box) or (access.owners_only and pieces.info[piece].owner != piece):
            continue
        count_fetches(access, tiles, box, space.counts)
        regions_digest = mixed(1, suppliers[piece])
        for level in range(len(tiles)):
            loop, count = tiles[level, 0], space.counts[level]
            regions_digest = mixed(regions_digest, count)
            # Along a linear loop, the extent and the first tile's region give those of all other tiles.
            if count > 1 and access.linear >> loop & 1:
                regions_digest = mixed(regions_digest, box[loop, 1] - box[loop, 0])
        # Equal boxes have equal regions, so only the first piece with each box has its regions worked out.
        box_digest = regions_digest
        for loop in range(len(box)):
            if access.loops >> loop & 1:
                box_digest = mixed(mixed(box_digest, box[loop, 0]), box[loop, 1])
        first = _first_with(space.tables[_BY_BOX], box_digest, piece)
        if first == piece:
            copy_box(box, 0, space.tile)
            for number in range(count_tile_classes(access, tiles, space.counts)):
                select_tile_class(access, tiles, space.counts, box, number, space.tile)
                touched = cover(access.program, space.tile, space.stack, space.region)
                regions_digest = mixed(regions_digest, 1 + touched)
                for axis in range(access.axes * touched):
                    regions_digest = mixed(mixed(regions_digest, space.region[axis, 0]), space.region[axis, 1])
            first = _first_with(space.tables[_BY_REGIONS], regions_digest, piece)
        else:
            first = space.first_sharer[first]
        space.first_sharer[piece] = first
        if first != piece:
            space.next_sharer[piece], space.next_sharer[first] = space.next_sharer[first], piece


@helper
def find_writers(pieces: Pieces, band: int, space: Workspace) -> None:
    """Fills the same two arrays for an output, of which no two pieces write the same part. Spares write nothing."""
    for number, piece in enumerate(pieces.info):
        writes = piece.owner == number and not piece.spare and not is_empty(pieces.boxes[band, number])
        space.first_sharer[number] = number if writes else NO_PIECE
        space.next_sharer[number] = NO_PIECE


@inlined
def sharing_cores(pieces: Pieces, next_sharer: Ints, piece: int, scratch: Ints) -> Ints:
    """The cores of a first sharer and of those that share with it, as a view of `scratch`."""
    count = 0
    while piece != NO_PIECE:
        scratch[count] = pieces.info[piece].core
        count += 1
        piece = next_sharer[piece]
    return scratch[:count]
