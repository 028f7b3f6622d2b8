"""Runs jobs in worker processes, never more at once than the memory holds."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from dataclasses import dataclass, replace
from functools import cache

from matinee.recommender.comparison import jobs
from matinee.recommender.comparison.data import Plan
from matinee.recommender.comparison.jobs import Clock, Job
from matinee.recommender.comparison.metrics import Metrics
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Ratings
from matinee.recommender.schema.errors import BadInput, MatineeError

# A job's metrics, or why it has none.
Outcome = Metrics | str
# What a worker holds before any fit: the interpreter, the libraries and the compiled kernels.
WORKER_BYTES = 300 * 2**20


@dataclass(frozen=True)
class Machine:
    cores: int
    free_memory: int
    clock: Clock


class Runner:
    def __init__(
        self, ratings: Ratings, plan: Plan, machine: Machine, progress: Callable[[str, int], None]
    ) -> None:
        self.ratings, self.plan, self.progress = ratings, plan, progress
        self.outcomes: dict[Job, Outcome] = {}
        self.workers = max(1, min(machine.cores, machine.free_memory // (3 * WORKER_BYTES)))
        self.memory_budget = max(machine.free_memory - self.workers * WORKER_BYTES, 0)
        # Read by each worker as it starts. The workers fill the cores already.
        os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
        context = multiprocessing.get_context("spawn")
        shared = ratings, plan, machine.clock
        self.pool = futures.ProcessPoolExecutor(self.workers, context, _start_worker, shared)

    def run(self, batch: Sequence[Job]) -> dict[Job, Outcome]:
        try:
            for job, outcome in self._finished(batch):
                self.outcomes[job] = outcome
                self.progress(job.method, len(self.outcomes))
        except futures.BrokenExecutor:
            raise MatineeError(
                "a worker process died, most likely for lack of memory; try --jobs 1"
            ) from None
        return self.outcomes

    def _finished(self, batch: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        waiting: dict[Job, int] = {}
        for trial in sorted({job.trial for job in batch}):
            train, _ = self.plan.train_and_test(self.ratings, trial)
            waiting |= {job: job.memory_needed(train) for job in batch if job.trial == trial}
        for job, needed in list(waiting.items()):
            try:
                registry.require_memory(job.method, needed, self.memory_budget)
            except BadInput as refusal:
                del waiting[job]
                yield job, str(refusal)

        running: dict[futures.Future, tuple[Job, int]] = {}
        while waiting or running:
            for job in list(waiting):
                if len(running) == self.workers:
                    break
                if waiting[job] + sum(used for _, used in running.values()) <= self.memory_budget:
                    running[self.pool.submit(_work, job)] = job, waiting.pop(job)
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                yield running.pop(future)[0], future.result()


_shared: tuple[Ratings, Plan, Clock]


def _start_worker(ratings: Ratings, plan: Plan, clock: Clock) -> None:
    global _shared
    _shared = ratings, plan, clock
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(job: Job) -> Outcome:
    try:
        if not job.validating:
            _warm_up(job._replace(trial=0))
        return jobs.run(job, *_shared)
    except BadInput as refusal:
        return str(refusal)
    except MemoryError:
        return f"{job.method} ran out of memory; use fewer ratings or another method"
    except ZeroDivisionError:
        return f"Surprise's {job.method} divides by zero on these ratings; try other settings"


@cache
def _warm_up(job: Job) -> None:
    """Run on a few rows first, so that imports and compilation are not timed."""
    ratings, _, clock = _shared
    with contextlib.suppress(BadInput, ZeroDivisionError):
        jobs.run(job, replace(ratings.take(slice(100)), catalogue=None), Plan(), clock)
