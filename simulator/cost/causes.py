"""Attributes each cycle of a mapping's latency to one cause. The figures are the ledger's; none is worked out anew."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from simulator.cost.kernels import arrays, rows
from simulator.cost.kernels.fold import LAG, PARENT, REPEATS, RUNS
from simulator.cost.ledger import Folded, Ledger
from simulator.cost.tables import time_terms
from simulator.jit import Floats
from simulator.schedule.nodes import Group, Leaf, Mapping, Node, Order

_TOTAL, _BEAT = 0, 2  # columns of `Folded.times`
_ROUNDING = 1e-9


class Kind(Enum):
    ARRAY = auto()
    VECTOR = auto()
    LINK = auto()
    DRAM = auto()
    ROUTE = auto()
    SHARED_CORE = auto()
    FILL = auto()
    WEIGHTS = auto()


class Cause(NamedTuple):
    kind: Kind
    cycles: float
    node: str  # the task or group that spends them
    where: str = ""  # the core or link, if it is one


class Attribution:
    """Valid while the ledger stays at the mapping."""

    def __init__(self, ledger: Ledger, folded: Folded, mapping: Mapping) -> None:
        self._ledger, self._folded, self._chip = ledger, folded, ledger.problem.chip
        self._logical = mapping.binding is None
        self._rows = {node.name: row for row, node in enumerate(_in_pre_order(mapping.root.children))}

    def cycles(self, node: Node) -> float:
        """Over all its runs."""
        return float(self._folded.times[self._rows[node.name], _TOTAL])

    def lag(self, node: Node) -> int:
        return int(self._folded.outline[self._rows[node.name], LAG])

    def causes(self, node: Node) -> list[Cause]:
        """They add up to the node's cycles."""
        if isinstance(node, Leaf):
            found = self._of_leaf(node)
        elif node.order is Order.PIPELINE:
            found = self._of_pipeline(node)
        else:
            found = [cause for child in node.children for cause in self.causes(child)]
        total = self.cycles(node)
        if self._folded.nodes[self._rows[node.name], PARENT] < 0:
            found.append(Cause(Kind.WEIGHTS, total - sum(cause.cycles for cause in found), node.name))
        return [cause for cause in found if cause.cycles > total * _ROUNDING]

    def demands(self, leaf: Leaf) -> list[Cause]:
        """The time that each resource would take over a leaf's runs, if it were alone."""
        cost = self._ledger.costs[leaf.name]
        terms = time_terms(self._chip, cost.row[: rows.FIGURES].tolist())
        link = self._busiest_link(self._ledger.link_bytes(cost.row[None])[0, 0])[1] if terms["link"] else ""
        return [
            Cause(Kind.ARRAY, terms["array"], leaf.name, self.core_name(int(cost.work[arrays.ARRAY].argmax()))),
            Cause(Kind.VECTOR, terms["vector"], leaf.name, self.core_name(int(cost.work[arrays.VECTOR].argmax()))),
            Cause(Kind.LINK, terms["link"], leaf.name, link),
            Cause(Kind.DRAM, terms["dram"], leaf.name),
            Cause(Kind.ROUTE, terms["route"], leaf.name),
        ]

    def core_name(self, core: int) -> str:
        return f"logical core {core}" if self._logical else f"core {list(self._chip.position(core))}"

    def _of_leaf(self, leaf: Leaf) -> list[Cause]:
        array, vector, link, dram, route = self.demands(leaf)
        cost = self._ledger.costs[leaf.name]
        rest = float(cost.row[rows.CYCLES]) - route.cycles
        if self._chip.core.overlap:
            # Any time beyond the largest demand is spent waiting for the first tile's operands.
            largest = max(array, vector, dram, link, key=_cycles)
            return [largest, max(dram, link, key=_cycles)._replace(cycles=rest - largest.cycles), route]
        core = int((cost.work[arrays.ARRAY] + cost.work[arrays.VECTOR]).argmax())
        array = array._replace(cycles=float(cost.work[arrays.ARRAY, core]), where=self.core_name(core))
        vector = vector._replace(cycles=float(cost.work[arrays.VECTOR, core]), where=self.core_name(core))
        return [array, vector, max(dram, link, key=_cycles)._replace(cycles=rest - array.cycles - vector.cycles), route]

    def _of_pipeline(self, group: Group) -> list[Cause]:
        row, folded = self._rows[group.name], self._folded
        beat = float(folded.times[row, _BEAT] * folded.nodes[row, RUNS])
        steady, slowest = beat * int(folded.outline[row, REPEATS]), max(group.children, key=self.cycles)
        lags = {self.lag(child) for child in group.children}
        crossing = sum(max(self.cycles(c) for c in group.children if self.lag(c) == lag) for lag in lags)
        fill = Cause(Kind.FILL, max(crossing / int(folded.outline[row, REPEATS]) - beat, 0), group.name)
        if self.cycles(slowest) >= steady * (1 - _ROUNDING):
            return [*self.causes(slowest), fill]
        return [self._most_shared(group)._replace(cycles=steady), fill]

    def _most_shared(self, group: Group) -> Cause:
        """The core, link or DRAM of which the children of a pipeline together ask the most."""
        ledger = self._ledger
        own = ledger.rows[[ledger.numbers[task] for task in group.tasks]]
        busy = ledger.core_figures(ledger.rows)[:, rows.BUSY]
        uses = [busy[[ledger.numbers[task] for task in child.tasks]].any(axis=0) for child in group.children]
        taken = np.array([self.cycles(child) for child in group.children]) @ np.array(uses)
        link_cycles, link = self._busiest_link(ledger.link_bytes(own)[:, 0].sum(axis=0))
        return max(
            Cause(Kind.DRAM, float(own[:, rows.DRAM_BYTES].sum()) / self._chip.dram.bandwidth, group.name),
            Cause(Kind.LINK, link_cycles, group.name, link),
            Cause(Kind.SHARED_CORE, float(taken.max()), group.name, self.core_name(int(taken.argmax()))),
            key=_cycles,
        )

    def _busiest_link(self, loads: Floats) -> tuple[float, str]:
        network = self._ledger.network
        if not len(loads):
            return 0.0, ""
        cycles = loads / network.bandwidth
        link = int(np.argmax(cycles))
        tail, head = int(network.tail[link]), int(network.head[link])
        if self._logical:
            name = f"out of logical core {tail}" if tail < head else f"into logical core {head}"
        else:
            name = f"from {list(self._chip.position(tail))} to {list(self._chip.position(head))}"
        return float(cycles[link]), f"the link {name}"


def _cycles(cause: Cause) -> float:
    return cause.cycles


def _in_pre_order(nodes: tuple[Node, ...]) -> Iterator[Node]:
    """As the rows of the outline are."""
    for node in nodes:
        yield node
        if isinstance(node, Group):
            yield from _in_pre_order(node.children)
