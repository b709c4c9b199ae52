"""When and where each task runs, for the space-time chart.

A task's runs are not listed: it has a first start, a duration, and a count and a period for each group that repeats it.
"""

from typing import Any

import numpy as np

from simulator.cost.kernels.fold import KIND, LAG, LEAF, PARENT, PIPELINE, REPEATS, RUNS, TASK
from simulator.cost.kernels.rows import BUSY, CYCLES
from simulator.cost.ledger import Folded, Ledger
from simulator.cost.model import CostModel
from simulator.schedule.nodes import Mapping

_MOST_ROWS = 128
_SHADES = 9


def timeline(model: CostModel, mapping: Mapping) -> dict[str, Any]:
    """Tasks are in running order. A task's `shades` has a digit for each row: 0 if absent, 9 if always computing."""
    chip = model.problem.chip
    # In the order of the logical cores, a task's cores mostly lie side by side.
    cores = sorted(mapping.root.footprint) if mapping.binding is None else [*mapping.binding, *chip.live_cores]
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
    # The fold's time for a segment includes that wait, so each node's own time is added up again.
    own, lags = [0.0] * len(outline), [0] * len(outline)
    for node in reversed(range(len(outline))):
        if outline[node][KIND] == LEAF:
            own[node] = float(ledger.rows[outline[node][TASK], CYCLES])
        elif outline[node][KIND] == PIPELINE:
            own[node] = times[node][2] * nodes[node][RUNS] * (outline[node][REPEATS] + lags[node])
        if (parent := nodes[node][PARENT]) >= 0:
            own[parent] += own[node]
            lags[parent] = max(lags[parent], outline[node][LAG])
    runs, waits, origin, end = [], [], 0.0, 0.0
    repeats: dict[int, list[tuple[int, float]]] = {-1: []}
    for node, (total, start, beat) in enumerate(times):
        parent, count, once = nodes[node][PARENT], outline[node][REPEATS], own[node] / nodes[node][RUNS]
        if parent < 0:
            origin, end = end + total - once, end + total
            if total - once >= 1:
                waits.append((end - total, origin))
        if outline[node][KIND] == LEAF:
            runs.append({"start": round(origin + start, 3), "cycles": round(once, 3), "repeats": repeats[parent]})
        else:
            period = beat if outline[node][KIND] == PIPELINE else once / count
            repeats[node] = repeats[parent] + [(count, period)] * (count > 1)
    return runs, waits
