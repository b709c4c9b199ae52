"""Chooses the splits of a segment's tasks together, by dynamic programming over the simulator's own leaf costs.

A state is the layout of the tensors that are still to be read. Repeated blocks meet the same states again, and
the simulator's caches then answer for them.
"""

from collections.abc import Callable, Iterable
from collections.abc import Mapping as Table
from math import prod
from typing import NamedTuple

import numpy as np

from mapper.planning.analytical import AnalyticalModel, Option, PlanTarget
from mapper.planning.splits import Estimates, Split, once_tiled, other_orders
from simulator.cost.grid import Grid
from simulator.cost.kernels import rows
from simulator.cost.ledger import Ledger
from simulator.graph import Task
from simulator.schedule.iterations import BatchDivision, IterationSlice
from simulator.schedule.nodes import Leaf, Weights

_RESIDENT, _SCRATCH, _KEPT = (Estimates._fields.index(f"{use}_bytes") for use in ("resident", "scratch", "kept"))
_MOVEMENT = (rows.DRAM_BYTES, rows.LINK_ENERGY, rows.BYTE_HOPS)
_CROWDING = 0.15  # the price of a core's worth of bytes that do not fit, and that a repair will send to DRAM


class Slot(NamedTuple):
    """A task to be decided, in its surroundings."""

    name: str
    iterations: IterationSlice
    cores: tuple[int, ...]  # physical
    keep: frozenset[str]
    ranked: tuple[Option, ...]


class Choice(NamedTuple):
    option: Option
    grid: Grid
    price: float  # rent aside
    figures: tuple[float, ...]  # the fields of Estimates


class _State(NamedTuple):
    price: float
    live: dict[str, Choice]
    chosen: tuple[Choice, "_State"] | None


def stepped_frame(batch: int, samples: int) -> IterationSlice:
    return IterationSlice(((BatchDivision.STEPS, batch // samples),) if samples < batch else (), samples)


def inherited(split: Iterable[tuple[str, object]], task: Task, iterations: IterationSlice, cores: int) -> Split | None:
    """A neighbour's split in this task's own loops: channels are `g` in a depthwise task and `k` around it."""
    adapted = []
    for loop, parts in split:
        own = loop if loop == "n" or loop in task.loops else {"k": "g", "g": "k"}.get(loop, "")
        usable = own == "n" or (own in task.loops and task.kinds[own].can_split)
        if usable and isinstance(parts, int) and parts <= iterations.extent(task, own):
            adapted.append((own, parts))
    fits = len(dict(adapted)) == len(adapted) and prod(parts for _, parts in adapted) <= cores
    return tuple(adapted) if fits else None


class ChainSolver:
    def __init__(
        self, analytical: AnalyticalModel, ledger: Ledger, target: PlanTarget, spend: Callable[[int], None]
    ) -> None:
        chip = analytical.problem.chip
        self._graph, self._nests, self._costs = analytical.problem.graph, analytical.model.nests, ledger.leaf_costs
        self._advisor, self._ledger, self._spend, self._aim = analytical, ledger, spend, target
        self._has_dram = chip.has_dram
        self._rates = analytical.rates(target.prices)
        self._untimed_rates = analytical.rates(target.prices._replace(cycle=0))
        self._movement_rates = self._rates * np.isin(np.arange(rows.FIGURES), _MOVEMENT)
        self._choices: dict[object, dict[Option, Choice]] = {}

    def solve(
        self, slots: list[Slot], outside: Table[tuple[str, str], Grid], width: int, rent: float, room: float
    ) -> list[Choice]:
        """`outside` has the grid of each (producer, reader) edge that enters the segment kept.

        A core full of resident weights costs `rent`, and kept tensors and scratch should stay within `room`.
        """
        keeps, capacity = {slot.name: slot.keep for slot in slots}, self._aim.capacity
        place = {slot.name: number for number, slot in enumerate(slots)}
        until = {slot.name: max((place.get(reader, 0) for reader in slot.keep), default=0) for slot in slots}
        states = [_State(0.0, {}, None)]
        for number, slot in enumerate(slots):
            sources = [source.tensor for _, source in self._graph.by_name[slot.name].reads]
            inner = [slot.name in keeps.get(source, ()) and source != slot.name for source in sources]
            own, lasts = self._own_options(slot, width), until[slot.name] > number
            found: dict[tuple[Grid, ...], _State] = {}
            for state in states:
                producers = tuple(
                    state.live[source].grid if inside else outside.get((source, slot.name))
                    for source, inside in zip(sources, inner, strict=True)
                )
                free = room - sum(choice.figures[_KEPT] for choice in state.live.values())
                live = {name: choice for name, choice in state.live.items() if until[name] > number}
                grids = tuple(choice.grid for choice in live.values())
                for choice in self._choose_from(slot, own, producers):
                    figures, key = choice.figures, (*grids, choice.grid) if lasts else grids
                    lack = max(figures[_KEPT] + figures[_SCRATCH] - max(free, 0), 0)
                    price = state.price + choice.price + (rent * figures[_RESIDENT] + _CROWDING * lack) / capacity
                    if key not in found or price < found[key].price:
                        found[key] = _State(price, {**live, slot.name: choice} if lasts else live, (choice, state))
            states = sorted(found.values(), key=lambda state: state.price)[:width]
        chosen, state = [], states[0]
        while state.chosen:
            choice, state = state.chosen
            chosen.append(choice)
        return chosen[::-1]

    def _own_options(self, slot: Slot, width: int) -> tuple[Option, ...]:
        """The formula's favourites, and its best of each other family, as it misjudges what neighbours save."""
        families: dict[frozenset[str], Option] = {}
        for option in slot.ranked:
            families.setdefault(frozenset(dict(option.split)), option)
        options = list(dict.fromkeys((*slot.ranked[:width], *list(families.values())[: width + 1])))
        return (*options, *(Option(order, o.resident) for o in options[:width] for order in other_orders(o.split)))

    def _inherited_options(self, slot: Slot, producers: tuple[Grid | None, ...]) -> list[Option]:
        task, homes = self._graph.by_name[slot.name], dict.fromkeys(option.resident for option in slot.ranked)
        splits = [grid.split for grid in dict.fromkeys(producers) if grid][:3]
        if "c" in task.loops:
            splits += [tuple(("c" if loop == "k" else loop, parts) for loop, parts in split) for split in splits]
        adapted = (inherited(split, task, slot.iterations, len(slot.cores)) for split in dict.fromkeys(splits))
        return [Option(split, resident) for split in adapted if split is not None for resident in homes]

    def _choose_from(self, slot: Slot, own: tuple[Option, ...], producers: tuple[Grid | None, ...]) -> list[Choice]:
        spills = len(slot.keep) < len(self._graph.readers[slot.name]) or slot.name in self._graph.results
        setting = self._nests[slot.name], slot.iterations, slot.cores, producers, bool(slot.keep), spills
        known = self._choices.setdefault(setting, {})
        options = dict.fromkeys((*own, *self._inherited_options(slot, producers))) if len(slot.ranked) > 1 else own
        for option in options:
            if option not in known:
                known[option] = self._measure(slot, option, producers, spills)
        return [known[option] for option in options]

    def _measure(self, slot: Slot, option: Option, producers: tuple[Grid | None, ...], spills: bool) -> Choice:
        self._spend(1)
        pieces, shape = prod(parts for _, parts in option.split), self._advisor.shape(slot.name)
        grid = self._costs.grid(self._nests[slot.name], slot.iterations, option.split, slot.cores[:pieces])
        if slot.name in slot.keep:
            reads = zip(self._graph.by_name[slot.name].reads, producers, strict=True)
            producers = tuple(grid if source.tensor == slot.name else other for (_, source), other in reads)
        home = Weights.STREAM if not option.resident else Weights.HOLD if self._has_dram else Weights.PIN
        cost = self._costs.cost(grid, Leaf(slot.name, keep=slot.keep, weights=home), spills, producers)
        _, scratch, kept, resident = self._ledger.core_figures(cost.row[None])[0].max(axis=1).tolist()
        row, passes, capacity = cost.row[: rows.FIGURES], 1.0, self._aim.capacity
        if scratch > capacity / 16:
            sizes = np.array(cost.read_buffers).reshape(len(producers), -1).max(axis=1, initial=0) * ~shape.is_late
            weights, inputs = float(sizes @ shape.is_weight) * (not option.resident), float(sizes @ ~shape.is_weight)
            scratch, passes = once_tiled(weights, inputs, max(scratch - weights - inputs, 0), kept, capacity)
        again = (passes - 1) * float(row @ self._movement_rates)
        cycles, dram, preload = row[[rows.CYCLES, rows.DRAM_BYTES, rows.PRELOAD_BYTES]].tolist()
        figures = cycles, float(row @ self._untimed_rates) + again, dram * passes, preload, resident, scratch, kept
        return Choice(option, grid, float(row @ self._rates) + again, figures)
