"""Sums a leaf's work and flows into its row of the ledger."""

from typing import NamedTuple

import numpy as np

from simulator.cost.kernels import arrays
from simulator.cost.kernels.arrays import FLOW_FIGURES, Fabric
from simulator.cost.kernels.routing import busiest_link_cycles
from simulator.jit import Floats, helper, kernel

# A row has these figures, for the whole batch...
(
    CYCLES,
    ARRAY_CYCLES,
    VECTOR_CYCLES,
    LINK_CYCLES,
    ROUTE_CYCLES,
    PRELOAD_ROUTE_CYCLES,
    DRAM_BYTES,  # in its runs
    PRELOAD_BYTES,  # of held and pinned weights, from DRAM
    MACS,
    OPS,
    SRAM_READ,
    SRAM_WRITTEN,
    BYTE_HOPS,
    LINK_ENERGY,
    LOCAL_BYTES,
    OPERAND_BYTES,
    PINNED,
    NEURON_ENERGY,  # of updates and of firing
    REUSING_CYCLES,  # of its time, what comes after it has needed all its resident weights once
) = range(19)
FIGURES = 19
# ...then each link's bytes in its runs, then each link's bytes of preloaded weights, then these for each core.
BUSY, SCRATCH, KEPT, RESIDENT = range(4)
CORE_ROWS = 4


class Counts(NamedTuple):
    tiles: int  # in one run; the others are over all runs
    rounds: int  # runs, and the steps of a recurrence in each, which cannot overlap
    loads: int  # of the operand that is fetched most often
    stores: int


@helper
def core_column(fabric: Fabric, row: int) -> int:
    return int(FIGURES + 2 * fabric.links.shape[0] + row * fabric.last_link.shape[0])


@helper
def _transfer_cycles(fabric: Fabric, flow: Floats, peak: float) -> float:
    dram = flow[arrays.DRAM_BYTES] * fabric.dram_cycles_per_byte
    return float(max(busiest_link_cycles(fabric, flow, FLOW_FIGURES), peak, dram))


@kernel
def leaf_row(
    fabric: Fabric,
    work: Floats,
    loads: Floats,
    stores: Floats,
    preloads: Floats,
    firsts: Floats,
    counts: Counts,
    keeps: bool,
    pinned: bool,
) -> Floats:
    """`loads`, `stores` and `preloads` are sums of flows, and `firsts` is the part of `loads` for first tiles."""
    links, nodes = fabric.links.shape[0], fabric.last_link.shape[0]
    row = np.zeros(core_column(fabric, CORE_ROWS))
    for link in range(links):
        in_runs, preloaded = loads[FLOW_FIGURES + link] + stores[FLOW_FIGURES + link], preloads[FLOW_FIGURES + link]
        row[FIGURES + link], row[FIGURES + links + link] = in_runs, preloaded
        row[BYTE_HOPS] += (in_runs + preloaded) * fabric.rates[arrays.HOPS, link]
        row[LINK_ENERGY] += (in_runs + preloaded) * fabric.rates[arrays.ENERGY, link]
    busiest = 0.0
    for core in range(nodes):
        array, vector, buffer = work[arrays.ARRAY, core], work[arrays.VECTOR, core], FLOW_FIGURES + links + core
        busy = max(array, vector) if fabric.overlap else array + vector
        busiest = max(busiest, busy)
        row[ARRAY_CYCLES], row[VECTOR_CYCLES] = max(row[ARRAY_CYCLES], array), max(row[VECTOR_CYCLES], vector)
        row[MACS] += work[arrays.MACS, core]
        row[OPS] += work[arrays.OPS, core]
        row[SRAM_READ] += work[arrays.READS, core]
        row[SRAM_WRITTEN] += work[arrays.WRITES, core]
        output = 0.0 if keeps else work[arrays.OUTPUT_TILE, core]
        row[core_column(fabric, BUSY) + core] = busy
        row[core_column(fabric, SCRATCH) + core] = loads[buffer] + work[arrays.PARTIAL_SUMS, core] + output
        row[core_column(fabric, KEPT) + core] = work[arrays.OUTPUT_RUN, core] * keeps
        row[core_column(fabric, RESIDENT) + core] = preloads[buffer]
    row[SRAM_READ] += loads[arrays.SRAM_READ] + stores[arrays.SRAM_READ]
    row[SRAM_WRITTEN] += loads[arrays.SRAM_WRITTEN] + stores[arrays.SRAM_WRITTEN] + preloads[arrays.SRAM_WRITTEN]
    row[LOCAL_BYTES] = loads[arrays.LOCAL_BYTES] + preloads[arrays.LOCAL_BYTES]
    row[OPERAND_BYTES] = loads[arrays.OPERAND_BYTES] + preloads[arrays.OPERAND_BYTES]
    row[DRAM_BYTES] = loads[arrays.DRAM_BYTES] + stores[arrays.DRAM_BYTES]
    row[PRELOAD_BYTES], row[PRELOAD_ROUTE_CYCLES] = preloads[arrays.DRAM_BYTES], preloads[arrays.ROUTE_CYCLES]
    row[PINNED] = pinned
    row[LINK_CYCLES] = max(busiest_link_cycles(fabric, row, FIGURES), loads[arrays.PEAK_CYCLES])
    inwards, outwards = loads[arrays.ROUTE_CYCLES], stores[arrays.ROUTE_CYCLES]
    if fabric.overlap:
        moving = max(row[LINK_CYCLES], row[DRAM_BYTES] * fabric.dram_cycles_per_byte)
        # The later tiles wait for all that the first one needs, such as an operand that serves them all.
        staggered = (
            _transfer_cycles(fabric, firsts, 0.0) + busiest * (1 - 1 / counts.tiles) if counts.tiles > 1 else 0.0
        )
        working = max(busiest, moving, staggered)
        # With two slots, only two tiles are on their way at a time.
        waiting = (max(inwards * counts.loads, outwards * counts.stores) + busiest) / 2
        row[ROUTE_CYCLES] = max((inwards + outwards) * counts.rounds, waiting - working)
        row[CYCLES] = working + row[ROUTE_CYCLES]
    else:
        row[ROUTE_CYCLES] = inwards * counts.loads + outwards * counts.stores
        moving = _transfer_cycles(fabric, loads, loads[arrays.PEAK_CYCLES]) + _transfer_cycles(fabric, stores, 0.0)
        row[CYCLES] = busiest + moving + row[ROUTE_CYCLES]
    return row


@kernel
def add_flow(total: Floats, flow: Floats) -> None:
    """Adds a flow that proceeds together with those in `total`."""
    route = max(total[arrays.ROUTE_CYCLES], flow[arrays.ROUTE_CYCLES])
    peak = max(total[arrays.PEAK_CYCLES], flow[arrays.PEAK_CYCLES])
    for place in range(total.shape[0]):
        total[place] += flow[place]
    total[arrays.ROUTE_CYCLES], total[arrays.PEAK_CYCLES] = route, peak
