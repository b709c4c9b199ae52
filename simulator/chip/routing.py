"""Routes between all pairs of nodes, as a table of the link by which the route from a source enters each node."""

import numpy as np
from numpy.typing import NDArray

from simulator.chip.wiring import Wiring

_UNREACHED = -2
_PAIRS_AT_ONCE = 1 << 21  # keeps the part of the table being filled near the processor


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
