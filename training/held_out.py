"""The forecast's figures on tables that had no part in any of its fitting.

A forecast is first built with no tables, from random weights and guessed numbers. For each fold of
sources, its usual head is then trained further with the other folds' tables, and searches that
fold's by the protocol of docs/benchmarks.md.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import head
import polars as pl
import train
from cash_core.bench import _protocol as protocol
from cash_core.bench._sources import Table, seed_of, tables
from tasks import Tasks

# Tables of one maker or one kind of model stay together.
FOLDS = (
    ("lcbench", "ecnas", "cooldown", "nmtlc", "tfhpo", "peft", "opda"),
    ("arlbench", "metaqnn", "resnet", "lstm", "nasbench201", "deepcave", "routing"),
    ("taskset", "metalc", "momo", "naap440", "nasbench", "lightgbm", "trimtuner"),
)
# No table is near a million rows, so the rounds with such pools are skipped.
_WITHOUT_TABLES = [own for own in train.ROUNDS if own.arms < 10**6]
_WITH_TABLES = [train.Round(1500, 3000), train.Round(3500, 8000)]
# Four factors on the odds were chosen with the tables in view. This takes them out.
_NO_CAUTION = {
    "guided.caution": 1 / head.CAUTION,
    "evidence.floor": 1.0,
    "evidence.floor_when_ahead": 0,
}


def _trials(count: int, table: Table, tuning: dict) -> list[dict]:
    seeds = range(max(1, count // 5) if table.arms > 10_000 else count)
    return [
        protocol.trial(table, seed_of(table, seed), budget, tuning)
        for budget in (None, *protocol.BUDGETS)
        for seed in seeds[: None if budget is None else max(1, count // 4)]
    ]


def _report(label: str, searched: list[Table], tunings: list[dict], count: int) -> None:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        parts = workers.map(partial(_trials, count), searched, tunings)
        trials = pl.DataFrame([row for part in parts for row in part], infer_schema_length=None)
    stopped, short = trials.filter(pl.col("budget").is_null()), trials.drop_nulls("budget")
    with pl.Config(tbl_rows=-1, fmt_str_lengths=200):
        print(protocol.outcomes({label: stopped} | protocol.by_maker(stopped)))
        print(protocol.places(short), protocol.risk_bands(short), sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=train.WORK)
    parser.add_argument("--scale", type=float, default=0.25, help="of the build with no tables")
    parser.add_argument("--trials", type=int, default=12)
    given = parser.parse_args()
    searched, tasks = tables(given.folder), Tasks(None, given.work / "sweeps.pickle")
    if unknown := {table.maker for table in searched}.difference(*FOLDS):
        parser.error(f"no fold has {', '.join(sorted(unknown))}: add it to FOLDS")
    bare = train.from_nothing(tasks, _WITHOUT_TABLES, given.scale, True, given.work)
    _report("No tables", searched, [bare.tuning()] * len(searched), given.trials)
    of_maker = {}
    for fold in FOLDS:
        others = replace(tasks, folder=given.folder, left_out=fold)
        of_maker |= dict.fromkeys(
            fold, train.train(others, _WITH_TABLES, bare, given.work).tuning()
        )
    for label, changes in (("Each source left out", {}), ("… with no caution", _NO_CAUTION)):
        _report(label, searched, [of_maker[own.maker] | changes for own in searched], given.trials)
