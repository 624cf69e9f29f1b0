"""Ends the runs that a loop opened in experiment trackers. A loop that is dropped has not failed.

Each library is used only if the loop has imported it.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple


class Runs(NamedTuple):
    mlflow: Any
    wandb: Any


def open_runs() -> Runs:
    mlflow, wandb = sys.modules.get("mlflow"), sys.modules.get("wandb")
    active = getattr(mlflow, "active_run", None)
    return Runs(active and active(), getattr(wandb, "run", None))


@contextmanager
def ending(before: Runs, paused: bool, finished: bool) -> Iterator[None]:
    """Around the unwinding of a loop. `before` were open when it began, and are not its own."""
    during = open_runs()
    if paused and during.wandb not in (None, before.wandb):
        # Its `with` block would call the run failed.
        during.wandb.finish()
    try:
        yield
    finally:
        status = "FINISHED" if finished else "KILLED" if paused else "FAILED"
        while (left := open_runs().mlflow) is not None and left is not before.mlflow:
            sys.modules["mlflow"].end_run(status)
        if paused and during.mlflow is not None and during.mlflow is not before.mlflow:
            client = sys.modules["mlflow"].MlflowClient()
            client.set_terminated(during.mlflow.info.run_id, status)
