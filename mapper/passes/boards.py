"""Passes for boards, whose chips each have a DRAM: map a part of the board, and copy that mapping to the others."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import inf

from mapper.planning.boards import BoardPart, board_parts, copied_to_board
from mapper.planning.feasibility import check_can_fit
from mapper.search.state import PartSearch, Search
from simulator import Context
from simulator.context import cost_model, set_mapping
from simulator.errors import InfeasibleError

_LIMITS_OF_A_PART = ("latency", "memory")  # those that hold for a board if they hold for each of its parts
_WORTH_SEARCHING = 0.05  # a part's cost may be this far above the board's, as a search gains more on a part


def plan_parts(search: Search, plan: Callable[[Search], None]) -> None:
    """Plans each size of part with `plan`, and remembers the search of the one that suits the board best."""
    context, least = search.context, inf
    for part in board_parts(context.chip, context.batch) if not context.mapping.locks else ():
        problem = search.model.problem
        batch = context.batch // len(part.corners)
        alone = Context(problem.graph, part.chip, batch, warm=problem.warm, precision=problem.precision)
        try:
            check_can_fit(cost_model(alone).problem)
        except InfeasibleError:
            continue
        limits = tuple(limit for limit in search.objective.limits if limit.name in _LIMITS_OF_A_PART)
        own = Search(alone, replace(search.objective, limits=limits), search.budget, search.seed, search.searcher)
        plan(own)
        if own.best is None:
            own.current = own.evaluate(alone)
        if (cost := _offer(search, part, own)) < least:
            least, search.part = cost, PartSearch(part, own, cost)


def search_part(search: Search, steps: Callable[[Search], Iterable[object]]) -> None:
    """Goes through the steps of a search on the best part, unless the board has a much better mapping already."""
    chosen = search.part
    if chosen is None or chosen.cost > search.current.cost + _WORTH_SEARCHING:
        return
    offered = chosen.search.best
    for _ in steps(chosen.search):
        if chosen.search.best is not offered:
            search.part = chosen._replace(cost=_offer(search, chosen.part, chosen.search))
            offered = chosen.search.best


def _offer(search: Search, part: BoardPart, own: Search) -> float:
    """Gives the board copies of a part's best mapping if that is better, and returns their cost."""
    mapping = copied_to_board(own.best_legal().context.mapping, part, search.context.chip)
    if mapping == search.context.mapping:
        return search.current.cost
    trial = search.attempt(lambda context: set_mapping(context, mapping))
    search.accept(trial)
    return trial.cost if trial else inf
