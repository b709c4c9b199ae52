"""Flattens a mapping's tree for the fold kernels."""

from collections.abc import Mapping as Table

import numpy as np

from simulator.cost.kernels.fold import LEAF, PIPELINE, SEQUENCE, SIZE
from simulator.graph import Graph
from simulator.jit import Ints
from simulator.schedule.iterations import lags
from simulator.schedule.nodes import Group, Leaf, Node, Order


class Outliner:
    """Remembers the segments that it saw last, as an edit leaves most of them alone."""

    def __init__(self, graph: Graph, numbers: Table[str, int]) -> None:
        self._graph, self._numbers = graph, numbers
        self._segments: dict[int, tuple[Node, Ints]] = {}

    def outline(self, root: Group) -> Ints:
        known = self._segments
        self._segments = {id(node): known.get(id(node)) or (node, self._flatten(node)) for node in root.children}
        if not self._segments:
            return np.zeros((0, 7), np.int64)
        return np.concatenate([rows for _, rows in self._segments.values()])

    def _flatten(self, segment: Node) -> Ints:
        rows: list[list[int]] = []
        self._add(rows, segment, 0, 1, 0)
        return np.array(rows, np.int64)

    def _add(self, rows: list[list[int]], node: Node, depth: int, steps: int, lag: int) -> None:
        if isinstance(node, Leaf):
            rows.append([LEAF, self._numbers[node.name], depth, 1, 1, steps, lag])
            return
        piped, first, steps = node.order is Order.PIPELINE, len(rows), steps * node.steps
        rows.append([PIPELINE if piped else SEQUENCE, -1, depth, 0, node.steps * node.bands, steps, lag])
        child_lags = lags(self._graph, node) if piped else [0] * len(node.children)
        for child, child_lag in zip(node.children, child_lags, strict=True):
            self._add(rows, child, depth + 1, steps, child_lag)
        rows[first][SIZE] = len(rows) - first
