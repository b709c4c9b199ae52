"""The mappings that no other beats on all of several figures."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from mapper.search import Trial
from simulator.objectives import log_figure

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
        if not any(_covers(other, values, 0) for other, _ in self._points):
            self._points = [point for point in self._points if not _covers(values, point[0], 0)]
            self._points.append((values, trial))

    def points(self) -> list[Trial]:
        """The legal ones, best first on the first figure, thinned to those that differ visibly."""
        ordered, resolution = sorted(self._points, key=lambda point: point[0]), _RESOLUTION
        legal = [point for point in ordered if point[1].metrics.legal]
        while True:
            kept: list[tuple[list[float], Trial]] = []
            for point in legal:
                if not any(_covers(other, point[0], resolution) for other, _ in kept):
                    kept.append(point)
            if len(kept) <= _MOST_POINTS:
                return [trial for _, trial in kept]
            resolution *= 2


def _covers(first: Sequence[float], second: Sequence[float], slack: float) -> bool:
    return all(mine <= theirs + slack for mine, theirs in zip(first, second, strict=True))
