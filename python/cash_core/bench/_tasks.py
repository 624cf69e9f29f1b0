"""What methods are run on: a pool, its oracle and its truth. Here, higher scores are better."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np

from .. import synthetic
from .._spec.arguments import Floats, Integers
from ..tables import CurveTable, fashion_mnist
from ._folders import read_folder

Scores = Callable[[Integers, Integers, Integers], Floats]

# The names that tables give to each signal of capacity.
_SIGNALS = {"flops": ("flops", "FLOPS", "macs"), "depth": ("depth", "layers", "n_layers")}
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

    def __len__(self) -> int:
        return len(self.values)

    @property
    def full_cost(self) -> float:
        return float(self.unit_cost.sum() * self.grid[-1])


class Source(Protocol):
    @property
    def name(self) -> str: ...
    def task(self, seed: int) -> Task: ...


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


@dataclass(frozen=True)
class Family:
    """A fresh synthetic pool for each seed."""

    family: str
    arms: int

    @property
    def name(self) -> str:
        return f"{self.family}, {self.arms:,} arms"

    def task(self, seed: int) -> Task:
        return task_of(synthetic.make(self.family, self.arms, seed))


@dataclass(frozen=True)
class Table:
    """A random half of a table's arms for each seed. No `folder`: the table that ships."""

    folder: Path | None
    capacity: str = "params"
    direction: str | None = None
    epsilon: float = 0.005

    @property
    def name(self) -> str:
        return "fashion_mnist" if self.folder is None else self.folder.name

    def task(self, seed: int) -> Task:
        table, rungs, signals = load_table(self)
        rows = np.random.default_rng(seed).permutation(len(table))[: max(1, len(table) // 2)]
        half, sign = table.take(rows), -1 if table.direction == "minimize" else 1

        def scores(arm: Integers, seed: Integers, point: Integers) -> Floats:
            return sign * half.scores(arm, seed, point)

        values, signals = sign * half.values(), {n: s[rows] for n, s in signals.items()}
        arms = np.arange(len(half))
        needed = [
            (values - scores(arms, 0 * arms, 0 * arms + k)) * table.fidelities[k] ** 0.5
            for k in rungs
        ]
        g = _high_by_capacity(np.nan_to_num(needed).max(axis=0), half.capacity)
        unit_cost = np.ones(len(half))
        return Task(signals, table.fidelities, rungs, scores, values, unit_cost, self.epsilon, g)


def _high_by_capacity(needed: Floats, capacity: Floats) -> Floats:
    """A high quantile of what the arms of each quarter of capacity need."""
    quarter = quarters(capacity)
    g = np.zeros(len(needed))
    for at in np.unique(quarter):
        g[quarter == at] = np.quantile(needed[quarter == at], _TRUE_QUANTILE)
    return g


def quarters(capacity: Floats) -> Integers:
    return np.searchsorted(np.quantile(capacity, [0.25, 0.5, 0.75]), capacity)


@cache
def load_table(source: Table) -> tuple[CurveTable, list[int], dict[str, Floats]]:
    """The table at every fidelity that its runs share, its default rungs, and its signals."""
    if source.folder is None:
        table = fashion_mnist()
        signals = {}
    else:
        curves, arms, meta = read_folder(source.folder)
        direction = source.direction or meta.get("direction", "maximize")
        table = CurveTable(curves, arms, capacity=source.capacity, direction=direction)
        signals = {
            signal: CurveTable(curves, arms, capacity=column).capacity
            for signal, columns in _SIGNALS.items()
            for column in columns
            if column in arms.columns
        }
    dense = table.dense()
    rungs = np.searchsorted(dense.fidelities, table.fidelities).tolist()
    return dense, rungs, {"capacity": table.capacity, **signals}


def table_folders(path: Path) -> list[Path]:
    """`path` if it is a table, or else the tables in it."""
    found = [
        file.parent for pattern in ("", "*/") for file in path.glob(pattern + "curves.parquet")
    ]
    if not found:
        raise ValueError(f"{path} holds no curves.parquet, and no folder that does")
    return sorted(found)
