"""Where jobs run. The runner sees every kind of worker through `Workers`."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from ..._spec.jobs import Job
from ..calls.attempt import Attempt
from ..calls.stack import Call
from ..loops import paused
from .caller import Caller

Finished = list[tuple[Job, Attempt]]
Answers = list[tuple[Call, Attempt]]


class Route(NamedTuple):
    """Where a job should run, as far as there is a choice."""

    # The worker that holds its paused loop.
    holder: str | None = None
    avoid: frozenset[str] = frozenset()

    def among(self, names: Collection[str]) -> list[str]:
        if self.holder in names:
            return [str(self.holder)]
        return [name for name in names if name not in self.avoid] or list(names)


class Workers:
    # Those that get no jobs for now. The runner sets it.
    benched: frozenset[str] = frozenset()
    # Whether jobs that run at the same time may compete for memory.
    crowded = False
    # Whether the oracle is known to be a loop, which the runner may find out and set; and whether
    # each loop then needs a process to itself.
    loops, alone = False, True

    def _serve(self, caller: Caller) -> None:
        self.loops, self.alone = caller.loops, not caller.max_paused

    def slots(self) -> int:
        """How many jobs can run at once, on the workers that are not benched."""
        raise NotImplementedError

    def count(self) -> int:
        """How many workers there are."""
        return self.slots() + len(self.benched)

    def submit(self, job: Call, route: Route) -> None:
        raise NotImplementedError

    def wait(self, seconds: float) -> Answers:
        """The jobs that have ended, after waiting at most this long for one."""
        raise NotImplementedError

    def blocked(self) -> int:
        """How many jobs wait for a particular worker, and so leave a slot free."""
        return 0

    def starting(self, job: Call) -> bool:
        """Whether this job is still waiting for a worker."""
        return False

    def worker_of(self, job: Call) -> str:
        """Empty if that is not known."""
        return ""

    def destination(self, job: Call) -> str:
        """Where a job that was just submitted will run. Empty if that is not known."""
        return self.worker_of(job)

    def gone(self, worker: str) -> bool:
        return False

    def stop(self, job: Call) -> bool:
        """Tries to stop a job. Returns whether its slot is free, and no report will come."""
        return False

    def renew(self, worker: str) -> bool:
        """Tries to give an idle worker a fresh process. Returns whether it did."""
        return False

    def now(self) -> float:
        return time.monotonic()

    def close(self, search: str) -> None:
        """Stops whatever can be stopped."""
        paused.drop(search)


class Inline(Workers):
    """One job at a time, in the calling thread."""

    def __init__(self, caller: Caller) -> None:
        self._serve(caller)
        self._caller = caller
        self._jobs: list[Call] = []

    def slots(self) -> int:
        return 1

    def submit(self, job: Call, route: Route) -> None:
        self._jobs.append(job)

    def wait(self, seconds: float) -> Answers:
        job = self._jobs.pop()
        return [(job, self._caller(job))]


class Named(Workers):
    """Workers that run one job each, and are handed them by name."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = list(names)
        self._queue: list[tuple[Call, Route]] = []
        self._busy: dict[str, Call] = {}

    def _ready(self, worker: str) -> bool:
        return True

    def _begin(self, worker: str, job: Call) -> None:
        raise NotImplementedError

    def _usable(self) -> list[str]:
        return [name for name in self._names if name not in self.benched] or self._names

    def slots(self) -> int:
        return len(self._usable())

    def count(self) -> int:
        return len(self._names)

    def submit(self, job: Call, route: Route) -> None:
        self._queue.append((job, route))
        self._hand_out()

    def _hand_out(self) -> None:
        """Jobs with a narrow choice go first."""
        usable = self._usable()
        for job, route in sorted(self._queue, key=lambda entry: entry[1] == Route()):
            free = (w for w in route.among(usable) if w not in self._busy and self._ready(w))
            if (worker := next(free, None)) is not None:
                self._queue.remove((job, route))
                self._busy[worker] = job
                self._begin(worker, job)

    def blocked(self) -> int:
        usable = self._usable()
        return sum(all(w in self._busy for w in route.among(usable)) for _, route in self._queue)

    def starting(self, job: Call) -> bool:
        return not self.worker_of(job)

    def worker_of(self, job: Call) -> str:
        return next((worker for worker, own in self._busy.items() if own.id == job.id), "")

    def gone(self, worker: str) -> bool:
        return worker not in self._names


def pickled(caller: Caller, dumps: Callable[[Any], bytes] = pickle.dumps) -> bytes:
    """The oracle as bytes for another process, or an error that names what cannot be sent."""
    try:
        return dumps(caller)
    except Exception as error:
        raise TypeError(
            f"the oracle {caller.oracle!r} cannot be pickled, so it cannot "
            f"be sent to workers: {error}. "
            "Define it, and all that it holds, at the top level of a module"
        ) from error
