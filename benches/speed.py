"""Library time, beside a NumPy round and two peers: `pytest benches/speed.py`.

The clock stops while the oracle runs. conftest.py prints the ratios that the docs quote.
"""

import itertools
import logging
import time
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from cash_core import synthetic


class Clock:
    paused = 0.0


def library_clock():
    return time.perf_counter() - Clock.paused


def off_the_clock(function, *arguments):
    started = time.perf_counter()
    value = function(*arguments)
    Clock.paused += time.perf_counter() - started
    return value


pytestmark = pytest.mark.benchmark(timer=library_clock)


@pytest.fixture
def measure(benchmark, figures):
    def measure(name, function, rounds):
        """`function` returns how many jobs or reports it handled."""
        jobs = benchmark.pedantic(function, rounds=rounds, warmup_rounds=1)
        figures[name] = (benchmark.stats["median"], jobs)

    return measure


def search(problem, batch, **changes):
    el, jobs_told = problem.eliminator(**changes), 0
    while not el.done:
        jobs = el.ask(batch)
        el.tell(jobs, off_the_clock(problem.train, jobs))
        jobs_told += len(jobs)
    assert el.result().certified
    off_the_clock(el.close)
    return jobs_told


def test_numpy_round(measure):
    arms = 10**6
    scores, bias = np.random.default_rng(0).random((2, arms))
    live, counts, means = np.ones(arms, bool), np.zeros(arms), np.zeros(arms)

    def one_round():
        rows = np.flatnonzero(live)
        counts[rows] += 1
        n = counts[rows]
        means[rows] += (scores[rows] - means[rows]) / n
        mean = means[rows]
        radius = 0.01 * np.sqrt(2 * np.log(n * (n + 1) / 1e-3) / n)
        lower, upper = mean - radius, mean + 1 + bias[rows] + radius
        live[rows] = upper > lower.max()
        return arms

    measure("round", one_round, 25)


@pytest.mark.parametrize(("arms", "rounds"), [(10**5, 15), (10**6, 15), (10**7, 1)])
def test_given(measure, arms, rounds):
    problem = synthetic.make("mixed", arms)
    measure(f"given {arms}", lambda: search(problem, 4096), rounds)


def test_learned(measure):
    problem = synthetic.make("mixed", 10**6)
    measure("learned", lambda: search(problem, 4096, envelope=None), 7)


@pytest.mark.parametrize(
    ("name", "question"),
    [
        ("top 10", {"top_k": 10}),
        ("front", {"pareto": "a"}),
        ("front of three", {"pareto": ["a", "b"]}),
    ],
)
def test_wider(measure, name, question):
    problem, rng = synthetic.make("mixed", 10**6), np.random.default_rng(0)
    columns = {"a": problem.capacity + rng.normal(0, 0.2, 10**6), "b": rng.random(10**6)}
    pool = pl.DataFrame(columns | {"size": problem.capacity})
    measure(name, lambda: search(problem, 4096, pool=pool, capacity="size", **question), 5)


def test_journal(measure, tmp_path):
    problem, paths = synthetic.make("mixed", 10**6), (tmp_path / str(n) for n in itertools.count())
    measure("journal", lambda: search(problem, 4096, journal=next(paths)), 7)


def test_reopen(measure, tmp_path):
    problem = synthetic.make("mixed", 10**6)
    search(problem, 4096, journal=tmp_path / "journal")
    measure("reopen", lambda: problem.eliminator(journal=tmp_path / "journal").done, 7)


@pytest.mark.parametrize("envelope", ["given", "learned"])
def test_one_at_a_time(measure, envelope):
    problem, changes = synthetic.make("mixed", 10**4), {"given": {}, "learned": {"envelope": None}}
    measure(f"single {envelope}", lambda: search(problem, 1, **changes[envelope]), 3)


def peer_curves():
    """The same pool, as each arm's (fidelity, score) pairs."""
    problem = synthetic.make("mixed", 10**4)
    arms, zeros = np.arange(10**4), np.zeros(10**4, np.int64)
    scores = [problem.scores(arms, zeros, zeros + rung) for rung in range(9)]
    return [
        list(zip(problem.fidelities, row, strict=True)) for row in np.transpose(scores).tolist()
    ]


def test_optuna(benchmark, figures):
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    curves = peer_curves()

    def study():
        pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=4)
        sampler = optuna.samplers.RandomSampler(0)
        study, reports = (
            optuna.create_study(direction="maximize", pruner=pruner, sampler=sampler),
            0,
        )
        for curve in curves:
            trial, pruned = study.ask(), False
            for fidelity, score in curve:
                trial.report(score, fidelity)
                reports += 1
                if pruned := trial.should_prune():
                    break
            study.tell(trial, state=optuna.trial.TrialState.PRUNED) if pruned else study.tell(
                trial, score
            )
        return reports

    reports = benchmark.pedantic(study, rounds=1)
    figures["optuna"] = (benchmark.stats["median"], reports)


def test_syne_tune(benchmark, figures):
    from syne_tune.backend.trial_status import Trial
    from syne_tune.config_space import uniform
    from syne_tune.optimizer.schedulers.asha import AsynchronousSuccessiveHalving

    curves = peer_curves()

    def tune():
        scheduler = AsynchronousSuccessiveHalving(
            {"x": uniform(0, 1)},
            metric="score",
            do_minimize=False,
            time_attr="epoch",
            max_t=256,
            reduction_factor=4,
            random_seed=0,
        )
        reports = 0
        for number, curve in enumerate(curves):
            trial = Trial(number, scheduler.suggest().config, datetime.now())
            scheduler.on_trial_add(trial)
            for fidelity, score in curve:
                reports += 1
                if (
                    scheduler.on_trial_result(trial, {"epoch": fidelity, "score": score})
                    != "CONTINUE"
                ):
                    break
            scheduler.on_trial_remove(trial)
        return reports

    reports = benchmark.pedantic(tune, rounds=1)
    figures["syne-tune"] = (benchmark.stats["median"], reports)
