"""A lowered mapping: the one structure that the numbers, the clock and the listing all read.

Samples are left out of every table, and steps and tiles stay loops, so it does not grow with the batch.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

from simulator.graph import BATCH, LoopKind, Task
from simulator.schedule.addresses import AddressPlan
from simulator.schedule.pieces import Box
from simulator.schedule.problem import Problem
from simulator.tensor import DType

Region = tuple[range, ...]
"""A strided box of one sample of a tensor. In memory it is packed in row-major order."""

Key = tuple[int, ...]
"""A tile's number along each of some tile loops."""

Unroll = tuple[str | None, ...]


class ReplayError(Exception):
    """A program did what no core could. The message names the place."""


class Area(NamedTuple):
    """A piece's share of one of the plan's buffers."""

    core: int
    buffer: int
    address: int
    slot_bytes: int
    slots: int

    def slot(self, turn: int) -> int:
        return self.address + turn % self.slots * self.slot_bytes


class Block(NamedTuple):
    """What one piece keeps of its output in one band: `box` of each of its samples, `offset` bytes into a slot."""

    area: Area
    offset: int
    box: Region
    first_sample: int  # counted from the first of its run
    sample_bytes: int


class Ring(NamedTuple):
    """Which run of a task makes a sample, and so which slot of its kept output has it."""

    samples: int  # in one run
    digits: tuple[tuple[int, int], ...]  # (samples in a step, steps), outermost first; 0 samples stands for the band

    def address(self, block: Block, sample: int, band: int) -> int:
        run = 0
        for size, count in self.digits:
            run = run * count + (sample // size % count if size else band)
        return block.area.slot(run) + block.offset + (sample % self.samples - block.first_sample) * block.sample_bytes


class Fragment(NamedTuple):
    """What one block supplies of a tile's region."""

    block: Block
    samples: range  # counted from the tile's first
    region: Region
    nbytes: int


class Supply(NamedTuple):
    """How a kept tensor's regions are cut up. Tiles whose samples lie on the same pieces are one case."""

    ring: Ring
    period: int
    cases: Mapping[int, int]  # by a tile's first sample, modulo the period
    fragments: Sequence[dict[Key, tuple[Fragment, ...]]]  # by case

    def case(self, first_sample: int) -> int:
        return self.cases[first_sample % self.period]


@dataclass(eq=False)
class Feed:
    """One read of the pieces that share a multicast tree."""

    tensor: str
    dtype: DType
    late: bool
    batched: bool
    picked: bool  # a lookup from DRAM: its regions are those of the output, and data picks each element's origin
    levels: tuple[int, ...]  # the tile loops, other than n, that move it
    regions: dict[Key, Region | None]
    fetches: int  # in one run
    supply: Supply | None  # None if it comes from DRAM
    cores: list[int] = field(default_factory=list)

    def sample_bytes(self, key: Key) -> int:
        region = self.regions[key]
        return 0 if region is None else region_bytes(region, self.dtype)


@dataclass(eq=False)
class Station:
    """A piece's core, and its areas there, which serve all its bands."""

    core: int
    reads: list[Area | None]
    output: Area | None = None
    sums: Area | None = None
    inbox: Area | None = None  # for one tile of another piece's sums
    resident: dict[int, Feed] = field(default_factory=dict)  # held and pinned weights, by read
    cells: dict[int, Feed] = field(default_factory=dict)  # weights in crossbar cells, by read


class Tile(NamedTuple):
    key: Key
    box: Box
    opens: bool  # it is the first of its outputs' reduction
    finishes: bool  # it is the last
    fetches: tuple[tuple[int, Key], ...]  # the reads that move, each with the key of its new region


@dataclass(eq=False)
class Work:
    """What one piece does in one band. Its samples are counted from the first of the step."""

    task: Task
    number: int
    station: Station
    box: Box
    tiles: Mapping[str, Sequence[range]]  # outermost first
    owner: int
    stores: bool
    senders: list[Work] = field(default_factory=list)
    feeds: dict[int, Feed] = field(default_factory=dict)  # by read; lookups come last, after their indices
    block: Block | None = None  # if its output is kept
    state: Block | None = None  # its box has the words first
    carried: Block | None = None  # its output, for the next timestep
    refills: tuple[Block, ...] = ()  # after a core's death, the blocks of the stalled pieces that it stands in for

    @property
    def owns(self) -> bool:
        return self.owner == self.number

    @cached_property
    def folds(self) -> tuple[tuple[int, int], ...]:
        """The level and last tile of each tile loop that cuts the reduction."""
        kinds, counts = self.task.kinds, enumerate((loop, len(ranges)) for loop, ranges in self.tiles.items())
        return tuple((at, n - 1) for at, (loop, n) in counts if n > 1 and loop != BATCH and not kinds[loop].in_output)

    @property
    def accumulates(self) -> bool:
        return bool(self.folds or self.senders) or not self.owns

    @cached_property
    def tile_count(self) -> int:
        return prod(map(len, self.tiles.values()))

    @cached_property
    def output_tiles(self) -> int:
        return self.tile_count // prod(last + 1 for _, last in self.folds)

    def summed_box(self, tile: Box) -> Box:
        """The outputs whose sums are open together with a tile's: all along the loops inside a tiled reduction."""
        inside = list(self.tiles)[self.folds[0][0] :] if self.folds else []
        return {**tile, **{loop: self.box[loop] for loop in inside}}

    def walk(self) -> Iterator[Tile]:
        """Runs the tile loops. An operand is fetched when its tile changes; a late one only as outputs finish."""
        held: dict[int, tuple[Key, range | None]] = {}
        for index in product(*(range(len(ranges)) for ranges in self.tiles.values())):
            box = {**self.box, **{loop: own[at] for (loop, own), at in zip(self.tiles.items(), index, strict=True)}}
            opens = not any(index[level] for level, _ in self.folds)
            finishes = all(index[level] == last for level, last in self.folds)
            fetches = []
            for read, feed in self.feeds.items():
                if finishes or not feed.late:
                    wanted = tuple([index[level] for level in feed.levels]), box[BATCH] if feed.batched else None
                    if held.get(read) != wanted:
                        held[read] = wanted
                        fetches.append((read, wanted[0]))
            yield Tile(index, box, opens, finishes, tuple(fetches))


@dataclass(eq=False)
class Routine:
    """A leaf. It runs once for each step and band of the loops around it, with all its copies side by side."""

    task: Task
    phase: int
    unroll: Unroll
    ring: Ring
    stations: list[Station]
    bands: list[list[Work]]  # without the empty pieces
    preloads: list[Feed] = field(default_factory=list)
    warm: bool = False  # its preloads are in place before the clock starts

    @cached_property
    def rounds(self) -> int:
        """The points of its ordered loop, through which all its pieces go together."""
        return prod(self.task.loops[loop] for loop, kind in self.task.kinds.items() if kind is LoopKind.ORDERED)

    def routines(self) -> Iterator[Routine]:
        yield self


class Stage(NamedTuple):
    """How a child of a pipeline keeps pace with its siblings."""

    lag: int
    needs: tuple[int, ...]  # the siblings whose output it reads
    frees: tuple[tuple[int, int], ...]  # (a sibling that reads its slots, how many turns they hold)


@dataclass(eq=False)
class Loop:
    """A group. Turn t is band t mod `bands` of step t div `bands`."""

    name: str
    steps: int
    step_samples: int
    bands: int
    body: tuple[Routine | Loop, ...]
    stages: tuple[Stage, ...]  # empty for a sequence

    def turns(self, first_sample: int, band: int) -> Iterator[tuple[int, int, int, int]]:
        """The child, turn, first sample and band of all that it runs, in order."""
        lags = [stage.lag for stage in self.stages] or [0] * len(self.body)
        count = self.steps * self.bands
        for beat in range(count + max(lags)):
            for child, lag in enumerate(lags):
                if 0 <= (turn := beat - lag) < count:
                    step, own_band = divmod(turn, self.bands)
                    yield child, turn, first_sample + step * self.step_samples, band + own_band

    def routines(self) -> Iterator[Routine]:
        for child in self.body:
            yield from child.routines()


class Stored(NamedTuple):
    """A tensor in DRAM, whole, one sample after another."""

    address: int
    sample_bytes: int
    samples: int
    last_segment: int


@dataclass(eq=False)
class Program:
    problem: Problem
    plan: AddressPlan
    dram: Mapping[str, Stored]
    segments: tuple[Routine | Loop, ...]
    misfits: list[str]  # where the plan cannot hold what the routines need

    def routines(self) -> Iterator[Routine]:
        for segment in self.segments:
            yield from segment.routines()


def runs(node: Routine | Loop, first_sample: int = 0, band: int = 0) -> Iterator[tuple[Routine, int, int]]:
    """Each run below a node, in order, with its first sample and band."""
    if isinstance(node, Routine):
        yield node, first_sample, band
    else:
        for child, _, sample, own_band in node.turns(first_sample, band):
            yield from runs(node.body[child], sample, own_band)


def landings(fragments: Sequence[Fragment], core: int) -> Iterator[tuple[Fragment, int | None]]:
    """Each fragment's offset in the reader's slot; None for one on the reader's own core, which is read in place."""
    offset = 0
    for fragment in fragments:
        if fragment.block.area.core == core:
            yield fragment, None
        else:
            yield fragment, offset
            offset += fragment.nbytes


def output_region(task: Task, box: Box) -> Region:
    return tuple([box[loop] for loop in task.output_loops])


def region_bytes(region: Region, dtype: DType) -> int:
    return dtype.nbytes(prod(map(len, region)))


def output_bytes(task: Task, box: Box, dtype: DType) -> int:
    return len(box[BATCH]) * region_bytes(output_region(task, box), dtype)


def region_text(region: Region) -> str:
    return "[" + ", ".join(f"{r.start}:{r.stop}" + (f":{r.step}" if r.step > 1 else "") for r in region) + "]"
