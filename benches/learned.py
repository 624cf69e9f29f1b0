"""`Learned` on real tables, and its settings chosen with one table left out at a time.

FOLDER holds a folder per table, each with curves.parquet and arms.parquet: see docs/tables.md.
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import cash_core as cc
import numpy as np
import polars as pl
from cash_core.tables import CurveTable, fashion_mnist

TABLES = (
    "ecnas_4v",
    "metaqnn_cifar10",
    "naap440",
    "nasbench_nlp_wikitext2",
    "resnet_cifar10",
    "resnet_tinyimagenet",
)
EPSILON = 0.005
# (finishers, carry, doubt)
GRID = list(itertools.product([4, 5, 7], [0.3, 0.6, 0.9], [0.15, 0.3, 0.45]))


@dataclass(frozen=True)
class Varied(cc.Learned):
    _fitting: tuple


def load(folder, name):
    curves = pl.read_parquet(folder / name / "curves.parquet")
    if name == "naap440":
        curves = curves.filter(pl.col("fidelity") % 3 == 0)
    direction = "minimize" if name in ("nasbench_nlp_wikitext2", "gemstones") else "maximize"
    return CurveTable(
        curves, folder / name / "arms.parquet", capacity="params", direction=direction
    )


def trials(table, seeds, changes):
    """(cost, wrong, certified), each as a mean over random halves of the arms."""
    rows = []
    for seed in seeds:
        half = table.take(np.random.default_rng(seed).permutation(len(table))[: len(table) // 2])
        result = half.replay(epsilon=EPSILON, seed=seed, **changes)
        wrong = half.regret(result.best, all_seeds="sigma" in changes) > EPSILON
        rows.append((result.cost / half.full_cost(), wrong, result.certified))
    return np.mean(rows, axis=0)


def show(name, row):
    print(f"| {name} | {row[0]:.1%} | {row[1]:.1%} | {row[2]:.0%} |")


def overall(rows):
    cost, wrong, certified = np.transpose(rows)
    return np.exp(np.log(cost).mean()), wrong.mean(), certified.mean()


def choose(grid):
    """The cheapest setting that is wrong at most half as often as allowed, on these tables."""
    safe = [
        at for at, rows in enumerate(grid) if rows[:, 1].max() <= 0.05 and overall(rows)[1] <= 0.025
    ]
    return min(safe or range(len(grid)), key=lambda at: overall(grid[at])[0 if safe else 1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--leave-one-out", action="store_true")
    options = parser.parse_args()
    tables = [load(options.folder, name) for name in TABLES]
    # Settings are chosen on other halves than those that they are judged on.
    judged, choosing = range(options.trials), range(10**6, 10**6 + options.trials // 4)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:

        def on_all(seeds, changes):
            return np.array(list(pool.map(trials, tables, [seeds] * len(tables), changes)))

        changes = [{}] * len(tables)
        if options.leave_one_out:
            grid = np.array(
                [on_all(choosing, [{"envelope": Varied(f)}] * len(tables)) for f in GRID]
            )
            chosen = [GRID[choose(np.delete(grid, out, axis=1))] for out in range(len(tables))]
            print("chosen on all tables:", GRID[choose(grid)], "and without each:", chosen)
            changes = [{"envelope": Varied(fitting)} for fitting in chosen]
        rows = on_all(judged, changes)
    print("| table | cost | wrong | certified |")
    for name, row in zip(TABLES, rows, strict=True):
        show(f"`{name}`", row)
    show("all six", overall(rows))
    if not options.leave_one_out:
        show("`gemstones`", trials(load(options.folder, "gemstones"), judged, {}))
        show("`fashion_mnist`", trials(fashion_mnist(), judged, {}))
        for sigma in (0.002, "estimate"):
            noisy = {"resume": False, "sigma": sigma}
            show(f"`ecnas_4v`, no resume, σ = {sigma}", trials(tables[0], judged, noisy))


if __name__ == "__main__":
    main()
