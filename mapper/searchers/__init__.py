"""Searchers: each is a function that explores a `Space` until its budget is spent."""

from collections.abc import Sequence
from pathlib import Path

from mapper.searchers.local import anneal, greedy, random_search
from mapper.searchers.space import Decision, Searcher, Space
from simulator import StmapError
from simulator.files import PathLike
from simulator.objectives import unknown

__all__ = ["SEARCHERS", "Decision", "Searcher", "Space", "make_searcher"]

_LOCAL: dict[str, Searcher] = {"greedy": greedy, "anneal": anneal, "random": random_search}
SEARCHERS = (*_LOCAL, "optuna", "rl")


def make_searcher(
    name: str, storage: str | Path | None = None, figures: Sequence[str] = (), policy: PathLike | None = None
) -> Searcher:
    """`storage` and `figures` are Optuna's: where its studies go, and the objectives of a Pareto front."""
    if name.lower() == "rl":
        from mapper.rl.policy import Policy
        from mapper.rl.searcher import PolicySearcher

        return PolicySearcher(Policy.load(policy))
    if name.lower() == "optuna":
        from mapper.searchers.studies import OptunaSearcher

        return OptunaSearcher(storage, figures)
    if name.lower() not in _LOCAL:
        raise StmapError(f"--searcher: {unknown(name, 'searcher', SEARCHERS)}")
    return _LOCAL[name.lower()]
