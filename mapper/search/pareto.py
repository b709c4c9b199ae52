"""The mappings that no other beats on all of several figures."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from mapper.search.space import Trial
from simulator import Context
from simulator.objectives import Objective, log_figure

_MOST_POINTS = 32
_RESOLUTION = 0.002  # a gain of less than this share does not earn a point of its own
_MINOR_WEIGHT = 0.1**2  # the weight of the other figures at an end of the front


class _Point(NamedTuple):
    logs: list[float]  # the logarithm of each figure, signed so that less is better
    trial: Trial


class Front:
    def __init__(self, figures: Sequence[str]) -> None:
        self._figures = figures
        self._points: list[_Point] = []

    def weightings(self) -> Iterator[tuple[tuple[str, float], ...]]:
        """Objectives that spread a search along the front: each figure's own end, then between each pair."""
        names = self._figures
        yield from (tuple((name, 1 if name == end else _MINOR_WEIGHT) for name in names) for end in names)
        for pair in combinations(names, 2):
            for weights in ((1, 0.25), (1, 1), (0.25, 1)) if len(names) == 2 else ((1, 1),):
                yield tuple(zip(pair, weights, strict=True))

    def offer(self, trial: Trial) -> None:
        if trial.penalty:
            return
        new = _Point([log_figure(name, trial.metrics) for name in self._figures], trial)
        # Legality is checked last, as it needs a plan of addresses.
        if not any(_dominates(point, new) for point in self._points) and trial.metrics.legal:
            self._points = [point for point in self._points if not _dominates(new, point)] + [new]

    def offer_saved(self, context: Context, objective: Objective) -> None:
        """A point that another run found, which may have had other limits."""
        metrics = context.evaluate()
        self.offer(Trial(objective.value(metrics), objective.penalty(metrics), context, metrics))

    def points(self, resolution: float = _RESOLUTION) -> list[Trial]:
        """Best first on the first figure, thinned to those that differ visibly."""
        kept: list[_Point] = []
        for point in sorted(self._points, key=lambda point: point.logs):
            if not any(_dominates(other, point, resolution) for other in kept):
                kept.append(point)
        return [point.trial for point in kept] if len(kept) <= _MOST_POINTS else self.points(2 * resolution)


def _dominates(first: _Point, second: _Point, slack: float = 0) -> bool:
    return all(mine <= theirs + slack for mine, theirs in zip(first.logs, second.logs, strict=True))
