"""Index expressions simplify as they are built; NumPy, which does not, says what they must equal."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from simulator.graph import constant, variable

EXTENTS = {"a": 12, "b": 5, "c": 8}
POINT = dict(zip(EXTENTS, np.indices(tuple(EXTENTS.values())), strict=True))
SMALL = st.integers(-8, 8)
DIVISORS = st.sampled_from([1, 2, 3, 4, 6, 8, 12])


def grown(pairs):
    """Each pair is an index, and its value at every point."""
    return st.one_of(
        st.builds(lambda x, y: (x[0] + y[0], x[1] + y[1]), pairs, pairs),
        st.builds(lambda x, n: (x[0] + n, x[1] + n), pairs, SMALL),
        st.builds(lambda x, n: (x[0] * n, x[1] * n), pairs, SMALL),
        st.builds(lambda x, n: (x[0] // n, x[1] // n), pairs, DIVISORS),
        st.builds(lambda x, n: (x[0] % n, x[1] % n), pairs, DIVISORS),
        st.builds(lambda x, n, m: (x[0].clamp(n, n + m), np.clip(x[1], n, n + m)), pairs, SMALL, DIVISORS),
    )


LEAVES = st.sampled_from([(variable(name, extent), POINT[name]) for name, extent in EXTENTS.items()])
PAIRS = st.recursive(LEAVES, grown, max_leaves=5)


@settings(max_examples=300)
@given(PAIRS)
def test_simplifying_keeps_every_value(pair):
    index, values = pair
    assert (index.at(POINT) == values).all()


@settings(max_examples=200)
@given(PAIRS, st.data())
def test_an_interval_covers_its_box_in_strides(pair, data):
    index, values = pair
    ranges = {name: tuple(sorted(data.draw(st.integers(0, n - 1)) for _ in "ab")) for name, n in EXTENTS.items()}
    first, last = index.interval(ranges)
    inside = values[tuple(slice(low, high + 1) for low, high in ranges.values())]
    assert np.isin(inside, range(first, last + 1, index.stride)).all()
    corner = {name: (low, low) for name, (low, _) in ranges.items()}
    assert index.interval(corner) == (inside.flat[0], inside.flat[0])


@given(PAIRS, PAIRS)
def test_substitution_composes(outer, inner):
    substituted = outer[0].substitute({"a": inner[0] % EXTENTS["a"]})
    assert (substituted.at(POINT) == outer[1][inner[1] % EXTENTS["a"], POINT["b"], POINT["c"]]).all()


def test_digits_join_again():
    flat = variable("a", 60)
    assert flat // 12 * 12 + flat // 4 % 3 * 4 + flat % 4 == flat


def test_heads_separate_exactly():
    head, feature = variable("g", 12), variable("k", 64)
    assert ((head * 64 + feature) // 64, (head * 64 + feature) % 64) == (head, feature)


def test_nested_clamps_become_one():
    row = variable("y", 20)
    assert (row.clamp(2, 15) - 1).clamp(0, 9) == (row - 1).clamp(1, 9)
    assert row.clamp(30, 40) == constant(30)
