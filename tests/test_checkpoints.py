import errno
import shutil

import pytest
from cash_core import PowerLaw
from cash_core.checkpoints import CheckpointStore
from driving import search
from oracles import plain

SIZE = 1000


def stored(store):
    return sum(path.stat().st_size for path in store.directory.rglob("*") if path.is_file())


def saving(store, before=lambda job: None):
    def oracle(job):
        before(job)
        start = store.start(job)
        assert job.start == (int(start.read_text()) if start else 0)
        store.save(job, lambda path: path.write_text(f"{job.fidelity:{SIZE}}"))
        return plain(job)

    return oracle


def test_each_seed_keeps_only_its_latest_checkpoint(tmp_path):
    store = CheckpointStore(tmp_path)
    result = search().run(saving(store), checkpoints=store, retries=0)
    assert (stored(store), int(store.best(result).read_text())) == (
        result.log["arm"].n_unique() * SIZE,
        27,
    )


def test_the_cap_holds_and_an_evicted_arm_pays_to_train_again(tmp_path):
    store, peaks = CheckpointStore(tmp_path, max_bytes=8 * SIZE), []
    oracle = saving(store, lambda job: peaks.append(stored(store) + SIZE))
    result = search(envelope=PowerLaw(1, 1)).run(oracle, checkpoints=store, retries=0)
    assert (result.best, result.certified, len(result.lost)) == (39, True, 0)
    assert max(peaks) <= 8 * SIZE
    again = result.log.filter(start=0).filter(result.log.filter(start=0)["rung"] > 0)
    assert again["cost"].to_list() == again["fidelity"].to_list() != []
    assert store.best(result).exists()


def test_parked_arms_go_before_racing_ones(tmp_path):
    store, el = (
        CheckpointStore(tmp_path),
        search(epsilon=0, envelope=PowerLaw(0.6, 0.5)),
    )
    oracle = saving(store)
    while not (arms := el.result().arms)["status"].is_in(["parked"]).any():
        jobs = el.ask(1)
        el.tell(jobs, [oracle(job) for job in jobs])
        store.tidy(el, jobs)
    racing = set(arms.filter(~arms["status"].is_in(["parked", "untried"]))["arm"])
    assert len(racing) > 1
    CheckpointStore(tmp_path, max_bytes=(len(racing) + 1) * SIZE / 0.8).tidy(el, [])
    kept = {int(folder.name) for folder in tmp_path.glob("*/*")}
    assert racing <= kept
    assert len(kept) <= len(racing) + 1 < 40


def test_a_full_disk_evicts_and_goes_on(tmp_path):
    store = CheckpointStore(tmp_path)

    def disk(job):
        if stored(store) >= 15 * SIZE:
            raise OSError(errno.ENOSPC, "No space left on device")

    result = search().run(saving(store, disk), checkpoints=store, retries=0)
    assert (result.best, result.certified, len(result.lost)) == (39, True, 1)


def test_a_checkpoint_deleted_behind_its_back_is_trained_again(tmp_path):
    store = CheckpointStore(tmp_path)

    def cleaner(job):
        if (job.arm, job.start) == (39, 3):
            shutil.rmtree(store.start(job).parent)

    result = search().run(saving(store, cleaner), checkpoints=store, retries=0)
    assert (result.best, result.log.filter(arm=39, fidelity=9)["cost"][0]) == (39, 9)


@pytest.mark.parametrize("folder", [False, True])
def test_a_save_is_whole_or_absent_and_the_first_one_stands(tmp_path, folder):
    store, job = CheckpointStore(tmp_path), search().ask(1)[0]

    def file(path):
        return path / "weights" if folder else path

    def write(text, path):
        file(path).parent.mkdir(exist_ok=True)
        file(path).write_text(text)

    with pytest.raises(ZeroDivisionError):
        store.save(job, lambda path: write("half", path) or 1 / 0)
    assert (store.saved(job), stored(store)) == (None, 0)
    store.save(job, lambda path: write("first", path))
    store.save(job, lambda path: write("second", path))
    assert (file(store.saved(job)).read_text(), stored(store)) == ("first", 5)


def test_two_searches_in_one_folder_do_not_meet(tmp_path):
    store = CheckpointStore(tmp_path)
    store.save(search().ask(1)[0], lambda path: path.touch())
    assert store.saved(search().ask(1)[0]) is None
