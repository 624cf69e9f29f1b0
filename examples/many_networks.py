"""The best of 100,000 small networks on Fashion-MNIST, in stacks, and Optuna's best in the same
time.

The data come from Debian's package dataset-fashion-mnist. It needs the extras `torch` and `optuna`.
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
import numpy as np
import polars as pl
import torch
from cash_core.cnn import fashion
from cash_core.torch import TorchOracle
from torch import nn
from torch.nn.functional import cross_entropy

EPOCHS, WIDTHS, ACTIVATIONS = 27, [16, 32], ["ReLU", "Tanh"]
# Each is uniform in its logarithm. A beta is 1 less its gap.
RANGES = {
    "lr": (1e-4, 0.3),
    "weight_decay": (1e-4, 3.0),
    "gap1": (0.02, 0.6),
    "gap2": (1e-4, 0.1),
    "scale": (0.1, 4.0),
}


def network(config: dict[str, Any]) -> nn.Module:
    first, last = nn.Linear(49, config["width"]), nn.Linear(config["width"], 10)
    first.weight.data *= config["scale"]
    return nn.Sequential(nn.Flatten(), first, getattr(nn, config["activation"])(), last)


def optimizer(model: nn.Module, config: dict[str, Any]) -> torch.optim.Optimizer:
    betas = 1 - config["gap1"], 1 - config["gap2"]
    return torch.optim.AdamW(model.parameters(), config["lr"], betas, 1e-8, config["weight_decay"])


@functools.cache
def data() -> tuple[fashion.Batches, fashion.Batches]:
    return fashion.load(train=2048, validation=1000, side=7, batch=64)


def by_cash_core(arms: int, workers: int, seed: int, folder: Path) -> cc.Result:
    rng = np.random.default_rng(seed)
    pool = pl.DataFrame(
        {name: np.exp(rng.uniform(*np.log(ends), arms)) for name, ends in RANGES.items()}
        | {"width": rng.choice(WIDTHS, arms), "activation": rng.choice(ACTIVATIONS, arms)}
    )
    oracle = TorchOracle(
        network, *data(), optimizer=optimizer, metric=cross_entropy, checkpoints=folder, stack=True
    )
    # The loss on 1,000 images has a standard error of about 0.03.
    search = cc.Eliminator(
        pool, fidelities=EPOCHS, epsilon=0.02, direction="minimize", sigma=0, seed=seed
    )
    return search.run(oracle, workers=workers, progress=True)


def objective(trial: Any) -> float:
    import optuna

    config = {name: trial.suggest_float(name, *ends, log=True) for name, ends in RANGES.items()}
    config["width"] = trial.suggest_categorical("width", WIDTHS)
    config["activation"] = trial.suggest_categorical("activation", ACTIVATIONS)
    model, (train, validation) = network(config), data()
    steps = optimizer(model, config)
    for epoch in range(1, EPOCHS + 1):
        for inputs, targets in train:
            steps.zero_grad()
            cross_entropy(model(inputs), targets).backward()
            steps.step()
        with torch.no_grad():
            loss = float(np.mean([cross_entropy(model(x), y) for x, y in validation]))
        trial.report(loss, epoch)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


def optuna_worker(path: Path, until: float, seed: int) -> Any:
    import optuna
    from optuna.storages import JournalStorage, journal

    torch.set_num_threads(1)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        study_name="networks",
        storage=JournalStorage(journal.JournalFileBackend(str(path))),
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.HyperbandPruner(1, EPOCHS),
        load_if_exists=True,
    )
    study.optimize(objective, timeout=max(until - time.time(), 1e-3))
    return study.get_trials()


def by_optuna(seconds: float, workers: int, seed: int, folder: Path) -> tuple[float, int]:
    """The best final loss of TPE with Hyperband, and its number of trials."""
    work = functools.partial(optuna_worker, folder / "optuna.log", time.time() + seconds)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as processes:
        trials = max(processes.map(work, range(workers * seed, workers * (seed + 1))), key=len)
    finals = [trial.value for trial in trials if trial.state.name == "COMPLETE"]
    return min(finals, default=np.inf), len(trials)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        result = by_cash_core(given.arms, given.workers, given.seed, Path(folder))
        seconds = time.monotonic() - began
        print(result, flush=True)
        loss, trials = by_optuna(seconds, given.workers, given.seed, Path(folder))
    print(f"\nThe best validation loss after {seconds:.0f} s on {given.workers} workers:")
    print(f"cash-core {result.score:.4f}, of {result.log['arm'].n_unique():,} networks tried")
    print(f"Optuna    {loss:.4f}, of {trials:,}")
