"""Injects a fault into each used core in turn, and checks whether the outputs are still right."""

from typing import NamedTuple

from simulator.graph import BATCH
from simulator.importers import Reference
from simulator.replay.numerical_check import NumericalCheck
from simulator.replay.program import Program, runs
from simulator.replay.recovery import Recovery
from simulator.replay.regions import Region, output_region
from simulator.schedule.nodes import Mapping

# The budget for all the numerical runs together. Either limit comes to some tens of seconds.
_MAX_MACS = 2 * 10**10
_MAX_TILES = 100_000

_Store = tuple[str, range, Region]  # a task, and the samples and region of its output that one piece writes to DRAM


class FaultReport(NamedTuple):
    used: list[int]
    fatal: dict[int, str]  # by core, the first thing that goes wrong without it
    on_numbers: int  # how many of the faults were also checked numerically

    @property
    def tolerance(self) -> float:
        return 1 - len(self.fatal) / len(self.used) if self.used else 0.0


def inject_core_faults(program: Program, mapping: Mapping, reference: Reference | None, seed: int = 0) -> FaultReport:
    """Checks the data flow without each core. With a reference, some of those that pass are also run on values."""
    recovery, stores = Recovery(program, mapping), _stores(program)
    used, fatal = sorted(recovery.copies_on), {}
    for core in used:
        if missing := _first_missing(recovery.without(core), core, stores, recovery):
            fatal[core] = missing
    survived = [core for core in used if core not in fatal]
    count = min(len(survived), _affordable_runs(program)) if reference else 0
    if reference and count:
        check = NumericalCheck(program, reference, seed)
        for core in (survived[turn * len(survived) // count] for turn in range(count)):
            if problems := check.run(variant=recovery.without(core)).problems:
                fatal[core] = problems[0]
    return FaultReport(used, fatal, count)


def _stores(program: Program) -> set[_Store]:
    return {(w.task.name, w.box[BATCH], output_region(w.task, w.box)) for w in program.works() if w.stores}


def _first_missing(program: Program, dead: int, stores: set[_Store], recovery: Recovery) -> str | None:
    """Describes the first thing that is needed and no longer produced. `stores` are those of the fault-free run."""
    if missing := stores - _stores(program):
        return f"no copy is left to store {min(name for name, _, _ in missing)}"
    blocks = (block for work in program.works() for block in work.written_blocks)
    made = {block for block in blocks if block.area.place != dead}
    for work in program.works():
        if any(piece.buffers.core == dead for piece in (work, *work.senders)):
            return f"{work.task.name} still runs on it"
        for transfer in work.transfers.values():
            if not recovery.blocks_read(transfer) <= made:
                return f"no copy is left to send {transfer.tensor} to {work.task.name}"
    return None


def _affordable_runs(program: Program) -> int:
    """How many numerical runs fit the budget. One is always allowed, as it costs less than the fault-free run."""
    bands = (task_program.bands[band] for segment in program.segments for task_program, _, band in runs(segment))
    tiles = sum(work.tile_count * len(work.box[BATCH]) for works in bands for work in works)
    macs = program.problem.graph.macs * program.problem.batch
    return max(min(_MAX_MACS // max(macs, 1), _MAX_TILES // max(tiles, 1)), 1)
