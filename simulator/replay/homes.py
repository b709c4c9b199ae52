"""Finds the blocks of a kept tensor that a region is made of."""

from collections.abc import Mapping, Sequence
from itertools import groupby, product

from simulator.graph import BATCH
from simulator.replay.program import Block, Fragment, Key, Region, Routine, Supply, Work, region_bytes
from simulator.schedule.iterations import BatchDivision, IterationSlice
from simulator.tensor import DType

_Holder = tuple[int, int]
"""A copy, and the first sample of its run that a piece has."""

_Case = tuple[tuple[range, _Holder], ...]
"""Who holds which of a tile's samples."""


class _Shelf:
    """The blocks that are there at one time. Their boxes form a grid."""

    def __init__(self, blocks: Sequence[tuple[int, Block]]) -> None:
        self._blocks = {((copy, block.first_sample), block.box): block for copy, block in blocks}
        self._cells = [list(dict.fromkeys(axis)) for axis in zip(*(block.box for _, block in blocks), strict=True)]
        self._met: dict[tuple[int, range], list[tuple[range, range]]] = {}

    def cut(self, region: Region, case: _Case, dtype: DType) -> tuple[Fragment, ...]:
        fragments = []
        for met in product(*map(self._meet, range(len(region)), region)) if self._blocks else ():
            box, part = tuple([cell for cell, _ in met]), tuple([common for _, common in met])
            size = region_bytes(part, dtype)
            fragments += [Fragment(self._blocks[holder, box], own, part, len(own) * size) for own, holder in case]
        return tuple(fragments)

    def _meet(self, axis: int, wanted: range) -> list[tuple[range, range]]:
        """The cells along an axis that have some of `wanted`, each with its part."""
        if (met := self._met.get((axis, wanted))) is None:

            def before(edge: int) -> int:
                return len(range(wanted.start, edge, wanted.step))

            parts = ((cell, wanted[before(cell.start) : before(cell.stop)]) for cell in self._cells[axis])
            met = self._met[axis, wanted] = [(cell, part) for cell, part in parts if part]
        return met


class Home:
    """A kept or carried output, as its readers see it."""

    def __init__(self, routine: Routine, iterations: IterationSlice, dtype: DType, carried: bool = False) -> None:
        def block_of(work: Work) -> Block | None:
            return work.carried if carried else work.block

        self._ring, self._frame, self._dtype = routine.ring, iterations, dtype
        per_copy = len(routine.stations) // iterations.copies
        bands = [[(w.number // per_copy, block) for w in works if (block := block_of(w))] for works in routine.bands]
        whole = [[entry for band in bands for entry in band]]
        self._shelves = [_Shelf(blocks) for blocks in (bands if iterations.inner else whole)]
        self._holders: dict[int, _Holder] = {}
        spares, steps = iterations.spare_offsets(), iterations.step_starts()
        shares = {
            (work.box[BATCH], (work.number // per_copy, block.first_sample))
            for works in routine.bands
            for work in works
            if (block := block_of(work)) and not spares[work.number // per_copy]
        }
        for samples, holder in shares:
            self._holders |= {step + sample: holder for step in steps for sample in samples}
        self._cases: dict[tuple[IterationSlice, tuple[range, ...], int], tuple[dict[int, int], list[_Case]]] = {}

    def suppliers(self, reader: IterationSlice) -> list[int]:
        return reader.supplier_offsets(self._frame)

    def supply(
        self,
        reader: IterationSlice,
        band: int,
        samples: tuple[range, ...],
        supplier: int,
        regions: Mapping[Key, Region | None],
    ) -> Supply:
        """For a piece whose tiles have these `samples` in the reader's first step."""
        depth = reader.shared_depth(self._frame)
        period = reader.samples
        for division, count in reader.levels[depth:]:
            period *= 1 if division is BatchDivision.SPARES else count
        if (known := self._cases.get((reader, samples, supplier))) is None:
            numbers: dict[_Case, int] = {}
            by_sample = {
                (step + own.start) % period: numbers.setdefault(self._case(step, own, supplier), len(numbers))
                for step in reader.step_starts(skip=depth)
                for own in samples
            }
            known = self._cases[reader, samples, supplier] = by_sample, list(numbers)
        shelf = self._shelves[band if self._frame.inner else 0]
        fragments = [
            {key: () if region is None else shelf.cut(region, case, self._dtype) for key, region in regions.items()}
            for case in known[1]
        ]
        return Supply(self._ring, period, known[0], fragments)

    def _case(self, step: int, samples: range, supplier: int) -> _Case:
        case, start = [], 0
        for (copy, first), alike in groupby(self._holders[step + sample] for sample in samples):
            stop = start + len(list(alike))
            case.append((range(start, stop), (copy + supplier, first)))
            start = stop
        return tuple(case)
