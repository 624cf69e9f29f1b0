"""Picks the workers that the arguments of `Eliminator.run` ask for."""

from __future__ import annotations

import sys
from typing import Any

from .attempt import Oracle
from .workers import Inline, OnExecutor, Workers


def start_workers(oracle: Oracle, metric: str, executor: Any, count: int | None) -> Workers:
    if executor is None and count is not None:
        from .processes import Processes

        return Processes(count, oracle, metric)
    if executor is None:
        return Inline(oracle, metric)
    # Whoever holds a Client has imported Dask already.
    if "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client):
        from .cluster import OnDask

        return OnDask(executor, count, oracle, metric)
    return OnExecutor(executor, count, oracle, metric)
