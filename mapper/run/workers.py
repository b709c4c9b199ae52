"""Runs a job in several processes side by side, and stops them all on Ctrl-C."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from multiprocessing.connection import Connection

from mapper.passes.cores import core_orders
from mapper.run.jobs import Job, Outcome, Watcher, run_job
from simulator import StmapError

_told_to_stop = threading.Event()  # in a worker


def run_workers(job: Job, workers: int, watcher: Watcher) -> list[Outcome]:
    """This process is the first worker: it alone is watched, and keeps the checkpoint."""
    stop = threading.Event()
    if workers == 1:
        with _on_interrupt(stop.set):
            outcomes = [run_job(job, watcher, stop)]
    else:
        outcomes = _side_by_side(_shared_out(job, workers), workers, watcher, stop)
    if stop.is_set():
        watcher.notice("Interrupted: keeping the best mapping so far")
    return outcomes


def _side_by_side(job: Job, workers: int, watcher: Watcher, stop: threading.Event) -> list[Outcome]:
    try:
        pickle.dumps((job.flow, job.searcher))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise StmapError(
            f"workers cannot be sent this flow or searcher ({error}); define its functions at the top of a module"
        ) from None
    job.context.evaluate()  # so that the kernels are compiled once, not by every worker
    spawning = multiprocessing.get_context("spawn")
    # The workers search while this pipe is open, so that an error or a kill here ends them too.
    theirs, mine = spawning.Pipe(duplex=False)

    def stop_all() -> None:
        stop.set()
        mine.close()

    with theirs, ProcessPoolExecutor(workers - 1, spawning, _follow_parent, (theirs,)) as pool, mine:
        # Workers inherit this, or a terminal's Ctrl-C would kill those that are still starting.
        with _handling_interrupts(signal.SIG_IGN):
            others = [pool.submit(_work, _varied(job, worker)) for worker in range(1, workers)]
        with _on_interrupt(stop_all):
            outcomes = [run_job(job, watcher, stop)]
            try:
                outcomes.extend(other.result() for other in others)
            except BrokenExecutor:
                watcher.notice("A worker died, and its search is lost; if memory ran out, use fewer --workers")
    return outcomes


def _shared_out(job: Job, workers: int) -> Job:
    """Each worker counts on from what an earlier run spent, and gets its share of the rest."""
    if job.evals is None:
        return job
    carried = job.progress.evaluations if job.progress else 0
    return replace(job, evals=carried + -(-max(job.evals - carried, 0) // workers))


def _varied(job: Job, worker: int) -> Job:
    """Much of a flow draws no random numbers, so each worker also starts from another order of the cores."""
    context = job.context.fork()
    if not job.started:
        orders = core_orders(context.chip)
        context.bind(dict(enumerate(map(context.chip.position, orders[(worker - 1) % len(orders)]))))
    progress = job.progress and job.progress._replace(history=[], front=[])
    return replace(job, context=context, seed=job.seed + 1_000_003 * worker, out=None, progress=progress)


def _work(job: Job) -> Outcome:
    return run_job(job, Watcher(), _told_to_stop)


def _follow_parent(pipe: Connection) -> None:
    def follow() -> None:
        pipe.poll(None)
        _told_to_stop.set()
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)  # an orphan would wait for its next job for ever

    threading.Thread(target=follow, daemon=True).start()


@contextmanager
def _handling_interrupts(handler: Callable[[int, object], None] | signal.Handlers) -> Iterator[None]:
    """A caller's own handler is left in place."""
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not usual or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _on_interrupt(stop: Callable[[], None]) -> AbstractContextManager[None]:
    """The first Ctrl-C ends the search with what it has, and the second acts as usual."""

    def handler(_signal: int, _frame: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop()

    return _handling_interrupts(handler)
