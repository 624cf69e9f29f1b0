"""`summary=`: an arm's value as its best epoch, or as its mean over folds or examples."""

import itertools
import json
import math
import sys
from collections import Counter
from pathlib import Path

import cash_core as cc
import numpy as np
import polars as pl
import pytest
from cash_core._spec.summary import sampling_radii
from cash_core.checkpoints import CheckpointStore
from cash_core.cli import main
from cash_core.loops import reporting

POOL = [{"peak": peak, "floor": 0.5 + abs(peak - 7) / 50} for peak in range(2, 30)]
BEST = {"fidelities": 30, "epsilon": 0.005, "direction": "minimize", "summary": "best"}


def loss(config, epoch):
    return config["floor"] + 0.2 * math.log(epoch / config["peak"]) ** 2 * (1 + epoch / 100)


def overfitting(job):
    for epoch in range(1, 31):
        (job.folder / "model").write_text(f"{job.config['peak']} {epoch}")
        yield loss(job.config, epoch)


def resuming(job):
    for epoch in range(job.start + 1, 31):
        (job.folder / "model").write_text(f"{job.config['peak']} {epoch}")
        yield epoch, loss(job.config, epoch) if epoch < 20 else math.nan


@pytest.mark.parametrize("oracle", [overfitting, resuming])
@pytest.mark.parametrize("workers", [None, 2])
def test_a_loop_s_best_epoch_comes_with_its_files_and_number(oracle, workers):
    for budget in (100, None):
        with cc.Eliminator(POOL, **BEST, journal="j.db", budget=budget) as el:
            result = el.run(oracle, workers=workers)
    for own in (result, cc.read_journal("j.db")):
        assert (own.score, own.fidelity, (own.folder / "model").read_text()) == (0.5, 7, "7 7")
    assert "at fidelity 7, its best of" in str(result)
    assert len(list(result.folder.parent.glob("*.best"))) == 1


def test_a_function_s_best_rung_keeps_its_folder_and_its_checkpoint():
    store = CheckpointStore("store")

    def train(job):
        (job.folder / "model").write_text(str(job.fidelity))
        store.save(job, lambda path: path.write_text(str(job.fidelity)))
        return loss(job.config, job.fidelity)

    stated = BEST | {"fidelities": [1, 3, 7, 15, 30]}
    result = cc.Eliminator(POOL, **stated).run(train, checkpoints=store)
    assert (result.score, result.fidelity) == (0.5, 7)
    assert store.best(result).read_text() == (result.folder / "model").read_text() == "7"


def test_ask_and_tell_keep_the_best_so_far_and_a_stated_epoch():
    el = cc.Eliminator([1.0], **BEST | {"fidelities": [1, 10, 30]})
    for score, at in [(0.9, math.nan), (0.4, 6), (math.nan, math.nan)]:
        el.tell(job := el.ask()[0], score, metrics={"best_fidelity": at})
        el.tell([job], [score], metrics={"best_fidelity": at})
    result = el.result()
    assert (result.log["score"].to_list(), result.fidelity) == ([0.9, 0.4, 0.4], 6)


def test_the_answer_is_no_worse_than_any_epoch_seen():
    for seed in range(8):
        result = cc.Eliminator(POOL, **BEST, budget=70, seed=seed).run(overfitting)
        assert result.score == result.log["score"].min()


def test_under_the_last_score_a_better_earlier_one_is_named():
    result = cc.Eliminator(POOL, **BEST | {"summary": "last"}).run(overfitting)
    assert "search with summary='best'" in str(result)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_boosting_with_early_stopping(library):
    boosting = pytest.importorskip(library)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 5))
    y = x[:, 0] + rng.normal(size=600)

    def fit(config, report):
        if library == "lightgbm":
            model = boosting.train(
                config | {"verbose": -1, "num_threads": 1},
                boosting.Dataset(x[:300], y[:300]),
                100,
                [boosting.Dataset(x[300:], y[300:])],
                callbacks=[
                    lambda env: report(env.evaluation_result_list[0][2]),
                    boosting.early_stopping(5, verbose=False),
                ],
            )
            return model, model.best_score["valid_0"]["l2"], model.best_iteration

        class Report(boosting.callback.TrainingCallback):
            def after_iteration(self, model, epoch, log):
                report(log["valid"]["rmse"][-1])

        model = boosting.train(
            config | {"nthread": 1},
            boosting.DMatrix(x[:300], y[:300]),
            100,
            evals=[(boosting.DMatrix(x[300:], y[300:]), "valid")],
            early_stopping_rounds=5,
            callbacks=[Report()],
            verbose_eval=False,
        )
        return model, model.best_score, model.best_iteration + 1

    @reporting
    def train(job, report):
        fit(job.config, report)[0].save_model(job.folder / "model.json")

    pool = [{"learning_rate": rate, "max_depth": d} for rate in (0.1, 0.3, 0.6) for d in (1, 2, 5)]
    result = cc.Eliminator(pool, **BEST | {"fidelities": 100}).run(train)
    alone = [fit(config, lambda _: None)[1:] for config in pool]
    assert (result.score, result.fidelity) == pytest.approx(alone[result.best])
    assert result.score <= min(alone)[0] + 0.005
    assert (result.folder / "model.json").exists()


def test_the_torch_oracle_hands_back_the_best_epoch_s_weights():
    torch = pytest.importorskip("torch")
    from cash_core.torch import TorchOracle

    def model(config):
        layer = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(layer.weight)
        return layer

    # The weight rises by the rate in each epoch, and is best at 1.
    oracle = TorchOracle(
        model,
        [torch.zeros(1)],
        [],
        checkpoints="store",
        optimizer=lambda net, config: torch.optim.SGD(net.parameters(), config["lr"]),
        train_step=lambda net, _: -net.weight.sum(),
        evaluate=lambda net, _: {"other": 0, "miss": abs(net.weight.item() - 1)},
        device="cpu",
    )
    stated = BEST | {"fidelities": [1, 3, 9]}
    result = cc.Eliminator([{"lr": 0.3}, {"lr": 0.25}], **stated).run(oracle, metric="miss")
    assert (result.best, result.score, result.fidelity) == (1, 0, 4)
    assert oracle.best_model(result).weight.item() == 1


def answers(arms, examples, seed=0):
    rng = np.random.default_rng(seed)
    skill, hardness = rng.normal(0, 0.5, (arms, 1)), rng.normal(0, 2, examples)
    return (skill - hardness + rng.logistic(size=(arms, examples)) > 0).astype(float)


TABLE = answers(40, 200)
MEAN = {"fidelities": 200, "epsilon": 0.01, "direction": "maximize", "summary": "mean"}
ORACLES = {
    "function": lambda job, score: [score(i) for i in job.order[job.start : job.fidelity]],
    "loop": lambda job, score: (score(i) for i in job.order),
    "loop that resumes": lambda job, score: (score(i) for i in job.order[job.start :]),
}


@pytest.mark.parametrize("kind", ORACLES)
def test_a_mean_is_over_one_order_and_goes_on_from_a_journal(kind):
    calls = Counter()

    def train(job):
        return ORACLES[kind](job, lambda i: calls.update([(job.arm, i)]) or TABLE[job.arm, i])

    for budget in (900, None):
        with cc.Eliminator(np.ones(40), **MEAN, journal="j.db", budget=budget) as el:
            result, order = el.run(train), el.ask(0).order
    assert sorted(order) == list(range(200)) != order.tolist()
    for arm, count, score in result.log.select("arm", "fidelity", "score").iter_rows():
        assert score == pytest.approx(TABLE[arm, order[:count]].mean())
    assert result.score >= TABLE.mean(1).max() - 0.01
    assert result.cost == pytest.approx(calls.total())
    assert (max(calls.values()) == 1) == (kind != "loop")


def finish(el, table):
    while not el.done:
        jobs = el.ask(16)
        el.tell(jobs, [table[job.arm, job.order[job.start : job.fidelity]] for job in jobs])
    return el.result()


def test_the_radii_hold_for_every_population_of_zeros_and_ones():
    from scipy.stats import hypergeom

    rungs = [2, 5, 12, 30, 45, 57, 60]
    radii = sampling_radii(rungs, 0.3)
    worst = max(
        hypergeom.cdf(np.ceil(n * (ones / 60 - radius)) - 1, 60, ones, n)
        for ones, (n, radius) in itertools.product(range(61), zip(rungs[:-1], radii, strict=False))
    )
    assert 0.005 < worst <= 0.3 / 6


def test_a_certificate_for_bounded_scores_is_wrong_less_often_than_delta():
    def wrong(envelope):
        count = 0
        for seed in range(150):
            rng = np.random.default_rng(seed)
            table = np.array([rng.permutation(200) < ones for ones in [104] + [100] * 9], float)
            stated = MEAN | {"envelope": envelope, "delta": 0.1, "seed": seed}
            result = finish(cc.Eliminator(np.ones(10), **stated), table)
            assert result.proved or not isinstance(envelope, cc.Bounded)
            count += result.best != 0
        return count

    assert wrong(cc.Bounded(0, 1)) <= 15
    # As a control, radii that are ten times too small.
    assert wrong(cc.PowerLaw(0.1, 0.5)) > 15


def test_bounded_scores_save_evaluations():
    table = answers(100, 1000)
    stated = MEAN | {"fidelities": 1000, "envelope": cc.Bounded(0, 1)}
    result = finish(cc.Eliminator(np.ones(100), **stated), table)
    assert "Certified: within 0.01 of the best of 100 arms, with probability 0.95" in str(result)
    assert result.cost < 0.35 * table.size


@pytest.mark.parametrize(
    ("oracle", "changes", "said"),
    [
        (lambda job: 0.5, {"fidelities": [5, 20]}, "a score for each of the 5 examples"),
        (lambda job: (0.5 for _ in range(3)), {}, "a loop ended after 3 scores"),
        (lambda job: (2 for _ in job.order), {"envelope": cc.Bounded(0, 1)}, "2 lies outside"),
        (None, {"direction": None}, "pass direction="),
        (None, {"fidelities": 2.5}, "in integers"),
        (None, {"summary": "max"}, "summary must be"),
        (None, {"summary": "last", "envelope": cc.Bounded(0, 1)}, "needs summary='mean'"),
    ],
)
def test_slips_are_named(oracle, changes, said):
    with pytest.raises(ValueError, match=said):
        cc.Eliminator(np.ones(3), **MEAN | changes).run(oracle)


def test_observed_curves_count_by_their_best():
    el = cc.Eliminator([1.0, 2.0], **BEST | {"fidelities": [1, 3]})
    scores = [0.9, 0.1, 0.8, 0.7, 0.6, 0.5]
    el.observe(
        pl.DataFrame({"arm": [0, 0, 0, 1, 1, 1], "fidelity": [1, 2, 3] * 2, "score": scores})
    )
    assert (el.result().best, el.result().score) == (0, 0.1)


def test_a_script_gets_its_examples(capsys):
    Path("pool.csv").write_text("x\n1\n3\n2\n")
    script = [sys.executable, "-c", "own = [{order}]; print({x} * sum(own) / len(own))"]
    flags = ["--fidelities", "2,5", "--epsilon", "0.01", "--direction", "maximize", "--json"]
    assert main(["run", "pool.csv", *flags, "--summary", "mean", "--", *script]) == 0
    assert json.loads(capsys.readouterr().out)["score"] == pytest.approx(6)
    flags += ["--summary", "mean", "--bounded", "0,12"]
    assert main(["run", "pool.csv", *flags, "--", *script]) == 0
    assert json.loads(capsys.readouterr().out)["proved"]


def test_the_forecast_does_not_set_aside_an_arm_that_was_merely_unlucky():
    wrong = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        table = 1.0 * (rng.random((100, 500)) < rng.normal(0.6, 0.03, (100, 1)))
        result = finish(cc.Eliminator(np.ones(100), **MEAN | {"fidelities": 500}, seed=seed), table)
        wrong += table.mean(1).max() - result.score > 0.01
    assert wrong <= 3
