"""What users say of jobs beyond their scores: reasons for failure, and other metrics."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .arguments import Floats, Integers, floats
from .folders import Root

# The reason for which a replay gives up on an arm, which is no failure of that arm.
ENDED = "its log ends before this fidelity"
# The ids of repeats lie beyond those that the engine gives.
FIRST_REPEAT_ID = 2**32 - 16
LOG_COLUMNS = ("id", "arm", "seed", "rung", "start", "fidelity", "score", "cost", "reason")


class ObservedRun(NamedTuple):
    """A run of someone's log, as the search knows it."""

    arm: int
    # The log's name for its seed, and the search's number for that.
    label: str
    seed: int
    from_zero: bool


class Repeat(NamedTuple):
    """A training on a fresh seed that measured the noise. It is in the log, and no arm's score."""

    id: int
    arm: int
    seed: int
    rung: int
    fidelity: float
    # That of the arm's first seed, and its own. None if it failed.
    first: float
    score: float | None
    cost: float
    # How many rows of the engine's log come before it.
    after: int


@dataclass
class Notes:
    """`reasons` and `metrics` only grow, so a result needs only their lengths to stay as it was."""

    reasons: list[tuple[Integers, str]] = field(default_factory=list)
    metrics: list[tuple[Integers, dict[str, Floats]]] = field(default_factory=list)
    # Whether runs from before the search were taken in.
    observed: bool = False
    runs: dict[tuple[int, str], ObservedRun] = field(default_factory=dict)
    # Their points beyond the first seed of each arm.
    repeats: list[dict[str, Any]] = field(default_factory=list)
    # What `run` has noted: "metric", "command", "folders", "folders_needed", "timed" and "misused".
    facts: dict[str, Any] = field(default_factory=dict)
    # The arms of the jobs that were to resume, and had to begin again.
    restarted: tuple[int, ...] = ()
    # The arms whose checkpoints were gone at some time.
    forgotten: set[int] = field(default_factory=set)
    # The jobs of an oracle that was found to count in another unit. They no longer count.
    set_aside: pl.DataFrame | None = None

    def note(self, facts: Mapping[str, Any]) -> None:
        self.restarted += tuple(facts.get("restarted", ()))
        self.facts = self.facts | {name: facts[name] for name in facts if name != "restarted"}

    def folders(self, default: Root) -> Root:
        directory = self.facts.get("folders") or default.directory
        return Root(directory, self.facts.get("folders_needed", False))

    def note_observed(self, points: dict[str, Any], runs: Iterable[ObservedRun]) -> None:
        self.observed = True
        self.runs |= {(run.arm, run.label): run for run in runs}
        if (later := points["seed"] > 0).any():
            touched = np.unique(points["arm"])
            kept = [_where(batch, ~np.isin(batch["arm"], touched)) for batch in self.repeats]
            self.repeats = [*(batch for batch in kept if len(batch["arm"])), _where(points, later)]


def _where(columns: dict[str, Any], chosen: Any) -> dict[str, Any]:
    return {name: column[chosen] for name, column in columns.items()}


def read_metrics(metrics: Any, jobs: int) -> dict[str, Floats]:
    """Checks the `metrics` argument of `tell`."""
    if not isinstance(metrics, Mapping):
        raise TypeError(f"metrics must map names to numbers, got {metrics!r}")
    columns = {}
    for name, values in metrics.items():
        if not isinstance(name, str):
            raise TypeError(f"metrics must have text for names, got {name!r}")
        if name in LOG_COLUMNS:
            raise ValueError(f"metrics cannot use the name {name!r}: the log has such a column")
        columns[name] = floats(f"metrics[{name!r}]", values).copy()
        if len(columns[name]) != jobs:
            raise ValueError(
                f"metrics[{name!r}] has length {len(columns[name])}, but jobs has length {jobs}"
            )
    return columns


def readings(names: list[str], metrics: Mapping[str, Floats] | None, jobs: int) -> list[Floats]:
    """The columns of the metrics that the engine goes by. NaN where one was not told."""
    told = metrics or {}
    return [told[name] if name in told else np.full(jobs, np.nan) for name in names]
