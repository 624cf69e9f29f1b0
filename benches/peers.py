"""Tuners that learn, under a budget; and pruners inside Optuna. FOLDER is as for learned.py.

A tuner samples each column's rank, gets the nearest untried row, may stop at any logged step, and
answers with its best at the highest fidelity.
"""

import argparse
import logging
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import optuna
import polars as pl
import protocol
from cash_core._spec.features import read_features
from cash_core._spec.pool import Pool
from cash_core.optuna import CashPruner, CashSampler

BUDGETS = (10, 20, 40)
ETA = 3
optuna.logging.set_verbosity(logging.ERROR)


class Trainer:
    """Trains for a tuner, and notes its answer as each budget runs out."""

    def __init__(self, problem):
        self.problem, self.spent, self.places, self.best = problem, 0.0, [], (-1, -np.inf, None)
        read = read_features(Pool(problem.pool, None), None)
        columns = pl.DataFrame(np.split(read["features"], len(read["feature_kinds"]))).fill_nan(
            -np.inf
        )
        self.ranks = columns.select((pl.all().rank() - 0.5) / pl.len()).to_numpy()
        self.names = [f"x{at}" for at in range(self.ranks.shape[1])]
        self.untried = np.ones(len(self.ranks), bool)
        self.steps = (
            np.maximum(1, np.round(np.divide(problem.rungs, problem.rungs[0]))).astype(int).tolist()
        )

    @property
    def over(self):
        return len(self.places) == len(BUDGETS) or not self.untried.any()

    def nearest(self, config):
        distance = ((self.ranks - [config[name] for name in self.names]) ** 2).sum(axis=1)
        arm = int(np.where(self.untried, distance, np.inf).argmin())
        self.untried[arm] = False
        return arm

    def curve(self, arm):
        """Each (step, score), until the arm fails or the last budget runs out."""
        rungs = self.problem.rungs
        for at, score in enumerate(self.problem.scores[arm].tolist()):
            self.spent += (
                rungs[at] - (rungs[at - 1] if at and self.problem.resume else 0)
            ) / rungs[-1]
            while len(self.places) < len(BUDGETS) and self.spent > BUDGETS[len(self.places)]:
                self.places.append(self.problem.place(self.best[2]))
            if np.isnan(score) or len(self.places) == len(BUDGETS):
                return
            self.best = max(self.best, (at, score, arm))
            yield self.steps[at], score

    def finish(self):
        return self.places + [self.problem.place(self.best[2])] * (len(BUDGETS) - len(self.places))


def run_trial(study, trial, curve, last):
    """Returns the last step that it reached."""
    step, score = 0, None
    for step, score in curve:
        trial.report(score, step)
        if step < last and trial.should_prune():
            break
    if step == last:
        study.tell(trial, score)
    else:
        study.tell(trial, state=optuna.trial.TrialState.PRUNED)
    return step


def pruner(name, last, epsilon=None):
    return {
        "median": lambda: optuna.pruners.MedianPruner(),
        "halving": lambda: optuna.pruners.SuccessiveHalvingPruner(1, ETA),
        "Hyperband": lambda: optuna.pruners.HyperbandPruner(1, last, ETA),
        "CashPruner": lambda: CashPruner(epsilon, last),
    }[name]()


def tpe(table, seed, name):
    sampler, last = optuna.samplers.TPESampler(seed=seed), table.steps[-1]
    study = optuna.create_study(
        direction="maximize", sampler=sampler, pruner=pruner(name, last), study_name=str(seed)
    )
    space = dict.fromkeys(table.names, optuna.distributions.FloatDistribution(0, 1))
    while not table.over:
        trial = study.ask(space)
        run_trial(study, trial, table.curve(table.nearest(trial.params)), last)


def asha_cqr(table, seed, _):
    from syne_tune.backend.trial_status import Trial
    from syne_tune.config_space import uniform
    from syne_tune.optimizer.baselines import ASHACQR

    space = {name: uniform(0, 1) for name in table.names}
    tuner = ASHACQR(space, "score", "step", table.steps[-1], do_minimize=False, random_seed=seed)
    number = 0
    while not table.over:
        trial = Trial(number := number + 1, tuner.suggest().config, datetime.now())
        tuner.on_trial_add(trial)
        for step, score in table.curve(table.nearest(trial.config)):
            if tuner.on_trial_result(trial, {"step": step, "score": score}) != "CONTINUE":
                break
        tuner.on_trial_remove(trial)


TUNERS = {"halving": tpe, "Hyperband": tpe, "ASHA-CQR": asha_cqr}


def places(name, source, seed):
    if name == "cash-core":
        return [protocol.trial(source, seed, trainings=budget)["place"] for budget in BUDGETS]
    TUNERS[name](table := Trainer(source.problem(seed, dense=True)), seed, name)
    return table.finish()


def pruned(name, source, seed):
    """The cost and whether the winner was lost, with the arms in random order and 500 at most."""
    problem = source.problem(seed)
    arms = np.random.default_rng(seed).permutation(len(problem.pool))[:500]
    steps = Trainer(problem).steps
    study = optuna.create_study(
        direction="maximize", pruner=pruner(name, steps[-1], problem.epsilon), study_name=str(seed)
    )
    read = read_features(Pool(problem.pool, None), None)
    columns = np.nan_to_num(np.split(read["features"], len(read["feature_kinds"])), nan=-1)
    space = {
        column: optuna.distributions.CategoricalDistribution(list(map(str, np.unique(values))))
        if choices
        else optuna.distributions.FloatDistribution(values.min(), values.max())
        for (column, choices), values in zip(read["feature_kinds"], columns, strict=True)
    }
    spent = 0
    for arm in arms:
        cells = zip(read["feature_kinds"], columns[:, arm], strict=True)
        study.enqueue_trial(
            {column: str(v) if choices else float(v) for (column, choices), v in cells}
        )
        curve = [
            (step, s)
            for step, s in zip(steps, problem.scores[arm].tolist(), strict=True)
            if not np.isnan(s)
        ]
        spent += run_trial(study, study.ask(space), curve, steps[-1])
    found = max(
        (trial.value for trial in study.get_trials(False, [optuna.trial.TrialState.COMPLETE])),
        default=-np.inf,
    )
    return spent / steps[-1] / len(arms), np.nanmax(
        problem.scores[arms, -1]
    ) - found > problem.epsilon * (1 + 1e-9)


def sampled(names, source, seed):
    """The same for 100 trials that a sampler proposes."""
    table, (sampler, name) = Trainer(problem := source.problem(seed)), names
    last, spent, arms = table.steps[-1], 0, []
    study = optuna.create_study(
        direction="maximize",
        sampler={"TPE": optuna.samplers.TPESampler, "CashSampler": CashSampler}[sampler](seed=seed),
        pruner=pruner(name, last, problem.epsilon),
        study_name=str(seed),
    )
    for _ in range(100):
        trial = study.ask(dict.fromkeys(table.names, optuna.distributions.FloatDistribution(0, 1)))
        arms.append(table.nearest(trial.params))
        curve = zip(table.steps, problem.scores[arms[-1]].tolist(), strict=True)
        spent += run_trial(study, trial, [pair for pair in curve if not np.isnan(pair[1])], last)
    behind = np.nanmax(problem.scores[arms, -1]) - study.best_value
    return spent / last / len(arms), behind > problem.epsilon * (1 + 1e-9)


def each(workers, function, name, sources, seeds):
    """[source, seed, figure]."""
    calls = [(name, source, seed) for source in sources for seed in range(seeds)]
    return np.reshape(
        list(workers.map(function, *zip(*calls, strict=True))), (len(sources), seeds, -1)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("study", choices=["budgets", "pruners", "samplers"])
    parser.add_argument("names", nargs="*", help="the tuners or pruners (default: all)")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tables", nargs="+", help="their names (default: all)")
    options = parser.parse_args()
    tables = protocol.tables(options.folder.resolve())
    if options.tables:
        tables = [table for table in tables if table.name in options.tables]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        large = [table for table in tables if len(protocol.read_table(table.folder).pool) >= 400]
        if options.study == "samplers":
            pairs = [("TPE", "Hyperband"), ("TPE", "CashPruner"), ("CashSampler", "CashPruner")]
            for names in pairs:
                found = each(workers, sampled, names, large, options.seeds).mean(axis=1)
                print(
                    *names,
                    f"{protocol.geometric(found[:, 0]):.1%}",
                    f"{found[:, 1].mean():.1%}",
                    sep=" | ",
                )
        elif options.study == "budgets":
            for name in options.names or ["cash-core", *TUNERS]:
                started, found = time.monotonic(), each(workers, places, name, large, options.seeds)
                means = np.exp(np.log(found).mean(axis=(0, 1)))
                print(
                    name,
                    *(f"{mean:.2f}" for mean in means),
                    f"{time.monotonic() - started:.0f} s",
                    sep=" | ",
                    flush=True,
                )
        else:
            families = protocol.families(options.folder.resolve() / "families.py", 300)
            for name in options.names or ["CashPruner", "median", "halving", "Hyperband"]:
                found = [
                    each(workers, pruned, name, sources, options.seeds).mean(axis=1)
                    for sources in (tables, families)
                ]
                print(
                    name,
                    *(
                        f"{np.exp(np.log(f[:, 0]).mean()):.1%} | {f[:, 1].mean():.1%}"
                        for f in found
                    ),
                    sep=" | ",
                    flush=True,
                )
