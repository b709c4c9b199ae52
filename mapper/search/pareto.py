"""The mappings that no other beats on all of several figures."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from mapper.search.space import Trial
from simulator import Context
from simulator.objectives import Objective, log_figure

_MOST_POINTS = 32
_RESOLUTION = 0.002  # a gain of less than this share does not earn a point of its own
_LEANING = 0.1  # the weight of the other figures at an end of the front


class Front:
    def __init__(self, figures: Sequence[str]) -> None:
        self._figures = figures
        self._points: list[tuple[list[float], Trial]] = []

    def weightings(self) -> Iterator[tuple[tuple[str, float], ...]]:
        """Objectives that spread a search along the front: each figure's own end, then between each pair."""
        names = self._figures
        yield from (tuple((name, 1 if name == end else _LEANING**2) for name in names) for end in names)
        for pair in combinations(names, 2):
            for weights in ((1, 0.25), (1, 1), (0.25, 1)) if len(names) == 2 else ((1, 1),):
                yield tuple(zip(pair, weights, strict=True))

    def offer(self, trial: Trial) -> None:
        if trial.penalty:
            return
        values = [log_figure(name, trial.metrics) for name in self._figures]
        # Proving it legal takes a plan of addresses, so that comes last; but an illegal one must push out none.
        if not any(_covers(other, values, 0) for other, _ in self._points) and trial.metrics.legal:
            self._points = [point for point in self._points if not _covers(values, point[0], 0)]
            self._points.append((values, trial))

    def offer_saved(self, context: Context, objective: Objective) -> None:
        """A point that another run found, which may have had other limits."""
        metrics = context.evaluate()
        self.offer(Trial(objective.value(metrics), objective.penalty(metrics), context, metrics))

    def points(self) -> list[Trial]:
        """Best first on the first figure, thinned to those that differ visibly."""
        ordered, resolution = sorted(self._points, key=lambda point: point[0]), _RESOLUTION
        while True:
            kept: list[tuple[list[float], Trial]] = []
            for point in ordered:
                if not any(_covers(other, point[0], resolution) for other, _ in kept):
                    kept.append(point)
            if len(kept) <= _MOST_POINTS:
                return [trial for _, trial in kept]
            resolution *= 2


def _covers(first: Sequence[float], second: Sequence[float], slack: float) -> bool:
    return all(mine <= theirs + slack for mine, theirs in zip(first, second, strict=True))
