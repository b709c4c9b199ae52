"""Puts bytes on the links of routes and multicast trees."""

from simulator.cost.kernels.arrays import CYCLES_PER_BYTE, FLOW_FIGURES, LATENCY, MULTICAST, TAIL, Fabric
from simulator.jit import Floats, Ints, helper


@helper
def route_cycles(fabric: Fabric, source: int, node: int) -> float:
    cycles = 0.0
    while fabric.has_latency and node != source:
        link = fabric.last_link[source, node]
        cycles += fabric.rates[LATENCY, link]
        node = fabric.links[link, TAIL]
    return cycles


@helper
def unicast(fabric: Fabric, source: int, node: int, size: float, flow: Floats) -> None:
    while node != source:
        link = fabric.last_link[source, node]
        flow[FLOW_FIGURES + link] += size
        node = fabric.links[link, TAIL]


@helper
def multicast(fabric: Fabric, source: int, cores: Ints, count: int, size: float, flow: Floats, seen: Ints) -> float:
    """Sends to the first `count` of `cores`, and returns the longest route's latency.

    Each destination is walked back until it meets the tree. What crosses a link without multicast has come from the
    source as a copy of its own. The last entry of `seen` numbers the trees, so that marks need no clearing.
    """
    last = seen.shape[0] - 1
    seen[last] += 1
    tree, longest = seen[last], 0.0
    seen[source] = tree
    for member in range(count):
        node = cores[member]
        if fabric.has_latency:
            longest = max(longest, route_cycles(fabric, source, node))
        while seen[node] != tree:
            seen[node] = tree
            link = fabric.last_link[source, node]
            if not fabric.links[link, MULTICAST]:
                unicast(fabric, source, node, size, flow)
                break
            flow[FLOW_FIGURES + link] += size
            node = fabric.links[link, TAIL]
    return longest


@helper
def busiest_link_cycles(fabric: Fabric, vector: Floats, start: int) -> float:
    """The time that the busiest link takes, where `vector` has each link's bytes from `start` on."""
    cycles = 0.0
    for link in range(fabric.links.shape[0]):
        cycles = max(cycles, vector[start + link] * fabric.rates[CYCLES_PER_BYTE, link])
    return cycles
