"""The environment as a policy is trained in it: with the mapper's help, and a price on each evaluation."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium
import numpy as np

from envs.mapping_env import MappingEnv
from mapper.passes.tasks import ranked_splits
from mapper.planning.legalize import legalize_memory
from mapper.rl.v0.encoder import Split
from mapper.rl.v0.features import Observation
from mapper.run.optimize import optimize
from mapper.search.budget import Budget
from mapper.search.objectives import Objective
from mapper.search.state import Search
from simulator import Context
from simulator.context import cost_model
from simulator.cost.model import CostModel

_PERCENT = 100
_EVALUATION_PRICE = 0.01  # in percent of the cost: an edit that is expected to gain less is not worth a try


class Coach:
    """Gives the environment what the `rl` searcher has in a flow: repair of memory, and the formula's splits."""

    def __init__(self, objective: str) -> None:
        self._objective = objective
        self._searches: dict[CostModel, Search] = {}

    def repair(self, context: Context) -> None:
        search = self._search(context)
        legalize_memory(context, search.analytical, search.target)

    def advise(self, context: Context, task: str) -> Sequence[Split]:
        return ranked_splits(self._search(context), context, task)

    def _search(self, context: Context) -> Search:
        if (model := cost_model(context)) not in self._searches:
            self._searches[model] = Search(
                context, Objective.parse(self._objective, (), context.chip), Budget(None, None), 0
            )
        return self._searches[model]


class Priced(gymnasium.Wrapper[Observation, np.int64, Observation, np.int64]):
    """Rewards are in percent, less the price of evaluations. An episode's last `info` has its totals."""

    def reset(self, **arguments: Any) -> tuple[Observation, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        self._first_cost, self._evaluations = info["cost"], 0
        return observation, info

    def step(self, action: np.int64) -> tuple[Observation, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, gain, terminated, truncated, info = self.env.step(action)
        # A refused edit costs nothing to evaluate, but an agent that is not charged for it learns to dawdle.
        tries = info["evaluations"] - self._evaluations + bool(info["refused"])
        self._evaluations = info["evaluations"]
        if terminated or truncated:
            info["improvement"] = float(np.exp(self._first_cost - info["cost"]))
        return observation, _PERCENT * float(gain) - _EVALUATION_PRICE * tries, terminated, truncated, info


def make_lessons(problems: Sequence[Context], objective: str, *, planned: bool) -> Priced:
    """Episodes start from the rule flow's mapping if `planned`, and else from the mappings given."""
    if planned:
        problems = [
            optimize(
                c.graph, c.chip, c.batch, objective=objective, flow="rule", warm=cost_model(c).problem.warm
            ).context
            for c in problems
        ]
    coach, starts = Coach(objective), [{"start": context} for context in problems]
    return Priced(
        MappingEnv(problems=starts, objective=objective, greedy=True, repair=coach.repair, advise=coach.advise)
    )
