"""Ranks the ways to tile a piece so that its buffers fit a given room."""

from typing import NamedTuple

import numpy as np

from simulator.chip import Chip
from simulator.estimate.footprints import Footprints
from simulator.graph import LoopKind
from simulator.jit import Floats

Tiles = tuple[tuple[str, int], ...]

_MOST_TILINGS = 20_000
_MOST_TILES = 2**20  # of a piece: the evaluator goes through them one by one
_MOST_FAMILIES = 4  # a family is the tilings that cut the same loops
_FAMILY_SPREAD = 1.5  # of a family's least cost: the most that its coarsest tiling may cost
_ACCUMULATOR_COST = 0.05  # of a byte that is moved, for each byte of sums carried between tiles


class UntiledPiece(NamedTuple):
    extents: tuple[int, ...]  # along the footprints' loops
    buffers: tuple[int, ...]  # by read; zero for what is resident or on its own core
    keeps: bool  # its output stays on the core
    summed: bool  # partial sums pass between its pieces
    unrolled: tuple[int, ...]  # the array's factor along each loop


def rank_tilings(chip: Chip, shape: Footprints, piece: UntiledPiece, room: float) -> list[Tiles]:
    """A few of the cheapest tilings that are estimated to fit; the smallest alone if none does."""
    extents, buffers = np.array(piece.extents, float), np.array(piece.buffers, float)
    untiled, whole_output = shape.sizes(extents[None])[0], shape.outputs(extents[None])[0]
    need = buffers.sum() + whole_output * (2 * shape.sum_ratio if piece.summed else 1)
    counts = _tile_counts(piece.extents, 8 * need / max(room, 1))
    tile = np.ceil(extents / counts)
    sizes = shape.sizes(tile) * (buffers / np.maximum(untiled, 1e-9))
    carries_sums = (counts[:, ~shape.in_output] > 1).any(axis=1)
    slots = 2 if chip.first_core.overlap else 1
    moves = ((counts > 1) @ shape.depends.T) | (shape.nest.ordered_points > 1) & ~shape.is_weight
    several = (counts[:, shape.in_output] > 1).any(axis=1)
    scratch = (np.ceil(sizes / chip.first_core.alignment) * chip.first_core.alignment * np.where(moves, slots, 1)).sum(
        axis=1
    )
    output = shape.outputs(tile) / shape.nest.ordered_points
    scratch += (output + chip.first_core.alignment) * np.where(several, slots, 1) * (not piece.keeps)
    scratch += (output * shape.sum_ratio + chip.first_core.alignment) * (2 if piece.summed else carries_sums)
    fits = np.flatnonzero(scratch <= room)
    if not len(fits):
        fits = scratch.argmin(keepdims=True)
    counts, tile, sizes = counts[fits], tile[fits], sizes[fits] * shape.moved_shares(extents[None], extents)
    idle = (np.ceil(tile / piece.unrolled) * counts / np.ceil(extents / piece.unrolled)).prod(axis=1)
    tiles = counts.prod(axis=1)
    # Costs are in bytes moved. Idle cells of the array are charged as if they slowed all traffic down.
    base = (idle - 1) * 2 * need
    base += _ACCUMULATOR_COST * (counts[:, ~shape.in_output].prod(axis=1) - 1) * whole_output * shape.sum_ratio
    base += sizes.sum(axis=1) * chip.first_core.overlap  # computing waits for the first tile's operands
    base += 1e-4 * need * np.log(tiles)  # ties go to fewer tiles
    waiting = chip.levels[0].latency + chip.noc.port_latency + chip.noc.packet_issue
    base += tiles * waiting * chip.levels[0].bandwidth  # each tile waits for a route
    orders = _orders(shape)
    costs = np.concatenate([base + (sizes * _fetches(shape, counts, order)).sum(axis=1) for order in orders])
    # The formula can misjudge a whole family, so several each give their cheapest tiling and a coarse one.
    families = np.tile((counts > 1) @ (1 << np.arange(len(extents))), len(orders))
    by_cost = np.argsort(costs, kind="stable")
    cheapest = by_cost[np.sort(np.unique(families[by_cost], return_index=True)[1])][:_MOST_FAMILIES]
    places = []
    for place in cheapest.tolist():
        near = by_cost[(families[by_cost] == families[place]) & (costs[by_cost] <= _FAMILY_SPREAD * costs[place])]
        places += [place, int(near[tiles[near % len(tiles)].argmin()])]
    found = (
        tuple((shape.loops[loop], int(counts[row, loop])) for loop in orders[order] if counts[row, loop] > 1)
        for order, row in (divmod(place, len(counts)) for place in places)
    )
    return list(dict.fromkeys(found))


def _orders(shape: Footprints) -> list[list[int]]:
    """The input-stationary and weight-stationary loop orders. Reductions come last, to keep sums small."""
    weights = shape.depends[shape.is_weight & ~shape.is_late].any(axis=0)
    inputs = shape.depends[~shape.is_weight & ~shape.is_late].any(axis=0)
    loops = range(len(shape.loops))
    reduces = [kind is not LoopKind.PARALLEL for kind in shape.kinds]
    return [
        sorted(loops, key=lambda loop: (reduces[loop], not stays[loop], not passes[loop]))
        for stays, passes in ((inputs, weights), (weights, inputs))
    ]


def _fetches(shape: Footprints, counts: Floats, order: list[int]) -> Floats:
    """[tiling, read]: how many tiles are fetched."""
    fetches = np.ones((len(counts), len(shape.depends)))
    moves = np.zeros(fetches.shape, bool)
    for loop in reversed(order):
        count = counts[:, loop, None]
        moves |= shape.depends[:, loop] & (count > 1)
        fetches *= np.where(moves & (shape.in_output[loop] | ~shape.is_late), count, 1)
    return fetches


def _tile_counts(extents: tuple[int, ...], most: float) -> Floats:
    """[tiling, loop], with at most `most` tiles along a loop; and the finest there is, within the limit."""
    options = [_counts_along(extent, most) for extent in extents]
    while np.prod([len(counts) for counts in options]) > _MOST_TILINGS:
        longest = max(options, key=len)
        longest[1:-1] = longest[2:-1:2]
    grid = np.stack(np.meshgrid(*options, indexing="ij"), axis=-1).reshape(-1, len(extents))
    found = np.vstack([grid, extents]).astype(float)
    return np.asarray(found[found.prod(axis=1) <= _MOST_TILES])


def _counts_along(extent: int, most: float) -> list[int]:
    counts, count = [], 1
    while count < min(extent, most):
        counts.append(count)
        count *= 2
    return [*counts, min(extent, count)]
