from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator.errors import StmapError
from simulator.tensor import Layout


def positions(layout):
    """Where each element lies, straight from the definition."""
    found = [layout.offset + int(np.dot(index, layout.strides)) for index in np.ndindex(layout.shape)]
    return np.array(found, np.int64).reshape(layout.shape)


def draw_shape(draw, count):
    shape = []
    for _ in range(draw(st.integers(0, 3))):
        shape.append(draw(st.sampled_from([d for d in range(1, max(count, 3) + 1) if count % d == 0])))
        count //= shape[-1]
    return (*shape, count)


def draw_view(draw, layout, array):
    """One random view, of the layout and of the array that mirrors it."""
    verb = draw(st.sampled_from(["view", "permute", "narrow", "squeeze", "unsqueeze", "broadcast"]))
    if verb == "view":
        shape = draw_shape(draw, array.size)
        reshaped = array.reshape(shape)
        if array.size == 0 or np.shares_memory(reshaped, array):
            return layout.view(shape), reshaped
        with pytest.raises(StmapError, match="make it contiguous first"):
            layout.view(shape)
        return layout, array
    if verb == "permute":
        order = draw(st.permutations(range(array.ndim)))
        return layout.permute(order), array.transpose(order)
    if verb == "narrow" and array.ndim:
        axis = draw(st.integers(-array.ndim, array.ndim - 1))
        cut = draw(st.slices(array.shape[axis]))
        kept = range(array.shape[axis])[cut]
        narrowed = array[(slice(None),) * (axis % array.ndim) + (cut,)]
        return layout.narrow(axis, max(kept.start, 0), len(kept), kept.step), narrowed
    if verb == "unsqueeze":
        axis = draw(st.integers(-array.ndim - 1, array.ndim))
        return layout.unsqueeze(axis), np.expand_dims(array, axis)
    if verb == "broadcast" and array.size < 50:
        shape = (2, *(draw(st.integers(1, 2)) if length == 1 else length for length in array.shape))
        return layout.broadcast_to(shape), np.broadcast_to(array, shape)
    return layout.squeeze(), array.squeeze()


@settings(max_examples=300)
@given(st.lists(st.integers(1, 4), max_size=4), st.data())
def test_chains_of_views_agree_with_numpy(shape, data):
    layout, array = Layout.contiguous(shape), np.arange(prod(shape)).reshape(shape)
    for _ in range(4):
        layout, array = draw_view(data.draw, layout, array)
        np.testing.assert_array_equal(positions(layout), array, strict=True)
        assert layout.is_contiguous == array.flags.c_contiguous
        assert layout.is_broadcast == (len(np.unique(array)) < array.size)
        assert layout.span == ((array.min(), array.max() + 1) if array.size else (0, 0))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-3, 3)), max_size=3), st.integers(-2, 9))
def test_as_strided_allows_exactly_what_stays_inside(axes, offset):
    parent = Layout.contiguous((2, 4), offset=5)
    shape, strides = tuple(length for length, _ in axes), tuple(stride for _, stride in axes)
    wanted = Layout(shape, strides, 5 + offset)
    if np.isin(positions(wanted), positions(parent)).all():
        assert parent.as_strided(shape, strides, offset) == wanted
    else:
        with pytest.raises(StmapError, match=r"outside \[5, 13\)"):
            parent.as_strided(shape, strides, offset)


def test_view_infers_one_length_and_squeeze_takes_one_axis():
    assert Layout.contiguous((2, 3, 4)).view((-1, 4)) == Layout((6, 4), (4, 1))
    assert Layout.contiguous((1, 3, 1)).squeeze(-1).shape == (1, 3)


@pytest.mark.parametrize(
    ("verb", "arguments", "message"),
    [
        ("view", [(4, 2)], "keep its 6 elements"),
        ("view", [(-1, -1)], "keep its 6 elements"),
        ("view", [(-2, -3)], "keep its 6 elements"),
        ("permute", [(0, 0)], "name each axis once"),
        ("narrow", [2, 0, 1], "no axis 2"),
        ("narrow", [1, 1, 2, 2], "leave axis 1"),
        ("narrow", [1, 0, 2, -1], "leave axis 1"),
        ("narrow", [1, 2, -1], "negative length"),
        ("narrow", [1, 0, 2, 0], "step of 0"),
        ("squeeze", [0], "cannot squeeze axis 0"),
        ("broadcast_to", [(4, 3)], "only lengths of 1"),
        ("broadcast_to", [(3,)], "only lengths of 1"),
        ("as_strided", [(2, 2), (1,)], "one stride for each axis"),
    ],
)
def test_refusals(verb, arguments, message):
    with pytest.raises(StmapError, match=message):
        getattr(Layout.contiguous((2, 3)), verb)(*arguments)
