"""Families of operators, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from simulator import load_graph
from simulator.graph import ImportedAs, LoopKind
from tests.importers.models import Net

MICROSOFT = {"domain": "com.microsoft"}


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("steps", "batch", "hidden"), [(4, 1, 5), (1, 2, 3), (3, 2, 1)])
@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("LSTM", 4, {}),
        ("LSTM", 4, {"clip": 0.7}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("RNN", 1, {}),
    ],
)
def test_recurrent_layers(net, op, gates, attributes, steps, batch, hidden, direction):
    ways = 2 if direction == "bidirectional" else 1
    inputs = [net.input(steps, batch, 6), *(net.weight(ways, gates * hidden, inner) for inner in (6, hidden))]
    inputs += [net.weight(ways, 2 * gates * hidden), "", net.input(ways, batch, hidden)]
    inputs += [net.weight(ways, batch, hidden), net.weight(ways, 3 * hidden)] if op == "LSTM" else []
    outputs = 3 if op == "LSTM" else 2
    results = getattr(net, op)(*inputs, outputs=outputs, hidden_size=hidden, direction=direction, **attributes)
    assert net.check(*results).macs == ways * steps * batch * gates * hidden * (6 + hidden)


def test_a_recurrence_can_be_split_and_tiled(net):
    y = net.LSTM(net.input(7, 1, 6), net.weight(1, 20, 6), net.weight(1, 20, 5), hidden_size=5, name="lstm")
    graph = net.check(net.Relu(y))
    assert graph.producers["lstm"] == ("lstm", "lstm.input")
    assert dict(graph.by_name["lstm"].kinds) == {
        "time": LoopKind.ORDERED,
        "k": LoopKind.PARALLEL,
        "h": LoopKind.WHOLE,
        "c": LoopKind.CONTRACTED,
    }


@pytest.mark.parametrize(
    ("equation", "shapes", "macs"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)], 720),
        ("...ij,...jk", [(2, 1, 3, 4), (1, 5, 4, 6)], 720),
        ("abc,bcd->da", [(2, 3, 4), (3, 4, 5)], 120),
        ("i,j->ij", [(3,), (4,)], 12),
        ("ij,jk,kl->il", [(2, 3), (3, 4), (4, 5)], 64),
        ("bii->b", [(2, 3, 3)], 0),
    ],
)
def test_einsum(net, equation, shapes, macs):
    assert net.check(net.Einsum(*(net.input(*shape) for shape in shapes), equation=equation)).macs == macs


@pytest.mark.parametrize(
    ("left", "right", "loops"),
    [
        ((1, 5, 6, 4), (4, 3), {"y": 5, "x": 6, "k": 3, "c": 4}),
        ((2, 5, 4), (4, 3), {"b": 2, "y": 5, "k": 3, "c": 4}),
        ((1, 2, 5, 4), (1, 2, 4, 1), {"g": 2, "y": 5, "c": 4}),
        ((4,), (4,), {"c": 4}),
    ],
)
def test_matmul_loops(net, left, right, loops):
    assert net.check(net.MatMul(net.input(*left), net.weight(*right))).tasks[0].loops == loops


def test_gemm_honours_all_its_attributes(net):
    y = net.Gemm(net.input(4, 3), net.weight(5, 4), net.weight(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0)
    assert net.check(y).tasks[0].loops == {"y": 3, "k": 5, "c": 4}


@pytest.mark.parametrize("op", ["InstanceNormalization", "GroupNormalization", "LayerNormalization"])
def test_norms_over_planes_have_no_whole_loop(tmp_path, op):
    net = Net(tmp_path, 21)
    attributes = {"GroupNormalization": {"num_groups": 2}, "LayerNormalization": {"axis": 1}}.get(op, {})
    terms = [net.weight(*([6, 40, 40] if "axis" in attributes else [6])) for _ in "ab"]
    graph = net.check(net.Relu(getattr(net, op)(net.input(1, 6, 40, 40), *terms, name="norm", **attributes)))
    assert [task.name for task in graph.tasks] == ["norm.mean", "norm.variance", "norm"]
    assert all(LoopKind.WHOLE not in task.kinds.values() for task in graph.tasks)


def test_softmax_before_opset_13_spans_the_later_axes(tmp_path):
    net = Net(tmp_path, 11)
    (task,) = net.check(net.Softmax(net.input(2, 3, 4))).tasks
    assert list(task.kinds.values()) == [LoopKind.PARALLEL, LoopKind.WHOLE, LoopKind.WHOLE]


def test_choosing_the_best_rows(net):
    x = net.input(1, 9, 4)
    scores, places = net.TopK(net.ReduceMax(x, [2], keepdims=0), [3], outputs=2)
    rows = net.GatherElements(x, net.Expand(net.Unsqueeze(places, [2]), [1, 3, 4]), axis=1)
    assert [task.op for task in net.check(scores, net.ArgMax(rows, axis=2)).tasks] == ["reduce", "rank", "copy", "rank"]


def test_assignment_to_a_slice(net):
    (task,) = net.check(net.ScatterND(net.input(5, 3), [[3], [0]], net.input(2, 3))).tasks
    assert task.output_shape == (5, 3)


def test_reversing_whole_sequences_is_a_view(net):
    graph = net.check(net.Relu(net.ReverseSequence(net.input(5, 2, 3), [5, 5])))
    assert [node.fate for node in graph.nodes] == [ImportedAs.VIEW, ImportedAs.TASK]


def bytes_of(net, *shape, dtype=np.int8):
    return net.constant(net.rng.integers(-60, 60, shape).astype(dtype))


def test_a_network_of_integer_operators(net):
    def scaled(x, scale=0.1):
        return x, scale, np.uint8(120)

    x = net.QuantizeLinear(*scaled(net.input(1, 3, 8, 8), 0.03))
    weights = bytes_of(net, 4, 3, 3, 3), np.float32([0.01, 0.02, 0.007, 0.01]), np.zeros(4, np.int8)
    a = net.QLinearConv(*scaled(x, 0.03), *weights, 0.1, np.uint8(120), bytes_of(net, 4, dtype=np.int32), pads=[1] * 4)
    b = net.QLinearSigmoid(*scaled(a), 0.011, np.uint8(0), **MICROSOFT)
    c = net.QLinearAdd(*scaled(a), b, 0.011, np.uint8(0), 0.1, np.uint8(120), **MICROSOFT)
    d = net.QLinearConcat(0.1, np.uint8(120), *scaled(c), *scaled(a, 0.073), axis=1, **MICROSOFT)
    e = net.MaxPool(d, kernel_shape=[3, 3], pads=[1] * 4)
    f = net.QLinearAveragePool(*scaled(e), 0.103, np.uint8(120), kernel_shape=[3, 3], **MICROSOFT)
    g = net.Flatten(net.QLinearGlobalAveragePool(*scaled(f), 0.103, np.uint8(120), **MICROSOFT))
    dense = bytes_of(net, 5, 8), 0.01, np.int8(0), bytes_of(net, 5, dtype=np.int32)
    h = net.QGemm(*scaled(g), *dense, 0.1, np.uint8(120), transB=1, **MICROSOFT)
    graph = net.check(net.DequantizeLinear(*scaled(h)), f)
    assert (graph.macs, graph.weight_elements) == (64 * 108 + 40, 108 + 4 + 40 + 5)


@pytest.mark.parametrize("fused", [False, True])
def test_dynamic_quantisation(net, fused):
    x, weights = net.input(3, 16), bytes_of(net, 16, 5)
    if fused:
        y = net.DynamicQuantizeMatMul(x, weights, 0.01, np.int8(3), net.weight(5), **MICROSOFT)
    else:
        narrow, scale, zero = net.DynamicQuantizeLinear(x, outputs=3)
        y = net.Mul(net.Cast(net.MatMulInteger(narrow, weights, zero, np.int8(3)), to=TensorProto.FLOAT), scale)
    assert net.check(y).macs == 240


@pytest.mark.parametrize("with_zero", [False, True])
def test_four_bit_weights(net, with_zero):
    zero = [bytes_of(net, 5 * 2, dtype=np.uint8)] if with_zero else []
    terms = [bytes_of(net, 5, 3, 8, dtype=np.uint8), net.weight(15), *zero]
    graph = net.check(net.MatMulNBits(net.input(2, 40), *terms, K=40, N=5, bits=4, block_size=16, **MICROSOFT))
    assert (graph.macs, graph.weight_elements) == (400, 200)


def test_operators_of_an_optimised_transformer(net):
    x = net.input(1, 4, 8)
    y = net.FusedMatMul(x, net.weight(8, 8), transB=1, alpha=0.3, **MICROSOFT)
    y = net.FastGelu(net.BiasGelu(net.QuickGelu(y, **MICROSOFT), net.weight(8), **MICROSOFT), **MICROSOFT)
    y, _, _, total = net.SkipLayerNormalization(y, x, *(net.weight(8) for _ in "abc"), outputs=4, **MICROSOFT)
    y = net.SkipSimplifiedLayerNormalization(y, total, net.weight(8), **MICROSOFT)
    assert [task.op for task in net.check(y).tasks] == ["contract", "norm", "norm"]


def test_attention_with_grouped_queries_counts_the_pairs_that_are_seen(tmp_path):
    net = Net(tmp_path, 23)
    graph = net.check(net.Attention(net.input(1, 4, 5, 8), net.input(1, 2, 5, 8), net.input(1, 2, 5, 8), is_causal=1))
    assert graph.macs == 2 * 4 * 15 * 8
    assert load_graph(net.path, attention="separate").macs == 2 * 4 * 25 * 8
    assert [node.fate for node in graph.nodes] == [ImportedAs.TASK]


def test_a_local_function_takes_its_attributes_from_each_call(net):
    body = helper.make_node("LeakyRelu", ["x"], ["y"])
    body.attribute.add(name="alpha", ref_attr_name="slope", type=1)
    net.functions.append(
        helper.make_function("mine", "Leak", ["x"], ["y"], [body], [helper.make_opsetid("", 20)], ["slope"])
    )
    (task,) = net.check(net.Leak(net.Leak(net.input(9), domain="mine", slope=0.5), domain="mine", slope=0.25)).tasks
    assert [step.attrs["alpha"] for step in task.epilogue] == [0.5, 0.25]


def subgraph(nodes, inputs, outputs):
    described = [helper.make_tensor_value_info(name, code, shape) for name, code, shape in inputs]
    return helper.make_graph(nodes, "inner", described, [helper.make_empty_tensor_value_info(name) for name in outputs])


def test_a_branch_on_a_shape_is_inlined(net):
    x = net.input(3, 4)
    branches = {
        f"{side}_branch": subgraph([helper.make_node(op, [x], [side])], [], [side])
        for side, op in [("then", "Tanh"), ("else", "Neg")]
    }
    (task,) = net.check(net.If(net.Equal(net.Size(x), 12), **branches)).tasks
    assert [step.op for step in task.epilogue] == ["Tanh"]


def test_a_counted_loop_is_unrolled(net):
    weights = net.weight(4, 4)
    nodes = [
        helper.make_node("Identity", ["go"], ["go_on"]),
        helper.make_node("MatMul", ["state", weights], ["next"]),
        helper.make_node("Identity", ["next"], ["shown"]),
    ]
    inputs = [("trip", TensorProto.INT64, []), ("go", TensorProto.BOOL, []), ("state", TensorProto.FLOAT, [2, 4])]
    graph = net.check(
        *net.Loop(3, True, net.input(2, 4), outputs=2, body=subgraph(nodes, inputs, ["go_on", "next", "shown"]))
    )
    assert (graph.macs, graph.weight_elements) == (3 * 32, 16)


def test_an_operator_without_a_description_is_opaque(net):
    pooled, places = net.MaxPool(
        net.Relu(net.input(1, 2, 4, 4)), kernel_shape=[2, 2], strides=[2, 2], outputs=2, name="odd"
    )
    graph = net.check(net.Det(pooled), net.Neg(places), opaque=2)
    assert graph.warnings[0].startswith("odd: MaxPool with its indices has no description")
    assert [node.fate for node in graph.nodes] == [
        ImportedAs.TASK,
        ImportedAs.OPAQUE,
        ImportedAs.OPAQUE,
        ImportedAs.TASK,
    ]


def test_any_operator_on_constants_is_folded(net):
    graph = net.check(net.Mul(net.input(3), net.Det(net.weight(3, 2, 2))))
    assert [node.fate for node in graph.nodes] == [ImportedAs.CONSTANT, ImportedAs.TASK]
