"""A pool whose whole curves are known, with no noise between seeds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from .._eliminator import Eliminator
from .._results.result import Result
from .._spec.arguments import Floats, Integers

# Accuracies are often just ε apart, and 0.787 − 0.782 is above 0.005 in floating point.
ROUNDING = 1 + 1e-9


@dataclass(frozen=True, eq=False)
class Tabulated:
    """The column `params`, if the pool has it, is the capacity."""

    rungs: list[float]
    scores: Floats  # [arm, rung]; higher is better, and NaN is a failure
    pool: pl.DataFrame
    epsilon: float
    resume: bool = True

    def take(self, rows: Integers) -> Tabulated:
        return replace(self, scores=self.scores[rows], pool=self.pool[rows])

    def half(self, seed: int, other: bool = False) -> Tabulated:
        rows = np.random.default_rng(seed).permutation(len(self.pool))
        return self.take(np.split(rows, [max(1, len(rows) // 2)])[other])

    def eliminator(self, **changes: Any) -> Eliminator:
        capacity = "params" if "params" in self.pool.columns else None
        arguments: dict[str, Any] = {"capacity": capacity, "direction": "maximize"}
        arguments |= {"fidelities": self.rungs, "resume": self.resume} | changes
        return Eliminator(self.pool, epsilon=self.epsilon, **arguments)

    def search(self, trainings: float | None = None, **changes: Any) -> Result:
        """In batches of eight, or with a budget of so many full `trainings`, a job at a time."""
        search = self.eliminator(budget=trainings and trainings * self.rungs[-1], **changes)
        while not search.done:
            jobs = search.ask(1 if trainings else 8)
            search.tell(jobs, self.scores[jobs.arm, jobs.rung])
        return search.result()

    def share(self, cost: float) -> float:
        """Of training every arm once."""
        return cost / self.rungs[-1] / len(self.pool)

    def place(self, arm: int | None) -> int:
        """1, plus the arms that end more than ε better."""
        finals = self.scores[:, -1]
        own = -np.inf if arm is None or np.isnan(finals[arm]) else finals[arm]
        return 1 + int(np.sum(finals > own + self.epsilon * ROUNDING))
