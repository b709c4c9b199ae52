"""The module that maps onto cores with crossbars, or with a limit on their neurons."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mapper.planning.analytical import PlanTarget
from mapper.planning.building import build_placed, unlocked_spans
from mapper.planning.configs import step_sizes
from mapper.planning.seating import Seater
from mapper.search.state import Search
from simulator.cost.claims import capacities
from simulator.jit import Floats

_FILLS = (0.98, 0.9, 0.75, 0.5, 0.0)
_STAGES = (8, 4, 16, 2)


def seat(search: Search, target: PlanTarget, samples: int = 1, *, stages: int = 1, first_only: bool = False) -> None:
    """Claims less and less of the chip, until a mapping fits or, without `first_only`, the budget ends."""
    runs = unlocked_spans(search.context)
    if not (tasks := [task for run in runs for task in run]):
        return
    seater = Seater(search.analytical, target, tasks, samples, _taken(search, target, tasks))
    for fill in _FILLS:
        seats, lacking = seater.seat(fill, stages)
        if lacking and (fill or stages > 1):
            continue
        search.improve(partial(build_placed, runs, seats, samples), target)
        if (first_only or search.budget.progress >= 1) and search.best and not search.current.metrics.overflow_bytes:
            return


def reseat(search: Search) -> None:
    """Seats again at the prices that the mapping at hand shows: in stages, with larger steps, and on fewer cores."""
    target, sizes = search.linearized_target(), step_sizes(search.context.batch)
    fewer = [(target._replace(cores=target.cores // share), 1) for share in (2, 4, 16) if target.cores >= share]
    for stages in _STAGES if search.context.batch > 1 else ():
        if search.budget.progress < 1:
            seat(search, target, stages=stages, first_only=True)
    for own, samples in [*((target, size) for size in dict.fromkeys((*sizes[:2], sizes[-1]))), *fewer]:
        if search.budget.progress < 1:
            seat(search, own, samples)


def _taken(search: Search, target: PlanTarget, free: Sequence[str]) -> Floats:
    """The share of each logical core that locked tasks claim."""
    mapping, problem = search.context.mapping, search.analytical.problem
    assert mapping.binding is not None
    with search.model.at(mapping) as (ledger, folded):
        own = (claims for task in free if (claims := ledger.costs[task].claims) is not None)
        others = folded.claims - sum(own, np.zeros_like(folded.claims))
    shares: Floats = np.max([others[row] / most for row, (most, _) in capacities(problem).items()], axis=0)
    return shares[list(mapping.binding[: target.cores])]
