"""What to do about an attempt that gave no score: try again, fail the arm, or stop the run."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable

from ..._search.ask_tell import AskTell
from ..._spec.jobs import Job
from ..calls.attempt import Attempt, Fault, is_invalid
from ..workers.base import Finished, Workers
from .worker_health import Health, Work

# This many arms in a row with one kind of error point to the oracle, not to the arms. More are
# needed at a rung where some job has worked, or when they run out of memory or diverge.
_STREAK, _LONG_STREAK = 10, 50
# Where the error may be that of invalid settings, a streak must also be this unlikely, by the share
# of arms that have failed. Until a job has worked, it may be this long if it took only these
# seconds.
_UNLIKELY, _QUICK_STREAK, _QUICK_SECONDS = 1e-4, 300, 10.0
# Such an error is not retried once this many arms have had it on every try, and none has got past
# it.
_REPEATED = 3
# A first job that raises within these seconds, or this part of a usual one's, has trained nothing.
_AT_ONCE, _AT_ONCE_SHARE = 0.05, 0.2
# A job's faults are put down to their workers at most this often. One that comes first in a row of
# faults may have poisoned its worker, and uses up several of these.
_MOST_BLAME, _FIRST_IN_A_ROW = 18, 6
_NOT_RETRIED = (Fault.OUT_OF_MEMORY, Fault.RETURNED_NONE, Fault.DIVERGED)


def work_of(job: Job) -> Work:
    return job.arm, job.seed, job.rung


def _kind(attempt: Attempt) -> str:
    """The same for one error of several arms, whose numbers differ."""
    return re.sub(r"[-+]?\d[\d.e+-]*", "", attempt.reason)


class Faults:
    """A job out of retries stays out until the workers on which it failed have succeeded with
    others, and only then fails its arm. So neither a broken worker nor a broken oracle fails an
    arm, and the search can go on once they are mended.
    """

    def __init__(
        self, search: AskTell, workers: Workers, retries: int, tell: Callable[[Finished], None]
    ) -> None:
        self._search, self._workers, self._retries, self._tell = search, workers, retries, tell
        self.health = Health(workers)
        # The workers on which each work has failed, and those of them that have not worked since.
        self._strikes: dict[Work, list[str]] = defaultdict(list)
        self._unproved: dict[Work, set[str]] = defaultdict(set)
        self._failed_on: dict[Work, set[str]] = defaultdict(set)
        self._blamed: Counter[Work] = Counter()
        self._working_rungs: set[int] = set()
        self._worked: set[str] = set()
        self._deaths: Counter[Work] = Counter()
        self.held: dict[Work, tuple[Job, Attempt]] = {}
        # For each kind of error: the arms that had it on every try, and whether one got past it.
        self._repeated: dict[str, set[int]] = defaultdict(set)
        self._scored: set[int] = set()
        self._passing: set[str] = set()
        self._last_kind: dict[Work, str] = {}
        # The first jobs that worked and their seconds, the arms given up, and the seconds of
        # faults.
        self._started, self._start_seconds, self._given_up, self._wasted = 0, 0.0, 0, 0.0

    def avoid(self, job: Job) -> frozenset[str]:
        """A retry keeps away from the workers that failed it, and from those that are failing."""
        failed_on = self._failed_on.get(work_of(job)) if self._failed_on else None
        if not failed_on:
            return frozenset()
        both = frozenset([*failed_on, *self.health.streaks, *self._workers.benched]) - {""}
        return both if len(both) < self._workers.count() else frozenset(failed_on) - {""}

    def note_success(self, job: Job, attempt: Attempt) -> None:
        worker = attempt.worker
        if self._is_first(job):
            self._scored.add(job.arm)
            self._started += 1
            self._start_seconds += attempt.seconds
        if self._last_kind and (kind := self._last_kind.pop(work_of(job), None)):
            self._passing.add(kind)
        self._working_rungs.add(job.rung)
        self._worked.add(worker)
        for work in self.health.streaks.get(worker, ()):
            self._unproved[work].discard(worker)
        self.health.note_success(worker, work_of(job))
        for work in list(self.held):
            if all(not other or self._workers.gone(other) for other in self._unproved[work]):
                self._give_up(work)
        self.health.streaks.pop("", None)

    def note_fault(self, job: Job, attempt: Attempt) -> None:
        work, worker = work_of(job), attempt.worker
        # One death may be the machine's doing, whatever the worker does next.
        if attempt.fault is not Fault.DIED or self._deaths[work]:
            self._strikes[work].append(worker)
        if attempt.fault is Fault.DIED:
            self._deaths[work] += 1
        self._last_kind[work] = _kind(attempt)
        self._wasted += attempt.seconds
        invalid = is_invalid(attempt, self._is_first(job)) and attempt.fault is Fault.RAISED
        # Arms have had this error where others then worked, so it says nothing of a worker.
        known = self._always_repeats(attempt) and self._given_up >= _REPEATED
        self._unproved[work] |= set() if known else {worker}
        self._failed_on[work].add(worker)
        usual = self._start_seconds / max(1, self._started)
        if (
            invalid
            and self._is_first(job)
            and attempt.seconds < max(_AT_ONCE, _AT_ONCE_SHARE * usual)
        ):
            self._search._mark("refund", job)
        self.held[work] = job, attempt
        if attempt.fault is Fault.NO_SCORE and not self._working_rungs and self._retries:
            raise ValueError(attempt.reason.partition(": ")[2])
        if attempt.fault is Fault.AFTER_LAST_SCORE:
            raise RuntimeError(
                f"the loop of arm {job.arm} raised after its last score, so its model may not be "
                f"saved. Nothing told is lost.\n\n{attempt.trace}"
            )
        if attempt.fault is Fault.DISK_FULL and len(self._strikes[work]) > self._retries:
            raise OSError(f"the disk is full, and no checkpoint can be spared.\n\n{attempt.trace}")
        if not known and self.health.note_fault(worker, work, attempt.reason):
            self._blame_worker_for_all(worker)
        self._retry_if_allowed(work)
        if work in self.held and self._search._settings.axes:
            self._search._mark("suspect", job)
        if invalid and work in self.held:
            self._repeated[_kind(attempt)].add(job.arm)
        kind = attempt.reason.partition(":")[0]
        alike = [w for w, (_, its) in self.held.items() if its.reason.partition(":")[0] == kind]
        patient = job.rung in self._working_rungs or attempt.fault in (
            Fault.OUT_OF_MEMORY,
            Fault.DIVERGED,
        )
        streak = self._invalid_streak() if invalid else _LONG_STREAK if patient else _STREAK
        if len({arm for arm, _, _ in alike}) >= streak and (known or self.health.all_troubled()):
            if attempt.fault is not Fault.DIVERGED:
                raise self._broken()
            for other in alike:
                self._give_up(other)

    def _is_first(self, job: Job) -> bool:
        return not job.start and job.arm not in self._scored

    def _always_repeats(self, attempt: Attempt) -> bool:
        kind = _kind(attempt)
        return kind not in self._passing and len(self._repeated.get(kind, ())) >= _REPEATED

    def _invalid_streak(self) -> float:
        if not self._started:
            return _QUICK_STREAK if self._wasted < _QUICK_SECONDS else _LONG_STREAK
        failing = (self._given_up + 1) / (self._given_up + self._started + 1)
        return max(_LONG_STREAK, math.log(_UNLIKELY) / math.log(failing))

    def resolve(self) -> None:
        """Settles the held jobs when no other job is left that could clear their workers."""
        waiting = len(self.held)
        hopeful = self._working_rungs or not self.health.all_troubled()
        for worker in {worker for work in self.held for worker in self._unproved[work]} - {""}:
            if self.health.renew(worker):
                self._blame_worker_for_all(worker)
        for work in list(self.held):
            if hopeful and len(self._failed_on[work]) < self._workers.count():
                for worker in self._unproved[work] - {""}:
                    self._blame_worker(work, worker, 1)
        if len(self.held) < waiting:
            return
        erred = any(attempt.fault is not Fault.DIVERGED for _, attempt in self.held.values())
        if erred and not self._working_rungs and self._search.result().best is None:
            raise self._broken()
        for work in list(self.held):
            self._give_up(work)

    def _blame_worker_for_all(self, worker: str) -> None:
        for at, work in enumerate(self.health.streaks.get(worker, ())):
            self._blame_worker(
                work, worker, _FIRST_IN_A_ROW if at == 0 and worker in self._worked else 1
            )

    def _blame_worker(self, work: Work, worker: str, uses: int) -> None:
        # A job that kills worker after worker is the cause, though none of them has worked since.
        kills = self._deaths[work] > self._retries + 1 and len(self._failed_on[work]) > 1
        if worker in self._unproved[work] and self._blamed[work] < _MOST_BLAME and not kills:
            self._blamed[work] += uses
            self._unproved[work].remove(worker)
            self._strikes[work] = [other for other in self._strikes[work] if other != worker]
            self._retry_if_allowed(work)

    def _retry_if_allowed(self, work: Work) -> None:
        if work not in self.held:
            return
        job, attempt = self.held[work]
        hopeless = attempt.fault in _NOT_RETRIED or self._always_repeats(attempt)
        retries = 0 if hopeless else self._retries
        if len(self._strikes[work]) <= retries:
            self._search.fail(job, attempt.reason, retry=True)
            del self.held[work]

    def _give_up(self, work: Work) -> None:
        job, attempt = self.held[work]
        if attempt.fault is Fault.DIVERGED:
            self._tell([(job, attempt)])
        elif is_invalid(attempt, self._is_first(job)) and _kind(attempt) not in self._passing:
            self._search._mark("reject", job, reason=attempt.reason)
            self._given_up += 1
        else:
            self._search.fail(job, attempt.reason, retry=False)
        del self.held[work]

    def _broken(self) -> RuntimeError:
        job, attempt = next(reversed(self.held.values()))
        return RuntimeError(
            f"the last {len(self.held)} job(s) all failed, so the run has stopped; their arms are "
            f"not marked as failed. The last was arm {job.arm} at fidelity {job.fidelity}:\n\n"
            f"{attempt.trace or attempt.reason}"
        )
