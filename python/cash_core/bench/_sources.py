"""Where problems come from: tables of real curves, and families of synthetic ones.

A table is a folder, which docs/tables.md describes. A trial searches a random half of its arms.
"""

from __future__ import annotations

import json
import runpy
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from .. import synthetic
from ..tables import CurveTable
from ._families import FAMILIES
from ._tabulated import Tabulated
from ._tasks import Task, task_of, task_of_table
from ._unseen_sweeps import SWEEPS

# The protocol reads these tables at every third epoch only, and these only when they are named.
_EVERY_THIRD_EPOCH = ("naap440",)
_LEFT_OUT = ("gemstones",)
_UNLESS_STATED: dict[str, Any] = {"direction": "maximize", "epsilon": 0.005, "resume": True}


class Source(Protocol):
    @property
    def name(self) -> str: ...
    def task(self, seed: int) -> Task: ...


@dataclass(frozen=True)
class Table:
    """No `folder`: the table that ships. What is given here overrides its meta.json."""

    folder: Path | None
    capacity: str | None = None
    direction: str | None = None
    epsilon: float | None = None
    run: int = 0  # which of its seeds
    recast: str | None = None

    @property
    def name(self) -> str:
        return "fashion_mnist" if self.folder is None else self.folder.name

    @property
    def maker(self) -> str:
        return self.name.split("_")[0]

    @property
    def arms(self) -> int:
        return int(pl.scan_parquet(self.file("arms.parquet")).select(pl.len()).collect().item())

    def file(self, name: str) -> Path:
        shipped = Path(__file__).parents[1] / "data" / f"fashion_mnist_{name}"
        return shipped if self.folder is None else self.folder / name

    def whole(self, dense: bool = False) -> Tabulated:
        """At the default rungs, or if `dense` at every fidelity that its runs share."""
        return _read(replace(self, recast=None), dense)

    def problem(self, seed: int, dense: bool = False) -> Tabulated:
        half = self.whole(dense).half(seed)
        return half if self.recast is None else RECASTS[self.recast](half)

    def task(self, seed: int) -> Task:
        return task_of_table(self.problem(seed, dense=True), self.whole().rungs)


@cache
def _read(source: Table, dense: bool) -> Tabulated:
    curves, path = pl.read_parquet(source.file("curves.parquet")), source.file("meta.json")
    meta = _UNLESS_STATED | (json.loads(path.read_bytes()) if path.exists() else {})
    if source.name in _EVERY_THIRD_EPOCH:
        curves = curves.filter(pl.col("fidelity") % 3 == 0)
    if "seed" in curves.columns:
        curves = curves.filter(pl.col("seed") == curves["seed"].unique().sort()[source.run])
    table = CurveTable(curves, direction=source.direction or meta["direction"])
    table = table.dense() if dense else table
    arms, rungs = np.arange(len(table)), range(len(table.fidelities))
    scores = np.stack([table.scores(arms, 0 * arms, 0 * arms + k) for k in rungs], axis=1)
    scores *= -1 if table.direction == "minimize" else 1
    scores[np.logical_or.accumulate(~np.isfinite(scores), axis=1)] = np.nan
    named = pl.DataFrame({"arm": table.names})
    settings = pl.read_parquet(source.file("arms.parquet")).cast({"arm": named["arm"].dtype})
    pool = named.join(settings, "arm", how="left", maintain_order="left")
    if source.capacity is not None:
        if source.capacity not in pool.columns:
            raise ValueError(f"{source.name} has no column {source.capacity!r}: {pool.columns}")
        pool = pool.with_columns(params=source.capacity)
    epsilon = meta["epsilon"] if source.epsilon is None else source.epsilon
    return Tabulated(table.fidelities, scores, pool, epsilon, meta["resume"])


def tables(path: Path, **stated: Any) -> list[Table]:
    """`path` if it is a table, or else the tables up to two levels below it."""
    files = [file for depth in range(3) for file in path.glob("*/" * depth + "curves.parquet")]
    if not files:
        raise ValueError(f"{path} holds no curves.parquet, and no folder that does")
    folders = sorted(file.parent for file in files)
    return [Table(own, **stated) for own in folders if own == path or own.name not in _LEFT_OUT]


def _stopped_at(share: float) -> Callable[[Tabulated], Tabulated]:
    def stopped(problem: Tabulated) -> Tabulated:
        count = max(2, int(np.searchsorted(problem.rungs, share * problem.rungs[-1], "right")))
        return replace(problem, rungs=problem.rungs[:count], scores=problem.scores[:, :count])

    return stopped


def _shuffled(problem: Tabulated) -> Tabulated:
    return replace(problem, pool=problem.pool.sample(fraction=1, shuffle=True, seed=0))


SHUFFLED = "Rows of settings shuffled"
# Other problems that a table holds. A shorter training has other winners, and curves still steep.
RECASTS: dict[str, Callable[[Tabulated], Tabulated]] = {
    "Training ends at half its length": _stopped_at(1 / 2),
    "Training ends at a fifth": _stopped_at(1 / 5),
    "ε is a third": lambda problem: replace(problem, epsilon=problem.epsilon / 3),
    "60 arms at most": lambda problem: problem.take(np.arange(min(60, len(problem.pool)))),
    "No columns": lambda problem: replace(problem, pool=problem.pool.select("arm")),
    SHUFFLED: _shuffled,
}


@cache
def _sweeps_in(module: Path | None) -> dict[str, Any]:
    listed = SWEEPS if module is None else runpy.run_path(str(module))["FAMILIES"]
    own = {make.__name__: (make, meta) for make, meta in listed.items()}
    return own if module else FAMILIES | own


@dataclass(frozen=True)
class Family:
    """A fresh synthetic pool for each seed: a sweep, or one of `cash_core.synthetic`.

    A `module` holds further sweeps, in a dict FAMILIES of the form of `SWEEPS`.
    """

    family: str
    arms: int
    module: Path | None = None
    maker = "families"

    @property
    def name(self) -> str:
        return f"{self.family}, {self.arms:,} arms"

    def problem(self, seed: int) -> Tabulated:
        make, meta = _sweeps_in(self.module)[self.family]
        rungs, scores, pool = make(self.arms, np.random.default_rng(seed))
        sign = -1 if meta["direction"] == "minimize" else 1
        return Tabulated(rungs.tolist(), sign * scores, pool, meta["epsilon"])

    def task(self, seed: int) -> Task:
        if self.family not in _sweeps_in(self.module):
            return task_of(synthetic.make(self.family, self.arms, seed))
        return task_of_table(problem := self.problem(seed), problem.rungs)


def sweeps(arms: int, module: Path | None = None) -> list[Family]:
    """The 11 families, or else the sweeps of a `module`."""
    return [Family(name, arms, module) for name in (_sweeps_in(module) if module else FAMILIES)]


def unseen_sweeps(arms: int) -> list[Family]:
    return [Family(make.__name__, arms) for make in SWEEPS]


def seed_of(source: Source, trial: int) -> int:
    """Sources of one size would otherwise all be drawn alike, and err together."""
    return zlib.crc32(source.name.encode()) % 1000 * 1000 + trial
