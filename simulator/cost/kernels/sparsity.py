"""The share of a box that a task computes, where a mask skips tiles or tokens use only some experts."""

from typing import NamedTuple

from simulator.jit import Ints, helper

NO_LOOP = -1


class Sparsity(NamedTuple):
    row_loop: int  # of queries or tokens, or NO_LOOP
    key_loop: int  # NO_LOOP without a mask
    low: int  # the mask's limits of key − row
    high: int
    expert_loop: int  # NO_LOOP without experts
    experts: int
    chosen: int  # by each token


class Shares(NamedTuple):
    points: float  # so many of each `of_points` are computed; two whole numbers keep the count of MACs exact
    of_points: float
    passes: float
    tiles: float


@helper
def tokens_in(sparse: Sparsity, box: Ints) -> int:
    rows = 1 if sparse.row_loop == NO_LOOP else box[sparse.row_loop, 1] - box[sparse.row_loop, 0]
    return int((box[0, 1] - box[0, 0]) * rows)


@helper
def routed_pairs(sparse: Sparsity, tokens: int, experts: int) -> int:
    """The pairs of a token and one of so many experts, if tokens are routed evenly."""
    return -(-tokens * sparse.chosen * experts // sparse.experts)


@helper
def _masked(sparse: Sparsity, box: Ints, tiles: Ints, unrolling: Ints) -> Shares:
    rows, keys = sparse.row_loop, sparse.key_loop
    row_count, key_count = box[rows, 1] - box[rows, 0], box[keys, 1] - box[keys, 0]
    points = passes = all_passes = seen = 0
    for row_tile in range(tiles[rows]):
        top = box[rows, 0] + row_count * row_tile // tiles[rows]
        bottom = box[rows, 0] + row_count * (row_tile + 1) // tiles[rows]
        for key_tile in range(tiles[keys]):
            left = box[keys, 0] + key_count * key_tile // tiles[keys]
            right = box[keys, 0] + key_count * (key_tile + 1) // tiles[keys]
            own_passes = -((top - bottom) // unrolling[rows]) * -((left - right) // unrolling[keys])
            all_passes += own_passes
            if right - 1 - top >= sparse.low and left - (bottom - 1) <= sparse.high:
                points += (bottom - top) * (right - left)
                passes += own_passes
                seen += 1
    return Shares(float(points), float(row_count * key_count), passes / all_passes, seen / (tiles[rows] * tiles[keys]))


@helper
def _routed(sparse: Sparsity, box: Ints, tiles: Ints, unrolling: Ints, passes: Ints) -> Shares:
    """A pass of the array takes tokens of one expert."""
    tokens, experts = tokens_in(sparse, box), box[sparse.expert_loop, 1] - box[sparse.expert_loop, 0]
    token_tiles, at_once, dense_passes = tiles[0], unrolling[0], passes[0] * experts
    if sparse.row_loop != NO_LOOP:
        token_tiles *= tiles[sparse.row_loop]
        at_once *= unrolling[sparse.row_loop]
        dense_passes *= passes[sparse.row_loop]
    each, fuller = divmod(routed_pairs(sparse, -(-tokens // token_tiles), experts), experts)
    in_tile = fuller * -(-(each + 1) // at_once) + (experts - fuller) * -(-each // at_once)
    share = min(in_tile * token_tiles / dense_passes, 1.0)
    return Shares(float(routed_pairs(sparse, tokens, experts)), float(tokens * experts), share, 1.0)


@helper
def computed_shares(sparse: Sparsity, box: Ints, tiles: Ints, unrolling: Ints, passes: Ints) -> Shares:
    """`tiles`, `unrolling` and `passes` are by loop."""
    if sparse.key_loop != NO_LOOP:
        return _masked(sparse, box, tiles, unrolling)
    if sparse.expert_loop != NO_LOOP:
        return _routed(sparse, box, tiles, unrolling, passes)
    return Shares(1.0, 1.0, 1.0, 1.0)
