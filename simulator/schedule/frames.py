"""What its ancestors give a leaf: a slice of the batch, bands of rows, and a core for each piece of each copy."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from math import prod
from typing import NamedTuple

from simulator.errors import StmapError
from simulator.graph import BATCH, ROWS, Graph, Task
from simulator.schedule.bands import Rows, band_rows
from simulator.schedule.nodes import Group, Leaf, Node
from simulator.schedule.problem import Problem


class Share(IntEnum):
    """How one level of the tree deals out its samples."""

    STEPS = 0
    COPIES = 1
    SPARES = 2


Levels = tuple[tuple[Share, int], ...]


class Frame(NamedTuple):
    levels: Levels  # outermost first; a sample's number has a digit for each level but the spares
    samples: int  # in one run of one copy
    rows: Rows | None = None
    inner: bool = False  # in bands and not their sink, so that its output lasts for one band only

    @property
    def steps(self) -> int:
        """How many slices of the batch each copy goes through."""
        return prod(count for share, count in self.levels if share is Share.STEPS)

    @property
    def runs(self) -> int:
        return self.steps * (len(self.rows) if self.rows else 1)

    @property
    def copies(self) -> int:
        return prod(count for share, count in self.levels if share is not Share.STEPS)

    def extent(self, task: Task, loop: str) -> int:
        """The most points that one run has along a loop."""
        if loop == BATCH:
            return self.samples
        if loop == ROWS and self.rows:
            return max(stop - first for first, stop in self.rows)
        return task.loops[loop]

    def step_starts(self, skip: int = 0) -> list[int]:
        """Each step's first sample, in order, with the first `skip` levels held at their first step."""
        starts = [0]
        for depth, ((share, count), size) in enumerate(zip(self.levels, self._slices(), strict=True)):
            if share is Share.STEPS and depth >= skip:
                starts = [start + step * size for start in starts for step in range(count)]
        return starts

    def copy_starts(self) -> list[int]:
        """What each copy adds to a step's first sample."""
        starts = [0]
        for (share, count), size in zip(self.levels, self._slices(), strict=True):
            if share is not Share.STEPS:
                starts = [start + copy * size * (share is Share.COPIES) for start in starts for copy in range(count)]
        return starts

    def spare_offsets(self, depth: int | None = None) -> list[int]:
        """For each copy, how far its number is from the copy that it stands in for, over the first `depth` levels."""
        offsets, stride = [0], self.copies
        for level, (share, count) in enumerate(self.levels):
            if share is not Share.STEPS:
                stride //= count
                counted = share is Share.SPARES and (depth is None or level < depth)
                offsets = [offset + copy * stride * counted for offset in offsets for copy in range(count)]
        return offsets

    def shared_depth(self, other: Frame) -> int:
        """How many outer levels two frames have alike."""
        pairs = zip(self.levels, other.levels, strict=False)
        unlike = (depth for depth, (mine, theirs) in enumerate(pairs) if mine != theirs)
        return next(unlike, min(len(self.levels), len(other.levels)))

    def supplier_offsets(self, producer: Frame) -> list[int]:
        """For each copy, what to add to the number of the producer's copy: a spare reads from the matching spare."""
        depth = self.shared_depth(producer)
        mine = Frame(self.levels[depth:], 1).copies
        theirs = Frame(producer.levels[depth:], 1).copies
        return [offset // mine * theirs for offset in self.spare_offsets(depth)]

    def _slices(self) -> list[int]:
        sizes, size = [], self.samples
        for share, count in reversed(self.levels):
            sizes.append(size)
            size *= 1 if share is Share.SPARES else count
        return sizes[::-1]


class Seat(NamedTuple):
    """A leaf in its place."""

    leaf: Leaf
    frame: Frame
    cores: tuple[int, ...]  # logical, for every piece of every copy


class Scope(NamedTuple):
    """What a group hands down to its children."""

    graph: Graph
    samples: int
    levels: Levels = ()
    rows: Mapping[str, Rows] | None = None
    sink: str | None = None
    copied: tuple[Group, ...] = ()

    @staticmethod
    def above(problem: Problem, path: Sequence[Node]) -> Scope:
        """The scope of the last node of a path from the root."""
        scope = Scope(problem.graph, problem.batch)
        for group in path[1:-1]:
            assert isinstance(group, Group)
            scope = scope.inside(group)
        return scope

    def inside(self, group: Group) -> Scope:
        scope = self._copied(group)
        if group.copy_cores:
            scope = scope._replace(copied=(*self.copied, group))
        if group.steps > 1:
            scope = scope._divided(group, Share.STEPS, group.steps)
        if group.bands > 1:
            if self.rows is not None:
                raise StmapError(f"{group.name!r} would have bands inside bands; keep one of the two")
            scope = scope._replace(rows=band_rows(self.graph, group.tasks, group.bands), sink=group.tasks[-1])
        return scope

    def frame(self, leaf: Leaf) -> Frame:
        scope = self._copied(leaf)
        if self.rows is None:
            return Frame(scope.levels, scope.samples)
        return Frame(scope.levels, scope.samples, self.rows[leaf.name], leaf.name != self.sink)

    def seat(self, leaf: Leaf) -> Seat:
        cores = leaf.cores[: leaf.pieces * leaf.copies]
        for group in reversed(self.copied):
            place = {core: position for position, core in enumerate(group.share)}
            cores += tuple(stand_ins[place[core]] for stand_ins in group.copy_cores for core in cores)
        return Seat(leaf, self.frame(leaf), cores)

    def seats(self, node: Node) -> Iterator[Seat]:
        """The leaves below a node, in running order."""
        if isinstance(node, Leaf):
            yield self.seat(node)
        else:
            scope = self.inside(node)
            for child in node.children:
                yield from scope.seats(child)

    def _copied(self, node: Node) -> Scope:
        if node.copies == 1:
            return self
        if node.spare:
            return self._replace(levels=(*self.levels, (Share.SPARES, node.copies)))
        return self._divided(node, Share.COPIES, node.copies)

    def _divided(self, node: Node, share: Share, count: int) -> Scope:
        if self.samples % count:
            raise StmapError(
                f"{count} {share.name.lower()} of {node.name!r} do not divide its {self.samples} of the batch; "
                f"use a divisor of {self.samples}, or a larger batch"
            )
        return Scope(self.graph, self.samples // count, (*self.levels, (share, count)), *self[3:])


def lags(graph: Graph, group: Group) -> list[int]:
    """For each child of a pipeline, the length of the longest chain of siblings that it depends on."""
    found: list[int] = []
    for position, child in enumerate(group.children):
        needs = {group.child_with.get(producer, position) for task in child.tasks for producer in graph.producers[task]}
        found.append(max((found[sibling] + 1 for sibling in needs if sibling != position), default=0))
    return found
