"""Chooses the splits of a segment's tasks together, by dynamic programming over the simulator's own leaf costs.

A state is the layout of the tensors that are still to be read. Repeated blocks meet the same states again, and
the simulator's caches then answer for them.
"""

from collections.abc import Callable, Iterable
from collections.abc import Mapping as Table
from math import prod
from typing import NamedTuple

from mapper.planning.advisor import RENTS, Advisor, Aim, Option
from mapper.planning.prices import row_rates
from mapper.planning.splits import Split, other_orders
from simulator.cost.grid import Grid
from simulator.cost.kernels import rows
from simulator.cost.ledger import Ledger
from simulator.graph import Task
from simulator.schedule.frames import Frame
from simulator.schedule.nodes import Leaf, Weights


class Slot(NamedTuple):
    """A task to be decided, in its surroundings."""

    name: str
    frame: Frame
    cores: tuple[int, ...]  # physical
    keep: frozenset[str]
    ranked: tuple[Option, ...]


class _State(NamedTuple):
    price: float
    live: dict[str, Grid]
    chosen: tuple[Option, "_State"] | None


def inherited(split: Iterable[tuple[str, object]], task: Task, frame: Frame, cores: int) -> Split | None:
    """A neighbour's split in this task's own loops: channels are `g` in a depthwise task and `k` around it."""
    adapted = []
    for loop, parts in split:
        own = loop if loop == "n" or loop in task.loops else {"k": "g", "g": "k"}.get(loop, "")
        usable = own == "n" or (own in task.loops and task.kinds[own].can_split)
        if usable and isinstance(parts, int) and parts <= frame.extent(task, own):
            adapted.append((own, parts))
    fits = len(dict(adapted)) == len(adapted) and prod(parts for _, parts in adapted) <= cores
    return tuple(adapted) if fits else None


class ChainSolver:
    def __init__(self, advisor: Advisor, ledger: Ledger, aim: Aim, rent: int, spend: Callable[[int], None]) -> None:
        chip = advisor.problem.chip
        self._graph, self._nests, self._costs = advisor.problem.graph, advisor.model.nests, ledger.leaf_costs
        self._spend, self._capacity, self._rent = spend, aim.capacity, RENTS[rent] / aim.capacity
        self._resident = Weights.HOLD if chip.has_dram else Weights.PIN
        self._links, self._nodes = len(ledger.network.tail), len(ledger.network.last_link)
        self._rates = row_rates(chip, aim.prices)
        self._prices: dict[object, tuple[float, Grid]] = {}

    def solve(self, slots: list[Slot], outside: Table[tuple[str, str], Grid], width: int) -> list[Option]:
        """`outside` has the grid of each (producer, reader) edge that enters the segment kept."""
        keeps = {slot.name: slot.keep for slot in slots}
        place = {slot.name: number for number, slot in enumerate(slots)}
        until = {slot.name: max((place.get(reader, 0) for reader in slot.keep), default=0) for slot in slots}
        states = [_State(0.0, {}, None)]
        for number, slot in enumerate(slots):
            sources = [source.tensor for _, source in self._graph.by_name[slot.name].reads]
            inner = [slot.name in keeps.get(source, ()) for source in sources]
            own = self._own_options(slot, width)
            found: dict[tuple[Grid, ...], _State] = {}
            for state in states:
                producers = tuple(
                    state.live.get(source) if inside else outside.get((source, slot.name))
                    for source, inside in zip(sources, inner, strict=True)
                )
                recurrent = tuple(inside and source == slot.name for source, inside in zip(sources, inner, strict=True))
                live = {name: grid for name, grid in state.live.items() if until[name] > number}
                for option in dict.fromkeys((*own, *self._inherited_options(slot, producers))):
                    price, grid = self._price(slot, option, producers, recurrent)
                    key = (*live.values(), grid) if until[slot.name] > number else tuple(live.values())
                    if key not in found or state.price + price < found[key].price:
                        after = {**live, slot.name: grid} if until[slot.name] > number else live
                        found[key] = _State(state.price + price, after, (option, state))
            states = sorted(found.values(), key=lambda state: state.price)[:width]
        chosen, state = [], states[0]
        while state.chosen:
            option, state = state.chosen
            chosen.append(option)
        return chosen[::-1]

    def _own_options(self, slot: Slot, width: int) -> list[Option]:
        """The formula's favourites, and its best of each other family, as it misjudges what neighbours save."""
        families: dict[frozenset[str], Option] = {}
        for option in slot.ranked:
            families.setdefault(frozenset(dict(option.split)), option)
        options = list(dict.fromkeys((*slot.ranked[:width], *list(families.values())[: width + 1])))
        return options + [Option(order, o.resident) for o in options[:width] for order in other_orders(o.split)]

    def _inherited_options(self, slot: Slot, producers: tuple[Grid | None, ...]) -> list[Option]:
        task, resident = self._graph.by_name[slot.name], slot.ranked[0].resident
        splits = [grid.split for grid in dict.fromkeys(producers) if grid][:3]
        splits += [
            tuple(("c" if loop == "k" else loop, parts) for loop, parts in s) for s in splits if "c" in task.loops
        ]
        adapted = (inherited(split, task, slot.frame, len(slot.cores)) for split in dict.fromkeys(splits))
        return [Option(split, resident) for split in adapted if split is not None]

    def _price(
        self, slot: Slot, option: Option, producers: tuple[Grid | None, ...], recurrent: tuple[bool, ...]
    ) -> tuple[float, Grid]:
        spills = len(slot.keep) < len(self._graph.readers[slot.name]) or slot.name in self._graph.results
        nest = self._nests[slot.name]
        key = nest, slot.frame, slot.cores[0], len(slot.cores), option, producers, bool(slot.keep), spills
        if (known := self._prices.get(key)) is not None:
            return known
        self._spend(1)
        grid = self._costs.grid(nest, slot.frame, option.split, slot.cores[: prod(p for _, p in option.split)])
        leaf = Leaf(slot.name, keep=slot.keep, weights=self._resident if option.resident else Weights.STREAM)
        producers = tuple(grid if own else producer for producer, own in zip(producers, recurrent, strict=True))
        row = self._costs.cost(grid, leaf, spills, producers).row
        _, _, kept, resident = row[rows.FIGURES + 2 * self._links :].reshape(-1, self._nodes).max(axis=1).tolist()
        crowding = max(kept / self._capacity - 0.45, 0) + max((kept + resident) / self._capacity - 0.85, 0)
        self._prices[key] = float(row[: rows.FIGURES] @ self._rates) + self._rent * resident + crowding, grid
        return self._prices[key]
