"""Kills each used core in turn, and finds out whether the outputs are still right."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from simulator.graph import BATCH
from simulator.importers import Reference
from simulator.replay.numbers import NumberCheck
from simulator.replay.program import Block, Feed, Program, Region, Work, output_region, runs
from simulator.replay.recovery import Recovery
from simulator.schedule.nodes import Mapping

# What all the runs on numbers may take together. Each comes to some tens of seconds.
_MOST_MACS = 2 * 10**10
_MOST_TILES = 100_000

_Store = tuple[str, range, Region]


class Losses(NamedTuple):
    used: list[int]
    fatal: dict[int, str]  # by core, the first thing that goes wrong without it
    on_numbers: int  # how many of the losses were run on numbers too

    @property
    def tolerance(self) -> float:
        return 1 - len(self.fatal) / len(self.used) if self.used else 0.0


def has_spares(mapping: Mapping) -> bool:
    return any(mapping.node(name).spare for name in mapping.root.child_with)


def lose_each_core(program: Program, mapping: Mapping, reference: Reference | None, seed: int = 0) -> Losses:
    """Follows the data flow for every core. Given a reference, it runs as many of the survivals as it can afford."""
    recovery, stores = Recovery(program, mapping), _stores(program)
    used, fatal = recovery.used_cores, {}
    for core in used:
        if gap := _first_gap(recovery.without(core), core, stores, recovery.blocks_read):
            fatal[core] = gap
    survived = [core for core in used if core not in fatal]
    count = min(len(survived), _affordable_runs(program)) if reference else 0
    if reference and count:
        check = NumberCheck(program, reference, seed)
        for core in (survived[turn * len(survived) // count] for turn in range(count)):
            if problems := check.run(recovery.without(core)).problems:
                fatal[core] = problems[0]
    return Losses(used, fatal, count)


def _works(program: Program) -> Iterator[Work]:
    return (work for routine in program.routines() for band in routine.bands for work in band)


def _stores(program: Program) -> set[_Store]:
    return {(w.task.name, w.box[BATCH], output_region(w.task, w.box)) for w in _works(program) if w.stores}


def _first_gap(
    program: Program, dead: int, stores: set[_Store], blocks_read: Callable[[Feed], frozenset[Block]]
) -> str | None:
    """Something that the live cores need and do not make. `stores` are those of the undamaged run."""
    if missing := stores - _stores(program):
        return f"no copy is left to store {min(name for name, _, _ in missing)}"
    blocks = (block for work in _works(program) for block in (work.block, work.carried, *work.refills))
    made = {block for block in blocks if block and block.area.core != dead}
    for work in _works(program):
        if any(piece.station.core == dead for piece in (work, *work.senders)):
            return f"{work.task.name} still runs on it"
        for feed in work.feeds.values():
            if not blocks_read(feed) <= made:
                return f"no copy is left to send {feed.tensor} to {work.task.name}"
    return None


def _affordable_runs(program: Program) -> int:
    """One at least, which costs less than the undamaged run did."""
    done = (work for segment in program.segments for routine, _, band in runs(segment) for work in routine.bands[band])
    tiles = sum(work.tile_count * len(work.box[BATCH]) for work in done)
    macs = program.problem.graph.macs * program.problem.batch
    return max(min(_MOST_MACS // max(macs, 1), _MOST_TILES // max(tiles, 1)), 1)
