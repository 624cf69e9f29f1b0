"""Spots jobs that have run far longer than their like."""

from __future__ import annotations

import statistics
from collections import Counter, deque

from ..._spec.jobs import Job

# A job is overdue at this many times the usual duration of its work.
_PATIENCE = 1.5
# A job that is slow on three workers is slow by nature.
_MOST_BACKUPS = 2


class Stragglers:
    def __init__(self) -> None:
        # Seconds per unit of price: the latest of any job, and each arm's fastest.
        self._recent: deque[float] = deque(maxlen=101)
        self._by_arm: dict[int, float] = {}
        self._backed_up: Counter[tuple[int, int, int]] = Counter()

    def note(self, job: Job, seconds: float, unit_cost: float) -> None:
        pace = seconds / (job.fidelity - job.start)
        self._recent.append(pace / unit_cost)
        self._by_arm[job.arm] = min(pace, self._by_arm.get(job.arm, pace))

    def deadline(self, job: Job, unit_cost: float) -> float:
        """After how many seconds a second attempt at this job is worth a worker."""
        if not self._recent or self._backed_up[job.arm, job.seed, job.rung] >= _MOST_BACKUPS:
            return float("inf")
        pace = self._by_arm.get(job.arm) or statistics.median(self._recent) * unit_cost
        return _PATIENCE * pace * (job.fidelity - job.start)

    def back_up(self, job: Job) -> None:
        self._backed_up[job.arm, job.seed, job.rung] += 1
