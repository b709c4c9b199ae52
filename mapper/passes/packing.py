"""The module that maps onto chips without DRAM."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from mapper.planning.analytical import PlanTarget
from mapper.planning.building import build_placed, unlocked_spans
from mapper.planning.configs import step_sizes
from mapper.planning.packing import MEMORY_PENALTIES, Packer
from mapper.planning.segments import Segment
from mapper.search.state import Search
from simulator import Context
from simulator.cost.kernels.rows import KEPT, RESIDENT

_BEAM = 2


def pack(search: Search, target: PlanTarget, samples: int = 1, *, first_only: bool = False) -> None:
    """Tries dearer rents until the weights fit, and one more."""
    runs = unlocked_spans(search.context)
    tasks = [task for run in runs for task in run]
    if not tasks:
        return
    packer, fitted = Packer(search.analytical, target, tasks, samples, _taken(search, target, tasks)), 0
    for memory_penalty in MEMORY_PENALTIES:
        placed, lacking = packer.pack(*memory_penalty)
        if lacking and (samples > 1 or (memory_penalty < MEMORY_PENALTIES[-1] and lacking > 0.5 * target.capacity)):
            continue
        trial = search.attempt(partial(build_placed, runs, dict(zip(tasks, placed, strict=True)), samples), target)
        search.accept(trial, target)
        fitted += trial is not None and not trial.metrics.overflow_bytes
        if fitted >= 2 - first_only or (search.budget.progress >= 1 and not search.current.metrics.overflow_bytes):
            return


def pack_tightly(search: Search, target: PlanTarget, context: Context) -> None:
    """Packs a fork of the mapping at hand afresh and as tightly as can be, whatever that costs."""
    runs = unlocked_spans(context)
    tasks = [task for run in runs for task in run]
    placed, _ = Packer(search.analytical, target, tasks, 1, _taken(search, target, tasks)).pack(*MEMORY_PENALTIES[-2])
    build_placed(runs, dict(zip(tasks, placed, strict=True)), 1, context)


def repack(search: Search) -> None:
    """Packs again at the prices that the mapping at hand shows: with larger steps, on fewer cores, and in stages."""
    target, context = search.linearized_target(), search.context
    runs, sizes = unlocked_spans(context), step_sizes(context.batch)
    attempts: list[Callable[[], object]] = [partial(pack, search, target, samples) for samples in sizes[:3]]
    for stages in (1, 4, 2, 8, 16, 32, 64):
        for samples in sizes[:: max(len(sizes) // 2, 1)] if len(runs) == 1 else ():
            if stages <= min(len(runs[0]), target.cores) and (stages == 1 or context.batch >= 2 * samples):
                build = partial(search.builder(_BEAM, target).build, segment=Segment(runs[0], samples, stages=stages))
                attempts.append(partial(search.improve, build, target))
    fewer = (target._replace(cores=target.cores // share) for share in (2, 4, 16) if target.cores >= share)
    attempts += [partial(pack, search, smaller) for smaller in fewer]
    for attempt in attempts:
        if search.budget.progress < 1:
            attempt()


def _taken(search: Search, target: PlanTarget, free: Sequence[str]) -> np.ndarray:
    """The bytes of each logical core that locked tasks hold."""
    mapping = search.context.mapping
    assert mapping.binding is not None
    with search.model.at(mapping) as (ledger, _):
        others = [ledger.numbers[task] for task in set(mapping.root.tasks).difference(free)]
        figures = ledger.core_figures(ledger.rows[others])
    held: np.ndarray = figures[:, RESIDENT].sum(axis=0) + figures[:, KEPT].max(axis=0, initial=0)
    return held[list(mapping.binding[: target.cores])]
