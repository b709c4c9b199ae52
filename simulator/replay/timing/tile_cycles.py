"""Counts the cycles and operations of a tile."""

from math import prod
from typing import NamedTuple

from simulator.graph import BATCH
from simulator.replay.program import TaskProgram
from simulator.schedule.nodes import LANES
from simulator.schedule.pieces import Box
from simulator.schedule.problem import Problem


class TileCycles(NamedTuple):
    macs: int
    array_cycles: int
    vector_ops: int  # without the epilogue
    outputs: int


class TileCycleCounter:
    def __init__(self, problem: Problem, task_program: TaskProgram) -> None:
        self._task, self.on_array = task_program.task, task_program.unroll != LANES
        self._unrolled: dict[str, int] = {}
        self._pass_cycles, core, cells = 1, problem.chip.core, problem.cells.get(task_program.task.name)
        if cells and core.crossbar:  # all the arrays that hold a tile's weights work at once
            self._unrolled = {loop: self._task.loops[loop] for loop in cells.loops}
            self._pass_cycles = core.crossbar.cycles
        for loop, axis in zip(task_program.unroll, core.array, strict=True) if self.on_array and not cells else ():
            if loop is not None:
                self._unrolled[loop] = axis.size * self._unrolled.get(loop, 1)
        self._known: dict[tuple[int | range, ...], TileCycles] = {}

    def of(self, box: Box) -> TileCycles:
        task = self._task
        key = tuple([own if loop in task.density else len(own) for loop, own in box.items()])
        if (cycles := self._known.get(key)) is None:
            extents = {
                loop: sum(task.density[loop][own.start : own.stop]) if loop in task.density else len(own)
                for loop, own in box.items()
            }
            points = prod(extents.values())
            macs, ops = points * task.macs_per_point, points * task.ops_per_point
            passes = prod(-(-extent // self._unrolled.get(loop, 1)) for loop, extent in extents.items())
            outputs = prod(len(box[loop]) for loop in (BATCH, *task.output_loops))
            array = passes * task.macs_per_point * self._pass_cycles if self.on_array else 0
            vector = ops if self.on_array else ops + macs
            cycles = self._known[key] = TileCycles(macs, array, vector, outputs)
        return cycles
