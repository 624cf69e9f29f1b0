"""The forecast's figures on sources that were left out of its training. Run `make train` first.

For each fold, a new head is fitted from scratch on the stored states of the other sources, and
searches that fold's tables by the protocol of docs/benchmarks.md. The numbers of options.txt are
not fitted again, and the stored states came from searches under the whole forecast.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "benches"))

import numpy as np
import polars as pl
import protocol
import train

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


def _trials(table: protocol.Table, weights: np.ndarray, count: int) -> list[dict]:
    seeds = range(max(1, count // 5) if table.source == "nasbench201" else count)
    return [
        protocol.trial(table, protocol.seed_of(table, seed), {"weights": weights}, budget)
        | {"budget": budget}
        for budget in (None, *protocol.BUDGETS)
        for seed in seeds[: None if budget is None else max(1, count // 4)]
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=Path("bench-results/training"))
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--trials", type=int, default=12)
    given = parser.parse_args()
    tables = protocol.tables(given.folder.resolve())
    with ProcessPoolExecutor(len(FOLDS), get_context("spawn")) as workers:
        heads = workers.map(partial(_weights, given.work, given.steps), FOLDS)
        of_source = {s: weights for fold, weights in zip(FOLDS, heads, strict=True) for s in fold}
        own = [of_source[table.source] for table in tables]
        rows = workers.map(partial(_trials, count=given.trials), tables, own)
        trials = pl.DataFrame([row for part in rows for row in part], infer_schema_length=None)
    protocol.show("Each source left out", trials.filter(pl.col("budget").is_null()))
    for (source,), own in trials.filter(pl.col("budget").is_null()).group_by("source"):
        protocol.show(f"… {source}", own)
    protocol.show_budgets(trials.drop_nulls("budget"))
