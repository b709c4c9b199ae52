"""A piece's operands: brings them to its core, and lets its arithmetic see those and nothing else."""

from collections.abc import Sequence

import numpy as np

from simulator.graph import BATCH, Source
from simulator.graph.view import Array, Read
from simulator.replay.arithmetic import gather
from simulator.replay.arithmetic.boxes import folded_axes
from simulator.replay.memories import Memories, is_poisoned, write
from simulator.replay.program import (
    Feed,
    Key,
    Region,
    ReplayError,
    Tile,
    Work,
    landings,
    region_bytes,
    region_text,
)
from simulator.tensor import Tensor

_Parts = list[tuple[Region, Tensor]]


class Operands:
    def __init__(self, memories: Memories, work: Work, first_sample: int, band: int) -> None:
        self._memories, self._work, self._first_sample, self._band = memories, work, first_sample, band
        self._turns = dict.fromkeys(work.feeds, 0)
        # By read: the region that is on the core, and the views that it consists of for each sample of the tile.
        self._held: dict[int, tuple[Region | None, list[_Parts]]] = {}
        self._reads = {(id(s), operand.late): read for read, (operand, s) in enumerate(work.task.reads)}
        for read, feed in work.station.resident.items():
            area, region = work.station.reads[read], feed.regions[()]
            assert area is not None and region is not None
            self._held[read] = region, [[(region, memories.on_core(area, area.address, feed.dtype, region))]]
        for read, feed in work.station.cells.items():
            region = feed.regions[()]
            assert region is not None
            # Cells are written once and have no address, so a view of their part of the weights stands for them.
            self._held[read] = region, [[(region, memories.in_dram(feed.tensor, 0, region))]]

    def fetch(self, tile: Tile, outputs: Sequence[Tensor]) -> None:
        """`outputs` are where the tile's samples will be written, which is where a read without an area lands."""
        for read, key in tile.fetches:
            feed = self._work.feeds[read]
            if (region := feed.regions[key]) is None:
                self._held[read] = None, []
            elif feed.supply:
                self._held[read] = region, self._receive(read, feed, key, tile)
            else:
                self._held[read] = region, self._load(read, feed, region, tile, outputs)
            self._turns[read] += 1

    def reader(self, place: int, late: bool) -> Read:
        """What the arithmetic sees for the sample at `place` in the tile."""

        def read(source: Source, indices: tuple[Array, ...]) -> Array:
            position = self._reads.get((id(source), late), self._reads.get((id(source), not late), -1))
            region, samples = self._held.get(position, (None, []))
            if region is None:
                raise ReplayError(f"reads {source.tensor}, none of which is on its core")
            values = _assembled(region, samples[place % len(samples)])
            if (feed := self._work.feeds.get(position)) and feed.picked:
                values = np.expand_dims(values, folded_axes(self._work.task))
            else:
                values = np.asarray(values[_inside(source.tensor, region, indices)])
            if is_poisoned(values):
                raise ReplayError(f"reads {source.tensor}{region_text(region)} where it is unwritten or freed")
            return values

        return read

    def _load(self, read: int, feed: Feed, region: Region, tile: Tile, outputs: Sequence[Tensor]) -> list[_Parts]:
        area, size, held = self._work.station.reads[read], region_bytes(region, feed.dtype), []
        for place, sample in enumerate(tile.box[BATCH] if feed.batched else range(1)):
            if area is None:
                landing = outputs[place].view([len(axis) for axis in region])
            else:
                landing = self._memories.on_core(area, area.slot(self._turns[read]) + place * size, feed.dtype, region)
            if feed.picked:
                write(landing, self._pick(read, tile, place).reshape(landing.shape))
            else:
                landing.copy_from(self._memories.in_dram(feed.tensor, self._first_sample + sample, region))
            held.append([(region, landing)])
        return held

    def _pick(self, read: int, tile: Tile, place: int) -> Array:
        """A lookup's elements, one for each output, from where the indices on this core point in DRAM."""
        task, own = self._work.task, self.reader(place, late=False)
        operand, table = task.reads[read]

        def fetched(source: Source, indices: tuple[Array, ...]) -> Array:
            if source is not table:
                return own(source, indices)
            stored = self._memories.in_dram(table.tensor, self._first_sample + tile.box[BATCH][place])
            if is_poisoned(values := np.asarray(stored.numpy()[indices])):
                raise ReplayError(f"looks up {table.tensor} where it is unwritten or freed")
            return values

        shape = [len(tile.box[loop]) if task.kinds[loop].in_output else 1 for loop in task.loops]
        return np.broadcast_to(gather(task, operand, tile.box, fetched), shape)

    def _receive(self, read: int, feed: Feed, key: Key, tile: Tile) -> list[_Parts]:
        assert feed.supply is not None
        station, first = self._work.station, self._first_sample + tile.box[BATCH].start
        held: list[_Parts] = [[] for _ in tile.box[BATCH]]
        for fragment, offset in landings(feed.supply.fragments[feed.supply.case(first)][key], station.core):
            block, samples, region, size = fragment
            for count, place in enumerate(samples):
                address = feed.supply.ring.address(block, first + place, self._band)
                view = self._memories.on_core(block.area, address, feed.dtype, block.box, region)
                if offset is not None:
                    if (area := station.reads[read]) is None:
                        raise ReplayError(f"has no buffer in which to receive {feed.tensor}")
                    address = area.slot(self._turns[read]) + offset + count * size // len(samples)
                    view = self._memories.on_core(area, address, feed.dtype, region).copy_from(view)
                held[place].append((region, view))
        return held


def _assembled(region: Region, parts: _Parts) -> Array:
    if len(parts) == 1 and parts[0][0] == region:
        return parts[0][1].numpy()
    values = np.full([len(axis) for axis in region], np.nan)
    for part, view in parts:
        starts = (whole.index(own.start) for whole, own in zip(region, part, strict=True))
        values[tuple(slice(start, start + len(own)) for start, own in zip(starts, part, strict=True))] = view.numpy()
    return values


def _inside(tensor: str, region: Region, indices: tuple[Array, ...]) -> tuple[Array, ...]:
    """Positions in the tensor, as positions in a region of it."""
    found = []
    for axis, (held, index) in enumerate(zip(region, indices, strict=True)):
        place = index - held.start
        between = held.step > 1 and bool((place % held.step).any())
        if between or place.min() < 0 or place.max() > held[-1] - held.start:
            wanted = f"{index.min()} to {index.max()} along axis {axis}"
            raise ReplayError(f"needs {tensor} from {wanted}, and has only {region_text(region)} on its core")
        found.append(place // held.step if held.step > 1 else place)
    return tuple(found)
