"""Lowers one read of a leaf: the regions that its pieces fetch, the trees that they share, and the room it takes."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from math import prod

from simulator.graph import BATCH, Role, Source
from simulator.replay.homes import Home
from simulator.replay.program import Feed, Key, Region, Routine, Work, output_region
from simulator.schedule.iterations import IterationSlice
from simulator.schedule.pieces import Box
from simulator.schedule.problem import Problem


def _region(source: Source, box: Box) -> Region | None:
    return source.region({loop: (own.start, own.stop - 1) for loop, own in box.items()})


def resident_feeds(problem: Problem, routine: Routine, read: int) -> dict[int, Feed]:
    """By piece, the weights that stay on its core: all that it reads in any band."""
    operand, source = routine.task.reads[read]
    boxes: dict[int, list[Box]] = {}
    for works in routine.bands:
        for work in works:
            if work.owns or not operand.late:
                boxes.setdefault(work.number, []).append(work.box)
    trees: dict[Region, Feed] = {}
    feeds = {}
    for number, own in sorted(boxes.items()):
        hull = {loop: range(min(b[loop].start for b in own), max(b[loop].stop for b in own)) for loop in own[0]}
        if (region := _region(source, hull)) is not None:
            dtype = problem.stored_type(source.tensor)
            fresh = Feed(source.tensor, dtype, operand.late, False, False, (), {(): region}, 1, None)
            feeds[number] = trees.setdefault(region, fresh)
            feeds[number].cores.append(routine.stations[number].core)
    return feeds


class TileFeeds:
    """A read that is fetched in every run, from the cores of its `home` or else from DRAM."""

    def __init__(
        self, problem: Problem, routine: Routine, iterations: IterationSlice, read: int, home: Home | None
    ) -> None:
        self._task, self._frame, self._home = routine.task, iterations, home
        operand, self._source = routine.task.reads[read]
        self._late, self._dtype = operand.late, problem.stored_type(self._source.tensor)
        self._picked = home is None and routine.task.is_lookup(self._source)
        self._batched = self._picked or problem.graph.tensors[self._source.tensor].role is not Role.WEIGHT
        moving = routine.task.output_loops if self._picked else {var.name for var in self._source.variables}
        self._moving = [loop for loop in routine.task.loops if loop in moving]
        self._suppliers = home.suppliers(iterations) if home else [0] * iterations.copies
        self._per_copy = len(routine.stations) // iterations.copies
        self._regions: dict[Hashable, dict[Key, Region | None]] = {}

    def in_band(self, band: int, works: Sequence[Work]) -> list[tuple[Work, Feed]]:
        """Pieces share a feed if they fetch the same regions from the same copy at the same points of their loops."""
        trees: dict[Hashable, Feed] = {}
        found = []
        for work in works:
            if self._late and not work.owns:
                continue
            trips, regions = self._trips(work), self._tile_regions(work)
            samples = tuple(work.tiles.get(BATCH, [work.box[BATCH]])) if self._batched else ()
            supplier = self._suppliers[work.number // self._per_copy]
            identity = supplier, trips, samples, tuple(regions.values())
            if (feed := trees.get(identity)) is None:
                levels = tuple(level for level, loop in enumerate(work.tiles) if loop in self._moving)
                supply = self._home.supply(self._frame, band, samples, supplier, regions) if self._home else None
                kind = self._source.tensor, self._dtype, self._late, self._batched, self._picked
                feed = trees[identity] = Feed(*kind, levels, regions, prod(trips), supply)
            feed.cores.append(work.station.core)
            found.append((work, feed))
        return found

    def _trips(self, work: Work) -> tuple[int, ...]:
        """The trip counts of the tile loops, with 1 for those that never make it fetch again."""
        ignored = {level for level, _ in work.folds} if self._late else set()
        trips = [1 if level in ignored else len(ranges) for level, ranges in enumerate(work.tiles.values())]
        for level, loop in reversed(list(enumerate(work.tiles))):
            if trips[level] > 1 and (loop in self._moving or (loop == BATCH and self._batched)):
                break
            trips[level] = 1
        return tuple(trips)

    def _tile_regions(self, work: Work) -> dict[Key, Region | None]:
        spans = tuple(work.box[loop] for loop in self._moving)
        if (regions := self._regions.get(spans)) is None:
            tiled = {loop: ranges for loop, ranges in work.tiles.items() if loop in self._moving}
            regions = self._regions[spans] = {}
            for key in product(*(range(len(ranges)) for ranges in tiled.values())):
                box = {**work.box, **{loop: tiled[loop][at] for loop, at in zip(tiled, key, strict=True)}}
                regions[key] = output_region(self._task, box) if self._picked else _region(self._source, box)
        return regions


def slot_bytes(feed: Feed, most_samples: int) -> Mapping[int, int]:
    """By core, the most that one fetch brings there."""
    if feed.supply is None:
        largest = max(map(feed.sample_bytes, feed.regions))
        return dict.fromkeys(feed.cores, largest * (most_samples if feed.batched else 1))
    sizes = dict.fromkeys(feed.cores, 0)
    for case in feed.supply.fragments:
        for fragments in case.values():
            held = Counter[int]()
            for fragment in fragments:
                held[fragment.block.area.core] += fragment.nbytes
            total = held.total()
            for core, size in sizes.items():
                sizes[core] = max(size, total - held.get(core, 0))
    return sizes
