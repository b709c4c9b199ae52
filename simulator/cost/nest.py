"""Compiles a task for the kernels. A nest has no names, so that repeated layers share one."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from simulator.chip import Chip
from simulator.cost.kernels import regions
from simulator.cost.kernels.arrays import Access, Arithmetic
from simulator.graph import BATCH, Clamp, Index, LoopKind, Operand, Role, Source, Task, constant, variable
from simulator.graph.index import Div, Mod, Var
from simulator.jit import Ints
from simulator.schedule.nodes import CELLS, LANES
from simulator.schedule.problem import Problem

Unroll = tuple[str | None, ...]

_ALL_LOOPS = -1


class Read(NamedTuple):
    resident: Access  # of a tensor that is on the cores
    fetched: Access  # of one that is in DRAM, where a lookup takes only what it picks
    is_weight: bool
    in_place: bool  # when it comes from DRAM, it lands where the output will be
    rate: float  # the share of its elements that travel: below 1 for spikes


class Nest:
    def __init__(self, problem: Problem, task: Task) -> None:
        self.task = task
        self.loops = {loop: position for position, loop in enumerate((BATCH, *task.loops))}
        graph, core = problem.graph, problem.chip.core
        self._array, self._cell_cycles = core.array, core.crossbar.cycles if core.crossbar else 0
        self.cells = problem.cells.get(task.name)
        self.is_carried, self.output_rate = task.name in graph.later_readers, graph.rate(task.name)
        self._output_mask = self._mask((BATCH, *task.output_loops))
        bits = problem.stored_type(task.name).bits
        self.output = self._access(task.output_index, (), bits, batched=True, late=True)
        in_place = problem.overwritten_read(task)
        self.reads = tuple(self._read(problem, *read, i == in_place) for i, read in enumerate(task.reads))
        self.ordered_points = int(np.prod([task.loops[o] for o, k in task.kinds.items() if k is LoopKind.ORDERED]))
        self.arithmetic = Arithmetic(
            self._work(),
            np.array([self._operand(problem, o) for o in task.operands if o.sources], np.int64).reshape(-1, 3),
            self._output_mask,
            bits,
            task.macs_per_point,
            task.ops_per_point,
            task.ops_per_output,
            graph.activity(task),
            graph.activity(task) if core.event_driven else 1.0,
        )
        self.unrolls = (CELLS,) if self.cells else _distinct_unrolls(problem.chip, task, problem.batch)
        self._best_of = np.array([self._factors(unroll) for unroll in self.unrolls], np.int64)

    def unrollings(self, unroll: Unroll) -> Ints:
        """The unrollings to choose among, a row each: every loop's factor, then a pass's cycles (0 on lanes)."""
        return np.array([self._factors(unroll)], np.int64) if unroll else self._best_of

    def _factors(self, unroll: Unroll) -> list[int]:
        factors = [1] * len(self.loops)
        if unroll == LANES:
            return [*factors, 0]
        if self.cells:
            return [*(self.task.loops[n] if n in self.cells.loops else 1 for n in self.loops), self._cell_cycles]
        for loop, axis in zip(unroll, self._array, strict=True):
            if loop is not None:
                factors[self.loops[loop]] *= axis.size
        return [*factors, 1]

    def _mask(self, loops: Iterable[str]) -> int:
        return sum(1 << self.loops[loop] for loop in set(loops) if loop in self.loops)

    def _work(self) -> Ints:
        task = self.task
        if not task.density:
            return np.zeros((0, 0), np.int64)
        work = np.full((len(self.loops), max(map(len, task.density.values())) + 1), -1, np.int64)
        for loop, density in task.density.items():
            work[self.loops[loop], : len(density) + 1] = list(accumulate(density, initial=0))
        return work

    def _operand(self, problem: Problem, operand: Operand) -> tuple[int, int, int]:
        loops = {variable.name for source in operand.sources for variable in source.variables}
        if any(self.task.is_lookup(source) for source in operand.sources):
            loops.update((BATCH, *self.task.output_loops))
        if any(problem.graph.tensors[source.tensor].role is not Role.WEIGHT for source in operand.sources):
            loops.add(BATCH)
        return self._mask(loops), self._bits(problem, operand, operand.sources[0]), operand.late

    def _bits(self, problem: Problem, operand: Operand, source: Source) -> int:
        """Weights in crossbar cells have none to fetch, to store or to read."""
        return 0 if problem.in_cells(self.task, operand) else problem.stored_type(source.tensor).bits

    def _read(self, problem: Problem, operand: Operand, source: Source, in_place: bool) -> Read:
        is_weight = problem.graph.tensors[source.tensor].role is Role.WEIGHT
        bits = self._bits(problem, operand, source)
        resident = fetched = self._access(source.index, source.guards, bits, batched=not is_weight, late=operand.late)
        if self.task.is_lookup(source):
            fetched = self._access(self.task.output_index, (), bits, batched=True, late=operand.late)
        return Read(resident, fetched, is_weight, in_place, problem.graph.rate(source.tensor))

    def _access(self, index: Sequence[Index], guards: Sequence[Clamp], bits: int, batched: bool, late: bool) -> Access:
        program: list[tuple[int, int, int, int]] = []
        for guard in guards:
            self._emit(guard.inner, program)
            program.append((regions.GUARD, guard.low, guard.high, 0))
        axes = (variable(BATCH, 2) if batched else constant(0), *index)
        for axis, expression in enumerate(axes):
            self._emit(expression, program)
            program.append((regions.AXIS, axis, expression.stride, 0))
        loops = self._mask(v.name for e in (*axes, *(guard.inner for guard in guards)) for v in e.variables)
        tiled_by = self._output_mask if late else _ALL_LOOPS
        return Access(np.array(program, np.int64), len(axes), loops, tiled_by, bits, late)

    def _emit(self, index: Index, program: list[tuple[int, int, int, int]]) -> None:
        program.append((regions.PUSH, index.const, 0, 0))
        for atom, scale in index.terms:
            if not isinstance(atom, Var):
                self._emit(atom.inner, program)
            match atom:
                case Var(name) if name in self.loops:
                    program.append((regions.ADD_LOOP, self.loops[name], 0, scale))
                case Var(_, extent):
                    program.append((regions.ADD_ANY, 0, extent - 1, scale))
                case Div(_, by):
                    program.append((regions.ADD_DIV, by, 0, scale))
                case Mod(_, by):
                    program.append((regions.ADD_MOD, by, 0, scale))
                case Clamp(_, low, high):
                    program.append((regions.ADD_CLAMP, low, high, scale))


def signature(problem: Problem, task: Task) -> Hashable:
    """All that a task's cost depends on."""
    graph, tensors = problem.graph, problem.graph.tensors
    operands = tuple(
        (o.late, tuple((s.index, s.guards, tensors[s.tensor].role, problem.stored_type(s.tensor)) for s in o.sources))
        for o in task.operands
    )
    loops = tuple((loop, extent, task.kinds[loop], task.density.get(loop)) for loop, extent in task.loops.items())
    rates = task.macs_per_point, task.ops_per_point, task.ops_per_output, task.pointwise
    firing = tuple(map(graph.rate, (task.name, *(source.tensor for _, source in task.reads))))
    state = len(task.updates), task.neurons, task.fires, task.name in graph.later_readers
    return loops, operands, rates, firing, state, problem.stored_type(task.name)


def _distinct_unrolls(chip: Chip, task: Task, batch: int) -> tuple[Unroll, ...]:
    """Every way to use the array that gives the loops different factors, and then the lanes."""
    if not task.macs or not chip.core.array:
        return (LANES,)
    usable = {loop for loop, kind in task.kinds.items() if kind is not LoopKind.ORDERED}
    usable.update([BATCH] if batch > 1 else [])
    options: list[Unroll] = [tuple(loop for loop in axis.over if loop in usable) or (None,) for axis in chip.core.array]
    sizes = [axis.size for axis in chip.core.array]
    found: dict[Hashable, Unroll] = {}
    for unroll in product(*options):
        found.setdefault(tuple(sorted((loop, size) for loop, size in zip(unroll, sizes, strict=True) if loop)), unroll)
    return (*found.values(), LANES)
