"""Builds the event graph of one run of a task: its computations and transfers, and the dependencies among them."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from simulator.graph import BATCH
from simulator.replay.program import PieceProgram, TaskProgram, Tile, Transfer, bytes_by_core
from simulator.replay.regions import Key, output_bytes
from simulator.replay.timing.activities import EventGraphs
from simulator.replay.timing.arrays import NONE
from simulator.replay.timing.trees import RoutingTrees
from simulator.schedule.nodes import LANES
from simulator.schedule.pieces import Box
from simulator.schedule.problem import Problem

# Partial sums are not double-buffered, so they overlap with computing only if their tile has several slices.
_LEAST_FRACTION_FOR_SUMS = 1 / 8


class _Prefetch(NamedTuple):
    activity: int
    trips: dict[int, int]  # by depth, of the tile loops on which the weight's region depends
    seen: set[Key]  # the tiles of the weight that have been used so far


class TileCycles(NamedTuple):
    macs: int
    array_cycles: int
    vector_ops: int  # without the epilogue
    outputs: int


class TileCycleCounter:
    def __init__(self, problem: Problem, task_program: TaskProgram) -> None:
        self._task, self.on_array = task_program.task, task_program.unroll != LANES
        self._unrolled: dict[str, int] = {}
        self._pass_cycles, core, cells = 1, problem.chip.core, problem.cells.get(task_program.task.name)
        if cells and core.crossbar:  # all the arrays that hold a tile's weights work at once
            self._unrolled = {loop: self._task.loops[loop] for loop in cells.loops}
            self._pass_cycles = core.crossbar.cycles
        for loop, axis in zip(task_program.unroll, core.array, strict=True) if self.on_array and not cells else ():
            if loop is not None:
                self._unrolled[loop] = axis.size * self._unrolled.get(loop, 1)
        self._known: dict[tuple[int | range, ...], TileCycles] = {}

    def of(self, box: Box) -> TileCycles:
        task = self._task
        key = tuple([own if loop in task.density else len(own) for loop, own in box.items()])
        if (cycles := self._known.get(key)) is None:
            extents = {
                loop: sum(task.density[loop][own.start : own.stop]) if loop in task.density else len(own)
                for loop, own in box.items()
            }
            points = prod(extents.values())
            macs, ops = points * task.macs_per_point, points * task.ops_per_point
            passes = prod(-(-extent // self._unrolled.get(loop, 1)) for loop, extent in extents.items())
            outputs = prod(len(box[loop]) for loop in (BATCH, *task.output_loops))
            array = passes * task.macs_per_point * self._pass_cycles if self.on_array else 0
            vector = ops if self.on_array else ops + macs
            cycles = self._known[key] = TileCycles(macs, array, vector, outputs)
        return cycles


@dataclass
class EventGraphBuilder:
    problem: Problem
    graphs: EventGraphs
    trees: RoutingTrees
    task_program: TaskProgram
    preloads: Mapping[Transfer, int]  # the activity that prefetches each resident weight
    first_sample: int

    def __post_init__(self) -> None:
        self.tile_cycles = TileCycleCounter(self.problem, self.task_program)
        self.overlap = self.problem.chip.core.overlap
        self.barrier = NONE  # the end of the previous iteration of the ordered loop
        self._fetches: dict[tuple[Transfer, int], int] = {}
        self._messages: dict[tuple[Transfer, Key, int], int] = {}

    def build(self, band: int) -> int:
        works, ordered_steps = self.task_program.bands[band], self.task_program.ordered_steps
        pieces = {work.number: _Piece(self, work) for work in works}
        for later in reversed(range(ordered_steps)):
            ends = [
                pieces[work.number].make_output([pieces[sender.number] for sender in work.senders])
                for work in works
                if work.owns
                for _ in range(work.output_tiles // ordered_steps)
            ]
            if later:
                self.barrier = self.graphs.barrier(ends)
        return self.graphs.close()

    def fetch(self, transfer: Transfer, turn: int, key: Key, samples: range) -> int:
        """The activity of a transfer's `turn`-th fetch, which all the pieces on its multicast tree share."""
        if (fetch := self._fetches.get((transfer, turn))) is None:
            fraction = self.task_program.ordered_steps / transfer.fetches
            message = self._message(transfer, key, samples)
            fetch = self._fetches[transfer, turn] = self.graphs.transfer(message, fraction)
            if transfer.tensor == self.task_program.task.name:
                self.graphs.follow(self.barrier, fetch)
        return fetch

    def _message(self, transfer: Transfer, key: Key, samples: range) -> int:
        plan = transfer.gather_plan
        case = plan.case(self.first_sample + samples.start) if plan else len(samples) * transfer.batched
        if (message := self._messages.get((transfer, key, case))) is None:
            if plan is None:
                message = self.trees.load(transfer.sample_bytes(key) * max(case, 1), frozenset(transfer.cores))
            else:
                sizes = bytes_by_core(plan.fragments[case][key])
                message = self.trees.send(tuple(sizes.items()), frozenset(transfer.cores))
            self._messages[transfer, key, case] = message
        return message


class _Piece:
    def __init__(self, builder: EventGraphBuilder, work: PieceProgram) -> None:
        self._builder, self._graphs, self._work, self._core = builder, builder.graphs, work, work.buffers.core
        self._tiles, ordered_steps = work.walk(), builder.task_program.ordered_steps
        least = _LEAST_FRACTION_FOR_SUMS if builder.overlap and (work.senders or not work.owns) else 0.0
        self._tile_fraction = max(ordered_steps / work.tile_count, least)
        self._output_fraction = max(ordered_steps / work.output_tiles, least)
        self._last = NONE  # the activity that the next tile's computing waits for; without overlap, its fetches too
        self._drain = NONE  # the activity that is emptying its accumulators
        self._added = NONE  # the activity that is emptying its buffer for received sums
        self._users: dict[int, list[int]] = {read: [] for read in work.transfers}  # by read and fetch, the last user
        self._outputs: list[int] = []  # by output tile, the activity that frees its slot
        self._weights = {
            read: _Prefetch(builder.preloads[transfer], self._indexing_loops(read), set())
            for read, transfer in work.buffers.resident.items()
            if transfer in builder.preloads
        }

    def make_output(self, senders: list["_Piece"]) -> int:
        """Adds the activities of the next output tile. Returns the one after which its readers can use it."""
        builder, graphs, work = self._builder, self._graphs, self._work
        tile, made = self._sum_tile()
        if senders:
            made = self._add_sums(tile, made, senders)
        graphs.follow(self._free_output(), made)
        if work.stores:
            size = output_bytes(work.task, tile.box, builder.problem.stored_type(work.task.name))
            store = graphs.transfer(builder.trees.store(size, self._core), self._output_fraction)
            graphs.stream(made, store)
            made = store
        if not builder.overlap:
            self._last = made
        self._outputs.append(made)
        return made

    def _sum_tile(self) -> tuple[Tile, int]:
        builder, graphs, work = self._builder, self._graphs, self._work
        while True:
            tile = next(self._tiles)
            cost = builder.tile_cycles.of(tile.box)
            alone = tile.finishes and work.owns and not work.senders
            vector = self._lane_cycles(cost.vector_ops + alone * cost.outputs * work.task.ops_per_output)
            cycles = max(cost.array_cycles, vector) if builder.overlap else cost.array_cycles + vector
            unit = builder.trees.unit(self._core, lanes=builder.overlap and not builder.tile_cycles.on_array)
            compute = graphs.compute(unit, cycles, cost.macs, self._tile_fraction)
            graphs.follow(self._last, compute)
            graphs.follow(builder.barrier, compute)
            if tile.starts_reduction:
                graphs.stream(self._drain, compute)
                self._drain = NONE
            self._fetch(tile, compute)
            self._last = compute
            if tile.finishes:
                return tile, compute

    def _fetch(self, tile: Tile, compute: int) -> None:
        builder, graphs, work = self._builder, self._graphs, self._work
        fetches: list[int] = []
        for read, key in tile.fetches:
            transfer, users, area = work.transfers[read], self._users[read], work.buffers.reads[read]
            fetch = builder.fetch(transfer, len(users), key, tile.box[BATCH])
            if not builder.overlap:
                graphs.follow(self._last, fetch)
            elif area is not None and len(users) >= area.slots:
                graphs.follow(users[-area.slots], fetch)
            elif area is None and transfer.gather_plan is None:
                graphs.follow(self._free_output(), fetch)
            for indices in fetches if transfer.indirect else ():
                graphs.stream(indices, fetch)
            graphs.stream(fetch, compute)
            fetches.append(fetch)
            users.append(compute)
        for read, transfer in work.transfers.items():
            if tile.finishes or not transfer.late:
                self._users[read][-1] = compute
        # Resident weights arrive in the order in which the tiles first use them.
        for preload, levels, seen in self._weights.values():
            if (key := tuple([tile.key[level] for level in levels])) not in seen:
                parts = prod(levels.values())
                graphs.stream(preload, compute, (len(seen) / parts, (len(seen) + 1) / parts))
                seen.add(key)

    def _add_sums(self, tile: Tile, own: int, senders: list["_Piece"]) -> int:
        """Adds the senders' sums to its own. With overlap they all stream at once; without, they take turns."""
        builder, graphs, task = self._builder, self._graphs, self._work.task
        size = output_bytes(task, tile.box, builder.problem.chip.precision.accumulator)
        outputs, unit = builder.tile_cycles.of(tile.box).outputs, builder.trees.unit(self._core, lanes=builder.overlap)
        turns, room = [senders] if builder.overlap else [[sender] for sender in senders], self._added
        for turn in turns:
            ops = outputs * (len(turn) + (turn is turns[-1]) * task.ops_per_output)
            add = graphs.compute(unit, self._lane_cycles(ops), 0, self._output_fraction)
            graphs.stream(own, add)
            for sender in turn:
                _, summed = sender._sum_tile()
                message = builder.trees.send(((sender._core, size),), frozenset([self._core]))
                send = graphs.transfer(message, self._output_fraction)
                graphs.stream(summed, send)
                graphs.stream(room if builder.overlap else own, send)
                graphs.stream(summed if send == NONE else send, add)
                sender._drain = add if send == NONE else send
                if not builder.overlap:
                    sender._last = sender._drain
            own = add
        self._drain = self._added = own
        return own

    def _free_output(self) -> int:
        """The activity that frees a slot for the next output tile. A kept output has its own place, and needs none."""
        area = self._work.buffers.output
        if area is None or self._work.block or len(self._outputs) < area.slots:
            return NONE
        return self._outputs[-area.slots]

    def _indexing_loops(self, read: int) -> dict[int, int]:
        """By depth, the trip count of each tile loop on which a read's region depends."""
        loops = {variable.name for variable in self._work.task.reads[read][1].variables}
        return {level: len(ranges) for level, (loop, ranges) in enumerate(self._work.tiles.items()) if loop in loops}

    def _lane_cycles(self, ops: int) -> int:
        return -(-ops // self._builder.problem.chip.core.vector_lanes)
