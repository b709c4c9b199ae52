"""The `rl` searcher: a policy says which edit of which tasks is most likely to pay, and every gain is kept."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import partial
from typing import Any, Protocol

import numpy as np

from mapper.passes.tasks import ranked_splits
from mapper.rl.v0.actions import ACTIONS, FIRST_PLACEMENT, HOLD, NEXT, PATTERNS, PLACEMENTS
from mapper.rl.v0.encoder import ActionEncoder, View
from mapper.rl.v0.features import Observation
from mapper.rl.v0.selections import Selection
from mapper.search.local import greedy
from mapper.search.space import Space
from mapper.search.state import Search

_VERBS = np.array(
    [""] * FIRST_PLACEMENT
    + ["split"] * len(PLACEMENTS)
    + ["split" if kind < HOLD else "store" for kind in PATTERNS[:, 0]]
)
_LEAST_ODDS = -2.5  # a logarithm: edits that the policy likes less than this leave the budget to later modules
_RELENTING = 0.5  # how far that bar falls when nothing at all clears it, so that a large budget is still used
_SCANNING_SHARE = 0.5  # of a module's time: on a very large network, the cheapest tasks are left out


class Scorer(Protocol):
    def logits(self, observation: Observation) -> Observation: ...


class PolicySearcher:
    """The policy takes the modules that change single tasks. In the others, it has no such actions, and `greedy` acts.

    An agent meets the selections one after another. Here all of them compete, by the odds that the policy gives each
    edit against moving on.
    """

    def __init__(self, policy: Scorer, temperature: float = 0.15) -> None:
        self.policy, self.temperature = policy, temperature
        self._agenda: _Agenda | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_agenda": None}

    def __call__(self, space: Space) -> None:
        search = space.search
        assert isinstance(search, Search)
        if not all(decision.tasks for decision in space.decisions):
            greedy(space)
            return
        if self._agenda is None or self._agenda.search is not search:
            self._agenda = _Agenda(search, self)
        agenda = self._agenda
        agenda.open({task for d in space.decisions for task in d.tasks}, {d.verb for d in space.decisions})
        while space.progress < 1 and (choice := agenda.pop()):
            view, action = choice
            edit, cost = agenda.bench.edit(view, action), space.cost
            assert not isinstance(edit, str)
            space.last = search.attempt(edit)
            gain = 0.0 if space.last is None else cost - space.last.cost
            self.witness(view, action, gain)
            if gain > 1e-9:
                space.keep()
                agenda.revise(view, action)

    def witness(self, view: View, action: int, gain: float) -> None:
        """Called after each trial, for a subclass that learns from them."""


class _Agenda:
    """The best untried edit of every selection."""

    def __init__(self, search: Search, searcher: PolicySearcher) -> None:
        self.search, self._searcher = search, searcher
        self.bench = ActionEncoder(search.context, search.objective, advise=partial(ranked_splits, search))
        self._rng = np.random.default_rng(search.rng.getrandbits(64))
        self._tried: set[int] = set()
        self._bar = _LEAST_ODDS

    def open(self, tasks: Collection[str], verbs: Collection[str]) -> None:
        self._barred = ~np.isin(_VERBS, [verb for verb in verbs if verb])
        self._idle = True
        self._best: dict[Selection, float] = {}
        self._fresh: dict[Selection, tuple[View, Observation]] = {}  # those scored since the mapping last changed
        self._known: dict[frozenset[int], Selection] = {}
        self.bench.confine(tasks)
        self.bench.look(self.search.context, self.search.current.metrics)
        cycles = self.bench.costs[self.bench.order, 0]
        self._scan(np.argsort(-cycles, kind="stable").tolist())

    def pop(self) -> tuple[View, int] | None:
        while self._best:
            selection = max(self._best, key=self._best.__getitem__)
            if self._best[selection] < self._bar:
                break
            if selection not in self._fresh:
                self._score(selection)
                continue
            view, odds = self._fresh[selection]
            action = int(odds.argmax())
            odds[action] = -np.inf
            self._best[selection] = float(odds.max())
            if (key := int(view.keys[action])) not in self._tried:
                self._tried.add(key)
                self._idle = False
                return view, action
        self._bar -= _RELENTING * self._idle
        return None

    def revise(self, view: View, action: int) -> None:
        """Scores again what lies beside an edit. The rest is scored again only once it comes to the top."""
        self._tried.discard(int(view.keys[action]))  # a module may come back to the same state, and it gains again
        bench, graph = self.bench, self.search.context.graph
        bench.look(self.search.context, self.search.current.metrics)
        self._fresh.clear()
        names = [bench.names[task] for task in view.selection]
        near = {other for name in names for other in (name, *graph.producers[name], *graph.readers[name])}
        self._scan(place for place, task in enumerate(bench.order) if bench.names[task] in near)

    def _scan(self, places: Iterable[int]) -> None:
        budget = self.search.budget
        until = budget.progress + _SCANNING_SHARE * (1 - budget.progress)
        for place in places:
            for found in self.bench.selections(place):
                if (selection := self._known.setdefault(frozenset(found), found)) not in self._fresh:
                    self._score(selection)
            if budget.progress > until:
                return

    def _score(self, selection: Selection) -> None:
        view = self.bench.view(selection)
        logits = self._searcher.policy.logits(view.observation)
        odds = logits - logits[NEXT] + self._searcher.temperature * self._rng.gumbel(size=len(ACTIONS))
        odds[self._barred | [key in self._tried for key in view.keys.tolist()]] = -np.inf
        self._fresh[selection], self._best[selection] = (view, odds), float(odds.max())
