"""The links and routes of a chip, as flat arrays for the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simulator.chip.parts import Level
from simulator.chip.wiring import Wiring, dimension_order_routes, shortest_routes


@dataclass(frozen=True, eq=False)
class Network:
    """Directed links, numbered from 0, and one route between each pair of nodes. Dead links are absent."""

    tail: NDArray[np.int64]
    head: NDArray[np.int64]
    level: NDArray[np.int64]
    bandwidth: NDArray[np.float64]  # bytes per cycle
    latency: NDArray[np.float64]  # cycles
    energy: NDArray[np.float64]  # pJ per byte
    hops: NDArray[np.float64]  # how many physical links this one stands for
    multicast: NDArray[np.bool_]
    ports: NDArray[np.int64]
    # [source, node]: the link by which the route enters the node, or -1 at the source itself.
    # The routes from one source therefore form a tree.
    last_link: NDArray[np.int32]

    def route(self, source: int, destination: int) -> list[int]:
        """The links from `source` to `destination`, in the order travelled."""
        links = []
        while destination != source:
            links.append(int(self.last_link[source, destination]))
            destination = int(self.tail[links[-1]])
        return links[::-1]


def physical_network(levels: Sequence[Level], dead_links: Sequence[tuple[int, int]], ports: Sequence[int]) -> Network:
    """The network whose nodes are the cores. `dead_links` must leave it connected."""
    row, column = Wiring.along(levels, 0), Wiring.along(levels, 1)
    wiring = Wiring.grid(row, column).without(dead_links)
    return Network(
        tail=wiring.tail,
        head=wiring.head,
        level=wiring.level,
        bandwidth=np.array([level.bandwidth for level in levels])[wiring.level],
        latency=np.array([level.latency for level in levels])[wiring.level],
        energy=np.array([level.energy for level in levels])[wiring.level],
        hops=np.ones(len(wiring.level)),
        multicast=np.array([level.multicast for level in levels])[wiring.level],
        ports=np.array(ports, dtype=np.int64),
        last_link=shortest_routes(wiring) if dead_links else dimension_order_routes(row, column),
    )
