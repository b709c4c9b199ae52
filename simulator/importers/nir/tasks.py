"""Turns a network into the tasks of one timestep.

A layer of neurons is fused with the synapses before it, so that currents never leave a core. A task is named after the
last node in it, whose values its tensor holds.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from simulator.graph import Graph, ImportedAs, ImportedNode, Operand, Origin, Output, Role, Task, TensorInfo
from simulator.graph.view import Array, View
from simulator.importers.assembly import UniqueNames
from simulator.importers.builder import task_output
from simulator.importers.nir.network import Network
from simulator.importers.nir.nodes import Edge, Node
from simulator.importers.nir.reading import PRODUCTS
from simulator.importers.nir.simulation import SpikingReference
from simulator.importers.nir.task_builder import REAL, TaskBuilder, append_node, copy_of, product
from simulator.tensor import DType


def describe(network: Network, origin: Origin) -> SpikingReference:
    writer = _Writer(network, origin.dt or 1.0)
    for name, node in network.items():
        writer.add(name, node)
    graph = Graph(
        name=Path(origin.model).stem,
        tasks=tuple(writer.tasks.values()),
        tensors=writer.tensors,
        outputs=tuple(writer.outputs),
        origin=origin,
        weight_elements=sum(values.size for values in writer.weights.values()),
        nodes=tuple(ImportedNode(name, node.kind, *writer.fate(name)) for name, node in network.items()),
        carriers=writer.carriers,
    )
    return SpikingReference(graph, writer.weights, writer.node_of, network)


class _Writer:
    def __init__(self, network: Network, dt: float) -> None:
        self._network, self._dt, self._names = network, dt, UniqueNames()
        self.tasks, self.tensors = dict[str, Task](), dict[str, TensorInfo]()
        self.weights, self.node_of, self.carriers = dict[str, Array](), dict[str, str](), dict[str, str]()
        self.outputs: list[Output] = []
        self._values: dict[str, View | TaskBuilder] = {}
        self._hosts: dict[str, str] = {}  # for each node, the later node that was fused into its task
        edges = [edge for node in network.values() for edge in node.inputs]
        self._readers = Counter(edge.source for edge in edges)
        for name in network:
            self._names.reserve(name)
        late = dict.fromkeys(edge.source for edge in edges if edge.late)
        self._carried = {name: self._names.reserve(f"{name}.previous") for name in late}

    def add(self, name: str, node: Node) -> None:
        if node.kind == "Input":
            self.tensors[name], self.node_of[name] = TensorInfo(node.shape, DType.F32, Role.INPUT), name
            self._values[name] = View.of(name, node.shape, REAL)
            return
        store = partial(self._store, name)
        if node.kind in PRODUCTS:
            summed = self._view(node.inputs[0]) if len(node.inputs) == 1 else self._as_view(name, self._sum(name, node))
            value: View | TaskBuilder = product(node, summed.reshape(node.input_shape), store)
        else:
            value = self._sum(name, node)
        if isinstance(value, View) and node.kind in ("Flatten", "Output") and value.sources[0].tensor in self.tasks:
            value = value.reshape(node.shape)
        else:
            value = copy_of(value) if isinstance(value, View) else value
            append_node(value, node, self._dt, store)
        self._values[name] = value
        if node.kind == "Output":
            self.outputs.append(Output(name, node.shape, Operand(self._view(Edge(name, False)).sources)))
        elif name in self._carried:
            self._carry(name, node)
        elif isinstance(value, TaskBuilder) and not self._can_fuse_more(name, value):
            self._view(Edge(name, False))

    def fate(self, name: str) -> tuple[ImportedAs, str | None]:
        last = name
        while last in self._hosts:
            last = self._hosts[last]
        if last not in self.tasks:
            return ImportedAs.VIEW, None
        return ImportedAs.EPILOGUE if name in self._hosts.values() else ImportedAs.TASK, last

    def _can_fuse_more(self, name: str, builder: TaskBuilder) -> bool:
        """Whether more nodes can be fused in. A task has one node's state, and never writes what it reads late."""
        late = any(edge.late for edge in self._network[name].inputs) and self._network[name].kind in PRODUCTS
        return self._readers[name] == 1 and not builder.updates and not builder.fires and not late

    def _sum(self, name: str, node: Node) -> View | TaskBuilder:
        """The sum of the node's inputs. It is fused into the task of one of them, if that is still open."""
        open_edges = [
            edge for edge in node.inputs if not edge.late and isinstance(self._values[edge.source], TaskBuilder)
        ]
        host = open_edges[0] if open_edges and node.kind != "Output" else None
        views = [self._view(edge).reshape(node.input_shape) for edge in node.inputs if edge != host]
        if node.kind not in PRODUCTS:
            views = [self._as_view(name, copy_of(view)) if self._is_carried(view) else view for view in views]
        if host is None and len(views) == 1:
            return views[0]
        builder = self._values.pop(host.source) if host else copy_of(views.pop(0))
        assert isinstance(builder, TaskBuilder)
        self._hosts |= {host.source: name} if host else {}
        for view in views:
            builder.result = builder.apply("Add", builder.result, view)
        return builder

    def _view(self, edge: Edge) -> View:
        if edge.late:
            return task_output(self._carried[edge.source], self._network[edge.source].shape, REAL)
        if isinstance(value := self._values[edge.source], TaskBuilder):
            value = self._values[edge.source] = self._close(edge.source, value)
            self.node_of[edge.source] = edge.source
        return value

    def _is_carried(self, view: View) -> bool:
        return view.sources[0].tensor in self._carried.values()

    def _carry(self, name: str, node: Node) -> None:
        """Makes a node's output available to the next timestep, in the shape that its readers already expect."""
        view, shape = self._view(Edge(name, False)), tuple(extent for extent in node.shape if extent > 1)
        task = self.tasks.get(name)
        if task is None or task.output_shape != shape or task.tensors_read & set(self._carried.values()):
            task = self.tasks[self._as_view(name, copy_of(view), "copy").sources[0].tensor]
            self.node_of[task.name] = name
        self.carriers[self._carried[name]] = task.name
        self.tensors[self._carried[name]] = replace(self.tensors[task.name], role=Role.CARRIED)

    def _as_view(self, node: str, value: View | TaskBuilder, suffix: str = "input") -> View:
        return value if isinstance(value, View) else self._close(self._names.reserve(f"{node}.{suffix}"), value)

    def _close(self, name: str, builder: TaskBuilder) -> View:
        task = self.tasks[name] = builder.task(name)
        self.tensors[name] = TensorInfo(task.output_shape, DType.F32, Role.ACTIVATION)
        return task_output(name, task.output_shape, REAL).reshape(builder.shape)

    def _store(self, node: str, parameter: str, values: Array) -> View:
        name = self._names.reserve(f"{node}.{parameter}")
        self.weights[name], self.tensors[name] = values, TensorInfo(values.shape, DType.F32, Role.WEIGHT)
        return View.of(name, values.shape, REAL)
