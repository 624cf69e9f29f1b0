"""Asks the search for stacks, as full as their timings make worth while."""

from __future__ import annotations

import math

import numpy as np

from ..._search.ask_tell import AskTell
from ..._spec.jobs import Job
from ..calls.attempt import Attempt, Fault
from ..calls.stack import Call, Shape, Stack
from ..log import LOG
from ..workers.base import Finished

# The jobs of a first stack, before any has been timed.
_FIRST = 32


class Stacker:
    def __init__(self, search: AskTell, most: int) -> None:
        self._search, self.most = search, most
        # Each arm's key, how many arms have one, and `free` by key.
        self._shapes, self._known = np.zeros(0, np.uint32), 0
        self._free: dict[int, float | None] = {}
        self._said: set[str] = set()
        self._halves: list[Call] = []

    def ask(self) -> list[Call]:
        """The next call, if there is one."""
        if self._halves:
            return [self._halves.pop()]
        jobs = self._search._ask_stack(self._room, self._shapes, self.most)
        return [Stack(jobs)] if jobs else []

    def parts(self, stack: Stack, whole: Attempt) -> Finished:
        """The attempt at each job. After a fault that no one job is to blame for there are none,
        and the stack's halves go out next."""
        middle = len(stack.jobs) // 2
        if whole.fault in (Fault.OUT_OF_MEMORY, Fault.TIMED_OUT):
            self.most = max(1, min(self.most, middle))
        if whole.fault is not None:
            halves = filter(None, [stack.jobs[:middle], stack.jobs[middle:]])
            self._halves += [Stack(own) if len(own) > 1 else own[0] for own in halves]
            return []
        finished = list(zip(stack.jobs, whole.parts, strict=True))
        for job, attempt in finished:
            attempt.worker = whole.worker
            if attempt.shape is not None:
                self._note(job, attempt.shape)
        return finished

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

    def _note(self, job: Job, shape: Shape) -> None:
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
