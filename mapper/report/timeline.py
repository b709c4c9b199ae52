"""When and where each task runs, for the space-time chart.

A task's runs are not listed: it has a first start, a duration, and a count and a period for each group that repeats it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from simulator.cost import Evaluation
from simulator.schedule.nodes import Leaf, Node, Order

_MOST_ROWS = 128
_SHADES = 9


def timeline(evaluation: Evaluation) -> dict[str, Any]:
    """Tasks are in running order. A task's `shades` has a digit for each row: 0 if absent, 9 if always computing."""
    chip, mapping = evaluation.resources.chip, evaluation.mapping
    # In the order of the logical cores, a task's cores mostly lie side by side.
    cores = sorted(mapping.root.used_cores) if mapping.binding is None else [*mapping.binding, *chip.live_cores]
    cores = list(dict.fromkeys(cores))
    per_row = max(-(-len(cores) // _MOST_ROWS), 1)
    runs, waits, end = list[dict[str, Any]](), [], 0.0
    for segment in mapping.root.children:
        timing = evaluation.timing(segment.name)
        if timing.preload_wait >= 1:  # the wait for weights is drawn at the segment's start
            waits.append((end, end + timing.preload_wait))
        runs += _runs(evaluation, segment, end + timing.preload_wait, [])
        end += timing.cycles
    for run, task in zip(runs, mapping.root.tasks, strict=True):
        cost = evaluation.costs[task]
        busy = np.maximum.reduceat(cost.busy_cycles()[cores], range(0, len(cores), per_row))
        digits = np.ceil(np.minimum(busy / max(cost.figures.cycles, 1e-9), 1) * _SHADES).astype(np.uint8) + ord("0")
        run["shades"] = digits.tobytes().decode()
    return {"cores": cores, "perRow": per_row, "runs": runs, "waits": waits}


def _runs(
    evaluation: Evaluation, node: Node, origin: float, repeats: list[tuple[int, float]]
) -> Iterator[dict[str, Any]]:
    """Those of the tasks below a node, in a segment that starts to compute at `origin`."""
    timing = evaluation.timing(node.name)
    once = (timing.cycles - timing.preload_wait) / timing.runs
    if isinstance(node, Leaf):
        yield {"start": round(origin + timing.start, 3), "cycles": round(once, 3), "repeats": repeats}
        return
    if (count := node.steps * node.bands) > 1:
        repeats = [*repeats, (count, timing.beat if node.order is Order.PIPELINE else once / count)]
    for child in node.children:
        yield from _runs(evaluation, child, origin, repeats)
