"""Jobs that one worker trains side by side, for an oracle that can."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._search.driven import Driven
from .._spec.jobs import Job
from .progress import LOG

# The jobs of a first stack, before any has been timed.
_FIRST = 32


class Stack(NamedTuple):
    """A worker takes it as it takes a job, and answers with an attempt at each."""

    jobs: Sequence[Job]

    @property
    def id(self) -> int:
        return self.jobs[0].id

    def halves(self) -> list[Job | Stack]:
        """To try in its place, after a fault that no one job is to blame for."""
        middle = len(self.jobs) // 2
        parts = filter(None, [self.jobs[:middle], self.jobs[middle:]])
        return [Stack(part) if len(part) > 1 else part[0] for part in parts]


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


class Stacker:
    """Asks for stacks, as full as is worth while."""

    def __init__(self, search: Driven, most: int) -> None:
        self._search, self.most = search, most
        # Each arm's key, how many arms have one, and `free` by key.
        self._shapes, self._known = np.zeros(0, np.uint32), 0
        self._free: dict[int, float | None] = {}
        self._said: set[str] = set()

    def ask(self) -> Stack | None:
        jobs = list(self._search._ask_stack(self._room, self._shapes, self.most))
        return Stack(jobs) if jobs else None

    def _room(self, lead: Job) -> float:
        """How many more arms would double the time of the stack that this job leads."""
        timed = [own for own in self._free.values() if own is not None]
        usual = sum(timed) / len(timed) if timed else _FIRST
        if key := lead.arm < len(self._shapes) and self._shapes[lead.arm]:
            own = self._free[key]
            return usual if own is None else own
        # Untried arms fall into a stack for each shape, which is no gain if few share one.
        repeats = len(self._free) <= max(1, self._known / 2)
        return usual * max(1, len(self._free)) * repeats

    def note(self, job: Job, shape: Shape) -> None:
        if job.arm >= len(self._shapes):
            self._shapes = np.pad(
                self._shapes, (0, math.ceil(1.1 * job.arm) + 1 - len(self._shapes))
            )
        self._known += not self._shapes[job.arm]
        self._shapes[job.arm] = shape.key
        if shape.free is not None or shape.key not in self._free:
            self._free[shape.key] = shape.free
        unlike = self._known >= _FIRST and len(self._free) == self._known
        obstacle = shape.obstacle or "no two of them compute alike on the same batches" * unlike
        if obstacle and obstacle not in self._said:
            self._said.add(obstacle)
            LOG.warning("Arms such as %d train alone, as %s.", job.arm, obstacle)
