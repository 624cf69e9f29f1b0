"""`baseline=`: settings that are finished first, and that the answer is never worse than."""

import json
import pickle
import sys
from pathlib import Path

import cash_core as cc
import polars as pl
import pytest
from cash_core.cli import main

POOL = [{"lr": step / 100, "data": "a"} for step in range(1, 100)]
SPACE = cc.Space({"lr": cc.Continuous(0.2, 1), "data": ["a"]})
STATED = {"fidelities": 27, "direction": "maximize"}


def train(job):
    """The lowest rates end best, and start worst."""
    lr = job.config["lr"]
    return 1 - lr / 10 - (1 - lr) * (1 - job.fidelity / 27)


def loop(job):
    lr = job.config["lr"]
    for epoch in range(1, 28):
        yield 1 - lr / 10 - (1 - lr) * (1 - epoch / 27)


@pytest.mark.parametrize("oracle", [train, loop])
@pytest.mark.parametrize("pool", [POOL, pl.DataFrame(POOL), SPACE], ids=["rows", "frame", "space"])
@pytest.mark.parametrize("lr", [0.01, 0.001])
def test_a_slow_baseline_is_finished_first_and_wins_under_a_small_budget(oracle, pool, lr):
    el = cc.Eliminator(pool, **STATED, budget=3 * 27, baseline={"lr": lr, "data": "a"})
    result = el.run(oracle)
    assert result.log.row(0, named=True)["fidelity"] == 27
    assert (result.config["lr"], result.gain, result.lost.height) == (lr, 0, 0)
    assert result.cost <= 3 * 27
    assert "That is the baseline" in str(result)


@pytest.mark.parametrize("envelope", [None, cc.PowerLaw(30, 1), cc.Calibrated()])
def test_the_gain_is_over_the_best_of_several(envelope):
    el = cc.Eliminator(POOL, **STATED, epsilon=0.001, envelope=envelope, baseline=[{"lr": 0.5}, 89])
    assert el.ask(2).arm.tolist() == [49, 89]
    el._hand_back()
    result = el.run(train)
    assert result.gain == pytest.approx(result.score - 0.95)
    assert result.gain > 0.04
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    assert "The baseline, arm 49, scored 0.95: the tuning gained" in str(result)


@pytest.mark.parametrize("pool", [POOL, SPACE], ids=["rows", "space"])
def test_a_journal_takes_one_later_and_trains_it_once(pool):
    with cc.Eliminator(pool, **STATED, budget=100, journal="j.db") as el:
        el.run(train)
    for _ in range(2):
        baseline = {"lr": 0.001, "data": "a"}
        with cc.Eliminator(pool, **STATED, budget=200, journal="j.db", baseline=baseline) as el:
            result = el.run(train)
        assert result.config == baseline
        assert result.log.filter(arm=result.best).height == 1
    assert cc.read_journal("j.db").gain == 0


@pytest.mark.parametrize(
    ("baseline", "said"),
    [
        ({"rl": 0.1}, "'rl', which is none of"),
        ({"data": "a"}, "give more settings"),
        ({"data": "b"}, "lacks 'lr'"),
        ("defaults", "dict of settings"),
        ([0, 1, 2, 3], "cannot train the baseline"),
    ],
)
def test_slips_are_named(baseline, said):
    with pytest.raises((ValueError, TypeError), match=said):
        cc.Eliminator(POOL, **STATED, budget=81, baseline=baseline)


def test_one_that_fails_is_said_to_have():
    el = cc.Eliminator(POOL, **STATED, epsilon=0.01, baseline=50)
    result = el.run(lambda job: float("nan") if job.arm == 50 else train(job))
    assert result.gain is None
    assert "The baseline has failed" in str(result)


@pytest.mark.parametrize("baseline", ["lr=0.001", '{"lr": 0.001}'])
def test_on_the_command_line(baseline, capsys):
    Path("pool.csv").write_text("lr\n0.1\n0.2\n0.3\n")
    script = [sys.executable, "-c", "print(1 - {lr} - 1 / {fidelity})"]
    flags = ["--fidelities", "1,4", "--epsilon", "0.01", "--json", "--baseline", baseline]
    assert main(["run", "pool.csv", *flags, "--", *script]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["config"], result["gain"]) == ({"lr": "0.001"}, 0)
