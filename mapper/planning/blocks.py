"""Expands the mapping of a graph that is cut down to two of its repeated blocks into one of the whole graph."""

from collections.abc import Iterator
from collections.abc import Mapping as Table
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from simulator.graph import Graph, Role
from simulator.graph.repeats import Repeats, own_tensors, shortened
from simulator.schedule.nodes import Group, Leaf, Mapping, Node, Order, Residence, Weights


@dataclass(frozen=True)
class Blocks:
    """The first block is mapped as the short graph's first, and every other as its second.

    Both blocks must begin and end with a segment. The blocks are dealt out to `stages` alike parts of a board, through
    which the batch passes in `steps`.
    """

    graph: Graph
    repeats: Repeats
    stages: int = 1
    steps: int = 1

    @cached_property
    def short(self) -> Graph:
        own = own_tensors(self.graph, self.repeats, 0) | own_tensors(self.graph, self.repeats, self.repeats.blocks - 1)
        each = -(-self.repeats.blocks // self.stages) / 2  # each of the two blocks stands for half of a stage's
        counts = {name: each * (self.steps if self.graph.tensors[name].role is Role.INPUT else 1) for name in own}
        return replace(shortened(self.graph, self.repeats, 2), stands_for=counts)

    @cached_property
    def cuts(self) -> frozenset[str]:
        """The tasks of the short graph that must begin a segment."""
        first, length, _ = self.repeats
        return frozenset(task.name for task in self.short.tasks[first : first + 2 * length + 1 : length])

    @cached_property
    def stand_ins(self) -> dict[str, str]:
        """For each task of the whole graph, the one of the short graph that it is mapped like."""
        first, length, blocks = self.repeats
        names = [task.name for task in self.short.tasks]
        second = names[first + length : first + 2 * length]
        like = [*names[: first + length], *second * (blocks - 1), *names[first + 2 * length :]]
        return dict(zip(self.graph.by_name, like, strict=True))

    def expanded(self, mapping: Mapping, width: int) -> Group:
        """The root of the whole graph's mapping. Each stage has `width` logical cores."""
        first, length, blocks = self.repeats
        whole, leaves = list(self.graph.by_name), self._leaves(mapping, width)
        places = {task.name: place for place, task in enumerate(self.short.tasks)}
        names = (name for number in count(1) if (name := f"group{number}") not in self.graph.by_name)

        def segments(start: int, stop: int, shift: int) -> Iterator[Node]:
            """Those that begin between two places of the short graph, for the tasks so much later in the whole."""
            renamed = {task: leaves[whole[place + shift]] for task, place in places.items() if start <= place < stop}
            offset = self._stage(start + shift) * width
            return (_copied(one, renamed, offset, names) for one in mapping.root.children if one.tasks[0] in renamed)

        found = [*segments(0, first + length, 0)]
        for block in range(1, blocks):
            found += segments(first + length, first + 2 * length, (block - 1) * length)
        found += segments(first + 2 * length, len(places), (blocks - 2) * length)
        if self.steps > 1:
            stage_of = {task: self._stage(place) for place, task in enumerate(whole)}
            members = ([one for one in found if stage_of[one.tasks[0]] == stage] for stage in range(self.stages))
            stages = tuple(Group(next(names), Order.SEQUENCE, tuple(own)) for own in members)
            found = [Group(next(names), Order.PIPELINE, stages, self.steps)]
        return mapping.root.but(children=tuple(found))

    def read_by_stage(self) -> list[set[str]]:
        """The tensors that each stage reads."""
        tensors = [set[str]() for _ in range(self.stages)]
        for place, task in enumerate(self.graph.tasks):
            tensors[self._stage(place)] |= task.tensors_read
        return tensors

    def _stage(self, place: int) -> int:
        first, length, blocks = self.repeats
        return min(max(place - first, 0) // length, blocks - 1) * self.stages // blocks

    def _leaves(self, mapping: Mapping, width: int) -> dict[str, Leaf]:
        short = {leaf.name: leaf for leaf in mapping.root.leaves()}
        readers: dict[tuple[str, Residence], set[str]] = {}
        for task in self.graph.tasks:
            like = self.short.by_name[self.stand_ins[task.name]]
            for (_, source), (_, theirs) in zip(task.reads, like.reads, strict=True):
                if theirs.tensor in short:
                    readers.setdefault((source.tensor, short[theirs.tensor].residence(like.name)), set()).add(task.name)
        leaves = {}
        for place, name in enumerate(self.graph.by_name):
            leaf, offset = short[self.stand_ins[name]], self._stage(place) * width
            leaves[name] = leaf.but(
                name=name,
                cores=tuple(core + offset for core in leaf.cores) if offset else leaf.cores,
                keep=frozenset(readers.get((name, Residence.KEEP), ())),
                share=frozenset(readers.get((name, Residence.SHARE), ())),
                # A pipeline is one segment, which has no room to hold the weights of all its blocks.
                weights=Weights.STREAM if self.steps > 1 else leaf.weights,
            )
        return leaves


def _copied(node: Node, leaves: Table[str, Leaf], offset: int, names: Iterator[str]) -> Node:
    if isinstance(node, Leaf):
        return leaves[node.name]
    children = tuple(_copied(child, leaves, offset, names) for child in node.children)
    copy_cores = tuple(tuple(core + offset for core in copy) for copy in node.copy_cores)
    return node.but(name=next(names), children=children, copy_cores=copy_cores)
