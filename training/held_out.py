"""The forecast's figures on sources that were left out of its training.

For each fold, a new head is fitted from scratch on the stored states of the other sources, and
searches that fold's tables by the protocol of docs/benchmarks.md. The numbers of options.txt are
not fitted again, and the stored states came from searches under the whole forecast. They are
those of `make train` if it has run, and are otherwise made here.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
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


def _weights(work: Path, steps: int, fold: tuple[str, ...]) -> np.ndarray:
    import head
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    states = train.remembered(work)
    kept = ~np.isin(states["source"], fold)
    states = {name: values[kept] for name, values in states.items()}
    network = head.Head(states)
    head.fit(network, states, steps, 4e-3)
    return network.export()


def _trials(table: Table, weights: np.ndarray, count: int) -> list[dict]:
    seeds = range(max(1, count // 5) if table.arms > 10_000 else count)
    return [
        protocol.trial(table, seed_of(table, seed), budget, {"weights": weights})
        for budget in (None, *protocol.BUDGETS)
        for seed in seeds[: None if budget is None else max(1, count // 4)]
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=Path("bench-results/training"))
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--searches", type=int, default=12_000, help="if no states are stored")
    given = parser.parse_args()
    all_tables = tables(given.folder.resolve())
    given.work.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        if not any(given.work.glob("states*")):
            tasks = Tasks(given.folder.resolve(), given.work)
            print(f"{len(tasks.own)} sweeps of our own", flush=True)
            print(
                f"{train.collect(workers, tasks, {}, 0, train.Round(given.searches, 0)):,} states",
                flush=True,
            )
        heads = workers.map(partial(_weights, given.work, given.steps), FOLDS)
        of_source = {s: weights for fold, weights in zip(FOLDS, heads, strict=True) for s in fold}
        own = [of_source[table.maker] for table in all_tables]
        rows = workers.map(partial(_trials, count=given.trials), all_tables, own)
        trials = pl.DataFrame([row for part in rows for row in part], infer_schema_length=None)
    stopped, short = trials.filter(pl.col("budget").is_null()), trials.drop_nulls("budget")
    with pl.Config(tbl_rows=-1, fmt_str_lengths=200):
        print(protocol.outcomes({"Each source left out": stopped} | protocol.by_maker(stopped)))
        print(protocol.places(short), protocol.risk_bands(short), sep="\n")
