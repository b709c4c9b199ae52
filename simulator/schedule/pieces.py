"""Lists the boxes of a leaf's pieces and tiles. The cost kernels have a compiled equivalent."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise, product
from typing import NamedTuple

from simulator.graph import BATCH, ROWS, LoopKind, Task
from simulator.schedule.iterations import PlacedLeaf
from simulator.schedule.nodes import Leaf, Parts, part_count

Box = Mapping[str, range]
"""A range for the batch loop and for each loop of a task."""


class Piece(NamedTuple):
    number: int  # its position in `PlacedLeaf.cores`
    copy: int
    box: Box  # empty where a band has fewer rows than there are parts
    owner: int  # the piece that finishes its output: itself, unless a reduction is split
    spare: bool  # it repeats the work of another copy


def cuts(parts: Parts, start: int, stop: int) -> list[int]:
    """The boundaries of the parts: where each one begins, and where the last one ends."""
    if isinstance(parts, int):
        return [start + (stop - start) * part // parts for part in range(parts + 1)]
    return list(accumulate(parts, initial=start))


def largest_part(parts: Parts, extent: int) -> int:
    return -(-extent // parts) if isinstance(parts, int) else max(parts)


def pieces(task: Task, placed: PlacedLeaf, first_sample: int = 0, band: int = 0) -> list[Piece]:
    """The pieces of all copies in one run. `first_sample` is one of the leaf's `IterationSlice.step_starts`."""
    leaf, iterations = placed.leaf, placed.iterations
    whole = task.whole_box
    if iterations.rows:
        whole[ROWS] = range(*iterations.rows[band])
    grid = list(product(*(range(part_count(parts)) for _, parts in leaf.split)))
    number_of = {digits: number for number, digits in enumerate(grid)}
    summed = [task.combines(loop) for loop, _ in leaf.split]
    found: list[Piece] = []
    for copy, (start, spare) in enumerate(zip(iterations.copy_starts(), iterations.spare_offsets(), strict=True)):
        run = {BATCH: range(first_sample + start, first_sample + start + iterations.samples), **whole}
        edges = [cuts(parts, run[loop].start, run[loop].stop) for loop, parts in leaf.split]
        for digits in grid:
            parts = {loop: range(e[d], e[d + 1]) for (loop, _), e, d in zip(leaf.split, edges, digits, strict=True)}
            owner = number_of[tuple(0 if is_sum else digit for is_sum, digit in zip(summed, digits, strict=True))]
            found.append(Piece(len(found), copy, run | parts, copy * len(grid) + owner, spare > 0))
    return found


def tile_counts(task: Task, tiles: tuple[tuple[str, int], ...]) -> tuple[tuple[str, int], ...]:
    """The tile loops and their trip counts, outermost first. An ordered loop comes first, with a tile per point."""
    ordered = [(loop, task.loops[loop]) for loop, kind in task.kinds.items() if kind is LoopKind.ORDERED]
    return (*ordered, *tiles)


def tile_ranges(task: Task, leaf: Leaf, box: Box) -> dict[str, list[range]]:
    """Each tile loop's ranges in a piece. A piece with fewer points than tiles has a tile for each point."""
    return {
        loop: [range(a, b) for a, b in pairwise(cuts(min(count, len(box[loop])), box[loop].start, box[loop].stop))]
        for loop, count in tile_counts(task, leaf.tiles)
    }


def tiles(task: Task, leaf: Leaf, box: Box) -> Iterator[Box]:
    """The tiles of a piece that is not empty, in running order."""
    ranges = tile_ranges(task, leaf, box)
    for chosen in product(*ranges.values()):
        yield {**box, **dict(zip(ranges, chosen, strict=True))}
