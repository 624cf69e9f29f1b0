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
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ._eliminator import Eliminator
from ._io.grid import Grid, number_runs, plain
from ._io.logs.log import Hints
from ._io.logs.states import of_runs, self_stopped
from ._io.logs.sweep import read_sweep
from ._io.table_files import Source
from ._results.result import Result
from ._spec.arguments import Floats, Integers, check_direction, indices, integer
from ._spec.features import feature_names
from ._spec.goals import named_columns
from ._spec.jobs import Job, Jobs
from ._spec.notes import ENDED
from ._spec.pool import Pool

__all__ = ["CurveTable", "fashion_mnist"]


class CurveTable:
    """The curves of a sweep.

    Args:
        curves: Whatever `read_curves` reads.
        arms: A second table with a row per arm. A forecast reads its columns, and the settings
            that the log itself has.
        capacity: The column or setting that holds capacity. Without it, all capacities are equal.
        fidelities: The rungs, among the table's own. By default they step down from the last by
            a factor of about 1.6.
        direction: "maximize" or "minimize". By default, what the metric's name or the log says.
        reading: Further arguments of `read_curves`.

    An arm's seeds are numbered 0, 1, … in the order of the table's. A run that ended of its own
    accord keeps its last score. One that was cut short scores NaN beyond its end, which fails its
    arm.
    """

    def __init__(
        self,
        curves: Any,
        arms: Source | None = None,
        *,
        capacity: str | None = None,
        fidelities: ArrayLike | None = None,
        direction: str | None = None,
        **reading: Any,
    ) -> None:
        check_direction(direction)
        self._sweep, self._arms = read_sweep(curves, Hints(**reading)), arms
        self._sweep.check_curves()
        self.direction = direction or self._sweep.direction()
        self._grid = grid = Grid(number_runs(self._sweep.points))
        self._capacity_names = [] if capacity is None else [capacity]
        listed = grid.points.group_by("arm").agg(pl.min("run"), pl.max("seed") + 1).sort("run")
        self.names: list[Any] = listed["arm"].to_list()
        self.seeds: Integers = listed["seed"].to_numpy().astype(np.int64)
        self._first_run = listed["run"].to_numpy().astype(np.int64)
        self.capacity: Floats = np.zeros(len(self)) if capacity is None else self.column(capacity)
        self._states = of_runs(grid.runs(), self._sweep.states)
        grid.final = self._states.eq_missing("finished").to_numpy()
        sign = -1 if self.direction == "minimize" else 1
        looks_final = self_stopped(grid.points, grid.stops()[-1], sign)
        grid.final = grid.final | looks_final & self._states.is_null().to_numpy()
        self._lay_out(grid.default_rungs() if fidelities is None else grid.named_rungs(fidelities))

    def _lay_out(self, fidelities: list[float]) -> None:
        self.fidelities, rows = fidelities, self._grid.rows_at(fidelities)
        self._scores, self._costs = (self._grid.cells(name, rows) for name in ("score", "cost"))
        self._ended = rows < 0

    def dense(self) -> CurveTable:
        """The same table, with a rung at every fidelity up to the top that would do as one."""
        table = copy.copy(self)
        table._lay_out(plain(np.union1d(self._grid.stops(self.fidelities[-1]), self.fidelities)))
        return table

    def __len__(self) -> int:
        return len(self.names)

    def column(self, name: str) -> Floats:
        """A column of numbers from the table of arms."""
        return self._sweep.column(name, pl.Series(self.names), self._arms)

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
        arguments |= {"fidelities": self.fidelities} | changes
        pool = Pool.of(
            self.capacity, None, {name: self.column(name) for name in named_columns(changes)}
        )
        pool.labels = self.names
        named = feature_names(changes.get("features")) or []
        pool.described = self._sweep.settings(pl.Series(self.names), self._arms, named)
        pool.capacity_names = self._capacity_names
        return Eliminator(pool, epsilon=epsilon, **arguments)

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
            if (ended := self._ended[self._runs(jobs.arm, jobs.seed), jobs.rung]).any():
                search.fail(jobs[ended], ENDED, retry=False)
                jobs = jobs[~ended]
            search.tell(jobs, self.train(jobs), cost=self.cost(jobs) if logged_costs else None)
        return search.result()


def fashion_mnist() -> CurveTable:
    """The table that ships with cash-core: small CNNs on Fashion-MNIST, three seeds each.

    docs/tables.md says how it was made.
    """
    folder = Path(__file__).with_name("data")
    curves, arms = (folder / f"fashion_mnist_{part}.parquet" for part in ("curves", "arms"))
    return CurveTable(curves, arms, capacity="params")
