"""The trees along which bytes travel, and bundles of them that move together."""

from collections.abc import Hashable, Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from simulator.chip import Chip
from simulator.replay.timing.arrays import CHILD, NONE, Wires


class _Tree(NamedTuple):
    root: int  # its first hop; the others that leave the source are that one's siblings
    hops: int
    latency: float  # of its longest route
    cycles_per_byte: float  # of its slowest hop


class Bundle(NamedTuple):
    streams: tuple[tuple[int, int], ...]  # (root, bytes)
    hops: int
    nbytes: int
    latency: float
    least_cycles: float


class Trees:
    """Bundles are numbered. One that would move nothing is NONE."""

    def __init__(self, chip: Chip) -> None:
        network = chip.network
        self._network, self._cores, self._ports = network, chip.cores, network.ports.tolist()
        self._tails, self._multicast = network.tail.tolist(), network.multicast.tolist()
        self._dram = len(self._tails)
        self._per_byte = [*(1 / network.bandwidth).tolist(), 1 / chip.dram.bandwidth]
        self._latency = [*network.latency.tolist(), 0.0]
        self._hops: list[list[int]] = []
        self._trees: dict[Hashable, _Tree] = {}
        self._numbers: dict[Hashable, int] = {}
        self.bundles: list[Bundle] = []

    def unit(self, core: int, lanes: bool) -> int:
        """The resource that stands for a core's array, or for its lanes."""
        return self._dram + 1 + 2 * core + lanes

    def load(self, size: int, cores: frozenset[int]) -> int:
        if (number := self._numbers.get(key := ("load", size, cores))) is None:
            streams = ((self._tree(port, cores, "load"), share) for port, share in self._shares(size))
            number = self._numbers[key] = self._bundle(streams)
        return number

    def store(self, size: int, core: int) -> int:
        if (number := self._numbers.get(key := ("store", size, core))) is None:
            streams = ((self._tree(core, frozenset([port]), "store"), share) for port, share in self._shares(size))
            number = self._numbers[key] = self._bundle(streams)
        return number

    def send(self, sizes: tuple[tuple[int, int], ...], cores: frozenset[int]) -> int:
        """`sizes` has the bytes that each of some cores sends to all of `cores`."""
        if (number := self._numbers.get(key := (sizes, cores))) is None:
            number = self._numbers[key] = self._bundle((self._tree(core, cores, "send"), size) for core, size in sizes)
        return number

    def wires(self) -> Wires:
        return Wires(
            np.array(self._per_byte),
            np.array(self._latency),
            self._dram,
            self.unit(self._cores, False),
            np.array(self._hops, np.int64).reshape(-1, 3),
            np.array(list(accumulate((len(bundle.streams) for bundle in self.bundles), initial=0)), np.int64),
            np.array([stream for bundle in self.bundles for stream in bundle.streams], np.int64).reshape(-1, 2),
        )

    def _shares(self, size: int) -> list[tuple[int, int]]:
        count = len(self._ports)
        return [(port, size * (i + 1) // count - size * i // count) for i, port in enumerate(self._ports)]

    def _bundle(self, streams: Iterable[tuple[_Tree, int]]) -> int:
        moving = [(tree, size) for tree, size in streams if size and tree.hops]
        if not moving:
            return NONE
        self.bundles.append(
            Bundle(
                tuple((tree.root, size) for tree, size in moving),
                sum(tree.hops for tree, _ in moving),
                sum(size for _, size in moving),
                max(tree.latency for tree, _ in moving),
                max(tree.cycles_per_byte * size for tree, size in moving),
            )
        )
        return len(self.bundles) - 1

    def _tree(self, source: int, cores: frozenset[int], kind: str) -> _Tree:
        if (tree := self._trees.get((source, cores, kind))) is None:
            tree = self._trees[source, cores, kind] = self._grow(source, cores, kind)
        return tree

    def _grow(self, source: int, cores: frozenset[int], kind: str) -> _Tree:
        """Routes share their multicast links. What crosses any other link has come from the source on its own."""
        first, top, entering = len(self._hops), [NONE, NONE, NONE], self._network.last_link[source].tolist()

        def below(parent: tuple[list[int], float], resource: int) -> tuple[list[int], float]:
            self._hops.append(hop := [resource, NONE, parent[0][CHILD]])
            parent[0][CHILD] = len(self._hops) - 1
            return hop, parent[1] + self._latency[resource]

        reached = {source: below((top, 0.0), self._dram) if kind == "load" else (top, 0.0)}
        for core in sorted(cores):
            shared, node = [], core
            while node not in reached and self._multicast[entering[node]]:
                shared.append(node)
                node = self._tails[entering[node]]
            if node not in reached:
                end = reached[source]
                for link in self._network.route(source, node):
                    end = below(end, link)
                reached[node] = end
            for node in reversed(shared):
                reached[node] = below(reached[self._tails[entering[node]]], entering[node])
            if kind == "store":
                below(reached[core], self._dram)
        slowest = max((self._per_byte[hop[0]] for hop in self._hops[first:]), default=0.0)
        return _Tree(top[CHILD], len(self._hops) - first, max(reached[core][1] for core in cores), slowest)
