"""A leaf's pieces on physical cores, in the forms that the kernels take."""

from itertools import groupby

import numpy as np

from simulator.cost.kernels.arrays import Holders, Pieces
from simulator.cost.kernels.work import lay_out
from simulator.cost.nest import Nest
from simulator.graph import BATCH, ROWS, LoopKind
from simulator.jit import Ints
from simulator.lazy import lazy
from simulator.schedule.iterations import BatchDivision, IterationSlice
from simulator.schedule.nodes import Parts, part_count
from simulator.schedule.pieces import cuts

Split = tuple[tuple[str, Parts], ...]

_ONE_COPY = np.zeros((1, 2), np.int64)
_FIRST_STEP = np.zeros(1, np.int64)


class Grid:
    """Grids are interned, so that caches can key on their identity."""

    def __init__(self, nest: Nest, iterations: IterationSlice, split: Split, cores: tuple[int, ...]) -> None:
        self.nest, self.iterations, self.split = nest, iterations, split
        self.steps, self.copies = iterations.steps, iterations.copies
        self.cores = np.array(cores, np.int64)
        self.pieces = Pieces(*lay_out(self._runs(), self._split_table(), self._copy_table(), self.cores))

    @lazy
    def hull(self) -> Pieces:
        """One band that covers all that each piece ever does: what resident weights must serve."""
        boxes = self.pieces.boxes
        if len(boxes) == 1:
            return self.pieces
        busy = (boxes[..., 0] < boxes[..., 1]).all(axis=2, keepdims=True)
        starts = np.where(busy, boxes[..., 0], boxes.max()).min(axis=0)
        stops = np.where(busy, boxes[..., 1], 0).max(axis=0)
        return Pieces(np.stack([starts, stops], axis=-1)[None], self.pieces.facts)

    @lazy
    def holders(self) -> Holders:
        iterations, task = self.iterations, self.nest.task
        axes = [self._sample_cells(), *(self._cells(loop, 0, task.loops[loop]) for loop in task.output_loops)]
        bands = []
        if iterations.rows:
            rows = 1 + task.output_loops.index(ROWS)
            bands = [self._cells(ROWS, *band) for band in iterations.rows]
            if not iterations.inner:
                starts = [edge for edges, _ in bands for edge in edges[:-1]]
                axes[rows], bands = ([*starts, task.loops[ROWS]], axes[rows][1] * len(bands)), []
        width = max(len(edges) for edges, _ in axes)
        edges = np.array([[e + [0] * (width - len(e)) for e, _ in axes]] * (len(bands) or 1), np.int64)
        if bands:
            edges[:, rows, : len(bands[0][0])] = [band_edges for band_edges, _ in bands]
        offsets = np.array([o + [0] * (width - len(o)) for _, o in axes], np.int64)
        return Holders(edges, offsets, np.array([len(o) for _, o in axes], np.int64), self.cores)

    def steps_against(self, producer: "Grid") -> tuple[Ints, int]:
        """The first samples of the steps that differ in which pieces of `producer` they read, and how often each is."""
        if self.steps == 1 or producer.holders.cells[0] == 1:
            return _FIRST_STEP, self.steps
        starts = self.iterations.step_starts(skip=self.iterations.shared_depth(producer.iterations))
        return np.array(starts, np.int64), self.steps // len(starts)

    def suppliers(self, producer: "Grid") -> Ints:
        """For each piece, where the copy of `producer` that it reads begins."""
        if self.copies == 1:
            return np.zeros(len(self.cores), np.int64)
        offsets = np.array(self.iterations.supplier_offsets(producer.iterations), np.int64)
        return np.repeat(offsets * (len(producer.cores) // producer.copies), len(self.cores) // self.copies)

    def _runs(self) -> Ints:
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

    def _cells(self, loop: str, start: int, stop: int) -> tuple[list[int], list[int]]:
        """The edges of a loop's parts, and what each adds to a piece's number."""
        stride = 1
        for name, parts in reversed(self.split):
            if name == loop:
                return cuts(parts, start, stop), list(range(0, stride * part_count(parts), stride))
            stride *= part_count(parts)
        return [start, stop], [0]

    def _sample_cells(self) -> tuple[list[int], list[int]]:
        iterations = self.iterations
        edges, offsets = self._cells(BATCH, 0, iterations.samples)
        if len(offsets) == 1 and all(division is not BatchDivision.COPIES for division, _ in iterations.levels):
            return [0, iterations.samples * self.steps], [0]
        per_copy = len(self.cores) // self.copies
        copies = zip(iterations.copy_starts(), iterations.spare_offsets(), strict=True)
        mains = [(start, copy * per_copy) for copy, (start, spare) in enumerate(copies) if not spare]
        cells = sorted(
            (step + start + edge, first + offset)
            for step in iterations.step_starts()
            for start, first in mains
            for edge, offset in zip(edges, offsets, strict=False)
        )
        merged = [next(run) for _, run in groupby(cells, key=lambda cell: cell[1])]
        return [*(edge for edge, _ in merged), iterations.samples * self.steps * len(mains)], [
            piece for _, piece in merged
        ]
