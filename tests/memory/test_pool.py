import numpy as np
import pytest

from simulator.errors import InfeasibleError, StmapError
from simulator.memory import Pool, peak_bytes, plan
from tests.memory.problems import scattered


def test_blocks_follow_one_another():
    pool = Pool()
    assert [pool.alloc(size) for size in (24, 32, 16, 40)] == [0, 24, 56, 72]
    assert (pool.used, pool.peak) == (112, 112)
    assert plan([0] * 4, [1] * 4, [24, 32, 16, 40]).tolist() == [0, 24, 56, 72]


def test_free_neighbours_merge():
    pool = Pool(40)
    first, second, third, _ = (pool.alloc(10) for _ in range(4))
    pool.free(first)
    pool.free(third)
    with pytest.raises(InfeasibleError, match="no gap holds 11 bytes, with 20 of 40 in use"):
        pool.alloc(11)
    pool.free(second)
    assert pool.alloc(30) == 0
    assert (pool.used, pool.peak) == (40, 40)


def test_refusals():
    pool = Pool()
    pool.free(pool.alloc(8))
    with pytest.raises(StmapError, match="no block starts at address 0"):
        pool.free(0)
    with pytest.raises(StmapError, match="1 or more"):
        pool.alloc(0)
    with pytest.raises(StmapError, match="alignment of 0"):
        Pool(alignment=0)


@pytest.mark.parametrize("alignment", [1, 3, 16])
@pytest.mark.parametrize("seed", range(5))
def test_the_first_fit_plan_is_what_a_pool_gives(seed, alignment):
    lower, upper, size = scattered(seed, 200, horizon=60, longest=12, largest=40)
    pool, addresses = Pool(alignment=alignment), np.zeros_like(size)
    for time in range(upper.max() + 1):
        for buffer in np.flatnonzero(upper == time):
            pool.free(addresses[buffer])
        for buffer in np.flatnonzero(lower == time):
            addresses[buffer] = pool.alloc(size[buffer])
    assert plan(lower, upper, size, alignment=alignment).tolist() == addresses.tolist()
    assert (pool.used, pool.peak) == (0, peak_bytes(size, addresses))
