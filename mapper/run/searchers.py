"""Searchers by name. Each is a function that explores a `Space` until its budget is spent."""

from collections.abc import Sequence
from pathlib import Path

from mapper.search.local import LOCAL_SEARCHERS
from mapper.search.space import Searcher
from simulator import StmapError
from simulator.files import PathLike
from simulator.objectives import unknown

SEARCHERS = (*LOCAL_SEARCHERS, "optuna", "rl")


def make_searcher(
    name: str, storage: str | Path | None = None, figures: Sequence[str] = (), policy: PathLike | None = None
) -> Searcher:
    """`storage` and `figures` are Optuna's: where its studies go, and the objectives of a Pareto front."""
    if name.lower() == "rl":
        from mapper.rl.policy import Policy
        from mapper.rl.searcher import PolicySearcher

        return PolicySearcher(Policy.load(policy))
    if name.lower() == "optuna":
        from mapper.search.studies import OptunaSearcher

        return OptunaSearcher(storage, figures)
    if name.lower() not in LOCAL_SEARCHERS:
        raise StmapError(f"--searcher: {unknown(name, 'searcher', SEARCHERS)}")
    return LOCAL_SEARCHERS[name.lower()]
