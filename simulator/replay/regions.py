"""Regions of tensors, and their sizes."""

from math import prod

from simulator.graph import BATCH, Task
from simulator.schedule.pieces import Box
from simulator.tensor import DType

Region = tuple[range, ...]
"""A strided box of one sample of a tensor. In memory it is packed in row-major order."""

Key = tuple[int, ...]
"""A tile's index along some of the tile loops."""

TileRegions = dict[Key, Region | None]
"""The region that each tile reads, or None if it reads only padding."""


def output_region(task: Task, box: Box) -> Region:
    return tuple([box[loop] for loop in task.output_loops])


def region_bytes(region: Region, dtype: DType) -> int:
    return dtype.nbytes(prod(map(len, region)))


def output_bytes(task: Task, box: Box, dtype: DType) -> int:
    return len(box[BATCH]) * region_bytes(output_region(task, box), dtype)


def region_text(region: Region) -> str:
    return "[" + ", ".join(f"{r.start}:{r.stop}" + (f":{r.step}" if r.step > 1 else "") for r in region) + "]"
