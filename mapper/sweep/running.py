"""Runs the jobs of a sweep that are not finished yet."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mapper.report import MOST_COMPARED, comparison_report
from mapper.sweep.cluster import run_on_cluster
from mapper.sweep.folder import TABLE, begin_sweep, check_sweep_folder, is_finished, record, sweep_rows
from mapper.sweep.grid import expand
from mapper.sweep.local import run_locally, usable_cores
from mapper.sweep.spec import read_spec
from simulator import StmapError
from simulator.csv_rows import csv_text
from simulator.files import PathLike, write_together
from simulator.results import REPORT
from simulator.schedule.targets import whole

_MOST_WORKERS = 1024
_WORK_PER_TABLE = 50  # a sweep runs this many times as long as writing results.csv took, before it does so again


class Summary(NamedTuple):
    rows: list[dict[str, Any]]
    ran: int  # jobs, in this run


def run_sweep(
    spec: PathLike,
    out: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    notice: Callable[[str], None] = lambda _: None,
) -> Summary:
    if workers is not None and scheduler is not None:
        raise StmapError("--workers counts local processes, and a cluster has its own; give it or --scheduler")
    if workers is not None and whole(workers, "--workers") > _MOST_WORKERS:
        raise StmapError(f"--workers is {workers}; the limit is {_MOST_WORKERS:,}")
    folder, cells = check_sweep_folder(out), expand(read_spec(spec), notice)
    begin_sweep(folder, [(cell.job.name, cell.labels) for cell in cells])
    jobs = {cell.job.name: cell.job for cell in cells}
    due = [job for name, job in jobs.items() if not is_finished(folder, name)]
    if len(due) < len(jobs):
        notice(f"{len(jobs) - len(due):,} of {len(jobs):,} jobs are finished already")
    remote = scheduler is not None and due
    outcomes = run_on_cluster(due, str(scheduler), notice) if remote else run_locally(due, workers or usable_cores())
    next_table = 0.0
    try:
        with closing(outcomes):
            for done, outcome in enumerate(outcomes, start=len(jobs) - len(due) + 1):
                record(folder, outcome)
                notice(f"[{done}/{len(jobs)}] {outcome.name}: {outcome.reason or outcome.status}")
                if (started := time.monotonic()) >= next_table:
                    _write_table(folder)
                    next_table = started + _WORK_PER_TABLE * (time.monotonic() - started)
    except BaseException:
        with suppress(StmapError):
            _write_table(folder)
        raise
    rows = _write_table(folder)
    if len(rows) <= MOST_COMPARED:
        write_together(folder, {REPORT: comparison_report(rows)})
    return Summary(rows, len(due))


def _write_table(folder: Path) -> list[dict[str, Any]]:
    rows = sweep_rows(folder)
    write_together(folder, {TABLE: csv_text(rows)})
    return rows
