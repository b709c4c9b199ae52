"""Searches a network for its routes."""

import numpy as np
from numpy.typing import NDArray

from simulator.jit import Ints, kernel


@kernel
def shortest_routes(starts: Ints, leaving: Ints, rank: Ints, first_router: int, table: NDArray[np.int32]) -> None:
    """Fills `Network.last_link` by a breadth-first search from each source.

    The rows of `leaving` from `starts[node]` on are (link, head) for the links that leave a node. Nodes below
    `first_router` forward nothing. Of equally short routes, that whose last link has the lowest rank wins. On a whole
    grid that gives dimension-order routes. Removing links adds no way to tie, so a route that avoids them still wins.
    """
    nodes = table.shape[1]
    queue, distance = np.empty(nodes, np.int64), np.empty(nodes, np.int64)
    for source in range(len(table)):
        entering = table[source]
        for node in range(nodes):
            distance[node] = entering[node] = -1
        queue[0], distance[source] = source, 0
        served, queued = 0, 1
        while served < queued:
            node = queue[served]
            served += 1
            for row in range(starts[node], starts[node + 1]):
                link, head = leaving[row, 0], leaving[row, 1]
                if distance[head] < 0:
                    distance[head], entering[head] = distance[node] + 1, link
                    if head >= first_router:
                        queue[queued] = head
                        queued += 1
                elif distance[head] > distance[node] and rank[link] < rank[entering[head]]:
                    entering[head] = link
