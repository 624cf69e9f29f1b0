"""The default envelope: what it reads, how often it is right, and what its results say."""

import gc
import re
from dataclasses import replace
from pathlib import Path

import cash_core as cc
import numpy as np
import polars as pl
import pytest
from cash_core import synthetic
from cash_core._spec.tuning import tuned
from cash_core.bench._protocol import trial
from cash_core.bench._repeating import _of_examples
from cash_core.bench._sources import Family, sweeps, tables, unseen_sweeps
from driving import finish, work

UNSEEN = [family for family in unseen_sweeps(200) if family.family != "random_walk"]
HEAD_ALONE = {"guided.caution": 1, "evidence.floor": 0, "evidence.floor_when_ahead": 0}


def run(problem, **changes):
    return finish(problem.eliminator(**changes), lambda jobs: problem.scores[jobs.arm, jobs.rung])


def wrong(sources, seeds, **changes):
    return np.mean([trial(s, seed, **changes)["wrong"] for s in sources for seed in range(seeds)])


@pytest.fixture(scope="module")
def problem():
    return Family("optimisers", 400).problem(0)


def test_slow_starters_are_found():
    assert wrong(UNSEEN, 20) <= 0.05


def test_winners_that_start_deep_in_a_large_pool_are_found_without_columns():
    def missed(seed):
        problem = synthetic.make("mixed", 100_000, seed)
        search = problem.eliminator(pool=np.ones(100_000), envelope=None)
        return problem.regret(finish(search, problem.train, 256)) > problem.epsilon

    assert sum(map(missed, range(10))) <= 1


def test_without_columns_an_untried_arm_is_as_likely_to_be_best_as_a_tried_one():
    value = np.random.default_rng(0).normal(size=200_000)
    el = cc.Eliminator(np.ones(len(value)), fidelities=81, epsilon=1e-6, budget=100_000)
    result = finish(el, lambda jobs: value[jobs.arm] - 1 / jobs.fidelity, 256)
    untried = (result.arms["fidelity"] == 0).mean()
    assert untried > 0.5
    assert result.risk >= untried


def test_a_few_runs_that_never_learn_do_not_rule_out_all_that_look_like_them():
    def found(seed):
        learns = np.random.default_rng(seed).permutation(128) < 12
        el = cc.Eliminator(np.ones(128), fidelities=10, epsilon=0.01, seed=seed)
        return finish(el, lambda jobs: 1.0 * learns[jobs.arm] * (jobs.fidelity == 10)).score

    assert sum(map(found, range(40))) >= 38


def test_the_arm_that_leads_at_its_rung_keeps_odds_whatever_the_head_says(problem):
    weights = np.zeros(2 * 7632, np.float32)
    # The bias of the first output, which is the logarithm of the odds.
    weights[48 * 32 + 33 * 88 - 8] = -30
    for seed in range(5):
        with tuned({"weights": weights}):
            el = problem.eliminator(seed=seed)
        arms = finish(el, lambda jobs: problem.scores[jobs.arm, jobs.rung]).arms
        seen = problem.scores[arms.filter(pl.col("fidelity") > 0)["arm"], 0]
        first = np.flatnonzero(problem.scores[:, 0] == np.nanmax(seen))
        assert arms["fidelity"][first].max() > problem.rungs[0]


def test_the_tables_and_their_families(real_tables):
    real = tables(real_tables.parent)
    # 0.03 is the rate in the docs, and the rest is two standard errors of these 328 trials.
    assert wrong([table for table in real if table.maker != "nasbench201"], 4) <= 0.05
    assert wrong([table for table in real if table.name == "taskset_imdb_vrnn128"], 20) <= 0.2
    assert wrong(sweeps(200), 10) <= 0.05


def test_columns_leave_many_arms_untried():
    pools = [Family("optimisers", 400).problem(seed) for seed in range(8)]
    reading, blind = list(map(run, pools)), [run(own, capacity=None, features=[]) for own in pools]
    assert np.mean([len(own.arms.filter(status="untried")) for own in reading]) > 80
    assert sum(own.cost for own in reading) < 0.8 * sum(own.cost for own in blind)
    assert "untried" not in blind[0].arms["status"]
    problem, read = pools[0], reading[0]
    untried = read.arms.filter(status="untried")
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
        return cells | {"backbone": f"net{at % 50}"} | ({"momentum": 0.9} if at % 4 else {})

    el = cc.Eliminator(
        [row(at % 60) | {"trial_id": at, "name": f"run{at}"} for at in range(120)],
        fidelities=9,
        epsilon=0.01,
    )
    result = el.run(lambda job: job.config["lr"] * (1 - 0.5 / job.fidelity))
    assert (result.config["lr"], result.certified) == (9, True)
    assert (
        "The forecast reads the columns lr, layers, act, on, backbone, momentum."
        in result.assumptions
    )
    assert result.arms["act"][0] == "abs"


def test_the_assumptions_name_all_that_the_forecast_reads():
    pool = [{"lr": 0.1 * at, "size": 1 + at % 3} for at in range(9)]
    el = cc.Eliminator(pool, capacity="size", prior=range(9), fidelities=9, epsilon=0.01)
    said = "The forecast reads the columns lr, besides each arm's capacity and prior."
    assert said in el.result().assumptions


def test_features_go_through_a_journal_and_a_growing_pool(problem, tmp_path):
    def grown(problem=problem, **more):
        el = cc.Eliminator(
            problem.pool[:200], fidelities=problem.rungs, epsilon=problem.epsilon, **more
        )
        el.add(problem.pool[200:300].drop("momentum"))
        el.add(problem.pool[300:])
        return finish(el, lambda jobs: problem.scores[jobs.arm, jobs.rung])

    others = map(Family("optimisers", 400).problem, range(20))
    assert sum(other.place(grown(other).best) > 1 for other in others) <= 3
    result = grown(journal=tmp_path / "j")
    assert problem.place(result.best) == 1
    assert work(cc.read_journal(tmp_path / "j")) == work(result) == work(grown())
    with pytest.raises(cc.JournalError, match="a different features"):
        grown(journal=tmp_path / "j", features=["lr"])


def test_a_saved_envelope_carries_the_columns(problem, tmp_path):
    run(problem).envelope.save(tmp_path / "e.json")
    other = Family("optimisers", 400).problem(1)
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
    assert 0 < result.risk < 0.05
    assert (result.expected_remaining, result.expected_remaining_range) == (0, (0, 0))
    guessed = [early for early in seen if early.expected_remaining is not None]
    assert all(
        0 < e.expected_remaining_range[0] < e.expected_remaining < e.expected_remaining_range[1]
        for e in guessed
    )
    assert len(guessed) > len(seen) / 2
    assert "estimated risk" in str(result)
    assert not re.search("probability|Certified", str(result))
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
        problem = Family("step_decay", arms).problem(0)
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


def test_the_head_agrees_with_a_plain_one(problem):
    with tuned(HEAD_ALONE):
        el = problem.eliminator(budget=800)
    finish(el, lambda jobs: problem.scores[jobs.arm, jobs.rung])
    seen = el._search.engine.statistics()
    weights = iter(np.fromfile(Path(__file__).parents[1] / "rust/core/trained/head.f32", "<f4"))

    def times(values, width, bias=False):
        values = np.column_stack([values, np.ones(len(values))]) if bias else values
        return values @ np.fromiter(weights, float, values.shape[1] * width).reshape(-1, width)

    summary = times(seen["contexts"][seen["levels"]], 32, bias=True).clip(0)
    biases = [times(summary, width, bias=True) for width in (48, 32, 8)]
    first = (times(seen["inputs"], 48) + biases[0]).clip(0)
    second = (times(first, 32) + biases[1]).clip(0)
    out = times(second, 8) + times(seen["inputs"], 8) + biases[2]
    assert next(weights, None) is None
    assert len(np.unique(seen["levels"])) > 3
    assert seen["outputs"][:, 0] == pytest.approx(np.exp(out[:, 0]), rel=1e-3, abs=1e-30)
    assert seen["outputs"][:, 1] == pytest.approx(1 / (1 + np.exp(-out[:, 1])), rel=1e-3, abs=1e-30)
    assert seen["outputs"][:, 3] == pytest.approx(out[:, 3], abs=1e-3)


def test_training_fits_the_network_that_the_engine_runs():
    import head
    import prior
    import rollouts
    import tasks
    import torch
    import train

    task = tasks.Task(prior.synthetic(np.random.default_rng(0), 100), 0, 8)
    found = rollouts.states(task, train.Build({}).tuning())
    states = {name: np.stack([state[name] for state in found]) for name in found[0]}
    states["frequency"] = np.ones(len(found))
    torch.manual_seed(0)
    network = head.Head(states)
    before = head.fit(network, states, 20, 1e-9).sum()
    assert head.fit(network, states, 60, 1e-2).sum() < 0.8 * before
    seen = rollouts.search(task, train.Build({}, network).tuning())._search.engine.statistics()
    inputs, contexts, levels = (
        torch.tensor(seen[n])[None] for n in ("inputs", "contexts", "levels")
    )
    medians = network(inputs, contexts, levels.long())[0, :, 3].detach().numpy()
    assert seen["outputs"][:, 3] == pytest.approx(medians, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_numbers_that_training_may_try_give_finite_forecasts(seed):
    import prior
    import rollouts
    import tasks

    def look(el):
        seen = el._search.engine.snapshot(True).statistics()
        looks.append(seen is None or np.isfinite(seen["inputs"]).all())
        assert all(looks)

    task, looks = tasks.Task(prior.synthetic(np.random.default_rng(seed), 100), seed, 8), []
    rollouts.search(task, {"forecast.below_weight": 0.1, "forecast.target_noise": 0.9}, look)
    assert looks


@pytest.mark.parametrize("kind", ["synthetic", "near_ties", "running_means", "well_behaved"])
def test_every_kind_of_synthetic_sweep_gives_states_to_train_on(kind):
    import prior
    import rollouts
    import tasks

    for seed in range(10):
        task = tasks.Task(getattr(prior, kind)(np.random.default_rng(seed), 30), seed, 8)
        found = rollouts.states(task, {})
        assert found
        assert all(np.isfinite(state["inputs"]).all() for state in found)


def test_a_search_ends_even_if_its_forecasts_are_not_numbers():
    import head
    import prior
    import rollouts
    import tasks

    task = tasks.Task(prior.synthetic(np.random.default_rng(0), 100), 0, 8)
    result = rollouts.search(task, {"weights": np.tile(head.untrained(), 2) * np.nan}).result()
    assert task.problem.place(result.best) == 1


def test_the_heads_read_what_they_were_trained_on():
    import statistics_check

    recorded = np.loadtxt(Path(__file__).parents[1] / "rust/core/trained" / statistics_check.FILE)
    assert statistics_check.present() == pytest.approx(recorded, abs=3e-3), "run `make train`"


def test_a_large_noisy_pool_is_not_trained_through():
    problem = synthetic.make("mixed", 400_000)
    result = finish(problem.eliminator(envelope=None), problem.train, 4096)
    assert result.cost < 0.05 * problem.full_cost


def test_the_forecast_is_an_expected_score_with_an_interval():
    means, inside = [], []
    for problem in (family.problem(seed) for family in UNSEEN for seed in range(4)):
        arms = run(problem).arms.with_columns(final=problem.scores[:, -1]).drop_nulls("forecast")
        inside += arms.select(pl.col("final").is_between("forecast_low", "forecast_high"))[
            "final"
        ].to_list()
        means.append((arms["forecast"].mean() - arms["final"].mean()) / arms["final"].std())
    assert 0.65 < np.mean(inside) < 0.92
    # It errs low where slow starters all catch up, as few of them are trained to show that.
    assert -0.4 < np.median(means) < 0.25


@pytest.mark.parametrize("arms", [12, 400])
def test_every_search_audits_an_arm(arms):
    result = run(Family("optimisers", arms).problem(0))
    assert len(result._inside.summary["audited"]) >= 1


def test_the_audit_reaches_untried_arms():
    def audits_one(seed):
        result = run(Family("optimisers", 2000).problem(seed), seed=seed)
        first = result.log.unique("arm", keep="first").filter(
            pl.col("arm").is_in(result._inside.summary["audited"])
        )
        # It had its first job only as the search was ending.
        return first["id"].max() > 0.8 * len(result.log)

    assert any(map(audits_one, range(8)))


def test_a_weaker_claim_costs_less(problem):
    costs = [run(replace(problem, epsilon=epsilon)).cost for epsilon in (0.002, 0.05, 5)]
    assert costs[0] > costs[1] > costs[2]


def test_identical_arms_are_cheap():
    el = cc.Eliminator([{"x": x} for x in range(300)], fidelities=27, epsilon=0.005)
    assert finish(el, lambda jobs: 0.9 - 0.5 / jobs.fidelity).cost < 0.12 * 300 * 27


def test_a_metric_that_saturates_is_cheap():
    speed = np.random.default_rng(0).uniform(0.1, 0.5, 300)
    el = cc.Eliminator(pl.DataFrame({"speed": speed}), fidelities=27, epsilon=0.005)
    result = finish(el, lambda jobs: np.minimum(1, speed[jobs.arm] * jobs.fidelity))
    assert result.score == 1
    assert result.cost < 0.3 * 300 * 27


def test_near_ties_on_examples_cost_about_as_much_as_their_proof():
    def share(method):
        return np.mean([_of_examples(method, 0.2, (500, 2000), s)[0]["share"] for s in range(5)])

    assert share("default") < 1.4 * share("bounded")


def test_restarts_are_priced():
    def costs(family):
        problem = family.problem(0)

        def loop(job):
            yield from zip(problem.rungs, problem.scores[job.arm], strict=True)

        return problem.eliminator().run(loop).cost / run(problem, resume=True).cost

    assert np.exp(np.mean(np.log(list(map(costs, UNSEEN))))) < 1.5


def test_without_resume_rungs_that_say_nothing_are_skipped():
    costs = []
    for seed in range(10):
        scores = np.random.default_rng(seed).random((30, 5))
        el = cc.Eliminator(
            np.ones(30), fidelities=[1, 2, 4, 8, 16], epsilon=0, resume=False, direction="maximize"
        )
        costs.append(finish(el, lambda jobs, scores=scores: scores[jobs.arm, jobs.rung]).cost)
    # Every rung of every arm would cost 1.94 times as much as training all.
    assert np.mean(costs) < 1.25 * 30 * 16


def test_odds_far_from_the_stop_are_discounted_in_the_risk(problem):
    el = problem.eliminator(budget=5 * problem.rungs[-1])
    result = finish(el, lambda jobs: problem.scores[jobs.arm, jobs.rung])
    odds = result._engine.statistics()["outputs"][:, 0].sum()
    assert odds > 0.5
    assert result.risk / (1 - result.risk) == pytest.approx(0.15 + (odds - 0.15) / 5, rel=0.01)


def test_the_risk_of_a_large_pool_is_estimated_from_a_sample():
    problem = Family("step_decay", 25_000).problem(0)
    with tuned(HEAD_ALONE):
        el = problem.eliminator(budget=40 * problem.rungs[-1])
    result = finish(el, lambda jobs: problem.scores[jobs.arm, jobs.rung])
    odds = result._engine.statistics()["outputs"][:, 0].sum()
    assert result.gap == np.inf
    assert result.risk / (1 - result.risk) == pytest.approx(0.15 + (odds - 0.15) / 5, rel=0.25)


def test_a_few_arms_that_join_are_forecast_and_can_win():
    x, luck = np.random.default_rng(0).random((2, 1041))
    x[1000:1040], x[1040], luck[1000:] = 0.995, 0.1, 2
    el = cc.Eliminator(pl.DataFrame({"x": x[:1000]}), fidelities=27, epsilon=0.001)
    finish(el, train := lambda jobs: x[jobs.arm] + 0.2 * luck[jobs.arm] - 1 / jobs.fidelity)
    el.add(pl.DataFrame({"x": x[1000:]}))
    result = finish(el, train)
    assert (result.best >= 1000, result.arms["status"][1040]) == (True, "untried")


def test_seeds_for_a_near_tie_do_not_keep_the_other_arms_training():
    def spent_on_others(tie, seed):
        problem = synthetic.make("mixed", 5000, seed)
        value, best = problem.value.copy(), np.argsort(-problem.value)[:2]
        value[best] = value[best[0]] + 0.02 - np.array([0, 0.001 if tie else 0.02])
        problem = replace(problem, value=value)
        # The audit takes a share of all spend, seeds too.
        with tuned({"best_first.audit_share": 0}):
            search = problem.eliminator(envelope=None, epsilon=0.001, seed=seed)
        log = finish(search, problem.train, 256).log
        return log.filter(~pl.col("arm").is_in(best.tolist()), seed=0)["cost"].sum()

    ratios = [spent_on_others(True, seed) / spent_on_others(False, seed) for seed in range(5)]
    assert np.median(ratios) < 2.5, ratios


def test_a_pool_may_be_dropped_while_its_columns_are_read_in_place(problem):
    search = replace(problem, pool=problem.pool.select(pl.all().gather(range(400)))).eliminator()
    gc.collect()
    filler = [np.full(400, np.nan) for _ in range(1000)]
    result = finish(search, lambda jobs: problem.scores[jobs.arm, jobs.rung])
    del filler
    assert work(result) == work(run(problem))
    assert result.importance.equals(run(problem).importance)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Int64, pl.Int32, pl.UInt8])
def test_a_column_is_read_alike_in_any_type(problem, dtype, tmp_path):
    whole = problem.pool.with_columns(pl.col("lr").rank("ordinal") // 2)
    typed, plain = (replace(problem, pool=whole.cast({"lr": own})) for own in (dtype, pl.Float64))
    result = run(typed, journal=tmp_path / "journal")
    assert work(result) == work(run(plain)) == work(cc.read_journal(tmp_path / "journal"))
    assert vars(result.envelope) == vars(run(plain).envelope)
