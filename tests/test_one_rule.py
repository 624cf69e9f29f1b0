"""Searches on the clock: prices, finishing in time, and the sampler on the same surrogate."""

import math
import time

import cash_core as cc
import numpy as np
import optuna
import pytest
from cash_core.optuna import CashSampler

SPACE = cc.Space({"x": cc.Continuous(0, 1), "size": cc.Continuous(0, 1)})


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    for name in ("monotonic", "perf_counter"):
        monkeypatch.setattr(time, name, lambda: now[0])
    return now


def timed_loop(clock):
    """An epoch takes 1 to 100 seconds, by a setting that does nothing for the score."""

    def train(job):
        for epoch in range(1, 21):
            clock[0] += 100 ** job.config["size"]
            yield (job.config["x"] - 0.3) ** 2 + 0.5 / epoch

    return train


@pytest.mark.parametrize("pool", [SPACE, SPACE.sample(500)], ids=["space", "pool"])
@pytest.mark.parametrize("trainings", [3, 10])
def test_a_deadline_ends_with_a_finished_arm_whatever_each_costs(pool, trainings, clock):
    for seed in range(8):
        began, seconds = clock[0], trainings * 20 * 21.5
        el = cc.Eliminator(pool, fidelities=20, direction="minimize", seed=seed)
        assert el.run(timed_loop(clock), deadline=seconds).fidelity == 20
        assert clock[0] - began < 1.1 * seconds


@pytest.mark.parametrize("pool", [SPACE, SPACE.sample(500)], ids=["space", "pool"])
@pytest.mark.parametrize("seconds", [300, 500, 700, 760, 800, 1000])
def test_a_slow_start_is_not_taken_for_a_training_that_cannot_finish(pool, seconds, clock):
    def train(job):
        clock[0] += 20
        for epoch in range(1, 61):
            clock[0] += 1
            yield job.config["x"] + 1 / epoch

    el = cc.Eliminator(pool, fidelities=60, direction="minimize")
    assert el.run(train, deadline=seconds).fidelity == 60


def test_a_space_spends_its_time_on_arms_that_are_as_good_and_cheaper(clock):
    result = cc.Eliminator(SPACE, fidelities=20, direction="minimize").run(
        timed_loop(clock), deadline=4000
    )
    # At random settings, an epoch takes 21.5 seconds.
    assert result.cost > 1.3 * 4000 / 21.5
    assert result.config["x"] == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("pool", [SPACE, SPACE.sample(200)], ids=["space", "pool"])
def test_the_answer_under_a_budget_is_no_arm_that_is_about_to_diverge(pool):
    def train(job):
        late = job.config["x"] > 0.7 and job.fidelity > 10
        return math.nan if late else 1 / job.fidelity - job.config["x"]

    for seed in range(6):
        el = cc.Eliminator(pool, fidelities=27, budget=8 * 27, direction="minimize", seed=seed)
        assert el.run(train).fidelity == 27


def optimized(objective, trials):
    study = optuna.create_study(sampler=CashSampler(seed=0))
    study.optimize(objective, n_trials=trials, catch=ValueError)
    return study


def test_the_sampler_leaves_a_region_that_fails():
    def objective(trial):
        if (x := trial.suggest_float("x", 0, 1)) > 0.6:
            raise ValueError("out of memory")
        return -x

    study = optimized(objective, 40)
    assert study.best_value < -0.55
    assert sum(trial.value is None for trial in study.trials) < 20


def test_the_sampler_keeps_to_steps_and_repeats_no_point():
    def objective(trial):
        x, n = trial.suggest_float("x", 10, 20, step=0.5), trial.suggest_int("n", 0, 40)
        return (x - 17.5) ** 2 + (n - 9) ** 2 / 10 + trial.suggest_float("fixed", 1, 1)

    study = optimized(objective, 40)
    assert study.best_params == {"x": 17.5, "n": 9, "fixed": 1}
    assert len({str(trial.params) for trial in study.trials}) >= 38


def test_the_sampler_learns_a_range_that_depends_on_a_branch():
    def objective(trial):
        adam = trial.suggest_categorical("kind", ["adam", "sgd"]) == "adam"
        rate = trial.suggest_float("lr", *((1e-5, 1e-2) if adam else (1e-3, 1)), log=True)
        return abs(np.log10(rate) - (-3.5 if adam else -1)) + 0.3 * (not adam)

    assert optimized(objective, 40).best_value < 0.02
