from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pytest

from mapper.planning.packing import Candidates, Packer, Pressure

CORES = 3
PIECES = np.array([1, 2, 3])
TABLE = SimpleNamespace(split=lambda row: (("k", row + 1),))


def random_packer(seed, capacities):
    """Three tasks on cores of 100 units. More pieces are cheaper and smaller, but take more in all."""
    rng = np.random.default_rng(seed)
    tasks = []
    for _ in range(3):
        use = np.ceil(rng.uniform(10, 90, (capacities, 1)) / PIECES ** rng.uniform(0.3, 1))
        cost = rng.uniform(0.5, 2) / PIECES
        kept = np.ceil(rng.uniform(0, 30) / PIECES)
        tasks.append(Candidates([(TABLE, row) for row in range(3)], PIECES, cost, cost, use, kept))
    taken = rng.integers(0, 20, (capacities, CORES)).astype(float)
    last_reader = np.array([rng.integers(1, 3), 2, 2])
    return Packer(tasks, last_reader, np.full(capacities, 100.0), taken, np.zeros(CORES, int))


def cost_if_it_fits(packer, cores_of):
    used, kept = packer.taken.copy(), np.zeros((len(cores_of), CORES))
    for number, (task, cores) in enumerate(zip(packer.tasks, cores_of, strict=True)):
        used[:, cores] += task.use[:, len(cores) - 1, None]
        kept[number : packer.last_reader[number] + 1, cores] += task.kept[len(cores) - 1]
    used[0] += kept.max(axis=0)
    costs = (task.cost[len(cores) - 1] for task, cores in zip(packer.tasks, cores_of, strict=True))
    return sum(costs) if (used <= 100).all() else np.inf


@pytest.mark.parametrize("capacities", [1, 2, 3])
def test_packings_are_legal_and_near_the_best_of_all(capacities):
    subsets = [list(cores) for count in PIECES for cores in combinations(range(CORES), count)]
    ratios = []
    for seed in range(40):
        packer, found = random_packer(seed, capacities), []
        for pressure in (Pressure(1, 0.02), Pressure(0.9, 1.5), Pressure(0.75, 6), Pressure(0, 100, 30)):
            placements, lacking = packer.pack(pressure)
            assert all(placement.split == (("k", len(set(placement.cores))),) for placement in placements)
            found.append(cost_if_it_fits(packer, [placement.cores for placement in placements]))
            assert lacking.any() == (found[-1] == np.inf)
        if (best := min(cost_if_it_fits(packer, cores) for cores in product(subsets, repeat=3))) < np.inf:
            ratios.append(min(found) / best)
    packed = [ratio for ratio in ratios if ratio < np.inf]
    # The packer is greedy. It packs 82% to 97% of those that can be, at 1.01 to 1.09 times the least cost.
    assert len(packed) >= 0.8 * len(ratios) > 20
    assert np.mean(packed) < 1.1


def test_stages_share_no_core():
    for seed in range(20):
        placements, _ = random_packer(seed, 2).pack(Pressure(1, 0.02), stages=2)
        assert [placements[0].stage, placements[-1].stage] == [0, 1]
        assert all(a.stage == b.stage or not set(a.cores) & set(b.cores) for a, b in combinations(placements, 2))
