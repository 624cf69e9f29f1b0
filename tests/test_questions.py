"""Top k, limits, fronts, growing pools, vector fidelities, priors and paired seeds."""

import json
import sys
from dataclasses import replace

import cash_core as cc
import numpy as np
import polars as pl
import pytest
from cash_core import synthetic
from cash_core.bench._questions import QUESTIONS, Trial, covered
from cash_core.bench._sources import Table
from cash_core.bench._wider import answer
from cash_core.cli import main
from driving import ENVELOPES, SIZES, curve, finish, search, train, work
from hypothesis import given
from hypothesis import strategies as st

POOL = pl.DataFrame({"size": SIZES, "latency": np.arange(40.0)})
MODES = [{}, {"noise": 0.0}, {"sigma": "estimate"}, {"monotone": True}]


def table(**changes):
    return search(**{"pool": POOL, "capacity": "size"} | changes)


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("envelope", ["given", "calibrated", "learned"])
def test_each_question_is_certified_and_right(question, envelope):
    runs = [QUESTIONS[question](Trial(40, s, envelope, **m)) for m in MODES for s in range(3)]
    if question != "prior_under_budget":
        assert [result.stop_reason for result, _ in runs] == ["certified"] * len(runs)
    # At a rate of δ, three of the 12 are wrong in one test of 50.
    allowed = {"given": 0, "calibrated": 1, "learned": 2}[envelope]
    assert sum(result.certified_top > 0 and not right for result, right in runs) <= allowed


def test_a_tie_for_the_lead_is_not_taken_for_the_top_score():
    trials = [Trial(48, seed, "learned", noise=0.0) for seed in range(100)]
    assert sum(not own.good(own.finish(own.start()).best) for own in trials) <= 5


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_judge_catches_bounds_that_ignore_noise(question):
    trials = (Trial(40, seed, "given", sigma=0.0, noise=0.02) for seed in range(20))
    assert not all(QUESTIONS[question](trial)[1] for trial in trials)


@given(
    st.lists(
        st.tuples(st.integers(0, 6), st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=25
    ),
    st.sampled_from([0.0, 0.1, 0.25]),
    st.sampled_from([1, -1]),
)
def test_exact_answers_under_ties(rows, epsilon, sign):
    pool = pl.DataFrame(rows, ["tenths", "a", "b"], orient="row")
    values, metrics = pool["tenths"].to_numpy() / 10, pool["a", "b"].to_numpy()

    def ask(**question):
        el = search(
            pool=pool,
            capacity="a",
            epsilon=epsilon,
            envelope=cc.PowerLaw(0.5, 1),
            direction="maximize" if sign > 0 else "minimize",
            **question,
        )
        result = finish(
            el, lambda jobs: sign * (values[jobs.arm] - 0.25 * (jobs.rung < 3) / jobs.fidelity)
        )
        assert result.certified
        return result

    front = ask(pareto=["a", "b"]).front
    assert covered(values, metrics, front, epsilon)
    assert len({tuple(row) for row in metrics[front]}) == len(front)
    top = ask(top_k=3).top
    assert len(top) == min(3, len(rows))
    assert np.all(np.delete(values, top) - values[top].min() <= epsilon)
    best = ask(smallest="b").best
    assert values.max() - values[best] <= epsilon
    assert metrics[best, 1] <= metrics[values.max() - values <= max(0, epsilon - 1e-9), 1].min()


def test_a_front_of_many_hundreds_is_exact():
    rng = np.random.default_rng(0)
    metrics = rng.random((1500, 2))
    values = metrics.sum(axis=1) - 0.2 * rng.random(1500)
    pool = pl.DataFrame(metrics, ["a", "b"])
    el = search(
        pool=pool, capacity=None, pareto=["a", "b"], epsilon=0.0, envelope=cc.PowerLaw(0.1, 1)
    )
    front = finish(el, lambda j: values[j.arm] - 0.05 * (j.rung < 3) / j.fidelity).front
    beats = (metrics[:, None] <= metrics).all(axis=2) & (values[:, None] > values)
    assert sorted(front) == np.flatnonzero(~beats.any(axis=0)).tolist()
    assert 600 < len(front) < 1400


def test_a_front_holds_no_needless_arm():
    result = finish(table(pareto="latency", epsilon=0.05, envelope=ENVELOPES[1]))
    # A member can stand for the two arms above it, so 40 arms need 14.
    assert covered(curve(np.arange(40), 27), np.arange(40)[:, None], result.front, 0.05)
    assert "Front of 14" in str(result)
    assert result.arms["status"].to_list().count("chosen") >= 12


def test_a_member_that_fails_is_replaced():
    el = table(top_k=3, envelope=ENVELOPES[1])
    result = finish(el)
    assert result.top == [39, 38, 37]
    el.fail(result._best_job(0), "its weights were corrupt", retry=False)
    assert finish(el).top == [38, 37, 36]


def test_arms_above_a_known_limit_are_never_trained():
    result = finish(table(constraints={"latency": 20}))
    assert (result.best, result.log["arm"].max()) == (20, 20)
    assert result.arms["status"].to_list().count("excluded") == 19


@pytest.mark.parametrize("name", ["latency", "measured"])
def test_nothing_feasible_is_said(name):
    result = table(constraints={name: -1}).run(lambda job: {"score": 1.0, "measured": 0.0})
    assert (result.best, result.top, result.stop_reason) == (None, [], "infeasible")
    assert "no arm keeps to the constraints" in str(result)


def timed(job):
    noise = np.random.default_rng([job.arm, job.seed]).normal(0, 0.5)
    return {"score": curve(job.arm, job.fidelity), "ms": job.arm + noise}


def test_a_measured_limit_with_workers_and_a_journal(tmp_path):
    asked = {"constraints": {"ms": 20.3}, "metrics": {"ms": cc.Measured(0.5, 0.5)}}
    result = table(**asked, journal=tmp_path / "journal").run(timed, workers=2)
    assert (result.best, result.certified) == (20, True)
    assert cc.read_journal(tmp_path / "journal").arms.equals(result.arms)
    assert result.arms["ms"][20] == pytest.approx(20, abs=0.5)


def test_a_metric_that_is_not_told_is_named_and_nothing_is_lost():
    el = table(constraints={"latancy": 5})
    jobs = el.ask(4)
    with pytest.raises(ValueError, match="no finite metric 'latancy'"):
        el.tell(jobs, train(jobs))
    el.tell(jobs, train(jobs), metrics={"latancy": jobs.arm})
    assert len(el.result().log) == 4


@pytest.mark.parametrize("envelope", [*ENVELOPES, cc.Calibrated(), cc.Heuristic(0.6, 1)])
def test_a_grown_search_goes_on_from_its_journal(envelope, tmp_path):
    def program(**changes):
        with table(pool=POOL[:20], envelope=envelope, unit_cost="size", top_k=2, **changes) as el:
            finish(el)
            assert el.add(POOL[20:].to_dicts()) == range(20, 40)
            return finish(el)

    once, again = (program(journal=tmp_path / "journal") for _ in range(2))
    assert work(once) == work(again) == work(program())
    assert once.top == [39, 38]
    assert cc.read_journal(tmp_path / "journal").config == POOL.row(39, named=True)


def test_later_batches_have_wider_bounds_and_fresh_shared_seeds():
    el, margins, seeds = (
        search(pool=[1.0], sigma=0.1, max_seeds=1, shared_seeds=True, envelope=cc.PowerLaw(1, 1)),
        [],
        set(),
    )
    for arm in range(4):
        result = el.run(lambda job: seeds.add(job.random_seed) or 0.5)
        margins.append(0.5 - result.arms["assured"][arm])
        el.add([1.0])
    assert margins == sorted(set(margins))
    assert len(seeds) == 4


def test_a_batch_that_lacks_something_changes_nothing():
    el = table(unit_cost=SIZES, constraints={"latency": 50})
    with pytest.raises(ValueError, match="add needs unit_cost="):
        el.add(POOL)
    with pytest.raises(ValueError, match="'latency' must be a column of both"):
        el.add(POOL.drop("latency"), unit_cost=SIZES)
    with pytest.raises(ValueError, match="unit_cost"):
        el.add(POOL, unit_cost=-SIZES)
    assert len(finish(el).arms) == 40


def test_vector_rungs_drop_the_dominated_and_resume_only_where_allowed():
    vectors = [{"epochs": e, "side": s} for e in (1, 4) for s in (1, 3)] + [
        {"epochs": 9, "side": 1}
    ]
    rungs = cc.Rungs(vectors, bias=[1, 0.7, 0.5, 0, 0.6], resume_along=["epochs"])
    el, seen = search(fidelities=rungs, envelope=cc.PowerLaw(0.2, 1), pool=[1.0] * 40), []
    result = el.run(lambda job: seen.append(job) or SIZES[job.arm])
    assert set(result.log["fidelity"]) <= {1, 3, 4, 12}
    assert all(job.fidelity == job.vector["epochs"] * job.vector["side"] for job in seen)
    assert all(job.start_vector["side"] == job.vector["side"] for job in seen if job.start)
    assert all(job.final_vector == job.vector | {"epochs": 4} for job in seen)
    low = result.arms.filter(fidelity=4)
    assert (low["optimistic"] - low["score"]).to_list() == pytest.approx([0.1] * len(low))
    assert len(low)


def test_a_prior_orders_the_work_and_a_budget_certifies_its_top():
    problem = synthetic.make("mixed", 20_000)
    prior = problem.value + np.random.default_rng(0).normal(0, 0.02, 20_000)
    order = np.argsort(-prior)
    assert problem.eliminator(prior=prior).ask(50).arm.tolist() == order[:50].tolist()
    exact = replace(problem, sigma=0.0)
    result = finish(exact.eliminator(prior=prior, budget=30_000), exact.train)
    assert (result.certified, result.stop_reason) == (False, "budget")
    assert 32 <= result.certified_top < 20_000
    assert problem.value[order[: result.certified_top]].max() - problem.value[result.best] <= 0.01
    assert f"the prior's first {result.certified_top:,} arms" in str(result)


def test_paired_seeds_settle_a_tie_sooner():
    problem = replace(synthetic.make("mixed", 5), value=np.full(5, 0.8), sigma=0.05, common=0.99)
    paired, apart = (
        finish(problem.eliminator(shared_seeds=s), problem.train) for s in (True, False)
    )
    assert paired.proved
    assert paired.cost < apart.cost / 2


def test_a_stage_closed_under_paired_seeds_holds_for_the_arm_that_is_named():
    right = []
    for seed in range(20):
        trial = Trial(48, seed, "given")
        trial.problem = replace(trial.problem, common=0.9)
        question = {"prior": trial.rng.random(48), "shared_seeds": True}
        budget = 0.9 * trial.finish(trial.start(**question)).cost
        result = trial.finish(trial.start(**question, budget=budget))
        if result.certified_top and not result.certified:
            stage = np.argsort(-question["prior"])[: result.certified_top]
            right.append(trial.good(result.best, stage))
    assert len(right) >= 3
    assert all(right)


def test_seeds_are_not_spent_for_ever_on_a_bar_that_they_cannot_raise():
    # Here one unfinished arm is left in doubt, and is smaller than the leader.
    trial = Trial(48, 80, "learned")
    assert trial.finish(trial.start(smallest="memory"), asks=1000).certified


def test_the_front_of_naap440(real_tables):
    trials = pl.DataFrame(
        [answer(Table(real_tables / "naap440"), seed, "A front")[0] for seed in range(60)]
    )
    assert trials["cost"].mean() <= 0.7
    assert trials["wrong"].mean() <= 0.05


def test_a_learned_front_allows_for_small_arms_that_lag():
    trials = pl.DataFrame([answer(Table(None), seed, "A front")[0] for seed in range(400)])
    assert trials["wrong"].mean() <= 0.05


def test_the_command_line_asks_them_too(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, widths in (("pool.csv", "1 2 3"), ("more.csv", "4 9")):
        (tmp_path / name).write_text("\n".join(["width", *widths.split()]))
    (tmp_path / "rungs.csv").write_text("epochs,side\n1,1\n2,4\n")
    script = "print('ms: {width}'); print('score:', {width} - 0.1 / ({epochs} * {side}))"
    words = "run pool.csv --add more.csv --rungs rungs.csv --epsilon 0.1 --json --quiet"
    words += " --pareto width --limit ms=5 --prior width --power-law 0.1,1"
    assert main([*words.split(), "--", sys.executable, "-c", script]) == 0
    assert json.loads(capsys.readouterr().out)["front"] == [3, 2, 1, 0]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"top_k": 0}, "top_k must be at least 1"),
        ({"top_k": 2, "pareto": "size"}, "different questions"),
        ({"pareto": []}, "pareto is empty"),
        ({"constraints": {"latency": float("nan")}}, "limit on latency"),
        ({"metrics": {"ms": cc.Measured(1, 1)}}, "no constraint or question names"),
        ({"pareto": "ms", "metrics": {"ms": cc.Measured(1, 0)}}, "tolerance of ms"),
        ({"prior": [1.0]}, "prior has length 1"),
        ({"top_k": 2, "policy": "rounds"}, "finds the one best arm"),
        ({"fidelities": cc.Rungs([{"a": 1}, {"b": 2}])}, "each rung needs the dimensions"),
    ],
)
def test_bad_questions_are_named(changes, said):
    with pytest.raises(ValueError, match=said):
        table(**changes)
