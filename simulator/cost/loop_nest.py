"""Compiles a task for the kernels. A loop nest has no name, so that repeated layers share one."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate, product, takewhile
from math import prod
from typing import NamedTuple

import numpy as np

from simulator.chip import Chip
from simulator.cost.kernels import blocking, regions
from simulator.cost.kernels.arrays import Access
from simulator.cost.kernels.core_model import OPERAND, SENDS_SUMS, Arithmetic, OperandInfo, cost_boxes
from simulator.cost.resources import core_parameters
from simulator.graph import BATCH, Clamp, Index, LoopKind, Operand, Role, Source, Task, constant, variable
from simulator.graph.index import Div, Mod, Var
from simulator.jit import Floats, Ints
from simulator.schedule.nodes import CELLS, LANES, Unroll
from simulator.schedule.pieces import tile_counts
from simulator.schedule.problem import Problem

Tiles = tuple[tuple[str, int], ...]

_ALL_LOOPS = -1


class Read(NamedTuple):
    resident: Access  # of a tensor that is on the cores
    fetched: Access  # of one that is in DRAM, where a lookup takes only what it picks
    bits: float
    is_weight: bool
    in_place: bool  # when it comes from DRAM, it lands where the output will be
    rate: float  # the share of its elements that travel: below 1 for spikes


class Unrolling(NamedTuple):
    factors: dict[str, int]  # for every loop, the points that one pass of the array covers
    pass_cycles: int  # 0 if the products run on the lanes


class Tiling(NamedTuple):
    levels: list[tuple[int, int]]  # (loop, tiles) for each tile loop, outermost first
    array: Ints  # the same
    tiles: int  # in all

    def passes(self, access: Access) -> int:
        """How often a run goes through all of a tensor: the tiles of the loops outside the first that it depends on."""
        outer = takewhile(lambda level: not access.loops >> level[0] & 1, self.levels)
        return 1 if access.owners_only else prod(count for _, count in outer)


class BoxCosts(NamedTuple):
    cycles: Floats  # [box, unrolling]
    energy_pj: Floats


class LoopNest:
    def __init__(self, problem: Problem, task: Task, number: int) -> None:
        graph, core = problem.graph, problem.chip.core
        self.task = task
        self.loops = {loop: position for position, loop in enumerate((BATCH, *task.loops))}
        self.output_loops = np.array([self.loops[loop] for loop in task.output_loops], np.int64)
        self.cells = problem.cells.get(task.name)
        self.is_carried = task.name in graph.later_readers  # some task reads its output in the next timestep
        self.ordered_points = prod(size for loop, size in task.loops.items() if task.kinds[loop] is LoopKind.ORDERED)
        self.output_rate = float(graph.rate(task.name))
        self.output_bits = float(problem.stored_type(task.name).bits)
        self.output_bytes = problem.batch * problem.sample_bytes(task.name)
        self._core = core
        self._chip = problem.chip
        self._product = problem.product(task)
        self._output_mask = self._mask((BATCH, *task.output_loops))
        self.output = self._access(task.output_index, (), self.output_bits, batched=True, late=True)
        in_place = problem.overwritten_read(task)
        self.reads = tuple(self._read(problem, *read, i == in_place) for i, read in enumerate(task.reads))
        state_bytes = len(task.updates) * problem.chip.precision.accumulator.bits / 8
        self.arithmetic = Arithmetic(
            number=number,
            points_before=self._points_before(),
            operands=np.array([self._operand(problem, one) for one in task.operands if one.sources], OPERAND),
            output_loops=self._output_mask,
            output_bits=self.output_bits,
            macs_per_point=task.macs_per_point,
            array_rate=0.0 if self.cells else self._product.rate,
            ops_per_point=task.ops_per_point,
            ops_per_output=task.ops_per_output,
            activity=float(graph.activity(task)),
            active_fraction=float(graph.activity(task)) if core.event_driven else 1.0,
            neurons_per_output=int(task.neurons),
            spikes_per_output=task.fires * self.output_rate,
            state_bytes_read=state_bytes,
            state_bytes_written=state_bytes + self.is_carried * self.output_bits / 8,
        )
        self.unrolls = (CELLS,) if self.cells else _distinct_unrolls(problem.chip, task, problem.batch)
        self._all_rows = self._rows(self.unrolls)
        self._tilings: dict[Tiles, Tiling] = {}

    def unrolling(self, unroll: Unroll) -> Unrolling:
        factors = dict.fromkeys(self.loops, 1)
        if unroll == LANES:
            return Unrolling(factors, 0)
        if self.cells and self._core.crossbar:
            spanned = {loop: self.task.loops[loop] for loop in self.cells.loops}
            return Unrolling(factors | spanned, self._core.crossbar.cycles)
        for loop, axis in zip(unroll, self._core.array, strict=True):
            if loop is not None:
                factors[loop] *= axis.size
        return Unrolling(factors, 1)

    def unrolling_rows(self, unroll: Unroll) -> Ints:
        """The unrollings that the core model may choose among, in its own form: all of them for an empty `unroll`."""
        return self._rows([unroll]) if unroll else self._all_rows

    def tiling(self, tiles: Tiles) -> Tiling:
        if (tiling := self._tilings.get(tiles)) is None:
            levels = [(self.loops[loop], count) for loop, count in tile_counts(self.task, tiles)]
            array = np.array(levels, np.int64).reshape(-1, 2)
            tiling = self._tilings[tiles] = Tiling(levels, array, prod(count for _, count in levels))
        return tiling

    def box_costs(self, extents: Ints, senders: Ints | int | None = 0, *, least: bool = False) -> BoxCosts:
        """The core model's costs, on each of `unrolls`, of boxes that start at 0 and have these [box, loop] extents.

        A box adds the partial sums of `senders` others. If that is None, it sends its own.
        The `least` costs are a bound, which no cutting of the box gets below.
        """
        boxes = np.stack([np.zeros_like(extents), extents], axis=-1)
        counts = np.full(len(boxes), SENDS_SUMS if senders is None else senders, np.int64)
        core = core_parameters(self._chip, ideal_buffers=least)
        return BoxCosts(*cost_boxes(core, self.arithmetic, boxes, counts, self._all_rows))

    def _rows(self, unrolls: Iterable[Unroll]) -> Ints:
        return np.array([[*one.factors.values(), one.pass_cycles] for one in map(self.unrolling, unrolls)], np.int64)

    def _mask(self, loops: Iterable[str]) -> int:
        return sum(1 << self.loops[loop] for loop in set(loops) if loop in self.loops)

    def _points_before(self) -> Ints:
        task = self.task
        if not task.density:
            return np.zeros((0, 0), np.int64)
        before = np.full((len(self.loops), max(map(len, task.density.values())) + 1), -1, np.int64)
        for loop, density in task.density.items():
            before[self.loops[loop], : len(density) + 1] = list(accumulate(density, initial=0))
        return before

    def _operand(self, problem: Problem, operand: Operand) -> OperandInfo:
        loops = {variable.name for source in operand.sources for variable in source.variables}
        if any(self.task.is_lookup(source) for source in operand.sources):
            loops.update((BATCH, *self.task.output_loops))
        if any(problem.graph.tensors[source.tensor].role is not Role.WEIGHT for source in operand.sources):
            loops.add(BATCH)
        side = blocking.WEIGHT if any(operand is weight for weight in self._product.weights) else blocking.INPUT
        return OperandInfo(self._mask(loops), self._bits(problem, operand, operand.sources[0]), operand.late, side)

    def _bits(self, problem: Problem, operand: Operand, source: Source) -> float:
        """Weights in crossbar cells have none to fetch, to store or to read."""
        return 0.0 if problem.in_cells(self.task, operand) else float(problem.stored_type(source.tensor).bits)

    def _read(self, problem: Problem, operand: Operand, source: Source, in_place: bool) -> Read:
        is_weight = problem.graph.tensors[source.tensor].role is Role.WEIGHT
        bits = self._bits(problem, operand, source)
        resident = fetched = self._access(source.index, source.guards, bits, batched=not is_weight, late=operand.late)
        if self.task.is_lookup(source):
            fetched = self._access(self.task.output_index, (), bits, batched=True, late=operand.late)
        return Read(resident, fetched, bits, is_weight, in_place, float(problem.graph.rate(source.tensor)))

    def _access(
        self, index: Sequence[Index], guards: Sequence[Clamp], bits: float, batched: bool, late: bool
    ) -> Access:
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


def loop_nests(problem: Problem) -> dict[str, LoopNest]:
    """By task. Tasks that cost the same share one."""
    distinct: dict[Hashable, LoopNest] = {}
    nests = {}
    for task in problem.graph.tasks:
        if (key := _signature(problem, task)) not in distinct:
            distinct[key] = LoopNest(problem, task, len(distinct))
        nests[task.name] = distinct[key]
    return nests


def _signature(problem: Problem, task: Task) -> Hashable:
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
