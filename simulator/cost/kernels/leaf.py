"""Turns the loads of a leaf into its time, its energy and its sparse rows."""

from typing import NamedTuple

import numpy as np

from simulator.cost.kernels.arrays import ChipArrays, Traffic
from simulator.cost.kernels.core_model import CORE_RESOURCES, MACS, CoreParameters, core_cycles
from simulator.cost.kernels.routing import transfer_cycles
from simulator.cost.kernels.sparse import ENTRY, SparseRows, append_nonzero
from simulator.jit import Floats, Records, helper, kernel, record_type

# A leaf's loads are summed in these rows: fetching operands in its runs, the part of that for its first tiles,
# computing and sending out what it computes, and fetching held and pinned weights.
FETCHES, FIRST_FETCHES, OUTPUTS, PRELOADS = range(4)
LOAD_ROWS = 4

# Its sparse rows: the loads on links and memories in its runs and for its preloads, the busy cycles of each core,
# and then what it takes of each capacity, with a row for each kind of lifetime.
RUN_ROW, PRELOAD_ROW, BUSY_ROW, FIRST_LIFETIME_ROW = range(4)


class Figures(NamedTuple):
    """The cost of one task for the whole batch, or the sum of those of several."""

    cycles: float  # without any wait for preloaded weights, which is its segment's
    route_cycles: float  # the part of them that is the latency of routes
    reuse_cycles: float  # the part of them that comes after it has needed all its resident weights once
    preload_route_cycles: float
    energy_pj: float  # without static power
    link_energy_pj: float
    macs: float
    dram_bytes: float  # in its runs
    preload_bytes: float  # of held and pinned weights, from DRAM
    byte_hops: float
    operand_bytes: float
    local_bytes: float


class Repeats(NamedTuple):
    """How often a leaf does things, over all its runs."""

    tiles_per_run: int
    serial_steps: int  # its runs, times the steps of a recurrence in each, which cannot overlap
    fetches: int  # of the operand that is fetched most often
    stores: int
    weight_passes: int  # how often a run goes through all its resident weights


class Delays(NamedTuple):
    """The other fields of the Traffic in one row of loads: the greatest of the first two, and the sum of the rest."""

    route_cycles: float
    link_cycles: float
    operand_bytes: float
    local_bytes: float


DELAYS = record_type(Delays)
FIGURES = record_type(Figures)


@kernel
def add_traffic(loads: Floats, delays: Records, row: int, traffic: Traffic, first_share: float) -> None:
    """Adds to a row of loads some traffic, of which `first_share` is for first tiles."""
    for entry in traffic.loads:
        loads[row, entry.place] += entry.amount
        loads[FIRST_FETCHES, entry.place] += entry.amount * first_share
    delays[row].route_cycles = max(delays[row].route_cycles, traffic.route_cycles)
    delays[row].link_cycles = max(delays[row].link_cycles, traffic.link_cycles)
    delays[row].operand_bytes += traffic.operand_bytes
    delays[row].local_bytes += traffic.local_bytes


@helper
def _leaf_cycles(
    chip: ChipArrays, overlap: bool, loads: Floats, in_runs: Floats, computing: float, delays: Records, repeats: Repeats
) -> tuple[float, float]:
    """The time for all runs, and the part of it that is the latency of routes. docs/cost.md has these formulas."""
    route_in, route_out = delays[FETCHES].route_cycles, delays[OUTPUTS].route_cycles
    routes_in, routes_out = route_in * repeats.fetches, route_out * repeats.stores
    if not overlap:
        fetching = max(transfer_cycles(chip, loads[FETCHES]), delays[FETCHES].link_cycles)
        routes = routes_in + routes_out
        return computing + (fetching + transfer_cycles(chip, loads[OUTPUTS])) + routes, routes
    working = max(computing, transfer_cycles(chip, in_runs), delays[FETCHES].link_cycles)
    if repeats.tiles_per_run > 1:
        # The later tiles wait for all that the first one needs, such as an operand that serves them all.
        later_tiles = computing * (1 - 1 / repeats.tiles_per_run)
        working = max(working, transfer_cycles(chip, loads[FIRST_FETCHES]) + later_tiles)
    # Double buffering keeps two tiles in flight, so the time is at least (computing + tiles × route latency) / 2.
    least = (max(routes_in, routes_out) + computing) / 2
    routes = max((route_in + route_out) * repeats.serial_steps, least - working)
    return working + routes, routes


@kernel
def summarise_leaf(
    chip: ChipArrays, core: CoreParameters, loads: Floats, delays: Records, repeats: Repeats, usage: Floats
) -> tuple[Figures, SparseRows]:
    """`loads` is [load row, resource], and `usage` is [kind of lifetime, capacity]."""
    in_runs = np.empty(loads.shape[1])
    energy = link_energy = byte_hops = dram_bytes = preload_bytes = 0.0
    for resource in range(len(in_runs)):
        in_runs[resource] = loads[FETCHES, resource] + loads[OUTPUTS, resource]
        load = in_runs[resource] + loads[PRELOADS, resource]
        if load:
            energy += load * chip.picojoules_per_unit[resource]
            if resource >= chip.first_memory:
                dram_bytes += in_runs[resource]
                preload_bytes += loads[PRELOADS, resource]
            elif resource >= chip.first_link:
                link_energy += load * chip.picojoules_per_unit[resource]
                byte_hops += load * chip.hops_per_unit[resource]
    busy = np.empty(chip.cores)
    computing = macs = 0.0
    for number in range(chip.cores):
        own = in_runs[number * CORE_RESOURCES : (number + 1) * CORE_RESOURCES]
        busy[number] = core_cycles(core, own)
        computing = max(computing, busy[number])
        macs += own[MACS]
    cycles, route_cycles = _leaf_cycles(chip, core.overlap, loads, in_runs, computing, delays, repeats)
    figures = Figures(
        cycles=cycles,
        route_cycles=route_cycles,
        reuse_cycles=cycles * (1 - 1 / repeats.weight_passes),
        preload_route_cycles=delays[PRELOADS].route_cycles,
        energy_pj=energy,
        link_energy_pj=link_energy,
        macs=macs,
        dram_bytes=dram_bytes,
        preload_bytes=preload_bytes,
        byte_hops=byte_hops,
        operand_bytes=delays[FETCHES].operand_bytes + delays[PRELOADS].operand_bytes,
        local_bytes=delays[FETCHES].local_bytes + delays[PRELOADS].local_bytes,
    )
    entries = np.empty(2 * (len(in_runs) - chip.first_link) + chip.cores + usage.size, ENTRY)
    starts = np.zeros((1, FIRST_LIFETIME_ROW + len(usage) + 1), np.int64)
    ends = starts[0, 1:]
    ends[RUN_ROW] = append_nonzero(in_runs, chip.first_link, entries, 0)
    ends[PRELOAD_ROW] = append_nonzero(loads[PRELOADS], chip.first_link, entries, ends[RUN_ROW])
    ends[BUSY_ROW] = append_nonzero(busy, 0, entries, ends[PRELOAD_ROW])
    for row in range(FIRST_LIFETIME_ROW, len(ends)):
        ends[row] = append_nonzero(usage[row - FIRST_LIFETIME_ROW], 0, entries, ends[row - 1])
    return figures, SparseRows(entries[: ends[-1]].copy(), starts)
