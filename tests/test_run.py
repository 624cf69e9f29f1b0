"""`run` in this process and on executors."""

import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import cash_core as cc
import pytest
from driving import ENVELOPES, SIZES, finish, search, work
from oracles import plain


def test_a_serial_run_is_ask_one_tell_one_and_shows_progress(capsys):
    result = search().run(plain, progress=True)
    assert work(result) == work(finish(search(), batch=1))
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith(
        f"spend {result.cost:.0f} | 1 in the race | leader arm 39 (0.9815) | estimated risk "
    )


def test_an_arm_out_of_memory_fails_with_the_reason_at_once():
    calls = Counter()

    def oracle(job):
        calls[job.arm] += 1
        if job.arm >= 20:
            raise RuntimeError("CUDA out of memory. Tried to allocate 9 GiB")
        return plain(job)

    result = search().run(oracle)
    assert (result.best, result.certified, calls[39]) == (19, True, 1)
    assert "Tried to allocate 9 GiB" in result.arms["reason"][39]


def test_an_error_is_retried_a_bounded_number_of_times():
    calls = Counter()

    def oracle(job):
        calls[job.arm, job.rung] += 1
        if job.arm == 39 or calls[job.arm, job.rung] == 1:
            raise OSError("the file server hiccuped")
        return plain(job)

    result = search().run(oracle, retries=3)
    assert (result.best, result.certified, calls[39, 0]) == (38, True, 4)


@pytest.mark.parametrize("arms", [3, 40])
def test_the_same_error_on_every_job_stops_early_with_the_traceback_and_fails_no_arm(arms):
    el, calls = search(pool=SIZES[:arms]), []

    def broken(job):
        calls.append(job)
        return job.config["widht"]

    with pytest.raises(RuntimeError, match=r"(?s)in broken.*KeyError: 'widht'"):
        el.run(broken)
    assert len(calls) <= 30
    mended = el.run(plain)
    assert (mended.best, mended.certified) == (arms - 1, True)
    assert "failed" not in mended.arms["status"]


def test_a_misspelt_metric_lists_the_names_seen():
    def oracle(job):
        return {"val_acc": plain(job), "loss": 1.0, "note": "text"}

    el = search()
    with pytest.raises(ValueError, match=r"no 'val_ac'.*\['val_acc', 'loss', 'note'\]"):
        el.run(oracle, metric="val_ac")
    result = el.run(oracle, metric="val_acc")
    assert (result.best, result.log["loss"][0]) == (39, 1.0)


def test_ctrl_c_loses_nothing_and_run_goes_on():
    el, interrupts = search(), iter([False] * 20 + [True])

    def oracle(job):
        if next(interrupts, False):
            raise KeyboardInterrupt
        return plain(job)

    with pytest.raises(KeyboardInterrupt):
        el.run(oracle)
    assert len(el.result().log) == 20
    assert el.run(oracle).log.equals(search().run(plain).log)


def test_run_takes_over_jobs_that_were_asked_for_and_never_told():
    el = search()
    el.ask(5)
    assert el.run(plain).best == 39


def test_an_executor_is_kept_full_with_no_barrier():
    """The first job ends only once every other arm has run beside it."""
    swept, seen, together = threading.Event(), set(), threading.Barrier(4)

    def oracle(job):
        if job.id < 4:
            together.wait(30)
        seen.add(job.arm)
        if len(seen) == 40:
            swept.set()
        assert job.id > 0 or swept.wait(30)
        return plain(job)

    with ThreadPoolExecutor(4) as executor:
        result = search(envelope=ENVELOPES[1]).run(oracle, executor=executor, retries=0)
    assert (result.best, result.certified, len(result.lost)) == (39, True, 0)
    assert result.log["id"].to_list().index(0) > 30


def test_a_hung_job_is_reissued_and_its_late_report_is_not_counted_twice():
    reissued = threading.Event()

    def oracle(job):
        if job.id == 0:
            assert reissued.wait(30)
        elif job.arm == first.arm:
            reissued.set()
        return plain(job)

    given = cc.PowerLaw(0.5, 1.0)
    first = search(envelope=given).ask(1)[0]
    with ThreadPoolExecutor(2) as executor:
        result = search(envelope=given).run(oracle, executor=executor, timeout=0.3)
    assert (result.best, result.certified) == (39, True)
    assert (
        len(result.log.filter(arm=first.arm, rung=0)) == len(result.lost.filter(arm=first.arm)) == 1
    )


def test_measured_costs_are_seconds_and_end_at_the_budget():
    def slow(job):
        time.sleep(0.001 * (job.fidelity - job.start))
        return plain(job)

    result = search(unit_cost="measured", budget=0.1).run(slow)
    assert result.stop_reason == "budget"
    assert (result.log["cost"] >= 0.001 * (result.log["fidelity"] - result.log["start"])).all()
    assert re.search(r"Used [\d.]+ s in ", str(result))


@pytest.mark.parametrize("unit_cost", [None, "measured"])
def test_reported_costs_are_learned_by_capacity_and_keep_to_the_budget(unit_cost):
    def oracle(job):
        return {"score": plain(job), "cost": 100 * SIZES[job.arm] ** 2 * (job.fidelity - job.start)}

    result = search(unit_cost=unit_cost, budget=5000).run(oracle)
    assert (result.stop_reason, result.fidelity) == ("budget", 27)
    assert 4500 < result.cost <= 5000


def test_a_slow_job_is_backed_up_on_an_idle_worker():
    from cash_core._running.runner.progress import Progress
    from cash_core._running.runner.runner import Runner
    from cash_core._running.workers.caller import Caller
    from cash_core._running.workers.futures import OnExecutor

    el, ended = search(envelope=cc.PowerLaw(0.5, 1.0)), threading.Event()

    def oracle(job):
        assert job.id != 5 or ended.wait(30)
        return plain(job)

    with ThreadPoolExecutor(2) as executor:
        workers = OnExecutor(executor, None, Caller(oracle))
        Runner(el, workers, Progress(False), least_backup_seconds=0.1).run()
        ended.set()
    assert el.result().certified
    assert "slow" in el.result().lost.filter(id=5)["reason"][0]
