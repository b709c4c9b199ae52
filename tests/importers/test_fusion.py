"""Which nodes become tasks, epilogues and views. Every model here is also checked for its numbers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator.graph import ImportedAs, Role
from tests.importers.models import Net


def conv(net, x, name=None, channels=4):
    return net.Conv(x, net.weight(4, channels, 3, 3), net.weight(4), pads=[1] * 4, name=name)


def fates(graph):
    return {node.op: (node.fate, node.task) for node in graph.nodes}


def test_a_bias_and_a_batch_norm_fold_into_one_scale_and_shift(net):
    terms = [net.weight(4) for _ in range(3)] + [np.float32([1, 2, 3, 4])]
    graph = net.check(net.Relu(net.BatchNormalization(conv(net, net.input(1, 4, 5, 5), "a"), *terms)))
    (task,) = graph.tasks
    assert ([step.op for step in task.epilogue], task.ops_per_output) == (["Mul", "Add", "Relu"], 3)
    assert graph.weight_elements == 4 * 4 * 9 + 5 * 4
    assert fates(graph) == {
        "Conv": (ImportedAs.TASK, "a"),
        "BatchNormalization": (ImportedAs.EPILOGUE, "a"),
        "Relu": (ImportedAs.EPILOGUE, "a"),
    }


def test_a_residual_addition_joins_the_longer_branch(net):
    x = net.input(1, 4, 5, 5)
    graph = net.check(net.Add(conv(net, conv(net, x, "a"), "b"), conv(net, x, "skip")))
    assert [task.name for task in graph.tasks] == ["a", "skip", "b"]
    assert graph.producers["b"] == ("a", "skip")


def test_a_value_that_is_needed_elsewhere_ends_the_epilogue(net):
    hidden = net.Relu(conv(net, net.input(1, 4, 5, 5), "a"))
    graph = net.check(hidden, net.Tanh(net.Neg(hidden, name="rest")))
    assert [(task.name, len(task.epilogue), task.pointwise) for task in graph.tasks] == [
        ("a", 2, False),
        ("rest", 2, True),
    ]
    assert list(graph.tasks[1].loops) == ["k", "y", "x"]


def test_a_spelt_out_gelu_joins_across_a_transpose(net):
    x = net.Transpose(net.Reshape(net.MatMul(net.input(5, 6), net.weight(6, 8)), [5, 2, 4]), perm=[1, 0, 2])
    gelu = net.Mul(net.Mul(x, net.Add(net.Erf(net.Div(x, 1.414)), 1.0)), 0.5)
    (task,) = net.check(net.Add(gelu, net.weight(2, 1, 4))).tasks
    assert task.loops == {"y": 5, "k": 8, "c": 6}


def test_a_value_and_its_own_transpose_do_not_fuse(net):
    x = net.MatMul(net.input(4, 6), net.weight(6, 4))
    assert len(net.check(net.Add(x, net.Transpose(x))).tasks) == 2


@pytest.mark.parametrize("centre", [False, True])
def test_a_spelt_out_norm_is_one_task(net, centre):
    x = net.input(1, 5, 8)
    x = net.Sub(x, net.ReduceMean(x, [-1])) if centre else x
    root = net.Sqrt(net.Add(net.ReduceMean(net.Pow(x, 2.0), [-1]), 1e-5))
    graph = net.check(net.Mul(net.Div(x, root) if centre else net.Mul(x, net.Reciprocal(root)), net.weight(8)))
    assert [task.op for task in graph.tasks] == ["norm"]
    assert {node.task for node in graph.nodes} == {graph.tasks[0].name}


def test_a_rotary_embedding_is_one_task(net):
    x = net.input(1, 2, 5, 8)
    turned = net.Concat(net.Neg(net.Slice(x, [4], [8], [3])), net.Slice(x, [0], [4], [3]), axis=-1)
    assert len(net.check(net.Add(net.Mul(x, net.weight(5, 8)), net.Mul(turned, net.weight(5, 8)))).tasks) == 1


def test_a_head_reads_only_its_own_features(net):
    x = net.input(1, 6, 8)

    def heads(order):
        return net.Transpose(net.Reshape(net.MatMul(x, net.weight(8, 12)), [1, 6, 3, 4]), perm=order)

    graph = net.check(net.Softmax(net.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1]), name="scores")))
    scores = graph.by_name["scores"]
    assert scores.loops == {"g": 3, "y": 6, "k": 6, "c": 4}
    assert scores.operands[0].sources[0].region({"g": (1, 1), "y": (2, 3)}) == (range(2, 4), range(4, 8))
    assert list(graph.tasks[-1].loops) == ["g", "y", "k"]


def test_tied_weights_are_stored_and_counted_once(net):
    table = net.weight(11, 4)
    graph = net.check(net.MatMul(net.Gather(table, net.input(1, 5, dtype=np.int64)), net.Transpose(table)))
    assert [name for name, info in graph.tensors.items() if info.role is Role.WEIGHT] == [table]
    assert graph.weight_elements == 44
    assert graph.tasks[0].is_lookup(graph.tasks[0].operands[0].sources[0])


def test_a_slice_of_a_concat_reads_one_producer(net):
    x = net.input(1, 4, 5, 5)
    both = net.Concat(conv(net, x, "a"), conv(net, x, "b"), axis=1)
    graph = net.check(conv(net, net.Slice(both, [4], [8], [1]), "c"))
    assert [task.name for task in graph.tasks] == ["b", "c"]
    assert fates(graph)["Concat"] == (ImportedAs.VIEW, None)


def test_repeated_shuffles_are_copied_before_their_index_explodes(net):
    x = net.input(30)
    for turn in range(24):
        x = net.Transpose(net.Reshape(x, [(2, 3, 5)[turn % 3], -1]))
        x = net.Relu(x) if turn % 8 == 7 else x
    graph = net.check(x)
    assert max(len(str(axis)) for task in graph.tasks for _, source in task.reads for axis in source.index) < 3000


def test_names_are_unique_and_keep_to_the_file(net):
    x = net.input(1, 4, 5, 5, name="same")
    graph = net.check(conv(net, conv(net, conv(net, conv(net, x, "same"), "twice"), "twice")))
    assert [task.name for task in graph.tasks] == ["same.2", "twice", "twice.2", "Conv_3"]


def some_node(net, data, values):
    """Adds a node that reads earlier values, and returns its output with an array of the same shape."""
    x, like = data.draw(st.sampled_from(values[-3:]))
    axis = data.draw(st.integers(0, like.ndim - 1))
    other = data.draw(st.sampled_from([name for name, array in values if array.shape == like.shape]))
    match data.draw(st.sampled_from("add add mul tanh bias matmul sum turn reshape slice concat pad gather".split())):  # noqa: SIM905
        case "add":
            return net.Add(x, other), like
        case "mul":
            return net.Mul(x, net.weight(like.shape[-1])), like
        case "tanh":
            return net.Tanh(x), like
        case "bias":
            return net.Add(net.weight(*like.shape[axis:]), x), like
        case "matmul":
            return net.MatMul(x, net.weight(like.shape[-1], 4)), like @ np.zeros((like.shape[-1], 4))
        case "sum":
            return net.Sub(x, net.ReduceMean(x, [axis])), like
        case "turn":
            order = data.draw(st.permutations(range(like.ndim)))
            return net.Transpose(x, perm=order), like.transpose(order)
        case "reshape":
            rows = data.draw(st.sampled_from([n for n in range(1, 9) if like.size % n == 0]))
            shape = data.draw(st.sampled_from([[rows, -1], [-1, 1, rows]]))
            return net.Reshape(x, shape), like.reshape(shape)
        case "slice":
            step = data.draw(st.sampled_from([2, -1]))
            run = range(like.shape[axis])[::step]
            return net.Slice(x, [run.start], [99 * step], [axis], [step]), like.take(run, axis)
        case "concat":
            return net.Concat(x, other, axis=axis), np.concatenate([like, like], axis)
        case "pad":
            mode = (
                data.draw(st.sampled_from(["constant", "edge", "reflect", "wrap"])) if like.shape[axis] > 2 else "edge"
            )
            fill = data.draw(st.sampled_from([0.0, 1.5]))
            return net.Pad(x, [1, 2], fill, [axis], mode=mode), like.take(
                range(like.shape[axis] + 3), axis, mode="clip"
            )
    places = data.draw(st.lists(st.integers(-like.shape[axis], like.shape[axis] - 1), min_size=1, max_size=12))
    return net.Gather(x, places, axis=axis), like.take(places, axis)


@settings(max_examples=150)
@given(st.data())
def test_random_graphs_of_views_and_pointwise_nodes(folder, data):
    net = Net(folder)
    values = [(net.MatMul(net.input(2, 3, 5), net.weight(5, 4)), np.zeros((2, 3, 4)))]
    for _ in range(data.draw(st.integers(1, 10))):
        values.append(some_node(net, data, values))
    results = {values[-1][0], data.draw(st.sampled_from(values))[0]}
    assert len(net.check(*sorted(results)).nodes) == len(net.graph.node)
