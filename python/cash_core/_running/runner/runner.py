"""Keeps workers full until the search is done."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from ..._search.ask_tell import AskTell
from ..._spec.folders import remove_partial
from ..._spec.jobs import Job
from ..._spec.notes import LOG_COLUMNS
from ..._spec.summary import BEST_FIDELITY
from ...checkpoints import CheckpointStore
from ..calls.attempt import Attempt, Fault, MisuseError
from ..calls.stack import Call, Stack
from ..log import LOG
from ..workers.base import Answers, Finished, Route, Workers
from .deadline import Deadline
from .faults import Faults, work_of
from .ignored_arguments import IgnoredFidelity, IgnoredStart, ShortLoops
from .noise_repeats import note_repeat, to_repeat
from .paused_loops import PausedLoops
from .progress import Progress
from .snapshots import Snapshots, lost_winners
from .stacking import Stacker
from .stragglers import Stragglers
from .worker_health import Work

# With every worker stuck past its time-out, the run waits this many time-outs more.
_HUNG_TIMEOUTS, _HUNG_SECONDS = 10, 60.0
# An overdue job is backed up when a worker is idle, or at once if it has been running for this part
# of the whole run: the seeds behind it cannot count until it ends.
_HOLDS_UP = 0.05
# A cost must be positive, even that of a loop that had ended.
_LEAST_COST = 1e-9
# The score of a job that took fewer seconds shares a write to the journal with the next job.
_QUICK = 0.01


@dataclass(slots=True)
class _Running:
    job: Job
    since: float
    # False once the search has been told that it is lost. Its score may still come first.
    awaited: bool = True
    timed_out: bool = False
    # The stack that it leads.
    stack: Stack | None = None


@dataclass
class Runner:
    search: AskTell
    workers: Workers
    progress: Progress
    timeout: float | None = None
    retries: int = 2
    checkpoints: CheckpointStore | None = None
    # Whether a job that reports no cost is charged its seconds.
    timed: bool = False
    callbacks: Sequence[Callable[[Any, Job, float], object]] = ()
    deadline: Deadline | None = None
    # Whether to measure the noise between seeds, once the search has stopped by itself.
    repeats: bool = False
    # The most jobs that the oracle trains side by side.
    most_stacked: int = 1
    # Jobs shorter than this are never backed up, and the clock is read at least this often.
    least_backup_seconds: float = 30.0
    tick: float = 0.2

    def __post_init__(self) -> None:
        self._running: dict[int, _Running] = {}
        self._began = self._next_look = self._waited = self.workers.now()
        self._faults = Faults(self.search, self.workers, self.retries, self._tell)
        self._stragglers, self._paused = Stragglers(), PausedLoops(self.search)
        self._snapshots, self._ignored_start = Snapshots(self.search), IgnoredStart()
        self._rungs, self._summary = self.search._settings.fidelities, self.search._settings.summary
        self._ignored_fidelity = IgnoredFidelity(self._rungs)
        self._short_loops = ShortLoops()
        # Jobs that need no worker.
        self._answered: Answers = []
        # Jobs that ran out of memory beside others, and wait to be tried alone; and all that have.
        self._crowded_out: list[Job] = []
        self._tried_alone: set[Work] = set()
        self._holding = self._priced = False
        self._stacker = Stacker(self.search, self.most_stacked) if self.most_stacked > 1 else None

    def run(self) -> None:
        try:
            if self.workers.loops:
                self._paused.begin(set())
            while self._goes_on():
                self._fill()
                if self._holding:
                    self._commit()
                if self._running:
                    self._collect()
                elif self._faults.held:
                    self._faults.resolve()
                elif not self.search.done:
                    self.search.fail(self.search._jobs_out(), "not reported before run()")
                self.progress.show(self.search)
            if not self._running:
                self._restore_winners()
                if self.repeats:
                    self._measure_noise()
        except MisuseError:
            self.search._note(misused=True)
            raise
        finally:
            try:
                self._commit()
            finally:
                self._close()

    def _restore_winners(self) -> None:
        """Trains again the arms of the answer whose files were removed before they won."""
        for job in lost_winners(self.search, self.checkpoints):
            LOG.warning("The files of arm %d are gone, so it is trained once more.", job.arm)
            self.workers.submit(job, Route())
            while not (finished := self.workers.wait(self.tick)):
                pass
            if (attempt := finished[0][1]).fault is not None:
                raise RuntimeError(
                    f"arm {job.arm} has won, but its files are gone, and training it again failed. "
                    f"Nothing told is lost.\n\n{attempt.trace or attempt.reason}"
                )
            if attempt.folder:
                Snapshots(self.search).keep(job, attempt)

    def _measure_noise(self) -> None:
        """A repeat that fails, or that the time cuts short, only leaves less to judge by."""
        while jobs := to_repeat(self.search)[: self.workers.slots()]:
            if self.deadline and not self.deadline.allows(len(jobs) / self.workers.slots()):
                break
            began, waiting = self.workers.now(), {job.id: job for job in jobs}
            for job in jobs:
                self.workers.submit(job, Route())
            while waiting:
                late = self.workers.now() - began > (self.timeout or math.inf) * len(self._rungs)
                if late or (self.deadline and self.deadline.passed):
                    return
                for call, attempt in self.workers.wait(self.tick):
                    if own := waiting.pop(call.id, None):
                        note_repeat(self.search, own, attempt, self._cost(own, attempt))

    def _goes_on(self) -> bool:
        return not (self.deadline and self.deadline.passed) and not self.search.done

    def _hold(self) -> None:
        self._holding = True
        self.search._hold()

    def _commit(self) -> None:
        self._holding = False
        self.search._commit()

    def _close(self) -> None:
        origin = self.search._origin
        self.workers.close(origin.search)
        remove_partial(Path(origin.folders.directory, origin.search))
        self.search._hand_back()
        self.progress.close(self.search)

    def _free(self) -> int:
        slots = self.workers.slots()
        return (
            slots
            - len(self._running)
            + (min(self.workers.blocked(), slots) if self._running else 0)
        )

    def _submit(self, call: Call) -> None:
        job, stack = (call.jobs[0], call) if isinstance(call, Stack) else (call, None)
        self._running[job.id] = _Running(job, self.workers.now(), stack=stack)
        if self.workers.loops and (known := self._paused.known_answer(job)):
            self._answered.append((job, known))
            return
        self.workers.submit(call, Route(self._paused.of(job), self._faults.avoid(job)))
        if self.workers.loops and self.workers.alone and (to := self.workers.destination(job)):
            self._paused.lose(to, but=job)

    def _fill(self) -> None:
        if self.workers.benched:
            self._faults.health.review(idle=False)
        alone = bool(self._tried_alone) and any(
            work_of(running.job) in self._tried_alone and running.awaited
            for running in self._running.values()
        )
        if not alone and len(self._crowded_out) < self.workers.slots():
            self._ask()
        if self._crowded_out and not self._running:
            self._tried_alone.add(work_of(self._crowded_out[0]))
            self._submit(self._crowded_out.pop(0))
        if not self._running:
            self._faults.health.review(idle=True)

    def _ask(self) -> None:
        now = self.workers.now()
        if now >= self._next_look and self._free() > 0:
            self._next_look = now + self.tick
            self._back_up_straggler(_HOLDS_UP * (now - self._began))
        while (free := self._free()) > 0:
            # A paused loop must get its job before another takes its place.
            calls = (
                self._stacker.ask()
                if self._stacker
                else sorted(self.search.ask(free), key=lambda j: not self._paused.of(j))
            )
            for call in calls:
                self._submit(call)
            if not calls and not self._back_up_straggler(0.0):
                return

    def _back_up_straggler(self, least_seconds: float) -> bool:
        """Issues the longest overdue job again. Not under a budget, which would pay for both."""
        if self.search._settings.budget is not None:
            return False
        now, overdue = self.workers.now(), []
        least_seconds = max(least_seconds, self.least_backup_seconds)
        for running in self._running.values():
            # A second attempt at a paused loop would only queue behind the first.
            if (
                running.awaited
                and running.stack is None
                and now - running.since > least_seconds
                and not self._paused.of(running.job)
            ):
                unit_cost = self.search._unit_cost(running.job.arm)
                deadline = self._stragglers.deadline(running.job, unit_cost)
                if now - running.since > deadline and not self.workers.starting(running.job):
                    overdue.append((deadline, running.job.id))
        if overdue:
            running = self._running[max(overdue)[1]]
            running.awaited = False
            self._stragglers.back_up(running.job)
            self.search.fail(running.job, "slow, so it was also given to another worker")
        return bool(overdue)

    def _collect(self) -> None:
        if self.deadline is not None:
            self.deadline.thinking += self.workers.now() - self._waited
        finished, self._answered = self._answered or self.workers.wait(self.tick), []
        self._waited = self.workers.now()
        # Scores first: a fault may end the run.
        if len(finished) > 1:
            finished.sort(key=lambda pair: pair[1].fault is not None)
        for call, attempt in finished:
            running = self._running.pop(call.id)
            job = running.job
            if running.stack and self._stacker:
                if running.awaited:
                    self._take(self._stacker.parts(running.stack, attempt), True)
                continue
            if self.deadline is not None and self.workers.slots() == 1 and not attempt.worker:
                # It ran in this thread, for all that time.
                attempt.seconds = max(attempt.seconds, self._waited - running.since)
            self._take([(job, attempt)], running.awaited)
            if attempt.loop is not None and not self.workers.loops:
                self.workers.loops = True
                self._paused.note(job, attempt)
                self._paused.begin(set(self._running) | {job.id for job, _ in finished})
            elif self.workers.loops:
                self._paused.note(job, attempt)
        if self.timeout is not None:
            self._time_out(self.timeout)

    def _take(self, finished: Finished, awaited: bool) -> None:
        """Takes in what one call of the oracle came to."""
        for job, attempt in finished:
            if attempt.fault is None and self._summary != "last":
                self._summarise(job, attempt)
        # A sick GPU gives NaN too, but no finite score beside it.
        if not any(math.isfinite(attempt.score) for _, attempt in finished):
            for _, attempt in finished:
                if attempt.fault is None and attempt.worker:
                    attempt.fault = Fault.DIVERGED
                    attempt.reason = f"Diverged: the score was {attempt.score}"
        if scored := [pair for pair in finished if pair[1].fault is None]:
            self._tell(scored)
        for job, attempt in scored:
            self._faults.note_success(job, attempt)
        for job, attempt in finished:
            if attempt.fault is not None and awaited:
                self._fault(job, attempt)
                # A score beside it clears the worker.
                if scored:
                    self._faults.note_success(*scored[0])

    def _summarise(self, job: Job, attempt: Attempt) -> None:
        """Gives the attempt its arm's score so far."""
        so_far, peak = self.search._summarised(), attempt.peak
        if attempt.each is not None:
            attempt.score = so_far.mean(job, attempt.each)
            return
        own = peak[:2] if peak else (attempt.score, attempt.metrics.get(BEST_FIDELITY))
        # The files of a loop that began again are those of that run alone, and so is its score.
        if not (peak and peak.whole and math.isfinite(peak.score)):
            own = so_far.best(job, *own)
        attempt.score, attempt.metrics[BEST_FIDELITY] = own  # type: ignore[assignment]

    def _cost(self, job: Job, attempt: Attempt) -> float | None:
        if attempt.cost is not None:
            return attempt.cost
        if self.timed:
            return max(attempt.seconds, _LEAST_COST)
        if attempt.loop is None:
            return None
        stated = self.search._settings.unit_cost is not None
        return max(
            attempt.loop.trained * (self.search._unit_cost(job.arm) if stated else 1), _LEAST_COST
        )

    def _tell(self, finished: Finished) -> None:
        for job, attempt in finished:
            if attempt.loop is not None:
                self._short_loops.note(job, attempt)
                if attempt.loop.restarted:
                    self.search._note(restarted=[job.arm])
        if self.deadline is not None:
            self._hold()
            self.deadline.note(finished, self.workers.slots())
        for job, attempt in finished:
            if attempt.folder:
                self._snapshots.keep(job, attempt)
        # Callbacks and the store act on a score, so for them it must be in the journal.
        if attempt.seconds < _QUICK and not (attempt.folder or self.checkpoints or self.callbacks):
            self._hold()
        self._tell_scores(finished)
        if not self._priced and attempt.cost is None:
            # Only now is it known that the oracle reports no costs of its own.
            if self.timed:
                self.search._note(timed=True)
            elif self.search._settings.unit_cost is None:
                self.search._settings.check_budget()
        self._priced = True
        for job, attempt in finished:
            if attempt.source:
                self.progress.show_source(attempt.source, self.search)
            if attempt.folder:
                self._snapshots.tidy(job, attempt)
            if attempt.loop is None and attempt.shape is None:
                self._watch(job, attempt)
            if attempt.worker and attempt.shape is None:
                self._stragglers.note(job, attempt.seconds, self.search._unit_cost(job.arm))
        if self.checkpoints is not None:
            told = [job for job, _ in finished]
            self.checkpoints.tidy(self.search, told, writers=self.workers.slots() * len(told))
        for callback in self.callbacks:
            for job, attempt in finished:
                callback(self.search, job, attempt.score)

    def _tell_scores(self, finished: Finished) -> None:
        """Jobs that report the same things are told together."""

        def told(pair: tuple[Job, Attempt]) -> tuple[bool, list[str]]:
            return pair[1].cost is None, list(pair[1].metrics)

        for (_, names), alike in groupby(finished, told):
            jobs, attempts = zip(*alike, strict=True)
            costs: list[Any] = list(map(self._cost, jobs, attempts))
            metrics = {
                f"{name}_metric" if name in LOG_COLUMNS else name: [
                    a.metrics[name] for a in attempts
                ]
                for name in names
            }
            scores = [attempt.score for attempt in attempts]
            self.search._tell(jobs, scores, None if costs[0] is None else costs, metrics or None)

    def _watch(self, job: Job, attempt: Attempt) -> None:
        if self._summary == "mean":
            return
        if self._summary == "last":
            self._ignored_fidelity.note(job, attempt)
        if self._ignored_start.found:
            self.search.forget([job.arm])
            return
        if attempt.ignored_start:
            self._ignored_start.note(job, attempt.seconds)
        if self._ignored_start.found:
            LOG.warning("The oracle ignores job.start, so from now on jobs are charged in full.")
            self.search.forget(self.search._glance().log["arm"].unique())

    def _fault(self, job: Job, attempt: Attempt) -> None:
        if attempt.fault is Fault.MISUSE:
            raise MisuseError(attempt.reason.partition(": ")[2])
        if attempt.fault in (Fault.DIED, Fault.TIMED_OUT):
            self._paused.lose(attempt.worker)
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
        elif (
            attempt.fault is Fault.OUT_OF_MEMORY
            and self.workers.crowded
            and work_of(job) not in self._tried_alone
        ):
            self._crowded_out.append(job)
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
                worker = self.workers.worker_of(job)
                if self.workers.stop(job):
                    del self._running[job.id]
                if running.stack and self._stacker:
                    self._stacker.parts(running.stack, Attempt(fault=Fault.TIMED_OUT))
                elif awaited:
                    reason = f"TimeoutError: no result after {timeout:g} s"
                    self._fault(job, Attempt(fault=Fault.TIMED_OUT, reason=reason, worker=worker))
        full = len(self._running) >= self.workers.slots()
        if full and now - latest > max(_HUNG_SECONDS, _HUNG_TIMEOUTS * timeout):
            raise TimeoutError(
                "every worker hangs, and this executor cannot stop a job. Nothing told is lost; "
                "workers=n can stop and replace workers"
            )
