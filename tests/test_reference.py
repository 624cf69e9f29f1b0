"""The engine against the reference, and against its own contract, over random orders of events."""

import math
import random

import cash_core as cc
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Reference

RUNGS = [1, 2, 4, 16]


def events(el, rng, score, flaky):
    """Asks, tells, loses and forgets at random, yielding what is issued and what is told."""
    out, lost = [], []
    for _ in range(20_000):
        if el.done:
            return
        move = rng.random()
        if move < 0.35 or not out:
            most = rng.choice([1, 2, 5, 40])
            jobs = el.ask(most)
            assert len(jobs) <= most
            assert len(jobs) or el.done or len(el._jobs_out())
            out += jobs
            yield "issued", list(jobs)
        elif move < 0.4:
            lost.append(out.pop(rng.randrange(len(out))))
            el.fail(lost[-1], "gone")
        elif move < 0.42:
            el.forget([rng.choice(out).arm])
        else:
            source = lost if lost and move < 0.46 else out
            rng.shuffle(source)
            jobs = [source.pop() for _ in range(min(len(source), rng.randint(1, 4)))]
            scores = [math.nan if rng.random() < flaky else score(job) for job in jobs]
            el.tell(jobs, scores)
            yield "told", list(zip(jobs, scores, strict=True))
    raise AssertionError("the search did not end")


def pool(rng, arms, rungs, sigma):
    value = [rng.random() for _ in range(arms)]
    g = [rng.random() for _ in range(arms)]

    def score(job):
        bias = 0.8 * g[job.arm] * job.fidelity**-0.5 * (job.fidelity < rungs[-1])
        return value[job.arm] - bias + rng.gauss(0, sigma)

    return g, score


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    arms=st.integers(1, 9),
    rungs=st.integers(1, 4),
    sigma=st.sampled_from([0.0, 0.02, 0.05]),
    monotone=st.booleans(),
    resume=st.booleans(),
    flaky=st.sampled_from([0.0, 0.05]),
)
def test_leader_gap_cost_and_stop_match(seed, arms, rungs, sigma, monotone, resume, flaky):
    rng, rungs = random.Random(seed), RUNGS[:rungs]
    g, score = pool(rng, arms, rungs, sigma)
    costs = [1 + arm for arm in range(arms)]
    el = cc.Eliminator(
        g,
        fidelities=rungs,
        epsilon=0.05,
        sigma=sigma,
        monotone=monotone,
        resume=resume,
        envelope=cc.PowerLaw(g, 0.5),
        unit_cost=costs,
    )
    reference, cost = Reference(g, rungs, sigma, 0.05, monotone), 0
    for kind, batch in events(el, rng, score, flaky):
        if kind == "issued":
            for job in batch:
                # It resumes only from a checkpoint that its own seed has reached.
                assert (
                    job.start == 0 or job.seed in reference.scores[job.arm, rungs.index(job.start)]
                )
                assert job.start < job.fidelity
                assert resume or job.start == 0
            continue
        for job, told in batch:
            cost += reference.tell(job, told) * costs[job.arm] * (job.fidelity - job.start)
        result, (leader, gap) = el.result(), reference.leader_and_gap()
        assert result.gap == pytest.approx(gap, abs=1e-7)
        assert leader in (None, result.best)
        assert result.cost == cost == result.log["cost"].sum()
        assert (result.stop_reason in ("certified", "envelope_refuted")) == (gap <= 0.05)
    assert el.result().stop_reason in ("certified", "envelope_refuted", "all_failed")


@settings(max_examples=300)
@given(
    seed=st.integers(0, 2**32),
    arms=st.sampled_from([1, 2, 7, 30, 80]),
    rungs=st.integers(1, 4),
    sigma=st.sampled_from([0.0, 0.02, "estimate"]),
    learned=st.booleans(),
    budget=st.sampled_from([None, None, 0.5, 20, 150, 600]),
    max_seeds=st.sampled_from([None, None, 1, 3]),
    options=st.fixed_dictionaries(
        {"monotone": st.sampled_from([False, True, 3]), "resume": st.booleans()}
        | {"shared_seeds": st.booleans()}
    ),
    flaky=st.sampled_from([0.0, 0.0, 0.1]),
)
def test_every_mode_ends_within_its_limits(
    seed, arms, rungs, sigma, learned, budget, max_seeds, options, flaky
):
    rng, rungs = random.Random(seed), RUNGS[:rungs]
    g, score = pool(rng, arms, rungs, 0.02 if sigma else 0.0)
    costs = np.array([0.5 + rng.random() for _ in range(arms)])
    el = cc.Eliminator(
        g,
        fidelities=rungs,
        epsilon=0.05,
        sigma=sigma,
        envelope=None if learned else cc.PowerLaw(g, 0.5),
        unit_cost=costs,
        budget=budget,
        max_seeds=max_seeds,
        **options,
    )
    issued = [
        job for kind, batch in events(el, rng, score, flaky) if kind == "issued" for job in batch
    ]
    result = el.result()
    assert [job.id for job in issued] == list(range(len(issued)))
    assert sum(costs[job.arm] * (job.fidelity - job.start) for job in issued) <= (
        budget or math.inf
    )
    assert all(job.seed < (max_seeds or math.inf) for job in issued)
    assert result.log.select("arm", "seed", "rung").is_unique().all()
    assert budget or result.stop_reason != "budget"
    assert (max_seeds and sigma) or result.stop_reason != "max_seeds"
    assert result.certified == (result.gap <= 0.05) or result.stop_reason in (
        "envelope_refuted",
        "most_failed",
    )
    # A paired test parks an arm whatever its own bound is.
    if result.certified and not (sigma and options.get("shared_seeds")):
        others = result.arms.filter(status="parked")["optimistic"]
        assert (others <= result.arms["assured"][result.best] + 0.05 + 1e-12).all()
