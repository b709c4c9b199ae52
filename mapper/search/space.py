"""What a searcher sees: numbered choices and their cost. It knows nothing of chips."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from math import inf
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mapper.search.state import Search, Trial
    from simulator import Context


class Decision(NamedTuple):
    """An open choice. The number of options is fixed, and `apply` turns one into edits of whatever state it meets.

    Options come in order of promise. One that makes no sense raises StmapError, or changes nothing.
    """

    name: str
    options: int
    apply: Callable[[Context, int], object]
    weight: float = 1.0  # how much is at stake, beside the module's other decisions
    tasks: Sequence[str] = ()  # if it changes single tasks and nothing else: those,
    verb: str = ""  # and whether it is about their "split" or their "store"


class Space:
    def __init__(self, search: Search, decisions: Sequence[Decision]) -> None:
        self._search, self._decisions = search, decisions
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
        return self._search.current

    @property
    def cost(self) -> float:
        """Of the state that was last kept: a logarithm, so that a difference of 0.01 is about 1%."""
        return self.kept.cost

    @property
    def progress(self) -> float:
        """The share of the module's budget that is spent. A searcher returns once it reaches 1."""
        return self._search.budget.progress

    def attempt(self, choices: Mapping[int, int]) -> float:
        """The cost of the kept state with these options of these decisions; infinite if they change nothing."""

        def edit(context: Context) -> None:
            for decision, option in choices.items():
                self._decisions[decision].apply(context, option)

        self.last = self._search.attempt(edit)
        if self.last is None:
            return inf
        self.best = min(self.best, self.last, key=lambda trial: trial.cost)
        return self.last.cost

    def keep(self) -> None:
        """Makes the last attempt the state that later ones start from. One that is not kept is undone."""
        if self.last is not None:
            self._search.current = self.last

    def draw(self) -> int:
        """A decision, in proportion to its weight."""
        return self.rng.choices(range(len(self.options)), cum_weights=self._cumulative)[0]


Searcher = Callable[[Space], None]


def behind(space: Space) -> tuple[Search, Sequence[Decision]]:
    """For the `rl` searcher, which does look at the mapping. It is not part of the public interface."""
    return space._search, space._decisions
