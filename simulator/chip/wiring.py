"""Which cores are joined by links, and the routes between them, in the form of `Network.last_link`."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from simulator.chip.parts import Level

_Ints = NDArray[np.int64]
_UNREACHED = -2
_PAIRS_AT_ONCE = 1 << 21  # keeps the part of the table being filled near the processor


@dataclass(frozen=True, eq=False)
class Wiring:
    """Directed links. No two of one `kind` leave or enter the same node, and routes prefer to end on a low kind."""

    nodes: int
    tail: _Ints
    head: _Ints
    level: _Ints
    kind: _Ints

    @classmethod
    def along(cls, levels: Sequence[Level], axis: int) -> Self:
        """The links of one row (axis 0) or one column (axis 1). Those that run forwards have the lower kinds."""
        nodes = prod(level.grid[axis] for level in levels)
        steps = np.arange(nodes - 1)
        step_level = np.zeros_like(steps)
        forwards = [(steps, steps + 1, step_level)]
        span = 1
        for index, level in enumerate(levels):
            step_level[span - 1 :: span] = index
            span *= level.grid[axis]
            if level.topology == "torus" and level.grid[axis] > 1 and span > 2:
                firsts = np.arange(0, nodes, span)
                forwards.append((firsts + span - 1, firsts, np.full_like(firsts, index)))
        kinds = forwards + [(head, tail, level) for tail, head, level in forwards]
        tails, heads, link_levels = (np.concatenate(column) for column in zip(*kinds, strict=True))
        return cls(nodes, tails, heads, link_levels, np.repeat(np.arange(len(kinds)), [len(k[0]) for k in kinds]))

    @classmethod
    def grid(cls, row: Self, column: Self) -> Self:
        """The links of each row in turn, then of each column. Routes prefer to end in a column: X first, then Y."""
        width, height = row.nodes, column.nodes
        row_starts, columns = np.arange(height)[:, None] * width, np.arange(width)[:, None]

        def ends(in_row: _Ints, in_column: _Ints) -> _Ints:
            return np.concatenate([(row_starts + in_row).ravel(), (columns + in_column * width).ravel()])

        def repeated(in_row: _Ints, in_column: _Ints) -> _Ints:
            return np.concatenate([np.tile(in_row, height), np.tile(in_column, width)])

        tail, head = ends(row.tail, column.tail), ends(row.head, column.head)
        kind = repeated(row.kind + column.kind.max(initial=0) + 1, column.kind)
        return cls(width * height, tail, head, repeated(row.level, column.level), kind)

    def without(self, pairs: Sequence[tuple[int, int]]) -> "Wiring":
        """What is left when the links between each pair of nodes are gone, in both directions."""
        dead = [a * self.nodes + b for pair in pairs for a, b in (pair, pair[::-1])]
        alive = ~np.isin(self.tail * self.nodes + self.head, dead)
        return Wiring(self.nodes, self.tail[alive], self.head[alive], self.level[alive], self.kind[alive])


def shortest_routes(wiring: Wiring) -> NDArray[np.int32]:
    """A breadth-first search from many sources at once. Of equally short routes, the lowest kind of last link wins.

    On a whole grid that gives the dimension-order routes. Removing links adds no new way to tie, so a route that
    avoids them is still the winner.
    """
    nodes = wiring.nodes
    leaving = np.full((wiring.kind.max(initial=0) + 1, nodes), -1)
    leaving[wiring.kind, wiring.tail] = np.arange(len(wiring.tail))
    # Without a link of some kind a node leads to itself, which has been reached already.
    onward = np.tile(np.arange(nodes), (len(leaving), 1))
    onward[wiring.kind, wiring.tail] = wiring.head

    table = np.full((nodes, nodes), _UNREACHED, dtype=np.int32)
    np.fill_diagonal(table, -1)
    cells = table.reshape(-1)
    for sources in np.array_split(np.arange(nodes), -(-nodes * nodes // _PAIRS_AT_ONCE)):
        rows, frontier = sources * nodes, sources
        while len(frontier):
            next_rows, next_frontier = [], []
            for links, heads in zip(leaving, onward, strict=True):
                reached = rows + heads[frontier]
                new = np.flatnonzero(cells[reached] == _UNREACHED)
                cells[reached[new]] = links[frontier[new]]
                next_rows.append(rows[new])
                next_frontier.append(heads[frontier[new]])
            rows, frontier = np.concatenate(next_rows), np.concatenate(next_frontier)
    return table


def dimension_order_routes(row: Wiring, column: Wiring) -> NDArray[np.int32]:
    """The same as `shortest_routes(Wiring.grid(row, column))`, put together from one row's routes and one column's."""
    width, height = row.nodes, column.nodes
    in_row, in_column = shortest_routes(row), shortest_routes(column)
    first_of_column = height * len(row.tail) + np.arange(width, dtype=np.int32) * len(column.tail)
    table = np.empty((height, width, height, width), dtype=np.int32)
    for y in range(height):
        table[y] = in_column[y, :, None] + first_of_column
        table[y, :, y, :] = in_row + y * len(row.tail)
    routes = table.reshape(width * height, width * height)
    np.fill_diagonal(routes, -1)
    return routes
