"""The default order of the cores: a space-filling walk, so that a run of consecutive cores is a compact patch.

A walk starts at [0, 0] of its rectangle and ends in another corner. Not every corner will do: colour the cells like a
chessboard, and a walk changes colour at each step.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

_Cell = tuple[int, int]
_Walk = list[_Cell]


class _Chain(NamedTuple):
    """A walk through the first few blocks of a level, as a linked list."""

    jumps: int
    spread: float
    block: _Cell
    inside: _Walk
    before: "_Chain | None"


def core_order(grids: Sequence[_Cell]) -> _Walk:
    """Every position of the nested `grids`, innermost first, finishing each block before the next one starts.

    Consecutive positions are neighbours, unless the shapes of the levels leave no such walk from corner to corner.
    """
    walks, size = [[(0, 0)]], (1, 1)
    for grid in grids:
        outer = _corner_walks(*grid)
        # Blocks with an odd side cannot take every turn, and a snake asks for fewer kinds of turn.
        snakes = [_snake(*grid), _transposed(_snake(*grid[::-1]))]
        walks = outer if size == (1, 1) else _nested(walks, size, outer + snakes)
        size = size[0] * grid[0], size[1] * grid[1]
    return min(walks, key=_walk_cost)


def _corner_walks(width: int, height: int) -> list[_Walk]:
    """A walk to each corner that one can end in."""
    if width == 1 or height == 1:
        return [_to_far_corner(width, height)]
    walks = []
    if width % 2 == 0 or height % 2 == 1:
        walks.append(_to_end_of_row(width, height))
    if height % 2 == 0 or width % 2 == 1:
        walks.append(_transposed(_to_end_of_row(height, width)))
    if width % 2 == 1 or height % 2 == 1:
        walks.append(_to_far_corner(width, height))
    return walks


def _to_end_of_row(width: int, height: int) -> _Walk:
    """Ends at [width − 1, 0]. Needs an even width, or an odd height; and two columns, unless there is one row."""
    if height == 1:
        return [(x, 0) for x in range(width)]
    if width == 2:
        return [(0, y) for y in range(height)] + [(1, y) for y in reversed(range(height))]
    left = _even_half(width)
    if 2 * width > 3 * height:
        return _to_end_of_row(left, height) + [(left + x, y) for x, y in _to_end_of_row(width - left, height)]
    # Hilbert's U: down the left part, across the whole bottom, and up the right part.
    top = _even_half(height)
    down = _transposed(_to_end_of_row(top, left))
    across = [(x, top + y) for x, y in _to_end_of_row(width, height - top)]
    up = [(width - 1 - x, top - 1 - y) for x, y in _transposed(_to_end_of_row(top, width - left))]
    return down + across + up


def _to_far_corner(width: int, height: int) -> _Walk:
    """Ends at [width − 1, height − 1]. Needs an odd side."""
    if height > width:
        return _transposed(_to_far_corner(height, width))
    if height == 1:
        return _to_end_of_row(width, 1)
    left = _even_half(width)
    return _to_end_of_row(left, height) + [(left + x, y) for x, y in _to_far_corner(width - left, height)]


def _snake(width: int, height: int) -> _Walk:
    return [(width - 1 - x if y % 2 else x, y) for y in range(height) for x in range(width)]


def _even_half(length: int) -> int:
    return (length + 2) // 4 * 2


def _transposed(walk: _Walk) -> _Walk:
    return [(y, x) for x, y in walk]


def _nested(inner: list[_Walk], size: _Cell, outer: list[_Walk]) -> list[_Walk]:
    """The best walk to each corner that follows one of `outer` from block to block, and one of `inner` in each."""
    width, height = size
    ways = [
        (*cost, [(width - 1 - x if flip_x else x, height - 1 - y if flip_y else y) for x, y in walk])
        for walk, cost in zip(inner, map(_walk_cost, inner), strict=True)
        for flip_x, flip_y in product((False, True), repeat=2)
    ]
    walks = [walk for blocks in outer for walk in _best_walks_through(blocks, size, ways)]
    corners = set(product((0, max(x for x, _ in walks[0])), (0, max(y for _, y in walks[0]))))
    best: dict[_Cell, _Walk] = {}
    for walk in sorted(walks, key=_walk_cost):
        if not best or walk[-1] in corners:
            best.setdefault(walk[-1], walk)
    return list(best.values())


def _best_walks_through(blocks: _Walk, size: _Cell, ways: list[tuple[int, float, _Walk]]) -> list[_Walk]:
    """For each cell that it could end in, the best choice of a way through every block, by dynamic programming."""
    chains: dict[_Cell, _Chain | None] = {(-1, 0): None}
    for column, row in blocks:
        left, top = column * size[0], row * size[1]
        longer: dict[_Cell, _Chain] = {}
        for ((x, y), chain), (jumps, spread, inside) in product(chains.items(), ways):
            if chain is None and inside[0] != (0, 0):
                continue
            jumps += abs(left + inside[0][0] - x) + abs(top + inside[0][1] - y) - 1
            cost = (chain.jumps + jumps, chain.spread + spread) if chain else (jumps, spread)
            end = left + inside[-1][0], top + inside[-1][1]
            if end not in longer or cost < longer[end][:2]:
                longer[end] = _Chain(*cost, (left, top), inside, chain)
        chains = dict(longer)
    return [_walk_of(chain) for chain in chains.values()]


def _walk_of(chain: _Chain | None) -> _Walk:
    backwards: _Walk = []
    while chain:
        backwards += [(chain.block[0] + x, chain.block[1] + y) for x, y in reversed(chain.inside)]
        chain = chain.before
    return backwards[::-1]


def _walk_cost(walk: _Walk) -> tuple[int, float]:
    """The length of its jumps, and then the mean width plus height of its aligned runs of 4, 8, 16… cells."""
    cells = np.array(walk)
    jumps = int(np.abs(np.diff(cells, axis=0)).sum()) - (len(walk) - 1)
    spread, run = 0.0, 4
    while run < len(walk):
        runs = cells[: len(walk) // run * run].reshape(-1, run, 2)
        spread += float(np.ptp(runs, axis=1).sum()) / len(runs)
        run *= 2
    return jumps, spread
