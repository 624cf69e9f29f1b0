"""Replays, advice on a sweep under way, observed curves, and explanations."""

import json

import cash_core as cc
import numpy as np
import polars as pl
import pytest
from cash_core.cli import main
from driving import ENVELOPES, SIZES, curve, finish, search, work


def sweep(ends, slowness=0.5):
    """Larger runs end better. With enough `slowness` they start worse."""
    rows = [
        (
            f"net{arm}",
            epoch,
            SIZES[arm] * (1 - slowness / epoch**2) + 0.01 * np.sin(9 * arm),
            SIZES[arm],
        )
        for arm, end in enumerate(ends)
        for epoch in range(1, end + 1)
    ]
    return pl.DataFrame(rows, ["run", "epoch", "val_acc", "params"], orient="row")


@pytest.fixture
def command(tmp_path, capsys):
    def command(name, curves, *options):
        curves.write_csv(tmp_path / "log.csv")
        assert (
            main(
                [
                    name,
                    str(tmp_path / "log.csv"),
                    "--capacity",
                    "params",
                    "--epsilon",
                    "0.005",
                    *options,
                ]
            )
            == 0
        )
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in options else out

    return command


def test_replay_answers_its_four_questions(command):
    out = command("replay", sweep([27] * 40, slowness=1.0), "--explain", "net3")
    assert "Read 40 runs from a long table, with val_acc by epoch; higher is better." in out
    assert "where your sweep spent 1,080" in out
    assert "Would it have found your winner? Yes: net39." in out
    assert "Would successive halving (eta = 3)? No" in out
    assert "under-rate big models here? Yes" in out
    assert "\nArm net3 " in out


def test_replay_owns_up_to_runs_that_were_cut_short(command):
    fields = command("replay", sweep([27] * 39 + [9]), "--json")
    assert (fields["cut_short"], fields["sweep_cost"], fields["best"]) == (1, 39 * 27 + 9, "net38")


def test_following_the_advice_ends_in_a_certificate(command):
    ends = np.random.default_rng(0).integers(1, 5, 40)
    for _ in range(60):
        advice = command("advise", sweep(ends), "--final", "27", "--json")
        named = [job["run"] for job in advice["continue"]]
        named += [run for kind in ("wait", "stop", "finished", "failed") for run in advice[kind]]
        assert sorted(named) == sorted(f"net{arm}" for arm in range(40))
        if advice["certified"]:
            break
        assert advice["continue"]
        for job in advice["continue"]:
            arm = int(job["run"][3:])
            assert job["to"] > ends[arm]
            ends[arm] = job["to"]
    assert (advice["best"], advice["gap"] <= 0.005) == ("net39", True)
    assert ends.sum() < 0.7 * 40 * 27
    assert "Stop, but keep their checkpoints" in command("advise", sweep(ends), "--final", "27")


def observed(end):
    rows = [
        (arm, epoch, curve(arm, epoch)) for arm in range(0, 40, 2) for epoch in range(1, end + 1)
    ]
    return pl.DataFrame(rows, ["arm", "fidelity", "score"], orient="row")


@pytest.mark.parametrize("envelope", [*ENVELOPES, cc.Calibrated()])
def test_a_search_goes_on_from_observed_curves(envelope, tmp_path):
    def program():
        with search(envelope=envelope, journal=tmp_path / "journal") as el:
            el.observe(observed(2))
            el.observe(observed(10))
            return finish(el)

    result = program()
    assert work(program()) == work(result)
    assert (result.best, result.certified) == (39, True)
    assert result.log.filter(arm=0)["start", "fidelity"].rows()[:3] == [(0, 1), (1, 3), (3, 9)]
    assert len(set(work(result))) == len(result.log)
    assert any(
        "No observed run" in line for line in cc.read_journal(tmp_path / "journal").assumptions
    )


def test_a_seed_that_went_on_alone_does_not_count():
    curves = pl.concat([observed(end).with_columns(seed=seed) for seed, end in ((5, 3), (6, 27))])
    el = search(sigma=0.1)
    el.observe(curves)
    assert el.result().arms.row(0, named=True).items() >= {"fidelity": 3, "seeds": 2}.items()


def test_an_arm_that_the_pool_lacks_is_named():
    with pytest.raises(ValueError, match="the arm 'net0', which the pool lacks"):
        search().observe(sweep([1]))


@pytest.mark.parametrize("sign", [1, -1])
def test_explanations(sign):
    el = search(
        envelope=ENVELOPES[1],
        constraints={"capacity": 0.99},
        direction="maximize" if sign > 0 else "minimize",
    )
    assert "Nothing rules it out yet" in el.result().explain(0)
    result = finish(
        el, lambda jobs: np.where(jobs.arm == 5, np.nan, sign * curve(jobs.arm, jobs.fidelity))
    )
    assert result.explain(38).startswith("Arm 38 won")
    assert "above the limit of 0.99" in result.explain(39)
    assert "Reason: the score was nan" in result.explain(5)
    for part in (
        f"{sign * 0.05} at 1",
        f"envelope, is {sign * 0.1}:",
        "lost to arm 38",
        "0.859 behind",
    ):
        assert part in result.explain(0)
    with pytest.raises(ValueError, match="arm must be at most 39"):
        result.explain(40)
