"""One run of a flow, in one process."""

from __future__ import annotations

import gc
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from mapper.budget import Budget
from mapper.checkpoints import Checkpointer, Progress
from mapper.flows import FLOWS, Flow, run_module, run_rounds
from mapper.objectives import Objective
from mapper.pareto import Front
from mapper.search import Search
from mapper.searchers import Searcher
from simulator import Context
from simulator.objectives import Limit
from simulator.schedule.nodes import Mapping

_IDLING_LIMIT = 2  # times the rule flow's latency


class Watcher:
    """Follows a search. This one says nothing."""

    def notice(self, message: str) -> None:
        """Something that the user should know now."""

    def advance(self, search: Search) -> None:
        """Called after each evaluation."""


@dataclass(frozen=True)
class Job:
    context: Context
    started: bool  # the context's mapping is a person's or an earlier search's, and so a candidate
    objective: Objective
    flow: Flow
    searcher: Searcher | None
    seconds: float | None
    evals: int | None
    seed: int
    pareto: Sequence[str] = ()
    out: Path | None = None
    progress: Progress | None = None


class Outcome(NamedTuple):
    """Mappings, not contexts, as it may cross between processes."""

    cost: float
    mapping: Mapping
    objective: Objective
    front: list[Mapping]
    evaluations: int
    seconds: float
    history: list[dict[str, Any]]


def run_job(job: Job, watcher: Watcher | None = None) -> Outcome:
    watcher, budget, front = watcher or Watcher(), Budget(job.seconds, job.evals), Front(job.pareto)

    def begin(context: Context, objective: Objective) -> Search:
        search = Search(context, objective, budget, job.seed, job.searcher)
        search.watchers += [lambda _: watcher.advance(search), *[front.offer] * bool(job.pareto)]
        return search

    with _stopping_on_interrupt(budget, watcher.notice), _collecting_seldom():
        search = begin(job.context, _with_default_limit(job, watcher))
        if job.progress:
            budget.carry_over(job.progress.seconds, job.progress.evaluations)
            search.history += job.progress.history
        if job.out:
            search.watchers.append(Checkpointer(job.out, search))
        _make_first(search, job)
        hopeless = search.objective.ruled_out(search.present.metrics)
        for message in hopeless:
            watcher.notice(message)
        weightings = list(front.weightings()) if job.pareto and not hopeless else []
        with budget.stage(0 if hopeless else 1 / (1 + len(weightings))):
            run_rounds(search, job.flow)
        for done, weights in enumerate(weightings):
            with budget.stage(1 / (len(weightings) - done)):
                side = begin(search.best().context, replace(search.objective, weights=weights))
                side.present = side.judge(side.context)
                run_rounds(side, job.flow)
                search.judge(side.best().context)
        best = search.best()
        points = [point.context.mapping for point in front.points()]
    spent = int(budget.evaluations), budget.elapsed
    return Outcome(best.cost, best.context.mapping, search.objective, points, *spent, search.history)


def _make_first(search: Search, job: Job) -> None:
    if job.started:
        search.present = search.judge(job.context)
        search.repair()
    if job.context.graph.tasks and not job.progress:
        run_module(search, job.flow.first, 1)
    if search.leader is None:
        search.judge(job.context)
    search.settle()


def _with_default_limit(job: Job, watcher: Watcher) -> Objective:
    if not job.objective.rewards_idling:
        return job.objective
    edp = Objective.parse("edp", (), job.context.chip)
    rule = Search(job.context, edp, Budget(None, None), job.seed)
    run_module(rule, FLOWS["rule"].first, 1)
    limit = Limit("latency", True, _IDLING_LIMIT * rule.best().metrics.latency_cycles)
    watcher.notice(
        f"This objective alone favours an idle chip, so {limit}, twice the rule flow's; --limit overrides it"
    )
    return replace(job.objective, limits=(*job.objective.limits, limit))


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A search fills caches with objects that form no cycles, and the collector would go through them all the time."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def _stopping_on_interrupt(budget: Budget, notice: Callable[[str], None]) -> Iterator[None]:
    """The first Ctrl-C ends the search with what it has, and the second acts as usual."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or usual is not signal.default_int_handler:
        yield
        return

    def stop(_signal: int, _frame: object) -> None:
        budget.stopped = True
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if budget.stopped:
        notice("Interrupted: keeping the best mapping so far")
