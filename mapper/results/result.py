"""What a search found."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mapper.report import mapping_report
from simulator import Context, Metrics
from simulator.context import cost_model
from simulator.csv_rows import csv_text
from simulator.files import PathLike
from simulator.results import FRONT, FRONT_TABLE, JOURNAL, REPORT, check_folder, replace_result, result_files

if TYPE_CHECKING:
    import pandas as pd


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
        return self.metrics.to_dict() | _effort(self)

    def save(self, folder: PathLike) -> None:
        """Writes a result folder with its report; a Pareto front goes to pareto.csv, with a folder for each point."""
        files, front = search_files(self), []
        for number, point in enumerate(self.pareto):
            home, figures = f"{FRONT}/{number:02}", point.evaluate().to_dict()
            files |= {f"{home}/{name}": text for name, text in _unsearched_files(point).items()}
            front.append({"folder": home, **{key: value for key, value in figures.items() if key != "violations"}})
        if front:
            files[FRONT_TABLE] = csv_text(front)
        replace_result(folder, {**files, REPORT: mapping_report(self.context, self._history, front)})


def search_files(result: Result) -> dict[str, str]:
    """The files of a result folder, without the report and the front."""
    return result_files(cost_model(result.context), result.context.mapping, _effort(result), result._history)


def save_with_report(context: Context, folder: PathLike) -> None:
    """What `Context.save` writes, and the report, of which the simulator knows nothing."""
    replace_result(folder, {**_unsearched_files(context), REPORT: mapping_report(context)})


def check_out(folder: PathLike, *, front: bool, journal: bool) -> Path:
    """Refuses before a search the folder that saving would refuse after it."""
    for point in Path(folder, FRONT).glob("[0-9][0-9]") if front else ():
        check_folder(point)
    if front:
        check_folder(Path(folder, FRONT, "00"))
    return check_folder(folder, [REPORT, *[FRONT_TABLE] * front, *[JOURNAL] * journal])


def _unsearched_files(context: Context) -> dict[str, str]:
    return result_files(cost_model(context), context.mapping, {}, ())


def _effort(result: Result) -> dict[str, Any]:
    return {"evaluations": result.evaluations, "search_seconds": round(result.search_seconds, 3)}
