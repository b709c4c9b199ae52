"""Shares out cores among the stages of a pipeline."""

from math import prod

import numpy as np

from mapper.planning.analytical import AnalyticalModel, PlanTarget
from mapper.planning.segments import Segment, crossing_bytes
from simulator.estimate.splits import Estimates, RunShape
from simulator.jit import Floats, Ints

Stages = list[tuple[tuple[str, ...], range]]

_PINNED_SHARE = 0.6  # of a core that pinned weights may fill, beside a pipeline's buffers
_HEAVY_CUT = 0.25  # of a stage's work: the imbalance that is worth not cutting at the largest tensor


def assign_stages(analytical: AnalyticalModel, target: PlanTarget, segment: Segment) -> Stages:
    """Each stage's tasks and logical cores, in proportion to its time, with cuts where little crosses.

    Where there are chips enough, they are what is shared out, so that only the cuts cross between them.
    """
    tasks, chip = segment.tasks, analytical.problem.chip
    stages = min(segment.stages, len(tasks), target.cores)
    if stages == 1:
        return [(tasks, range(target.cores))]
    # On few cores a task's time says how much work it is, and not how badly it splits.
    run = RunShape(segment.samples, segment.bands, max(target.cores // stages, 1))
    work = np.array([Estimates(*analytical.ranking(task, run, target).best[0]).cycles for task in tasks])
    shapes = [analytical.footprints(task) for task in tasks]
    pinned = np.array([shape.resident[0] @ shape.is_weight for shape in shapes]) * (not chip.has_dram)
    pinned /= _PINNED_SHARE * target.capacity
    cuts = _cuts(
        np.maximum(work / work.sum(), pinned / target.cores), crossing_bytes(analytical.problem, tasks), stages
    )
    per_chip = prod(chip.levels[0].grid)
    unit = per_chip if target.cores >= stages * per_chip and target.cores % per_chip == 0 else 1
    counts = _counts(np.add.reduceat(work, cuts[:-1]), np.add.reduceat(pinned, cuts[:-1]) / unit, target.cores // unit)
    ends = (unit * counts.cumsum()).tolist()
    return [(tasks[cuts[s] : cuts[s + 1]], range(ends[s] - unit * int(counts[s]), ends[s])) for s in range(stages)]


def _cuts(loads: Floats, crossing: Floats, stages: int) -> list[int]:
    before, cuts = np.concatenate([[0], loads.cumsum()]) / loads.sum(), [0]
    heaviness = _HEAVY_CUT * crossing / max(crossing.max(), 1)
    for stage in range(1, stages):
        allowed = np.arange(cuts[-1] + 1, len(loads) - (stages - stage) + 1)
        cuts.append(int(allowed[(np.abs(before[allowed] * stages - stage) + heaviness[allowed]).argmin()]))
    return [*cuts, len(loads)]


def _counts(work: Floats, least: Floats, total: int) -> Ints:
    """Each further unit goes to the stage that is furthest from its `least`, and once none is, to the slowest."""
    counts = np.ones(len(work), np.int64)
    for _ in range(total - len(work)):
        counts[((least if (least > counts).any() else work) / counts).argmax()] += 1
    return counts
