"""Runs a job in several processes side by side, and stops them all on Ctrl-C."""

import pickle
import signal
import threading
from contextlib import suppress
from dataclasses import replace

from mapper.passes.cores import core_orders
from mapper.run.jobs import Job, Outcome, Watcher, run_job
from mapper.run.pool import ProcessPool, WorkerDied, handling_interrupts, stop_requested
from simulator import StmapError


def run_workers(job: Job, workers: int, watcher: Watcher) -> list[Outcome]:
    """This process is the first worker. It alone reports to `watcher` and keeps the checkpoint."""
    if workers > 1:
        try:
            pickle.dumps((job.flow, job.searcher))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            remedy = "define its functions at the top of a module"
            raise StmapError(f"workers cannot be sent this flow or searcher ({error}); {remedy}") from None
        job.context.evaluate()  # so that the kernels are compiled once, not by every worker
        job = _divide_budget(job, workers)
    stop = threading.Event()

    def stop_all(_signal: int, _frame: object) -> None:
        """The first Ctrl-C ends the search with what it has. The second acts as usual."""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop.set()
        pool.request_stop()

    with ProcessPool(workers - 1) as pool, handling_interrupts(stop_all):
        others = [pool.submit(_work, _job_for_worker(job, worker)) for worker in range(1, workers)]
        outcomes = [run_job(job, watcher, stop)]
        for other in others:
            with suppress(WorkerDied):
                outcomes.append(other.result())
    if len(outcomes) < workers:
        watcher.notice("A worker died, and its search is lost; if memory ran out, use fewer --workers")
    if stop.is_set():
        watcher.notice("Interrupted: keeping the best mapping so far")
    return outcomes


def _divide_budget(job: Job, workers: int) -> Job:
    """Each worker's count starts at what a resumed run has spent, and it gets an equal share of the rest."""
    if job.evals is None:
        return job
    carried = job.progress.evaluations if job.progress else 0
    return replace(job, evals=carried + -(-max(job.evals - carried, 0) // workers))


def _job_for_worker(job: Job, worker: int) -> Job:
    """Much of a flow draws no random numbers, so each worker also starts from another order of the cores."""
    context = job.context.fork()
    if not job.started:
        orders = core_orders(context.chip)
        context.bind(dict(enumerate(map(context.chip.position, orders[(worker - 1) % len(orders)]))))
    progress = job.progress and job.progress._replace(history=[], front=[])
    return replace(job, context=context, seed=job.seed + 1_000_003 * worker, out=None, progress=progress)


def _work(job: Job) -> Outcome:
    return run_job(job, Watcher(), stop_requested)
