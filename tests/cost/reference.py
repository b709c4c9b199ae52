"""The cost kernels again, slowly: plain loops over runs, pieces, tiles and routes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import groupby, product
from math import ceil, inf, prod
from typing import NamedTuple

from simulator.graph import LoopKind, Role, Source
from simulator.schedule.iterations import BatchDivision, ParentContext
from simulator.schedule.nodes import LANES, Weights
from simulator.schedule.pieces import pieces, tile_ranges, tiles


@dataclass
class Tally:
    """What one task does over the whole batch."""

    links: Counter = field(default_factory=Counter)
    preload_links: Counter = field(default_factory=Counter)
    memories: Counter = field(default_factory=Counter)  # bytes, by place in the chip's memories
    totals: Counter = field(default_factory=Counter)
    by_core: dict = field(default_factory=lambda: defaultdict(Counter))  # work, by name
    buffers: dict = field(default_factory=lambda: defaultdict(Counter))  # by name, or by the place of a read


class InMemory(NamedTuple):
    number: int


class Reference:
    def __init__(self, problem, mapping, network):
        self.problem, self.graph, self.chip, self.network = problem, problem.graph, problem.chip, network
        self.placed_leaves = {
            placed.leaf.name: placed for placed in ParentContext(self.graph, problem.batch).placed_leaves(mapping.root)
        }
        self.binding = mapping.binding

    def tally(self, name, unrolls):
        task, leaf, tally = self.graph.by_name[name], self.placed_leaves[name].leaf, Tally()
        self._compute(task, unrolls, tally)
        self._size_outputs(task, tally)
        for place, (operand, source) in enumerate(task.reads):
            producer = self.placed_leaves.get(source.tensor)
            if not self._is_weight(source):
                residence = producer.leaf.residence(name) if producer else "input"
                self._fetch(task, place, operand, source, residence, tally)
                continue
            if leaf.weights is not Weights.STREAM:
                self._preload(task, place, operand, source, tally)
            if leaf.weights in (Weights.STREAM, Weights.SHARE):
                self._fetch(task, place, operand, source, "staged" if leaf.weights is Weights.SHARE else "input", tally)
        if name in self.graph.results or set(self.graph.readers[name]) != leaf.keep | leaf.share:
            self._store(task, self.chip.drams, tally)
        if leaf.share:
            self._store(task, self.chip.shared_buffers, tally)
        return tally

    # Where and when

    def _runs(self, task):
        """(band, the pieces that have work) for each run."""
        placed = self.placed_leaves[task.name]
        for first, band in product(placed.iterations.step_starts(), range(len(placed.iterations.rows or [0]))):
            yield band, [piece for piece in pieces(task, placed, first, band) if all(piece.box.values())]

    def _core(self, task, number):
        logical = self.placed_leaves[task.name].cores[number]
        return logical if self.binding is None else self.binding[logical]

    def _position(self, core):
        live = self.chip.live_cores
        return live[core % len(live)] if self.binding is None else core

    def _kind(self, core):
        at = self.chip.position(self._position(core))
        return next((kind for kind in self.chip.kinds.values() if at in kind.at), self.chip.core)

    def _home(self, core, memories):
        return InMemory(self.chip.memories.index(next(m for m in memories if self._position(core) in m.positions)))

    def _digits(self, name, copy):
        """Which copy it is at each level of its iteration slice."""
        levels = self.placed_leaves[name].iterations.levels
        return list(product(*(range(1 if division is BatchDivision.STEPS else count) for division, count in levels)))[
            copy
        ]

    def _spares_read(self, task, piece, producer):
        """The producer's spares that a piece reads: its own as far as their levels agree, and then the first."""
        mine, theirs = self.placed_leaves[task.name].iterations.levels, self.placed_leaves[producer].iterations.levels
        digits = self._digits(task.name, piece.copy)
        return tuple(
            digits[depth] if mine[: depth + 1] == theirs[: depth + 1] else 0
            for depth, (division, _) in enumerate(theirs)
            if division is BatchDivision.SPARES
        )

    def _holders(self, name, band, spares):
        task, iterations = self.graph.by_name[name], self.placed_leaves[name].iterations
        for own_band, busy in self._runs(task):
            for piece in busy if own_band == band or not iterations.inner else ():
                digits = zip(iterations.levels, self._digits(name, piece.copy), strict=True)
                if piece.owner == piece.number and spares == tuple(
                    d for (s, _), d in digits if s is BatchDivision.SPARES
                ):
                    yield self._core(task, piece.number), [piece.box[loop] for loop in ("n", *task.output_loops)]

    # Regions

    def _is_weight(self, source):
        return self.graph.tensors[source.tensor].role is Role.WEIGHT

    def _region(self, source, box, batched):
        region = source.region({loop: (span[0], span[-1]) for loop, span in box.items()})
        return None if region is None else (box["n"] if batched else range(1), *region)

    def _regions_in_turn(self, task, box, source, batched, late):
        """A region for each time that the tile changes along a loop that the source depends on."""
        loops = sorted({v.name for v in source.variables if v.name in box} | ({"n"} if batched else set()))
        seen = list(tiles(task, self.placed_leaves[task.name].leaf, box))
        if late:  # the epilogue runs in the tiles that end a reduction
            seen = [t for t in seen if all(t[o].stop == box[o].stop for o in task.loops if o not in task.output_loops)]
        changes = groupby(seen, key=lambda tile: [tile[loop] for loop in loops])
        return tuple(self._region(source, next(same), batched) for _, same in changes)

    def _bytes(self, region, dtype):
        count = prod(map(len, region[1:]))
        scales = ceil(count / dtype.scale_block) if dtype.scale_block else 0
        return len(region[0]) * (ceil(count * dtype.element.bits / 8) + scales)

    def _aligned(self, size, core):
        return ceil(size / self._kind(core).alignment) * self._kind(core).alignment

    def _note(self, task, name, sizes, tally):
        """`sizes` has, for each piece, a list of (bytes, whether another tile follows or precedes it)."""
        pieces = range(len(self.placed_leaves[task.name].cores))
        overlap = all(self._kind(self._core(task, number)).overlap for number in pieces)
        for number, uses in sizes.items():
            core, slots = self._core(task, number), 2 if overlap and any(several for _, several in uses) else 1
            tally.buffers[name][core] += self._aligned(max(size for size, _ in uses), core) * slots

    # Transfers

    def _send(self, source, cores, size, links):
        """A copy travels alone up to its last link without multicast, and the rest of its route is shared."""
        alone, shared = set(), set()
        for core in cores:
            route = self.network.route(source, core)
            cut = max((hop + 1 for hop, link in enumerate(route) if not self.network.multicast[link]), default=0)
            alone.add(tuple(route[:cut]))
            shared.update(route[cut:])
        for link in [*shared, *(link for route in alone for link in route)]:
            links[int(self.network.resource[link])] += size

    def _issue(self, readers, size, links, waits=0):
        noc = self.chip.noc
        if readers and (cycles := len(range(0, size, noc.packet_size or size + 1)) * noc.packet_issue + waits):
            links[int(self.network.issuers()[min(readers)])] += cycles

    def _ports(self, memory):
        return [self.network.hub] if self.binding is None else self.chip.memories[memory.number].ports

    def _by_port(self, memory, size, tally):
        ports = self._ports(memory)
        tally.memories[memory.number] += size
        return [(port, size * (i + 1) // len(ports) - size * i // len(ports)) for i, port in enumerate(ports)]

    def _load(self, memory, size, cores, links, tally):
        noc = self.chip.noc
        relayed = size * (noc.relay and len(set(cores)) > 1)
        for port, division in self._by_port(memory, size, tally):
            self._send(port, [min(cores)] if relayed else cores, division, links)
        self._send(min(cores), cores, relayed, links)
        self._issue(cores, size, links, waits=2 * relayed / (noc.port_bandwidth or inf))
        tally.totals.update(read=relayed)
        tally.totals.update(written=size * len(cores))

    def _fetch(self, task, place, operand, source, residence, tally):
        dtype, batched, sizes = self.problem.stored_type(source.tensor), not self._is_weight(source), defaultdict(list)
        on_chip = residence in ("keep", "share")
        memories = self.chip.shared_buffers if residence in ("share", "staged") else self.chip.drams
        has_shards = on_chip or (residence == "spill" and len(memories) > 1)
        only_memory = None
        if task.is_lookup(source) and not on_chip:
            only_memory = self._home(self._core(self.graph.by_name[source.tensor], 0), memories) if has_shards else None
            source, batched, has_shards = Source(source.tensor, task.output_index), True, False
        for band, busy in self._runs(task):
            groups = defaultdict(list)
            for piece in (piece for piece in busy if piece.owner == piece.number or not operand.late):
                origin = only_memory or self._home(self._core(task, piece.number), memories)
                if has_shards:
                    origin = tuple(s * (residence == "keep") for s in self._spares_read(task, piece, source.tensor))
                groups[self._regions_in_turn(task, piece.box, source, batched, operand.late), origin].append(piece)
            for (regions, origin), members in groups.items():
                cores = [self._core(task, piece.number) for piece in members]
                holders = list(self._holders(source.tensor, band, origin)) if has_shards else origin
                if has_shards and residence != "keep":
                    holders = [(self._home(core, memories), held) for core, held in holders]
                for region in filter(None, regions):
                    arrivals = self._gather(region, dtype, holders, cores, tally)
                    for piece, size in zip(members, arrivals, strict=True):
                        sizes[piece.number].append((size, len(regions) > 1))
        if on_chip or place != self.problem.overwritten_read(task):
            self._note(task, place, sizes, tally)

    def _gather(self, region, dtype, holders, cores, tally):
        """Brings a region to some cores, and returns the bytes that arrive at each."""
        by_holder = Counter()
        if isinstance(holders, InMemory):
            by_holder[holders] = self._bytes(region, dtype)
        else:
            parts = [
                [[at for at in own if at in span] for own, span in zip(region, held, strict=True)]
                for _, held in holders
            ]
            assert sum(prod(map(len, part)) for part in parts) == prod(map(len, region)), "each element has one holder"
            for (holder, _), part in zip(holders, parts, strict=True):
                by_holder[holder] += self._bytes(part, dtype)
        for holder, size in by_holder.items():
            away = sum(core != holder for core in cores)
            tally.totals.update(operand=size * len(cores), local=size * (len(cores) - away))
            if isinstance(holder, InMemory):
                self._load(holder, size, cores, tally.links, tally)
            else:
                self._send(holder, cores, size, tally.links)
                self._issue(set(cores) - {holder}, size, tally.links)
                tally.totals.update(written=size * away, read=size * (away > 0))
        return [by_holder.total() - by_holder[core] for core in cores]

    def _preload(self, task, place, operand, source, tally):
        placed, boxes, groups = self.placed_leaves[task.name], defaultdict(list), defaultdict(list)
        for _, busy in self._runs(task):
            for piece in (piece for piece in busy if piece.owner == piece.number or not operand.late):
                boxes[piece.number].append(piece.box)
        for number, own in boxes.items():
            hull = {o: range(min(b[o].start for b in own), max(b[o].stop for b in own)) for o in own[0]}
            core = self._core(task, number)
            buffer = self._home(core, self.chip.shared_buffers) if placed.leaf.weights is Weights.SHARE else None
            groups[self._region(source, hull, False), self._home(core, self.chip.drams), buffer].append(core)
        fetched = self.chip.has_dram and not (placed.leaf.weights is Weights.PIN and self.problem.warm)
        for (region, dram, buffer), cores in groups.items():
            size = self._bytes(region, self.problem.stored_type(source.tensor)) if region else 0
            if buffer:
                self._stage(size * fetched, dram, buffer, tally)
                continue
            if fetched:
                self._load(dram, size, cores, tally.preload_links, tally)
            uses = size * len(cores)
            tally.totals.update(operand=uses * placed.iterations.runs, local=uses * (placed.iterations.runs - fetched))
            for core in cores:
                tally.buffers[place][core] += self._aligned(size, core)

    def _stage(self, size, dram, buffer, tally):
        tally.memories[buffer.number] += size
        for port, division in self._by_port(dram, size, tally):
            nearest = min(self._ports(buffer), key=lambda entry: len(self.network.route(port, entry)))
            self._send(port, [nearest], division, tally.preload_links)

    def _store(self, task, memories, tally):
        output = Source(task.name, task.output_index)
        for _, busy in self._runs(task):
            for piece in (piece for piece in busy if piece.owner == piece.number and not piece.spare):
                for region in self._regions_in_turn(task, piece.box, output, True, True):
                    size = self._bytes(region, self.problem.stored_type(task.name))
                    core = self._core(task, piece.number)
                    tally.totals.update(read=size)
                    for port, division in self._by_port(self._home(core, memories), size, tally):
                        self._send(core, [port], division, tally.links)

    # Arithmetic

    def _compute(self, task, unrolls, tally):
        leaf, wide = self.placed_leaves[task.name].leaf, self.chip.precision.accumulator
        for _, busy in self._runs(task):
            for piece in busy:
                owns, core = piece.owner == piece.number, self._core(task, piece.number)
                unroll, factors = unrolls[self.chip.kind_numbers[self._position(core)]], defaultdict(lambda: 1)
                for loop, axis in zip(() if unroll == LANES else unroll, self._kind(core).array, strict=False):
                    factors[loop] *= axis.size
                senders = sum(other.owner == piece.number for other in busy) - owns
                output = [piece.box[loop] for loop in ("n", *task.output_loops)]
                elements, done, visits = prod(map(len, output)), Counter(), 0
                for tile in tiles(task, leaf, piece.box):
                    points = _points(task, tile)
                    passes = {loop: ceil(count / factors[loop]) for loop, count in points.items()}
                    done["macs"] += prod(points.values()) * task.macs_per_point
                    done["ops"] += prod(points.values()) * task.ops_per_point
                    done["ops"] += (
                        prod(points.values()) // (task.loops["k"] if task.row_state else 1) * task.ops_per_score
                    )
                    done["array"] += prod(passes.values()) * task.macs_per_point * (unroll != LANES)
                    done["reads"] += self._operand_bytes(task, False, points, passes)
                    visits += prod(map(len, _state(task, [tile[loop] for loop in ("n", *task.output_loops)])))
                # Each visit to an output element but the first reads its sum, and each but the last writes it.
                state = prod(map(len, _state(task, output)))
                done["reads"] += (visits - state + state * senders) * wide.bits / 8
                done["writes"] += (visits - state) * wide.bits / 8
                done["writes"] += (
                    elements * self.problem.stored_type(task.name).bits if owns else state * wide.bits
                ) / 8
                if owns:
                    done["ops"] += elements * (task.ops_per_output + senders * (3 if task.row_state else 1))
                    done["reads"] += self._operand_bytes(task, True, _points(task, piece.box), defaultdict(lambda: 1))
                else:
                    parts = {tuple(t[o] for o in ("n", *task.output_loops)) for t in tiles(task, leaf, piece.box)}
                    sent = sum(self._bytes(_state(task, part), wide) for part in parts)
                    self._send(core, [self._core(task, piece.owner)], sent, tally.links)
                    tally.totals.update(read=sent, written=sent)
                done["vector"] = ceil((done["ops"] + done["macs"] * (unroll == LANES)) / self._kind(core).vector_lanes)
                for name, amount in done.items():
                    tally.by_core[name][core] += amount

    def _operand_bytes(self, task, late, points, passes):
        total = 0
        for operand in (operand for operand in task.operands if operand.sources and operand.late == late):
            loops = {v.name for source in operand.sources for v in source.variables}
            loops |= {"n"} if not all(map(self._is_weight, operand.sources)) else set()
            loops |= {"n", *task.output_loops} if any(map(task.is_lookup, operand.sources)) else set()
            reads = prod(points[loop] if loop in loops else passes[loop] for loop in points)
            total += reads * self.problem.stored_type(operand.sources[0].tensor).bits / 8
        return total

    def _size_outputs(self, task, tally):
        placed, loops = self.placed_leaves[task.name], ("n", *task.output_loops)
        narrow, wide = self.problem.stored_type(task.name), self.chip.precision.accumulator
        outputs, sums, received, whole = defaultdict(list), defaultdict(list), defaultdict(list), defaultdict(dict)
        is_cut = any(task.kinds.get(loop) in (LoopKind.CONTRACTED, LoopKind.REDUCED) for loop, _ in placed.leaf.split)
        for band, busy in self._runs(task):
            for piece in busy:
                ranges = tile_ranges(task, placed.leaf, piece.box)
                folds = [level for level, loop in enumerate(ranges) if loop not in loops and len(ranges[loop]) > 1]
                outer = list(ranges)[: min(folds, default=None)]
                regions = {tuple(tile[loop] for loop in loops) for tile in tiles(task, placed.leaf, piece.box)}
                for region in regions:
                    unfinished = [r if o in outer else piece.box[o] for o, r in zip(loops, region, strict=True)]
                    sums[piece.number].append(
                        (self._bytes(_state(task, unfinished), wide) * bool(folds or is_cut), False)
                    )
                    if piece.owner == piece.number:
                        received[piece.number].append((self._bytes(_state(task, region), wide) * is_cut, False))
                        outputs[piece.number].append((self._bytes(region, narrow), len(regions) > 1))
                if piece.owner == piece.number:
                    size = self._bytes([piece.box[o] for o in loops], narrow)
                    whole[piece.number][band] = self._aligned(size, self._core(task, piece.number))
        for name, sizes in (("output", outputs), ("sums", sums), ("sums", received)):
            self._note(task, name, sizes, tally)
        for number, by_band in whole.items():
            tally.buffers["kept"][self._core(task, number)] += (max if placed.iterations.inner else sum)(
                by_band.values()
            )


def _state(task, region):
    """What a reduction carries for a region of outputs: in attention, each row is longer."""
    return [*region[:-1], range(len(region[-1]) + task.row_state)]


def _points(task, box):
    return {o: sum(task.density[o][at] for at in span) if o in task.density else len(span) for o, span in box.items()}
