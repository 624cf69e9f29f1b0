"""Workers of a Dask cluster."""

from __future__ import annotations

import pickle
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cloudpickle
from distributed import Client, get_worker

from ..calls.attempt import Attempt, Fault
from ..calls.stack import Call
from ..log import LOG
from ..loops import paused
from .base import Answers, Route, pickled
from .caller import Caller
from .futures import Futures

# In seconds: how often the cluster is asked for its size, and how long it may be empty unremarked.
_RECOUNT, _EMPTY = 1.0, 10.0


def _attempt(caller: Caller, job: Call, topic: str) -> Attempt:
    worker: Any = get_worker()
    worker.log_event(topic, [job.id, worker.address])
    return replace(caller(job), worker=worker.address)


class OnDask(Futures):
    """Follows the cluster's size as it changes.

    Each job is confined to one worker. Dask would run a dead worker's job again elsewhere, and so
    multiply `retries`; and it would put a second loop on a worker with a thread to spare.
    """

    def __init__(self, client: Client, slots: int | None, caller: Caller) -> None:
        super().__init__()
        self._client: Any = client
        self._fixed_slots, caller = slots, replace(caller, pooled=True)
        self._serve(caller)
        self._threads: dict[str, int] = {}
        self._counted, self._remark = -float("inf"), self.now() + _EMPTY
        # Where each job began, the worker that it is confined to, and those that have finished one.
        self._began: dict[int, str] = {}
        self._confined: dict[int, tuple[Call, str]] = {}
        self._worked: set[str] = set()
        self._unplaced: dict[int, Route] = {}
        # Sent once, as a task: unlike scattered data, that outlives the workers that hold it.
        data, self._topic = pickled(caller, cloudpickle.dumps), f"cash-core-{uuid.uuid4().hex}"
        self._recount()
        self._caller: Any = self._client.submit(pickle.loads, data, pure=False)
        self._client.subscribe_topic(self._topic, lambda event: self._began.update([event[1]]))  # type: ignore[no-untyped-call]

    def _recount(self) -> None:
        if self.now() - self._counted < _RECOUNT and self._client.status == "running":
            return
        try:
            if self._client.status != "running":
                raise ConnectionError(f"its client is {self._client.status}")
            self._threads, self._counted = self._client.nthreads(), self.now()
        except Exception as error:
            raise RuntimeError(
                f"the Dask scheduler is lost ({error}). Nothing told is lost: call "
                "run() again with a new client"
            ) from error
        if keep_workers := getattr(self._client.cluster, "keep_workers", None):
            keep_workers(self._worked)
        hosts = {address.rpartition(":")[0] for address in self._threads}
        self.crowded = sum(self._threads.values()) > len(hosts)
        if self._threads:
            self._remark = self.now() + _EMPTY
        elif self.now() > self._remark:
            LOG.warning("Waiting: the Dask cluster has no workers.")
            self._remark = self.now() + 30 * _EMPTY

    def slots(self) -> int:
        self._recount()
        if self.loops and self.alone:
            usable = len(self._threads.keys() - self.benched)
            return max(
                1,
                min(self._fixed_slots, usable or self._fixed_slots)
                if self._fixed_slots
                else usable,
            )
        benched = sum(self._threads.get(worker, 0) for worker in self.benched)
        # A cluster that scales with its load only starts a worker once it has a task.
        return max(1, (self._fixed_slots or sum(self._threads.values())) - benched)

    def count(self) -> int:
        return len(self._threads)

    def gone(self, worker: str) -> bool:
        return worker not in self._threads

    def _start(self, job: Call, route: Route) -> Any:
        allowed = route.among(sorted(self._threads.keys() - self.benched or self._threads))
        load = Counter(worker for _, worker in self._confined.values())
        alone = self.loops and self.alone
        to = min(allowed, key=lambda w: load[w] / (1 if alone else self._threads[w]), default=None)
        if to is None:
            # A task that waits is what makes a cluster grow. The job follows once that has run.
            self._unplaced[job.id] = route
            return self._client.submit(int, pure=False)
        self._confined[job.id] = job, to
        return self._client.submit(
            _attempt, self._caller, job, self._topic, pure=False, workers=[to]
        )

    def wait(self, seconds: float) -> Answers:
        finished = super().wait(seconds)
        self._recount()
        self._worked.update(attempt.worker for _, attempt in finished if attempt.fault is None)
        for job, worker in list(self._confined.values()):
            if self.gone(worker) and (future := self._futures.pop(job.id, None)) is not None:
                future.cancel()
                reason = "WorkerDied: it has left the Dask cluster"
                finished.append((job, Attempt(fault=Fault.DIED, reason=reason, worker=worker)))
        for job, _ in finished:
            self._confined.pop(job.id, None)
            self._began.pop(job.id, None)
        return finished

    def _read(self, job: Call, future: Any) -> Attempt | None:
        if future.status == "cancelled" or job.id in self._unplaced:
            self._counted = -float("inf")
            self._recount()
        if job.id in self._unplaced:
            self.submit(job, self._unplaced.pop(job.id))
            return None
        return super()._read(job, future)

    def blocked(self) -> int:
        load = Counter(worker for _, worker in self._confined.values())
        alone = self.loops and self.alone
        room = {w: 1 if alone else threads for w, threads in self._threads.items()}
        waiting = sum(max(0, jobs - room.get(worker, jobs)) for worker, jobs in load.items())
        idle = sum(max(0, room[worker] - load[worker]) for worker in room.keys() - self.benched)
        return waiting if idle else 0

    def starting(self, job: Call) -> bool:
        return self.gone(self.worker_of(job))

    def worker_of(self, job: Call) -> str:
        return self._began.get(job.id, "")

    def destination(self, job: Call) -> str:
        return self._confined.get(job.id, (job, ""))[1]

    def close(self, search: str) -> None:
        # The scheduler may be lost, and that error is the one to see.
        with suppress(Exception):
            if self._client.status == "running":
                super().close(search)
                self._client.unsubscribe_topic(self._topic)
                self._client.run(paused.drop, search, on_error="ignore")
