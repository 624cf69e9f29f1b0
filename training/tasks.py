"""The searches that the forecast is trained on: synthetic ones, and real tables recast."""

import math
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
from prior import Rng, log_uniform, no_columns
from sweeps import own_sweeps

# Its licence asks that works derived from it be shared alike, which the crate's does not.
NEVER_TRAINED_ON = ("opda",)
# The fewest arms of a large pool.
_LARGE = 4600


@dataclass(frozen=True)
class Task:
    problem: Tabulated
    seed: int
    batch: int
    # A budget, in full trainings.
    trainings: float | None = None
    # Whether only the arm that ran last keeps its checkpoint.
    one_loop: bool = False
    arguments: dict = field(default_factory=dict)
    # A search is cut short here.
    most_jobs: float = math.inf

    @cached_property
    def finals(self) -> np.ndarray:
        return np.nan_to_num(self.problem.scores[:, -1], nan=-np.inf)

    @cached_property
    def best_arms(self) -> list[int]:
        """A sample of a large pool must hold the arms that may win."""
        return np.argpartition(-self.finals, min(48, len(self.finals) - 1))[:48].tolist()


def _thinned(rng: Rng, problem: Tabulated) -> Tabulated:
    """From a score at every epoch to the rungs of a ladder."""
    top = len(problem.rungs)
    at = np.array(cc.ladder(1, top, 1.6 if rng.random() < 0.85 else 3)) - 1
    return replace(problem, rungs=[problem.rungs[k] for k in at], scores=problem.scores[:, at])


def _recast(rng: Rng, problem: Tabulated, least: int = 12) -> Tabulated:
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
    rows = rows[: round(log_uniform(rng, min(least, len(rows)), len(rows)))]
    if rng.random() < 0.2:
        hidden = rng.choice([0.3, 1.0])
        pool = pool.drop(name for name in names if rng.random() < hidden)
    pool = pool if pool.width else no_columns(len(scores))
    epsilon = problem.epsilon * log_uniform(rng, 0.3, 3)
    return Tabulated(
        rungs, scores[rows], pool[rows], epsilon, problem.resume and rng.random() > 0.1
    )


def _blunted(rng: Rng, problem: Tabulated) -> Tabulated:
    """Sometimes with columns that say little or nothing, or with no short training."""
    kind, arms, pool = rng.random(), len(problem.pool), problem.pool
    if kind < 0.12:
        rows = np.arange(arms)
        moved = rng.random(arms) < rng.choice([1.0, 1.0, rng.uniform(0.1, 0.8)])
        rows[moved] = rng.permutation(rows[moved])
        pool = pool[rows]
    elif kind < 0.18:
        pool = pool.with_columns(
            pl.Series(f"noise{k}", rng.random(arms)) for k in range(rng.integers(1, 10))
        )
    if rng.random() < 0.06 and arms < 1500:
        problem = replace(problem, rungs=problem.rungs[-1:], scores=problem.scores[:, -1:])
    return replace(problem, pool=pool)


def _costs(rng: Rng, pool: pl.DataFrame) -> np.ndarray:
    """Unit costs with a mean of 1, which follow some of the columns."""
    ranks = pool.select(pl.selectors.numeric().rank().fill_null(0) / pl.len()).to_numpy()
    slopes = rng.normal(0, 2.5, ranks.shape[1]) * (rng.random(ranks.shape[1]) < 0.4)
    costs = np.exp(ranks @ slopes + rng.normal(0, 0.2, len(pool)))
    return costs / costs.mean()


@dataclass(frozen=True)
class Tasks:
    # The folder of the real tables, if there is one.
    folder: Path | None
    # Where the small sweeps are kept, once they are made.
    sweeps: Path
    # Makers of tables.
    left_out: tuple[str, ...] = ()

    @cached_property
    def tables(self) -> list[Table]:
        found = [] if self.folder is None else tables(self.folder)
        return [table for table in found if table.maker not in (*NEVER_TRAINED_ON, *self.left_out)]

    @cached_property
    def _chances(self) -> np.ndarray:
        """Tables of one source are alike, so each of many counts for less."""
        sizes = Counter(table.maker for table in self.tables)
        weights = np.array([sizes[table.maker] ** -0.35 for table in self.tables])
        return weights / weights.sum()

    @cached_property
    def _arms(self) -> dict[Table, int]:
        return {table: table.arms for table in self.tables}

    @cached_property
    def own(self) -> list[Tabulated]:
        return own_sweeps(self.sweeps)

    def _own_sweep(self, rng: Rng) -> Tabulated:
        """A large one is drawn more often. Users also ask for an ε well above the noise."""
        sizes = np.sqrt([len(sweep.pool) for sweep in self.own])
        sweep = _thinned(rng, self.own[rng.choice(len(sizes), p=sizes / sizes.sum())])
        return replace(sweep, epsilon=sweep.epsilon * rng.choice([1, log_uniform(rng, 1, 8)]))

    def _problem(self, rng: Rng) -> Tabulated:
        kind = rng.random()
        if kind < 0.05:
            families = sweeps(round(log_uniform(rng, 50, 12_000)))
            return families[rng.integers(len(families))].problem(rng.integers(10**6, 2**32))
        if kind < 0.12:
            return prior.near_ties(rng, round(log_uniform(rng, 10, 400)))
        if kind < 0.15:
            return prior.running_means(rng, round(log_uniform(rng, 10, 1500)))
        if kind < (0.44 if self.folder else 0.7):
            low, high = (1500, 25_000) if rng.random() < 0.12 else (6, 1500)
            return prior.synthetic(rng, round(log_uniform(rng, low, high)))
        if kind < 0.57 or not self.folder:
            problem = self._own_sweep(rng)
            if rng.random() < 0.3:
                return problem.take(rng.permutation(len(problem.pool)))
        else:
            table = self.tables[rng.choice(len(self.tables), p=self._chances)]
            run = rng.integers(10) if table.maker == "arlbench" and rng.random() < 0.5 else 0
            problem = replace(table, run=int(run)).whole()
        plain = rng.random() < 0.45
        return problem.half(rng.integers(2**32)) if plain else _recast(rng, problem)

    def draw_large(self, seed: int, most: int) -> Task:
        """Only in such pools does it matter whether a poor arm's odds are 1e-5 or 1e-8."""
        rng = np.random.default_rng([seed, 23])
        while True:
            arms = round(log_uniform(rng, _LARGE, most))
            real = [table for table in self.tables if self._arms[table] > max(arms, _LARGE)]
            if (kind := rng.random()) > 0.75 and real:
                table = real[rng.integers(len(real))]
                problem = _recast(rng, table.whole(), least=_LARGE)
            elif kind < 0.35:
                problem = prior.well_behaved(rng, arms)
            elif kind < 0.6:
                families = sweeps(arms)
                family = families[rng.integers(len(families))]
                problem = family.problem(rng.integers(10**6, 2**32))
            else:
                problem = prior.synthetic(rng, arms)
            if np.isfinite(problem.scores[:, -1]).mean() >= 0.5:
                break
        if (hidden := rng.random()) < 0.35:
            few = problem.pool[:, : rng.integers(1, 3)]
            problem = replace(problem, pool=no_columns(len(few)) if hidden < 0.18 else few)
        # With a low δ, poor arms get far too, and the head learns that they stay poor.
        stated = {"delta": float(rng.choice([0.05, 0.05, 0.01, 0.002]))}
        if kind < 0.15:
            stated |= {"sigma": problem.epsilon * log_uniform(rng, 0.3, 1.5), "max_seeds": 30}
        if rng.random() < 0.2:
            stated["unit_cost"] = _costs(rng, problem.pool[:, :3])
        batch, most = int(rng.choice([64, 256, 256]) * max(1, arms / 5e4)), 1.5 * arms + 200_000
        return Task(_blunted(rng, problem), seed, batch, arguments=stated, most_jobs=most)

    def draw(self, seed: int, plain: bool = False) -> Task:
        """A `plain` one asks for the best arm, with the defaults."""
        rng = np.random.default_rng([seed, 19])
        problem = self._problem(rng)
        while np.isfinite(problem.scores[:, -1]).mean() < 0.5:
            problem = self._problem(rng)
        arms, problem = len(problem.pool), _blunted(rng, problem)
        task = Task(problem, seed, int(rng.choice([1, 8, 8, 8]) if arms < 1500 else 8))
        if rng.random() < 0.12:
            task = replace(task, arguments={"unit_cost": _costs(rng, problem.pool)})
        if rng.random() < (0.5 if plain else 0.3) and arms >= 20:
            trainings, one_loop = log_uniform(rng, 3.5, min(30, arms / 4)), rng.random() < 0.15
            return replace(task, batch=1, trainings=trainings, one_loop=one_loop and problem.resume)
        if rng.random() < 0.14 and problem.resume and arms < _LARGE:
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
