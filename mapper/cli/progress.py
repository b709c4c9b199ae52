"""The progress bar of a search."""

import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from mapper.cli.output import tell
from mapper.run.jobs import Watcher
from mapper.search.state import Search

_REDRAW_SECONDS = 0.1


class ProgressBar(Watcher):
    """Draws on standard error, and only if that is a terminal."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self.bar = Progress(
            TextColumn("{task.description:<12}"),
            BarColumn(bar_width=24),
            TaskProgressColumn(),
            TextColumn("{task.fields[best]}"),
            console=console,
            auto_refresh=False,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task, self._due = self.bar.add_task("planning", total=1, best=""), 0.0

    def notice(self, message: str) -> None:
        tell(message)

    def advance(self, search: Search) -> None:
        if search.best and (now := time.monotonic()) >= self._due:
            self._due, metrics = now + _REDRAW_SECONDS, search.best.metrics
            best = f"{metrics.latency_cycles:,} cycles, {metrics.energy_pj / 1e6:,.1f} uJ"
            self.bar.update(
                self._task, completed=search.budget.used, description=search.module, best=best, refresh=True
            )
