"""Fetches a piece's operands to its core, and lets its arithmetic read only what has been fetched."""

from collections.abc import Sequence

import numpy as np

from simulator.graph import BATCH, Source
from simulator.graph.view import Array, Read
from simulator.replay.arithmetic import gather
from simulator.replay.memories import Memories, is_poisoned, write
from simulator.replay.program import PieceProgram, ReplayError, Tile, Transfer
from simulator.replay.regions import Key, Region, region_bytes, region_text
from simulator.tensor import Tensor

_Parts = list[tuple[Region, Tensor]]


class Operands:
    def __init__(self, memories: Memories, work: PieceProgram, first_sample: int, band: int) -> None:
        self._memories, self._work, self._first_sample, self._band = memories, work, first_sample, band
        self._fetch_counts = dict.fromkeys(work.transfers, 0)
        # By read: the region that is on the core and, for each sample of the tile, the views that make it up.
        self._held: dict[int, tuple[Region | None, list[_Parts]]] = {}
        self._reads = {(id(s), operand.late): read for read, (operand, s) in enumerate(work.task.reads)}
        for read, transfer in work.buffers.resident.items():
            area, region = work.buffers.reads[read], transfer.whole_region
            assert area is not None
            self._held[read] = region, [[(region, memories.on_core(area, area.address, transfer.dtype, region))]]
        for read, transfer in work.buffers.cells.items():
            region = transfer.whole_region
            # Crossbar cells have no address and are never rewritten, so the weights in DRAM are read in their place.
            self._held[read] = region, [[(region, memories.in_dram(transfer.tensor, 0, region))]]

    def fetch(self, tile: Tile, outputs: Sequence[Tensor]) -> None:
        """Fetches a tile's operands. A read that has no area of its own goes straight into `outputs`."""
        for read, key in tile.fetches:
            transfer = self._work.transfers[read]
            if (region := transfer.regions[key]) is None:
                self._held[read] = None, []
            elif transfer.gather_plan:
                self._held[read] = region, self._receive(read, transfer, key, tile)
            else:
                self._held[read] = region, self._load(read, region, tile, outputs)
            self._fetch_counts[read] += 1

    def reader(self, place: int, late: bool) -> Read:
        """The function through which the arithmetic reads operands, for the sample at `place` in the tile."""

        def read(source: Source, indices: tuple[Array, ...]) -> Array:
            position = self._reads.get((id(source), late), self._reads.get((id(source), not late), -1))
            region, samples = self._held.get(position, (None, []))
            if region is None:
                raise ReplayError(f"reads {source.tensor}, none of which is on its core")
            values = _assembled(region, samples[place % len(samples)])
            if (transfer := self._work.transfers.get(position)) and transfer.indirect:
                values = np.expand_dims(values, self._work.task.reduced_axes)
            else:
                values = np.asarray(values[_inside(source.tensor, region, indices)])
            if is_poisoned(values):
                raise ReplayError(f"reads {source.tensor}{region_text(region)} where it is unwritten or freed")
            return values

        return read

    def _load(self, read: int, region: Region, tile: Tile, outputs: Sequence[Tensor]) -> list[_Parts]:
        transfer = self._work.transfers[read]
        area, size, held = self._work.buffers.reads[read], region_bytes(region, transfer.dtype), []
        for place, sample in enumerate(tile.box[BATCH] if transfer.batched else range(1)):
            if area is None:
                target = outputs[place].view([len(axis) for axis in region])
            else:
                address = area.slot(self._fetch_counts[read]) + place * size
                target = self._memories.on_core(area, address, transfer.dtype, region)
            if transfer.indirect:
                write(target, self._look_up(read, tile, place).reshape(target.shape))
            else:
                target.copy_from(self._stored(read, sample, region))
            held.append([(region, target)])
        return held

    def _stored(self, read: int, sample: int, region: Region) -> Tensor:
        """A region of what a read loads: in the shared buffer if it is staged there, and otherwise in DRAM."""
        if read not in self._work.buffers.staged:
            return self._memories.in_dram(self._work.transfers[read].tensor, self._first_sample + sample, region)
        staging, area = self._work.buffers.staged[read]
        return self._memories.on_core(area, area.address, staging.dtype, staging.whole_region, region)

    def _look_up(self, read: int, tile: Tile, place: int) -> Array:
        """Performs a lookup: for each output, reads the stored element to which the indices on this core point."""
        task, own = self._work.task, self.reader(place, late=False)
        operand, table = task.reads[read]

        def fetched(source: Source, indices: tuple[Array, ...]) -> Array:
            if source is not table:
                return own(source, indices)
            if staged := self._work.buffers.staged.get(read):
                region = staged[0].whole_region
                stored, indices = self._stored(read, 0, region), _inside(table.tensor, region, indices)
            else:
                stored = self._memories.in_dram(table.tensor, self._first_sample + tile.box[BATCH][place])
            if is_poisoned(values := np.asarray(stored.numpy()[indices])):
                raise ReplayError(f"looks up {table.tensor} where it is unwritten or freed")
            return values

        shape = [len(tile.box[loop]) if task.kinds[loop].in_output else 1 for loop in task.loops]
        return np.broadcast_to(gather(task, operand, tile.box, fetched), shape)

    def _receive(self, read: int, transfer: Transfer, key: Key, tile: Tile) -> list[_Parts]:
        assert transfer.gather_plan is not None
        buffers, first = self._work.buffers, self._first_sample + tile.box[BATCH].start
        held: list[_Parts] = [[] for _ in tile.box[BATCH]]
        for fragment, offset in transfer.gather_plan.received(transfer.gather_plan.case(first), key, buffers.core):
            block, samples, region, size = fragment
            for count, place in enumerate(samples):
                address = transfer.gather_plan.ring.address(block, first + place, self._band)
                view = self._memories.on_core(block.area, address, transfer.dtype, block.box, region)
                if offset is not None:
                    if (area := buffers.reads[read]) is None:
                        raise ReplayError(f"has no buffer in which to receive {transfer.tensor}")
                    address = area.slot(self._fetch_counts[read]) + offset + count * size // len(samples)
                    view = self._memories.on_core(area, address, transfer.dtype, region).copy_from(view)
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
    """Converts indices into a tensor to indices into a region of it, and fails if any lies outside the region."""
    found = []
    for axis, (held, index) in enumerate(zip(region, indices, strict=True)):
        place = index - held.start
        between = held.step > 1 and bool((place % held.step).any())
        if between or place.min() < 0 or place.max() > held[-1] - held.start:
            wanted = f"{index.min()} to {index.max()} along axis {axis}"
            raise ReplayError(f"needs {tensor} from {wanted}, and has only {region_text(region)} on its core")
        found.append(place // held.step if held.step > 1 else place)
    return tuple(found)
