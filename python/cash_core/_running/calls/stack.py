"""Jobs that one worker trains side by side, for an oracle that can."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._spec.jobs import Job


class Stack(NamedTuple):
    """A worker takes it as it takes a job, and answers with an attempt at each."""

    jobs: Sequence[Job]

    @property
    def id(self) -> int:
        return self.jobs[0].id


# What a worker is given.
Call = Job | Stack


class Shape(NamedTuple):
    """What a job has shown of its arm."""

    # It is the same for arms that can train together, and is never 0.
    key: int
    # How many more of them would double the time of a stack, if that has been measured.
    free: float | None = None
    # Why they cannot be stacked.
    obstacle: str = ""


class Outcome(NamedTuple):
    """What an oracle's `_call_stack` gives for each job."""

    # What a call with this job alone would have returned, or raised.
    value: Any
    seconds: float = 0.0
    shape: Shape | None = None
