"""Which workers work. One that keeps failing is benched, and others try its jobs: if they succeed,
it was the worker's fault."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

from ..log import LOG
from ..workers.base import Workers

# An arm, a seed and a rung.
Work = tuple[int, int, int]

# Faults in a row: to be benched, and to be given a fresh process.
_SUSPECT, _POISONED = 3, 5
# A job that poisons its process may also be the first to run in the next ones.
_RENEWALS = 4
# This many of its jobs must succeed elsewhere for a worker to be found broken.
_PROOF = 2
# One that is found broken again stays benched for this many seconds, and twice as long each time.
_BENCHED = 60.0


@dataclass
class _Doubt:
    open: set[Work]
    reason: str
    passed: int = 0
    until: float = math.inf


class Health:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        # Each worker's faults since its last success.
        self.streaks: dict[str, list[Work]] = {}
        self._doubts: dict[str, _Doubt] = {}
        self._found_broken: Counter[str] = Counter()
        # The fresh processes that each may still get. A success shows that it can work at all.
        self._renewals: Counter[str] = Counter()

    def note_success(self, worker: str, work: Work) -> None:
        self._renewals[worker] = _RENEWALS
        if not self.streaks:
            return
        self.streaks.pop(worker, None)
        self._found_broken.pop(worker, None)
        self._release(worker)
        for name, doubt in list(self._doubts.items()):
            doubt.passed += work in doubt.open
            self._settle(name, work)

    def note_fault(self, worker: str, work: Work, reason: str) -> bool:
        """Returns whether the worker's faults in a row should be forgiven."""
        for name in self._doubts.keys() - {worker}:
            self._settle(name, work)
        streak = self.streaks.setdefault(worker, [])
        streak.append(work)
        if len(set(streak)) >= _POISONED and self.renew(worker):
            return True
        if worker in self._doubts:
            return True
        others = self._workers.count() - 1 - sum(not self._workers.gone(w) for w in self._doubts)
        if worker and others > 0 and len(streak) % _SUSPECT == 0:
            self._doubts[worker] = _Doubt(set(streak[-_SUSPECT:]), reason)
            self._workers.benched = frozenset(self._doubts)
            return True
        return False

    def renew(self, worker: str) -> bool:
        """Gives a fresh process to a worker that used to work."""
        renewed = self._renewals[worker] > 0 and self._workers.renew(worker)
        self._renewals[worker] -= renewed
        return renewed

    def all_troubled(self) -> bool:
        present = [
            worker for worker in self.streaks if not worker or not self._workers.gone(worker)
        ]
        return "" in self.streaks or len(present) >= self._workers.count()

    def review(self, idle: bool) -> None:
        """Lets back the workers whose time is up. With the others `idle`, no verdict is coming."""
        for name, doubt in list(self._doubts.items()):
            if self._workers.now() >= doubt.until or (idle and doubt.until == math.inf):
                self._release(name)

    def _settle(self, name: str, work: Work) -> None:
        doubt = self._doubts[name]
        doubt.open.discard(work)
        if doubt.until < math.inf:
            return
        if doubt.passed >= _PROOF:
            self._found_broken[name] += 1
            times, outcome = self._found_broken[name], "It is benched for now"
            doubt.until = self._workers.now() + _BENCHED * 2 ** (times - 1)
            if times == 1 and self._workers.renew(name):
                doubt.until, outcome = self._workers.now(), "It has a fresh process"
                self._renewals[name] = 0
            LOG.warning(
                "%s failed jobs that then ran well elsewhere (%s). %s, and no arm is blamed.",
                name,
                doubt.reason.splitlines()[0][:200],
                outcome,
            )
        elif not doubt.open:
            self._release(name)

    def _release(self, worker: str) -> None:
        if self._doubts.pop(worker, None):
            self._workers.benched = frozenset(self._doubts)
