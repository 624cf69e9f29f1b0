"""Lays ragged and sparse curves onto common rungs."""

from __future__ import annotations

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from .._spec.arguments import Floats, Integers, floats
from .._spec.ladder import FACTOR

# The default top rung is reached by a tenth of the runs, or by this many. A stray long run would
# fail all others.
_ENOUGH_RUNS = 3
# Files often hold fidelities in single precision.
_CLOSE = 1e-6


class Grid:
    """`points` has the columns run (0, 1, …) and fidelity. At a rung, a run has the latest score
    that it had logged by then, provided that it went at least that far, or is `final`."""

    def __init__(self, points: pl.DataFrame) -> None:
        self.points = points.sort("run", "fidelity")
        self.logged, places, self._rows = np.unique(
            self.points["fidelity"].to_numpy(), return_inverse=True, return_counts=True
        )
        runs = self.points["run"].to_numpy().astype(np.int64)
        self._keys = runs * len(self.logged) + places
        self._firsts = np.flatnonzero(np.diff(runs, prepend=-1))
        self.ends: Floats = self.logged[places[np.append(self._firsts[1:], len(runs)) - 1]]
        self._start = self.logged[places[self._firsts]].max()
        # The runs that ended of their own accord.
        self.final = np.zeros(len(self.ends), bool)

    def runs(self) -> pl.DataFrame:
        """Each run's arm, seed, and the label of that seed in the log."""
        return self.points[self._firsts].select("arm", "seed", "label")

    def last_rows(self) -> Integers:
        return np.append(self._firsts[1:] - 1, len(self.points) - 1)

    def rows_at(self, fidelities: ArrayLike) -> Integers:
        """For each run and rung, the row of `points`, or −1."""
        aims = np.asarray(fidelities, float)
        places = np.searchsorted(self.logged, aims * (1 + _CLOSE), "right") - 1
        keys = np.arange(len(self.ends))[:, None] * len(self.logged) + places
        rows = np.searchsorted(self._keys, keys, "right") - 1
        reached = (aims * (1 - _CLOSE) <= self.ends[:, None]) | self.final[:, None]
        return np.where((rows >= self._firsts[:, None]) & reached, rows, -1)

    def exact_rows_at(self, fidelities: ArrayLike) -> Integers:
        """The same for scores that were logged at the rung itself. A run that is `final` has its
        last score at the top rung too.
        """
        aims, rows = np.asarray(fidelities, float), self.rows_at(fidelities)
        exact = np.isclose(self.cells("fidelity", rows), aims, rtol=_CLOSE, atol=0)
        exact[:, -1] |= self.final & (self.ends < aims[-1])
        return np.where(exact, rows, -1)

    def cells(self, column: str, rows: Integers) -> Floats:
        return np.append(self.points[column].to_numpy(), np.nan)[rows]

    def stops(self, top: float | None = None) -> Floats:
        """The fidelities that would do as rungs: those that all runs logged on their way, or else,
        if those are few, all from where every run has a score."""
        ends = np.sort(self.ends)
        top = top or max([ends[-min(_ENOUGH_RUNS, -(-len(ends) // 10))], *self.ends[self.final]])
        shared = self._rows == len(ends) - np.searchsorted(ends, self.logged)
        usable = (self.logged >= min(self._start, top)) & (self.logged <= top)
        exact, loose = self.logged[shared & usable], self.logged[usable]
        enough = (
            len(exact) >= max(min(3, len(loose)), 1)
            and exact[-1] == loose[-1]
            and exact[0] <= FACTOR * loose[0]
        )
        return np.asarray(exact if enough else loose)

    def default_rungs(self, top: float | None = None) -> list[float]:
        """With a `top` that no run has reached yet, the rungs beyond the logs are whole numbers if
        the logs' are."""
        stops = self.stops(top)
        stops = np.array([top or stops[-1]]) if not len(stops) else stops
        last = top or stops[-1]
        steps = round(np.log(last / stops[0]) / np.log(FACTOR))
        aims = np.append(last / FACTOR ** np.arange(steps), stops[0])
        ahead = aims[aims > stops[-1]]
        stops = np.append(stops, ahead.round() if _whole(stops) else ahead)
        return plain(
            np.unique([last, *stops[np.abs(np.log(stops[:, None] / aims)).argmin(axis=0)]])
        )

    def named_rungs(self, wanted: ArrayLike) -> list[float]:
        aims = floats("fidelities", wanted)
        rungs = self.logged[np.abs(self.logged[:, None] - aims).argmin(axis=0)]
        for absent in aims[~np.isclose(rungs, aims, rtol=_CLOSE, atol=0) | (rungs < self._start)]:
            raise ValueError(f"fidelities holds {absent:g}, at which not every run has a score")
        if not len(rungs) or np.any(np.diff(rungs) <= 0):
            raise ValueError(f"fidelities must be sorted and must not repeat, got {aims.tolist()}")
        return plain(rungs)


def _whole(rungs: Floats) -> bool:
    return bool(np.all(rungs == np.round(rungs)) and rungs[-1] < 2**53)


def plain(rungs: Floats) -> list[float]:
    return list((rungs.astype(np.int64) if _whole(rungs) else rungs).tolist())


def number_runs(points: pl.DataFrame) -> pl.DataFrame:
    """Numbers each arm's seeds 0, 1, … in the order of the log's, and adds the column run, by which
    an arm's seeds lie one after another. The log's own name for a seed becomes its label."""
    seeds = points.select("arm", "seed").unique().sort("arm", "seed").with_row_index("run")
    seeds = seeds.with_columns(repeat=pl.int_range(pl.len()).over("arm"))
    return points.join(seeds, ["arm", "seed"]).rename({"seed": "label", "repeat": "seed"})
