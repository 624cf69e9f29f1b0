"""Picks the workers that the arguments of `Eliminator.run` ask for."""

from __future__ import annotations

import sys
from typing import Any

from .base import Inline, Workers
from .caller import Caller
from .futures import OnExecutor


def start_workers(
    caller: Caller,
    executor: Any,
    count: int | None,
    gpus_per_job: int | None,
    timeout: float | None,
) -> Workers:
    if executor is None and count is not None:
        from .processes import Processes

        return Processes(count, caller, gpus_per_job, timeout)
    if gpus_per_job is not None:
        raise ValueError(
            "gpus_per_job shares GPUs among local processes: it needs workers, and no executor"
        )
    if executor is None:
        return Inline(caller)
    # Whoever holds a Client has imported Dask already.
    if "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client):
        from .cluster import OnDask

        return OnDask(executor, count, caller)
    return OnExecutor(executor, count, caller)
