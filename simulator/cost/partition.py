"""A leaf's pieces on physical cores, in the forms that the kernels take."""

from itertools import groupby

import numpy as np

from simulator.cost.kernels.arrays import Pieces, ShardLayout
from simulator.cost.kernels.pieces import cut_pieces
from simulator.cost.loop_nest import LoopNest
from simulator.graph import BATCH, ROWS, LoopKind
from simulator.jit import Ints
from simulator.lazy import lazy
from simulator.schedule.iterations import BatchDivision, IterationSlice
from simulator.schedule.nodes import Parts, part_count
from simulator.schedule.pieces import cuts

Split = tuple[tuple[str, Parts], ...]

_ONE_COPY = np.zeros((1, 2), np.int64)
_FIRST_STEP = np.zeros(1, np.int64)


class Partition:
    """Partitions are interned, so that caches can key on their identity."""

    def __init__(self, nest: LoopNest, iterations: IterationSlice, split: Split, cores: tuple[int, ...]) -> None:
        self.nest, self.iterations, self.split = nest, iterations, split
        self.steps, self.runs, self.copies = iterations.steps, iterations.runs, iterations.copies
        self.cores = np.array(cores, np.int64)
        self.pieces = cut_pieces(self._band_boxes(), self._split_table(), self._copy_table(), self.cores)
        self.nbytes = self.pieces.boxes.nbytes

    @lazy
    def hull(self) -> Pieces:
        """For each piece, one box that covers those of all its bands. Its resident weights must serve that."""
        boxes = self.pieces.boxes
        if len(boxes) == 1:
            return self.pieces
        busy = (boxes[..., 0] < boxes[..., 1]).all(axis=2, keepdims=True)
        starts = np.where(busy, boxes[..., 0], boxes.max()).min(axis=0)
        stops = np.where(busy, boxes[..., 1], 0).max(axis=0)
        return Pieces(np.stack([starts, stops], axis=-1)[None], self.pieces.info)

    @lazy
    def shards(self) -> ShardLayout:
        """Where its output lies, if it is kept."""
        iterations, task = self.iterations, self.nest.task
        axes = [self._sample_shards(), *(self._shards_along(loop, 0, task.loops[loop]) for loop in task.output_loops)]
        bands = []
        if iterations.rows:
            rows = 1 + task.output_loops.index(ROWS)
            bands = [self._shards_along(ROWS, *band)[0] for band in iterations.rows]
            if not iterations.inner:  # the output outlives its bands, so their shards lie side by side
                starts = [edge for edges in bands for edge in edges[:-1]]
                axes[rows], bands = ([*starts, task.loops[ROWS]], axes[rows][1] * len(bands)), []
        counts = [len(offsets) for _, offsets in axes]
        edges = np.zeros((len(bands) or 1, len(axes), max(counts) + 1), np.int64)
        offsets = np.zeros(edges.shape[1:], np.int64)
        for axis, (own_edges, own_offsets) in enumerate(axes):
            edges[:, axis, : len(own_edges)] = own_edges
            offsets[axis, : len(own_offsets)] = own_offsets
        if bands:
            edges[:, rows, : len(bands[0])] = bands
        return ShardLayout(edges, offsets, np.array(counts, np.int64), self.cores)

    def steps_against(self, producer: "Partition") -> tuple[Ints, int]:
        """The first sample of each step that reads other pieces of `producer`, and how many steps each stands for."""
        if self.steps == 1 or producer.shards.counts[0] == 1:
            return _FIRST_STEP, self.steps
        starts = self.iterations.step_starts(skip=self.iterations.shared_depth(producer.iterations))
        return np.array(starts, np.int64), self.steps // len(starts)

    def suppliers(self, producer: "Partition") -> Ints:
        """For each piece, the number of the first piece in the copy of `producer` that it reads."""
        if self.copies == 1:
            return np.zeros(len(self.cores), np.int64)
        offsets = np.array(self.iterations.supplier_offsets(producer.iterations), np.int64)
        return np.repeat(offsets * (len(producer.cores) // producer.copies), len(self.cores) // self.copies)

    def _band_boxes(self) -> Ints:
        box = [(0, self.iterations.samples), *((0, extent) for extent in self.nest.task.loops.values())]
        runs = np.array([box], np.int64)
        if self.iterations.rows:
            runs = runs.repeat(len(self.iterations.rows), axis=0)
            runs[:, self.nest.loops[ROWS]] = self.iterations.rows
        return runs

    def _split_table(self) -> Ints:
        kinds, uneven = self.nest.task.kinds, [len(parts) for _, parts in self.split if not isinstance(parts, int)]
        table = np.zeros((len(self.split), 4 + max(uneven, default=1)), np.int64)
        for row, (loop, parts) in enumerate(self.split):
            entry = [self.nest.loops[loop], part_count(parts), kinds.get(loop) is LoopKind.CONTRACTED]
            entry += [] if isinstance(parts, int) else cuts(parts, 0, 0)
            table[row, : len(entry)] = entry
        return table

    def _copy_table(self) -> Ints:
        if self.copies == 1:
            return _ONE_COPY
        spares = [offset > 0 for offset in self.iterations.spare_offsets()]
        return np.array(list(zip(self.iterations.copy_starts(), spares, strict=True)), np.int64)

    def _shards_along(self, loop: str, start: int, stop: int) -> tuple[list[int], list[int]]:
        """The edges of a loop's parts, and what each part adds to a piece's number."""
        stride = 1
        for name, parts in reversed(self.split):
            if name == loop:
                return cuts(parts, start, stop), list(range(0, stride * part_count(parts), stride))
            stride *= part_count(parts)
        return [start, stop], [0]

    def _sample_shards(self) -> tuple[list[int], list[int]]:
        """The same along the batch, which steps and copies divide too. Spares supply no samples of their own."""
        iterations = self.iterations
        edges, offsets = self._shards_along(BATCH, 0, iterations.samples)
        if len(offsets) == 1 and all(division is not BatchDivision.COPIES for division, _ in iterations.levels):
            return [0, iterations.samples * self.steps], [0]
        per_copy = len(self.cores) // self.copies
        copies = zip(iterations.copy_starts(), iterations.spare_offsets(), strict=True)
        mains = [(start, copy * per_copy) for copy, (start, spare) in enumerate(copies) if not spare]
        shards = sorted(
            (step + start + edge, first + offset)
            for step in iterations.step_starts()
            for start, first in mains
            for edge, offset in zip(edges, offsets, strict=False)
        )
        merged = [next(run) for _, run in groupby(shards, key=lambda shard: shard[1])]
        return [*(edge for edge, _ in merged), iterations.samples * self.steps * len(mains)], [
            piece for _, piece in merged
        ]
