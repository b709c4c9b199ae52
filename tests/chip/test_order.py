from itertools import pairwise, product
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simulator.chip import load_chip
from simulator.chip.order import core_order


def is_a_walk(order):
    return all(abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1 for a, b in pairwise(order))


def run_shapes(order, length):
    """The width and height of each aligned run."""
    return np.ptp(np.array(order[: len(order) // length * length]).reshape(-1, length, 2), axis=1) + 1


@pytest.mark.parametrize("width", range(1, 19))
def test_any_rectangle_is_walked_from_its_corner_in_compact_runs(width):
    for height in range(1, 19):
        order = core_order([(width, height)])
        assert sorted(order) == list(product(range(width), range(height)))
        assert order[0] == (0, 0)
        assert is_a_walk(order)
        for length in (4, 8, 16, 32, 64):
            if length <= min(width, height) ** 2:
                assert run_shapes(order, length).sum(axis=1).max() <= 3.5 * length**0.5


@pytest.mark.parametrize("grids", [[(32, 32)], [(16, 4)], [(2, 8)], [(4, 4), (2, 2)], [(2, 2), (8, 4)]])
def test_runs_on_powers_of_two_are_whole_rectangles(grids):
    order = core_order(grids)
    for length in (2**power for power in range(1, len(order).bit_length())):
        assert set(run_shapes(order, length).prod(axis=1)) == {length}


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 4)), min_size=2, max_size=3))
def test_each_block_is_filled_before_the_next(grids):
    order = core_order(grids)
    assert order[0] == (0, 0)
    assert len(set(order)) == len(order) == prod(x * y for x, y in grids)
    for depth in range(1, len(grids) + 1):
        size = np.prod(grids[:depth], axis=0)
        blocks = (np.array(order) // size).reshape(-1, size.prod(), 2)
        assert (blocks == blocks[:, :1]).all()


@pytest.mark.parametrize("chip", [(2, 2), (4, 4), (3, 3), (4, 3), (2, 5), (16, 10)])
def test_the_walk_steps_from_one_chip_to_the_next(chip):
    assert [board for board in product(range(1, 6), repeat=2) if not is_a_walk(core_order([chip, board]))] == []


def test_dead_cores_are_skipped():
    whole, damaged = load_chip("tile16"), load_chip("tile16", ["faults.cores=[[0,0],[2,1]]"])
    assert damaged.live_cores == tuple(core for core in whole.live_cores if core not in (0, 6))
