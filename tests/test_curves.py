"""Curves that trip other pruners up."""

import math

import cash_core as cc
import numpy as np
import pytest
from cash_core import synthetic
from driving import ENVELOPES, SIZES, finish, search, train, work

both = pytest.mark.parametrize("envelope", ENVELOPES)


@both
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, None])
@pytest.mark.parametrize("at", [1, 9, 27])
def test_an_arm_that_diverges_never_wins(envelope, bad, at):
    def diverging(jobs):
        return [bad if (j.arm, j.fidelity) == (39, at) else train(j) for j in jobs]

    result = finish(search(envelope=envelope), diverging)
    assert (result.best, result.certified, result.arms["status"][39]) == (38, True, "failed")
    assert "the score was" in result.arms["reason"][39]


def test_the_result_says_when_all_fail():
    result = finish(search(), lambda jobs: [None] * len(jobs))
    assert (result.best, result.certified, result.stop_reason) == (None, False, "all_failed")
    assert "every arm failed" in str(result)


@pytest.mark.parametrize("changes", [{}, {"envelope": None}, {"sigma": "estimate"}])
def test_a_loss_and_its_negative_give_the_same_decisions(changes):
    problem = synthetic.make("mixed", 300)
    high = finish(problem.eliminator(**changes), problem.train)
    low = finish(problem.eliminator(direction="minimize", **changes), lambda j: -problem.train(j))
    assert (work(low), low.gap, low.score) == (work(high), high.gap, -high.score)


@pytest.mark.parametrize(("unit", "offset"), [(100, 0), (1e-9, 0), (1e12, 0), (1, -1e4)])
def test_a_learned_search_does_not_depend_on_the_unit_or_offset(unit, offset):
    problem = synthetic.make("mixed", 300)
    plain = finish(problem.eliminator(envelope=None, sigma=0), problem.train)
    moved = problem.eliminator(envelope=None, sigma=0, epsilon=problem.epsilon * unit)
    assert work(finish(moved, lambda jobs: problem.train(jobs) * unit + offset)) == work(plain)


@both
@pytest.mark.parametrize("epsilon", [0, 0.01])
@pytest.mark.parametrize(
    "scores", [lambda j: np.full(len(j), 0.3), lambda j: 1 - 0.01 / j.fidelity]
)
def test_identical_curves_end(envelope, epsilon, scores):
    assert finish(search(envelope=envelope, epsilon=epsilon), scores).certified


@both
@pytest.mark.parametrize("sigma", [0, 0.001, "estimate"])
def test_one_arm_or_one_rung_ends(envelope, sigma):
    alone = finish(search(pool=SIZES[:1], envelope=envelope, sigma=sigma))
    assert (alone.best, alone.certified, alone.fidelity) == (0, True, 27)
    flat = finish(search(fidelities=[5], envelope=envelope, sigma=sigma))
    assert (flat.best, flat.certified) == (39, True)


def test_equal_capacities_work():
    result = finish(search(pool=np.ones(40)))
    assert (result.best, result.certified) == (39, True)
    assert result.cost < 40 * 27 / 2


@both
def test_an_early_peak_does_not_win_and_each_score_shows_its_fidelity(envelope):
    def peaked(jobs):
        return np.where((jobs.arm == 5) & (jobs.fidelity < 27), 2.0, train(jobs))

    result = finish(search(envelope=envelope), peaked)
    winner = result.arms.filter(status="best").select("arm", "fidelity", "score").rows()
    assert winner == [(result.best, result.fidelity, result.score)] == [(39, 27, 1 - 0.5 / 27)]


def test_monotone_lets_lower_rungs_give_the_bar():
    wide = {"envelope": ENVELOPES[1], "epsilon": 0.2}
    promised, plain = finish(search(monotone=True, **wide)), finish(search(**wide))
    assert (promised.certified, plain.fidelity) == (True, 27)
    assert promised.fidelity < 27
    assert any("never makes" in line for line in promised.assumptions)
    arms = finish(search(monotone=9, envelope=ENVELOPES[1], epsilon=0.001)).arms
    assert (arms["assured"].is_finite() == (arms["fidelity"] >= 9)).all()
    assert {1, 3} <= set(arms["fidelity"])


@pytest.mark.parametrize("at", [3, 9])
def test_the_best_arm_survives_one_bad_epoch(at):
    def dipped(jobs):
        return np.where((jobs.arm == 39) & (jobs.fidelity == at), 0.0, train(jobs))

    assert [finish(search(seed=seed), dipped).best for seed in range(20)] == [39] * 20


def test_a_refuted_envelope_withdraws_the_certificate():
    result = finish(search(envelope=cc.PowerLaw(0.01, 1.0)))
    assert (result.certified, result.proved, result.stop_reason) == (
        False,
        False,
        "envelope_refuted",
    )
    assert "the envelope is refuted" in str(result)


def late_bloomers(arms=50_000):
    """One arm in five sits on a plateau until the top rung, and then ends above all the others.

    The pool is large enough to pay for some forty audits, which all but surely meet one.
    """
    rng = np.random.default_rng(0)
    level, late = rng.random(arms), rng.random(arms) < 0.2
    level[late] *= 0.5
    value = level + late
    return value, lambda j: np.where(
        j.fidelity == 27, value[j.arm], level[j.arm] - 0.1 / j.fidelity
    )


def test_the_audit_finds_late_bloomers_behind_a_given_envelope():
    value, scores = late_bloomers()
    result = finish(search(pool=np.ones(len(value)), envelope=cc.PowerLaw(0.1, 1.0)), scores, 64)
    assert result.stop_reason == "envelope_refuted"


@pytest.fixture(scope="module")
def of_late_bloomers():
    value, scores = late_bloomers()
    return value, finish(search(pool=np.ones(len(value))), scores, 64)


def test_the_audit_widens_a_learned_envelope_and_revives_arms(of_late_bloomers):
    _, result = of_late_bloomers
    # Only late bloomers end above 1.
    assert result.score > 1.49
    assert any("The audit found" in line for line in result.assumptions)


def test_the_best_late_bloomer_is_found(of_late_bloomers):
    value, result = of_late_bloomers
    assert value.max() - value[result.best] <= 0.001


@pytest.mark.parametrize("seed", range(4))
def test_a_learned_envelope_that_parks_all_at_once_is_still_audited(seed):
    level = np.random.default_rng(0).random(10_000)
    result = finish(search(pool=np.ones(10_000), seed=seed), lambda j: level[j.arm] + j.rung, 64)
    assert result.certified
    assert len(result.arms.filter(result.arms["score"] < 3.9, fidelity=27)) >= 5


def test_an_exact_envelope_is_not_refuted_by_single_precision():
    el = search(envelope=cc.PowerLaw(0.5 * SIZES, 1.0))
    exact = finish(el, lambda j: np.where(j.rung == 3, SIZES[j.arm], train(j)).astype(np.float32))
    assert exact.proved
