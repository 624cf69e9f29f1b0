"""Keeps workers full until the search is done."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .._search.driven import Driven
from .._spec.jobs import Job
from .._spec.notes import LOG_COLUMNS
from ..checkpoints import CheckpointStore
from .attempt import Attempt, Fault
from .faults import Faults
from .progress import Progress
from .stragglers import Stragglers
from .workers import Workers

# With every worker stuck past its time-out, the run waits this many time-outs more.
_HUNG_TIMEOUTS, _HUNG_SECONDS = 10, 60.0
# An overdue job is backed up when a worker is idle, or at once if it has been running for this part
# of the whole run: the seeds behind it cannot count until it ends.
_HOLDS_UP = 0.05


@dataclass
class _Running:
    job: Job
    since: float
    # False once the search has been told that it is lost. Its score may still come first.
    awaited: bool = True
    timed_out: bool = False


@dataclass
class Runner:
    search: Driven
    workers: Workers
    progress: Progress
    timeout: float | None = None
    retries: int = 2
    checkpoints: CheckpointStore | None = None
    # Whether a job that reports no cost is charged its seconds.
    timed: bool = False
    # Jobs shorter than this are never backed up, and the clock is read at least this often.
    least_backup_seconds: float = 30.0
    tick: float = 0.2

    def __post_init__(self) -> None:
        self._running: dict[int, _Running] = {}
        self._began = self._next_look = self.workers.now()
        self._faults = Faults(self.search, self.retries)
        self._stragglers = Stragglers()

    def run(self) -> None:
        try:
            while not self.search.done:
                self._fill()
                if self._running:
                    self._collect()
                elif self._faults.held:
                    self._faults.resolve()
                elif not self.search.done:
                    self.search.fail(self.search._jobs_out(), "not reported before run()")
                self.progress.show(self.search)
        finally:
            self.workers.close()
            self.search._hand_back()
            self.progress.close(self.search)

    def _fill(self) -> None:
        now = self.workers.now()
        if now >= self._next_look and len(self._running) < self.workers.slots():
            self._next_look = now + self.tick
            self._back_up_straggler(_HOLDS_UP * (now - self._began))
        while (free := self.workers.slots() - len(self._running)) > 0:
            jobs = self.search.ask(free)
            for job in jobs:
                self._running[job.id] = _Running(job, self.workers.now())
                self.workers.submit(job)
            if not len(jobs) and not self._back_up_straggler(0.0):
                return

    def _back_up_straggler(self, least_seconds: float) -> bool:
        """Issues the longest overdue job again. Not under a budget, which would pay for both."""
        if self.search._settings.budget is not None:
            return False
        now, overdue = self.workers.now(), []
        least_seconds = max(least_seconds, self.least_backup_seconds)
        for running in self._running.values():
            if running.awaited and now - running.since > least_seconds:
                unit_cost = self.search._unit_cost(running.job.arm)
                deadline = self._stragglers.deadline(running.job, unit_cost)
                if now - running.since > deadline:
                    overdue.append((deadline, running.job.id))
        if overdue:
            running = self._running[max(overdue)[1]]
            running.awaited = False
            self._stragglers.back_up(running.job)
            self.search.fail(running.job, "slow, so it was also given to another worker")
        return bool(overdue)

    def _collect(self) -> None:
        finished = self.workers.wait(self.tick)
        # Scores first: a fault may end the run.
        for job, attempt in sorted(finished, key=lambda pair: pair[1].fault is not None):
            running = self._running.pop(job.id)
            if attempt.fault is None:
                self._tell(job, attempt)
            elif running.awaited:
                self._fault(job, attempt)
        if self.timeout is not None:
            self._time_out(self.timeout)

    def _tell(self, job: Job, attempt: Attempt) -> None:
        cost = attempt.cost
        if cost is None and self.timed:
            cost = max(attempt.seconds, 1e-9)
        metrics = {
            f"{name}_metric" if name in LOG_COLUMNS else name: value
            for name, value in attempt.metrics.items()
        }
        self.search.tell(job, attempt.score, cost=cost, metrics=metrics or None)
        self._faults.note_success(job)
        if self.workers.slots() > 1:
            self._stragglers.note(job, attempt.seconds, self.search._unit_cost(job.arm))
        if self.checkpoints is not None:
            self.checkpoints.tidy(self.search, [job], writers=self.workers.slots())

    def _fault(self, job: Job, attempt: Attempt) -> None:
        if job.id not in self.search._jobs_out().id:
            return  # Another attempt at its work has counted.
        if attempt.fault is Fault.NO_CHECKPOINT and job.start > 0:
            self.search.forget([job.arm])
            self.search.fail(job, attempt.reason)
        elif (
            attempt.fault is Fault.DISK_FULL
            and self.checkpoints is not None
            and self.checkpoints._make_room(self.search)
        ):
            self.search.fail(job, attempt.reason)
        else:
            self._faults.note_fault(job, attempt)

    def _time_out(self, timeout: float) -> None:
        now, latest = self.workers.now(), -math.inf
        for running in list(self._running.values()):
            job = running.job
            if self.workers.starting(job):
                running.since = now
            latest = max(latest, running.since)
            if now - running.since > timeout and not running.timed_out:
                awaited, running.awaited, running.timed_out = running.awaited, False, True
                if self.workers.stop(job):
                    del self._running[job.id]
                if awaited:
                    reason = f"TimeoutError: no result after {timeout:g} s"
                    self._fault(job, Attempt(fault=Fault.LOST, reason=reason))
        full = len(self._running) >= self.workers.slots()
        if full and now - latest > max(_HUNG_SECONDS, _HUNG_TIMEOUTS * timeout):
            raise TimeoutError(
                "every worker hangs, and this executor cannot stop a job. Nothing told is lost; "
                "workers=n can stop and replace workers"
            )
