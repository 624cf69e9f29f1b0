"""The study that trains real models, beside Optuna's TPE with Hyperband at equal wall clock.

Each search has one core, and its library's own time counts.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from typing import Any, ClassVar

import lightgbm as lgb
import numpy as np
import optuna
import polars as pl
import torch
from optuna.distributions import FloatDistribution, IntDistribution
from sklearn.datasets import load_digits, make_classification
from torch import nn

from .._eliminator import Eliminator
from .._spec.space import Space
from ..loops import reporting
from . import _peers
from ._trials import Bench, Rows


class Boosting:
    steps = 100
    fixed: ClassVar[dict[str, Any]] = {
        "objective": "binary",
        "num_threads": 1,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "verbose": -1,
    }
    space: ClassVar[dict[str, Any]] = {
        "learning_rate": FloatDistribution(0.003, 0.5, log=True),
        "num_leaves": IntDistribution(2, 128, log=True),
        "min_data_in_leaf": IntDistribution(2, 200, log=True),
        "feature_fraction": FloatDistribution(0.2, 1),
        "lambda_l2": FloatDistribution(1e-3, 100, log=True),
    }

    def __init__(self) -> None:
        x, y = make_classification(
            12_000, 30, n_informative=12, n_clusters_per_class=6, random_state=0
        )
        self.train = lgb.Dataset(x[:8000], y[:8000], params=self.fixed).construct()
        self.valid = lgb.Dataset(x[8000:], y[8000:], self.train, params=self.fixed).construct()

    def fit(self, config: dict[str, Any], report: Callable[[float], object]) -> None:
        callback: list[Any] = [lambda env: report(env.evaluation_result_list[0][2])]
        lgb.train(config | self.fixed, self.train, self.steps, [self.valid], callbacks=callback)


class Network:
    steps = 30
    space: ClassVar[dict[str, Any]] = {
        "lr": FloatDistribution(1e-5, 0.3, log=True),
        "width": IntDistribution(8, 256, log=True),
        "dropout": FloatDistribution(0, 0.7),
        "decay": FloatDistribution(1e-5, 1, log=True),
    }

    def __init__(self) -> None:
        torch.set_num_threads(1)
        x, y = load_digits(return_X_y=True)
        self.x, self.y = torch.tensor(x / 16).float(), torch.tensor(y)
        self.fit({"lr": 0.01, "width": 8, "dropout": 0.0, "decay": 0.0}, float)

    def fit(self, config: dict[str, Any], report: Callable[[float], object]) -> None:
        width = config["width"]
        model = nn.Sequential(
            nn.Linear(64, width), nn.ReLU(), nn.Dropout(config["dropout"]), nn.Linear(width, 10)
        )
        optimizer = torch.optim.AdamW(
            model.parameters(), config["lr"], weight_decay=config["decay"]
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.steps)
        for _ in range(self.steps):
            model.train()
            for rows in torch.split(torch.randperm(1200), 48):
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(model(self.x[rows]), self.y[rows])
                torch.autograd.backward(loss)
                optimizer.step()
            schedule.step()
            with torch.no_grad():
                loss = nn.functional.cross_entropy(model.eval()(self.x[1200:]), self.y[1200:])
            report(float(loss))


def _ours(task: Boosting | Network, seed: int, seconds: float) -> float | None:
    search = Eliminator(Space(task.space), fidelities=task.steps, direction="minimize", seed=seed)
    loop = reporting(lambda job, report: task.fit(job.config, report))
    result = search.run(loop, deadline=seconds, progress=False)
    return result.score if result.fidelity == task.steps else np.inf


def _theirs(task: Boosting | Network, seed: int, seconds: float) -> float:
    end, study = time.monotonic() + seconds, _peers.study("tpe", "hyperband", task.steps, seed)
    finals = [np.inf]
    while time.monotonic() < end:
        trial, losses = study.ask(task.space), list[float]()

        def report(loss: float, trial: Any = trial, losses: list[float] = losses) -> None:
            losses.append(loss)
            trial.report(-loss, len(losses))
            if time.monotonic() > end or (len(losses) < task.steps and trial.should_prune()):
                raise optuna.TrialPruned

        try:
            task.fit(trial.params, report)
            study.tell(trial, -losses[-1])
            finals.append(losses[-1])
        except optuna.TrialPruned:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
    return float(np.nanmin(finals))


def _both(kind: type[Boosting | Network], seed: int, seconds: float) -> Rows:
    task = kind()
    ours, theirs = _ours(task, seed, seconds), _theirs(task, seed, seconds)
    return [{"model": kind.__name__, "cash": ours, "tpe_hyperband": theirs}]


def live(bench: Bench) -> None:
    calls = itertools.product((Boosting, Network), range(bench.count(12)), [bench.size(10, 1)])
    runs, losses = bench.map(_both, calls), pl.col("cash", "tpe_hyperband").round(4)
    summary = runs.group_by("model", maintain_order=True).agg(
        losses.median().round(4),
        losses.max().name.suffix(", worst"),
        (pl.col("cash") < pl.col("tpe_hyperband")).sum().alias("cash is the better"),
        of=pl.len(),
    )
    bench.save(runs, summary)
