"""Lowers one read of a leaf to transfers: the regions that its pieces fetch, and which pieces share a multicast."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from itertools import product
from math import prod
from typing import NamedTuple

from simulator.graph import BATCH, EXPERTS, Role, Source
from simulator.replay.places import buffer_of, dram_of
from simulator.replay.program import PieceProgram, TaskProgram, Transfer, bytes_by_place
from simulator.replay.regions import Region, TileRegions, output_region, output_share, routed_pairs, tokens_in
from simulator.replay.shard_map import ShardMap
from simulator.schedule.pieces import Box
from simulator.schedule.problem import Problem


def _region(source: Source, box: Box) -> Region | None:
    return source.region({loop: (own.start, own.stop - 1) for loop, own in box.items()})


class Origin(NamedTuple):
    """Where a read that is fetched in every run comes from."""

    memory_of: Callable[[int], int]  # for a core, the place that it loads from if there are no shards
    shards: ShardMap | None = None
    on_cores: bool = False  # spares then have shards of their own
    in_dram: bool = False


def resident_transfers(
    problem: Problem, task_program: TaskProgram, read: int, staged: bool = False
) -> dict[int, Transfer]:
    """By piece, the transfer of the weights that stay on its core, or are `staged` in its shared buffer.

    It covers what the piece reads in all bands.
    """
    operand, source = task_program.task.reads[read]
    dtype = problem.stored_type(source.tensor)
    trees: dict[tuple[int, Region], Transfer] = {}
    transfers = {}
    for number, works in task_program.by_piece().items():
        if operand.late and not works[0].owns:
            continue
        own = [work.box for work in works]
        hull = {loop: range(min(b[loop].start for b in own), max(b[loop].stop for b in own)) for loop in own[0]}
        if (region := _region(task_program.task.masked(source), hull)) is not None:
            core = task_program.piece_buffers[number].core
            dram = dram_of(problem.chip, core)
            target = buffer_of(problem.chip, core) if staged else core
            transfer = Transfer(source.tensor, dtype, operand.late, {(): region}, dram)
            transfers[number] = trees.setdefault((target if staged else dram, region), transfer)
            transfers[number].cores.append(target)
    return transfers


class TileTransfers:
    """Lowers a read that is fetched in every run."""

    def __init__(self, problem: Problem, task_program: TaskProgram, read: int, origin: Origin) -> None:
        self._task, self._origin = task_program.task, origin
        self._iterations = iterations = task_program.iterations
        operand, source = task_program.task.reads[read]
        self._source = task_program.task.masked(source)
        producer = problem.graph.by_name.get(source.tensor)
        self._share = output_share(producer) if producer else Fraction(1)
        self._has_experts = producer is None and task_program.task.has_experts(source)
        self._late, self._dtype = operand.late, problem.stored_type(self._source.tensor)
        self._indirect = origin.shards is None and task_program.task.is_lookup(self._source)
        self._batched = self._indirect or problem.graph.tensors[self._source.tensor].role is not Role.WEIGHT
        indexing = task_program.task.output_loops if self._indirect else {var.name for var in self._source.variables}
        self._indexing_loops = [loop for loop in task_program.task.loops if loop in indexing]
        self._suppliers = [0] * iterations.copies
        if origin.shards and origin.on_cores:
            self._suppliers = iterations.supplier_offsets(origin.shards.iterations)
        self._regions: dict[Hashable, TileRegions] = {}

    def in_band(self, band: int, works: Sequence[PieceProgram]) -> list[tuple[PieceProgram, Transfer]]:
        """Each piece's transfer. Pieces share one if they fetch the same regions from the same copy in lockstep."""
        trees: dict[Hashable, Transfer] = {}
        found = []
        for work in works:
            if self._late and not work.owns:
                continue
            trips, regions = self._trips(work), self._tile_regions(work)
            samples = work.tile_samples if self._batched else ()
            supplier = self._suppliers[work.copy]
            shards, memory = self._origin.shards, self._origin.memory_of(work.buffers.core)
            identity = supplier if shards else memory, trips, samples, tuple(regions.values())
            if (transfer := trees.get(identity)) is None:
                levels = tuple(level for level, loop in enumerate(work.tiles) if loop in self._indexing_loops)
                kind = self._source.tensor, self._dtype, self._late
                transfer = Transfer(*kind, regions, memory, self._batched, self._indirect, levels, prod(trips))
                if shards:
                    plan = shards.plan_gather(self._iterations, band, samples, supplier, regions)
                    transfer.gather_plan, transfer.origins = (None, plan) if self._origin.in_dram else (plan, None)
                trees[identity] = transfer
            transfer.cores.append(work.buffers.core)
            found.append((work, transfer))
        tokens = Counter[Transfer]()
        for work, transfer in found:
            tokens[transfer] += tokens_in(work.box)
            transfer.share = self._share_of_experts(work, tokens[transfer]) if self._has_experts else self._share
        return found

    def _share_of_experts(self, work: PieceProgram, tokens: int) -> Fraction:
        experts = len(work.box[EXPERTS])
        return Fraction(min(routed_pairs(self._task, tokens, experts), experts), experts)

    def _trips(self, work: PieceProgram) -> tuple[int, ...]:
        """The trip counts of the tile loops, with 1 for each loop that never causes another fetch."""
        ignored = {level for level, _ in work.reduction_loops} if self._late else set()
        trips = [1 if level in ignored else len(ranges) for level, ranges in enumerate(work.tiles.values())]
        for level, loop in reversed(list(enumerate(work.tiles))):
            if trips[level] > 1 and (loop in self._indexing_loops or (loop == BATCH and self._batched)):
                break
            trips[level] = 1
        return tuple(trips)

    def _tile_regions(self, work: PieceProgram) -> TileRegions:
        spans = tuple(work.box[loop] for loop in self._indexing_loops)
        if (regions := self._regions.get(spans)) is None:
            tiled = {loop: ranges for loop, ranges in work.tiles.items() if loop in self._indexing_loops}
            regions = self._regions[spans] = {}
            for key in product(*(range(len(ranges)) for ranges in tiled.values())):
                box = {**work.box, **{loop: tiled[loop][at] for loop, at in zip(tiled, key, strict=True)}}
                regions[key] = output_region(self._task, box) if self._indirect else _region(self._source, box)
        return regions


def slot_bytes(transfer: Transfer, most_samples: int) -> Mapping[int, int]:
    """By core, the most bytes that one fetch brings from elsewhere."""
    if transfer.gather_plan is None:
        largest = max(map(transfer.sample_bytes, transfer.regions))
        return dict.fromkeys(transfer.cores, largest * (most_samples if transfer.batched else 1))
    sizes = dict.fromkeys(transfer.cores, 0)
    for case in transfer.gather_plan.fragments:
        for fragments in case.values():
            held = bytes_by_place(fragments)
            total = held.total()
            sizes = {core: max(size, total - held.get(core, 0)) for core, size in sizes.items()}
    return sizes
