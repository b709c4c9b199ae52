from itertools import product

import numpy as np
import pytest

from mapper.planning.legalize import legalize_memory
from tests.mapper.problems import PAIR, chip, graph
from tests.planning.problems import planning

TILINGS = [{}, {"y": 2}, {"y": 8}, {"k": 8}, {"y": 8, "x": 8}, {"k": 8, "y": 8, "x": 8, "c": 8}]


@pytest.fixture(scope="module")
def start():
    context, analytical, target = planning(graph("two_conv"), chip(PAIR))
    context.fuse("a", "b")
    context.store("*", weights="hold")
    return context, analytical, target


@pytest.fixture(scope="module")
def all_repairs(start):
    """The metrics of every combination of some tilings with every residence."""
    found = []
    for output, *choices in product(("keep", "spill"), *[list(product(("hold", "stream"), TILINGS))] * 2):
        fork = start[0].fork()
        fork.store("a", output=output)
        for task, (weights, tiles) in zip("ab", choices, strict=True):
            fork.store(task, weights=weights)
            fork.tile(task, **tiles)
        found.append(fork.evaluate())
    return found


def test_the_repair_fits_whatever_can_be_fitted(start, all_repairs):
    context, analytical, target = start
    peaks = [metrics.peak_memory_bytes for metrics in all_repairs]
    ratios = []
    for capacity in np.geomspace(min(peaks), context.evaluate().peak_memory_bytes - 1, 12).round().astype(int):
        fork = context.fork()
        legalize_memory(fork, analytical, target._replace(capacity=int(capacity)))
        assert fork.evaluate().peak_memory_bytes <= capacity
        least = min(metrics.energy_pj for metrics in all_repairs if metrics.peak_memory_bytes <= capacity)
        ratios.append(fork.evaluate().energy_pj / least)
    # It picks finer tilings than these, so it mostly wins. It loses up to 4.3 times where held weights just fit, as
    # it tiles into the little room beside them before it streams them.
    assert np.median(ratios) < 0.5 and max(ratios) < 4.5


def test_a_mapping_that_fits_is_left_alone(start):
    context, analytical, target = start
    fork = context.fork()
    legalize_memory(fork, analytical, target._replace(capacity=context.evaluate().peak_memory_bytes))
    assert fork.mapping == context.mapping
