"""Where jobs run. The runner sees every kind of worker through `Workers`."""

from __future__ import annotations

import os
import pickle
import queue
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, ProcessPoolExecutor
from typing import Any

from .._spec.jobs import Job
from .attempt import Attempt, Fault, Oracle, attempt, failure

Finished = list[tuple[Job, Attempt]]


class Workers:
    def slots(self) -> int:
        """How many jobs can run at once."""
        raise NotImplementedError

    def submit(self, job: Job) -> None:
        raise NotImplementedError

    def wait(self, seconds: float) -> Finished:
        """The jobs that have ended, after waiting at most this long for one."""
        raise NotImplementedError

    def starting(self, job: Job) -> bool:
        """Whether this job is still waiting for its worker to come up."""
        return False

    def stop(self, job: Job) -> bool:
        """Tries to stop a job. Returns whether its slot is free, and no report will come."""
        return False

    def now(self) -> float:
        return time.monotonic()

    def close(self) -> None:
        """Stops whatever can be stopped."""


class Inline(Workers):
    """One job at a time, in the calling thread."""

    def __init__(self, oracle: Oracle, metric: str) -> None:
        self._oracle, self._metric = oracle, metric
        self._jobs: list[Job] = []

    def slots(self) -> int:
        return 1

    def submit(self, job: Job) -> None:
        self._jobs.append(job)

    def wait(self, seconds: float) -> Finished:
        job = self._jobs.pop()
        return [(job, attempt(self._oracle, job, self._metric))]


class Futures(Workers):
    """Workers behind futures, whether those of `concurrent.futures` or Dask's."""

    def __init__(self) -> None:
        self._futures: dict[int, Any] = {}
        self._ended: queue.SimpleQueue[Job] = queue.SimpleQueue()

    def _start(self, job: Job) -> Any:
        raise NotImplementedError

    def _read(self, job: Job, future: Any) -> Attempt:
        try:
            return future.result()  # type: ignore[no-any-return]
        except (Exception, CancelledError) as error:
            # The oracle's own errors come back as values, so this one is the worker's.
            return failure(error, Fault.LOST)

    def submit(self, job: Job) -> None:
        self._futures[job.id] = future = self._start(job)
        future.add_done_callback(lambda _: self._ended.put(job))

    def wait(self, seconds: float) -> Finished:
        try:
            ended = [self._ended.get(timeout=seconds)]
        except queue.Empty:
            return []
        ended += [self._ended.get() for _ in range(self._ended.qsize())]
        reporting = [job for job in ended if job.id in self._futures]
        return [(job, self._read(job, self._futures.pop(job.id))) for job in reporting]

    def close(self) -> None:
        for future in self._futures.values():
            future.cancel()


class OnExecutor(Futures):
    """The user's own `concurrent.futures` executor, which is left running afterwards."""

    def __init__(self, executor: Any, slots: int | None, oracle: Oracle, metric: str) -> None:
        super().__init__()
        if not callable(getattr(executor, "submit", None)):
            raise TypeError(f"executor must be an Executor or a Dask Client, got {executor!r}")
        if type(executor) is ProcessPoolExecutor:
            pickled(oracle)
        self._executor, self._oracle, self._metric = executor, oracle, metric
        self._slots = slots or getattr(executor, "_max_workers", None) or os.cpu_count() or 1

    def slots(self) -> int:
        return self._slots

    def _start(self, job: Job) -> Any:
        try:
            return self._executor.submit(attempt, self._oracle, job, self._metric)
        except BrokenExecutor as error:
            raise RuntimeError(
                "the executor broke, most likely as one of its workers died. Nothing told is lost: "
                "call run() again with a new one, or use workers=n, which replaces dead workers"
            ) from error

    def starting(self, job: Job) -> bool:
        # The executor may be busy with other work. Only the standard ones say so reliably.
        standard = type(self._executor).__module__.startswith("concurrent.futures")
        future = self._futures[job.id]
        return standard and not (future.running() or future.done())


def pickled(oracle: Oracle, dumps: Callable[[Any], bytes] = pickle.dumps) -> bytes:
    """The oracle as bytes for another process, or an error that names what cannot be sent."""
    try:
        return dumps(oracle)
    except Exception as error:
        raise TypeError(
            f"the oracle {oracle!r} cannot be pickled, so it cannot be sent to workers: {error}. "
            "Define it, and all that it holds, at the top level of a module"
        ) from error
