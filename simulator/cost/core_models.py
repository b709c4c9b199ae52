"""A task on one kind of core: its unrollings, and what the core model makes of its boxes."""

from collections.abc import Hashable, Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from simulator.chip.parts import Core
from simulator.cost.kernels.core_model import SENDS_SUMS, Arithmetic, cost_boxes
from simulator.cost.resources import core_parameters
from simulator.graph import BATCH, LoopKind, Task
from simulator.jit import Floats, Ints
from simulator.schedule.nodes import CELLS, LANES, Unroll
from simulator.schedule.problem import Problem
from simulator.schedule.rules import array_refusal


class Unrolling(NamedTuple):
    factors: dict[str, int]  # for every loop, the points that one pass of the array covers
    pass_cycles: int  # 0 if the products run on the lanes


class BoxCosts(NamedTuple):
    cycles: Floats  # [box, unrolling]
    energy_pj: Floats


class CoreModel:
    def __init__(self, problem: Problem, task: Task, core: Core, arithmetic: Arithmetic) -> None:
        self.core, self.arithmetic = core, arithmetic
        self._chip, self._task, self._cells = problem.chip, task, problem.cells.get(task.name)
        self._crossbar = problem.crossbar(core)
        self.unrolls = (CELLS,) if self._cells else _distinct_unrolls(core, task, problem.batch)
        self._all_rows = self._rows(self.unrolls)

    def unrolling(self, unroll: Unroll) -> Unrolling:
        factors = dict.fromkeys((BATCH, *self._task.loops), 1)
        if unroll == LANES:
            return Unrolling(factors, 0)
        if self._cells and self._crossbar:
            spanned = {loop: self._task.loops[loop] for loop in self._cells.loops}
            return Unrolling(factors | spanned, self._crossbar.cycles)
        for loop, axis in zip(unroll, self.core.array, strict=True):
            if loop is not None:
                factors[loop] *= axis.size
        return Unrolling(factors, 1)

    def choices(self, unroll: Unroll) -> tuple[tuple[Unroll, ...], Ints]:
        """The unrollings to choose among, and the same as rows: all, unless a leaf's `unroll` suits this kind."""
        if unroll and not array_refusal(self.core, unroll):
            return (unroll,), self._rows([unroll])
        return self.unrolls, self._all_rows

    def box_costs(self, extents: Ints, senders: Ints | int | None = 0, *, least: bool = False) -> BoxCosts:
        """The costs, on each of `unrolls`, of boxes that start at 0 and have these [box, loop] extents.

        A box adds the partial sums of `senders` others. If that is None, it sends its own.
        The `least` costs are a bound, which no cutting of the box gets below.
        """
        boxes = np.stack([np.zeros_like(extents), extents], axis=-1)
        counts = np.full(len(boxes), SENDS_SUMS if senders is None else senders, np.int64)
        core = core_parameters(self._chip, self.core, ideal_buffers=least)
        return BoxCosts(*cost_boxes(core, self.arithmetic, boxes, counts, self._all_rows))

    def filled_passes(self, extents: Ints) -> Floats:
        """For each of `unrolls`, the share of a box's passes that is left if each loop's last pass counts pro rata."""
        factors = np.minimum(self._all_rows[:, :-1], extents)
        return np.asarray((extents / factors / np.ceil(extents / factors)).prod(axis=1))

    def _rows(self, unrolls: Iterable[Unroll]) -> Ints:
        return np.array([[*one.factors.values(), one.pass_cycles] for one in map(self.unrolling, unrolls)], np.int64)


def _distinct_unrolls(core: Core, task: Task, batch: int) -> tuple[Unroll, ...]:
    """Every way to use the array that gives the loops different factors, and then the lanes."""
    if not task.macs or not core.array:
        return (LANES,)
    usable = {loop for loop, kind in task.kinds.items() if kind is not LoopKind.ORDERED}
    usable.update([BATCH] if batch > 1 else [])
    options: list[Unroll] = [tuple(loop for loop in axis.over if loop in usable) or (None,) for axis in core.array]
    sizes = [axis.size for axis in core.array]
    found: dict[Hashable, Unroll] = {}
    for unroll in product(*options):
        found.setdefault(tuple(sorted((loop, size) for loop, size in zip(unroll, sizes, strict=True) if loop)), unroll)
    return (*found.values(), LANES)
