"""A NIR graph in discrete time: its nodes in running order, with each loop cut by an edge that is a timestep late."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from math import floor, log10, prod
from pathlib import Path

import networkx as nx
import numpy as np

from simulator.errors import StmapError
from simulator.importers.nir.nodes import Edge, Node, input_node, shaped_node
from simulator.importers.nir.reading import NEURONS, Contents

Network = Mapping[str, Node]

_Pair = tuple[str, str]


def usual_dt(contents: Contents) -> float:
    """The largest power of ten, 1 at most, that no time constant or delay is shorter than."""
    shortest = 1.0
    for part in contents.parts.values():
        for name, value in part.fields.items():
            if name.startswith(("tau", "delay")) and (times := np.ravel(value)).dtype.kind in "fiu":
                shortest = min(shortest, float(times[times > 0].min(initial=1)))
    return 10.0 ** floor(log10(shortest) + 1e-6)  # a float32 0.001 may be just below it


def discretise(path: Path, contents: Contents, dt: float) -> Network:
    """Nodes that no output depends on are left out."""
    nodes = _shaped(path, contents, dt)
    late = _late_edges(nodes)
    for name, node in nodes.items():
        nodes[name] = replace(node, inputs=tuple(Edge(e.source, (e.source, name) in late) for e in node.inputs))
    _shorten_delays(nodes)
    used = _feeding([(e.source, name) for name, node in nodes.items() for e in node.inputs], _outputs(contents))
    now: nx.DiGraph[str] = nx.DiGraph()
    now.add_nodes_from(used)
    now.add_edges_from((edge.source, name) for name in used for edge in nodes[name].inputs if not edge.late)
    return {name: nodes[name] for name in nx.lexicographical_topological_sort(now)}


def _outputs(contents: Contents) -> list[str]:
    return [name for name, part in contents.parts.items() if part.kind == "Output"]


def _feeding(edges: list[_Pair], outputs: list[str]) -> set[str]:
    graph: nx.DiGraph[str] = nx.DiGraph(edges)
    graph.add_nodes_from(outputs)
    return set(outputs).union(*(nx.ancestors(graph, output) for output in outputs))


def _shaped(path: Path, contents: Contents, dt: float) -> dict[str, Node]:
    """The nodes that an output depends on, in order of distance from the inputs."""
    if not (outputs := _outputs(contents)):
        raise StmapError(f"{path}: the graph has no Output node; add one after its last layer")
    used = _feeding(contents.edges, outputs)
    sources, readers = {name: list[str]() for name in used}, {name: list[str]() for name in used}
    for tail, head in contents.edges:
        if head in used:
            sources[head].append(tail)
            readers[tail].append(head)
    nodes: dict[str, Node] = {}
    waiting = deque((name, "") for name in sorted(used) if contents.parts[name].kind == "Input")
    while waiting:
        name, feeder = waiting.popleft()
        part = contents.parts[name]
        try:
            if feeder and part.kind == "Input":
                raise ValueError(f"{feeder!r} feeds it")
            if name not in nodes:
                node = shaped_node(part, nodes[feeder].shape, dt) if feeder else input_node(part)
                nodes[name] = replace(node, inputs=tuple(Edge(source, False) for source in sources[name]))
                waiting += [(reader, name) for reader in readers[name]]
            elif prod(nodes[feeder].shape) != prod(own := nodes[name].input_shape):
                raise ValueError(f"it sums inputs of {list(own)} and, from {feeder!r}, {list(nodes[feeder].shape)}")
        except (ValueError, TypeError) as error:
            raise StmapError(f"{path}: node {name!r} ({part.kind}): {error}; correct the network") from None
    for name in sorted(used - nodes.keys()):
        raise StmapError(f"{path}: no input leads to node {name!r} ({contents.parts[name].kind}); connect or remove it")
    return nodes


def _is_delayed(node: Node) -> bool:
    return node.kind == "Delay" and node.values["delay"].min() >= 1


def _late_edges(nodes: Network) -> set[_Pair]:
    """Each closes a loop that no other cuts: after a delay if there is one, else where it turns back to the inputs."""
    place = {name: number for number, name in enumerate(nodes)}
    whole: nx.DiGraph[str] = nx.DiGraph([(e.source, name) for name, node in nodes.items() for e in node.inputs])
    late = set()
    for loop in nx.strongly_connected_components(whole):
        kept: nx.DiGraph[str] = nx.DiGraph()
        kept.add_nodes_from(loop)
        inner = [(tail, head) for tail in loop for head in whole.successors(tail) if head in loop]
        for tail, head in sorted(inner, key=lambda e: (_is_delayed(nodes[e[0]]), place[e[0]], place[e[1]])):
            if nx.has_path(kept, head, tail):
                late.add(_at_spikes(nodes, whole, tail, head))
            else:
                kept.add_edge(tail, head)
    return late


def _at_spikes(nodes: Network, whole: "nx.DiGraph[str]", tail: str, head: str) -> _Pair:
    """Moves a cut back over the synapses that serve it alone, so that what waits for a timestep is spikes."""
    while nodes[tail].kind not in (*NEURONS, "Threshold", "Delay"):
        if len(nodes[tail].inputs) > 1 or whole.out_degree(tail) > 1:
            break
        tail, head = nodes[tail].inputs[0].source, tail
    return tail, head


def _shorten_delays(nodes: dict[str, Node]) -> None:
    """A late edge from a delay is one of that delay's timesteps, so it reads a twin that is shorter by one."""
    delays = {e.source for node in nodes.values() for e in node.inputs if e.late and _is_delayed(nodes[e.source])}
    twins = {}
    for name in sorted(delays):
        twin = f"{name}.early"
        while twin in nodes:
            twin += "_"
        twins[name], nodes[twin] = twin, replace(nodes[name], values={"delay": nodes[name].values["delay"] - 1})
    for name, node in nodes.items():
        inputs = (Edge(twins.get(edge.source, edge.source), True) if edge.late else edge for edge in node.inputs)
        nodes[name] = replace(node, inputs=tuple(inputs))
