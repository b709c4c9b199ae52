"""Runs jobs on processes of this machine.

A process pool would fail every waiting job when one worker dies, and would outlive a parent that is killed.
"""

import multiprocessing
import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, wait

from mapper.sweep.jobs import Job, Outcome, Status, run_job

_TRIES = 2


def run_locally(jobs: Sequence[Job], workers: int) -> Generator[Outcome, None, None]:
    """Yields outcomes as they come. A job whose process dies gets one more try."""
    waiting, deaths = deque(jobs), Counter[str]()
    crew: list[_Worker] = []
    try:
        while waiting or any(worker.job for worker in crew):
            idle = [worker for worker in crew if worker.job is None]
            while waiting and (idle or len(crew) < workers):
                if not idle:
                    crew.append(_Worker())
                    idle.append(crew[-1])
                idle.pop().start(waiting.popleft())
            ready = wait([worker.pipe for worker in crew if worker.job])
            for worker in [worker for worker in crew if worker.pipe in ready]:
                job, outcome = worker.finish()
                if outcome:
                    yield outcome
                    continue
                crew.remove(worker)
                deaths[job.name] += 1
                cause = f"its process died {_TRIES} times, last with exit code {worker.stop()}"
                if deaths[job.name] < _TRIES:
                    waiting.append(job)
                else:
                    yield Outcome(job.name, Status.ERROR, f"{cause}; if memory ran out, use fewer --workers")
    finally:
        for worker in crew:
            worker.stop()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker:
    def __init__(self) -> None:
        spawning = multiprocessing.get_context("spawn")
        self.pipe, far_end = spawning.Pipe()
        self.job: Job | None = None
        self._process = spawning.Process(target=_serve, args=(far_end,), daemon=True)
        with _deaf_to_interrupts():
            self._process.start()
        far_end.close()

    def start(self, job: Job) -> None:
        self.job = job
        with suppress(OSError):  # a dead process shows itself in `finish`
            self.pipe.send(job)

    def finish(self) -> tuple[Job, Outcome | None]:
        assert self.job is not None
        job, self.job = self.job, None
        try:
            return job, self.pipe.recv()
        except (EOFError, OSError):
            return job, None

    def stop(self) -> int | None:
        self._process.kill()
        self._process.join()
        self.pipe.close()
        return self._process.exitcode


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """A process that starts in this block inherits that, and prints no traceback for a Ctrl-C during its imports."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield


def _serve(pipe: Connection) -> None:
    # A search that Ctrl-C cut short would pass for a finished job.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):
        while True:
            pipe.send(run_job(pipe.recv()))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
