"""The incremental evaluator: a row of costs for each task, brought up to date by comparing trees."""

from collections.abc import Mapping as Table
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from simulator.chip import Network
from simulator.cost.claims import CARRIED, CLAIM_ROWS, STATE, excess_bytes, has_claims
from simulator.cost.grid import Grid
from simulator.cost.kernels.fold import fold_memory, fold_time, fold_totals, index_outline
from simulator.cost.kernels.rows import CORE_ROWS, FIGURES
from simulator.cost.leaves import LeafCost, LeafCosts
from simulator.cost.nest import Nest
from simulator.cost.outline import Outliner
from simulator.jit import Floats, Ints
from simulator.schedule.iterations import ParentContext, PlacedLeaf
from simulator.schedule.nodes import Group, Leaf, Mapping, Node
from simulator.schedule.problem import Problem

OVERFLOW = FIGURES + 4
"""Its place among the totals."""


class Folded(NamedTuple):
    """The results of the fold kernels for one mapping; kernels/fold.py names the columns."""

    outline: Ints
    nodes: Ints
    latency: float
    times: Floats  # by node
    peaks: Floats  # by core
    fullest: Floats  # by task
    beside: Floats  # by task
    lifetimes: Ints  # by task
    totals: Floats
    claims: Floats  # by kind and core


class Ledger:
    """Holds the costs of the mapping that it saw last. Subtrees that the next one shares are not visited."""

    def __init__(self, problem: Problem, network: Network, nests: Table[str, Nest]) -> None:
        graph = problem.graph
        self.problem, self.network, self._nests = problem, network, nests
        self.numbers = {task.name: number for number, task in enumerate(graph.tasks)}
        self.leaf_costs = LeafCosts(problem, network)
        self.leaves: dict[str, Leaf] = {}
        self.grids: dict[str, Grid] = {}
        self.costs: dict[str, LeafCost] = {}
        self.rows = np.zeros((len(graph.tasks), FIGURES + 2 * len(network.tail) + CORE_ROWS * len(network.last_link)))
        self._claims, self._has_claims = np.zeros((CLAIM_ROWS, len(network.last_link))), has_claims(problem)
        self._state = np.zeros(len(network.last_link))
        self._sources = {task.name: [source.tensor for _, source in task.reads] for task in graph.tasks}
        readers = [graph.readers[task.name] for task in graph.tasks]
        self._edges = np.array([(self.numbers[r], 0) for names in readers for r in names], np.int64).reshape(-1, 2)
        self._edge_starts = np.array(list(accumulate(map(len, readers), initial=0)), np.int64)
        self._outliner = Outliner(graph, self.numbers)
        self._current: tuple[Mapping, Folded] | None = None

    def fold(self, mapping: Mapping) -> Folded:
        """Makes `mapping` the current one."""
        previous = self._current
        if previous and previous[0] is mapping:
            return previous[1]
        self._current = None  # an interrupted update is started again from nothing
        parent, placed_leaves = ParentContext(self.problem.graph, self.problem.batch), list[PlacedLeaf]()
        if previous and previous[0].binding == mapping.binding:
            reshaped = _compare_children(previous[0].root.children, mapping.root.children, parent, placed_leaves)
        else:
            self.leaves, self.costs, reshaped, placed_leaves = {}, {}, True, list(parent.placed_leaves(mapping.root))
            self._claims = np.zeros_like(self._claims)
        for name in self._placed_leaf(placed_leaves, mapping.binding):
            self._cost(name)
        if previous and not reshaped:
            outline, nodes = previous[1].outline, previous[1].nodes
        else:
            nodes = index_outline(outline := self._outliner.outline(mapping.root))
        fabric, rows = self.leaf_costs.fabric, self.rows
        latency, times = fold_time(fabric, rows, outline, nodes)
        claims, state = self._claims, self._state
        if self._has_claims:
            claims = self._claims.copy()
            state = claims[STATE] + claims[CARRIED]
        memory = fold_memory(fabric, rows, outline, nodes, self._edges, self._edge_starts, state)
        totals = fold_totals(fabric, rows, memory[0], self.problem.chip.core.sram)
        if self._has_claims:
            totals[OVERFLOW] += excess_bytes(self.problem, claims).sum()
        self._current = mapping, Folded(outline, nodes, latency, times, *memory, totals, claims)
        return self._current[1]

    def price(self, leaf: Leaf) -> LeafCost:
        """What a leaf costs on its task's present grid, with the other leaves as they are."""
        leaves, grids, name = self.leaves, self.grids, leaf.name
        producers = tuple(grids[s] if s in leaves and name in leaves[s].keep else None for s in self._sources[name])
        if carriers := self.problem.graph.carriers:
            sources = zip(self._sources[name], producers, strict=True)
            producers = tuple(grids[carriers[s]] if s in carriers else kept for s, kept in sources)
        return self.leaf_costs.cost(grids[name], leaf, self.spills(leaf), producers)

    def spills(self, leaf: Leaf) -> bool:
        graph = self.problem.graph
        return len(leaf.keep) < len(graph.readers[leaf.name]) or leaf.name in graph.results

    def link_bytes(self, rows: Floats) -> Floats:
        """[row, (in its runs, preloaded), link]."""
        return rows[:, FIGURES : FIGURES + 2 * len(self.network.tail)].reshape(len(rows), 2, len(self.network.tail))

    def core_figures(self, rows: Floats) -> Floats:
        """[row, (BUSY, SCRATCH, KEPT, RESIDENT), core]."""
        return rows[:, FIGURES + 2 * len(self.network.tail) :].reshape(
            len(rows), CORE_ROWS, len(self.network.last_link)
        )

    def _placed_leaf(self, placed_leaves: list[PlacedLeaf], binding: tuple[int, ...] | None) -> set[str]:
        """Records where leaves now are, and returns the tasks whose cost that changes."""
        stale: set[str] = set()
        for leaf, iterations, cores in placed_leaves:
            name, old = leaf.name, self.leaves.get(leaf.name)
            physical = cores if binding is None else tuple(map(binding.__getitem__, cores))
            grid = self.leaf_costs.grid(self._nests[name], iterations, leaf.split, physical)
            if old is None or grid is not self.grids[name]:
                stale.update(leaf.keep, self.problem.graph.later_readers.get(name, ()))
            elif old is leaf:
                continue
            if old is None or old.keep != leaf.keep:
                readers, first = self.problem.graph.readers[name], self._edge_starts[self.numbers[name]]
                self._edges[first : first + len(readers), 1] = [reader in leaf.keep for reader in readers]
                stale.update(readers)
            self.leaves[name], self.grids[name] = leaf, grid
            stale.add(name)
        return stale

    def _cost(self, name: str) -> None:
        cost = self.price(self.leaves[name])
        if cost.claims is not None:
            old = self.costs[name].claims if name in self.costs else None
            self._claims += cost.claims if old is None else cost.claims - old
        self.costs[name], self.rows[self.numbers[name]] = cost, cost.row


def _compare_children(
    old: Sequence[Node], new: Sequence[Node], parent: ParentContext, placed_leaves: list[PlacedLeaf]
) -> bool:
    """Adds the seats of `new` that may differ from those of `old`; True if the tree's shape differs too."""
    if len(old) != len(new):
        shared = set(map(id, old))
        placed_leaves.extend(placed for node in new if id(node) not in shared for placed in parent.placed_leaves(node))
        return True
    reshaped = False
    for before, after in zip(old, new, strict=True):
        if before is after:
            continue
        if isinstance(before, Group) and isinstance(after, Group) and _hand_down_the_same(before, after):
            reshaped |= _compare_children(before.children, after.children, parent.inside(after), placed_leaves)
        else:
            placed_leaves.extend(parent.placed_leaves(after))
            reshaped |= isinstance(before, Group) or isinstance(after, Group) or before.name != after.name
    return reshaped


def _hand_down_the_same(old: Group, new: Group) -> bool:
    return (
        (old.order, old.steps, old.bands, old.spare) == (new.order, new.steps, new.bands, new.spare)
        and old.copy_cores == new.copy_cores
        and (not new.copy_cores or old.first_copy_cores == new.first_copy_cores)
        and (new.bands == 1 or old.child_with is new.child_with or old.tasks == new.tasks)
    )
