"""`job.folder` and `result.folder`."""

import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import cash_core as cc
import pytest
from cash_core.checkpoints import CheckpointStore
from driving import curve, search
from real_loops import counting_in_its_folder


def plain(job):
    path = job.folder / "epochs"
    assert (int(path.read_text()) if path.exists() else 0) == job.start
    path.write_text(str(job.fidelity))
    return curve(job.arm, job.fidelity)


def from_its_start(job):
    path = job.folder / "epochs"
    assert (int(path.read_text()) if path.exists() else 0) == job.start
    for epoch in range(int(job.start) + 1, 28):
        path.write_text(str(epoch))
        yield curve(job.arm, epoch)


def files(root):
    return [path for path in root.rglob("*") if path.is_file() and path.suffix != ".json"]


@pytest.mark.parametrize("oracle", [plain, from_its_start, counting_in_its_folder])
@pytest.mark.parametrize("workers", [None, 2])
def test_nothing_is_trained_twice_and_each_arm_keeps_one_folder(oracle, workers, tmp_path):
    result = search(journal=tmp_path / "j").run(oracle, workers=workers, retries=0)
    assert (result.best, result.restarts, len(result.lost)) == (39, 0, 0)
    assert result.cost == result.arms["fidelity"].sum()
    assert len(files(tmp_path / "j.checkpoints")) == result.arms["score"].count()
    assert (result.folder / "epochs").read_text() == "27"
    assert cc.read_journal(tmp_path / "j").folder == result.folder


def test_the_folder_is_as_it_was_at_the_score_though_the_loop_ran_on(tmp_path):
    def train(job):
        for epoch, score in counting_in_its_folder(job):
            if epoch == 20:
                raise KeyboardInterrupt
            yield epoch, score

    with search(journal=tmp_path / "j") as el, pytest.raises(KeyboardInterrupt):
        el.run(train)
    before = cc.read_journal(tmp_path / "j")
    assert (before.folder / "epochs").read_text() == str(before.fidelity)
    result = search(journal=tmp_path / "j").run(counting_in_its_folder)
    assert (result.best, result.restarts, len(result.lost)) == (39, 0, 1)


@pytest.mark.parametrize("style", ["no count", "saves late", "saves seldom", "never loads"])
def test_a_loop_that_cannot_simply_resume_has_true_scores_and_costs(style):
    epochs = Counter()

    def train(job):
        path = job.folder / "epochs"
        done = int(path.read_text()) if path.exists() and style != "never loads" else 0
        first = int(job.start) if style == "saves late" else done
        for epoch in range(first + 1, 28):
            done += 1
            epochs[job.arm] += 1
            if style != "saves late" and (style != "saves seldom" or epoch % 2 == 0):
                path.write_text(str(done))
            yield (
                (epoch, curve(job.arm, done))
                if style in ("saves seldom", "never loads")
                else curve(job.arm, done)
            )
            if style == "saves late":
                path.write_text(str(done))

    result = search().run(train, retries=0)
    assert result.log["score"].to_list() == [
        curve(*row) for row in result.log.select("arm", "fidelity").rows()
    ]
    assert (result.best, result.cost) == (39, epochs.total())


def test_a_folder_that_was_deleted_is_trained_again(tmp_path):
    def stop(_, job, score):
        if job.fidelity == 9:
            raise KeyboardInterrupt

    with search(journal=tmp_path / "j") as el, pytest.raises(KeyboardInterrupt):
        el.run(plain, callbacks=[stop])
    shutil.rmtree(tmp_path / "j.checkpoints")
    result = search(journal=tmp_path / "j").run(plain, retries=0)
    assert (result.best, (result.folder / "epochs").read_text()) == (39, "27")


def test_the_top_k_keep_their_folders_in_the_store_that_was_given(tmp_path):
    result = search(top_k=3).run(plain, checkpoints=CheckpointStore(tmp_path / "store"))
    kept = {int(path.parents[1].name) for path in files(tmp_path / "store")}
    assert kept == set(result.top) == {37, 38, 39}


def test_ask_and_tell_have_folders_and_the_result_has_the_seed():
    el, seeds = search(), {}
    while not el.done:
        for job in el.ask(4):
            seeds[job.arm] = job.random_seed
            el.tell(job, plain(job))
    result = el.result()
    assert ((result.folder / "epochs").read_text(), result.random_seed) == ("27", seeds[39])


def test_an_oracle_that_uses_no_folder_makes_none():
    assert search().run(lambda job: curve(job.arm, job.fidelity)).folder is None
    assert list(Path.cwd().iterdir()) == []


def test_the_tutorial_survives_a_kill_and_gives_the_model_of_its_score():
    page = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
    Path("search.py").write_text("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    with subprocess.Popen([sys.executable, "search.py"]) as first:
        while first.poll() is None and len(list(Path().glob("*.checkpoints/*/*/*.folder"))) < 4:
            time.sleep(0.02)
        first.kill()
    before = cc.read_journal("digits.db")
    assert "no process runs it" in str(before)
    said = subprocess.run(
        [sys.executable, "search.py"], capture_output=True, text=True, check=True
    ).stdout
    result = cc.read_journal("digits.db")
    assert f"scores {result.score} and the search said {result.score}" in said
    assert result.gain > 0
    assert "edge of the range of" in said
    assert result.log.head(len(before.log)).equals(before.log)
