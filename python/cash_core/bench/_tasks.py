"""What methods are run on: a pool, its oracle and its truth. Here, higher scores are better."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from .. import synthetic
from .._spec.arguments import Floats, Integers
from ._tabulated import Tabulated

Scores = Callable[[Integers, Integers, Integers], Floats]

# The names that tables give to each signal of capacity.
_SIGNALS = {
    "capacity": ("params",),
    "flops": ("flops", "FLOPS", "macs"),
    "depth": ("depth", "layers", "n_layers"),
}
# The part of the noise's variance that a shared seed has in common across synthetic arms.
_COMMON = 0.9
_TRUE_QUANTILE = 0.99


@dataclass(frozen=True, eq=False)
class Task:
    """`scores(arm, seed, point)` is the oracle, at the fidelities of `grid`. Baselines may stop at
    any point of it, and cash-core stops at `rungs`. Only the judge reads `values`."""

    signals: dict[str, Floats]  # "capacity", and maybe "flops" and "depth"
    grid: list[float]
    rungs: list[int]
    scores: Scores
    values: Floats
    unit_cost: Floats
    epsilon: float
    g: Floats  # of the true power law
    alpha: float = 0.5
    sigma: float = 0.0
    shared_scores: Scores | None = None  # the oracle when arms share their seeds
    problem: synthetic.Problem | None = field(default=None, repr=False)
    columns: pl.DataFrame | None = field(default=None, repr=False)  # the whole pool of a table
    resume: bool = True

    def __len__(self) -> int:
        return len(self.values)

    @property
    def full_cost(self) -> float:
        return float(self.unit_cost.sum() * self.grid[-1])


def task_of(problem: synthetic.Problem, alpha: float = 0.5) -> Task:
    return Task(
        {"capacity": problem.capacity},
        list(problem.fidelities),
        list(range(len(problem.fidelities))),
        problem.scores,
        problem.value,
        problem.unit_cost,
        problem.epsilon,
        problem.g,
        alpha,
        problem.sigma,
        replace(problem, common=_COMMON).scores,
        problem,
    )


def task_of_table(table: Tabulated, fidelities: list[float]) -> Task:
    """cash-core stops at these `fidelities`, among those of the table."""
    pool, ones = table.pool, np.ones(len(table.pool))
    signals = {"capacity": ones} | {
        signal: pool[column].cast(pl.Float64).to_numpy()
        for signal, columns in _SIGNALS.items()
        for column in columns
        if column in pool.columns
    }
    rungs, values = np.searchsorted(table.rungs, fidelities).tolist(), table.scores[:, -1]
    needed = (values[:, None] - table.scores[:, rungs]) * np.sqrt(fidelities)
    g = _high_by_capacity(np.nan_to_num(needed).max(axis=1), signals["capacity"])

    def scores(arm: Integers, seed: Integers, point: Integers) -> Floats:
        return np.asarray(table.scores[arm, point])

    task = Task(signals, table.rungs, rungs, scores, values, ones, table.epsilon, g)
    return replace(task, columns=pool, resume=table.resume)


def _high_by_capacity(needed: Floats, capacity: Floats) -> Floats:
    """A high quantile of what the arms of each quarter of capacity need."""
    quarter = quarters(capacity)
    g = np.zeros(len(needed))
    for at in np.unique(quarter):
        g[quarter == at] = np.quantile(needed[quarter == at], _TRUE_QUANTILE)
    return g


def quarters(capacity: Floats) -> Integers:
    return np.searchsorted(np.quantile(capacity, [0.25, 0.5, 0.75]), capacity)
