"""Live searches, beside Optuna's TPE with Hyperband at equal wall clock. Each has one core, and its
library's own time counts. The figure is the best validation loss of a finished training.
"""

import argparse
import logging
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import cash_core as cc
import numpy as np
import optuna
from cash_core.loops import reporting
from optuna.distributions import FloatDistribution, IntDistribution
from sklearn.datasets import load_digits, make_classification

optuna.logging.set_verbosity(logging.ERROR)


class Boosting:
    steps = 100
    space = {  # noqa: RUF012
        "learning_rate": FloatDistribution(0.003, 0.5, log=True),
        "num_leaves": IntDistribution(2, 128, log=True),
        "min_data_in_leaf": IntDistribution(2, 200, log=True),
        "feature_fraction": FloatDistribution(0.2, 1),
        "lambda_l2": FloatDistribution(1e-3, 100, log=True),
    }

    def __init__(self):
        import lightgbm as lgb

        x, y = make_classification(
            12_000, 30, n_informative=12, n_clusters_per_class=6, random_state=0
        )
        self.train = lgb.Dataset(
            x[:8000], y[:8000], params={"feature_pre_filter": False, "verbose": -1}
        ).construct()
        self.valid = lgb.Dataset(
            x[8000:], y[8000:], reference=self.train, params=self.train.params
        ).construct()

    def fit(self, config, report):
        import lightgbm as lgb

        fixed = {
            "objective": "binary",
            "num_threads": 1,
            "force_col_wise": True,
        } | self.train.params
        callback = [lambda env: report(env.evaluation_result_list[0][2])]
        lgb.train(config | fixed, self.train, self.steps, [self.valid], callbacks=callback)


class Network:
    steps = 30
    space = {  # noqa: RUF012
        "lr": FloatDistribution(1e-5, 0.3, log=True),
        "width": IntDistribution(8, 256, log=True),
        "dropout": FloatDistribution(0, 0.7),
        "decay": FloatDistribution(1e-5, 1, log=True),
    }

    def __init__(self):
        import torch

        torch.set_num_threads(1)
        x, y = load_digits(return_X_y=True)
        self.x, self.y = torch.tensor(x / 16).float(), torch.tensor(y)
        self.fit({"lr": 0.01, "width": 8, "dropout": 0.0, "decay": 0.0}, float)

    def fit(self, config, report):
        import torch
        from torch import nn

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
            for rows in torch.randperm(1200).split(48):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(self.x[rows]), self.y[rows]).backward()
                optimizer.step()
            schedule.step()
            with torch.no_grad():
                loss = nn.functional.cross_entropy(model.eval()(self.x[1200:]), self.y[1200:])
            report(float(loss))


def ours(task, seed, seconds):
    stated = {"fidelities": task.steps, "direction": "minimize", "seed": seed}
    loop = reporting(lambda job, report: task.fit(job.config, report))
    result = cc.Eliminator(cc.Space(task.space), **stated).run(loop, deadline=seconds)
    return result.score if result.fidelity == task.steps else np.inf


def theirs(task, seed, seconds):
    end, finals = time.monotonic() + seconds, []
    sampler, pruner = (
        optuna.samplers.TPESampler(seed=seed),
        optuna.pruners.HyperbandPruner(1, task.steps),
    )
    study = optuna.create_study(sampler=sampler, pruner=pruner, study_name=str(seed))
    while time.monotonic() < end:
        trial, scores = study.ask(task.space), []

        def report(score, trial=trial, scores=scores):
            scores.append(score)
            trial.report(score, len(scores))
            if time.monotonic() > end or (len(scores) < task.steps and trial.should_prune()):
                raise optuna.TrialPruned

        try:
            task.fit(trial.params, report)
            study.tell(trial, scores[-1])
            finals.append(scores[-1])
        except optuna.TrialPruned:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
    return np.nanmin(finals or [np.inf])


def both(kind, seed, seconds):
    task = kind()
    return ours(task, seed, seconds), theirs(task, seed, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        for kind in (Boosting, Network):
            count = options.seeds
            losses = np.array(
                list(workers.map(both, [kind] * count, range(count), [options.seconds] * count))
            )
            for name, own in zip(("cash-core", "TPE with Hyperband"), losses.T, strict=True):
                print(
                    f"{kind.__name__}, {name}: {np.median(own):.4f} "
                    f"({own.min():.4f} to {own.max():.4f})",
                    flush=True,
                )
            print(f"cash-core is the better in {np.sum(losses[:, 0] < losses[:, 1])} of {count}")
