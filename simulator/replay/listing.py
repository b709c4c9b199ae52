"""Prints a Program as JSON, core by core. docs/replay.md describes the format."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

from simulator.graph import BATCH
from simulator.replay.program import (
    Area,
    Block,
    Feed,
    Fragment,
    Loop,
    Program,
    Region,
    Routine,
    Supply,
    Work,
    landings,
)

FORMAT = "stmap programs"
VERSION = 1

Data = dict[str, Any]
ByCore = dict[int, list[Data]]
_Tables = list[list[list[list[Any]]]]
"""Fragments, by case and by tile."""


def programs_text(program: Program) -> str:
    """A line for each core, so that a large file can still be searched."""
    problem, lister = program.problem, _Lister()
    by_core: ByCore = defaultdict(list)
    for routine in program.routines():
        _extend(by_core, _cells(routine))
        if routine.warm:
            _extend(by_core, lister.preloads(routine))
    for number, segment in enumerate(program.segments):
        body: ByCore = defaultdict(list)
        for routine in segment.routines():
            if not routine.warm:
                _extend(body, lister.preloads(routine))
        _extend(body, lister.node(segment))
        _extend(by_core, {core: [{"op": "segment", "number": number, "body": own}] for core, own in body.items()})
    head = {
        "format": FORMAT,
        "version": VERSION,
        "chip": problem.chip.name,
        "batch": problem.batch,
        "timesteps": problem.graph.timesteps,
        "accumulator": problem.chip.precision.accumulator,
        "tensors": {name: _tensor(program, name) for name in problem.graph.tensors},
        "tasks": {routine.task.name: _task(routine) for routine in program.routines()},
        "blocks": [_block(block) for block in lister.blocks],
    }
    cores = (
        {"core": core, "position": problem.chip.position(core), "program": own} for core, own in sorted(by_core.items())
    )
    lines = [f"{_compact(key)}:{_compact(value)}" for key, value in head.items()]
    return "{\n" + ",\n".join([*lines, '"cores":[\n' + ",\n".join(map(_compact, cores)) + "\n]"]) + "\n}\n"


class _Lister:
    def __init__(self) -> None:
        self._trees: Mapping[Feed, int] = defaultdict(count().__next__)
        self.blocks: Mapping[Block, int] = defaultdict(count().__next__)

    def preloads(self, routine: Routine) -> ByCore:
        found: ByCore = defaultdict(list)
        for number, station in enumerate(routine.stations):
            for read, feed in station.resident.items():
                whose = {"task": routine.task.name, "piece": number, "read": read, "tree": self._trees[feed]}
                what = {"tensor": feed.tensor, "region": _region(feed.regions[()]), "bytes": feed.sample_bytes(())}
                op = "resident" if routine.warm else "preload"
                found[station.core].append({"op": op, **whose, **what, "to": _area(station.reads[read])})
        return found

    def node(self, node: Routine | Loop) -> ByCore:
        if isinstance(node, Routine):
            return self._routine(node)
        body: ByCore = defaultdict(list)
        for position, child in enumerate(node.body):
            lag = {"lag": node.stages[position].lag} if node.stages else {}
            _extend(body, {core: [own[0] | lag] for core, own in self.node(child).items()})
        head = {"op": "pipeline" if node.stages else "sequence", "group": node.name}
        trips = {"steps": node.steps, "step_samples": node.step_samples, "bands": node.bands}
        return {core: [head | trips | {"body": own}] for core, own in body.items()}

    def _routine(self, routine: Routine) -> ByCore:
        bands: dict[int, list[Data]] = defaultdict(lambda: [{"sends": [], "pieces": []} for _ in routine.bands])
        for band, works in enumerate(routine.bands):
            owners = {work.number: work for work in works}
            readers = {feed: work for work in works for feed in work.feeds.values()}
            for feed, reader in readers.items():
                for core, send in self._sends(feed, reader).items():
                    bands[core][band]["sends"].append(send)
            for work in works:
                bands[work.station.core][band]["pieces"].append(self._piece(work, owners[work.owner]))
        head = {"op": "run", "task": routine.task.name, "phase": routine.phase}
        return {core: [head | {"bands": own}] for core, own in bands.items()}

    def _piece(self, work: Work, owner: Work) -> Data:
        station, body = work.station, [self._fetch(work, read, feed) for read, feed in work.feeds.items()]
        body.append({"op": "compute", "sums": _area(station.sums) if work.accumulates else None})
        if not work.owns:
            body.append({"op": "send_sums", "core": owner.station.core, "piece": owner.number})
        for sender in work.senders:
            origin = {"core": sender.station.core, "piece": sender.number}
            body.append({"op": "receive_sums", **origin, "to": _area(station.inbox)})
        if work.owns:
            kept = {"block": self.blocks[work.block]} if work.block else {"to": _area(station.output)}
            lasting = {"state": work.state, "carried": work.carried}
            body.append({"op": "finish", **kept, **{use: self.blocks[own] for use, own in lasting.items() if own}})
        if work.stores:
            body.append({"op": "store", "tensor": work.task.name})
        box = {loop: [own.start, own.stop] for loop, own in work.box.items()}
        tiles = [[loop, len(ranges)] for loop, ranges in work.tiles.items()]
        return {"piece": work.number, "box": box, "tiles": tiles, "body": body}

    def _fetch(self, work: Work, read: int, feed: Feed) -> Data:
        op = "receive" if feed.supply else "gather" if feed.picked else "load"
        head = {"op": op, "read": read, **self._moving(feed, work), "to": _area(work.station.reads[read])}
        if feed.supply is None:
            regions = feed.regions.items()
            return head | {"tiles": [{"region": _region(own), "bytes": feed.sample_bytes(key)} for key, own in regions]}
        core = work.station.core
        cases = [
            [[[*self._fragment(part), offset] for part, offset in landings(own, core)] for own in case.values()]
            for case in feed.supply.fragments
        ]
        return head | _cases(feed.supply, cases)

    def _sends(self, feed: Feed, reader: Work) -> dict[int, Data]:
        """What each core that has some of a kept tensor sends down the feed's tree."""
        if feed.supply is None:
            return {}
        tiles = [list(case.values()) for case in feed.supply.fragments]
        held: dict[int, _Tables] = defaultdict(lambda: [[[] for _ in case] for case in tiles])
        for case, own in enumerate(tiles):
            for tile, fragments in enumerate(own):
                for fragment in fragments:
                    held[fragment.block.area.core][case][tile].append(self._fragment(fragment))
        samples = [reader.box[BATCH].start, reader.box[BATCH].stop]
        trips = {"samples": samples, "trips": [[loop, len(ranges)] for loop, ranges in reader.tiles.items()]}
        return {
            core: {"op": "send", **self._moving(feed, reader), **trips, "cores": cores} | _cases(feed.supply, cases)
            for core, cases in held.items()
            if (cores := sorted(set(feed.cores) - {core}))
        }

    def _fragment(self, fragment: Fragment) -> list[Any]:
        """A list and not an object, as fragments are most of a file."""
        block, samples, region, size = fragment
        return [self.blocks[block], [samples.start, samples.stop], _region(region), size]

    def _moving(self, feed: Feed, work: Work) -> Data:
        loops = [list(work.tiles)[level] for level in feed.levels]
        return {"tensor": feed.tensor, "tree": self._trees[feed], "late": feed.late, "loops": loops}


def _cells(routine: Routine) -> ByCore:
    found: ByCore = defaultdict(list)
    for number, station in enumerate(routine.stations):
        for read, feed in station.cells.items():
            whose = {"task": routine.task.name, "piece": number, "read": read}
            what = {"tensor": feed.tensor, "region": _region(feed.regions[()])}
            found[station.core].append({"op": "cells", **whose, **what})
    return found


def _extend(programs: ByCore, more: ByCore) -> None:
    for core, statements in more.items():
        programs[core] += statements


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _tensor(program: Program, name: str) -> Data:
    info, stored = program.problem.graph.tensors[name], program.dram.get(name)
    kind = {"role": info.role, "shape": info.shape, "dtype": program.problem.stored_type(name)}
    return kind | {"dram": stored and {"address": stored.address, "sample_bytes": stored.sample_bytes}}


def _task(routine: Routine) -> Data:
    task, ring = routine.task, routine.ring
    loops = {loop: [extent, task.kinds[loop]] for loop, extent in task.loops.items()}
    return {"op": task.op, "loops": loops, "unroll": routine.unroll, "run_samples": ring.samples, "runs": ring.digits}


def _region(region: Region | None) -> list[list[int]] | None:
    return None if region is None else [[axis.start, len(axis), axis.step] for axis in region]


def _area(area: Area | None) -> Data | None:
    return area and {"address": area.address, "slot_bytes": area.slot_bytes, "slots": area.slots}


def _block(block: Block) -> Data:
    area = block.area._replace(address=block.area.address + block.offset)
    samples = {"first_sample": block.first_sample, "sample_bytes": block.sample_bytes}
    return {"core": area.core, **(_area(area) or {}), "box": _region(block.box), **samples}


def _cases(supply: Supply, tiles: _Tables) -> Data:
    starts: list[list[int]] = [[] for _ in tiles]
    for sample, case in sorted(supply.cases.items()):
        starts[case].append(sample)
    cases = [{"when": _progressions(own), "tiles": table} for own, table in zip(starts, tiles, strict=True)]
    return {"period": supply.period, "cases": cases}


def _progressions(numbers: Iterable[int]) -> list[list[int]]:
    """Ascending numbers as runs of [first, count, step]."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == 1:
            runs[-1][1:] = 2, number - runs[-1][0]
        elif runs and number == runs[-1][0] + runs[-1][1] * runs[-1][2]:
            runs[-1][1] += 1
        else:
            runs.append([number, 1, 1])
    return runs
