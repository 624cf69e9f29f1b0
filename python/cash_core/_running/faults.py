"""What to do about an attempt that gave no score: try again, fail the arm, or stop the run."""

from __future__ import annotations

from collections import Counter

from .._search.driven import Driven
from .._spec.jobs import Job
from .attempt import Attempt, Fault

# This many arms in a row with one kind of error point to the oracle, not to the arms. More are
# needed at a rung where some job has worked, or when they run out of memory.
_STREAK, _LONG_STREAK = 10, 50


class Faults:
    """A job out of retries stays out until another job succeeds, and only then fails its arm. So a
    broken oracle fails no arm, and the search can go on once the oracle is mended."""

    def __init__(self, search: Driven, retries: int) -> None:
        self._search, self._retries = search, retries
        self._tries: Counter[tuple[int, int, int]] = Counter()
        self._working_rungs: set[int] = set()
        self.held: list[tuple[Job, Attempt]] = []

    def note_success(self, job: Job) -> None:
        self._working_rungs.add(job.rung)
        if self.held:
            self._fail_held()

    def note_fault(self, job: Job, attempt: Attempt) -> None:
        work = (job.arm, job.seed, job.rung)
        self._tries[work] += 1
        if attempt.fault is not Fault.OUT_OF_MEMORY and self._tries[work] <= self._retries:
            if attempt.fault is Fault.NO_SCORE and not self._working_rungs:
                self.held.append((job, attempt))
                raise ValueError(attempt.reason.partition(": ")[2])
            self._search.fail(job, attempt.reason, retry=True)
            return
        self.held.append((job, attempt))
        if attempt.fault is Fault.DISK_FULL:
            raise OSError(f"the disk is full, and no checkpoint can be spared.\n\n{attempt.trace}")
        kind = attempt.reason.partition(":")[0]
        arms = {other.arm for other, its in self.held if its.reason.partition(":")[0] == kind}
        patient = job.rung in self._working_rungs or attempt.fault is Fault.OUT_OF_MEMORY
        if len(arms) >= (_LONG_STREAK if patient else _STREAK):
            raise self._broken()

    def resolve(self) -> None:
        """Settles the held jobs when no other job is left that could clear the oracle."""
        if not self._working_rungs and self._search.result().best is None:
            raise self._broken()
        self._fail_held()

    def _fail_held(self) -> None:
        while self.held:
            job, attempt = self.held[-1]
            self._search.fail(job, attempt.reason, retry=False)
            self.held.pop()

    def _broken(self) -> RuntimeError:
        job, attempt = self.held[-1]
        return RuntimeError(
            f"the last {len(self.held)} job(s) all failed, so the run has stopped; their arms are "
            f"not marked as failed. The last was arm {job.arm} at fidelity {job.fidelity}:\n\n"
            f"{attempt.trace or attempt.reason}"
        )
