import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator.graph import Clamp, variable
from simulator.graph.view import View, axes

FLOAT = np.dtype(np.float32)


def some_shape(data, size):
    shape = []
    for _ in range(data.draw(st.integers(0, 3))):
        shape.append(data.draw(st.sampled_from([n for n in range(1, size + 1) if size % n == 0])))
        size //= shape[-1]
    return [*shape, size]


def rearranged(data, view, array):
    axis = data.draw(st.integers(0, array.ndim - 1))
    match data.draw(st.sampled_from(["reshape", "transpose", "slice", "broadcast", "pad"])):
        case "reshape":
            shape = some_shape(data, array.size)
            return view.reshape(shape), array.reshape(shape)
        case "transpose":
            order = data.draw(st.permutations(range(array.ndim)))
            return view.transpose(order), array.transpose(order)
        case "slice":
            start, step = data.draw(st.integers(0, array.shape[axis] - 1)), data.draw(st.sampled_from([1, 2, -1, -3]))
            run = range(array.shape[axis])[start::step]
            return view.narrow(axis, start, len(run), step), array.take(run, axis)
        case "broadcast":
            return view.broadcast([2, *array.shape]), np.broadcast_to(array, [2, *array.shape])
    before, after = data.draw(st.integers(0, 2)), data.draw(st.integers(0, 2))
    padded = np.pad(array, [(before, after) if own == axis else (0, 0) for own in range(array.ndim)])
    indices = [index - before * (own == axis) for own, index in enumerate(axes(padded.shape))]
    return View(padded.shape, FLOAT, view.around(indices)), padded


@settings(max_examples=250)
@given(st.data())
def test_chains_of_views_match_numpy(data):
    stored = np.arange(1, 73, dtype=FLOAT).reshape(some_shape(data, 72))
    view, array = View.of("x", stored.shape, FLOAT), stored
    for _ in range(data.draw(st.integers(1, 6))):
        view, array = rearranged(data, view, array)
    np.testing.assert_array_equal(view.evaluate(lambda _: stored), array, strict=True)


def test_a_reshape_and_its_inverse_cancel():
    view = View.of("x", (6, 4, 10), FLOAT)
    assert view.reshape([8, 30]).reshape([240]).reshape([6, 4, 10]).sources == view.sources


def test_a_source_that_can_never_hold_is_dropped():
    assert View.of("x", (4,), FLOAT).around([variable("i0", 3) + 4]) == ()


def test_guards_on_one_expression_merge():
    once = View((8,), FLOAT, View.of("x", (4,), FLOAT).around([variable("i0", 8) - 2]))
    (source,) = once.around([variable("i0", 12) - 1])
    assert source.guards == (Clamp(variable("i0", 12), 3, 6),)


def test_impossible_views_are_refused():
    view = View.of("x", (6, 4), FLOAT)
    with pytest.raises(ValueError, match=r"\[6, 4\] cannot become \[5, 5\]"):
        view.reshape([5, 5])
    with pytest.raises(ValueError, match="do not lie in an axis of 4"):
        view.narrow(1, 2, 3)
