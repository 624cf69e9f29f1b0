"""A limit on a run's time, kept by a budget that follows the pace of the training."""

from __future__ import annotations

import math
import re
import time
from datetime import timedelta

from .._search.driven import Driven
from .._spec.arguments import number

_UNITS = {"d": 86400, "h": 3600, "m": 60, "min": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?)\s*(d|h|min|m|s)\s*"
# Only this part of the time left is planned for, as the pace varies. The plan is made again each
# time that this part of it has gone by.
_PLANNED, _AGAIN = 0.85, 0.15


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
    def __init__(self, seconds: float, search: Driven) -> None:
        self._search, self._end, self._next = search, time.monotonic() + seconds, 0.0
        self.own_budget = search._settings.budget
        self._began, self._before = time.monotonic(), search._spend()[0]

    def start(self) -> None:
        """The workers are ready. What came before says nothing of the pace."""
        self._began = time.monotonic()

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end

    def plan(self, workers: int) -> None:
        now, (spent, training) = time.monotonic(), self._search._spend()
        if spent == self._before or (now < self._next and not self._search.done):
            return
        left, pace = max(0.0, self._end - now), (spent - self._before) / (now - self._began)
        # The last arm finishes on one worker, while the others have nothing to do.
        room = max(
            _PLANNED * left * pace - training * (workers - 1), _PLANNED * left * pace / workers
        )
        self._next = now + _AGAIN * left
        self._search._set_budget(min(spent + room, self.own_budget or math.inf))
