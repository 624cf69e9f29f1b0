"""Workers of a Dask cluster."""

from __future__ import annotations

import pickle
from typing import Any

import cloudpickle
from distributed import Client

from .._spec.jobs import Job
from .attempt import Oracle, attempt
from .workers import Futures, pickled

# How often the cluster is asked for its size, in seconds.
_RECOUNT = 1.0


class OnDask(Futures):
    """Follows the cluster's size as it changes. Dask itself reruns a dead worker's jobs."""

    def __init__(self, client: Client, slots: int | None, oracle: Oracle, metric: str) -> None:
        super().__init__()
        self._client: Any = client
        self._metric, self._fixed_slots = metric, slots
        self._threads, self._counted = 0, -float("inf")
        # Sent once, as a task: unlike scattered data, that outlives the workers that hold it.
        data = pickled(oracle, cloudpickle.dumps)
        self._oracle: Any = self._client.submit(pickle.loads, data, pure=False)

    def slots(self) -> int:
        if self._fixed_slots:
            return self._fixed_slots
        if self.now() - self._counted > _RECOUNT:
            self._threads, self._counted = sum(self._client.nthreads().values()), self.now()
        # A cluster that scales with its load only starts a worker once it has a task.
        return max(1, self._threads)

    def _start(self, job: Job) -> Any:
        return self._client.submit(attempt, self._oracle, job, self._metric, pure=False)

    def starting(self, job: Job) -> bool:
        return not self._oracle.done()
