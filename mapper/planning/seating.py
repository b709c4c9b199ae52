"""Shares out what pieces take from a core for good: crossbar arrays and neurons."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mapper.planning.analytical import AnalyticalModel, PlanTarget
from mapper.planning.building import Placement
from simulator.estimate.splits import Estimates, RunShape, Split, total_cost
from simulator.jit import Floats, Ints
from simulator.schedule.problem import Problem

_DEAREST_RENT = 1e6
_LUMP_RENT = 0.05  # on the square of a piece's demand: small pieces pack better
_ROOMY_SHARE = 0.3  # of SRAM, for one piece's weights and output; its neighbours need the rest
_CROWDING_PRICE = 1e8  # above any rent
_ROUNDING = 1e-9
_ODD_COUNTS = (3, 5, 6, 7, 10, 12, 20)  # of pieces: a fan-in seldom fills its arrays when halved again and again


class Candidates(NamedTuple):
    """A task's splits. Demands are shares of a core, and like bytes are those of the largest piece."""

    splits: list[Split]
    pieces: Ints
    cycles: Floats
    price: Floats
    demand: Floats
    resident: Floats


def needs_seats(problem: Problem) -> bool:
    return bool(problem.cells or (problem.chip.core.neurons and any(task.neurons for task in problem.graph.tasks)))


class Seater:
    """One rent on demand decides all splits: a cheap one buys copies of weights, over which rows are shared out."""

    def __init__(
        self, analytical: AnalyticalModel, target: PlanTarget, tasks: Sequence[str], samples: int, taken: Floats
    ) -> None:
        """`taken` has the share of each logical core that other tasks claim."""
        self._graph, self._target, self._tasks, self._taken = analytical.problem.graph, target, tasks, taken
        nests = {analytical.model.nests[task]: task for task in tasks}
        menus = {nest: _menu(analytical, target, task, samples) for nest, task in nests.items()}
        self._menus = [menus[analytical.model.nests[task]] for task in tasks]

    def seat(self, fill: float, stages: int) -> tuple[dict[str, Placement], float]:
        """Aims to claim a share `fill` of what is free. Returns the seats, and the demand that found no room."""
        low, high = -12.0, np.log10(_DEAREST_RENT)
        for _ in range(14):
            middle = (low + high) / 2
            if self._wanted(self._rows(10**middle)).sum() <= fill * np.maximum(1 - self._taken, 0).sum():
                high = middle
            else:
                low = middle
        return self._place(10**high, stages)

    def _rows(self, memory_penalty: float) -> list[int]:
        return [int(_prices(menu, memory_penalty).argmin()) for menu in self._menus]

    def _wanted(self, rows: list[int]) -> Floats:
        return np.array([menu.demand[row] * menu.pieces[row] for menu, row in zip(self._menus, rows, strict=True)])

    def _stage_cores(self, rows: list[int], stages: int) -> tuple[Ints, Ints]:
        """Each task's stage, of about equal times, and the first core of each: stages that shared one would wait."""
        times = np.array([menu.cycles[row] + 1 for menu, row in zip(self._menus, rows, strict=True)])
        stages = min(stages, self._target.cores)
        stage_of = np.unique((times.cumsum() - times / 2) * stages // times.sum(), return_inverse=True)[1]
        wanted = np.bincount(stage_of, self._wanted(rows) + _ROUNDING)
        shares = np.ones(len(wanted), np.int64)
        for _ in range(self._target.cores - len(shares)):
            shares[(wanted / shares).argmax()] += 1
        return stage_of, np.concatenate([[0], shares.cumsum()])

    def _place(self, memory_penalty: float, stages: int) -> tuple[dict[str, Placement], float]:
        """The largest pieces first, each near its task's place along the cores; then the rest, beside producers."""
        rows, total = self._rows(memory_penalty), self._target.cores
        wanted, (stage_of, starts) = self._wanted(rows), self._stage_cores(rows, stages)
        span = total if stages > 1 else min(wanted.sum() * 1.25, total)
        homes = (wanted.cumsum() - wanted / 2) / max(wanted.sum(), _ROUNDING) * span
        free, room, seats = 1 - self._taken, np.full(total, float(self._target.capacity)), dict[str, Placement]()
        demands = [menu.demand[row] for menu, row in zip(self._menus, rows, strict=True)]
        for number in np.argsort(np.negative(demands), kind="stable").tolist():
            task, menu, stage = self._tasks[number], self._menus[number], int(stage_of[number])
            cores = np.arange(starts[stage], starts[stage + 1])
            row = _cheapest_that_fits(menu, memory_penalty, free[cores])
            demand, left = menu.demand[row], room[cores] - menu.resident[row]
            producers = (seats[name].cores for name in self._graph.producers[task] if name in seats and not demand)
            beside = next(producers, [])
            cost = np.abs(cores - (np.median(beside) if beside else homes[number])) - total / 2 * np.isin(cores, beside)
            cost += total * (left < self._target.capacity * _ROOMY_SHARE)
            cost += _CROWDING_PRICE * np.maximum(demand - free[cores] - _ROUNDING, 0) * (demand > 0)
            chosen = np.sort(cores[np.argsort(cost, kind="stable")[: menu.pieces[row]]])
            free[chosen] -= demand
            room[chosen] -= menu.resident[row]
            seats[task] = Placement(menu.splits[row], chosen.tolist(), stage)
        return seats, float(np.maximum(-free - _ROUNDING, 0).sum())


def _cheapest_that_fits(menu: Candidates, memory_penalty: float, free: Floats) -> int:
    """If no split finds room, the cheapest for which there are enough cores."""
    possible = menu.pieces <= len(free)
    room = np.sort(free)[::-1][np.minimum(menu.pieces, len(free)) - 1].clip(0)
    fits = possible & (menu.demand <= room + _ROUNDING)
    return int(np.where(fits if fits.any() else possible, _prices(menu, memory_penalty), np.inf).argmin())


def _prices(menu: Candidates, memory_penalty: float) -> Floats:
    return menu.price + memory_penalty * menu.demand * menu.pieces * (1 + _LUMP_RENT * menu.demand)


def _menu(analytical: AnalyticalModel, target: PlanTarget, name: str, samples: int) -> Candidates:
    problem, shape = analytical.problem, analytical.footprints(name)
    task, counts = (
        problem.graph.by_name[name],
        {target.cores, *(1 << power for power in range(target.cores.bit_length()))},
    )
    counts.update(count for count in _ODD_COUNTS if count < target.cores)
    tables = [analytical.table(name, RunShape(samples, 1, count)) for count in sorted(counts)]
    result = name in problem.graph.results
    each = [
        table.estimate(target.objective, target.capacity, resident=True, kept=True, result=result) for table in tables
    ]
    figures, parts = Estimates(*np.concatenate(each, axis=1)), np.concatenate([table.parts for table in tables])
    extents = np.ceil(np.array([samples, *shape.extents[1:]]) / parts)
    extents[:, 0] *= problem.batch // samples
    demand = problem.piece_demand(task, dict(zip(shape.loops, extents.T, strict=True)))
    words = len(task.updates) * shape.sum_ratio + (name in problem.graph.later_readers)
    resident = figures.resident_bytes + words * shape.outputs(extents)
    crowding = np.maximum((resident + figures.kept_bytes) / target.capacity - _ROOMY_SHARE, 0)
    price = total_cost(figures, target.objective, problem.chip.dram.bandwidth, 0)
    price += _CROWDING_PRICE * (crowding + 100 * np.maximum(demand - 1, 0))
    splits = [table.split(row) for table in tables for row in range(len(table.parts))]
    return Candidates(splits, parts.prod(axis=1), figures.cycles, price, demand, resident)
