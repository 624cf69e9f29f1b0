"""An untried arm is ruled out only by evidence, and only failures that may hide one withhold the
answer."""

import math

import cash_core as cc
import numpy as np
import polars as pl
import pytest
from cash_core.bench._tabulated import Tabulated


def is_wrong(final, pool, seed, rungs=(1, 3, 9, 27, 81)):
    lag = 0.1 * np.exp(0.09 * np.random.default_rng(seed).standard_normal(len(final)))
    scores = final[:, None] - lag[:, None] * (1 / np.array(rungs) - 1 / rungs[-1])
    problem = Tabulated(list(rungs), scores, pool, 0.001)
    return problem.place(problem.search(seed=seed).best) > 1


@pytest.mark.parametrize(("arms", "rungs"), [(2000, (1, 3, 9, 27, 81)), (40, (1,))])
def test_columns_that_predict_nothing_make_no_search_sure(arms, rungs):
    def wrong(seed):
        rng = np.random.default_rng([seed, 1])
        pool = pl.DataFrame({name: rng.random(arms) for name in "abc"})
        return is_wrong(0.9 + 0.01 * rng.standard_normal(arms), pool, seed, rungs)

    assert sum(map(wrong, range(40))) <= 4


@pytest.mark.parametrize("arms", [1000, 30_000])
def test_a_lone_winner_of_a_rare_choice_is_found(arms):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x, rare = rng.random(arms), np.arange(arms) == rng.integers(arms)
        pool = pl.DataFrame({"x": x, "kind": np.where(rare, "c", rng.choice(["a", "b"], arms))})
        assert not is_wrong(np.where(rare, 1.2, x), pool, seed)


@pytest.mark.parametrize("old", [{}, {"augment": 0.0}])
def test_arms_that_are_added_with_a_new_setting_are_tried(old):
    def train(job):
        return (job.config["x"] - 0.5) ** 2 - 0.3 * job.config.get("augment", 0) + 1 / job.fidelity

    for seed in range(5):
        pool = [{"x": x / 200} | old for x in range(200)]
        el = cc.Eliminator(pool, fidelities=27, epsilon=0.01, direction="minimize", seed=seed)
        el.run(train)
        el.add([{"x": x / 10, "augment": 1.0} for x in range(10)])
        assert el.run(train).best == 205


def test_a_few_poor_arms_of_an_added_batch_do_not_rule_out_the_rest():
    def train(job):
        return (job.config["x"] - 0.5) ** 2 - 0.2 * job.config.get("more", 0) + 0.3 / job.fidelity

    for seed in range(10):
        rng = np.random.default_rng(seed)
        pool = [{"x": x} for x in rng.random(200)]
        el = cc.Eliminator(pool, fidelities=27, epsilon=0.01, direction="minimize", seed=seed)
        el.run(train)
        el.add([{"x": x, "more": more} for x, more in rng.random((20, 2))])
        assert (el.run(train).arms["fidelity"][200:] > 0).sum() >= 12


SPACE = cc.Space({"d": cc.Integer(32, 512), "heads": [4, 8, 12, 16], "lr": cc.Continuous(0, 1)})


def refusing(job):
    if job.config["d"] % job.config["heads"]:
        raise ValueError(f"{job.config['d']} does not split among {job.config['heads']} heads")
    return job.config["lr"] + 0.3 / job.fidelity


@pytest.mark.parametrize("fidelities", [9, [1]])
def test_invalid_settings_neither_stop_the_run_nor_use_the_budget(fidelities):
    for seed in range(4):
        budget = 8 * np.max(fidelities)
        el = cc.Eliminator(
            SPACE, fidelities=fidelities, budget=budget, direction="minimize", seed=seed
        )
        result = el.run(refusing)
        assert result.log.drop_nulls("reason")["cost"].sum() == result.lost["cost"].sum() == 0
        assert result.cost > budget / 2
        assert len(result.lost) < 20


@pytest.mark.parametrize(
    "train", [refusing, lambda job: math.nan if job.arm % 5 else job.config["lr"]]
)
def test_an_answer_is_given_though_most_settings_are_invalid_or_diverge(train):
    pool = SPACE.sample(300)
    result = cc.Eliminator(pool, fidelities=9, epsilon=0.02, direction="minimize").run(train)
    assert result.arms["status"].eq("failed").sum() > result.arms["score"].count()
    assert result.certified


def test_the_risk_agrees_with_an_answer_that_is_withheld():
    el = cc.Eliminator(SPACE.sample(100), fidelities=9, epsilon=0.02, direction="minimize")
    result = el.run(lambda job: job.config["typo" if job.arm % 4 else "lr"] + 1 / job.fidelity)
    assert (result.stop_reason, result.risk) == ("most_failed", 1)
