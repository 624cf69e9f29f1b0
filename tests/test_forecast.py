"""The default envelope: what it reads, how often it is right, and what its results say."""

import re

import cash_core as cc
import numpy as np
import polars as pl
import protocol
import pytest
from cash_core import synthetic
from driving import finish, work

UNSEEN = [family for family in protocol.families(None, 200) if family.name != "random_walk"]


def run(problem, **changes):
    return finish(problem.eliminator(**changes), lambda jobs: problem.scores[jobs.arm, jobs.rung])


def wrong(sources, seeds, **changes):
    return np.mean(
        [protocol.trial(s, seed, **changes)["wrong"] for s in sources for seed in range(seeds)]
    )


@pytest.fixture(scope="module")
def problem():
    return protocol.Family(None, "optimisers", 400).problem(0)


def test_slow_starters_are_found():
    assert wrong(UNSEEN, 20) <= 0.05


def test_winners_that_start_deep_in_a_large_pool_are_found_without_columns():
    def missed(seed):
        problem = synthetic.make("mixed", 100_000, seed)
        search = problem.eliminator(pool=np.ones(100_000), envelope=None)
        return problem.regret(finish(search, problem.train, 256)) > problem.epsilon

    assert sum(map(missed, range(10))) <= 1


def test_the_tables_and_their_families(real_tables):
    tables = protocol.tables(real_tables.parent)
    assert wrong([table for table in tables if table.source != "nasbench201"], 4) <= 0.03
    assert wrong([table for table in tables if table.name == "taskset_imdb_vrnn128"], 20) <= 0.2
    assert wrong(protocol.families(real_tables.parent / "families.py", 200), 10) <= 0.05


def test_columns_leave_most_arms_untried(problem):
    read, blind = run(problem), run(problem, capacity=None, features=[])
    untried = read.arms.filter(status="untried")
    assert len(untried) > 150
    assert read.cost < blind.cost
    assert "untried" not in blind.arms["status"]
    assert f"Of 400 arms: {len(untried)} untried." in str(read)
    assert np.corrcoef(untried["forecast"], problem.scores[untried["arm"], -1])[0, 1] > 0.5
    assert "Its columns forecast" in read.explain(untried["arm"][0])


def test_any_cells_will_do_and_names_are_left_out():
    def row(at):
        cells = {
            "lr": at % 10,
            "layers": [8] * (at % 3),
            "act": [abs, np.tanh][at % 2],
            "on": at % 2 == 0,
        }
        return (
            cells
            | {"name": f"net{at}", "trial_id": at, "notes": f"try {at % 50}"}
            | ({"momentum": 0.9} if at % 4 else {})
        )

    el = cc.Eliminator(
        [row(at % 60) | {"trial_id": at} for at in range(120)], fidelities=9, epsilon=0.01
    )
    result = el.run(lambda job: job.config["lr"] * (1 - 0.5 / job.fidelity))
    assert (result.config["lr"], result.certified) == (9, True)
    assert "The forecast reads the columns lr, layers, act, on, momentum." in result.assumptions
    assert result.arms["act"][0] == "abs"


def test_the_assumptions_name_all_that_the_forecast_reads():
    pool = [{"lr": 0.1 * at, "size": 1 + at % 3} for at in range(9)]
    el = cc.Eliminator(pool, capacity="size", prior=range(9), fidelities=9, epsilon=0.01)
    said = "The forecast reads the columns lr, besides each arm's capacity and prior."
    assert said in el.result().assumptions


def test_features_go_through_a_journal_and_a_growing_pool(problem, tmp_path):
    def grown(**more):
        el = cc.Eliminator(
            problem.pool[:200], fidelities=problem.rungs, epsilon=problem.epsilon, **more
        )
        el.add(problem.pool[200:300].drop("momentum"))
        el.add(problem.pool[300:])
        return finish(el, lambda jobs: problem.scores[jobs.arm, jobs.rung])

    result = grown(journal=tmp_path / "j")
    assert problem.place(result.best) == 1
    assert work(cc.read_journal(tmp_path / "j")) == work(result) == work(grown())
    with pytest.raises(cc.JournalError, match="a different features"):
        grown(journal=tmp_path / "j", features=["lr"])


def test_a_saved_envelope_carries_the_columns(problem, tmp_path):
    run(problem).envelope.save(tmp_path / "e.json")
    other = protocol.Family(None, "optimisers", 400).problem(1)
    result = run(other, envelope=cc.FittedEnvelope.load(tmp_path / "e.json"))
    assert other.place(result.best) == 1
    assert result.cost < run(other).cost


def test_arms_that_never_learn_do_not_hide_those_that_start_lower():
    rate = np.linspace(0, 1, 200)

    def train(jobs):
        return np.where(
            rate[jobs.arm] > 0.15, 0.5, 0.3 + 0.5 * (jobs.fidelity / 81) + rate[jobs.arm] / 10
        )

    for seed in range(10):
        el = cc.Eliminator(pl.DataFrame({"lr": rate}), fidelities=81, epsilon=0.02, seed=seed)
        assert finish(el, train).score > 0.79


def test_the_risk_falls_to_delta_and_is_never_worded_as_a_proof(problem):
    el, seen = problem.eliminator(), []
    result = finish(
        el, lambda jobs: seen.append(el.result()) or problem.scores[jobs.arm, jobs.rung]
    )
    assert (seen[0].risk, seen[0].expected_remaining) == (1, None)
    assert 0 < result.risk <= 0.05
    assert (result.expected_remaining, result.expected_remaining_range) == (0, (0, 0))
    guessed = [early for early in seen if early.expected_remaining is not None]
    assert all(
        0 < e.expected_remaining_range[0] < e.expected_remaining < e.expected_remaining_range[1]
        for e in guessed
    )
    assert len(guessed) > len(seen) / 2
    assert "estimated risk" in str(result)
    assert "probability" not in str(result)
    assert re.match(
        r"Best: .*higher is better\.\nIts settings: params=.*optimiser=sgd", str(result)
    )
    short = run(problem, budget=500)
    assert (short.stop_reason, short.risk > 0.05, short.expected_remaining > 0) == (
        "budget",
        True,
        True,
    )


@pytest.mark.parametrize("envelope", [None, cc.PowerLaw(1, 1)])
def test_a_budget_samples_a_grid_evenly(envelope):
    el = cc.Eliminator(
        np.arange(100_000), fidelities=27, epsilon=0.1, budget=270, envelope=envelope
    )
    assert np.diff(np.sort(el.ask(20).arm)).min() > 1


def test_within_top_does_not_grow_with_the_pool():
    costs = []
    for arms in (2000, 200_000):
        problem = protocol.Family(None, "step_decay", arms).problem(0)
        result = run(problem, within_top=0.01)
        assert (result.certified, problem.place(result.best) <= 1 + arms / 100) == (True, True)
        assert f"at most 1% of {arms:,} arms end more than 0.005 better" in str(result)
        costs.append(result.cost)
    assert costs[1] < 2 * costs[0]


@pytest.mark.parametrize("changes", [{}, {"policy": "rounds"}, {"envelope": cc.Calibrated()}])
def test_within_top_is_as_often_right_as_its_proof_says(changes):
    misses = 0
    for seed in range(100):
        arguments = {
            "envelope": cc.PowerLaw(0, 1),
            "within_top": 0.02,
            "delta": 0.5,
            "seed": seed,
        } | changes
        el = cc.Eliminator(np.arange(1000), fidelities=[1, 2], epsilon=0, **arguments)
        result = finish(el, lambda jobs: jobs.arm, 1000)
        assert (result.certified, result.proved) == (True, "envelope" not in changes)
        misses += result.best < 979
    # The sample has about a sixth of the chance.
    assert 5 < misses < 30


def test_within_top_lets_in_an_arm_that_was_observed():
    el = cc.Eliminator(np.arange(10_000), fidelities=[1, 3], epsilon=0, within_top=0.1)
    el.observe(pl.DataFrame({"arm": 9999, "fidelity": [1, 3], "score": 9999}))
    assert finish(el, lambda jobs: jobs.arm).best == 9999


def test_a_large_pool_is_certified_on_every_arm():
    rng = np.random.default_rng(0)
    size = rng.random(80_000)
    value = 0.1 * size + 0.02 * rng.standard_normal(len(size))
    el = cc.Eliminator(size, fidelities=[1, 4, 16, 64], epsilon=0.005)
    result = finish(el, lambda jobs: value[jobs.arm] - 0.2 * size[jobs.arm] / jobs.fidelity, 1024)
    assert (result.best, result.certified) == (value.argmax(), True)
    assert result.arms.filter(status="untried")["optimistic"].max() <= result.score + 0.005
