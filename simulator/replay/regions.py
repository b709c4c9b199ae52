"""Regions of tensors, their sizes, and the places in SRAM that hold them."""

from fractions import Fraction
from math import ceil, prod
from typing import NamedTuple

from simulator.graph import BATCH, EXPERTS, ROWS, Task
from simulator.schedule.pieces import Box
from simulator.tensor import DType

Region = tuple[range, ...]
"""A strided box of one sample of a tensor. In memory it is packed in row-major order."""

Key = tuple[int, ...]
"""A tile's index along some of the tile loops."""

TileRegions = dict[Key, Region | None]
"""The region that each tile reads, or None if it reads only padding."""


class Area(NamedTuple):
    """The part of a planned buffer that one piece uses. It has equal slots, which are used in rotation."""

    place: int  # a core or a memory, as places.py numbers them
    buffer: int
    address: int
    slot_bytes: int
    slots: int

    def slot(self, turn: int) -> int:
        return self.address + turn % self.slots * self.slot_bytes


class Block(NamedTuple):
    """The output that one piece keeps or shares for one band: `box` of each sample, from `offset` bytes into a slot."""

    area: Area
    offset: int
    box: Region
    first_sample: int  # relative to the first sample of its run
    sample_bytes: int


class RunLoop(NamedTuple):
    """A loop around a task, over steps of the batch or over bands."""

    step_samples: int  # 0 for a loop over bands
    trips: int


class RingBuffer(NamedTuple):
    """Addresses a kept output, whose slots are filled in rotation by the successive runs of its task."""

    samples: int  # in one run
    loops: tuple[RunLoop, ...]  # outermost first

    def address(self, block: Block, sample: int, band: int) -> int:
        run = 0
        for size, trips in self.loops:
            run = run * trips + (sample // size % trips if size else band)
        return block.area.slot(run) + block.offset + (sample % self.samples - block.first_sample) * block.sample_bytes


def output_region(task: Task, box: Box) -> Region:
    return tuple([box[loop] for loop in task.output_loops])


def region_bytes(region: Region, dtype: DType) -> int:
    return dtype.nbytes(prod(map(len, region)))


def output_bytes(task: Task, box: Box, dtype: DType) -> int:
    return len(box[BATCH]) * region_bytes(output_region(task, box), dtype)


def state_region(task: Task, box: Box) -> Region:
    """That of a reduction's state: the outputs, and behind each row what else it carries."""
    region = output_region(task, box)
    return (*region[:-1], range(region[-1].start, region[-1].stop + task.row_state)) if task.row_state else region


def state_bytes(task: Task, box: Box, dtype: DType) -> int:
    return len(box[BATCH]) * region_bytes(state_region(task, box), dtype)


def travelling(size: int, share: Fraction) -> int:
    """The bytes that move, where only those of chosen experts do."""
    return -(-size * share.numerator // share.denominator)


def output_share(task: Task) -> Fraction:
    return Fraction(task.chosen_experts, task.loops[EXPERTS]) if task.routes_output else Fraction(1)


def routed_pairs(task: Task, tokens: int, experts: int) -> int:
    """The pairs of a token and one of so many experts. Counts and times assume that tokens are routed evenly."""
    return ceil(Fraction(tokens * task.chosen_experts * experts, task.loops[EXPERTS]))


def tokens_in(box: Box) -> int:
    return len(box[BATCH]) * len(box.get(ROWS, range(1)))


def region_text(region: Region) -> str:
    return "[" + ", ".join(f"{r.start}:{r.stop}" + (f":{r.step}" if r.step > 1 else "") for r in region) + "]"
