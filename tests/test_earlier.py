"""`like`: earlier sweeps guide a search, and never count as its scores."""

import json
from pathlib import Path

import cash_core as cc
import numpy as np
import optuna
import polars as pl
import pytest
from cash_core.cli import main
from driving import work

STATED = {"fidelities": 27, "epsilon": 0.002, "direction": "minimize"}


def pool(seed, arms=400):
    rng = np.random.default_rng(seed)
    columns = {"lr": 10 ** rng.uniform(-4, 0, arms), "drop": rng.random(arms)}
    return pl.DataFrame(columns | {"act": rng.choice(["relu", "tanh", "gelu"], arms)})


def loss(config, epoch):
    """The best arms start slowly."""
    rate = np.log10(config["lr"])
    final = (rate + 3) ** 2 / 20 + (config["drop"] - 0.3) ** 2 + 0.1 * (config["act"] != "gelu")
    return float(final - 0.5 * rate * (1 / epoch - 1 / 27))


def train(job):
    return loss(job.config, job.fidelity)


def first_arms(search):
    """The mean final loss of the first ten. A random arm's is 0.3."""
    return np.mean([loss(job.config, 27) for job in search.ask(10)])


def long_log(arms=60, ends=(3, 9, 27)):
    rows = [
        {"run": f"r{at}", "epoch": epoch, "val_loss": 100 * loss(row, epoch), "seconds": at} | row
        for at, row in enumerate(pool(1, arms).to_dicts())
        for epoch in range(1, ends[at % len(ends)] + 1)
    ]
    return pl.DataFrame(rows)


def study():
    def objective(trial):
        trial.suggest_float("lr", 1e-4, 1, log=True), trial.suggest_float("drop", 0, 1)
        trial.suggest_categorical("act", ["relu", "tanh", "gelu"])
        for epoch in range(1, 28):
            trial.report(score := -loss(trial.params, epoch), epoch)
        return score

    own = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    own.optimize(objective, 60)
    return own


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    path = tmp_path_factory.mktemp("earlier") / "last.db"
    return cc.Eliminator(pool(1), **STATED, journal=path).run(train), path


@pytest.mark.parametrize("kind", ["result", "journal", "study", "log", "two"])
def test_the_first_arms_are_good_ones(kind, earlier):
    long_log().write_csv("log.csv")
    like = {
        "result": lambda: earlier[0],
        "journal": lambda: [earlier[1]],
        "study": lambda: [study()],
        "log": lambda: ["log.csv"],
        "two": lambda: [earlier[0], {"source": "log.csv", "metric": "val_loss"}],
    }[kind]()
    search = cc.Eliminator(pool(2), **STATED, like=like)
    assert search.result().best is None
    assert first_arms(search) < 0.15


def test_it_finds_a_better_arm_under_a_small_budget(earlier):
    def score(seed, like):
        return cc.Eliminator(pool(seed), **STATED, budget=81, like=like).run(train).score

    helped, alone = ([score(seed, like) for seed in range(2, 8)] for like in (earlier[0], None))
    assert np.mean(helped) < 0.6 * np.mean(alone)


def test_a_reversed_sweep_does_not_change_the_answer():
    reverse = {"source": long_log(ends=[27]), "direction": "maximize"}
    for seed in range(2, 6):
        result = cc.Eliminator(pool(seed), **STATED, like=reverse).run(train)
        assert result.score <= min(loss(row, 27) for row in pool(seed).to_dicts()) + 0.002
        assert "1 earlier sweep(s) chose the first arms" in str(result)


def test_a_sweep_that_predicts_nothing_is_left_out():
    log = long_log(ends=[1]).with_columns(pl.col("val_loss").shuffle(0))
    with pytest.warns(UserWarning, match=r"like\[0\] is not used"):
        result = cc.Eliminator(pool(2), **STATED, like=log).run(train)
    assert work(result) == work(cc.Eliminator(pool(2), **STATED).run(train))


def test_the_journal_of_a_space_goes_on_without_the_file():
    space = cc.Space(
        {
            "lr": cc.Continuous(1e-4, 1, log=True),
            "drop": cc.Continuous(0, 1),
            "act": ["relu", "tanh", "gelu"],
        }
    )
    long_log().write_csv("log.csv")
    stated = STATED | {"budget": 8 * 27, "like": "log.csv"}
    whole = cc.Eliminator(space, **stated).run(train)
    with cc.Eliminator(space, **stated, journal="j") as search:
        for _ in range(20):
            (job,) = search.ask(1)
            search.tell(job, train(job))
    Path("log.csv").unlink()
    assert work(cc.Eliminator(space, **stated, journal="j").run(train)) == work(whole)
    assert len(whole.arms) > len(cc.Eliminator(space, **STATED).result().arms)


def test_nested_settings_are_matched_by_their_names():
    def nested(seed):
        return [{"opt": {"lr": row.pop("lr")}, "net": row} for row in pool(seed).to_dicts()]

    def flat(config):
        return config["opt"] | config["net"]

    before = cc.Eliminator(nested(1), **STATED).run(lambda j: loss(flat(j.config), j.fidelity))
    jobs = cc.Eliminator(nested(2), **STATED, like=before).ask(10)
    assert np.mean([loss(flat(job.config), 27) for job in jobs]) < 0.15


def test_on_the_command_line(capsys):
    long_log().with_columns(val_acc=pl.col("epoch") / 27).write_csv("log.csv")
    long_log(200, [27]).drop("seconds").write_csv("now.csv")
    words = ["replay", "now.csv", "--epsilon=0.2", "--json", "--like"]
    assert main([*words, "log.csv"]) == 2
    assert "--like 'FILE?metric=val_loss'" in capsys.readouterr().err
    assert main([*words, "log.csv?metric=val_loss"]) == 0
    assert "1 earlier sweep(s)" in " ".join(json.loads(capsys.readouterr().out)["assumptions"])


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"pool": [{"width": 1}, {"width": 2}]}, "no setting in common"),
        ({"like": {"metric": "val_loss"}}, "a dict in like has a 'source'"),
        ({"like": "absent.csv"}, "absent.csv"),
        ({"envelope": cc.PowerLaw(1, 1)}, "like guides the learned envelope"),
    ],
)
def test_slips_are_named(changes, said):
    with pytest.raises((ValueError, OSError), match=said):
        cc.Eliminator(**STATED | {"pool": pool(2), "like": long_log()} | changes, journal="j")
    assert not Path("j").exists()
