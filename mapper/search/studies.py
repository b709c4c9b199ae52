"""Optuna as a searcher, through ask and tell."""

import uuid
import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import optuna
from optuna.samplers import BaseSampler, NSGAIISampler, TPESampler
from optuna.storages import BaseStorage, JournalStorage
from optuna.storages.journal import JournalFileBackend

from mapper.search.space import Space, Trial
from simulator import StmapError
from simulator.objectives import log_figure

_DECISIONS_PER_STUDY = 3
_MOST_OPTIONS = 10
_TRIALS_PER_STUDY = 32
_UNCHANGED = -1  # the option that leaves a decision as it is


class OptunaSearcher:
    """Runs short studies over a few decisions each, as TPE learns little about hundreds at once.

    With several `figures` it uses NSGA-II on them. An overflow or a broken limit is a violated constraint.
    """

    def __init__(self, storage: str | Path | None = None, figures: Sequence[str] = ()) -> None:
        self._location = storage
        self._figures = tuple(figures)
        self._run = uuid.uuid4().hex[:6]
        self._studies = 0
        if "://" in str(storage):
            _ = self._storage  # opened now, or workers would race to create its tables

    def __reduce__(self) -> tuple[Any, ...]:
        return OptunaSearcher, (self._location, self._figures)

    def __call__(self, space: Space) -> None:
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                while space.progress < 1:
                    self._study(space, list(dict.fromkeys(space.draw() for _ in range(_DECISIONS_PER_STUDY))))
        finally:
            optuna.logging.set_verbosity(verbosity)

    def _study(self, space: Space, decisions: list[int]) -> None:
        options = {d: [_UNCHANGED, *range(min(space.options[d], _MOST_OPTIONS))] for d in decisions}
        distributions = {space.names[d]: optuna.distributions.CategoricalDistribution(options[d]) for d in decisions}
        seed = space.rng.getrandbits(31)
        if len(self._figures) > 1:
            sampler: BaseSampler = NSGAIISampler(population_size=8, seed=seed)
        else:
            sampler = TPESampler(n_startup_trials=6, seed=seed)
        study = optuna.create_study(sampler=sampler, directions=["minimize"] * max(len(self._figures), 1))
        # Each decision is first changed alone, which is where most gains lie and what the sampler learns from.
        for option in range(2):
            for changed in (d for d in decisions if option < space.options[d]):
                study.enqueue_trial({space.names[d]: option if d == changed else _UNCHANGED for d in decisions})
        tried: dict[tuple[int, ...], Trial] = {}
        for _ in range(min(_TRIALS_PER_STUDY, 2 * sum(map(len, options.values())))):
            if space.progress >= 1:
                break
            trial = study.ask(distributions)  # type: ignore[arg-type]
            picked = tuple(trial.params[space.names[d]] for d in decisions)
            if picked not in tried:
                space.attempt({d: o for d, o in zip(decisions, picked, strict=True) if o != _UNCHANGED})
                tried[picked] = space.last or space.kept
            found = tried[picked]
            trial.set_constraint("overflow or unmet limit", found.penalty)
            study.tell(trial, [log_figure(name, found.metrics) for name in self._figures] or [found.cost])
        space.last = min([space.kept, *tried.values()], key=lambda found: found.cost)
        space.keep()
        self._store(study, space.module)

    def _store(self, study: optuna.Study, module: str) -> None:
        """A study runs in memory and is stored once it ends, which takes one write for a trial instead of several."""
        if self._location is not None:
            self._studies += 1
            name = f"{self._run} {self._studies:04} {module}"
            stored = optuna.create_study(storage=self._storage, study_name=name, directions=study.directions)
            stored.add_trials(study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE]))

    @cached_property
    def _storage(self) -> BaseStorage:
        location = str(self._location)
        try:
            if "://" in location:
                return optuna.storages.RDBStorage(location)
            Path(location).parent.mkdir(parents=True, exist_ok=True)
            return JournalStorage(JournalFileBackend(location))
        except Exception as error:  # SQLAlchemy and each database driver have error types of their own
            cause = str(error).partition("\n")[0]
            raise StmapError(f"--storage: cannot open it ({cause}); give a URL such as sqlite:///s.db") from None
