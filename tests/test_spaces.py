"""Spaces: what they mean, and `Eliminator(space)`."""

import math
import time
from datetime import timedelta

import cash_core as cc
import numpy as np
import optuna
import pytest
import scipy.stats
from cash_core.optuna import CashPruner, CashSampler
from driving import curve, search

SPACE = cc.Space(
    {
        "lr": cc.Continuous(1e-4, 1, log=True),
        "x": scipy.stats.uniform(0, 1),
        "opt": [{"kind": dict, "momentum": cc.Continuous(0, 1)}, {"kind": list}],
    },
    row=lambda choices: {"size": choices["x"]},
)


def final(config):
    momentum = config["opt"]["momentum"] if config["opt"]["kind"] is dict else 0
    return (
        0.1 * (math.log10(config["lr"]) + 2) ** 2 + (config["x"] - 0.7) ** 2 + (momentum - 0.6) ** 2
    )


def loss(job):
    return final(job.config) + (1 / job.fidelity - 1 / 27) / 2


def begin(**changes):
    return cc.Eliminator(SPACE, **{"fidelities": 27, "direction": "minimize"} | changes)


def test_options_that_only_look_equal_are_apart_and_arrays_are_lists():
    space = cc.Space({"a": [1, 1.0, True, 0, False], "b": np.array([0.5, 2])})
    rows = space.sample(99)
    assert (
        len({repr(row) for row in rows}) == len({space._encoding.encode(row) for row in rows}) == 10
    )


@pytest.mark.parametrize(
    ("make", "asks"),
    [
        (lambda: cc.Space({"lr": (1e-4, 1e-1)}), "a range, or two options"),
        (lambda: cc.Space({"net": [{"layers": [8, 16]}, {"layers": [4]}]}), "choices, or values"),
        (lambda: search(pool={"lr": [1, 2]}), "a space, or a table"),
        (lambda: begin(budget=20), "less than one full training.*pass 540"),
        (lambda: begin().ask(), "epsilon, or else a budget"),
        (lambda: begin().run(loss, deadline="soon"), "like"),
        (lambda: search(budget=20).run(lambda job: 1.0), "less than one full training"),
    ],
)
def test_what_is_in_doubt_gets_a_question(make, asks):
    with pytest.raises((ValueError, TypeError), match=asks):
        make()


def test_a_conditional_choice_exists_only_under_its_option():
    rows = SPACE.sample(200)
    assert {(row["opt"]["kind"], len(row["opt"])) for row in rows} == {(dict, 2), (list, 1)}


def test_the_claim_is_about_the_whole_space():
    result = begin(epsilon=0.005).run(loss)
    better = np.mean([final(row) < result.score - 0.005 for row in SPACE.sample(20_000, 1)])
    assert (result.certified, better <= 0.001) == (True, True)
    assert "at most 0.1% of the space ends more than 0.005 better" in str(result)
    assert result.risk > 0.35 * 0.05


def test_with_a_budget_it_refines_beyond_its_sample():
    result = begin(budget=40 * 27).run(loss)
    assert 35 * 27 < result.cost <= 40 * 27
    assert result.score < min(map(final, SPACE.sample(4000)))


def test_a_small_space_is_searched_whole():
    space = cc.Space({"depth": cc.Integer(1, 30, log=True), "act": ["a", "b"]})
    el = cc.Eliminator(space, fidelities=9, epsilon=0, direction="maximize")
    result = el.run(lambda job: job.config["depth"] + (job.config["act"] == "b") - 1 / job.fidelity)
    assert (result.config, len(result.arms)) == ({"depth": 30, "act": "b"}, 60)


def test_a_journal_goes_on_with_the_same_proposals(tmp_path):
    whole = begin(budget=10 * 27).run(loss)
    for _ in range(4):
        with begin(budget=10 * 27, journal=tmp_path / "j") as el:
            for _ in range(len(whole.log) // 5):
                (job,) = el.ask()
                el.tell(job, loss(job))
    result = begin(budget=10 * 27, journal=tmp_path / "j").run(loss)
    assert (result.config, result.log.equals(whole.log)) == (whole.config, True)
    assert len(result.arms) > len(begin().result().arms)
    assert cc.read_journal(tmp_path / "j").score == whole.score


@pytest.mark.parametrize(
    "question", [{"top_k": 3}, {"constraints": {"size": 0.5}}, {"pareto": "size"}]
)
def test_wider_questions(question):
    result = begin(epsilon=0.02, budget=30 * 27, **question).run(loss)
    assert result.score < (0.09 if "constraints" in question else 0.05)
    assert len(result.front or result.top) >= (1 if "constraints" in question else 3)
    assert result.config["x"] <= 0.5 or "constraints" not in question


def test_a_loop_on_workers():
    assert begin(budget=12 * 27).run(loop, workers=2).score < 0.1


def loop(job):
    yield from (final(job.config) + (1 / epoch - 1 / 27) / 2 for epoch in range(1, 28))


@pytest.mark.parametrize("deadline", [3000, "50m", timedelta(minutes=50), "0.5h 20min"])
def test_a_deadline_ends_on_time_with_the_best_arm_finished(deadline, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def train(job):
        clock[0] += 10 * (job.fidelity - job.start)
        return loss(job)

    result = begin().run(train, deadline=deadline)
    assert (result.stop_reason, result.fidelity) == ("deadline", 27)
    assert 2400 < clock[0] <= 3000


def test_a_deadline_leaves_no_budget_behind(monkeypatch):
    clock, el = [0.0], search(epsilon=0)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])

    def train(job):
        clock[0] += job.fidelity - job.start
        return curve(job.arm, job.fidelity)

    assert not el.run(train, deadline=50).certified
    assert el.run(train).certified


def objective(trial):
    kind = trial.suggest_categorical("kind", ["a", "b", None])
    x = trial.suggest_float("x", 0, 1)
    own = (
        trial.suggest_int("depth", 1, 9) / 30
        if kind == "a"
        else trial.suggest_float("y", 0.2, 1, step=0.1)
    )
    for epoch in range(1, 10):
        trial.report(score := (x - 0.3) ** 2 + own + 1 / epoch, epoch)
        if trial.should_prune():
            raise optuna.TrialPruned
    return score


@pytest.mark.parametrize("threads", [1, 2])
def test_the_sampler_serves_a_conditional_study(threads):
    study = optuna.create_study(sampler=CashSampler(0), pruner=CashPruner(0.005))
    study.optimize(objective, n_trials=60, n_jobs=threads)
    assert study.best_value == pytest.approx(1 / 30 + 1 / 9, abs=0.005)
    assert sum(trial.params["kind"] == "a" for trial in study.trials) > 30
