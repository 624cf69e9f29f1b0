"""Library time, as pytest-benchmark cases: `make bench`. Each group holds its own yardstick.

The clock stops while an oracle runs.
"""

import logging
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import replace

import cash_core as cc
import numpy as np
import optuna
import polars as pl
import pytest
from cash_core import synthetic
from cash_core.bench._sources import sweeps
from cash_core.optuna import CashPruner, CashSampler

MILLION = 10**6
FAMILIES = sweeps(MILLION)
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.family)
optuna.logging.set_verbosity(logging.ERROR)


class Clock:
    def __init__(self):
        self._paused = 0.0

    def now(self):
        return time.perf_counter() - self._paused

    @contextmanager
    def stopped(self):
        began = time.perf_counter()
        yield
        self._paused += time.perf_counter() - began


CLOCK = Clock()


def group(name):
    return pytest.mark.benchmark(group=name, timer=CLOCK.now)


def once(benchmark, function):
    return benchmark.pedantic(function, rounds=1)


def finish(search, train, batch):
    with search:
        while not search.done:
            jobs = search.ask(batch)
            with CLOCK.stopped():
                scores = train(jobs)
            search.tell(jobs, scores)
        assert search.result().certified


def of_table(problem, batch, **changes):
    finish(problem.eliminator(**changes), lambda jobs: problem.scores[jobs.arm, jobs.rung], batch)


def with_columns(problem, count=10):
    rng, pool = np.random.default_rng(0), problem.pool
    useless = {f"useless{at}": rng.random(len(pool)) for at in range(pool.width, count)}
    return replace(problem, pool=pool.with_columns(**useless))


@group("A million arms")
def test_a_numpy_round(benchmark):
    """One vectorised round of elimination: the yardstick."""
    scores, bias = np.random.default_rng(0).random((2, MILLION))
    live, counts, means = np.ones(MILLION, bool), np.zeros(MILLION), np.zeros(MILLION)

    def one_round():
        rows = np.flatnonzero(live)
        counts[rows] += 1
        n = counts[rows]
        means[rows] += (scores[rows] - means[rows]) / n
        mean = means[rows]
        radius = 0.01 * np.sqrt(2 * np.log(n * (n + 1) / 1e-3) / n)
        lower, upper = mean - radius, mean + 1 + bias[rows] + radius
        live[rows] = upper > lower.max()

    benchmark.pedantic(one_round, rounds=20)


@group("A million arms")
@each_family
def test_ten_columns(benchmark, family):
    problem = with_columns(family.problem(0))
    once(benchmark, lambda: of_table(problem, 256))


@group("A million arms")
@each_family
def test_within_top(benchmark, family):
    problem = with_columns(family.problem(0))
    once(benchmark, lambda: of_table(problem, 8, within_top=0.001))


@group("A million arms")
def test_ten_columns_with_a_journal(benchmark, tmp_path):
    problem = with_columns(FAMILIES[0].problem(0))
    once(benchmark, lambda: of_table(problem, 256, journal=tmp_path / "journal"))


@group("A million arms")
def test_ten_million_within_top(benchmark):
    problem = with_columns(replace(FAMILIES[0], arms=10 * MILLION).problem(0))
    once(benchmark, lambda: of_table(problem, 8, within_top=0.001))


@group("A million arms")
@pytest.mark.parametrize("kind", ["default", "given", "budget", "journal", "top_k"])
def test_one_column(benchmark, kind, tmp_path):
    """All but the first have the true envelope."""
    problem = synthetic.make("mixed", MILLION)
    changes = {
        "default": {"envelope": None},
        "given": {},
        "budget": {"budget": 1e12},
        "journal": {"journal": tmp_path / "journal"},
        "top_k": {"top_k": 10},
    }[kind]
    once(benchmark, lambda: finish(problem.eliminator(**changes), problem.train, 4096))


@pytest.fixture(scope="module")
def recorded():
    """A search that runs one job at a time, and its scores."""
    problem = synthetic.make("mixed", 10**5)
    search, scores = problem.eliminator(), []
    while not search.done:
        search.tell(jobs := search.ask(1), score := problem.train(jobs))
        scores.append(float(score[0]))
    return problem, scores


@group("One job at a time")
@pytest.mark.parametrize("way", ["as a job", "as a batch of one", "with a journal"])
def test_ask_and_tell(benchmark, recorded, way, tmp_path):
    """The first has a path of its own, and the second shows what that saves."""
    problem, scores = recorded

    def run():
        journal = tmp_path / "journal" if way == "with a journal" else None
        with problem.eliminator(journal=journal) as search:
            for score in scores:
                jobs = search.ask(1)
                search.tell(jobs if way == "as a batch of one" else jobs[0], score)

    benchmark.pedantic(run, rounds=1 if way == "with a journal" else 3)


@group("One job at a time")
def test_rustuna(benchmark, recorded):
    import rustuna

    def run():
        study = rustuna.create_study(sampler=rustuna.samplers.RandomSampler(seed=0))
        for _ in recorded[1]:
            trial = study.ask()
            study.tell(trial.number, trial.suggest_float("x", 0, 1))

    benchmark.pedantic(run, rounds=3)


@group("Opening a journal of a million jobs")
@pytest.mark.parametrize("batch", [1, 4096])
def test_opening(benchmark, batch, tmp_path):
    problem, path = synthetic.make("mixed", 900_000), tmp_path / "journal"
    finish(problem.eliminator(journal=path), problem.train, batch)
    benchmark.extra_info["jobs"] = len(benchmark.pedantic(cc.read_journal, (path,), rounds=3).log)


def objective(trial):
    x = [trial.suggest_float(f"x{at}", 0, 1) for at in range(8)]
    for epoch in range(1, 28):
        trial.report(loss := (x[0] - 0.3) ** 2 + x[1] / 10 + (0.2 + x[2]) / epoch, epoch)
        if trial.should_prune():
            raise optuna.TrialPruned
    return loss


@group("200 trials of a study of 2,000")
@pytest.mark.parametrize("pruner", [CashPruner(0.005), optuna.pruners.MedianPruner()], ids=type)
def test_pruner(benchmark, pruner):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), pruner=pruner)
    study.optimize(objective, 1900)
    once(benchmark, lambda: study.optimize(objective, 200))


@group("Proposals of 8 settings")
@pytest.mark.parametrize("sampler", [CashSampler, optuna.samplers.TPESampler])
@pytest.mark.parametrize("trials", [200, 2000])
def test_sampler(benchmark, sampler, trials):
    study = optuna.create_study(sampler=sampler(seed=0), pruner=optuna.pruners.ThresholdPruner(-1))
    once(benchmark, lambda: study.optimize(objective, trials))


@group("Proposals of 8 settings")
def test_200_of_a_space(benchmark):
    def loss(job):
        x0, x1, x2, *_ = job.config.values()
        return (x0 - 0.3) ** 2 + x1 / 10 + (0.2 + x2) / job.fidelity

    def run():
        space, tried = cc.Space({f"x{at}": cc.Continuous(0, 1) for at in range(8)}), set()
        search = cc.Eliminator(space, fidelities=27, budget=60 * 27, direction="minimize")
        while len(tried) < 200:
            (job,) = search.ask(1)
            search.tell(job, loss(job))
            tried.add(job.arm)

    once(benchmark, run)


@group("Import")
@pytest.mark.parametrize("modules", ["numpy, polars", "numpy, polars, cash_core"])
def test_import(benchmark, modules):
    command = [sys.executable, "-c", f"import {modules}"]
    benchmark.pedantic(subprocess.check_call, (command,), rounds=15)


@group("Ten times the arms, or the columns")
@pytest.mark.parametrize(("arms", "columns"), [(10**5, 10), (10**6, 10), (10**5, 100)])
def test_growth(benchmark, arms, columns):
    problem = with_columns(replace(FAMILIES[0], arms=arms).problem(0), columns)
    once(benchmark, lambda: of_table(problem, 256))


@group("Calls of add between asks")
@pytest.mark.parametrize("count", [100, 1000])
def test_adding(benchmark, count):
    x = np.random.default_rng(0).random((100 + 10 * count, 10))

    def run():
        search = cc.Eliminator(pl.DataFrame(x[:100]), fidelities=81, epsilon=0.005)
        for at in range(100, len(x), 10):
            search.add(pl.DataFrame(x[at : at + 10]))
            jobs = search.ask(8)
            search.tell(jobs, x[jobs.arm, 0] - x[jobs.arm, 1] / jobs.fidelity)

    once(benchmark, run)


@group("A front that holds every arm")
@pytest.mark.parametrize("arms", [400, 4000])
def test_a_front(benchmark, arms):
    a, b = np.random.default_rng(0).random((2, arms))
    stated = {"fidelities": [1, 3, 9], "epsilon": 1e-6, "envelope": cc.PowerLaw(0.1, 1)}

    def run():
        search = cc.Eliminator(pl.DataFrame({"a": a, "b": b}), pareto=["a", "b"], **stated)
        finish(search, lambda jobs: a[jobs.arm] + b[jobs.arm] - 0.1 / jobs.fidelity, 8)

    benchmark.pedantic(run, rounds=3)
