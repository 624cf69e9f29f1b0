"""Real sweeps that take minutes: small networks under several schedules, and boosted trees.

The networks of one sweep train side by side, as one batch of matrices.
"""

import math
import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from cash_core.bench._tabulated import Tabulated

_WIDTH = 48
# The arms of most sweeps, and of a few more. Only among thousands does noise make many near ties.
_FEW, _MANY = 240, 2000
_SCHEDULES = {
    "constant": lambda t: 1.0,
    "cosine": lambda t: (1 + math.cos(math.pi * t)) / 2,
    "steps": lambda t: 0.1 ** ((t >= 0.5) + (t >= 0.75)),
    "one_cycle": lambda t: t / 0.3 if t < 0.3 else (1 - t) / 0.7,
}


def _data(kind: int) -> list[np.ndarray]:
    """Training and validation inputs, and then their labels."""
    from sklearn import datasets, model_selection, preprocessing

    if kind % 4 == 0:
        x, y = datasets.load_digits(return_X_y=True)
    elif kind % 4 == 1:
        x, y = datasets.make_classification(
            2400, 24, n_informative=10, n_classes=5, flip_y=0.05, random_state=kind
        )
    elif kind % 4 == 2:
        x, y = datasets.make_friedman1(2400, 12, noise=1.0, random_state=kind)
        y = np.digitize(y, np.quantile(y, [0.25, 0.5, 0.75]))
    else:
        x, y = datasets.make_gaussian_quantiles(n_samples=2400, n_features=6, random_state=kind)
    x = preprocessing.scale(x).astype(np.float32)
    return list(model_selection.train_test_split(x, y, test_size=0.4, random_state=0))


def _log_uniform(rng: np.random.Generator, arms: int, low: float, high: float) -> np.ndarray:
    return np.exp(rng.uniform(math.log(low), math.log(high), arms))


def networks(seed: int, arms: int = _FEW) -> list[Tabulated]:
    """One sweep, judged by accuracy and by loss."""
    import torch

    torch.manual_seed(seed)
    rng, adam = np.random.default_rng(seed), seed % 3 != 0
    x, x_valid, y, y_valid = map(torch.as_tensor, _data(seed))
    schedule, epochs = list(_SCHEDULES.values())[(seed + seed // 4) % 4], (20, 30, 50)[seed % 3]
    pool = {
        "lr": _log_uniform(rng, arms, *((1e-4, 0.3) if adam else (2e-3, 3.0))),
        "weight_decay": _log_uniform(rng, arms, 1e-5, 0.3 if adam else 0.03),
        "width": _log_uniform(rng, arms, 6, _WIDTH).round(),
        "dropout": rng.uniform(0, 0.5, arms),
        "momentum": rng.uniform(0.3, 0.98, arms),
    }
    lr, decay, width, dropout, momentum = (
        torch.tensor(values, dtype=torch.float32)[:, None, None] for values in pool.values()
    )
    used, sizes = torch.arange(_WIDTH) < width, (x.shape[1], _WIDTH, _WIDTH, int(y.max()) + 1)
    weights = [
        (torch.randn(arms, a, b) / (width if at else a) ** 0.5).requires_grad_()
        for at, (a, b) in enumerate(pairwise(sizes))
    ]
    biases = [torch.zeros(arms, 1, size, requires_grad=True) for size in sizes[1:]]
    parameters = weights + biases
    moments = [[torch.zeros_like(each), torch.zeros_like(each)] for each in parameters]

    def losses(inputs: torch.Tensor, labels: torch.Tensor, training: bool) -> list[torch.Tensor]:
        hidden = torch.relu(inputs @ weights[0] + biases[0]) * used
        if training:
            hidden = hidden * (torch.rand(len(inputs), _WIDTH) > dropout) / (1 - dropout)
        hidden = torch.relu(hidden @ weights[1] + biases[1]) * used
        logits = hidden @ weights[2] + biases[2]
        loss = -logits.log_softmax(2)[:, range(len(labels)), labels].mean(1)
        return [loss, (logits.argmax(2) == labels).float().mean(1)]

    curves, step, steps = [], 0, epochs * math.ceil(len(x) / 128)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(128):
            gradients = torch.autograd.grad(losses(x[rows], y[rows], True)[0].sum(), parameters)
            step += 1
            with torch.no_grad():
                for each, gradient, (first, second) in zip(
                    parameters, gradients, moments, strict=True
                ):
                    first.lerp_(gradient, 1 - momentum)
                    move = first / (1 - momentum**step)
                    if adam:
                        second.lerp_(gradient.square(), 0.01)
                        move /= (second / (1 - 0.99**step)).sqrt() + 1e-8
                    each -= lr * schedule((step - 0.5) / steps) * (move + decay * each)
        with torch.no_grad():
            curves.append(torch.stack(losses(x_valid, y_valid, False)).numpy())
    loss, accuracy = np.stack(curves, 2).astype(np.float64)
    accuracy[~np.isfinite(loss)] = np.nan
    rungs, table = list(range(1, epochs + 1)), pl.DataFrame(pool)
    return [Tabulated(rungs, accuracy, table, 0.005), Tabulated(rungs, -loss, table, 0.01)]


def boosting(seed: int) -> list[Tabulated]:
    import lightgbm

    rng, (x, x_valid, y, y_valid), rounds = np.random.default_rng(seed), _data(seed), 60
    pool = pl.DataFrame(
        {
            "learning_rate": _log_uniform(rng, _FEW, 0.01, 1.0),
            "num_leaves": _log_uniform(rng, _FEW, 2, 48).round().astype(int),
            "min_data_in_leaf": _log_uniform(rng, _FEW, 2, 100).round().astype(int),
            "feature_fraction": rng.uniform(0.2, 1, _FEW),
            "lambda_l2": _log_uniform(rng, _FEW, 1e-3, 30),
        }
    )
    fixed = {"objective": "binary", "metric": ["binary_logloss", "auc"], "verbose": -1}
    curves = []
    for config in pool.iter_rows(named=True):
        seen: dict = {}
        lightgbm.train(
            config | fixed | {"num_threads": 1},
            lightgbm.Dataset(x, y % 2),
            rounds,
            [lightgbm.Dataset(x_valid, y_valid % 2)],
            callbacks=[lightgbm.record_evaluation(seen)],
        )
        curves.append([seen["valid_0"][name] for name in fixed["metric"]])
    loss, auc = np.array(curves).transpose(1, 0, 2)
    rungs = list(range(1, rounds + 1))
    return [Tabulated(rungs, -loss, pool, 0.005), Tabulated(rungs, auc, pool, 0.002)]


def own_sweeps(cache: Path) -> list[Tabulated]:
    if not cache.exists():
        sweeps = [*map(networks, range(12)), *map(boosting, range(4))]
        sweeps += [networks(seed, _MANY) for seed in (12, 13, 15, 16)]
        part = cache.with_suffix(".part")
        part.write_bytes(pickle.dumps([problem for sweep in sweeps for problem in sweep]))
        part.rename(cache)
    return pickle.loads(cache.read_bytes())
