"""What a tile costs its core."""

from math import prod
from typing import NamedTuple

from simulator.graph import BATCH
from simulator.replay.program import Routine
from simulator.schedule.nodes import LANES
from simulator.schedule.pieces import Box
from simulator.schedule.problem import Problem


class Effort(NamedTuple):
    macs: int
    array_cycles: int
    vector_ops: int  # before its outputs are finished
    outputs: int


class Efforts:
    def __init__(self, problem: Problem, routine: Routine) -> None:
        self._task, self.on_array = routine.task, routine.unroll != LANES
        self._unrolled: dict[str, int] = {}
        self._pass_cycles, core, cells = 1, problem.chip.core, problem.cells.get(routine.task.name)
        if cells and core.crossbar:  # all the arrays that hold a tile's weights work at once
            self._unrolled = {loop: self._task.loops[loop] for loop in cells.loops}
            self._pass_cycles = core.crossbar.cycles
        for loop, axis in zip(routine.unroll, core.array, strict=True) if self.on_array and not cells else ():
            if loop is not None:
                self._unrolled[loop] = axis.size * self._unrolled.get(loop, 1)
        self._known: dict[tuple[int | range, ...], Effort] = {}

    def of(self, box: Box) -> Effort:
        task = self._task
        key = tuple([own if loop in task.density else len(own) for loop, own in box.items()])
        if (effort := self._known.get(key)) is None:
            extents = {
                loop: sum(task.density[loop][own.start : own.stop]) if loop in task.density else len(own)
                for loop, own in box.items()
            }
            points = prod(extents.values())
            macs, ops = points * task.macs_per_point, points * task.ops_per_point
            passes = prod(-(-extent // self._unrolled.get(loop, 1)) for loop, extent in extents.items())
            outputs = prod(len(box[loop]) for loop in (BATCH, *task.output_loops))
            array, vector = (
                (passes * task.macs_per_point * self._pass_cycles, ops) if self.on_array else (0, ops + macs)
            )
            effort = self._known[key] = Effort(macs, array, vector, outputs)
        return effort
