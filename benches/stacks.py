"""Whole searches of 1,000 small MLPs on scikit-learn's digits, with stacks and without, on one
core."""

import argparse
import tempfile
import time
from functools import partial

import cash_core as cc
import numpy as np
import polars as pl
import torch
from cash_core.torch import TorchOracle
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

ARMS = 1000
CASES = {
    "One shape": {"widths": [32], "dropout": 0, "schedule": None},
    "Three widths, dropout and a schedule": {
        "widths": [16, 32, 64],
        "dropout": 0.5,
        "schedule": torch.optim.lr_scheduler.CosineAnnealingLR,
    },
}


def mlp(row, drops):
    dropout = [nn.Dropout(row["dropout"])] * bool(drops)
    return nn.Sequential(
        nn.Linear(64, row["width"]), nn.ReLU(), *dropout, nn.Linear(row["width"], 10)
    )


def optimizer(model, row):
    return torch.optim.AdamW(
        model.parameters(), row["lr"], (row["beta"], 0.999), 1e-8, row["decay"]
    )


def search(stack, seed, device, widths, dropout, schedule):
    rng, (x, y) = np.random.default_rng(seed), load_digits(return_X_y=True)
    rows = np.random.default_rng(0).permutation(len(x))
    x, y = torch.tensor(x[rows] / 16).float(), torch.tensor(y[rows])
    pool = {
        "lr": 10 ** rng.uniform(-4, -0.5, ARMS),
        "decay": 10 ** rng.uniform(-5, 0, ARMS),
        "beta": rng.uniform(0.5, 0.98, ARMS),
        "width": rng.choice(widths, ARMS),
        "dropout": rng.uniform(0, dropout, ARMS),
    }
    with tempfile.TemporaryDirectory() as folder:
        oracle = TorchOracle(
            partial(mlp, drops=dropout),
            DataLoader(TensorDataset(x[:1280], y[:1280]), 32, shuffle=True),
            DataLoader(TensorDataset(x[1280:], y[1280:]), 256),
            optimizer=optimizer,
            schedule=schedule,
            checkpoints=folder,
            device=device,
            stack=stack,
        )
        stated = {"fidelities": 27, "epsilon": 0.005, "direction": "maximize", "sigma": 0}
        began = time.perf_counter()
        search = cc.Eliminator(pl.DataFrame(pool), seed=seed, journal=f"{folder}/journal", **stated)
        result = search.run(oracle)
        seconds, log = time.perf_counter() - began, result.log
    return {
        "seconds": seconds,
        "score": result.score,
        "epochs": (log["fidelity"] - log["start"]).sum(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    torch.set_num_threads(1)
    # A first optimiser imports much of PyTorch.
    torch.optim.AdamW([nn.Parameter(torch.ones(1))])
    trials = pl.DataFrame(
        {"case": name, "stack": stack} | search(stack, seed, given.device, **case)
        for name, case in CASES.items()
        for seed in range(given.seeds)
        for stack in (False, True)
    )
    means = pl.col("seconds", "epochs").log().mean().exp(), pl.mean("score")
    with pl.Config(tbl_rows=-1, fmt_str_lengths=60):
        print(trials, trials.group_by("case", "stack", maintain_order=True).agg(*means), sep="\n")
