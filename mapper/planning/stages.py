"""Shares out cores among the stages of a pipeline."""

import numpy as np

from mapper.planning.analytical import AnalyticalModel, PlanTarget
from mapper.planning.balance import relative_speeds
from mapper.planning.segments import Segment, crossing_bytes
from simulator.estimate.splits import Estimates, RunShape
from simulator.jit import Floats, Ints

Stages = list[tuple[tuple[str, ...], range]]

_PINNED_SHARE = 0.6  # of a core that pinned weights may fill, beside a pipeline's buffers
_CROSSING_COST = 0.25  # of a stage's work: the imbalance that is worth not cutting at the largest tensor


def assign_stages(analytical: AnalyticalModel, target: PlanTarget, segment: Segment) -> Stages:
    """Each stage's tasks and logical cores, in proportion to its time, with cuts where little crosses.

    If there are enough chips, stages get whole chips, so that only the tensors at the cuts cross between chips.
    """
    tasks, chip = segment.tasks, analytical.problem.chip
    stages = min(segment.stages, len(tasks), target.cores)
    if stages == 1:
        return [(tasks, range(target.cores))]
    # Work is estimated on a stage's share of the cores. On all of them, it would mostly show how badly a task splits.
    run = RunShape(segment.samples, segment.bands, max(target.cores // stages, 1))
    work = np.array([Estimates(*analytical.ranking(task, run, target).best[0]).cycles for task in tasks])
    shapes = [analytical.footprints(task) for task in tasks]
    pinned = np.array([shape.resident.whole @ shape.is_weight for shape in shapes]) * (not chip.has_dram)
    pinned /= _PINNED_SHARE * target.capacity
    loads = np.maximum(work / work.sum(), pinned / target.cores)
    cuts = _cuts(loads, crossing_bytes(analytical.problem, tasks), stages)
    per_chip = chip.cores_per_chip
    unit = per_chip if target.cores >= stages * per_chip and target.cores % per_chip == 0 else 1
    least = np.add.reduceat(pinned, cuts[:-1]) / unit
    counts = apportion(np.add.reduceat(work, cuts[:-1]), target.cores // unit, least)
    ends = [0, *(unit * counts.cumsum()).tolist()]
    if unit == 1 and len(chip.core_kinds) > 1:
        ends = _ends_by_speed(counts, relative_speeds(analytical.model, tasks, target.cores))
    return [(tasks[cuts[s] : cuts[s + 1]], range(ends[s], ends[s + 1])) for s in range(stages)]


def _ends_by_speed(counts: Ints, speeds: Floats) -> list[int]:
    """The first core of each stage and the end of the last, if the stages share the cores' speed as `counts` do."""
    ends, before = [0], speeds.cumsum() / speeds.sum()
    for stage, share in enumerate((counts.cumsum() / counts.sum()).tolist(), 1):
        nearest = int(np.abs(before - share).argmin()) + 1
        ends.append(min(max(nearest, ends[-1] + 1), len(speeds) - (len(counts) - stage)))
    return ends


def _cuts(loads: Floats, crossing: Floats, stages: int) -> list[int]:
    before = np.concatenate([[0], loads.cumsum()]) / loads.sum()
    cuts = [0]
    crossing_cost = _CROSSING_COST * crossing / max(crossing.max(), 1)
    for stage in range(1, stages):
        allowed = np.arange(cuts[-1] + 1, len(loads) - (stages - stage) + 1)
        cuts.append(int(allowed[(np.abs(before[allowed] * stages - stage) + crossing_cost[allowed]).argmin()]))
    return [*cuts, len(loads)]


def apportion(work: Floats, total: int, least: Floats | float = 0.0) -> Ints:
    """Shares out units one at a time: to the stage furthest below its `least`, or else to the one with most work."""
    counts = np.ones(len(work), np.int64)
    for _ in range(total - len(work)):
        counts[((least if np.any(least > counts) else work) / counts).argmax()] += 1
    return counts
