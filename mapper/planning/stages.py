"""Shares out cores among the stages of a pipeline."""

import numpy as np

from mapper.planning.advisor import Advisor, Aim
from mapper.planning.segments import Segment
from mapper.planning.splits import Estimates, Run

Stages = list[tuple[tuple[str, ...], range]]


def share_out(advisor: Advisor, aim: Aim, segment: Segment) -> Stages:
    """Each stage's tasks and logical cores, in proportion to its time on one core."""
    stages = min(segment.stages, len(segment.tasks), aim.cores)
    if stages == 1:
        return [(segment.tasks, range(aim.cores))]
    run = Run(segment.samples, segment.bands, aim.cores)
    work = np.array([Estimates(*advisor.ranking(task, run, aim).best[0]).cycles for task in segment.tasks], float)
    before = np.concatenate([[0], work.cumsum()]) / work.sum()
    cuts = [0]
    for stage in range(1, stages):
        allowed = np.arange(cuts[-1] + 1, len(work) - (stages - stage) + 1)
        cuts.append(int(allowed[np.abs(before[allowed] - stage / stages).argmin()]))
    cuts.append(len(work))
    loads, counts = np.diff(before[cuts]), np.ones(stages, np.int64)
    for _ in range(aim.cores - stages):
        counts[(loads / counts).argmax()] += 1
    ends = counts.cumsum().tolist()
    return [
        (segment.tasks[cuts[stage] : cuts[stage + 1]], range(ends[stage] - int(counts[stage]), ends[stage]))
        for stage in range(stages)
    ]
