"""When and where each task runs, for the space-time chart.

A task's runs are not listed: it has a first start, a duration, and a count and a period for each group that repeats it.
"""

from typing import Any

import numpy as np

from simulator.cost.kernels.fold import KIND, LEAF, PARENT, PIPELINE, REPEATS, RUNS, SIZE, TASK
from simulator.cost.kernels.rows import BUSY, CYCLES
from simulator.cost.ledger import Folded, Ledger
from simulator.cost.model import CostModel
from simulator.schedule.nodes import Mapping

_MOST_ROWS = 128
_SHADES = 9
_TOTAL, _START, _BEAT = range(3)  # columns of `Folded.times`


def timeline(model: CostModel, mapping: Mapping) -> dict[str, Any]:
    """Tasks are in running order. A task's `shades` has a digit for each row: 0 if absent, 9 if always computing."""
    chip = model.problem.chip
    # In the order of the logical cores, a task's cores mostly lie side by side.
    cores = sorted(mapping.root.used_cores) if mapping.binding is None else [*mapping.binding, *chip.live_cores]
    cores = list(dict.fromkeys(cores))
    per_row = max(-(-len(cores) // _MOST_ROWS), 1)
    with model.at(mapping) as (ledger, folded):
        runs, waits = _runs(ledger, folded)
        for run, task in zip(runs, mapping.root.tasks, strict=True):
            number = ledger.numbers[task]
            busy = ledger.core_figures(ledger.rows[number : number + 1])[0, BUSY, cores]
            shares = np.maximum.reduceat(busy, range(0, len(cores), per_row)) / max(ledger.rows[number, CYCLES], 1e-9)
            digits = np.ceil(np.minimum(shares, 1) * _SHADES).astype(np.uint8) + ord("0")
            run["shades"] = digits.tobytes().decode()
    return {"cores": cores, "perRow": per_row, "runs": runs, "waits": waits}


def _runs(ledger: Ledger, folded: Folded) -> tuple[list[dict[str, Any]], list[tuple[float, float]]]:
    """The tasks' runs, and the time that each segment waits for weights, which is put at its start."""
    outline, nodes, times = folded.outline.tolist(), folded.nodes.tolist(), folded.times.tolist()
    runs, waits, origin, end = [], [], 0.0, 0.0
    repeats: dict[int, list[tuple[int, float]]] = {-1: []}
    for node, (total, start, beat) in enumerate(times):
        parent, count, once = nodes[node][PARENT], outline[node][REPEATS], total / nodes[node][RUNS]
        if parent < 0:
            once = _without_waiting(ledger, folded, node)
            origin, end = end + total - once, end + total
            if total - once >= 1:
                waits.append((end - total, origin))
        if outline[node][KIND] == LEAF:
            runs.append({"start": round(origin + start, 3), "cycles": round(once, 3), "repeats": repeats[parent]})
        else:
            period = beat if outline[node][KIND] == PIPELINE else once / count
            repeats[node] = repeats[parent] + [(count, period)] * (count > 1)
    return runs, waits


def _without_waiting(ledger: Ledger, folded: Folded, segment: int) -> float:
    """When the last run in a segment ends, as the fold's time for it includes the wait for weights."""
    outline, nodes, times = folded.outline, folded.nodes, folded.times
    if outline[segment, KIND] == LEAF:
        return float(ledger.rows[outline[segment, TASK], CYCLES])
    inside = np.arange(segment, segment + outline[segment, SIZE])
    children = inside[nodes[inside, PARENT] == segment]
    first_step = float((times[children, _START] + times[children, _TOTAL] / nodes[children, RUNS]).max())
    period = float(times[segment, _BEAT]) if outline[segment, KIND] == PIPELINE else first_step
    return max(first_step, period) + (int(outline[segment, REPEATS]) - 1) * period
