"""Convolutions, pools and resampling of every geometry, against onnxruntime."""

from math import prod

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from simulator.graph import LoopKind
from tests.importers.models import Net


@st.composite
def geometries(draw):
    """Input extents, and the attributes of a window that fits them."""
    count = draw(st.integers(1, 3))

    def each(low, high, repeats=1):
        return [draw(st.integers(low, high)) for _ in range(count * repeats)]

    kernel, attributes = each(1, 3), {"strides": each(1, 3)}
    mode = draw(st.sampled_from(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    if mode == "NOTSET":
        attributes |= {"dilations": each(1, 2), "pads": [min(p, k - 1) for p, k in zip(each(0, 2, 2), kernel * 2)]}  # noqa: B905
    elif mode != "VALID":
        attributes["strides"] = list(map(min, attributes["strides"], kernel))
    return each(5, 8), attributes | {"kernel_shape": kernel, "auto_pad": mode}


CHANNELS = st.tuples(*[st.integers(1, 3)] * 4)


@settings(max_examples=60)
@given(geometries(), CHANNELS)
def test_conv(folder, geometry, channels):
    net, (space, attributes), (batch, groups, c, k) = Net(folder), geometry, channels
    weights = net.weight(groups * k, c, *attributes["kernel_shape"])
    x = net.input(batch, groups * c, *space)
    graph = net.check(net.Relu(net.Conv(x, weights, net.weight(groups * k), group=groups, **attributes)))
    assert len(graph.tasks) == 1
    assert graph.macs == prod(graph.outputs[0].shape) * c * prod(attributes["kernel_shape"])


@settings(max_examples=60)
@given(geometries(), CHANNELS, st.integers(0, 2))
def test_conv_transpose(folder, geometry, channels, extra):
    net, (space, attributes), (batch, groups, c, k) = Net(folder), geometry, channels
    if attributes["auto_pad"] == "NOTSET":
        attributes["output_padding"] = [min(extra, stride - 1) for stride in attributes["strides"]]
    weights, x = net.weight(groups * c, k, *attributes["kernel_shape"]), net.input(batch, groups * c, *space)
    graph = net.check(net.ConvTranspose(x, weights, net.weight(groups * k), group=groups, **attributes))
    assert graph.macs == batch * groups * c * k * prod(space) * prod(attributes["kernel_shape"])


@settings(max_examples=100)
@given(geometries(), st.sampled_from(["MaxPool", "AveragePool", "LpPool"]), st.booleans(), st.booleans())
def test_pool(folder, geometry, op, ceil, with_padding):
    net, (space, attributes) = Net(folder), geometry
    attributes["ceil_mode"] = int(ceil and attributes["auto_pad"] == "NOTSET")
    if op == "AveragePool":
        attributes["count_include_pad"] = int(with_padding)
    assert net.check(getattr(net, op)(net.input(1, 2, *space), **attributes)).macs == 0


@settings(max_examples=120)
@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"]),
    st.sampled_from(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    st.lists(st.integers(1, 13), min_size=4, max_size=4),
    st.booleans(),
)
def test_resize(folder, mode, transform, rounding, sizes, by_scale):
    net, scales = Net(folder), [1, 1, sizes[2] / 4, sizes[3] / 4]
    assume(not by_scale or min(sizes[0] * scales[2], sizes[1] * scales[3]) >= 1)
    target = [net.constant(net.rng.choice([scales]).astype("f4"))] if by_scale else ["", [1, 2, *sizes[2:]]]
    modes = {"mode": mode, "coordinate_transformation_mode": transform, "nearest_mode": rounding}
    assert net.check(net.Resize(net.input(1, 2, *sizes[:2]), "", *target, **modes)).macs == 0


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("opset", [7, 9, 10])
def test_upsampling_in_old_opsets(tmp_path, opset, mode):
    net, scales = Net(tmp_path, opset), [1.0, 1.0, 2.0, 3.0]
    x = net.input(1, 2, 4, 5)
    if opset == 7:
        y = net.Upsample(x, mode=mode, scales=scales)
    else:
        y = (net.Upsample if opset == 9 else net.Resize)(x, net.rng.choice([scales]).astype("f4"), mode=mode)
    assert net.check(y).tasks[0].output_shape == (2, 8, 15)


@pytest.mark.parametrize(
    ("shape", "weights", "groups", "loops"),
    [
        ((1, 4, 9), (6, 4, 3), 1, {"k": 6, "y": 7, "c": 4, "r": 3}),
        ((1, 4, 9, 8), (4, 1, 3, 3), 4, {"g": 4, "y": 7, "x": 6, "r": 3, "s": 3}),
        ((2, 4, 5, 9, 8), (6, 2, 2, 1, 1), 2, {"b": 2, "g": 2, "k": 3, "z": 4, "y": 9, "x": 8, "c": 2, "t": 2}),
    ],
)
def test_loop_names(net, shape, weights, groups, loops):
    (task,) = net.check(net.Conv(net.input(*shape), net.weight(*weights), group=groups)).tasks
    assert list(task.loops.items()) == list(loops.items())


def test_a_transposed_conv_whose_taps_do_not_overlap_has_no_halo(net):
    (task,) = net.check(net.ConvTranspose(net.input(1, 2, 8, 8), net.weight(2, 3, 2, 2), strides=[2, 2])).tasks
    assert task.operands[0].sources[0].region({"y": (4, 7)})[2] == range(2, 4)


def test_a_pool_over_the_whole_plane_can_be_tiled(net):
    (task,) = net.check(net.AveragePool(net.input(1, 4, 7, 7), kernel_shape=[7, 7])).tasks
    assert dict(task.kinds) == {"k": LoopKind.PARALLEL, "r": LoopKind.REDUCED, "s": LoopKind.REDUCED}


def test_padding_with_zeros_and_then_with_nothing(net):
    padded = net.Pad(net.Neg(net.Abs(net.input(1, 2, 4, 4))), [0, 0, 1, 1, 0, 0, 1, 1])
    graph = net.check(net.MaxPool(padded, kernel_shape=[3, 3], pads=[2] * 4))
    assert len(graph.tasks) == 2
