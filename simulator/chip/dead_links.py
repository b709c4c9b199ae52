"""Checks that a chip's dead links exist, and that every position can still reach every other."""

from collections.abc import Sequence

from simulator.chip.fields import FieldError
from simulator.chip.wiring import Wiring


def check_dead_links(wiring: Wiring, dead: Sequence[tuple[int, int]], width: int) -> None:
    import networkx as nx  # slow to import, and most chips have no dead link

    def position(node: int) -> list[int]:
        return [node % width, node // width]

    joined = set(wiring.wires[["tail", "head"]].tolist())
    for a, b in dead:
        if (a, b) not in joined:
            raise FieldError(f"no link joins {position(a)} and {position(b)}; name two neighbours", "faults", "links")
    left, positions = wiring.without(dead), set(wiring.places)
    for network in range(wiring.networks):
        graph: nx.DiGraph[int] = nx.DiGraph(left.wires[left.on_network(network)][["tail", "head"]].tolist())
        graph.add_nodes_from(positions)
        island = min((part & positions for part in nx.strongly_connected_components(graph)), key=len)
        if island != positions:
            a, b = next((pair for pair in dead if len(island.intersection(pair)) == 1), dead[0])
            lost = f"{len(island)} of {len(positions)} cores, from {position(min(island))} on"
            remedy = f"restore a link, such as the one between {position(a)} and {position(b)}"
            problem = f"the dead links cut the network: {lost}, cannot reach the rest; {remedy}"
            raise FieldError(problem, "faults", "links")
