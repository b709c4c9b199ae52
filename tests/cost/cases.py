"""Small graphs and chips. The graphs are built by hand, so that their figures do not move with the importer."""

from dataclasses import replace
from pathlib import Path

from hypothesis import strategies as st

from simulator import Context, load_chip, load_graph
from simulator.graph import (
    Clamp,
    Graph,
    LoopKind,
    Mask,
    Operand,
    Origin,
    Output,
    Role,
    Source,
    Task,
    TensorInfo,
    constant,
    variable,
)
from simulator.graph.attention import AttentionShape, attention_task
from simulator.tensor import DType
from tests.networks import networked_chips
from tests.strategies import random_precision, randoms, with_memories_and_kinds

DATA = Path(__file__).parents[1] / "data"

_KINDS = {"c": LoopKind.CONTRACTED, "r": LoopKind.WINDOW, "s": LoopKind.WINDOW}


class Net:
    """Adds tasks to a graph whose input is called `in`. Whatever no task reads is an output."""

    def __init__(self, *shape):
        self.tasks, self.tensors = [], {"in": TensorInfo(shape, DType.F32, Role.INPUT)}

    def dense(self, name, source, features):
        loops = {"k": features, "c": self.tensors[source].shape[0]}
        k, c = _variables(loops)
        return self._add(name, loops, [_read(source, c), self._weight(f"{name}.w", k, c)], macs_per_point=1)

    def conv(self, name, sources, features, window=3, stride=1, bias=False):
        """Padded. Several sources are joined along their channels."""
        shapes = {source: self.tensors[source].shape for source in sources.split()}
        _, height, width = next(iter(shapes.values()))
        sizes = {"y": -(-height // stride), "x": -(-width // stride), "c": sum(s[0] for s in shapes.values())}
        loops = {"k": features, **sizes, "r": window, "s": window}
        k, y, x, c, r, s = _variables(loops)
        row, column, parts, first = y * stride + r - window // 2, x * stride + s - window // 2, [], 0
        for source, shape in shapes.items():
            axes = list(zip((c - first, row, column), shape, strict=True))
            guards = tuple(Clamp(at, 0, size - 1) for at, size in axes if at != at.clamp(0, size - 1))
            parts.append(Source(source, tuple(at.clamp(0, size - 1) for at, size in axes), guards))
            first += shape[0]
        operands = [Operand(tuple(parts)), self._weight(f"{name}.w", k, c, r, s)]
        operands += [self._weight(f"{name}.b", k, late=True)] * bias
        return self._add(name, loops, operands, macs_per_point=1, ops_per_output=int(bias))

    def pointwise(self, name, sources):
        shape = self.tensors[sources.split()[0]].shape
        loops = dict(zip("kyx", shape, strict=False))
        operands = [_read(source, *_variables(loops)) for source in sources.split()]
        return self._add(name, loops, operands, ops_per_output=1, pointwise=True)

    def doubled(self, name, source):
        """Like a transposed convolution, whose even rows have twice the taps of its odd ones."""
        channels, height, width = self.tensors[source].shape
        loops = {"k": 3, "y": 2 * height, "x": 2 * width, "c": channels}
        k, y, x, c = _variables(loops)
        operands = [_read(source, c, y // 2, x // 2), self._weight(f"{name}.w", k, c)]
        return self._add(name, loops, operands, macs_per_point=1, density={"y": (2, 1) * height})

    def lookup(self, name, features):
        loops = {"y": self.tensors["in"].shape[0], "k": features}
        y, k = _variables(loops)
        self.tensors["in"] = TensorInfo((loops["y"],), DType.INT64, Role.INPUT)
        return self._add(name, loops, [self._weight(f"{name}.w", variable("row", 11), k), _read("in", y)])

    def scores(self, name, source):
        """Every row of the source times every other."""
        rows, features = self.tensors[source].shape
        loops = {"y": rows, "k": rows, "c": features}
        y, k, c = _variables(loops)
        return self._add(name, loops, [_read(source, y, c), _read(source, k, c)], macs_per_point=1)

    def softmax(self, name, source):
        loops = dict(zip("yk", self.tensors[source].shape, strict=True))
        return self._add(name, loops, [_read(source, *_variables(loops))], {"k": LoopKind.WHOLE}, ops_per_point=5)

    def attention(self, name, source, heads, group, mask=None):
        """The source's features are the queries; its first heads serve as the keys and as the values."""
        rows, features = self.tensors[source].shape
        shape = AttentionShape(rows, heads, group, features // (heads * group), rows)
        y, g, x, k, c = shape.variables()
        keys = _read(source, c, g * shape.head_size + k)
        queries = _read(source, y, (g * group + x) * shape.head_size + k)
        self.tasks.append(task := attention_task(name, shape, (queries, keys, replace(keys)), 0.5, mask))
        self.tensors[name] = TensorInfo(task.output_shape, DType.F32, Role.ACTIVATION)
        return self

    def experts(self, name, source, experts, chosen, features):
        """Two tasks: to each chosen expert's features, and back."""
        rows, width = self.tensors[source].shape
        loops = {"y": rows, "e": experts, "k": features, "c": width}
        y, e, k, c = _variables(loops)
        routed = {"macs_per_point": 1, "ops_per_output": 1, "chosen_experts": chosen}
        self._add(f"{name}1", loops, [_read(source, y, c), self._weight(f"{name}1.w", e, k, c)], **routed)
        loops = {"y": rows, "k": width, "e": experts, "c": features}
        y, k, e, c = _variables(loops)
        operands = [_read(f"{name}1", y, e, c), self._weight(f"{name}2.w", e, k, c)]
        return self._add(f"{name}2", loops, operands, {"e": LoopKind.CONTRACTED}, **routed)

    def recurrent(self, name, source):
        """Each row reads the same row of the source, and its own last row."""
        rows, features = self.tensors[source].shape
        loops = {"y": rows, "k": features, "c": features}
        y, k, c = _variables(loops)
        state = Operand((Source(name, ((y - 1).clamp(0, rows - 1), c), (Clamp(y - 1, 0, rows - 1),)),))
        operands = [_read(source, y, k), state, self._weight(f"{name}.w", k, c)]
        return self._add(name, loops, operands, {"y": LoopKind.ORDERED}, macs_per_point=2, ops_per_output=3)

    def row_sums(self, name, source):
        loops = dict(zip("yc", self.tensors[source].shape, strict=True))
        return self._add(name, loops, [_read(source, *_variables(loops))], {"c": LoopKind.REDUCED}, ops_per_point=1)

    def graph(self):
        read = {source.tensor for task in self.tasks for _, source in task.reads if source.tensor != task.name}
        outputs = tuple(
            Output(t.name, t.output_shape, _read(t.name, *(variable(f"i{a}", s) for a, s in enumerate(t.output_shape))))
            for t in self.tasks
            if t.name not in read
        )
        weights = sum(info.elements for info in self.tensors.values() if info.role is Role.WEIGHT)
        return Graph("net", tuple(self.tasks), self.tensors, outputs, Origin("net"), weights)

    def _weight(self, name, *index, late=False):
        index = [axis for axis in index if axis != constant(0)]
        self.tensors[name] = TensorInfo(tuple(axis.bounds[1] + 1 for axis in index), DType.F32, Role.WEIGHT)
        return Operand((Source(name, tuple(index)),), late=late)

    def _add(self, name, loops, operands, kinds=None, **facts):
        loops = {loop: size for loop, size in loops.items() if size > 1}
        kinds = {loop: {**_KINDS, **(kinds or {})}.get(loop, LoopKind.PARALLEL) for loop in loops}
        self.tasks.append(task := Task(name, "test", loops, kinds, tuple(operands), **facts))
        self.tensors[name] = TensorInfo(task.output_shape, DType.F32, Role.ACTIVATION)
        return self


def _variables(loops):
    return [variable(loop, size) for loop, size in loops.items()]


def _read(tensor, *index):
    return Operand((Source(tensor, index),))


def dense_chain(*features):
    """Dense layers a, b, c… between vectors of these sizes."""
    net, source = Net(features[0]), "in"
    for name, size in zip("abcdefgh", features[1:], strict=False):
        net, source = net.dense(name, source, size), name
    return net.graph()


def chip(*overrides):
    """The chip of the worked example, changed."""
    return load_chip(DATA / "pair.yaml", overrides)


def worked_example(*overrides):
    ctx = Context(load_graph(DATA / "two_conv.onnx"), chip(*overrides))
    ctx.split("a", y=2)
    ctx.split("b", y=2)
    ctx.fuse("a", "b", name="both")
    return ctx


RESIDUAL = Net(5, 7, 6).conv("a", "in", 6, bias=True).conv("b", "a", 6).pointwise("c", "b a").conv("d", "c", 3, 1, 2)
U_NET = Net(3, 8, 4).conv("a", "in", 4).conv("b", "a", 5, 3, 2).doubled("c", "b").conv("d", "a c", 3, bias=True)
BRANCHES = Net(4, 6, 3).pointwise("a", "in").conv("b", "a", 3, 1).conv("c", "a", 3).pointwise("d", "b c")
SENTENCE = Net(5).lookup("a", 6).recurrent("b", "a").scores("c", "b").softmax("d", "c").row_sums("e", "d")

GRAPHS = [net.graph() for net in (RESIDUAL, U_NET, BRANCHES, SENTENCE)] + [dense_chain(9, 7, 12, 5, 6)]

# The slow reference knows neither masks nor experts, so these are held against the replay and brute force.
SPARSE_GRAPHS = [
    Net(9, 12).pointwise("a", "in").experts("b", "a", 6, 2, 5).attention("c", "b2", 2, 2, mask).graph()
    for mask in (None, Mask(-99, 0), Mask(-2, 0))
]

_SQUARE = "levels.0.grid=[4,4]"
_FLEXIBLE = "core.array=[{size: 4, over: [c, y, n]}, {size: 3, over: [k, x, c]}]"
CHIPS = [
    chip(_SQUARE, _FLEXIBLE, "dram.ports=[west]", "energy.static=1mW"),
    chip("levels.0.grid=[4,3]", "levels.0.topology=torus", "levels.0.latency=3", "dram.ports=[[0,0],[2,1],[3,2]]"),
    chip(_SQUARE, "levels.0.multicast=false", "core.overlap=false", "levels.0.latency=1"),
    chip(_SQUARE, _FLEXIBLE, "precision.activation=int4", "precision.weight=int4", "core.alignment=1"),
    chip(_SQUARE, "precision={activation: bfp4, weight: mxfp8, accumulator: int2}", "core.alignment=1"),
    chip(_SQUARE, "dram.capacity=0", "precision.activation=int16", "dram.bandwidth=64GB/s"),
    chip(_SQUARE, "faults={cores: [[1, 1]], links: [[[0, 0], [1, 0]]]}", "core.sram=1KiB"),
    load_chip(DATA / "cramped.yaml"),
]


@st.composite
def contexts(draw, graphs=GRAPHS):
    graph, hardware = draw(st.sampled_from(graphs)), draw(st.sampled_from(CHIPS) | networked_chips())
    if draw(st.booleans()):
        hardware = with_memories_and_kinds(hardware, draw(randoms))
    batch, precision = draw(st.sampled_from([4, 1, 6, 8])), random_precision(graph, draw(randoms))
    return Context(graph, hardware, batch, warm=draw(st.booleans()), precision=precision)
