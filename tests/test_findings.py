"""What a result tells beyond its winner: regret, importance, fresh seeds, and a study."""

import cash_core as cc
import numpy as np
import optuna
import polars as pl
import pytest
import scipy.stats
from cash_core.bench._sources import unseen_sweeps
from cash_core.cli import main
from cash_core.optuna import Mirror, to_study
from driving import curve, finish, search
from oracles import plain


def test_the_regret_is_about_the_true_one():
    pairs = []
    for family in unseen_sweeps(300):
        for seed in range(12):
            problem = family.problem(seed)
            el = problem.eliminator(budget=(5, 15)[seed % 2] * problem.rungs[-1], seed=seed)
            assert el.result().regret is None
            result = finish(el, lambda jobs, p=problem: p.scores[jobs.arm, jobs.rung], 1)
            true = np.nanmax(problem.scores[:, -1]) - result.score
            pairs.append(np.array([result.regret, true]) / problem.epsilon)
    said, true = np.array(pairs).T
    assert 0.5 < said.mean() / true.mean() < 2
    assert scipy.stats.spearmanr(said, true)[0] > 0.3


def test_the_importance_is_that_of_a_known_function():
    rng = np.random.default_rng(0)
    pool = pl.DataFrame(rng.random((1000, 3)), ["none", "most", "some"]).with_columns(
        kind=rng.choice(["a", "b"], 1000)
    )
    finals = (2 * pool["most"] + pool["some"]).to_numpy()
    searches = [cc.Eliminator(pool, fidelities=27, epsilon=0.01, seed=seed) for seed in range(8)]
    found = [finish(el, lambda jobs: finals[jobs.arm] - 1 / jobs.fidelity) for el in searches]
    shares = pl.DataFrame(dict(own.importance.rows()) for own in found).mean().row(0, named=True)
    # Few poor arms are tried, so their forecasts are rough, and that dilutes the largest share.
    assert 0.6 < shares.pop("most") < 0.85
    assert shares == pytest.approx({"some": 0.2, "none": 0, "kind": 0}, abs=0.05)


def noisy(job):
    noise = np.random.default_rng(job.random_seed).normal(0, 0.02)
    for epoch in range(1, job.final_fidelity + 1):
        yield curve(job.arm, epoch) + noise


@pytest.mark.parametrize("workers", [None, 2])
def test_confirm_gives_the_means_of_fresh_seeds_and_goes_on_from_its_journal(workers, tmp_path):
    el = search(journal=tmp_path / "j")
    result = el.run(noisy)
    rows = el.confirm(noisy, top=8, seeds=6, workers=workers)
    assert (len(rows), set(rows["seeds"]), rows["tied"][0], rows["tied"][-1]) == (
        8,
        {6},
        True,
        False,
    )
    assert rows.filter(arm=result.best)["searched"][0] == result.score
    assert rows["mean"].to_list() == pytest.approx(curve(rows["arm"].to_numpy(), 27), abs=0.03)
    assert el.confirm(pytest.fail, top=8, seeds=6).equals(rows)


def test_the_intervals_of_confirm_are_students():
    el, scores = search(), []
    el.run(plain)
    row = el.confirm(
        lambda job: scores.append(job.random_seed / 2**31) or scores[-1], top=1, seeds=4
    )
    ends = scipy.stats.t.interval(0.95, 3, np.mean(scores), scipy.stats.sem(scores))
    assert (len(set(scores)), row.select("low", "high").row(0)) == (4, pytest.approx(ends))


@pytest.mark.parametrize("how", ["afterwards", "live", "from the journal"])
def test_a_search_as_a_study(how):
    pool, url = (
        [{"x": at, "kind": "ab"[at % 2], "token": "hunter2"} for at in range(40)],
        "sqlite:///s.db",
    )
    result = search(pool=pool, journal="j").run(plain, callbacks=[Mirror(url)] * (how == "live"))
    if how == "afterwards":
        to_study(result, url)
    for _ in range(2 * (how == "from the journal")):
        assert main(["export", "j", "--optuna", url]) == 0
    study = optuna.load_study(study_name=None, storage=url)
    assert (study.best_params, study.best_value) == ({"x": 39, "kind": "b"}, result.score)
    points = {
        (t.user_attrs["row"], *p) for t in study.trials for p in t.intermediate_values.items()
    }
    assert points == set(result.log.select("arm", "fidelity", "score").rows())
    assert len(study.trials) == result.log["arm"].n_unique()
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
