"""A journal goes on with an edited space or pool, a longer training, or a σ."""

import json
import sys
from collections import Counter
from pathlib import Path

import cash_core as cc
import numpy as np
import pytest
from cash_core.cli import main


class Oracle:
    """It resumes from its folder, and counts the epochs of each training."""

    def __init__(self):
        self.epochs, self.seeds = Counter(), {}

    def __call__(self, job):
        config = {"decay": 0.0, "kind": "a"} | job.config
        name, path = json.dumps(config, sort_keys=True), job.folder / "state"
        assert not job.start or path.read_text() == f"{name} {job.start}"
        assert self.seeds.setdefault((name, job.seed), job.random_seed) == job.random_seed
        path.write_text(f"{name} {job.fidelity}")
        self.epochs.update((name, job.seed, at) for at in range(job.start, job.fidelity))
        miss = (config["x"] - 0.7) ** 2 + (config["decay"] - 0.5) ** 2 / 10
        return miss + 0.1 * (config["kind"] != "c") + 0.3 / job.fidelity


def search(pool, oracle, **changes):
    stated = {"fidelities": 9, "direction": "minimize", "journal": "j.db", "sigma": 0} | changes
    if "budget" not in stated:
        stated.setdefault("epsilon", 0.002)
    with cc.Eliminator(pool, **stated) as el:
        return el.run(oracle)


def space(low=0.0, high=0.4, **more):
    return cc.Space({"x": cc.Continuous(low, high)} | more)


def rows(*tenths, **more):
    return [{"x": x / 10} | more for x in tenths]


def kept(before, after):
    return after.log.head(len(before.log))["score"].equals(before.log["score"])


EDITS = {
    "wider": (space(), space(0, 1), None, {"x": 0.7}),
    "narrower": (space(0, 1), space(0, 0.4), None, {"x": 0.4}),
    "elsewhere": (space(0.5, 1), space(0, 0.2), None, {"x": 0.2}),
    "option": (space(0, 1, kind=["a", "b"]), space(0, 1, kind=["c", "a"]), None, {"kind": "c"}),
    "setting": (space(0, 1), space(0, 1, decay=cc.Continuous(0, 1)), {"decay": 0.0}, {"x": 0.7}),
    "whole": (cc.Space({"x": [0.1, 0.7]}), cc.Space({"x": [0.6, 0.1]}), None, {"x": 0.6}),
    "whole, fewer": (cc.Space({"x": [0.1, 0.7]}), cc.Space({"x": [0.1]}), None, {"x": 0.1}),
    "to a grid": (space(0, 1), cc.Space({"x": [0.1, 0.5]}), None, {"x": 0.5}),
    "rows added": (rows(1, 2, 3), rows(1, 2, 3, 7), None, {"x": 0.7}),
    "rows moved": (rows(1, 2, 7, 5), rows(6, 5, 1), None, {"x": 0.6}),
    "column": (
        rows(1, 7),
        rows(7, decay=0.5) + rows(7, 1, decay=0.0),
        {"decay": 0.0},
        {"decay": 0.5},
    ),
}


@pytest.mark.parametrize(("old", "new", "was", "best"), EDITS.values(), ids=EDITS)
def test_an_edit_keeps_every_score_and_trains_nothing_twice(old, new, was, best):
    oracle = Oracle()
    before = search(old, oracle, budget=150)
    with pytest.raises(cc.JournalError, match="accept_changes=True"):
        search(new, oracle, budget=400)
    after = search(new, oracle, budget=400, accept_changes=True, was=was)
    assert kept(before, after)
    assert max(oracle.epochs.values()) == 1
    assert {name: after.config[name] for name in best} == pytest.approx(best, abs=0.04)
    assert json.loads((after.folder / "state").read_text()[:-2])["x"] == after.config["x"]
    assert not isinstance(new, list) or new[after.best] == after.config
    # The edited call is now the journal's own, and the first is an edit again.
    assert search(new, oracle, budget=400).log.equals(after.log)
    assert str(cc.read_journal("j.db")) == str(after)
    if was is None:
        back = search(old, oracle, budget=500, accept_changes=True)
        assert kept(after, back)
        assert back.score <= before.score
        assert not isinstance(old, list) or old[back.best] == back.config
        assert max(oracle.epochs.values()) == 1


def test_a_row_that_is_gone_stays_gone_through_further_edits():
    for pool in (rows(1, 7), rows(1, 2), rows(3, 1, 2)):
        assert search(pool, Oracle(), accept_changes=True).config in pool


def test_the_result_says_when_the_winner_lies_at_an_edge():
    result = search(space(), Oracle(), budget=150)
    assert result.at_edge == {"x": "high"}
    assert "edge of the range of x (high)" in str(cc.read_journal("j.db"))
    assert search(space(0, 1), Oracle(), budget=300, accept_changes=True).at_edge == {}


def test_a_checkpoint_under_an_arm_s_number_is_never_another_arm_s():
    saved = {}

    def train(job):
        assert not job.start or saved[job.arm] == (job.config, job.start)
        saved[job.arm] = job.config, job.fidelity
        return (job.config["x"] - 3) ** 2 + 1 / job.fidelity

    search(rows(*range(60)), train, budget=30)
    assert search(rows(*range(70, -1, -1)), train, accept_changes=True).config == {"x": 3}


def test_a_baseline_outside_the_new_space_may_still_win():
    stated = {"baseline": {"x": 0.7}, "accept_changes": True}
    search(space(0, 1), oracle := Oracle(), budget=60, **stated)
    assert search(space(0, 0.4), oracle, budget=160, **stated).config == {"x": 0.7}
    assert max(oracle.epochs.values()) == 1


@pytest.mark.parametrize("pool", [space(0, 1), rows(*range(10))], ids=["space", "rows"])
def test_a_longer_training_goes_on_only_if_its_schedule_is_the_same(pool):
    before = search(pool, oracle := Oracle(), budget=90)
    stated = {"fidelities": 27, "budget": 400, "accept_changes": True}
    after = search(pool, oracle, **stated, same_schedule=True)
    assert kept(before, after)
    assert (after.fidelity, max(oracle.epochs.values())) == (27, 1)
    fresh = search(pool, Oracle(), **stated | {"fidelities": 40})
    assert fresh.fidelity == 40
    assert fresh.log.group_by("arm").first()["start"].max() == 0
    assert cc.read_journal("j.db.before-edit-1").log.equals(after.log)
    assert cc.read_journal("j.db.before-edit-1").folder.exists()


def test_a_loop_that_had_ended_goes_on_from_its_folder():
    epochs = Counter()

    def train(job):
        path = job.folder / "epoch"
        for epoch in range(int(path.read_text()) if path.exists() else 0, job.final_fidelity):
            epochs[job.arm, epoch] += 1
            path.write_text(str(epoch + 1))
            yield epoch + 1, job.config["x"] + 1 / (epoch + 1)

    search(rows(1, 2, 3), train)
    result = search(rows(1, 2, 3), train, fidelities=20, accept_changes=True, same_schedule=True)
    assert (result.score, max(epochs.values())) == (0.1 + 1 / 20, 1)


@pytest.mark.parametrize("sigma", [0.01, "estimate"])
def test_a_sigma_keeps_the_first_seeds(sigma):
    def train(job):
        return job.config["x"] + 0.01 * np.random.default_rng(job.random_seed).normal()

    pool, stated = rows(0, 0.1, 5), {"epsilon": 0.02, "accept_changes": True}
    before, after = search(pool, train, **stated), search(pool, train, **stated, sigma=sigma)
    assert kept(before, after)
    assert after.certified
    assert after.log["seed"].max() > 0
    with pytest.raises(cc.JournalError, match="several seeds"):
        search(pool, train, **stated)


TWO = space(0, 1, kind=["a", "b"])
AMBIGUOUS = {
    "new setting": (space(0, 1, kind=["a", "b"], decay=[0.0, 0.5]), {}, "'decay' is new.*was="),
    "unknown was": (space(0, 2, kind=["a", "b"]), {"was": {"decy": 0}}, "'decy', which is no"),
    "setting gone": (space(0, 1), {}, "differ in 'kind'"),
    "other rungs": (TWO, {"fidelities": [3, 9]}, "its rungs are"),
    "rungs lost": (TWO, {"fidelities": [9, 27], "same_schedule": True}, "must begin with"),
    "seed": (space(0, 2, kind=["a", "b"]), {"seed": 1}, "different seed"),
    "summary": (TWO, {"summary": "best"}, "different summary"),
}


@pytest.mark.parametrize(("new", "changes", "said"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_edit_names_the_way_out_and_changes_nothing(new, changes, said):
    search(TWO, Oracle(), budget=90)
    content = Path("j.db").read_bytes()
    with pytest.raises(cc.JournalError, match=said):
        search(new, Oracle(), budget=90, accept_changes=True, **changes)
    assert Path("j.db").read_bytes() == content


def test_jobs_that_were_out_and_rows_that_were_added():
    stated = {"fidelities": 9, "direction": "minimize", "journal": "j.db", "epsilon": 0.001}
    with cc.Eliminator(rows(1, 7, 2), **stated) as el:
        el.add(rows(6))
        assert len(el.ask(9)) == 4
    with cc.Eliminator(rows(2, 3), **stated, accept_changes=True) as el:
        assert list(el.add(rows(6))) == [2]
        result = el.run(Oracle())
    assert result.config == {"x": 0.6}
    assert result.log.filter(arm=3).is_empty()


def test_on_the_command_line(capsys):
    def run(table, *flags):
        Path("pool.csv").write_text(table)
        script = [sys.executable, "-c", "print({x} + 1 / {fidelity})"]
        stated = ["--fidelities", "1,4", "--epsilon", "0.01", "--direction", "minimize"]
        return main(["run", "pool.csv", *stated, "--journal", "j.db", *flags, "--", *script])

    assert run("x\n1\n2\n") == 0
    before = cc.read_journal("j.db")
    assert run("x,y\n2,a\n0,b\n", "--accept-changes") != 0
    assert "with --was" in capsys.readouterr().err
    assert run("x,y\n2,a\n0,b\n", "--accept-changes", "--was", "y=a") == 0
    after = cc.read_journal("j.db")
    assert (kept(before, after), after.config) == (True, {"x": "0", "y": "b"})
