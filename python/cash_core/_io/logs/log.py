"""The form that every layout is brought to, and the names that its columns go by."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..table_cells import TableFile

STUDY = "an Optuna study"
# In order of preference.
RUNS = (
    "arm",
    "run_id",
    "run_uuid",
    "trial_id",
    "run",
    "run_name",
    "trial",
    "name",
    "model",
    "config",
    "experiment",
    "id",
)
STEPS = (
    "fidelity",
    "epoch",
    "epochs",
    "training_iteration",
    "step",
    "steps",
    "global_step",
    "_step",
    "iteration",
    "iter",
    "tokens",
)


@dataclass(frozen=True)
class Hints:
    """What the user says about a log. `read_curves` describes each."""

    format: str | None = None
    metric: str | None = None
    run: str | None = None
    step: str | None = None
    repeats: str | None = None
    study: str | None = None

    @property
    def runs(self) -> Sequence[str]:
        return RUNS if self.run is None else [self.run]

    @property
    def steps(self) -> Sequence[str]:
        return STEPS if self.step is None else [self.step]


# How a run ended. One that is "finished" ended of its own accord, so its last score is final.
# W&B calls a run "crashed" when it stops hearing from it, as after a pre-emption.
STATES = {
    **dict.fromkeys(
        ("complete", "completed", "finished", "success", "succeeded", "early_stopped", "converged"),
        "finished",
    ),
    **dict.fromkeys(
        ("pruned", "stopped", "killed", "cancelled", "canceled", "preempted", "crashed"), "pruned"
    ),
    **dict.fromkeys(("fail", "failed", "error", "errored", "diverged"), "failed"),
    **dict.fromkeys(("running", "waiting", "scheduled", "pending", "paused"), "running"),
}


class Part(NamedTuple):
    """A row for each step. Without a `run` of its own, a column names the runs."""

    table: TableFile
    run: str | None = None


class Log(NamedTuple):
    layout: str
    parts: Sequence[Part]
    # The column of steps, if the layout fixes it.
    step: str | None = None
    # Whether the first step is called 0. None: if there is a step 0.
    from_zero: bool | None = None
    # What is known of each run beside its curve.
    settings: Sequence[Part] = ()
    direction: str | None = None
    # The folders that lie among its runs, and gave none.
    unread: Sequence[str] = ()
    # Whether it holds only how each run ended.
    only_finals: bool = False
