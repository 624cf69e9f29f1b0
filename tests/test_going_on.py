"""A search that goes on keeps scores with their settings, and its winner with its files."""

import math
import threading
from pathlib import Path

import cash_core as cc
import numpy as np
import optuna
import polars as pl
import pytest
from cash_core.checkpoints import CheckpointStore
from cash_core.optuna import Mirror, to_study

optuna.logging.set_verbosity(optuna.logging.ERROR)
RANGES = {"lr": cc.Continuous(1e-5, 1, log=True), "width": cc.Integer(4, 64), "act": ["a", "b"]}
STATED = {"fidelities": 9, "epsilon": 0.005, "direction": "minimize"}


def loss(config, epoch):
    return (
        abs(math.log10(config["lr"]) + 2) + 1 / config["width"] + (config["act"] == "a") + 1 / epoch
    )


def train(job):
    return loss(job.config, job.fidelity)


def study_of(reports):
    def objective(trial):
        trial.suggest_float("lr", 1e-6, 1, log=True)
        trial.suggest_int("width", 4, 64)
        trial.suggest_categorical("act", ["a", "b"])
        for epoch in range(1, 10 * reports):
            trial.report(loss(trial.params, epoch), epoch)
        return loss(trial.params, 9)

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.enqueue_trial({"lr": 0.01, "width": 64, "act": "b"})
    study.optimize(objective, n_trials=20)
    return study


@pytest.mark.parametrize("pool", [cc.Space(RANGES), cc.Space(RANGES).sample(50)])
@pytest.mark.parametrize("form", ["study", "curves", "values"])
def test_observed_trials_keep_their_settings(pool, form):
    study = study_of(reports=form != "values")
    for _ in range(2):
        with cc.Eliminator(pool, journal="j.db", **STATED) as el:
            el.observe(cc.read_curves(study) if form == "curves" else study)
            result = el.result()
        assert (result.config, result.score) == (study.best_params, study.best_value)
        assert type(result.config["width"]) is int
        tried = result.arms.drop_nulls("score").to_dicts()
        assert [row["score"] for row in tried] == [loss(row, 9) for row in tried]
        assert len(tried) == 20


def test_a_log_is_matched_by_its_settings_whatever_its_numbers():
    pool = [{"x": x / 10, "token": "t"} for x in range(10)]
    el = cc.Eliminator(pool, fidelities=[1, 2], epsilon=0.1, direction="maximize")
    el.observe(
        pl.DataFrame(
            {"run": [0, 0, 1, 1], "epoch": [1, 2] * 2, "x": [0.7, 0.7, 5, 5], "score": [1, 2, 3, 4]}
        )
    )
    assert el.result().log["arm"].to_list() == [7, 7, 10, 10]
    assert el.result().config == {"x": 5, "token": "t"}


def test_trials_that_cannot_be_matched_are_refused():
    with pytest.raises(ValueError, match="differ in 'act'"):
        cc.Eliminator([{"lr": 0.1, "width": 4}], **STATED).observe(study_of(True))
    with pytest.raises(ValueError, match="lacks the setting 'depth'"):
        cc.Eliminator(cc.Space(RANGES | {"depth": [1, 2]}).sample(9), **STATED).observe(
            study_of(True)
        )
    with pytest.raises(ValueError, match="the study is to minimize"):
        cc.Eliminator(cc.Space(RANGES), fidelities=9, epsilon=0.1).observe(study_of(True))


def test_a_study_of_plain_values_guides_a_search():
    result = cc.Eliminator(cc.Space(RANGES), budget=27, like=study_of(False), **STATED).run(train)
    assert any("earlier sweep" in line for line in result.assumptions)


POOL = [{"x": n / 40} for n in range(40)]


def saving(job):
    (job.folder / "model").write_text(f"{job.arm} {job.fidelity}")
    return job.config["x"] / 20 - 0.1 / job.fidelity


@pytest.mark.parametrize("cap", [None, 10])
def test_a_later_winner_has_its_files(cap):
    winners = set()
    for epsilon in (0.03, 0.01):
        stated = {"fidelities": 9, "direction": "maximize", "smallest": "x", "journal": "j.db"}
        with cc.Eliminator(POOL, epsilon=epsilon, **stated) as el:
            result = el.run(saving, checkpoints=CheckpointStore("kept", cap))
        assert (result.folder / "model").read_text() == f"{result.best} 9"
        winners.add(result.best)
    assert len(winners) == 2
    assert cap or not result.restarts


def test_whole_fidelities_are_integers_in_a_loop_that_resumes():
    def loop(job):
        for epoch in range(job.start + 1, job.final_fidelity + 1):
            (job.folder / "model").write_text(str(epoch))
            yield epoch, job.config["x"] - 1 / epoch

    assert not len(cc.Eliminator(POOL, fidelities=8, epsilon=0.001).run(loop).lost)


def test_confirm_does_not_go_on_from_a_deleted_search():
    for offset in (0, 10):
        with cc.Eliminator(POOL, fidelities=9, epsilon=0.01, journal="j.db") as el:
            el.run(oracle := lambda job, offset=offset: offset + job.config["x"] - 1 / job.fidelity)
            assert el.confirm(oracle, top=1, seeds=2)["mean"][0] == pytest.approx(el.result().score)
        Path("j.db").unlink()


def test_an_arm_that_diverges_on_most_seeds_ranks_last():
    def oracle(job):
        noise = np.random.default_rng(job.random_seed).normal(0, 0.001)
        return (
            math.nan if job.arm == 39 and job.seed else job.config["x"] - 0.1 / job.fidelity + noise
        )

    el = cc.Eliminator(POOL, fidelities=9, epsilon=0.01, direction="maximize")
    el.run(oracle)
    table = el.confirm(oracle, top=3, seeds=5)
    assert (table["arm"][-1], table["tied"].to_list()) == (39, [True, False, False])


class Scale:
    def __init__(self, factor):
        self.factor = factor


@pytest.mark.parametrize(
    "make",
    [
        Scale,
        lambda n: lambda x: n * x,
        lambda n: [Scale(np.full(2000, n))],
        lambda n: Scale(n).__init__,
    ],
)
def test_a_journal_notices_objects_that_have_changed(make):
    def begin(factors, **more):
        return cc.Eliminator([{"f": make(n)} for n in factors], journal="j.db", **STATED, **more)

    begin([1, 2]).close()
    begin([1, 2]).close()
    with pytest.raises(cc.JournalError, match=r"'f' are not as they were.*accept_changes=True"):
        begin([2, 1])
    begin([2, 1], accept_changes=True).close()
    begin([2, 1]).close()


def test_a_journal_asks_about_objects_that_it_cannot_compare():
    pool = [{"f": threading.Lock()} for _ in range(2)]
    cc.Eliminator(pool, journal="j.db", **STATED).close()
    with pytest.raises(cc.JournalError, match="cannot be compared"):
        cc.Eliminator(pool, journal="j.db", **STATED)


@pytest.mark.parametrize("question", [{}, {"sigma": 0.05, "max_seeds": 5}, {"smallest": "width"}])
@pytest.mark.parametrize("live", [False, True])
def test_the_best_trial_of_an_export_is_the_answer(question, live):
    def oracle(job):
        noise = np.random.default_rng(job.random_seed).normal(0, question.get("sigma", 0))
        return min(job.config["width"], 20) / 100 * (1 - 0.5 / job.fidelity) + noise

    pool = [{"width": w, "depth": [None, 3][w % 2], "epochs": 9} for w in range(1, 30)]
    el = cc.Eliminator(pool, fidelities=9, epsilon=0.02, direction="maximize", **question)
    storage = optuna.storages.InMemoryStorage()
    result = el.run(oracle, callbacks=[Mirror(storage)] * live)
    study = to_study(result, storage)
    assert (repr(study.best_params), study.best_value) == (repr(result.config), result.score)
    assert len(optuna.get_all_study_names(storage)) == 1


@pytest.mark.parametrize(
    "group",
    [
        {"token": "SECRET", "batch": [16, 32]},
        [{"token": "SECRET", "batch": cc.Integer(1, 9)}, {"batch": 0}],
        [("SECRET", cc.Integer(1, 9))],
    ],
)
def test_a_constant_at_any_depth_is_not_passed_on(group):
    el = cc.Eliminator(cc.Space({"x": cc.Continuous(0, 1), "data": group}), budget=45, **STATED)
    result = el.run(lambda job: job.config["x"] + 1 / job.fidelity - ("SECRET" in repr(job.config)))
    result.report("report.html")
    assert "SECRET" in repr(result.config)
    texts = [
        Path("report.html").read_text(),
        str(result),
        result._repr_html_(),
        repr(to_study(result).trials),
    ]
    assert not any("SECRET" in text for text in texts)
