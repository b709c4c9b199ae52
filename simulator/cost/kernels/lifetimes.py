"""When each task's buffers are live. The peaks, the address plan and the repair of memory all take that from here."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from simulator.cost.kernels.tree import PIPELINE, ROOT
from simulator.jit import Ints, Records, helper, kernel, record_type


class Lifetime(IntEnum):
    """How long something that a task allocates is live."""

    TASK = 0  # while the task runs
    KEPT = 1  # until the last reader that takes its output from the cores ends
    SPILLED = 2  # from its segment to that of the last reader that takes its output from DRAM
    SEGMENT = 3
    ALWAYS = 4
    SHARED = 5  # until the last reader that takes its output from the shared buffers ends


class LiveRange(NamedTuple):
    first_phase: int
    last_phase: int
    slots: int  # how many runs' outputs are live together


class Edge(NamedTuple):
    reader: int  # a task's place in the graph, or MODEL_OUTPUT
    lifetime: int  # of the copy that it reads: KEPT, SPILLED or SHARED


MODEL_OUTPUT = -1
LIFETIMES = len(Lifetime)
LIVE_RANGE = record_type(LiveRange)
EDGE = record_type(Edge)


@helper
def _below(tree: Records, row: int, ancestor: int) -> tuple[int, int]:
    """The child of `ancestor` that holds a node, and the highest node up to that child whose phases recur."""
    recurring = row
    while tree[row].parent != ancestor:
        row = tree[row].parent
        if tree[row].repeats > 1 or tree[row].kind == PIPELINE:
            recurring = row
    return row, recurring


@helper
def _output_range(tree: Records, leaf_rows: Ints, row: int, edges: Records, copy: int) -> tuple[int, int, int]:
    """The fields of the LiveRange of the KEPT or the SHARED `copy` of the output of the leaf in `row`."""
    last = row
    for edge in edges:
        if edge.lifetime == copy:
            last = max(last, leaf_rows[edge.reader])
    if last == row:
        return tree[row].first_phase, tree[row].first_phase, 1
    group = tree[row].parent  # the lowest that holds the task and all those readers
    while group != ROOT and last >= group + tree[group].size:
        group = tree[group].parent
    child, recurring = _below(tree, row, group)
    slots = tree[row].steps // (1 if group == ROOT else tree[group].steps)
    if group == ROOT or tree[group].kind != PIPELINE:
        return tree[recurring].first_phase, tree[_below(tree, last, group)[1]].last_phase, slots
    steps_ahead = 0
    for edge in edges:
        if edge.lifetime == copy:
            steps_ahead = max(steps_ahead, tree[_below(tree, leaf_rows[edge.reader], group)[0]].lag - tree[child].lag)
    return tree[group].first_phase, tree[group].last_phase, slots * min(steps_ahead + 1, tree[group].repeats)


@helper
def _set_range(ranges: Records, lifetime: Lifetime, first_phase: int, last_phase: int, slots: int) -> None:
    live = ranges[lifetime.value]
    live.first_phase, live.last_phase, live.slots = first_phase, last_phase, slots


@kernel
def live_ranges(tree: Records, leaf_rows: Ints, edges: Records, edge_starts: Ints) -> Records:
    """A LiveRange for each [task, lifetime]. The edges from a task are those between two of `edge_starts`."""
    ranges = np.empty((len(leaf_rows), LIFETIMES), LIVE_RANGE)
    end = len(leaf_rows) - 1
    for task, row in enumerate(leaf_rows):
        own_edges = edges[edge_starts[task] : edge_starts[task + 1]]
        segment = tree[tree[row].segment]
        last_spill_read = segment.last_phase
        for edge in own_edges:
            if edge.reader == MODEL_OUTPUT:
                last_spill_read = end
            elif edge.lifetime == Lifetime.SPILLED.value:
                last_spill_read = max(last_spill_read, tree[tree[leaf_rows[edge.reader]].segment].last_phase)
        _set_range(ranges[task], Lifetime.TASK, tree[row].first_phase, tree[row].first_phase, 1)
        for copy in (Lifetime.KEPT, Lifetime.SHARED):
            _set_range(ranges[task], copy, *_output_range(tree, leaf_rows, row, own_edges, copy.value))
        _set_range(ranges[task], Lifetime.SPILLED, segment.first_phase, last_spill_read, 1)
        _set_range(ranges[task], Lifetime.SEGMENT, segment.first_phase, segment.last_phase, 1)
        _set_range(ranges[task], Lifetime.ALWAYS, 0, end, 1)
    return ranges
