"""The study of searches with and without an earlier sweep.

That is a search of another table of the same maker, on other rows, with a budget of 30 trainings.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from ._sources import Table
from ._trials import Bench, Rows

_TRAININGS = 5


def _related(table: Table, tables: Sequence[Table]) -> list[Table]:
    """A table that is given alone has its own other half."""

    def kind(own: Table) -> tuple[str, pl.Schema]:
        return own.maker, pl.scan_parquet(own.file("arms.parquet")).collect_schema()

    others = [own for own in tables if own != table] or [table]
    return [own for own in others if own.maker == table.maker and kind(own) == kind(table)]


def _trial(table: Table, seed: int, tables: Sequence[Table]) -> Rows:
    warnings.filterwarnings("ignore", "like")
    problem, rng, others = table.problem(seed), np.random.default_rng(seed), _related(table, tables)
    theirs = others[rng.integers(len(others))].whole()
    before = theirs.half(seed, other=True)
    sweeps = {
        "Related": before,
        "Shuffled": replace(before, scores=rng.permutation(before.scores)),
        "Reversed": replace(before, scores=-before.scores),
    }
    earlier = {name: sweep.search(30, seed=seed) for name, sweep in sweeps.items()}
    rows: Rows = []
    for name, like in {"None": None, **earlier}.items():
        stopped = problem.search(seed=seed, like=like)
        place = problem.place(problem.search(_TRAININGS, seed=seed, like=like).best)
        wrong = problem.place(stopped.best) > 1
        rows.append({"earlier": name, "place": place, "cost": stopped.cost, "wrong": wrong})
    same_rows = table.whole().pool.drop("arm").equals(theirs.pool.drop("arm"))
    if same_rows:
        arms = earlier["Related"].arms.drop_nulls("score")
        best = arms.top_k(_TRAININGS, by=pl.coalesce("forecast", "score"))["arm"]
        finals = table.whole().half(seed, other=True).scores[best, -1]
        ahead = problem.scores[:, -1] > np.nan_to_num(finals, nan=-np.inf).max() + problem.epsilon
        rows.append({"earlier": "Its best five, retrained", "place": 1 + int(ahead.sum())})
    alone = rows[0]
    return [
        row
        | {"source": table.name, "same rows": same_rows}
        | {name: row[name] / alone[name] for name in ("place", "cost") if name in row}
        for row in rows
    ]


def like(bench: Bench) -> None:
    """The place at five trainings and the cost of stopping, over those with no earlier sweep."""
    paired = [own for own in bench.tables if _related(own, bench.tables) and own.arms >= 100]
    if not paired:
        raise ValueError("like needs one table of 100 arms or more, or two such of one maker")
    trials = bench.each(partial(_trial, tables=bench.tables), paired, 3)

    def means(rows: pl.DataFrame) -> pl.DataFrame:
        ratios = pl.col("place", "cost").log().mean().exp().round(2)
        groups = rows.group_by("earlier", maintain_order=True)
        return groups.agg(ratios, pl.mean("wrong").round(3), trials=pl.len())

    bench.save(trials, means(trials.drop_nulls("cost")), means(trials.filter("same rows")))
