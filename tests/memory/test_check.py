import numpy as np

from simulator.memory import Overlap, find_overlap, live_bytes
from tests.memory.problems import scattered


def test_an_overlap_names_both_buffers_and_the_time():
    lower, upper, size = [0, 0, 3], [5, 3, 9], [8, 8, 8]
    assert find_overlap(lower, upper, size, [0, 8, 8]) is None
    assert find_overlap(lower, upper, size, [0, 8, 7]) == Overlap(first=0, second=2, time=3, address=7)


def test_the_checker_and_the_bound_agree_with_painting_every_byte():
    verdicts = set()
    for seed in range(300):
        lower, upper, size = scattered(seed, 5, horizon=6, longest=4, largest=4)
        upper, size, offsets = upper - 1, size - 1, np.random.default_rng([seed, 1]).integers(0, 6, 5)
        owners = np.zeros((10, 10), int)
        for birth, death, start, length in zip(lower, upper, offsets, size, strict=True):
            owners[birth:death, start : start + length] += 1
        overlap = find_overlap(lower, upper, size, offsets)
        assert (overlap is None) == (owners.max() <= 1)
        assert overlap is None or owners[overlap.time, overlap.address] > 1
        assert live_bytes(lower, upper, size) == owners.sum(axis=1).max()
        verdicts.add(overlap is None)
    assert verdicts == {True, False}
