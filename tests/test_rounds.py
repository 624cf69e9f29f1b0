"""CASH rounds. The first five tests pin the faults of the method's usual statement."""

import math

import cash_core as cc
import numpy as np
import polars as pl
import pytest
from cash_core import synthetic
from cash_core.bench._theory import Hard
from driving import RUNGS, SIZES, finish, search, work

UNBIASED = cc.PowerLaw(0.0, 0.5)


def noisy(values, sigma, seed=0):
    rng = np.random.default_rng(seed)
    return lambda jobs: np.asarray(values)[jobs.arm] + sigma * rng.standard_normal(len(jobs))


def test_arms_within_epsilon_part_and_the_leader_is_returned():
    values = [0.5, 0.5, 0.5, 0.489]
    for seed in range(20):
        el = search(pool=[1.0] * 4, epsilon=0.01, sigma=0.01, envelope=UNBIASED, policy="rounds")
        result = finish(el, noisy(values, 0.01, seed), batch=4096)
        assert result.proved
        assert result.best == result.arms["assured"].arg_max() != 3


def test_a_larger_alpha_is_the_bolder_choice():
    def first_round(alpha):
        el = search(envelope=cc.PowerLaw(0.5, alpha), policy=cc.Rounds(tolerance=0.17))
        return set(el.ask(100).fidelity)

    assert (first_round(1.0), first_round(0.5)) == ({3}, {9})


def test_calibration_runs_through_the_top_rung():
    # Nothing rises until the last rung, so the low rungs' rises would give g = 0.
    el = search(envelope=cc.Calibrated(arms=8), policy="rounds")
    result = finish(el, lambda jobs: np.where(jobs.rung == 3, SIZES[jobs.arm], -SIZES[jobs.arm]))
    assert result.best == 39
    ends = result.envelope.curves.group_by("curve").agg(pl.max("fidelity"))
    assert set(ends["fidelity"]) == {27}


def test_the_hard_instance_hides_the_best_arm():
    problem = Hard(0.01, 4).task(0).problem
    arms = np.arange(len(problem.value))
    first, big = problem.mean(arms, 0 * arms), problem.capacity > 0
    assert big[problem.value.argmax()]
    assert np.ptp(first[big]) < 1e-12
    assert first[big].max() < first[~big].min() == 0.5
    result = finish(problem.eliminator(policy="rounds"), problem.train, 4096)
    assert (result.proved, problem.regret(result)) == (True, 0)


def test_the_costs_of_fidelity_and_of_repeats_multiply():
    rounds = cc.Rounds(tolerance=[0.17], seeds=[5])
    el = search(envelope=cc.PowerLaw(0.5, 0.5), sigma=0.1, policy=rounds)
    result = finish(el)
    assert (result.cost, result.stop_reason) == (40 * 5 * 9, "schedule")


def test_each_arm_runs_at_its_lowest_tolerable_rung_cheapest_first():
    jobs = search(envelope=cc.PowerLaw(SIZES, 1.0), policy=cc.Rounds(tolerance=0.1)).ask(100)
    wanted = [next(f for f in RUNGS if SIZES[arm] / f <= 0.1) for arm in jobs.arm]
    assert jobs.fidelity.tolist() == wanted == sorted(wanted)
    assert len(jobs) == 40


def test_the_bounds_are_those_of_the_method():
    rounds = cc.Rounds(tolerance=[1, 1], seeds=[2, 8])
    el = search(pool=[1.0] * 3, envelope=cc.PowerLaw(0.3, 1), sigma=0.5, policy=rounds)
    # The second round's scores fall, so each arm keeps the L of its first.
    result = finish(el, lambda jobs: np.where(jobs.seed < 2, 1.0, -5.0) + 0 * jobs.arm)
    radius = [math.sqrt(2 * 0.25 * math.log(4 * 3 * r**2 / 0.05) / m) for r, m in ((1, 2), (2, 8))]
    assert result.arms["assured"].to_list() == pytest.approx([1 - radius[0]] * 3)
    assert result.arms["optimistic"].to_list() == pytest.approx([-5 + 0.3 + radius[1]] * 3)


def test_a_schedule_above_epsilon_is_cheaper_and_the_gap_shows_it():
    problem = synthetic.make("mixed", 300)
    bold, sound = (
        finish(problem.eliminator(policy=cc.Rounds(epsilon=epsilon)), problem.train, 4096)
        for epsilon in (0.2, None)
    )
    assert bold.cost < sound.cost / 2
    assert (sound.certified, bold.stop_reason) == (True, "schedule")
    assert 0.01 < bold.gap <= 0.2


@pytest.mark.parametrize("family", ["near_ties", "slow_starters", "random_failures"])
@pytest.mark.parametrize("changes", [{}, {"envelope": cc.Calibrated()}, {"sigma": "estimate"}])
def test_rounds_end_with_a_right_answer(family, changes):
    for seed in range(5):
        problem = synthetic.make(family, 40, seed)
        result = finish(problem.eliminator(policy="rounds", **changes), problem.train, 4096)
        assert result.certified or result.stop_reason in ("all_failed", "most_failed")
        assert result.stop_reason == "all_failed" or problem.regret(result) <= problem.epsilon


def test_rounds_keep_to_a_budget_and_go_on_from_a_journal(tmp_path):
    problem, path = synthetic.make("mixed", 60), tmp_path / "journal"
    with problem.eliminator(policy="rounds", budget=3000, journal=path) as el:
        short = finish(el, problem.train)
    assert (short.stop_reason, short.cost <= 3000) == ("budget", True)
    with problem.eliminator(policy="rounds", journal=path) as el:
        resumed = finish(el, problem.train)
    assert work(resumed) == work(finish(problem.eliminator(policy="rounds"), problem.train))


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"policy": "round"}, "policy must be"),
        ({"policy": "rounds", "envelope": cc.Learned()}, "needs a power law"),
        ({"policy": cc.Rounds(tolerance=[0.1, 0.2])}, "must not rise"),
        ({"policy": cc.Rounds(seeds=[])}, "is empty"),
    ],
)
def test_bad_schedules_are_named(changes, said):
    with pytest.raises(ValueError, match=said):
        search(**changes)
