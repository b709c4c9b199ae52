"""Splits and tiles for tasks with a mask, which skips whole tiles only, and leaves later rows more to do."""

from bisect import bisect_left
from functools import lru_cache
from itertools import pairwise

from mapper.planning.analytical import PlanTarget
from simulator.cost import CostModel, LeafCost, Lifetime, Partition
from simulator.cost.leaf_cost import Producers
from simulator.cost.partition import Split
from simulator.estimate.tilings import Tiles
from simulator.graph import KEYS, ROWS, Mask, Task
from simulator.schedule.iterations import IterationSlice
from simulator.schedule.nodes import Leaf
from simulator.schedule.pieces import largest_part

_TILES_ACROSS = 16  # the keys that a row sees: the tiles on the mask's edge then add about a sixteenth to the work
_LEAST_TILE = 32
_UNTILED_SHARE = 0.8  # of SRAM: a piece that takes more is likely to be tiled anyway


def cheapest_under_mask(
    model: CostModel, target: PlanTarget, leaf: Leaf, partition: Partition, producers: Producers
) -> LeafCost:
    """The cost of a leaf: untiled, or with tiles that skip, and then perhaps with rows cut to equal work.

    Skipping is not always best, as pieces that skip different tiles cannot share their transfers.
    """
    untiled, task, iterations = model.price(leaf, partition, producers), partition.nest.task, partition.iterations
    if task.mask is None:
        return untiled
    costs = [untiled] if untiled.most_bytes(Lifetime.TASK) < target.capacity * _UNTILED_SHARE else []
    for split in dict.fromkeys((partition.split, _with_equal_pairs(task, iterations, partition.split))):
        own = model.partition(leaf.name, iterations, split, tuple(partition.cores.tolist()))
        costs.append(model.price(leaf.but(tiles=least_tiles(task, iterations, split)), own, producers))
    return min(costs, key=lambda cost: target.objective.of_leaf(cost.figures, model.problem.chip))


def least_tiles(task: Task, iterations: IterationSlice, split: Split) -> Tiles:
    """The fewest tiles with which a piece skips most of what the mask hides."""
    if task.mask is None:
        return ()
    size = max(min(task.loops[KEYS], task.mask.high - task.mask.low + 1) // _TILES_ACROSS, _LEAST_TILE)
    extents = {loop: largest_part(dict(split).get(loop, 1), iterations.extent(task, loop)) for loop in (ROWS, KEYS)}
    return tuple((loop, -(-extent // size)) for loop, extent in extents.items() if extent > size)


def at_least(tiles: Tiles, least: Tiles) -> Tiles:
    """`tiles`, made finer where `least` is. The keys stay innermost, so that a tile's state need not be carried."""
    counts = dict(tiles) | {loop: max(count, dict(tiles).get(loop, 1)) for loop, count in least}
    return tuple(sorted(counts.items(), key=lambda item: item[0] == KEYS)) if least else tiles


def _with_equal_pairs(task: Task, iterations: IterationSlice, split: Split) -> Split:
    """An even split, with its rows cut so that the mask leaves each part about as much to do."""
    parts = dict(split).get(ROWS)
    if task.mask is None or not isinstance(parts, int) or iterations.rows or task.loops[ROWS] < parts * _LEAST_TILE:
        return split
    sizes = _row_counts(task.mask, task.loops[ROWS], task.loops[KEYS], parts)
    return tuple((loop, sizes if loop == ROWS else own) for loop, own in split)


@lru_cache(maxsize=256)
def _row_counts(mask: Mask, rows: int, keys: int, parts: int) -> tuple[int, ...]:
    def pairs_before(row: int) -> int:
        return mask.pairs(range(row), range(keys))

    candidates = range(0, rows, _LEAST_TILE // 4)
    cuts = [0]
    for part in range(1, parts):
        place = bisect_left(candidates, pairs_before(rows) * part / parts, key=pairs_before)
        cuts.append(min(max(place * candidates.step, cuts[-1] + 1), rows - (parts - part)))
    return tuple(stop - start for start, stop in pairwise([*cuts, rows]))
