"""Packs a network whose weights must all be pinned: a split for each task, and cores with room for its pieces."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mapper.planning.analytical import AnalyticalModel, PlanTarget
from mapper.planning.building import Placement
from mapper.planning.configs import last_readers
from simulator.estimate.splits import Estimates, RunShape, Split, SplitTable, total_cost
from simulator.jit import Floats, Ints

MEMORY_PENALTIES = (
    (0.02, 0.0),
    (0.1, 0.0),
    (0.4, 0.0),
    (1.5, 0.0),
    (6.0, 0.0),
    (100.0, 0.0),
    (100.0, 2.0),
    (100.0, 30.0),
)
"""Prices for filling the machine with weights, and a core with one piece. They buy fewer copies, then finer cuts."""

_SCRATCH_SHARE = 1 / 16  # of a core, left for tiles
_FULLNESS_PRICE = 1.5  # a full core is as bad as one this many widths of the task away
_OTHER_CHIP_PRICE = 2.0


class Candidates(NamedTuple):
    """A task's splits over any number of cores."""

    tables: list[SplitTable]
    starts: Ints  # of each table's rows
    pieces: Ints
    price: Floats
    resident: Floats
    kept: Floats

    def split(self, row: int) -> Split:
        table = int(np.searchsorted(self.starts, row, side="right")) - 1
        return self.tables[table].split(row - int(self.starts[table]))


class Packer:
    """Places the tasks with most weights first, each near its place along the order of the cores.

    That order fills a chip before the next, and a task that fits one chip stays in one, so neighbours in the network
    are neighbours on the machine and their traffic seldom crosses between chips.
    """

    def __init__(
        self, analytical: AnalyticalModel, target: PlanTarget, tasks: Sequence[str], samples: int, taken: Floats
    ) -> None:
        """`taken` has the bytes of each logical core that other tasks use."""
        self._target, self._tasks, self._taken = target, tasks, taken
        chip, menus = analytical.problem.chip, dict[object, Candidates]()
        for task in tasks:
            if (nest := analytical.model.nests[task]) not in menus:
                menus[nest] = _menu(analytical, target, task, samples)
        self._menus = [menus[analytical.model.nests[task]] for task in tasks]
        self._last = np.minimum(last_readers(analytical.problem.graph, tasks), len(tasks) - 1)
        width, height = chip.levels[0].grid
        blocks = [(x // width, y // height) for x, y in map(chip.position, chip.live_cores[: target.cores])]
        self._chips = np.cumsum([0, *(here != before for before, here in pairwise(blocks))])

    def pack(self, memory_penalty: float, lump_rent: float) -> tuple[list[Placement], float]:
        """Where each task goes, and the bytes for which there was no room."""
        cores, room = self._target.cores, self._target.capacity * (1 - _SCRATCH_SHARE)
        objective = [
            menu.price
            + (memory_penalty * menu.resident * menu.pieces / cores + lump_rent * (menu.resident + menu.kept)) / room
            for menu in self._menus
        ]
        wanted = np.array(
            [(m.resident * m.pieces)[p.argmin()] + 1 for m, p in zip(self._menus, objective, strict=True)]
        )
        homes = (wanted.cumsum() - wanted / 2) / wanted.sum() * cores
        resident, live, peak = self._taken.copy(), np.zeros((len(self._tasks), cores)), np.zeros(cores)
        placed, lacking = dict[int, Placement](), 0.0
        for number in np.argsort(-wanted, kind="stable").tolist():
            menu, span = self._menus[number], slice(number, self._last[number] + 1)
            during = live[span].max(axis=0)
            row, free = _first_that_fits(menu, objective[number], room - resident, peak, during)
            count = int(menu.pieces[row])
            chosen = self._nearest(homes[number], count, free, (resident + peak) / room)
            lacking += float(np.maximum(-free[chosen], 0).sum())
            resident[chosen] += menu.resident[row]
            live[span, chosen] += menu.kept[row]
            peak[chosen] = np.maximum(peak[chosen], during[chosen] + menu.kept[row])
            placed[number] = Placement(menu.split(row), chosen.tolist())
        return [placed[number] for number in range(len(self._tasks))], lacking

    def _nearest(self, home: float, count: int, free: Floats, fullness: Floats) -> Ints:
        cores = np.arange(len(free))
        # An aligned run of cores is a compact patch.
        centre = min(home // count * count + count / 2, len(free) - count / 2) if count > 1 else home
        cost = np.abs(cores + 0.5 - centre) / max(count, 4) + _FULLNESS_PRICE * fullness
        cost += _OTHER_CHIP_PRICE * (self._chips != self._chips[min(int(centre), len(free) - 1)])
        return np.sort(np.argsort(np.where(free >= 0, cost, 1e9 - free), kind="stable")[:count])


def _first_that_fits(
    menu: Candidates, objective: Floats, room: Floats, peak: Floats, during: Floats
) -> tuple[int, Floats]:
    """The cheapest split that enough cores have room for, or else the one that lacks least; and the room it leaves."""
    by_weights, by_both = np.sort(room - peak)[::-1], np.sort(room - during)[::-1]
    slack = np.minimum(by_weights[menu.pieces - 1], by_both[menu.pieces - 1] - menu.kept) - menu.resident
    possible = np.flatnonzero(slack >= 0)
    for row in [*possible[np.argsort(objective[possible], kind="stable")][:64].tolist(), int(slack.argmax())]:
        free = room - menu.resident[row] - np.maximum(peak, during + menu.kept[row])
        if (free >= 0).sum() >= menu.pieces[row]:
            break
    return row, free


def _menu(analytical: AnalyticalModel, target: PlanTarget, task: str, samples: int) -> Candidates:
    problem, counts = analytical.problem, {target.cores, *(1 << power for power in range(target.cores.bit_length()))}
    tables = [analytical.table(task, RunShape(samples, 1, count)) for count in sorted(counts)]
    result = task in problem.graph.results
    each = [
        np.array(table.estimate(target.objective, target.capacity, resident=True, kept=True, result=result))
        for table in tables
    ]
    figures, alignment = Estimates(*np.concatenate(each, axis=1)), problem.chip.core.alignment
    return Candidates(
        tables,
        np.cumsum([0, *(len(table.parts) for table in tables)]),
        np.concatenate([table.parts.prod(axis=1) for table in tables]),
        total_cost(figures, target.objective, problem.chip.dram.bandwidth, 0),
        figures.resident_bytes + alignment * analytical.footprints(task).is_weight.sum() / 2,
        figures.kept_bytes + alignment,
    )
