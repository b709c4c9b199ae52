"""What a searcher sees: numbered choices and their cost. It knows nothing of chips."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from math import inf
from random import Random
from typing import NamedTuple, Protocol

from mapper.search.budget import Budget
from simulator import Context, Metrics

Edit = Callable[[Context], object]


class Trial(NamedTuple):
    """An evaluated mapping."""

    cost: float  # the penalty included
    penalty: float  # for an overflow or an unmet limit
    context: Context
    metrics: Metrics


class SearchState(Protocol):
    """The part of a `Search` that a `Space` uses."""

    rng: Random
    budget: Budget
    module: str
    current: Trial

    def attempt(self, edit: Edit) -> Trial | None: ...


class Decision(NamedTuple):
    """An open choice. The number of options is fixed, and `apply` turns one into edits of whatever state it meets.

    Options come in order of promise. One that makes no sense raises StmapError, or changes nothing.
    """

    name: str
    options: int
    apply: Callable[[Context, int], object]
    weight: float = 1.0  # its importance, relative to the module's other decisions
    tasks: Sequence[str] = ()  # the tasks that it edits, if it edits nothing but single tasks
    verb: str = ""  # what it edits in those tasks: "split" or "store"


class Space:
    def __init__(self, search: SearchState, decisions: Sequence[Decision]) -> None:
        self.search = search  # these two are for the `rl` searcher, and not part of the public interface
        self.decisions = decisions
        self._cumulative = list(accumulate(decision.weight for decision in decisions))
        self.rng = search.rng
        self.module = search.module
        self.names = [decision.name for decision in decisions]
        self.options = [decision.options for decision in decisions]
        self.weights = [decision.weight for decision in decisions]
        self.last: Trial | None = None
        self.best = search.current

    @property
    def kept(self) -> Trial:
        return self.search.current

    @property
    def cost(self) -> float:
        """Of the state that was last kept: a logarithm, so that a difference of 0.01 is about 1%."""
        return self.kept.cost

    @property
    def progress(self) -> float:
        """The share of the module's budget that is spent. A searcher returns once it reaches 1."""
        return self.search.budget.progress

    def attempt(self, choices: Mapping[int, int]) -> float:
        """The cost of the kept state with these options of these decisions; infinite if they change nothing."""

        def edit(context: Context) -> None:
            for decision, option in choices.items():
                self.decisions[decision].apply(context, option)

        self.last = self.search.attempt(edit)
        if self.last is None:
            return inf
        self.best = min(self.best, self.last, key=lambda trial: trial.cost)
        return self.last.cost

    def keep(self) -> None:
        """Makes the last attempt the state that later ones start from. One that is not kept is undone."""
        if self.last is not None:
            self.search.current = self.last

    def draw(self) -> int:
        """A decision, in proportion to its weight."""
        return self.rng.choices(range(len(self.options)), cum_weights=self._cumulative)[0]


Searcher = Callable[[Space], None]
