"""Makes splits uneven where that evens out their work: over unlike cores, and under a mask."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from math import prod

import numpy as np

from mapper.planning.masks import least_tiles, with_equal_pairs
from simulator import Context, StmapError
from simulator.cost import CostModel, LoopNest
from simulator.cost.partition import Split
from simulator.graph import BATCH, ROWS
from simulator.jit import Floats
from simulator.schedule.iterations import IterationSlice, ParentContext
from simulator.schedule.nodes import part_count

_MOST_SIZES = 256  # that are tried for a part; a longer loop is shared out in larger units


def balance_splits(context: Context, model: CostModel) -> None:
    """Balances each even split that is not locked, and tiles what has a mask, so that it skips most of that."""
    mapping, by_name = context.mapping, context.graph.by_name
    if mapping.binding is None:
        return
    for name in by_name if len(context.chip.core_kinds) > 1 else context.graph.masked:
        leaf, iterations, cores = ParentContext.above(model.problem, mapping.path(name)).placed(mapping.leaf(name))
        split = leaf.split
        with suppress(StmapError):  # it is locked
            if all(isinstance(parts, int) for _, parts in split):
                split = balanced(model, name, iterations, split, [mapping.binding[core] for core in cores])
            if split != leaf.split:
                context.split(name, **dict(split))
            if not leaf.tiles and (tiles := least_tiles(by_name[name], iterations, split)):
                context.tile(name, **dict(tiles))


def evened(split: Split) -> tuple[tuple[str, int], ...]:
    return tuple((loop, part_count(parts)) for loop, parts in split)


def balanced(model: CostModel, task: str, iterations: IterationSlice, split: Split, cores: Sequence[int]) -> Split:
    """An even split over these physical cores, cut so that all the parts end together. Kinds cut its first loop."""
    chip, split = model.problem.chip, with_equal_pairs(model.nests[task].task, iterations, split)
    if (
        len(chip.core_kinds) == 1
        or not split
        or isinstance(split[0][1], tuple)
        or (split[0][0] == ROWS and iterations.rows)
    ):
        return split
    each = prod(part_count(parts) for _, parts in split[1:])
    starts = range(0, each * part_count(split[0][1]), each)
    kinds = tuple(frozenset(chip.kind_numbers[core] for core in cores[start : start + each]) for start in starts)
    if len(set(kinds)) == 1:
        return split
    return (split[0][0], _part_sizes(model.nests[task], iterations, split, kinds)), *split[1:]


@lru_cache(maxsize=4096)
def _part_sizes(
    nest: LoopNest, iterations: IterationSlice, split: Split, kinds: tuple[frozenset[int], ...]
) -> tuple[int, ...]:
    """`kinds` has the kinds of core that work on each part. The slowest of them sets the part's time."""
    loop, counts = split[0][0], dict(evened(split))
    extent = iterations.extent(nest.task, loop)
    unit = 1 << ((extent - 1) // _MOST_SIZES).bit_length()
    sizes = np.arange(unit, extent + unit, unit)
    boxes = np.tile(
        [-(-iterations.extent(nest.task, own) // counts.get(own, 1)) for own in nest.loops], (len(sizes), 1)
    )
    boxes[:, nest.loops[loop]] = np.minimum(sizes, extent)
    by_kind = {kind: nest.core_models[kind].box_costs(boxes).cycles.min(axis=1) for kind in frozenset().union(*kinds)}
    times = np.array([np.max([by_kind[kind] for kind in own], axis=0) for own in kinds])  # [part, size]
    soonest = np.partition(times.ravel(), len(sizes) - 1)[len(sizes) - 1]
    parts = np.maximum((times <= soonest).sum(axis=1) * unit, 1).tolist()
    for place in reversed(range(len(parts))):
        parts[place] = max(parts[place] - max(sum(parts) - extent, 0), 1)
    return tuple(parts)


def relative_speeds(model: CostModel, tasks: Sequence[str], cores: int) -> Floats:
    """Of each of the first logical cores on these tasks, with 1 for the fastest."""
    chip = model.problem.chip
    cycles = np.full(len(chip.core_kinds), 1e-9)
    for nest in map(model.nests.__getitem__, tasks if len(cycles) > 1 else ()):
        whole = np.array([[model.problem.batch if loop == BATCH else nest.task.loops[loop] for loop in nest.loops]])
        cycles += [kind.box_costs(whole).cycles.min() for kind in nest.core_models]
    own = cycles[[chip.kind_numbers[core] for core in chip.live_cores[:cores]]]
    return np.asarray(own.min() / own)
