"""Folds the leaves' rows over the tree, into time and memory.

An outline lists the nodes below the root in pre-order, a row each.
"""

import numpy as np

from simulator.cost.kernels.arrays import CYCLES_PER_BYTE, Fabric
from simulator.cost.kernels.routing import busiest_link_cycles
from simulator.cost.kernels.rows import (
    BUSY,
    CYCLES,
    DRAM_BYTES,
    FIGURES,
    KEPT,
    PINNED,
    PRELOAD_BYTES,
    PRELOAD_ROUTE_CYCLES,
    RESIDENT,
    REUSING_CYCLES,
    SCRATCH,
    core_column,
)
from simulator.jit import Floats, Ints, helper, kernel

# An outline's columns. REPEATS is a group's steps times its bands; STEPS counts the steps over the batch of the
# node and all its ancestors; LAG is a child's in its pipeline.
KIND, TASK, DEPTH, SIZE, REPEATS, STEPS, LAG = range(7)
LEAF, SEQUENCE, PIPELINE = range(3)
# For each node.
PARENT, FIRST_PHASE, LAST_PHASE, RUNS = range(4)
# For each task: its node, and its kept output's first phase, last phase and size in runs.
NODE, BORN, DIES, SLOTS = range(4)


@kernel
def index_outline(outline: Ints) -> Ints:
    """Each node's parent (-1 for a segment), its first and last phase, and how many times it runs."""
    count = outline.shape[0]
    nodes, phase = np.empty((count, 4), np.int64), 0
    for node in range(count):
        parent = node - 1
        while parent >= 0 and outline[parent, DEPTH] >= outline[node, DEPTH]:
            parent = nodes[parent, PARENT]
        nodes[node, PARENT], nodes[node, FIRST_PHASE] = parent, phase
        nodes[node, RUNS] = 1 if parent < 0 else nodes[parent, RUNS] * outline[parent, REPEATS]
        phase += outline[node, KIND] == LEAF
    for node in range(count):
        after = node + outline[node, SIZE]
        nodes[node, LAST_PHASE] = (nodes[after, FIRST_PHASE] if after < count else phase) - 1
    return nodes


@helper
def _pipeline_beats(fabric: Fabric, ledger: Floats, outline: Ints, times: Floats, pipeline: int, load: Floats) -> float:
    """The time that a pipeline's busiest core, link or DRAM takes. A child takes all its cores for all its time."""
    links, cores, busy, dram = fabric.links.shape[0], fabric.last_link.shape[0], core_column(fabric, BUSY), 0.0
    for place in range(load.shape[0]):
        load[place] = 0.0
    child, taken, taker = pipeline + 1, links, links + cores
    while child < pipeline + outline[pipeline, SIZE]:
        for node in range(child, child + outline[child, SIZE]):
            if outline[node, KIND] == LEAF:
                row = ledger[outline[node, TASK]]
                dram += row[DRAM_BYTES]
                for link in range(links):
                    load[link] += row[FIGURES + link]
                for core in range(cores):
                    if row[busy + core] > 0 and load[taker + core] != child:
                        load[taken + core] += times[child, 0]
                        load[taker + core] = child
        child += outline[child, SIZE]
    cycles = max(dram * fabric.dram_cycles_per_byte, busiest_link_cycles(fabric, load, 0))
    for core in range(cores):
        cycles = max(cycles, load[taken + core])
    return float(cycles)


@helper
def _cross_lags(outline: Ints, times: Floats, pipeline: int, lags: int, reached: Floats) -> float:
    """The sum, over a pipeline's lags, of the slowest child's time. Notes for each child the sum before its lag."""
    for lag in range(lags + 1):
        reached[lag] = 0.0
    child = pipeline + 1
    while child < pipeline + outline[pipeline, SIZE]:
        reached[outline[child, LAG] + 1] = max(reached[outline[child, LAG] + 1], times[child, 0])
        child += outline[child, SIZE]
    for lag in range(lags):
        reached[lag + 1] += reached[lag]
    child = pipeline + 1
    while child < pipeline + outline[pipeline, SIZE]:
        times[child, 1] = reached[outline[child, LAG]]
        child += outline[child, SIZE]
    return float(reached[lags])


@helper
def _with_preloads(
    fabric: Fabric, ledger: Floats, outline: Ints, nodes: Ints, times: Floats, segment: int, load: Floats
) -> float:
    """A segment's time once its held and cold pinned weights are fetched, in running order, from its start."""
    links, per_byte = fabric.links.shape[0], fabric.dram_cycles_per_byte
    for link in range(links):
        load[link] = 0.0
    preloaded = first_runs = all_runs = route = stall = 0.0
    for node in range(segment, segment + outline[segment, SIZE]):
        if outline[node, KIND] != LEAF:
            continue
        row = ledger[outline[node, TASK]]
        all_runs += row[DRAM_BYTES]
        first_runs += row[DRAM_BYTES] / nodes[node, RUNS]
        if row[PRELOAD_BYTES]:
            preloaded += row[PRELOAD_BYTES]
            route = max(route, row[PRELOAD_ROUTE_CYCLES])
            for link in range(links):
                load[link] += row[FIGURES + links + link]
            # A leaf cannot have used all its weights before they are there, and all that follows waits with it.
            arrival = max((preloaded + first_runs) * per_byte, busiest_link_cycles(fabric, load, 0)) + route
            stall = max(stall, arrival - times[node, 1] - (times[node, 0] - row[REUSING_CYCLES]) / nodes[node, RUNS])
    if not preloaded:
        return float(times[segment, 0])
    if not fabric.overlap:
        return float(times[segment, 0] + max(preloaded * per_byte, busiest_link_cycles(fabric, load, 0)) + route)
    for node in range(segment, segment + outline[segment, SIZE]):
        if outline[node, KIND] == LEAF:
            row = ledger[outline[node, TASK]]
            for link in range(links):
                load[link] += row[FIGURES + link]
    cycles = max(times[segment, 0] + stall, (preloaded + all_runs) * per_byte)
    for link in range(links):
        cycles = max(cycles, load[link] * fabric.rates[CYCLES_PER_BYTE, link])
    return float(cycles)


@kernel
def fold_time(fabric: Fabric, ledger: Floats, outline: Ints, nodes: Ints) -> tuple[float, Floats]:
    """The latency, and for each node its time over all runs, its first start within its segment, and its beat."""
    count = outline.shape[0]
    times, load = np.zeros((count, 3)), np.empty(fabric.links.shape[0] + 2 * fabric.last_link.shape[0])
    reached = np.empty(count + 1)
    for node in range(count - 1, -1, -1):
        if outline[node, KIND] == LEAF:
            times[node, 0] = ledger[outline[node, TASK], CYCLES]
            continue
        child, total, slowest, lags = node + 1, 0.0, 0.0, 1
        while child < node + outline[node, SIZE]:
            total, slowest = total + times[child, 0], max(slowest, times[child, 0])
            lags = max(lags, outline[child, LAG] + 1)
            child += outline[child, SIZE]
        if outline[node, KIND] == PIPELINE:
            # One step crosses every lag, and each further step adds a beat.
            beats = max(slowest, _pipeline_beats(fabric, ledger, outline, times, node, load)) / outline[node, REPEATS]
            crossing = _cross_lags(outline, times, node, lags, reached) / outline[node, REPEATS]
            total, times[node, 2] = (
                beats * (outline[node, REPEATS] - 1) + max(crossing, beats),
                beats / nodes[node, RUNS],
            )
        times[node, 0] = total
    for node in range(count):
        child, start = node + 1, times[node, 1]
        while child < node + outline[node, SIZE]:
            times[child, 1] = start + times[child, 1] / nodes[child, RUNS]
            start += times[child, 0] / nodes[child, RUNS] * (outline[node, KIND] == SEQUENCE)
            child += outline[child, SIZE]
    segment, latency = 0, 0.0
    while segment < count:
        times[segment, 0] = _with_preloads(fabric, ledger, outline, nodes, times, segment, load)
        latency += times[segment, 0]
        segment += outline[segment, SIZE]
    return latency, times


@helper
def _below(outline: Ints, nodes: Ints, node: int, ancestor: int) -> tuple[int, int]:
    """The child of `ancestor` that holds `node`, and the highest node up to it whose phases come round again."""
    repeating = node
    while nodes[node, PARENT] != ancestor:
        node = nodes[node, PARENT]
        if outline[node, REPEATS] > 1 or outline[node, KIND] == PIPELINE:
            repeating = node
    return node, repeating


@helper
def _live_span(outline: Ints, nodes: Ints, tasks: Ints, task: int, edges: Ints, first: int, stop: int) -> None:
    """Sets when a task's kept output lives, and how many runs of it, from the edges in [first, stop)."""
    node = last = tasks[task, NODE]
    for edge in range(first, stop):
        if edges[edge, 1]:
            last = max(last, tasks[edges[edge, 0], NODE])
    tasks[task, BORN] = tasks[task, DIES] = nodes[node, FIRST_PHASE]
    tasks[task, SLOTS] = 1
    if last == node:
        return
    group = nodes[node, PARENT]
    while group >= 0 and last >= group + outline[group, SIZE]:
        group = nodes[group, PARENT]
    child, repeating = _below(outline, nodes, node, group)
    tasks[task, SLOTS] = outline[node, STEPS] // (outline[group, STEPS] if group >= 0 else 1)
    if group < 0 or outline[group, KIND] == SEQUENCE:
        tasks[task, BORN] = nodes[repeating, FIRST_PHASE]
        tasks[task, DIES] = nodes[_below(outline, nodes, last, group)[1], LAST_PHASE]
        return
    ahead = 0
    for edge in range(first, stop):
        if edges[edge, 1]:
            reader = _below(outline, nodes, tasks[edges[edge, 0], NODE], group)[0]
            ahead = max(ahead, outline[reader, LAG] - outline[child, LAG])
    tasks[task, BORN], tasks[task, DIES] = nodes[group, FIRST_PHASE], nodes[group, LAST_PHASE]
    tasks[task, SLOTS] *= min(ahead + 1, outline[group, REPEATS])


@kernel
def fold_memory(
    fabric: Fabric, ledger: Floats, outline: Ints, nodes: Ints, edges: Ints, edge_starts: Ints, state: Floats
) -> tuple[Floats, Floats, Floats, Ints]:
    """Each core's peak; by task, the fullest core's bytes and the most that its scratch sits beside; and lifetimes.

    `edges` has (reader, is kept) for each edge, producer by producer. `state` is live on each core throughout.
    """
    count, cores = ledger.shape[0], fabric.last_link.shape[0]
    kept, resident, scratch = core_column(fabric, KEPT), core_column(fabric, RESIDENT), core_column(fabric, SCRATCH)
    tasks, change = np.empty((count, 4), np.int64), np.zeros((count + 1, cores))
    for node in range(outline.shape[0]):
        if outline[node, KIND] == LEAF:
            tasks[outline[node, TASK], NODE] = node
    for task in range(count):
        _live_span(outline, nodes, tasks, task, edges, edge_starts[task], edge_starts[task + 1])
        row, segment = ledger[task], _below(outline, nodes, tasks[task, NODE], -1)[0]
        born, freed, slots = change[tasks[task, BORN]], change[tasks[task, DIES] + 1], float(tasks[task, SLOTS])
        loaded = change[0 if row[PINNED] else nodes[segment, FIRST_PHASE]]
        dropped = change[count if row[PINNED] else nodes[segment, LAST_PHASE] + 1]
        for core in range(cores):
            born[core] += row[kept + core] * slots
            freed[core] -= row[kept + core] * slots
            loaded[core] += row[resident + core]
            dropped[core] -= row[resident + core]
    live, peaks, fullest, beside = state.copy(), np.zeros(cores), np.zeros(count), np.zeros(count)
    for node in range(outline.shape[0]):
        if outline[node, KIND] == LEAF:
            task, phase, most, others = outline[node, TASK], nodes[node, FIRST_PHASE], 0.0, 0.0
            for core in range(cores):
                live[core] += change[phase, core]
                used = live[core] + ledger[task, scratch + core]
                peaks[core], most = max(peaks[core], used), max(most, used)
                others = max(others, live[core] * (ledger[task, scratch + core] > 0))
            fullest[task], beside[task] = most, others
    return peaks, fullest, beside, tasks


@kernel
def fold_totals(fabric: Fabric, ledger: Floats, peaks: Floats, capacity: int) -> Floats:
    """The sums of the rows' figures, then: total and greatest busy time, total and greatest peak, overflow, cores."""
    totals, busy, column = np.zeros(FIGURES + 6), np.zeros(peaks.shape[0]), core_column(fabric, BUSY)
    for task in range(ledger.shape[0]):
        for figure in range(FIGURES):
            totals[figure] += ledger[task, figure]
        for core in range(busy.shape[0]):
            busy[core] += ledger[task, column + core]
    for core in range(busy.shape[0]):
        totals[FIGURES] += busy[core]
        totals[FIGURES + 1] = max(totals[FIGURES + 1], busy[core])
        totals[FIGURES + 2] += peaks[core]
        totals[FIGURES + 3] = max(totals[FIGURES + 3], peaks[core])
        totals[FIGURES + 4] += max(peaks[core] - capacity, 0.0)
        totals[FIGURES + 5] += busy[core] > 0 or peaks[core] > 0
    return totals
