"""The two promises: programs written against a release keep working, and its files keep opening."""

import json
import shutil
from pathlib import Path

import cash_core as cc
import pytest
import searches
import surface
from cash_core.checkpoints import CheckpointStore

# The changelog says why.
NEW_DEFAULTS = {"direction": "None", "max_paused": "0", "sigma": "None"}
RELEASES = sorted(Path(__file__).with_name("samples").glob("*.zip"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


@pytest.fixture
def facts(stored):
    return json.loads((stored / "facts.json").read_text())


def test_every_name_takes_the_arguments_that_it_took(facts):
    names = surface.names()
    for name, old in facts["names"].items():
        new = names[name]
        placed = [each for each in old if "POSITIONAL" in each[1]]
        assert [each[0] for each in placed] == [each[0] for each in new[: len(placed)]], name
        defaults = {argument: default for argument, _, default in new}
        for argument, _, default in old:
            now = defaults.pop(argument)
            assert default in (None, now) or NEW_DEFAULTS.get(argument) == now, (name, argument)
        assert None not in defaults.values(), f"{name} needs a new argument"


def test_every_flag_is_still_there(facts):
    now = surface.flags()
    assert "--epsilon" in facts["flags"]["run"]
    for command, flags in facts["flags"].items():
        assert set(flags) <= set(now[command])


def test_a_result_has_the_attributes_and_columns_that_it_had(facts):
    kind = [kind for kind in facts["logs"] if kind in searches.SEARCHES][-1]
    result = searches.begin(kind).run(searches.train)
    assert set(facts["result"]) <= set(dir(result))
    for frame, columns in facts["columns"].items():
        assert getattr(result, frame).columns[: len(columns)] == columns


@pytest.mark.parametrize("kind", searches.SEARCHES)
def test_an_unfinished_journal_opens_whole_and_goes_on_to_the_end(kind, stored, facts):
    def told(result):
        return [list(row) for row in result.log.select("id", "arm", "seed", "rung").rows()]

    if kind not in facts["logs"]:
        pytest.skip("that release had no such search")
    path, before = stored / f"{kind}.db", facts["logs"][kind]
    assert told(cc.read_journal(path)) == before
    with searches.begin(kind, journal=path) as el:
        while not el.done:
            searches.step(kind, el)
    result = cc.read_journal(path)
    assert result.certified
    assert told(result)[: len(before)] == before
    assert [result.best, sorted(result.front or result.top)] == facts["answers"][kind]


@pytest.mark.parametrize("kind", ["learned", "mix", "calibrated", "features"])
def test_a_saved_envelope_starts_a_search(kind, stored, facts):
    if kind not in facts["logs"]:
        pytest.skip("that release had no such search")
    envelope = cc.FittedEnvelope.load(stored / f"{kind}.json")
    assert len(envelope.curves)
    assert len(envelope.table)
    result = searches.begin(kind, envelope=envelope).run(searches.train)
    assert (result.best, result.certified) == (39, True)


def test_a_search_resumes_from_its_checkpoint_folder(stored):
    store, resumed = CheckpointStore(stored / "checkpoints"), set()

    def train(job):
        if job.start:
            resumed.add((job.arm, job.start))
            assert store.start(job).read_text() == str(job.start)
        store.save(job, lambda path: path.write_text(str(job.fidelity)))
        return searches.train(job)

    with searches.begin("learned", journal=stored / "kept.db") as el:
        before = set(el.result().log.select("arm", "fidelity").rows())
        result = el.run(train, checkpoints=store)
    assert (result.best, len(result.lost)) == (39, 0)
    assert resumed & before


@pytest.mark.parametrize("kind", searches.SPACES)
def test_a_space_goes_on_from_its_journal_and_its_folders(kind, stored, facts):
    if kind not in facts["logs"]:
        pytest.skip("that release had no such search")
    for _ in range(2):
        with searches.begin_space(kind, journal=stored / f"{kind}.db") as el:
            result = el.run(searches.loop)
    before = facts["logs"][kind]
    assert [list(row) for row in result.log["id", "arm", "seed", "rung"].rows()][
        : len(before)
    ] == before
    assert result.certified
    assert (result.folder / "epoch").read_text() == "9"
    assert result.config["width"] == pytest.approx(16 if kind == "whole_space" else 40, abs=8)
