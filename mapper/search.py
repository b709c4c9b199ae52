"""The state of a search: the mapping at hand, the best so far, and what has been spent."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf, log1p
from typing import Any, NamedTuple

from mapper.budget import Budget
from mapper.objectives import Objective
from mapper.planning.advisor import Advisor, Aim
from mapper.planning.building import Builder
from mapper.planning.fitting import fit
from mapper.searchers import Decision, Searcher, Space, make_searcher
from simulator import Context, Metrics, StmapError
from simulator.context import cost_model, with_mapping

Edit = Callable[[Context], object]

_OVERFLOWING = 1e4  # worse than any unmet limit
_HEADROOM = 0.985  # of SRAM that live bytes may fill, as addresses leave gaps
_LEAF_COST = 0.25  # evaluations: an edit has about four leaves costed again
_FUTILE_COST = 0.25  # evaluations, for an edit that is refused or changes nothing


class Trial(NamedTuple):
    cost: float  # the penalty included
    penalty: float  # for an overflow or an unmet limit
    context: Context
    metrics: Metrics


class OutOfBudget(Exception):
    """Abandons a plan that is half made."""


class Search:
    """A module works on `context` through `attempt`, `improve` and `explore`."""

    def __init__(
        self, context: Context, objective: Objective, budget: Budget, seed: int, searcher: Searcher | None = None
    ) -> None:
        self.objective, self.budget, self.rng = objective, budget, random.Random(seed)
        self.model = cost_model(context)
        self.advisor = Advisor(self.model)
        self.searcher = searcher
        self.module = "start"
        self.history: list[dict[str, Any]] = []
        self.watchers: list[Callable[[Trial], None]] = []
        least, chip = self.model.bounds, context.chip
        memory = [limit.value for limit in objective.limits if limit.name == "memory" and limit.at_most]
        capacity = int(min([chip.core.sram * _HEADROOM, *memory]))
        prices = objective.prices(1.3 * least.latency_cycles, 1.5 * least.energy_pj, least.energy_pj / 20)
        self.aim = Aim(prices, max(capacity, 1), len(chip.live_cores))
        self.present = Trial(inf, 0.0, context, context.evaluate())
        self.leader: Trial | None = None  # the cheapest seen, whose addresses may not be planned yet
        self._proven: Trial | None = None
        self._may_abandon = False

    @property
    def context(self) -> Context:
        """The mapping at hand. Read it; edits go through `attempt` or `improve`."""
        return self.present.context

    def attempt(self, edit: Edit, aim: Aim | None = None) -> Trial | None:
        """Edits a fork, repairs its memory and costs it. None if the edit is refused or changes nothing."""
        fork = with_mapping(self.context, self.context.mapping)
        try:
            edit(fork)
            if fork.mapping != self.context.mapping:
                fit(fork, self.advisor, aim or self.aim)
        except (StmapError, OutOfBudget):
            fork = self.context
        if fork.mapping == self.context.mapping:
            self.budget.evaluations += _FUTILE_COST
            return None
        return self.judge(fork)

    def improve(self, edit: Edit, aim: Aim | None = None) -> bool:
        """Keeps an edit, and the aim that it was made for, if it lowers the cost."""
        return self.accept(self.attempt(edit, aim), aim)

    def accept(self, trial: Trial | None, aim: Aim | None = None) -> bool:
        if trial is None or trial.cost >= self.present.cost:
            return False
        self.present, self.aim = trial, aim or self.aim
        return True

    def repair(self) -> None:
        """Makes the mapping at hand fit, if it overflows."""
        if self.present.metrics.overflow_bytes:
            self.improve(lambda context: fit(context, self.advisor, self.aim))

    def explore(self, decisions: Sequence[Decision], default: str = "greedy") -> None:
        """Lets the user's searcher, or else the one named, go through the decisions until the stage ends."""
        if decisions and self.budget.progress < 1:
            space = Space(self, decisions)
            (self.searcher or make_searcher(default))(space)
            self.present = space.best

    def judge(self, context: Context) -> Trial:
        metrics = context.evaluate()
        self.budget.evaluations += 1
        self._may_abandon = True
        penalty = self.objective.penalty(metrics)
        if metrics.overflow_bytes:
            penalty += _OVERFLOWING * (1 + log1p(metrics.overflow_bytes / context.chip.core.sram))
        trial = Trial(self.objective.value(metrics) + penalty, penalty, context, metrics)
        if self.leader is None or trial.cost < self.leader.cost - 1e-12:
            self.leader = trial
            self._record(trial)
        for watcher in self.watchers:
            watcher(trial)
        return trial

    def builder(self, width: int, aim: Aim | None = None) -> Builder:
        """A searcher that the user chose takes the place of the dynamic programme over splits."""
        return Builder(self.advisor, aim or self.aim, 0 if self.searcher else width, self.spend)

    def reprice(self) -> Aim:
        """The aim, at the objective's slopes around the mapping at hand."""
        metrics, limits = self.present.metrics, self.objective.limits
        pressing = [limit for limit in limits if limit.excess(limit.actual(metrics)) > -0.1]
        prices = self.objective.prices(metrics.latency_cycles, metrics.energy_pj, metrics.noc_byte_hops, pressing)
        return self.aim._replace(prices=prices)

    def best(self) -> Trial:
        """The cheapest mapping that is proven legal; the closest to it, if none is."""
        for _ in range(6):
            leader = self.leader
            if leader is None or leader is self._proven or leader.metrics.overflow_bytes:
                break
            if leader.metrics.legal:
                self._proven = leader
            elif not self._retreat(leader):
                break
        return self._proven or self.leader or self.present

    def settle(self) -> None:
        """Goes on from the best mapping."""
        self.present = self.leader = self.best()

    def _retreat(self, leader: Trial) -> bool:
        """The live bytes fit but their addresses do not, so the search leaves more room from now on."""
        capacity = int(min(self.aim.capacity, leader.metrics.peak_memory_bytes) * 0.96)
        fork = leader.context.fork()
        with suppress(StmapError):
            fit(fork, self.advisor, self.aim._replace(capacity=capacity))
        if fork.mapping == leader.context.mapping or all(v.core is None for v in leader.metrics.violations):
            return False
        self.aim, self.leader = self.aim._replace(capacity=capacity), self._proven
        self.history = [row for row in self.history if self._proven and row["cost"] >= self._proven.cost]
        trial = self.judge(fork)
        self.present = self.leader or trial
        return True

    def spend(self, leaves: int) -> None:
        """Charges the budget for leaves that are costed outside an evaluation."""
        self.budget.evaluations += leaves * _LEAF_COST
        if self._may_abandon and self.budget.used >= 1:
            raise OutOfBudget

    def _record(self, trial: Trial) -> None:
        if not trial.metrics.overflow_bytes:
            spent = {"seconds": round(self.budget.elapsed, 4), "evaluations": int(self.budget.evaluations)}
            figures = {"latency_cycles": trial.metrics.latency_cycles, "energy_pj": trial.metrics.energy_pj}
            self.history.append({**spent, "module": self.module, "cost": trial.cost, **figures})
