"""Certificates are right as often as they promise. `cash-core bench truth` runs far more trials."""

import cash_core as cc
import numpy as np
import pytest
from cash_core import synthetic
from driving import finish


def wrong(family, arms, runs, **changes):
    count = 0
    for seed in range(runs):
        problem = synthetic.make(family, arms, seed)
        result = finish(problem.eliminator(**changes), problem.train, 256)
        count += result.stop_reason != "certified" or problem.regret(result) > problem.epsilon
    return count


@pytest.mark.parametrize("family", synthetic.FAMILIES)
def test_each_family_keeps_to_its_envelope_and_sigma(family):
    problem = synthetic.make(family, 500)
    arms = np.arange(500)
    for rung, fidelity in enumerate(problem.fidelities):
        mean = problem.mean(arms, np.full(500, rung))
        assert np.all(problem.value - mean <= problem.g * fidelity**-0.5 + 1e-12)
    noise = problem.scores(arms, np.zeros(500, int), np.full(500, 8)) - problem.value
    assert abs(np.nanmean(noise)) < 0.15 * problem.sigma
    assert 0.2 * problem.sigma < np.nanstd(noise) < 1.1 * problem.sigma


@pytest.mark.parametrize("family", synthetic.FAMILIES)
@pytest.mark.parametrize("changes", [{}, {"sigma": "estimate"}, {"envelope": None}])
def test_certificates_are_right(family, changes):
    assert wrong(family, 30, 40, **changes) <= 2


def test_near_ties_expose_a_radius_that_is_too_small():
    assert wrong("near_ties", 30, 100, sigma=0.002) > 20


def test_failures_do_not_let_a_lucky_arm_be_certified():
    """The best survivor is whichever of many equal arms happens not to fail."""
    errors = 0
    for seed in range(40):
        rng, value = np.random.default_rng(seed), np.append(np.zeros(1000), -0.011)

        def flaky(jobs, rng=rng, value=value):
            scores = value[jobs.arm] + 0.01 * rng.standard_normal(len(jobs))
            return np.where((jobs.arm < 1000) & (rng.random(len(jobs)) < 0.3), np.nan, scores)

        el = cc.Eliminator(
            value, fidelities=[1], epsilon=0.01, sigma=0.01, envelope=cc.PowerLaw(0, 1), seed=seed
        )
        result = finish(el, flaky, 64)
        errors += result.best == 1000 and (result.arms["status"] == "parked").any()
    assert errors <= 2


def test_spare_seeds_do_not_kill_each_leader_in_turn():
    problem = synthetic.make("random_failures", 200_000)
    result = finish(problem.eliminator(), problem.train, 4096)
    assert result.certified
    assert result.cost < 0.1 * problem.full_cost


def test_only_a_given_envelope_with_known_sigma_is_proved():
    problem = synthetic.make("mixed", 100)
    for changes, basis, proved in [
        ({}, "given", True),
        ({"sigma": "estimate"}, "given", False),
        ({"envelope": None}, "learned", False),
    ]:
        result = finish(problem.eliminator(**changes), problem.train)
        assert (result.certified, result.basis, result.proved) == (True, basis, proved)
        assert len(result.assumptions) >= 2


def test_unequal_noise_is_reported():
    rng, noise = np.random.default_rng(0), np.where(np.arange(200) % 50 == 7, 0.05, 0.002)
    el = cc.Eliminator(noise, fidelities=[1], epsilon=0.002, sigma="estimate", max_seeds=60)
    result = finish(el, lambda jobs: rng.normal(0, noise[jobs.arm]))
    assert any("refute equal noise" in line for line in result.assumptions)


def test_a_smaller_delta_widens_a_learned_envelope():
    problem = synthetic.make("mixed", 500)
    searches = [problem.eliminator(envelope=None, sigma=0, delta=d) for d in (0.2, 0.01, 1e-4)]
    costs = [finish(el, problem.train).cost for el in searches]
    assert costs[0] < costs[1] < costs[2]


def test_cost_is_a_few_epochs_per_arm_and_its_forecast_is_of_that_order():
    problem = synthetic.make("mixed", 100_000)
    el, midway = problem.eliminator(), None
    while not el.done:
        el.tell(jobs := el.ask(256), problem.train(jobs))
        if midway is None and jobs.id[-1] > 101_000:
            midway = el.result()
    assert el.result().cost < 4 * problem.unit_cost.sum()
    assert 1 / 5 < midway.expected_remaining / (el.result().cost - midway.cost) < 5
