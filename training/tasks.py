"""The searches that the forecast is trained on: synthetic ones, and real tables recast."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import cash_core as cc
import numpy as np
import polars as pl
import prior
from cash_core.bench._sources import Table, sweeps, tables
from cash_core.bench._tabulated import Tabulated
from prior import Rng, log_uniform
from sweeps import own_sweeps

# Its licence asks that works derived from it be shared alike, which the crate's does not.
NEVER_TRAINED_ON = ("opda",)
SYNTHETIC, FAMILIES, OWN = "synthetic", "families", "own"


@dataclass(frozen=True)
class Task:
    source: str
    problem: Tabulated
    seed: int
    batch: int
    # A budget, in full trainings.
    trainings: float | None = None
    # Whether only the arm that ran last keeps its checkpoint.
    one_loop: bool = False
    arguments: dict = field(default_factory=dict)


def _thinned(rng: Rng, problem: Tabulated) -> Tabulated:
    """From a score at every epoch to the rungs of a ladder."""
    top = len(problem.rungs)
    at = np.array(cc.ladder(1, top, 1.6 if rng.random() < 0.85 else 3)) - 1
    return replace(problem, rungs=[problem.rungs[k] for k in at], scores=problem.scores[:, at])


def _recast(rng: Rng, problem: Tabulated) -> Tabulated:
    rungs, scores, pool = problem.rungs, problem.scores, problem.pool
    if rng.random() < 0.3:
        last = rng.integers(min(3, len(rungs)), len(rungs) + 1)
        rungs, scores = rungs[:last], scores[:, :last]
    if rng.random() < 0.15 and len(rungs) > 3:
        first = rng.integers(len(rungs) - 2)
        rungs, scores = rungs[first:], scores[:, first:]
    if rng.random() < 0.1 and len(rungs) > 4:
        rungs, scores = rungs[::-2][::-1], scores[:, ::-2][:, ::-1]
    names = [name for name in pool.columns if name != "arm"]
    ordered = [name for name in names if pool[name].dtype.is_numeric()]
    rows = rng.permutation(len(pool))
    if rng.random() < 0.25 and ordered and len(pool) > 60:
        # A part of the space, which has other winners.
        order = pool[rng.choice(ordered)].cast(pl.Float64).to_numpy()[rows]
        rows = rng.permutation(rows[np.argsort(rng.choice([-1, 1]) * order)][: len(rows) // 2])
    rows = rows[: round(log_uniform(rng, min(12, len(rows)), len(rows)))]
    if rng.random() < 0.2:
        hidden = rng.choice([0.3, 1.0])
        pool = pool.drop(name for name in names if rng.random() < hidden)
    pool = pool if pool.width else pl.DataFrame({"arm": range(len(scores))})
    epsilon = problem.epsilon * log_uniform(rng, 0.3, 3)
    return Tabulated(
        rungs, scores[rows], pool[rows], epsilon, problem.resume and rng.random() > 0.1
    )


@dataclass(frozen=True)
class Tasks:
    shared: Path
    work: Path
    left_out: tuple[str, ...] = ()

    @cached_property
    def _tables(self) -> tuple[list[Table], np.ndarray]:
        """Tables of one source are alike, so each of many counts for less."""
        unused = (*NEVER_TRAINED_ON, *self.left_out)
        used = [table for table in tables(self.shared) if table.maker not in unused]
        sizes = Counter(table.maker for table in used)
        weights = np.array([sizes[table.maker] ** -0.35 for table in used])
        return used, weights / weights.sum()

    @cached_property
    def own(self) -> list[Tabulated]:
        return own_sweeps(self.work / "sweeps.pickle")

    def _problem(self, rng: Rng) -> tuple[str, Tabulated]:
        kind = rng.random()
        if kind < 0.06 and FAMILIES not in self.left_out:
            families = sweeps(round(log_uniform(rng, 50, 12_000)), self.shared / "families.py")
            return FAMILIES, families[rng.integers(len(families))].problem(
                rng.integers(10**6, 2**32)
            )
        if kind < 0.42:
            low, high = (1500, 25_000) if rng.random() < 0.12 else (6, 1500)
            return SYNTHETIC, prior.synthetic(rng, round(log_uniform(rng, low, high)))
        if kind < 0.51:
            source, problem = OWN, _thinned(rng, self.own[rng.integers(len(self.own))])
        else:
            used, weights = self._tables
            table = used[rng.choice(len(used), p=weights)]
            run = rng.integers(10) if table.maker == "arlbench" and rng.random() < 0.5 else 0
            source, problem = table.maker, replace(table, run=int(run)).whole()
        plain = rng.random() < 0.45
        return source, problem.half(rng.integers(2**32)) if plain else _recast(rng, problem)

    def draw(self, seed: int, plain: bool = False) -> Task:
        """A `plain` one asks for the best arm, with the defaults."""
        rng = np.random.default_rng([seed, 19])
        source, problem = self._problem(rng)
        while np.isfinite(problem.scores[:, -1]).mean() < 0.5:
            source, problem = self._problem(rng)
        arms = len(problem.pool)
        task = Task(source, problem, seed, int(rng.choice([1, 8, 8, 8]) if arms < 1500 else 8))
        if rng.random() < 0.3 and arms >= 20:
            return replace(task, batch=1, trainings=log_uniform(rng, 3.5, min(30, arms / 4)))
        if rng.random() < 0.14 and problem.resume and arms < 1500:
            return replace(task, batch=1, one_loop=True)
        return task if plain else _varied(rng, task)


def _varied(rng: Rng, task: Task) -> Task:
    problem, kind = task.problem, rng.random()
    arms, numeric = len(problem.pool), problem.pool.select(pl.selectors.numeric()).columns
    if kind < 0.08 and arms > 15:
        return replace(task, arguments={"top_k": int(rng.choice([2, 3, 5, 10]))})
    if kind < 0.16 and arms < 1500 and (numeric := [name for name in numeric if name != "arm"]):
        size = problem.pool[rng.choice(numeric)].cast(pl.Float64).fill_nan(None).fill_null(0)
        problem = replace(problem, pool=problem.pool.with_columns(size_metric=size))
        return replace(task, problem=problem, arguments={"pareto": "size_metric"})
    if kind < 0.2 and arms < 1500:
        sigma = problem.epsilon * log_uniform(rng, 0.1, 1)
        return replace(task, arguments={"sigma": sigma, "max_seeds": 12})
    if kind < 0.25:
        factor = rng.choice([0, 10, 100])
        return replace(task, problem=replace(problem, epsilon=problem.epsilon * factor))
    return replace(task, arguments={"delta": float(rng.choice([0.05, 0.05, 0.05, 0.02, 0.005]))})
