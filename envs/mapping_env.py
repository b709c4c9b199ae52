"""`stmap/Mapping-v0`: an agent edits a mapping, and is rewarded with the fall in its cost."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from math import log1p
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import NDArray

from envs.problems import Setting, open_problem
from envs.rendering import picture, text
from mapper.rl.v0.actions import ACTIONS, CURSOR, NEXT, SKIP, UNDO
from mapper.rl.v0.encoder import ActionEncoder, Advise
from mapper.rl.v0.features import BOUND, OBSERVATION_SIZE, Observation
from simulator import Context, Metrics, StmapError
from simulator.context import with_mapping
from simulator.files import PathLike, write_files
from simulator.schedule.script import script_text
from simulator.schedule.targets import whole

_FIGURES = tuple(field.name for field in fields(Metrics) if field.repr)
_PENALTY_STEP, _PENALTY_SLOPE = 0.5, 2.0  # gentler than a flow's, whose cliffs would drown every other reward
_STEPS_PER_TASK = 50


class _State(NamedTuple):
    context: Context
    metrics: Metrics
    cost: float  # the penalty included
    penalty: float


class MappingEnv(gymnasium.Env[Observation, np.int64]):
    """See docs/rl.md. The keywords that are not listed describe the problem, or give defaults for `problems`."""

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        *,
        problems: Sequence[Mapping[str, Any]] = ({},),
        passes: int = 1,
        max_steps: int | None = None,
        greedy: bool = False,
        repair: Callable[[Context], object] | None = None,
        advise: Advise | None = None,
        render_mode: str | None = None,
        **problem: Any,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise StmapError(f"render_mode {render_mode!r}: choose ansi or rgb_array")
        if not problems or not all(isinstance(each, Mapping) for each in problems):
            raise StmapError('`problems` must list dictionaries, as in [{"model": "resnet18", "batch": 4}]')
        self._settings = [open_problem({**problem, **each}) for each in problems]
        self._passes = whole(passes, "passes")
        self._max_steps = None if max_steps is None else whole(max_steps, "max_steps")
        self._greedy, self._repair, self._advise, self.render_mode = greedy, repair, advise, render_mode
        self._benches: dict[int, ActionEncoder] = {}
        self.action_space = gymnasium.spaces.Discrete(len(ACTIONS))
        self.observation_space = gymnasium.spaces.Box(-BOUND, BOUND, (OBSERVATION_SIZE,), np.float32)
        self._begin(0)

    @property
    def context(self) -> Context:
        """The mapping at hand, as a fork: editing it does not affect the episode."""
        return self._states[-1].context.fork()

    @property
    def best(self) -> Context:
        """The episode's cheapest mapping; one that overflows or breaks a limit only if all did."""
        return self._best.context.fork()

    @property
    def selection(self) -> tuple[str, ...]:
        """The tasks that an action would change. The cursor is on the first."""
        return tuple(self._bench.names[task] for task in self._view.selection)

    def action_masks(self) -> NDArray[np.bool_]:
        return self._view.mask.copy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Draws a problem, unless `options` has the number of one under "problem"."""
        super().reset(seed=seed)
        number = (options or {}).get("problem", self.np_random.integers(len(self._settings)))
        if number not in range(len(self._settings)):
            raise StmapError(f"there is no problem {number!r}; choose from 0 to {len(self._settings) - 1}")
        self._begin(int(number))
        return self._view.observation.copy(), self._info("")

    def step(self, action: np.int64 | int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise StmapError(f"there is no action {action!r}; choose from 0 to {len(ACTIONS) - 1}")
        before, refusal = self._states[-1].cost, self._act(int(action))
        self._steps += 1
        terminated = self._pass >= self._passes
        limit = self._max_steps or _STEPS_PER_TASK * self._passes * len(self._bench.order)
        info = self._info(refusal and f"{ACTIONS[action]}: {refusal}")
        reward = before - self._states[-1].cost
        return self._view.observation.copy(), reward, terminated, not terminated and self._steps >= limit, info

    def render(self) -> Any:
        if self.render_mode == "ansi":
            return text(self.context, self.selection)
        return picture(self.context, self.selection) if self.render_mode else None

    def save_script(self, path: PathLike) -> None:
        """Writes a script that rebuilds the mapping at hand, for `stmap run` or `stmap map --start`."""
        write_files({Path(path): script_text(self._bench.model.problem, self.context.mapping)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._refresh()  # the view holds closures, which do not pickle

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_view": None, "_benches": {self._problem: self._bench}}

    def _begin(self, problem: int) -> None:
        setting: Setting = self._settings[problem]
        if problem not in self._benches:
            self._benches[problem] = ActionEncoder(setting.start, setting.objective, setting.scope, self._advise)
        self._problem, self._bench, self._objective = problem, self._benches[problem], setting.objective
        self._steps = self._evaluations = self._pass = self._place = self._reach = 0
        self._tried: set[int] = set()
        self._best = self._judged(setting.start)
        self._states = [self._best]
        self._bench.look(self._best.context, self._best.metrics)
        self._selections = self._bench.selections(0)
        self._refresh()

    def _act(self, action: int) -> str:
        """Returns why the action changed nothing, if it was refused."""
        if action in (NEXT, SKIP):
            self._advance(skip=action == SKIP)
        elif action == UNDO:
            if not self._view.mask[UNDO]:
                return "there is no edit to take back"
            self._states.pop()
            self._bench.look(*self._states[-1][:2])
        elif refusal := self._edit(action):
            return refusal
        self._refresh()
        return ""

    def _edit(self, action: int) -> str:
        edit, key, present = self._bench.edit(self._view, action), int(self._view.keys[action]), self._states[-1]
        if isinstance(edit, str):
            return edit
        if not self._view.mask[action]:
            return "it has been tried here already" if key in self._tried else "an earlier action does the same"
        fork = with_mapping(present.context, present.context.mapping)
        try:
            edit(fork)
            if self._repair:
                self._repair(fork)
        except StmapError as error:
            self._view.close([action])
            self._tried.add(key)
            return str(error)
        state, self._evaluations = self._judged(fork), self._evaluations + 1
        if self._greedy and state.cost >= present.cost:
            self._tried.add(key)
        else:
            self._states.append(state)
            self._best = min(self._best, state, key=lambda state: (state.penalty, state.cost))
            self._bench.look(state.context, state.metrics)
        return ""

    def _advance(self, *, skip: bool) -> None:
        self._reach += 1
        if skip or self._reach == len(self._selections):
            laps, self._place = divmod(self._place + 1, len(self._bench.order))
            self._pass, self._reach, self._selections = self._pass + laps, 0, self._bench.selections(self._place)

    def _refresh(self) -> None:
        undoable = len(self._states) > 1 and not self._greedy
        regret = self._states[-1].cost - self._states[-2].cost if undoable else 0.0
        self._view = view = self._bench.view(self._selections[self._reach], regret)
        closed = [a for a, key in enumerate(view.keys.tolist()) if key in self._tried] if self._tried else []
        view.close([action for action in closed if action >= len(CURSOR)] + [UNDO] * (not undoable))

    def _judged(self, context: Context) -> _State:
        metrics = context.evaluate()
        excesses = [limit.excess(limit.actual(metrics)) for limit in self._objective.limits]
        excesses.append(log1p(metrics.overflow_bytes / context.chip.core.sram))
        penalty = sum(_PENALTY_STEP + _PENALTY_SLOPE * excess for excess in excesses if excess > 0)
        return _State(context, metrics, self._objective.value(metrics) + penalty, penalty)

    def _info(self, refusal: str) -> dict[str, Any]:
        state = self._states[-1]
        return {
            "action_mask": self._view.mask.astype(np.int8),
            "refused": refusal,
            "problem": self._problem,
            "evaluations": self._evaluations,
            "cost": state.cost,
            **{name: getattr(state.metrics, name) for name in _FIGURES},
        }
