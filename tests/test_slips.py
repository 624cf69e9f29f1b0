"""A wrong direction, unit or metric stops the search, until the call is mended."""

import time

import cash_core as cc
import pytest
from cash_core.loops import reporting
from driving import SIZES, curve, finish, search


def loss(job):
    return 1 - curve(job.arm, job.fidelity)


def by_ask_and_tell(el):
    return finish(el, loss)


@pytest.mark.parametrize("drive", [lambda el: el.run(loss), by_ask_and_tell])
@pytest.mark.parametrize("arms", [2, 40])
def test_a_loss_with_no_direction_stops_and_goes_on_with_all_that_was_told(drive, arms, tmp_path):
    stated = {"pool": SIZES[:arms], "journal": tmp_path / "j"}
    with (
        search(**stated) as el,
        pytest.raises(ValueError, match=r"fell with.*direction='minimize'"),
    ):
        drive(el)
    before = cc.read_journal(tmp_path / "j")
    assert (before.certified, before.stop_reason) == (False, "direction")
    for _ in range(2):
        with search(**stated, direction="minimize") as el:
            result = drive(el)
    assert (result.best, result.certified) == (arms - 1, True)
    assert result.log.head(len(before.log)).equals(before.log)
    with pytest.raises(cc.JournalError, match="direction"):
        search(**stated, direction="maximize")


def test_a_direction_that_is_stated_is_obeyed():
    result = search(direction="maximize").run(loss)
    assert (result.best, result.certified) == (0, True)


@pytest.mark.parametrize(
    "name", ["cross_entropy", "valloss", "val_bce", "l1", "smape", "brier_score"]
)
def test_a_name_of_a_loss_is_refused_before_any_training(name):
    with pytest.raises(ValueError, match="better low"):
        search().run(pytest.fail, metric=name)


def twice_an_epoch(job):
    yield from (curve(job.arm, half / 2) for half in range(1, 55))


def in_steps(job):
    yield from ((100 * epoch, curve(job.arm, epoch)) for epoch in range(1, 28))


def swapped(job):
    yield from ((curve(job.arm, epoch), epoch) for epoch in range(1, 28))


def in_epochs_of_nine_steps(job):
    yield from (curve(job.arm, 9 * epoch) for epoch in range(1, 4))


def in_full(job):
    time.sleep(0.011)
    return curve(job.arm, 27)


def mended(job):
    yield from (curve(job.arm, epoch) for epoch in range(1, 28))


@pytest.mark.parametrize(
    ("oracle", "said", "ladder"),
    [
        (twice_an_epoch, "more to give after 27", 54),
        (in_steps, "fidelity 100, and the top rung is 27", 2700),
        (swapped, r"A pair is \(fidelity, score\)", None),
        (in_epochs_of_nine_steps, "did so at the fidelity 3", 3),
        (in_full, "never read job.fidelity", [27]),
    ],
)
@pytest.mark.parametrize("mend", ["oracle", "ladder"])
def test_another_unit_stops_and_what_was_told_is_set_aside(oracle, said, ladder, mend, tmp_path):
    with search(journal=tmp_path / "j") as el, pytest.raises(ValueError, match=said):
        el.run(oracle)
    told = cc.read_journal(tmp_path / "j").log["score"].to_list()
    relaid = mend == "ladder" and ladder is not None
    for _ in range(2):
        with search(journal=tmp_path / "j", **{"fidelities": ladder} if relaid else {}) as el:
            result = el.run(oracle if relaid else mended)
        assert (result.best, result.score, result.certified) == (39, curve(39, 27), True)
        assert result.lost["score"].head(len(told)).to_list() == told


def test_the_same_search_goes_on_with_a_mended_loop():
    el = search()
    with pytest.raises(ValueError, match="more to give"):
        el.run(twice_an_epoch)
    assert el.run(mended).score == curve(39, 27)


def test_an_error_after_the_last_score_stops_the_run():
    @reporting
    def train(job, report):
        for score in mended(job):
            report(score)
        raise OSError("cannot save")

    with pytest.raises(RuntimeError, match=r"(?s)after its last score.*cannot save"):
        search().run(train)


def test_another_metric_is_refused_unless_it_is_meant(tmp_path):
    def oracle(job):
        return dict.fromkeys(("accuracy", "f1"), curve(job.arm, job.fidelity))

    with search(journal=tmp_path / "j", budget=60) as el:
        el.run(oracle, metric="accuracy")
    with search(journal=tmp_path / "j") as el:
        with pytest.raises(cc.JournalError, match=r"'accuracy'.*accept_changes=True"):
            el.run(oracle, metric="f1")
        assert el.run(oracle, metric="f1", accept_changes=True).certified


def test_a_search_in_which_most_arms_failed_has_no_certificate():
    result = search().run(lambda job: curve(job.arm, job.fidelity) if job.arm % 5 == 0 else 1 / 0)
    assert (result.certified, result.stop_reason) == (False, "most_failed")
