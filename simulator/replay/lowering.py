"""Lowers a bound mapping and its address plan to a Program."""

from collections.abc import Mapping as Table

from simulator.graph import BATCH, Role
from simulator.replay.areas import Areas, dram_layout, spills
from simulator.replay.feeds import TileFeeds, resident_feeds, slot_bytes
from simulator.replay.homes import Home
from simulator.replay.program import (
    Block,
    Feed,
    Loop,
    Program,
    Region,
    Ring,
    Routine,
    Stage,
    Station,
    Unroll,
    Work,
    output_bytes,
    output_region,
    region_bytes,
)
from simulator.schedule.addresses import AddressPlan, Use
from simulator.schedule.iterations import IterationSlice, ParentContext, PlacedLeaf, lags
from simulator.schedule.nodes import Group, Leaf, Mapping, Node, Order, Weights
from simulator.schedule.pieces import Box, pieces, tile_ranges
from simulator.schedule.problem import Problem
from simulator.tensor import DType

_Digits = tuple[tuple[int, int], ...]


def lower(problem: Problem, mapping: Mapping, addresses: AddressPlan, unrolls: Table[str, Unroll]) -> Program:
    assert mapping.binding is not None
    lowering = _Lowering(problem, mapping.binding, Areas(problem, addresses), unrolls)
    segments = tuple(
        lowering.node(node, ParentContext(problem.graph, problem.batch), ()) for node in mapping.root.children
    )
    lowering.lower_late_reads()
    misfits = lowering.misfits + lowering.areas.misfits()
    return Program(problem, addresses, dram_layout(problem, mapping), segments, misfits)


def _largest_tile(work: Work) -> Box:
    return {**work.box, **{loop: max(ranges, key=len) for loop, ranges in work.tiles.items()}}


class _Lowering:
    def __init__(self, problem: Problem, binding: tuple[int, ...], areas: Areas, unrolls: Table[str, Unroll]) -> None:
        self._problem, self._binding, self._unrolls = problem, binding, unrolls
        self.areas, self.misfits = areas, list[str]()
        self._placed_leaves: dict[str, PlacedLeaf] = {}
        self._homes: dict[str, Home] = {}
        self._carried: dict[str, Home] = {}  # by carrier
        self._late_reads: list[tuple[Routine, IterationSlice, int]] = []

    def lower_late_reads(self) -> None:
        """Those of carried tensors, whose carriers come after their readers."""
        for routine, iterations, read in self._late_reads:
            self._lower_fetched(routine, iterations, read)

    def node(self, node: Node, parent: ParentContext, digits: _Digits) -> Routine | Loop:
        if isinstance(node, Leaf):
            return self._routine(parent.placed(node), digits)
        inner = parent.inside(node)
        digits += tuple(digit for digit in ((inner.samples, node.steps), (0, node.bands)) if digit[1] > 1)
        body = tuple(self.node(child, inner, digits) for child in node.children)
        stages = self._stages(node, IterationSlice(inner.levels, 1).steps) if node.order is Order.PIPELINE else ()
        return Loop(node.name, node.steps, inner.samples, node.bands, body, stages)

    def _stages(self, group: Group, steps: int) -> tuple[Stage, ...]:
        graph, stages = self._problem.graph, []
        delays = lags(graph, group)
        for position, child in enumerate(group.children):
            producers = (producer for task in child.tasks for producer in graph.producers[task])
            needs = {group.child_with.get(producer, position) for producer in producers} - {position}
            frees = set()
            for leaf in child.leaves():
                turns = self.areas.kept_slots(leaf.name) * steps // self._placed_leaves[leaf.name].iterations.steps
                for reader in {group.child_with.get(name, position) for name in leaf.keep} - {position}:
                    if turns < min(delays[reader] - delays[position] + 1, group.steps * group.bands):
                        self.misfits.append(f"{leaf.name} has too few slots to last until its readers have run")
                    else:
                        frees.add((reader, turns))
            stages.append(Stage(delays[position], tuple(sorted(needs)), tuple(sorted(frees))))
        return tuple(stages)

    def _routine(self, placed: PlacedLeaf, digits: _Digits) -> Routine:
        problem, (leaf, iterations, cores) = self._problem, placed
        task, phase = problem.graph.by_name[leaf.name], len(self._placed_leaves)
        self._placed_leaves[leaf.name] = placed
        stations = [Station(self._binding[core], [None] * len(task.reads)) for core in cores]
        # All bands of a sink go to one slot, as its readers start only after the last.
        ring = Ring(iterations.samples, tuple(digit for digit in digits if digit[0] or iterations.inner))
        bands = [self._works(placed, stations, band) for band in range(len(iterations.rows) if iterations.rows else 1)]
        routine = Routine(task, phase, self._unrolls[leaf.name], ring, stations, bands)
        routine.warm = leaf.weights is Weights.PIN and not problem.fetches_pinned
        by_piece: dict[int, list[Work]] = {}
        for works in bands:
            for work in works:
                by_piece.setdefault(work.number, []).append(work)
        for _, works in sorted(by_piece.items()):
            self._place_sums(works)
            if works[0].owns:
                self._place_kept(works, iterations) if leaf.keep else self._place_output(works)
                self._place_lasting(works[0], iterations)
        if task.name in problem.graph.later_readers:
            self._carried[task.name] = Home(routine, iterations, problem.stored_type(task.name), carried=True)
        if leaf.keep:
            self._homes[leaf.name] = Home(routine, iterations, problem.stored_type(leaf.name))
        reads = [source for _, source in task.reads]
        for read in sorted(range(len(reads)), key=lambda read: task.is_lookup(reads[read])):
            if problem.in_cells(task, task.reads[read][0]):
                for number, feed in resident_feeds(problem, routine, read).items():
                    stations[number].cells[read] = feed
            elif reads[read].tensor in problem.graph.carriers:
                self._late_reads.append((routine, iterations, read))
            elif leaf.weights is not Weights.STREAM and problem.graph.tensors[reads[read].tensor].role is Role.WEIGHT:
                self._lower_resident(routine, read)
            else:
                self._lower_fetched(routine, iterations, read)
        return routine

    def _works(self, placed: PlacedLeaf, stations: list[Station], band: int) -> list[Work]:
        task, works = self._problem.graph.by_name[placed.leaf.name], dict[int, Work]()
        spilled = spills(self._problem, task.name, placed.leaf.keep)
        for number, _, box, owner, spare in pieces(task, placed, 0, band):
            if all(box.values()):
                stores = spilled and owner == number and not spare
                tiles = tile_ranges(task, placed.leaf, box)
                works[number] = Work(task, number, stations[number], box, tiles, owner, stores)
                if owner != number:
                    works[owner].senders.append(works[number])
        return list(works.values())

    def _place_sums(self, works: list[Work]) -> None:
        task, station, dtype = works[0].task, works[0].station, self._problem.chip.precision.accumulator
        sums = (output_bytes(task, w.summed_box(_largest_tile(w)), dtype) for w in works if w.accumulates)
        inbox = (output_bytes(task, _largest_tile(w), dtype) for w in works if w.senders)
        station.sums = self.areas.take(task.name, Use.SUMS, None, station.core, max(sums, default=0))
        station.inbox = self.areas.take(task.name, Use.SUMS, None, station.core, max(inbox, default=0))

    def _place_output(self, works: list[Work]) -> None:
        task, station = works[0].task, works[0].station
        size = max(output_bytes(task, _largest_tile(work), self._problem.stored_type(task.name)) for work in works)
        slots = self._slots(max(work.output_tiles for work in works))
        station.output = self.areas.take(task.name, Use.OUTPUT, None, station.core, size, slots)

    def _place_kept(self, works: list[Work], iterations: IterationSlice) -> None:
        task, station = works[0].task, works[0].station
        dtype, offset = self._problem.stored_type(task.name), 0
        sizes = [self.areas.aligned(output_bytes(task, work.box, dtype)) for work in works]
        size, slots = max(sizes) if iterations.inner else sum(sizes), self.areas.kept_slots(task.name)
        station.output = self.areas.take(task.name, Use.KEPT, None, station.core, size, slots)
        assert station.output is not None
        for work, size in zip(works, sizes, strict=True):
            box, first = output_region(task, work.box), work.box[BATCH].start % iterations.samples
            work.block = Block(station.output, offset, box, first, region_bytes(box, dtype))
            offset += 0 if iterations.inner else size

    def _place_lasting(self, work: Work, iterations: IterationSlice) -> None:
        """State and a carried output have a slot for each step over the batch. Such a task has no bands."""
        task, problem, region = work.task, self._problem, output_region(work.task, work.box)

        def block(use: Use, box: Region, dtype: DType) -> Block:
            size, samples = region_bytes(box, dtype), work.box[BATCH]
            area = self.areas.take(task.name, use, None, work.station.core, size * len(samples), iterations.steps)
            assert area is not None
            return Block(area, 0, box, samples.start % iterations.samples, size)

        if task.updates:
            work.state = block(Use.STATE, (range(len(task.updates)), *region), problem.chip.precision.accumulator)
        if task.name in problem.graph.later_readers:
            work.carried = block(Use.CARRIED, region, problem.stored_type(task.name))

    def _lower_resident(self, routine: Routine, read: int) -> None:
        feeds = resident_feeds(self._problem, routine, read)
        routine.preloads += dict.fromkeys(feeds.values())
        for number, feed in feeds.items():
            station = routine.stations[number]
            station.resident[read] = feed
            station.reads[read] = self.areas.take(
                routine.task.name, Use.READ, read, station.core, feed.sample_bytes(())
            )

    def _lower_fetched(self, routine: Routine, iterations: IterationSlice, read: int) -> None:
        task = routine.task
        producer = self._placed_leaves.get(task.reads[read][1].tensor)
        home = self._homes[producer.leaf.name] if producer and task.name in producer.leaf.keep else None
        if carrier := self._problem.graph.carriers.get(task.reads[read][1].tensor):
            home = self._carried[carrier]
        lowered = TileFeeds(self._problem, routine, iterations, read, home)
        needs: dict[int, tuple[int, int]] = {}
        for band, works in enumerate(routine.bands):
            sizes: dict[Feed, Table[int, int]] = {}
            for work, feed in lowered.in_band(band, works):
                work.feeds[read] = feed
                if feed not in sizes:
                    sizes[feed] = slot_bytes(feed, len(_largest_tile(work)[BATCH]))
                size, fetches = needs.get(work.number, (0, 0))
                needs[work.number] = max(size, sizes[feed][work.station.core]), max(fetches, feed.fetches)
        if home is None and read == self._problem.overwritten_read(task):
            return
        for number, (size, fetches) in sorted(needs.items()):
            station = routine.stations[number]
            station.reads[read] = self.areas.take(task.name, Use.READ, read, station.core, size, self._slots(fetches))

    def _slots(self, tiles: int) -> int:
        """With overlap, the next tile moves while this one is in use."""
        return 2 if self._problem.chip.core.overlap and tiles > 1 else 1
