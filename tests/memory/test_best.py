import numpy as np
import pytest

from simulator.errors import StmapError
from simulator.memory import best, find_overlap, live_bytes, peak_bytes, plan
from simulator.memory.skyline import FOUND, IMPOSSIBLE, Heuristics, Sections, search
from tests.memory.problems import layers, packed, scattered


def checked_peak(problem, **options):
    offsets = plan(*problem, **options)
    assert find_overlap(*problem, offsets) is None
    assert offsets.min(initial=0) >= 0
    assert not (offsets % options.get("alignment", 1)).any()
    return peak_bytes(problem[2], offsets)


def brute_force(lower, upper, size):
    """The least peak, found by trying every address for every buffer."""
    buffers = sorted(zip(lower.tolist(), upper.tolist(), size.tolist(), strict=True))

    def fits(capacity, placed):
        if len(placed) == len(buffers):
            return True
        birth, death, length = buffers[len(placed)]
        taken = sum(mask for until, mask in placed if until > birth)
        masks = (((1 << length) - 1) << offset for offset in range(capacity - length + 1))
        return any(fits(capacity, [*placed, (death, mask)]) for mask in masks if not mask & taken)

    return next(peak for peak in range(live_bytes(lower, upper, size), size.sum() + 1) if fits(peak, []))


def brimming(seed, capacity=6, times=20):
    """A small problem that is full at all times, and so cannot always be packed without gaps."""
    random, buffers = np.random.default_rng(seed), []
    for time in range(times):
        while free := capacity - sum(size for _, upper, size in buffers if upper > time):
            buffers.append((time, time + random.integers(1, 4), min(free, random.integers(1, 7))))
    return tuple(np.array(buffers).T)


@pytest.fixture
def searches(monkeypatch):
    """The work of each search that `best` runs."""
    works = []

    def counted(*arguments):
        result = search(*arguments)
        works.append(result[2])
        return result

    monkeypatch.setattr(best, "search", counted)
    return works


def test_best_and_each_verdict_agree_with_brute_force():
    above_the_bound = 0
    for seed in range(600):
        problem, random = brimming(seed), np.random.default_rng(seed)
        least = brute_force(*problem)
        above_the_bound += least > live_bytes(*problem)
        assert checked_peak(problem, strategy="best") == least
        sections, count = Sections.of(*problem), len(problem[0])
        order = Heuristics(random.random(count), np.ones(count), 0.02, 0.5, seed % 7 + 1, 10**9, random.random(count))
        verdict, offsets, _ = search(sections, least, order, 10**9, 10**9)
        assert verdict == FOUND
        assert find_overlap(*problem, offsets) is None
        assert search(sections, least - 1, order, 10**9, 10**9)[0] == IMPOSSIBLE
        assert search(sections, least, order._replace(restart_after=3), 100, 10**9)[0] != IMPOSSIBLE
    assert above_the_bound >= 3


@pytest.mark.parametrize("seed", range(10))
def test_the_buffers_of_a_core_reach_the_bound(seed):
    problem = layers(seed, 60)
    assert checked_peak(problem, strategy="best") == live_bytes(*problem) < checked_peak(problem)


@pytest.mark.parametrize("seed", range(3))
def test_a_hidden_perfect_packing_is_found(seed):
    assert checked_peak(packed(seed, 200), strategy="best", effort=10**9) == 1024


@pytest.mark.parametrize("alignment", [1, 24, 64])
@pytest.mark.parametrize("effort", [0, 1, 10**6])
def test_best_is_never_worse_than_first_fit(alignment, effort):
    for seed in range(10):
        problem = scattered(seed, 8 + 5 * seed, largest=200)
        peak = checked_peak(problem, strategy="best", alignment=alignment, effort=effort)
        assert peak <= checked_peak(problem, alignment=alignment)


def test_a_crowded_problem_improves_without_a_search():
    problem = scattered(0, 1500)
    assert checked_peak(problem, strategy="best", effort=0) < checked_peak(problem)


def test_effort_bounds_the_work_and_fixes_the_plan(searches):
    problem = packed(0, 400, holes=0.1)
    first = plan(*problem, strategy="best", effort=3_000_000)
    assert 2_000_000 < sum(searches) < 3_100_000
    assert plan(*problem, strategy="best", effort=3_000_000).tolist() == first.tolist()


def test_seconds_bound_the_search(searches, monkeypatch):
    monkeypatch.setattr(best, "monotonic", lambda: 100.0 * len(searches))
    checked_peak(packed(0, 400, holes=0.1), strategy="best", seconds=250)
    assert len(searches) == 3


def test_the_search_stops_once_the_plan_fits(searches):
    problem = packed(0, 400, holes=0.1)
    first_fit = checked_peak(problem)
    assert checked_peak(problem, strategy="best", capacity=first_fit) == first_fit
    assert not searches
    assert checked_peak(problem, strategy="best", capacity=1300) <= 1300 < first_fit
    assert sum(searches) < 1_000_000


def test_huge_sizes_and_times_do_not_overflow():
    lower, upper, size = layers(0, 20)
    problem = (lower - 10) * 2**50, (upper - 10) * 2**50, size * 2**38 + 1
    assert checked_peak(problem, strategy="best") == live_bytes(*problem)


@pytest.mark.parametrize("strategy", ["first-fit", "best"])
def test_buffers_with_no_size_or_no_life_take_no_room(strategy):
    assert plan([], [], [], strategy=strategy).tolist() == []
    assert plan([0, 0, 1, 0], [2, 2, 1, 2], [4, 0, 3, 4], strategy=strategy).tolist() == [0, 0, 0, 4]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"strategy": "bset"}, "did you mean 'best'"),
        ({"alignment": -4}, "alignment of -4"),
        ({"capacity": -1}, "capacity cannot be -1"),
        ({"seconds": float("nan")}, "seconds cannot be nan"),
        ({"upper": [1]}, "equally long"),
        ({"lower": [0, 3]}, r"buffer 1 has lifetime \[3, 2\)"),
        ({"size": [-1, 1]}, "buffer 0 .* size -1"),
        ({"size": [2**62, 2**62]}, r"more than 2\^60"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(StmapError, match=message):
        plan(**{"lower": [0, 1], "upper": [2, 2], "size": [4, 4], **change})
