"""Learning curves that were already run, replayed as an oracle.

>>> import polars as pl
>>> from cash_core.tables import CurveTable
>>> rows = [(f"net{a}", epoch, a - a / epoch) for a in range(20) for epoch in range(1, 21)]
>>> table = CurveTable(pl.DataFrame(rows, ["arm", "fidelity", "score"], orient="row"))
>>> result = table.replay(epsilon=0.1)
>>> table.names[result.best], table.regret(result.best)
('net19', 0.0)
"""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ._arguments import Floats, Integers, floats, indices, integer
from ._curves import read_arms, read_curves
from ._eliminator import Eliminator
from ._goals import named_columns
from ._jobs import Job, Jobs
from ._pool import Pool
from ._result import Result
from ._table_files import Source

__all__ = ["CurveTable", "fashion_mnist"]

# The default rungs step down from the last fidelity by about this factor.
_FACTOR = 1.6
# The share of runs that must reach the default top rung. A stray long run would fail all others.
_LEAST_REACH = 0.1


class CurveTable:
    """A table of curves, with the columns arm, fidelity and score, and maybe seed and cost.

    Args:
        curves: A Parquet or CSV file, or a frame.
        arms: A table with a row per arm: the column arm, and the one that `capacity` names.
        capacity: That column, looked for in `curves` if there is no `arms`. Without it, all
            capacities are equal.
        fidelities: The rungs, among the table's own. By default they step down from the last by
            a factor of about 1.6.
        direction: "maximize" or "minimize".

    An arm's seeds are numbered 0, 1, … in the order of the table's. A run that was cut short
    scores NaN beyond its end, which fails its arm.
    """

    def __init__(
        self,
        curves: Source,
        arms: Source | None = None,
        *,
        capacity: str | None = None,
        fidelities: ArrayLike | None = None,
        direction: Literal["maximize", "minimize"] = "maximize",
    ) -> None:
        if direction not in ("maximize", "minimize"):
            raise ValueError(f"direction must be 'maximize' or 'minimize', got {direction!r}")
        self.direction = direction
        frame = read_curves(curves)
        names = frame["arm"].unique().sort()
        self.names: list[Any] = names.to_list()
        self._arms = curves if arms is None else arms
        self.capacity: Floats = np.zeros(len(names)) if capacity is None else self.column(capacity)
        frame = frame.with_columns(
            row=pl.col("arm").rank("dense") - 1, seed=pl.col("seed").rank("dense").over("arm") - 1
        )
        self.seeds: Integers = np.zeros(len(names), np.int64)
        np.maximum.at(self.seeds, frame["row"].to_numpy(), frame["seed"].to_numpy() + 1)
        # Runs lie one after another, so that one arm with many seeds does not pad all the others.
        self._first_run = np.cumsum(self.seeds) - self.seeds
        runs = self._first_run[frame["row"].to_numpy()] + frame["seed"].to_numpy()
        self._points = frame.select("fidelity", "score", "cost", run=runs)
        self._lay_out(_rungs(self._points, fidelities))

    def _lay_out(self, fidelities: list[float]) -> None:
        self.fidelities = fidelities
        frame = self._points.filter(pl.col("fidelity").is_in([float(f) for f in fidelities]))
        cells = frame["run"].to_numpy(), np.searchsorted(fidelities, frame["fidelity"].to_numpy())
        shape = (2, self._points["run"].to_numpy().max() + 1, len(fidelities))
        self._scores, self._costs = np.full(shape, np.nan)
        self._scores[cells] = frame["score"].to_numpy()
        self._costs[cells] = frame["cost"].to_numpy()

    def dense(self) -> CurveTable:
        """The same table, with a rung at every fidelity up to the top that the runs share."""
        shared, table = _shared(self._points, 0.0), copy.copy(self)
        table._lay_out(_plain(shared[shared <= self.fidelities[-1]]))
        return table

    def __len__(self) -> int:
        return len(self.names)

    def column(self, name: str) -> Floats:
        """A column of numbers from the table of arms."""
        return read_arms(self._arms, name, pl.Series(self.names))

    def take(self, arms: ArrayLike) -> CurveTable:
        """The table of only these arms, in this order."""
        rows = indices("arms", arms)
        part = copy.copy(self)
        part.names = [self.names[row] for row in rows.tolist()]
        part.capacity, part.seeds = self.capacity[rows], self.seeds[rows]
        part._first_run = self._first_run[rows]
        return part

    def _runs(self, arm: Integers, seed: Integers) -> Integers:
        beyond = np.flatnonzero(seed >= self.seeds[arm])
        if len(beyond):
            row = arm[beyond[0]]
            raise ValueError(
                f"arm {self.names[row]!r} has {self.seeds[row]} seed(s) in the table, and a job "
                f"asks for more: pass max_seeds={self.seeds.min()}"
            )
        return self._first_run[arm] + seed

    def scores(self, arm: Integers, seed: Integers, rung: Integers) -> Floats:
        """The score of each seed of each arm at each rung."""
        return np.asarray(self._scores[self._runs(arm, seed), rung])

    def train(self, jobs: Jobs) -> Floats:
        """The scores of a batch, for `tell`."""
        return self.scores(jobs.arm, jobs.seed, jobs.rung)

    def __call__(self, job: Job) -> float:
        """The score of one job, for `run`."""
        return float(self.scores(*np.array([[job.arm], [job.seed], [job.rung]], np.int64))[0])

    def cost(self, jobs: Jobs) -> Floats:
        """What each job cost when it was run. The table's costs count from the start of a run."""
        runs = self._runs(jobs.arm, jobs.seed)
        before = self._costs[runs, np.searchsorted(self.fidelities, jobs.start)]
        spent = self._costs[runs, jobs.rung] - np.where(jobs.start > 0, before, 0.0)
        # A coarse clock may log no time between rungs, and none is logged past a run's end.
        ended = np.isnan(self._scores[runs, jobs.rung]) & np.isnan(spent)
        return np.where(ended | (spent == 0), np.finfo(float).tiny, spent)

    def full_cost(self, logged: bool = False) -> float:
        """The cost of training every arm once: in fidelity, or as `logged`."""
        if not logged:
            return float(len(self) * self.fidelities[-1])
        scores, costs = self._scores[self._first_run], self._costs[self._first_run]
        unpriced = np.isnan(costs) & ~np.isnan(scores) | (np.diff(costs, prepend=0.0) < 0)
        if unpriced.any():
            row, rung = np.argwhere(unpriced)[0]
            raise ValueError(
                f"logged costs must count up from the start of each run, but arm "
                f"{self.names[row]!r} has {costs[row, rung]} at fidelity {self.fidelities[rung]}"
            )
        return float(np.nan_to_num(costs).max(axis=1).sum())

    def values(self, all_seeds: bool = False) -> Floats:
        """Each arm's final score: that of its first seed, or the mean over `all_seeds`."""
        final = self._scores[:, -1]
        if not all_seeds:
            return np.asarray(final[self._first_run])
        runs = zip(self._first_run, self.seeds, strict=True)
        return np.array([final[first : first + count].mean() for first, count in runs])

    def regret(self, arm: int | None, all_seeds: bool = False) -> float:
        """How far this arm's final score is behind the best. Infinite if it has none."""
        values = self.values(all_seeds) * (-1 if self.direction == "minimize" else 1)
        if arm is None or not np.isfinite(values[arm]):
            return np.inf
        return float(values[np.isfinite(values)].max() - values[arm])

    def eliminator(self, *, epsilon: float, **changes: Any) -> Eliminator:
        """A search of this table that asks for no more seeds than every arm has."""
        arguments: dict[str, Any] = {"direction": self.direction, "max_seeds": self.seeds.min()}
        arguments |= changes
        pool = Pool.of(
            self.capacity, None, {name: self.column(name) for name in named_columns(changes)}
        )
        return Eliminator(pool, fidelities=self.fidelities, epsilon=epsilon, **arguments)

    def replay(
        self, *, epsilon: float, batch: int = 8, logged_costs: bool = False, **changes: Any
    ) -> Result:
        """Runs a whole search on the table, `batch` jobs at a time."""
        if logged_costs:
            self.full_cost(logged=True)
            changes = {"unit_cost": "measured"} | changes
        search = self.eliminator(epsilon=epsilon, **changes)
        while not search.done:
            jobs = search.ask(integer("batch", batch, 1))
            search.tell(jobs, self.train(jobs), cost=self.cost(jobs) if logged_costs else None)
        return search.result()


def fashion_mnist() -> CurveTable:
    """The table that ships with cash-core: small CNNs on Fashion-MNIST, three seeds each.

    docs/tables.md says how it was made.
    """
    folder = Path(__file__).with_name("data")
    curves, arms = (folder / f"fashion_mnist_{part}.parquet" for part in ("curves", "arms"))
    return CurveTable(curves, arms, capacity="params")


def _shared(points: pl.DataFrame, reach: float) -> Floats:
    """The fidelities at which every run that got that far has a row, and that this share reach."""
    ends = np.sort(points.group_by("run").agg(pl.max("fidelity"))["fidelity"].to_numpy())
    logged, rows = np.unique(points["fidelity"].to_numpy(), return_counts=True)
    reached = len(ends) - np.searchsorted(ends, logged)
    shared = logged[(rows == reached) & (reached >= reach * len(ends))]
    if not len(shared):
        raise ValueError("the runs share no fidelity: each must be logged at the same ones")
    return np.asarray(shared)


def _rungs(points: pl.DataFrame, wanted: ArrayLike | None) -> list[float]:
    shared = _shared(points, _LEAST_REACH if wanted is None else 0.0)
    if wanted is None:
        steps = round(np.log(shared[-1] / shared[0]) / np.log(_FACTOR))
        aims = np.append(shared[-1] / _FACTOR ** np.arange(steps), shared[0])
        rungs = np.unique(shared[np.abs(np.log(shared[:, None] / aims)).argmin(axis=0)])
    else:
        aims = floats("fidelities", wanted)
        rungs = shared[np.abs(shared[:, None] - aims).argmin(axis=0)]
        # Files often hold fidelities in single precision.
        absent = aims[~np.isclose(rungs, aims, rtol=1e-6, atol=0)]
        if len(absent):
            raise ValueError(f"fidelities holds {absent[0]:g}, at which not every run has a row")
        if not len(rungs) or np.any(np.diff(rungs) <= 0):
            raise ValueError(f"fidelities must be sorted and must not repeat, got {aims.tolist()}")
    return _plain(rungs)


def _plain(rungs: Floats) -> list[float]:
    whole = np.all(rungs == np.round(rungs)) and rungs[-1] < 2**53
    return list((rungs.astype(np.int64) if whole else rungs).tolist())
