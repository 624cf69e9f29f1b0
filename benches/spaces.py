"""Searches of spaces at equal training cost. docs/benchmarks.md explains.

The figure is a geometric mean of regret plus epsilon, over problems and seeds, as a ratio to that
of Optuna's TPE with Hyperband.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import cash_core as cc
import numpy as np
import optuna
import polars as pl
import protocol
from cash_core import proposer
from cash_core.optuna import CashPruner, CashSampler

EPOCHS, EPSILON = 27, 0.002
optuna.logging.set_verbosity(optuna.logging.ERROR)


def bowl(d):
    return 4 * np.average(d**2, weights=0.7 ** np.arange(len(d)))


def valley(d):
    return 2 * np.mean(d**2) + 6 * np.mean((d[1:] - d[:-1]) ** 2)


def hills(d):
    return bowl(d) + 0.15 * np.mean(1 - np.cos(5 * np.pi * d))


def cliff(d):
    return bowl(d) + 1.5 * (d[0] > 0.06)


def few_matter(d):
    return bowl(d[:3])


def cusp(d):
    return np.average(np.abs(d), weights=0.8 ** np.arange(len(d)))


@dataclass(frozen=True)
class Problem:
    """The first setting is a learning rate: low ones start slowly. With `kinds`, a choice moves the
    optimum and the floor, and only its first option has the last setting."""

    shape: object
    settings: int
    kinds: int = 0

    def loss(self, seed, config, epoch):
        rng = np.random.default_rng([seed, self.settings])
        best, kind = rng.uniform(0.15, 0.85, self.settings), config.get("kind", 0)
        x = np.array([config.get(f"x{at}", best[at]) for at in range(self.settings)])
        final = 0.2 * self.shape(x - best + 0.08 * kind * rng.normal(size=self.settings))
        own = np.random.default_rng([abs(hash((*x, kind)))])
        final += 0.02 * kind + 0.001 * abs(own.normal())
        pace = np.exp(3 * (x[0] - best[0]) + 0.2 * own.normal())
        return final + 0.5 * ((1 + pace * epoch) ** -0.8 - (1 + pace * EPOCHS) ** -0.8)

    def names(self, kind):
        return [f"x{at}" for at in range(self.settings - bool(kind))]

    def space(self):
        ranges = [dict.fromkeys(self.names(kind), cc.Continuous(0, 1)) for kind in (0, 1)]
        if not self.kinds:
            return cc.Space(ranges[0])
        last = {self.names(0)[-1]: cc.Continuous(0, 1)}
        return cc.Space(
            ranges[1] | {"of": [{"kind": k} | ({} if k else last) for k in range(self.kinds)]}
        )

    def suggest(self, trial):
        kind = trial.suggest_categorical("kind", list(range(self.kinds))) if self.kinds else 0
        return {"kind": kind} | {name: trial.suggest_float(name, 0, 1) for name in self.names(kind)}


@cache
def _ranks(folder):
    """A table's numbers by rank, and its losses at even steps, in units that give it EPSILON."""
    table = protocol.read_table(folder, dense=True)
    sound = np.isfinite(table.scores).all(1)
    numbers = table.pool.drop("arm").select(pl.selectors.numeric()).filter(sound).fill_null(0)
    epochs = np.linspace(0, table.rungs[-1], EPOCHS + 1)[1:]
    scores = np.array([np.interp(epochs, table.rungs, own) for own in table.scores[sound]])
    losses = (scores[:, -1].max() - scores) * EPSILON / table.epsilon
    return numbers.select((pl.all().rank() - 0.5) / pl.len()).to_numpy(), losses


@dataclass(frozen=True)
class Surrogate(Problem):
    """A point has the curve of the nearest row of a real table, whose folder is the `shape`."""

    def loss(self, seed, config, epoch):
        ranks, losses = _ranks(self.shape)
        point = [config[name] for name in self.names(0)]
        return float(losses[((ranks - point) ** 2).sum(1).argmin(), epoch - 1])


SURROGATES = ("lcbench_covertype", "lcbench_volkert", "taskset_imdb_gru128", "lightgbm_binary")
PROBLEMS = [
    *(Problem(bowl, settings) for settings in (3, 8, 20)),
    *(Problem(shape, settings) for shape in (hills, cliff) for settings in (3, 6)),
    *(Problem(valley, 5), Problem(few_matter, 15), Problem(cusp, 6)),
    *(Problem(bowl, 5, kinds=3), Problem(hills, 4, kinds=5)),
]


def eliminator(problem, seed, budget, pool=None):
    def loss(config, epoch):
        return problem.loss(seed, config | config.get("of", {}), epoch)

    stated = {"fidelities": EPOCHS, "budget": budget, "direction": "minimize", "seed": seed}
    search = cc.Eliminator(pool or problem.space(), epsilon=EPSILON, **stated)
    return loss(search.run(lambda job: loss(job.config, job.fidelity)).config, EPOCHS)


def gradient(problem, seed, budget):
    def loss(config, epoch):
        return problem.loss(seed, config | config.get("of", {}), epoch)

    space = problem.space()
    result = proposer.search(
        space,
        lambda job: loss(job.config, job.fidelity),
        proposer=proposer.GradientProposer(space, seed),
        **{"budget": budget, "fidelities": EPOCHS, "epsilon": EPSILON, "direction": "minimize"},
    )
    return loss(result.config, EPOCHS)


def asha_cqr(problem, seed, budget):
    from syne_tune.backend.trial_status import Trial
    from syne_tune.config_space import choice, uniform
    from syne_tune.optimizer.baselines import ASHACQR

    space = {name: uniform(0, 1) for name in problem.names(0)}
    space |= {"kind": choice(list(range(problem.kinds)))} if problem.kinds else {}
    tuner, spent, best = ASHACQR(space, "loss", "epoch", EPOCHS, random_seed=seed), 0, (0, 0, {})
    while spent < budget:
        trial = Trial(spent, tuner.suggest().config, datetime.now())
        tuner.on_trial_add(trial)
        kind = trial.config.get("kind", 0)
        config = {"kind": kind} | {name: trial.config[name] for name in problem.names(kind)}
        for epoch in range(1, min(EPOCHS, budget - spent) + 1):
            loss, spent = problem.loss(seed, config, epoch), spent + 1
            best = max(best, (epoch, -loss, config), key=lambda own: own[:2])
            if tuner.on_trial_result(trial, {"epoch": epoch, "loss": loss}) != "CONTINUE":
                break
        tuner.on_trial_remove(trial)
    return problem.loss(seed, best[2], EPOCHS)


def in_a_study(problem, seed, budget, sampler, pruner):
    spent = 0

    def objective(trial):
        nonlocal spent
        config = problem.suggest(trial)
        for epoch in range(1, EPOCHS + 1):
            trial.report(loss := problem.loss(seed, config, epoch), epoch)
            spent += 1
            if spent > budget or (epoch < EPOCHS and trial.should_prune()):
                raise optuna.TrialPruned
        return loss

    study = optuna.create_study(sampler=sampler, pruner=pruner, study_name=str(seed))
    while spent < budget:
        study.optimize(objective, n_trials=1)
    return study.best_value


def _hyperband():
    return optuna.pruners.HyperbandPruner(1, EPOCHS)


def _study(sampler, pruner):
    return lambda problem, seed, budget: in_a_study(
        problem, seed, budget, sampler(seed=seed), pruner()
    )


METHODS = {
    "TPE with Hyperband": _study(optuna.samplers.TPESampler, _hyperband),
    "Eliminator(space)": eliminator,
    "A sampled pool of 4,000": lambda p, seed, b: eliminator(
        p, seed, b, p.space().sample(4000, seed)
    ),
    "CashSampler with CashPruner": _study(CashSampler, lambda: CashPruner(EPSILON, EPOCHS)),
    "TPE with CashPruner": _study(optuna.samplers.TPESampler, lambda: CashPruner(EPSILON, EPOCHS)),
    "GPSampler with the median pruner": _study(
        optuna.samplers.GPSampler, optuna.pruners.MedianPruner
    ),
    "ASHA-CQR": asha_cqr,
    "The gradient proposer": gradient,
}


def trial(method, problem, seed, trainings):
    warnings.simplefilter("ignore")
    began = time.process_time()
    regret = np.log(METHODS[method](problem, seed, trainings * EPOCHS) + EPSILON)
    return method, isinstance(problem, Surrogate), trainings, regret, time.process_time() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="real tables, for the surrogates")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trainings", type=int, nargs="+", default=[20, 60])
    parser.add_argument("--methods", type=int, nargs="*", help=f"places in {list(METHODS)}")
    options = parser.parse_args()
    tables = protocol.tables(options.folder.resolve()) if options.folder else []
    real = [
        Surrogate(t.folder, _ranks(t.folder)[0].shape[1]) for t in tables if t.name in SURROGATES
    ]
    methods = [name for at, name in enumerate(METHODS) if not at or at in (options.methods or [at])]
    calls = product(methods, PROBLEMS + real, range(options.seeds), options.trainings)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        rows = list(workers.map(trial, *zip(*calls, strict=True)))
    rows = pl.DataFrame(rows, ["method", "real", "trainings", "regret", "seconds"], orient="row")
    print("| Method | Trainings | All | Synthetic | Surrogates | A search takes |")
    for (method, trainings), own in rows.group_by("method", "trainings", maintain_order=True):
        ratios = own["regret"] - rows.filter(method=methods[0], trainings=trainings)["regret"]
        parts = (ratios, ratios.filter(~own["real"]), ratios.filter(own["real"]))
        shown = " | ".join(f"{np.exp(part.mean()):.2f}" if len(part) else "" for part in parts)
        print(f"| {method} | {trainings} | {shown} | {own['seconds'].mean():.1f} s |")
