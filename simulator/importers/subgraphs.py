"""The structure of ONNX graphs: what a node reads, the order of nodes, and the bodies of functions."""

import heapq
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

import onnx


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in imports}


def reads(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, and the outer values that its subgraphs use."""
    names = [name for name in node.input if name]
    for graph in _subgraphs(node):
        own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
        own.update(name for inner in graph.node for name in inner.output)
        used = [*(name for inner in graph.node for name in reads(inner)), *(value.name for value in graph.output)]
        names += [name for name in used if name not in own]
    return names


def stated_tensors(graph: onnx.GraphProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    """The initializers and the values of Constant nodes, with the names that they are read by."""
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        if node.op_type == "Constant":
            yield from ((node.output[0], attribute.t) for attribute in node.attribute if attribute.name == "value")
        for inner in _subgraphs(node):
            yield from stated_tensors(inner)


def in_order(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str], given: Container[str]) -> list[onnx.NodeProto]:
    """`nodes` in topological order, which is their own if the file keeps to the standard."""
    nodes = list(nodes)
    writers: dict[str, int] = {}
    for place, node in enumerate(nodes):
        for name in filter(None, node.output):
            if writers.setdefault(name, place) != place:
                raise ValueError(f"two nodes write {name!r}")
    needs = [reads(node) for node in nodes]
    for name in (*outputs, *(name for names in needs for name in names)):
        if name not in writers and name not in given:
            raise ValueError(f"nothing produces {name!r}")
    waiting = [{writers[name] for name in names if name in writers} for names in needs]
    readers: list[list[int]] = [[] for _ in nodes]
    for place, producers in enumerate(waiting):
        for producer in producers:
            readers[producer].append(place)
    ready = [place for place, producers in enumerate(waiting) if not producers]
    order = []
    while ready:
        place = heapq.heappop(ready)
        order.append(nodes[place])
        for reader in readers[place]:
            waiting[reader].remove(place)
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(nodes):
        stuck = next(node for node, producers in zip(nodes, waiting, strict=True) if producers)
        raise ValueError(f"the graph has a cycle, which node {stuck.name or stuck.op_type!r} waits for")
    return order


def function_body(function: onnx.FunctionProto, call: onnx.NodeProto, absent: Container[str]) -> list[onnx.NodeProto]:
    """The function's nodes, with the call's attributes in place and the inputs that it leaves out blanked."""
    body = onnx.FunctionProto()
    body.CopyFrom(function)
    _resolve(body.node, {given.name: given for given in (*function.attribute_proto, *call.attribute)}, absent)
    return list(body.node)


def _resolve(nodes: Iterable[onnx.NodeProto], given: Mapping[str, onnx.AttributeProto], absent: Container[str]) -> None:
    for node in nodes:
        node.input[:] = ["" if name in absent else name for name in node.input]
        for graph in _subgraphs(node):
            _resolve(graph.node, given, absent)
        for place, attribute in reversed(list(enumerate(node.attribute))):
            if attribute.ref_attr_name in given:
                name = attribute.name
                attribute.CopyFrom(given[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                del node.attribute[place]


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]
