"""Workers behind futures, and the user's own `concurrent.futures` executor."""

from __future__ import annotations

import os
import queue
import socket
import threading
import time
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from dataclasses import replace
from typing import Any

from ..calls.attempt import Attempt, Fault, failure
from ..calls.stack import Call
from .base import Answers, Route, Workers, pickled
from .caller import Caller

# A worker that declines a job waits this long, so that another takes it next.
_STAND_BACK = 0.02
# After this many refusals, a job goes to any worker that is not benched; after many more, to any.
_MOST_REFUSALS = 25


class Futures(Workers):
    def __init__(self) -> None:
        self._futures: dict[int, Any] = {}
        self._ended: queue.SimpleQueue[tuple[Call, Any]] = queue.SimpleQueue()

    def _start(self, job: Call, route: Route) -> Any:
        raise NotImplementedError

    def _read(self, job: Call, future: Any) -> Attempt | None:
        """None if the job has gone out again."""
        try:
            return future.result()  # type: ignore[no-any-return]
        except (Exception, CancelledError) as error:
            # The oracle's own errors come back as values, so this one is the worker's.
            return replace(failure(error, Fault.DIED), worker=self.worker_of(job))

    def submit(self, job: Call, route: Route) -> None:
        self._futures[job.id] = future = self._start(job, route)
        future.add_done_callback(lambda _: self._ended.put((job, future)))

    def wait(self, seconds: float) -> Answers:
        try:
            ended = [self._ended.get(timeout=seconds)]
        except queue.Empty:
            return []
        ended += [self._ended.get() for _ in range(self._ended.qsize())]
        reporting = [job for job, future in ended if self._futures.get(job.id) is future]
        read = [(job, self._read(job, self._futures.pop(job.id))) for job in reporting]
        return [(job, attempt) for job, attempt in read if attempt is not None]

    def close(self, search: str) -> None:
        for future in self._futures.values():
            future.cancel()
        super().close(search)


def _attempt_unless(caller: Caller, job: Call, unwanted: frozenset[str]) -> Attempt | None:
    """An executor cannot be told where to run a job, so the wrong worker declines it."""
    worker = f"{threading.current_thread().name} of process {os.getpid()} on {socket.gethostname()}"
    if worker in unwanted:
        time.sleep(_STAND_BACK)
        return None
    return replace(caller(job), worker=worker)


class OnExecutor(Futures):
    """It is left running afterwards."""

    def __init__(self, executor: Any, slots: int | None, caller: Caller) -> None:
        super().__init__()
        if not callable(getattr(executor, "submit", None)):
            raise TypeError(f"executor must be an Executor or a Dask Client, got {executor!r}")
        if type(executor) is ProcessPoolExecutor:
            pickled(caller)
        # Only threads are sure to find a loop where it was paused.
        self._threads = isinstance(executor, ThreadPoolExecutor)
        self._caller = replace(caller, pooled=True, keeps=caller.keeps and self._threads)
        self._executor = executor
        self._serve(caller)
        self._slots = slots or getattr(executor, "_max_workers", None) or os.cpu_count() or 1
        self._routes: dict[int, tuple[Route, int]] = {}
        # The jobs that were declined since the runner last asked whether they had started.
        self._declined: set[int] = set()
        self.crowded = self._slots > 1

    def slots(self) -> int:
        if self._threads and self.loops and self.alone:
            return 1
        return max(1, self._slots - len(self.benched))

    def _start(self, job: Call, route: Route) -> Any:
        _, refusals = self._routes.get(job.id, (route, -1))
        self._routes[job.id] = route, refusals + 1
        unwanted = self.benched | route.avoid if refusals < _MOST_REFUSALS else self.benched
        unwanted = unwanted if refusals < _MOST_REFUSALS**2 or self._futures else frozenset()
        try:
            return self._executor.submit(_attempt_unless, self._caller, job, unwanted)
        except BrokenExecutor as error:
            raise RuntimeError(
                "the executor broke, most likely as one of its workers died. Nothing told is lost: "
                "call run() again with a new one, or use workers=n, which replaces dead workers"
            ) from error

    def _read(self, job: Call, future: Any) -> Attempt | None:
        if (attempt := super()._read(job, future)) is None:
            self._declined.add(job.id)
            self.submit(job, self._routes[job.id][0])
        else:
            del self._routes[job.id]
            self._declined.discard(job.id)
        return attempt

    def starting(self, job: Call) -> bool:
        # The executor may be busy with other work. Only the standard ones say so reliably.
        standard = type(self._executor).__module__.startswith("concurrent.futures")
        future = self._futures[job.id]
        declined = job.id in self._declined
        self._declined.discard(job.id)
        return declined or (standard and not (future.running() or future.done()))
