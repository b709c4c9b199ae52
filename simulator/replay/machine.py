"""Runs a Program on values: every transfer is a copy between memories, and every result is written to an address."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

import numpy as np

from simulator.graph import BATCH, Role, Task
from simulator.graph.view import Array, Read
from simulator.replay.arithmetic import accumulate, combine
from simulator.replay.memories import Memories, is_poisoned, write
from simulator.replay.operands import Operands
from simulator.replay.program import (
    Area,
    Block,
    Program,
    Region,
    ReplayError,
    Routine,
    Tile,
    Work,
    output_region,
    region_bytes,
    region_text,
    runs,
)
from simulator.schedule.pieces import Box
from simulator.tensor import DType, Tensor


class Site(NamedTuple):
    """Where some outputs are computed."""

    task: Task
    core: tuple[int, int]
    sample: int
    box: Box
    state: Tensor | None = None  # of those outputs, as [word, outputs…]

    def __str__(self) -> str:
        region = region_text(output_region(self.task, self.box))
        return f"{self.task.name} on core {list(self.core)}, region {region} of sample {self.sample}"


class StoppedError(Exception):
    """A program could not go on."""

    def __init__(self, site: Site, cause: ReplayError) -> None:
        super().__init__(f"{site}: {cause}")
        self.task = site.task.name


Finish = Callable[[Site, Array, Read], Array]
"""Turns complete sums into outputs, and may look at them."""


def run_program(
    program: Program, weights: Mapping[str, Array], inputs: Sequence[Mapping[str, Array]], finish: Finish
) -> list[dict[str, Array]]:
    """For each sample, the results that the run leaves in DRAM; NaN where it wrote none."""
    return run_once(program, start_program(program, weights), inputs, finish)


def start_program(program: Program, weights: Mapping[str, Array]) -> Memories:
    """The memories before the clock starts: with the weights in place, and all state at zero."""
    memories = Memories(program)
    _write_given(program, memories, Role.WEIGHT, [weights])
    for routine in program.routines():
        if routine.warm:
            _preload(program, memories, routine)
        for block, dtype, samples in _lasting_blocks(program, routine):
            for slot, place in product(range(block.area.slots), range(samples)):
                address = block.area.slot(slot) + place * block.sample_bytes
                cells = memories.on_core(block.area, address, dtype, block.box)
                write(cells, np.zeros(cells.shape))
    return memories


def _lasting_blocks(program: Program, routine: Routine) -> Iterator[tuple[Block, DType, int]]:
    problem = program.problem
    for work in routine.bands[0]:
        if work.state:
            yield work.state, problem.chip.precision.accumulator, len(work.box[BATCH])
        if work.carried:
            yield work.carried, problem.stored_type(work.task.name), len(work.box[BATCH])


def _write_given(program: Program, memories: Memories, role: Role, samples: Sequence[Mapping[str, Array]]) -> None:
    for name, info in program.problem.graph.tensors.items():
        for sample, given in enumerate(samples if info.role is role else ()):
            write(memories.in_dram(name, sample), np.reshape(given[name], info.shape))


def run_once(
    program: Program, memories: Memories, inputs: Sequence[Mapping[str, Array]], finish: Finish
) -> list[dict[str, Array]]:
    """All the segments, which are one timestep of a spiking network."""
    graph = program.problem.graph
    _write_given(program, memories, Role.INPUT, inputs)
    for number, segment in enumerate(program.segments):
        if number:
            memories.end_segment(number - 1)
        memories.enter(next(segment.routines()).phase)
        for routine in segment.routines():
            if not routine.warm:
                _preload(program, memories, routine)
        for routine, first_sample, band in runs(segment):
            memories.enter(routine.phase)
            pieces = {w.number: _Piece(program, memories, routine, w, first_sample, band) for w in routine.bands[band]}
            owners = [work for work in routine.bands[band] if work.owns]
            for _ in range(routine.rounds):
                for work in owners:
                    for _ in range(work.output_tiles // routine.rounds):
                        pieces[work.number].make_output([pieces[sender.number] for sender in work.senders], finish)
    return [{name: memories.in_dram(name, sample).numpy() for name in graph.results} for sample in range(len(inputs))]


def _preload(program: Program, memories: Memories, routine: Routine) -> None:
    whole = {loop: range(extent) for loop, extent in routine.task.loops.items()}
    for station in routine.stations:
        for read, feed in station.resident.items():
            area, region = station.reads[read], feed.regions[()]
            assert area is not None and region is not None
            try:
                landing = memories.on_core(area, area.address, feed.dtype, region)
                landing.copy_from(memories.in_dram(feed.tensor, 0, region))
            except ReplayError as error:
                raise StoppedError(
                    Site(routine.task, program.problem.chip.position(area.core), 0, whole), error
                ) from None


class _Piece:
    """One run of a piece. It pauses whenever its share of an output tile is summed."""

    def __init__(
        self, program: Program, memories: Memories, routine: Routine, work: Work, first_sample: int, band: int
    ) -> None:
        problem = program.problem
        self._memories, self._work, self._task, self._ring = memories, work, work.task, routine.ring
        self._first_sample, self._band, self._position = first_sample, band, problem.chip.position(work.station.core)
        self._dtype, self._sum_type = problem.stored_type(work.task.name), problem.chip.precision.accumulator
        self._tiles, self._box, self._made = work.walk(), work.box, 0
        with self._blamed():
            self._operands = Operands(memories, work, first_sample, band)

    def make_output(self, senders: Sequence["_Piece"], finish: Finish) -> None:
        with self._blamed():
            tile, totals = self._sum_tile()
            for sender in senders:
                self._add(tile, sender)
            totals = [_intact(sums) for sums in self._sums(tile)] if self._work.accumulates else totals
            region = output_region(self._task, tile.box)
            for place, (sample, output) in enumerate(zip(tile.box[BATCH], self._outputs(tile), strict=True)):
                site = Site(self._task, self._position, self._first_sample + sample, tile.box)
                if block := self._work.state:
                    site = site._replace(state=self._lasting(block, self._sum_type, sample, (block.box[0], *region)))
                write(output, finish(site, totals[place], self._operands.reader(place, late=True)))
                for block in filter(None, (self._work.carried, *self._work.refills)):
                    self._lasting(block, self._dtype, sample, region).copy_from(output)
                if self._work.stores:
                    self._memories.in_dram(self._task.name, site.sample, region).copy_from(output)
            self._made += 1

    def _lasting(self, block: Block, dtype: DType, sample: int, region: Region) -> Tensor:
        address = self._ring.address(block, self._first_sample + sample, self._band)
        return self._memories.on_core(block.area, address, dtype, block.box, region)

    def _sum_tile(self) -> tuple[Tile, list[Array]]:
        """Runs tiles up to one that finishes. A reduction that is neither tiled nor split never reaches memory."""
        while True:
            tile = next(self._tiles)
            self._box = tile.box
            self._operands.fetch(tile, self._outputs(tile) if self._task.pointwise else ())
            places = range(len(tile.box[BATCH]))
            totals = [accumulate(self._task, tile.box, self._operands.reader(place, late=False)) for place in places]
            if self._work.accumulates:
                for sums, total in zip(self._sums(tile), totals, strict=True):
                    write(sums, total if tile.opens else combine(self._task, _intact(sums), total))
            if tile.finishes:
                return tile, totals

    def _add(self, tile: Tile, sender: "_Piece") -> None:
        with sender._blamed():
            sent = sender._sums(sender._sum_tile()[0])
        inbox = self._packed(self._work.station.inbox, 0, self._sum_type, tile.box, tile.box)
        for landing, theirs in zip(inbox, sent, strict=True):
            landing.copy_from(theirs)
        for sums, landed in zip(self._sums(tile), inbox, strict=True):
            write(sums, combine(self._task, _intact(sums), _intact(landed)))

    def _sums(self, tile: Tile) -> list[Tensor]:
        return self._packed(self._work.station.sums, 0, self._sum_type, self._work.summed_box(tile.box), tile.box)

    def _outputs(self, tile: Tile) -> list[Tensor]:
        if (block := self._work.block) is None:
            return self._packed(self._work.station.output, self._made, self._dtype, tile.box, tile.box)
        addresses = (self._ring.address(block, self._first_sample + own, self._band) for own in tile.box[BATCH])
        region = output_region(self._task, tile.box)
        return [self._memories.on_core(block.area, address, self._dtype, block.box, region) for address in addresses]

    def _packed(self, area: Area | None, turn: int, dtype: DType, whole: Box, part: Box) -> list[Tensor]:
        """A view of each sample of `part`, where a slot has the outputs of `whole`, sample after sample."""
        assert area is not None
        box, region = output_region(self._task, whole), output_region(self._task, part)
        start, size = area.slot(turn), region_bytes(box, dtype)
        addresses = (start + (sample - whole[BATCH].start) * size for sample in part[BATCH])
        return [self._memories.on_core(area, address, dtype, box, region) for address in addresses]

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except ReplayError as error:
            site = Site(self._task, self._position, self._first_sample + self._box[BATCH].start, self._box)
            raise StoppedError(site, error) from None


def _intact(sums: Tensor) -> Array:
    if is_poisoned(values := sums.numpy()):
        raise ReplayError("reads partial sums that are unwritten or freed")
    return values
