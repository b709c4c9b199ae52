"""One run of a flow, in one process."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import inf, isclose
from pathlib import Path
from threading import Event
from typing import NamedTuple

from mapper.passes.flows import FLOWS, Flow, run_module, run_rounds
from mapper.passes.parts import inherit_part
from mapper.run.resuming import Checkpointer, Progress
from mapper.search.budget import Budget
from mapper.search.pareto import Front
from mapper.search.space import Searcher
from mapper.search.state import Improvement, Search
from simulator import Context
from simulator.context import cost_model, with_mapping
from simulator.objectives import Limit, Objective
from simulator.schedule.nodes import Mapping
from simulator.schedule.rules import initial_mapping

_IDLING_LIMIT = 2  # times the rule flow's latency


class Watcher:
    """Follows a search. This base class ignores everything."""

    def notice(self, message: str) -> None:
        """Something that the user should know now."""

    def advance(self, search: Search) -> None:
        """Called after each evaluation."""


@dataclass(frozen=True)
class Job:
    context: Context
    started: bool  # whether the context's mapping came from the user or an earlier search, and so is a candidate
    objective: Objective
    flow: Flow
    searcher: Searcher | None
    seconds: float | None
    evals: int | None
    seed: int
    pareto: Sequence[str] = ()
    out: Path | None = None
    progress: Progress | None = None
    fallback: Mapping | None = None  # a mapping that meets the default limit on latency


class Outcome(NamedTuple):
    """It holds mappings, which are cheaper than contexts to send between processes."""

    cost: float
    mapping: Mapping
    front: list[Mapping]
    evaluations: int
    seconds: float
    history: list[Improvement]


def run_job(job: Job, watcher: Watcher, stop: Event) -> Outcome:
    budget = Budget(job.seconds, job.evals, stop)
    front = Front(job.pareto)
    search = Search(job.context, job.objective, budget, job.seed, job.searcher)
    search.watchers.append(lambda _: watcher.advance(search))
    if job.pareto:
        search.watchers.append(front.offer)
    if job.out:
        search.watchers.append(Checkpointer(job.out, search, front))
    with _rare_garbage_collection():
        if job.progress:
            _resume(search, front, job.progress)
        else:
            _run_first_module(search, job)
        unreachable = search.objective.ruled_out(search.current.metrics)
        for message in unreachable:
            watcher.notice(message)
        weightings = list(front.weightings()) if job.pareto and job.flow.rounds and not unreachable else []
        with budget.stage(0 if unreachable else 1 / (1 + len(weightings))):
            run_rounds(search, job.flow)
        for done, weights in enumerate(weightings):
            if budget.progress < 1:
                with budget.stage(1 / (len(weightings) - done)):
                    _extend_front(search, job, replace(job.objective, weights=weights))
        best = search.best_legal()
        points = [point.context.mapping for point in front.points()]
    return Outcome(best.cost, best.context.mapping, points, int(budget.evaluations), budget.elapsed, search.history)


def with_default_limit(job: Job, watcher: Watcher) -> Job:
    """Limits the latency if the objective rewards idling. Workers and resumed runs all get the same limit."""
    if not job.objective.rewards_idling:
        return job
    fresh = with_mapping(job.context, initial_mapping(cost_model(job.context).problem))
    context = job.context if job.context.mapping.locks else fresh
    rule = Search(context, Objective.parse("edp", (), fresh.chip), Budget(None, None), job.seed)
    _run_first_module(rule, replace(job, context=context, started=False, flow=FLOWS["rule"]))
    limit = Limit("latency", True, _IDLING_LIMIT * rule.current.metrics.latency_cycles)
    cause = "This objective alone favours an idle chip"
    watcher.notice(f"{cause}, so {limit}, twice the rule flow's; --limit overrides it")
    objective = replace(job.objective, limits=(*job.objective.limits, limit))
    return replace(job, objective=objective, fallback=rule.context.mapping)


def _run_first_module(search: Search, job: Job) -> None:
    if job.started:
        _start_at(search, job.context)
    if job.context.graph.tasks:
        run_module(search, job.flow.first, 1)
    if search.current.cost == inf:  # the module changed nothing, so nothing is evaluated or repaired yet
        _start_at(search, job.context)
    if job.fallback is not None and job.objective.limits[-1].excess(search.current.metrics.latency_cycles) > 0:
        search.evaluate(with_mapping(job.context, job.fallback))
    search.restore_best()


def _start_at(search: Search, context: Context) -> None:
    search.current = search.evaluate(context)
    search.repair()


def _resume(search: Search, front: Front, progress: Progress) -> None:
    """Restores an earlier run's state. Evaluating its mappings again is not charged to the budget."""
    search.budget.carry_over(progress.seconds, progress.evaluations - 1)
    _start_at(search, search.context)
    # Under another objective or other limits, the earlier costs say nothing.
    if progress.history and isclose(progress.history[-1].cost, search.current.cost):
        search.history = list(progress.history)
    for mapping in progress.front:
        front.offer_saved(with_mapping(search.context, mapping), search.objective)
    search.restore_best()


def _extend_front(search: Search, job: Job, objective: Objective) -> None:
    """Searches from the best mapping under other weights, to reach another part of the Pareto front."""
    side = search.fork(objective, search.watchers)
    inherit_part(side, search)
    run_rounds(side, job.flow)
    search.module = "pareto"
    search.evaluate(side.best_legal().context)


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """Makes garbage collection rare. A search fills caches with objects that form no cycles, and are slow to scan."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
