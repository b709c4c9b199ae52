"""What a search found."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator import Context, Metrics
from simulator.context import cost_model
from simulator.files import PathLike, write_files
from simulator.results import csv_text, is_result, remove_result, save_result

if TYPE_CHECKING:
    import pandas as pd

_FRONT = "pareto"


@dataclass(frozen=True)
class Result:
    context: Context
    evaluations: int
    search_seconds: float
    unmet: tuple[str, ...]  # a message for each limit that it breaks
    pareto: tuple[Context, ...] = ()
    _history: tuple[dict[str, Any], ...] = field(default=(), repr=False)

    @property
    def metrics(self) -> Metrics:
        return self.context.evaluate()

    @property
    def history(self) -> pd.DataFrame:
        """A row for each improvement: when it came, the module that found it, and its cost."""
        import pandas as pd

        return pd.DataFrame(list(self._history))

    def to_dict(self) -> dict[str, Any]:
        return self.metrics.to_dict() | self._effort()

    def save(self, folder: PathLike) -> None:
        """Writes a result folder; a Pareto front goes to pareto.csv, with a folder for each point."""
        save_result(folder, cost_model(self.context), self.context.mapping, self._effort(), self._history)
        _clear_front(Path(folder))
        table = []
        for number, point in enumerate(self.pareto):
            point.save(Path(folder, name := f"{_FRONT}/{number:02}"))
            figures = point.evaluate().to_dict()
            table.append({"folder": name, **{key: value for key, value in figures.items() if key != "violations"}})
        if table:
            write_files({Path(folder, f"{_FRONT}.csv"): csv_text(table)})

    def _effort(self) -> dict[str, Any]:
        return {"evaluations": self.evaluations, "search_seconds": round(self.search_seconds, 3)}


def _clear_front(folder: Path) -> None:
    """An earlier search's front would pass for this one's."""
    points = [point for point in (folder / _FRONT).glob("[0-9][0-9]") if is_result(point)]
    for point in points:
        remove_result(point)
    if points:
        (folder / f"{_FRONT}.csv").unlink(missing_ok=True)
