"""Searches with and without an earlier sweep, on pairs of related tables of FOLDER.

The earlier sweep is a search of another table of the same source, on other rows, which stopped by
itself or at a budget of 30 trainings. docs/benchmarks.md has the figures.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
import protocol
from cash_core._spec.tuning import tuned

TRAININGS = 5


def finish(problem, batch=8, **arguments):
    search = problem.eliminator(**arguments)
    while not search.done:
        jobs = search.ask(batch)
        search.tell(jobs, problem.scores[jobs.arm, jobs.rung])
    return search.result()


def related(table, tables):
    def kind(own):
        return own.source, protocol.read_table(own.folder).pool.columns

    return [other for other in tables if other != table and kind(other) == kind(table)]


def trial(table, other, seed, tuning=None):
    warnings.filterwarnings("ignore", "like")
    problem, rng = table.problem(seed), np.random.default_rng(seed)
    whole, theirs = protocol.read_table(table.folder), protocol.read_table(other.folder)
    rows = np.random.default_rng(seed).permutation(len(theirs.pool))[len(theirs.pool) // 2 :]
    before = replace(theirs, scores=theirs.scores[rows], pool=theirs.pool[rows])
    sweeps = {
        "Related": before,
        "Shuffled": replace(before, scores=rng.permutation(before.scores)),
        "Reversed": replace(before, scores=-before.scores),
    }
    earlier = {
        name: finish(sweep, seed=seed, budget=30 * sweep.rungs[-1])
        for name, sweep in sweeps.items()
    }
    found, named = [], {"name": table.name, "source": table.source}
    for name, like in {"None": None, **earlier}.items():
        with tuned(tuning or {}):
            stopped = finish(problem, seed=seed, like=like)
            short = finish(problem, 1, seed=seed, like=like, budget=TRAININGS * problem.rungs[-1])
        found.append(
            named
            | {
                "earlier": name,
                "cost": np.log(stopped.cost),
                "wrong": problem.place(stopped.best) > 1,
                "place": np.log(problem.place(short.best)),
            }
        )
    if whole.pool.drop("arm").equals(theirs.pool.drop("arm")):
        arms = earlier["Related"].arms.drop_nulls("score")
        best = arms.top_k(TRAININGS, by=pl.coalesce("forecast", "score"))["arm"]
        final = np.nan_to_num(whole.scores[rows[best], -1], nan=-np.inf).max()
        place = 1 + np.sum(problem.scores[:, -1] > final + problem.epsilon)
        ratio = np.log(place) - found[0]["place"]
        found = [
            row | {"retrained": ratio, "liked": found[1]["place"] - found[0]["place"]}
            for row in found
        ]
    return found


def study(workers, folder, count, tuning=None):
    tables, calls = protocol.tables(folder), []
    for table in tables:
        if (others := related(table, tables)) and len(table.problem(0).pool) >= 50:
            for at in range(max(1, count // 4) if table.source == "nasbench201" else count):
                seed = protocol.seed_of(table, at)
                calls.append(
                    (table, others[np.random.default_rng(seed).integers(len(others))], seed)
                )
    parts = workers.map(partial(trial, tuning=tuning), *zip(*calls, strict=True))
    rows = pl.DataFrame([row for part in parts for row in part], infer_schema_length=None)
    print(f"{len(calls)} trials of {rows['name'].n_unique()} tables")
    means = rows.group_by("earlier", maintain_order=True).agg(pl.mean("place", "cost", "wrong"))
    ratios = [(pl.col(name) - pl.first(name)).exp() for name in ("place", "cost")]
    for name, place, cost, wrong in means.with_columns(ratios).rows():
        print(f"| {name} | {place:.2f} | {cost:.2f} | {wrong:.1%} |")
    retrained, liked = np.exp(rows.select(pl.mean("retrained", "liked")).row(0))
    print(f"Where tables share rows, the place: {liked:.2f}; retraining the best: {retrained:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=8)
    given = parser.parse_args()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        study(workers, given.folder.resolve(), given.trials)
