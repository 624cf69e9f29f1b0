"""Finds an oracle that does not train what its jobs ask for, from several jobs together."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from ..._spec.jobs import Job
from ..calls.attempt import Attempt, MisuseError

# Shorter jobs say more of the machine than of the training, and waste little.
_LEAST_SECONDS = 0.01
# A job tells only if starting again would take this many times as long as going on.
_CLEAR = 1.3
# The jobs that it takes, and the part of them that must look as if they had started again.
_ENOUGH, _MOST = 5, 0.8
# So many loops that all end at one fidelity did not stop early of their own accord.
_ALL_ENDED = 5


class IgnoredFidelity:
    """An oracle that trains in full whatever it is asked, and so spends far more than is said."""

    def __init__(self, fidelities: Sequence[float]) -> None:
        # With even steps, an oracle that trains one step a call has no need to look.
        steps = {b - a for a, b in pairwise([0, *fidelities])}
        self._cleared, self._unread, self._same = len(steps) == 1, 0, 0
        self._first: dict[tuple[int, int], tuple[float, float, float]] = {}

    def note(self, job: Job, attempt: Attempt) -> None:
        if self._cleared or attempt.seconds < _LEAST_SECONDS:
            return
        self._unread += attempt.ignored_fidelity
        if self._unread >= _ENOUGH:
            raise MisuseError(
                f"the oracle never read job.fidelity in {_ENOUGH} jobs, so it cannot have trained "
                "only as far as asked. Train to job.fidelity, or yield a score after each epoch; "
                f"or, if it can only train in full, pass fidelities=[{job.final_fidelity:g}]"
            )
        now = job.fidelity, attempt.score, attempt.seconds
        fidelity, score, seconds = self._first.setdefault((job.arm, job.seed), now)
        if attempt.score != score:
            self._cleared, self._first = True, {}
        elif job.fidelity >= 2 * fidelity and 0.5 < attempt.seconds / seconds < _CLEAR:
            self._same += 1
            scores = {score for _, score, _ in self._first.values()}
            # Arms that have yet to learn anything tie with each other too.
            if self._same >= _ENOUGH and len(scores) > _MOST * len(self._first):
                raise MisuseError(
                    f"in {_ENOUGH} jobs, longer training gave the very same score in the same "
                    "time, so the oracle ignores its fidelity. Train to job.fidelity; or, if it "
                    f"can only train in full, pass fidelities=[{job.final_fidelity:g}]"
                )


class ShortLoops:
    """Loops that all end at the same point, far below the top rung, count in another unit."""

    def __init__(self) -> None:
        self._ends: dict[int, float] = {}
        self._furthest = 0.0

    def note(self, job: Job, attempt: Attempt) -> None:
        assert attempt.loop is not None
        end = attempt.loop.reached
        self._furthest = max(self._furthest, end)
        if not attempt.loop.ended or self._furthest > job.final_fidelity / 2:
            return
        self._ends[job.arm] = end
        # A pair the wrong way round, with a score that rises, has an epoch for its score.
        swapped = end != int(end) and attempt.score == job.final_fidelity
        if swapped:
            raise MisuseError(
                f"a loop ended at the fidelity {end:g} with the score {attempt.score:g}. A pair "
                "is (fidelity, score), and `report` takes (score, fidelity)"
            )
        enough = end > 1 and len(self._ends) >= _ALL_ENDED
        if enough and all(other == self._furthest for other in self._ends.values()):
            raise MisuseError(
                f"all {len(self._ends)} loops that ended did so at the fidelity {end:g}, and the "
                f"top rung is {job.final_fidelity:g}. Count both in one unit: give the fidelity "
                f"with each score, or pass fidelities={end:g}"
            )


class IgnoredStart:
    """An oracle that ignores `job.start`, and so trains more than a resumed job is charged for."""

    def __init__(self) -> None:
        # For each arm, the length and the seconds of its longest job from scratch.
        self._fresh: dict[int, tuple[float, float]] = {}
        self._votes: list[bool] = []
        self.found = False

    def note(self, job: Job, seconds: float) -> None:
        if seconds < _LEAST_SECONDS / 2 or self.found or len(self._votes) >= 2 * _ENOUGH:
            return
        if not job.start:
            self._fresh[job.arm] = max(self._fresh.get(job.arm, (0, 0)), (job.fidelity, seconds))
        elif job.arm in self._fresh:
            length, took = self._fresh[job.arm]
            # Its overhead is in that pace too, so this errs long.
            going_on = took / length * max(length, job.fidelity - job.start)
            again = took / length * job.fidelity
            if again >= _CLEAR * going_on:
                self._votes.append((going_on + again) / 2 < seconds < _CLEAR * again)
                enough = len(self._votes) >= _ENOUGH
                self.found = enough and sum(self._votes) >= _MOST * len(self._votes)
