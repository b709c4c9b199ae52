"""Turns one run of a routine into activities: who computes and moves what, and what each waits for."""

from collections import Counter
from collections.abc import Mapping
from math import prod

from simulator.graph import BATCH
from simulator.replay.program import Feed, Key, Routine, Tile, Work, output_bytes
from simulator.replay.timing.activities import Scripts
from simulator.replay.timing.arrays import NONE
from simulator.replay.timing.effort import Efforts
from simulator.replay.timing.trees import Trees
from simulator.schedule.problem import Problem

# Sums have no second slot, so they overlap with computing only as far as a tile of them is cut up.
_LEAST_SHARE_OF_SUMS = 1 / 8


class ScriptWriter:
    def __init__(
        self,
        problem: Problem,
        scripts: Scripts,
        trees: Trees,
        routine: Routine,
        preloads: Mapping[Feed, int],
        first_sample: int,
    ) -> None:
        self.problem, self.scripts, self.trees, self.routine = problem, scripts, trees, routine
        self.preloads, self._first_sample = preloads, first_sample
        self.efforts, self.overlap = Efforts(problem, routine), problem.chip.core.overlap
        self.barrier = NONE  # the end of the round before
        self._fetches: dict[tuple[Feed, int], int] = {}
        self._bundles: dict[tuple[Feed, Key, int], int] = {}

    def write(self, band: int) -> int:
        works, rounds = self.routine.bands[band], self.routine.rounds
        pieces = {work.number: _Piece(self, work) for work in works}
        for later in reversed(range(rounds)):
            ends = [
                pieces[work.number].make_output([pieces[sender.number] for sender in work.senders])
                for work in works
                if work.owns
                for _ in range(work.output_tiles // rounds)
            ]
            if later:
                self.barrier = self.scripts.barrier(ends)
        return self.scripts.close()

    def fetch(self, feed: Feed, turn: int, key: Key, samples: range) -> int:
        """The transfer that all of a tree's pieces share on this turn."""
        if (transfer := self._fetches.get((feed, turn))) is None:
            share = self.routine.rounds / feed.fetches
            transfer = self._fetches[feed, turn] = self.scripts.transfer(self._bundle(feed, key, samples), share)
            if feed.tensor == self.routine.task.name:
                self.scripts.follow(self.barrier, transfer)
        return transfer

    def _bundle(self, feed: Feed, key: Key, samples: range) -> int:
        case = feed.supply.case(self._first_sample + samples.start) if feed.supply else len(samples) * feed.batched
        if (bundle := self._bundles.get((feed, key, case))) is None:
            if feed.supply is None:
                bundle = self.trees.load(feed.sample_bytes(key) * max(case, 1), frozenset(feed.cores))
            else:
                sizes = Counter[int]()
                for fragment in feed.supply.fragments[case][key]:
                    sizes[fragment.block.area.core] += fragment.nbytes
                bundle = self.trees.send(tuple(sizes.items()), frozenset(feed.cores))
            self._bundles[feed, key, case] = bundle
        return bundle


class _Piece:
    def __init__(self, writer: ScriptWriter, work: Work) -> None:
        self._writer, self._scripts, self._work, self._core = writer, writer.scripts, work, work.station.core
        self._tiles, rounds = work.walk(), writer.routine.rounds
        least = _LEAST_SHARE_OF_SUMS if writer.overlap and (work.senders or not work.owns) else 0.0
        self._tile_share = max(rounds / work.tile_count, least)
        self._output_share = max(rounds / work.output_tiles, least)
        self._last = NONE  # what the next tile's computing follows; without overlap, its fetches too
        self._drain = NONE  # what is emptying its accumulators
        self._added = NONE  # what is emptying its room for others' sums
        self._users: dict[int, list[int]] = {read: [] for read in work.feeds}  # the last user of each fetch so far
        self._outputs: list[int] = []  # what frees the slot of each output tile so far
        self._weights = {
            read: (writer.preloads[feed], self._moving_levels(read), set[Key]())
            for read, feed in work.station.resident.items()
            if feed in writer.preloads
        }

    def make_output(self, senders: list["_Piece"]) -> int:
        """Returns the activity with which the next output tile is where its readers look for it."""
        writer, scripts, work = self._writer, self._scripts, self._work
        tile, made = self._sum_tile()
        if senders:
            made = self._add_sums(tile, made, senders)
        scripts.follow(self._free_output(), made)
        if work.stores:
            size = output_bytes(work.task, tile.box, writer.problem.stored_type(work.task.name))
            store = scripts.transfer(writer.trees.store(size, self._core), self._output_share)
            scripts.stream(made, store)
            made = store
        if not writer.overlap:
            self._last = made
        self._outputs.append(made)
        return made

    def _sum_tile(self) -> tuple[Tile, int]:
        writer, scripts, work = self._writer, self._scripts, self._work
        while True:
            tile = next(self._tiles)
            effort = writer.efforts.of(tile.box)
            alone = tile.finishes and work.owns and not work.senders
            vector = self._lane_cycles(effort.vector_ops + alone * effort.outputs * work.task.ops_per_output)
            cycles = max(effort.array_cycles, vector) if writer.overlap else effort.array_cycles + vector
            unit = writer.trees.unit(self._core, lanes=writer.overlap and not writer.efforts.on_array)
            compute = scripts.compute(unit, cycles, effort.macs, self._tile_share)
            scripts.follow(self._last, compute)
            scripts.follow(writer.barrier, compute)
            if tile.opens:
                scripts.stream(self._drain, compute)
                self._drain = NONE
            self._fetch(tile, compute)
            self._last = compute
            if tile.finishes:
                return tile, compute

    def _fetch(self, tile: Tile, compute: int) -> None:
        writer, scripts, work = self._writer, self._scripts, self._work
        transfers: list[int] = []
        for read, key in tile.fetches:
            feed, users, area = work.feeds[read], self._users[read], work.station.reads[read]
            transfer = writer.fetch(feed, len(users), key, tile.box[BATCH])
            if not writer.overlap:
                scripts.follow(self._last, transfer)
            elif area is not None and len(users) >= area.slots:
                scripts.follow(users[-area.slots], transfer)
            elif area is None and feed.supply is None:
                scripts.follow(self._free_output(), transfer)
            for indices in transfers if feed.picked else ():
                scripts.stream(indices, transfer)
            scripts.stream(transfer, compute)
            transfers.append(transfer)
            users.append(compute)
        for read, feed in work.feeds.items():
            if tile.finishes or not feed.late:
                self._users[read][-1] = compute
        # Resident weights arrive in the order in which the tiles first use them.
        for preload, levels, seen in self._weights.values():
            if (key := tuple([tile.key[level] for level in levels])) not in seen:
                parts = prod(levels.values())
                scripts.stream(preload, compute, (len(seen) / parts, (len(seen) + 1) / parts))
                seen.add(key)

    def _add_sums(self, tile: Tile, own: int, senders: list["_Piece"]) -> int:
        """With overlap, the senders' chunks share the room for one tile; without, they take turns with it."""
        writer, scripts, task = self._writer, self._scripts, self._work.task
        size = output_bytes(task, tile.box, writer.problem.chip.precision.accumulator)
        outputs, unit = writer.efforts.of(tile.box).outputs, writer.trees.unit(self._core, lanes=writer.overlap)
        turns, room = [senders] if writer.overlap else [[sender] for sender in senders], self._added
        for turn in turns:
            ops = outputs * (len(turn) + (turn is turns[-1]) * task.ops_per_output)
            add = scripts.compute(unit, self._lane_cycles(ops), 0, self._output_share)
            scripts.stream(own, add)
            for sender in turn:
                _, summed = sender._sum_tile()
                bundle = writer.trees.send(((sender._core, size),), frozenset([self._core]))
                send = scripts.transfer(bundle, self._output_share)
                scripts.stream(summed, send)
                scripts.stream(room if writer.overlap else own, send)
                scripts.stream(summed if send == NONE else send, add)
                sender._drain = add if send == NONE else send
                if not writer.overlap:
                    sender._last = sender._drain
            own = add
        self._drain = self._added = own
        return own

    def _free_output(self) -> int:
        """What the next output tile waits for. A kept one has a place of its own."""
        area = self._work.station.output
        if area is None or self._work.block or len(self._outputs) < area.slots:
            return NONE
        return self._outputs[-area.slots]

    def _moving_levels(self, read: int) -> dict[int, int]:
        """The trip count of each tile loop that moves a read, by level."""
        loops = {variable.name for variable in self._work.task.reads[read][1].variables}
        return {level: len(ranges) for level, (loop, ranges) in enumerate(self._work.tiles.items()) if loop in loops}

    def _lane_cycles(self, ops: int) -> int:
        return -(-ops // self._writer.problem.chip.core.vector_lanes)
