"""A limit on a run's time, which the search plans for in seconds."""

from __future__ import annotations

import math
import re
import time
from datetime import timedelta

from ..._search.ask_tell import AskTell
from ..._spec.arguments import number
from ..workers.base import Finished

_UNITS = {"d": 86400, "h": 3600, "m": 60, "min": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?)\s*(d|h|min|m|s)\s*"
# Only this part of the time left is planned for, as the pace varies.
_PLANNED = 0.93
# The best arms may take this many times as long as a usual one.
_ROOM = 3
# A job takes some time, even on a clock that is too coarse to show it.
_LEAST = 1e-9


def seconds_of(deadline: object) -> float:
    if isinstance(deadline, str) and re.fullmatch(f"({_PART})+", deadline.strip()):
        parts = re.findall(_PART, deadline)
        deadline = sum(float(amount) * _UNITS[unit] for amount, unit in parts)
    elif isinstance(deadline, str):
        raise ValueError(f'deadline must be like "8h", "1h30m" or "90s", got {deadline!r}')
    seconds = number(
        "deadline", deadline.total_seconds() if isinstance(deadline, timedelta) else deadline
    )
    if not 0 < seconds < math.inf:
        raise ValueError(f"deadline must be a positive time, got {deadline}")
    return seconds


class Deadline:
    """Tells the search each job's seconds, and how many are left."""

    def __init__(self, seconds: float, search: AskTell) -> None:
        self._search, self._end = search, time.monotonic() + seconds
        # The jobs told, their fidelity and seconds, and the seconds that the search itself took.
        self._jobs, self._trained, self._seconds, self.thinking = 0, 0.0, 0.0, 0.0

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end

    def allows(self, trainings: float) -> bool:
        """Whether there is plainly time for these, one after another."""
        each = self._seconds / self._trained if self._jobs else math.inf
        return _ROOM * max(1, trainings) * each < self._end - time.monotonic()

    def start(self, workers: int) -> None:
        self._search._time({}, self._left(workers))

    def note(self, finished: Finished, workers: int) -> None:
        """Call it before the jobs are told. Each is charged its share of the search's own time."""
        self._jobs += len(finished)
        share = self.thinking / self._jobs
        told = {job.id: max(attempt.seconds + share, _LEAST) for job, attempt in finished}
        self._trained += sum((job.fidelity - job.start) / job.final_fidelity for job, _ in finished)
        self._seconds += sum(told.values())
        self._search._time(told, self._left(workers))

    def _left(self, workers: int) -> float:
        left = _PLANNED * max(0.0, self._end - time.monotonic())
        training = self._seconds / self._trained if self._jobs else 0.0
        # The last arm finishes on one worker, while the others have nothing to do.
        return max(left, left * workers - training * (workers - 1))
