"""Search a pool of CNNs on Fashion-MNIST, and save the best trained network.

The defaults suit two cores. For full size, on GPUs:

    python examples/fashion_mnist.py --arms 10000 --train 50000 --validation 10000 \\
        --side 28 --widths 16,32,64,128 --depths 1,2,3 --epochs 81 --batch 256 --workers 8

The data come from Debian's package dataset-fashion-mnist, or from the folder that --data names.
Run the same command again to go on after a stop.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path

import cash_core as cc
import polars as pl
import torch
from cash_core import cnn
from cash_core.checkpoints import CheckpointStore
from cash_core.cnn import fashion
from cash_core.torch import TorchOracle, count


def make_oracle(options: argparse.Namespace, checkpoints: CheckpointStore) -> TorchOracle:
    data = fashion.load(
        options.data, options.train, options.validation, options.side, options.batch
    )
    return fashion.oracle(*data, checkpoints)


def make_pool(options: argparse.Namespace) -> pl.DataFrame:
    pool = cnn.Space(options.widths, options.depths).sample(options.arms, options.seed)
    params = [count(cnn.build, row).params for row in pool.iter_rows(named=True)]
    return pool.with_columns(params=pl.Series(params))


def integers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def parser(about: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--data", type=Path, default=fashion.FOLDER)
    add(
        "--output", type=Path, default=Path("fashion-search"), help="folder for all that is written"
    )
    add("--arms", type=int, default=1000)
    add("--epochs", type=int, default=12)
    add("--train", type=int, default=2000, help="images to train on")
    add("--validation", type=int, default=1000, help="images to score on")
    add("--side", type=int, default=14, help="images are shrunk to this many pixels a side")
    add("--batch", type=int, default=100)
    add("--widths", type=integers, default=cnn.Space().widths)
    add("--depths", type=integers, default=cnn.Space().depths)
    add("--epsilon", type=float, default=0.005)
    add("--budget", type=float, help="seconds of training, summed over the workers")
    add("--workers", type=int, default=2)
    add("--seed", type=int, default=0)
    return parser


def make_search(options: argparse.Namespace) -> cc.Eliminator:
    return cc.Eliminator(
        make_pool(options),
        capacity="params",
        fidelities=cc.ladder(1, options.epochs, 1.6),
        epsilon=options.epsilon,
        unit_cost="measured",
        budget=options.budget,
        shared_seeds=True,
        journal=options.output / "journal.db",
        seed=options.seed,
    )


def main() -> None:
    options = parser(__doc__).parse_args()
    oracle = make_oracle(options, CheckpointStore(options.output / "checkpoints", max_bytes=2e9))
    started = time.perf_counter()
    with make_search(options) as search:
        result = search.run(oracle, workers=options.workers, progress=True)
    print(result)
    print(f"This run took {time.perf_counter() - started:.0f} s.")
    if result.best is not None:
        torch.save(oracle.best_model(result).state_dict(), options.output / "best.pt")
        print(f"Saved {result.config} to {options.output / 'best.pt'}.")


if __name__ == "__main__":
    main()
