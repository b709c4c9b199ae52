"""Runs the jobs of a sweep that are not finished yet."""

import os
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import as_completed
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mapper.report import MOST_COMPARED, comparison_report
from mapper.results import sweep_folder
from mapper.results.sweep_folder import Outcome, Status
from mapper.run.pool import ProcessPool, WorkerDied
from mapper.sweep.cluster import run_on_cluster
from mapper.sweep.grid import expand
from mapper.sweep.jobs import Job, run_job
from mapper.sweep.spec import read_spec
from simulator import StmapError
from simulator.csv_rows import csv_text
from simulator.files import PathLike, write_together
from simulator.results import REPORT
from simulator.schedule.targets import checked_int

_MOST_WORKERS = 1024
_TRIES = 2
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
    if workers is not None and checked_int(workers, "--workers") > _MOST_WORKERS:
        raise StmapError(f"--workers is {workers}; the limit is {_MOST_WORKERS:,}")
    folder = sweep_folder.check_sweep_folder(out)
    points = expand(read_spec(spec), notice)
    sweep_folder.begin_sweep(folder, [(point.job.name, point.labels) for point in points])
    jobs = {point.job.name: point.job for point in points}
    pending = [job for name, job in jobs.items() if not sweep_folder.is_finished(folder, name)]
    if len(pending) < len(jobs):
        notice(f"{len(jobs) - len(pending):,} of {len(jobs):,} jobs are finished already")
    remote = scheduler is not None and pending
    outcomes = run_on_cluster(pending, str(scheduler), notice) if remote else run_locally(pending, workers)
    next_table = 0.0
    try:
        with closing(outcomes):
            for done, outcome in enumerate(outcomes, start=len(jobs) - len(pending) + 1):
                sweep_folder.record_outcome(folder, outcome)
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
    return Summary(rows, len(pending))


def run_locally(jobs: Sequence[Job], workers: int | None) -> Generator[Outcome, None, None]:
    """Yields outcomes as they come. A job whose process dies gets one more try."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ProcessPool(min(workers or cores, len(jobs))) as pool:
        names = {pool.submit(run_job, job, _TRIES): job.name for job in jobs}
        for future in as_completed(names):
            name = names.pop(future)  # so that the job's files do not stay in memory
            try:
                yield future.result()
            except WorkerDied as exit_code:
                cause = f"its process died {_TRIES} times, last with exit code {exit_code}"
                yield Outcome(name, Status.ERROR, f"{cause}; if memory ran out, use fewer --workers")


def _write_table(folder: Path) -> list[dict[str, Any]]:
    rows = sweep_folder.sweep_rows(folder)
    write_together(folder, {sweep_folder.TABLE: csv_text(rows)})
    return rows
