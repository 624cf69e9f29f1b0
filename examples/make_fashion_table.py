"""Train every network of a pool fully, three seeds each, and write the curves as a table.

With its defaults this made the table that ships in cash_core/data.
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cash_core as cc
import fashion_mnist
import polars as pl
import torch
from cash_core import cnn
from cash_core.checkpoints import CheckpointStore
from cash_core.torch import count

SEEDS = 3


def curves(options: argparse.Namespace, arm: int, config: dict[str, Any]) -> list[tuple[Any, ...]]:
    """One arm's runs, an epoch at a time through the oracle that a search would use."""
    torch.set_num_threads(1)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        oracle = fashion_mnist.make_oracle(options, CheckpointStore(folder))
        for seed in range(SEEDS):
            started = time.process_time()
            for epoch in range(1, options.epochs + 1):
                job = cc.Job(
                    id=len(rows),
                    arm=arm,
                    seed=seed,
                    random_seed=SEEDS * arm + seed,
                    rung=epoch - 1,
                    start=epoch - 1,
                    fidelity=epoch,
                    final_fidelity=options.epochs,
                    config=config,
                )
                rows.append((arm, seed, epoch, oracle(job), time.process_time() - started))
    return rows


def main() -> None:
    parser = fashion_mnist.parser(__doc__)
    parser.set_defaults(arms=150, train=1000, output=Path("fashion-table"))
    options = parser.parse_args()
    arms = fashion_mnist.make_pool(options)
    configs, image = arms.to_dicts(), [1, 1, options.side, options.side]
    flops = pl.Series("flops", [count(cnn.build, config, image).flops for config in configs])
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
        runs = pool.map(functools.partial(curves, options), range(len(configs)), configs)
        rows = [row for run in runs for row in run]
    table = pl.DataFrame(rows, ["arm", "seed", "fidelity", "score", "cost"], orient="row")
    options.output.mkdir(parents=True, exist_ok=True)
    table = table.with_columns(pl.col("score").round(6), pl.col("cost").round(3))
    table.write_parquet(options.output / "fashion_mnist_curves.parquet")
    arms = arms.with_columns(flops).with_row_index("arm")
    arms.write_parquet(options.output / "fashion_mnist_arms.parquet")


if __name__ == "__main__":
    main()
