"""`run` on local processes and on a real Dask scheduler, with workers that die and hang."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import cash_core as cc
import psutil
import pytest
from driving import search
from oracles import (
    Mishap,
    always_dies_on_arm_39,
    broken_on_gpu_1,
    environment,
    gpu,
    loop,
    plain,
    poisoned_by_arm_39,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("kind", "reason"), [("dies", "exit code -9"), ("hangs", "no result after 2 s")]
)
def test_a_worker_that_dies_or_hangs_is_replaced(tmp_path, kind, reason):
    result = search().run(Mishap(tmp_path / "mark", kind), workers=2, timeout=2)
    assert (result.best, result.certified) == (39, True)
    assert reason in result.lost.filter(arm=39)["reason"][0]
    assert gone(int((tmp_path / "mark").read_text()))


def test_an_arm_that_always_kills_its_worker_fails_alone():
    result = search().run(always_dies_on_arm_39, workers=2, retries=1)
    assert (result.best, result.arms.filter(status="failed")["arm"].to_list()) == (38, [39])


def test_each_worker_is_pinned_to_its_own_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    pairs = search().run(gpu, workers=2).log.select("gpu", "pid").unique()
    assert sorted(pairs["gpu"]) == [3, 5]
    assert pairs["pid"].n_unique() == 2


def test_an_oracle_that_cannot_be_pickled_is_named_before_any_job():
    el = search()
    with pytest.raises(TypeError, match=r"<lambda>.*cannot be pickled"):
        el.run(lambda job: 0.0, workers=2)
    with ProcessPoolExecutor(1) as executor, pytest.raises(TypeError, match="cannot be pickled"):
        el.run(lambda job: 0.0, executor=executor)
    assert el.ask(1).id[0] == 0


def test_an_oracle_that_a_worker_cannot_import_is_explained(monkeypatch):
    def notebook_cell(job):
        return 0.0

    notebook_cell.__module__, notebook_cell.__qualname__ = "oracles", "notebook_cell"
    monkeypatch.setattr("oracles.notebook_cell", notebook_cell, raising=False)
    with pytest.raises(RuntimeError, match=r"could not load the oracle.*notebook_cell.*importable"):
        search().run(notebook_cell, workers=1)


def test_a_broken_executor_is_explained_and_the_search_goes_on(tmp_path):
    el, oracle = search(), Mishap(tmp_path / "mark", "dies")
    executor = ProcessPoolExecutor(2, get_context("spawn"))
    with executor, pytest.raises(RuntimeError, match="workers=n"):
        el.run(oracle, executor=executor)
    assert el.run(oracle).best == 39


INTERRUPTED = """
import signal, sys
from pathlib import Path
from driving import search
from oracles import Mishap

signal.signal(signal.SIGINT, signal.default_int_handler)
search(journal=sys.argv[1]).run(Mishap(Path(sys.argv[2]), "hangs"), workers=2)
"""


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_stopping_the_process_leaves_no_worker_and_loses_nothing(tmp_path, how):
    journal, mark = tmp_path / "journal.db", tmp_path / "mark"
    command = [sys.executable, "-c", INTERRUPTED, journal, mark]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stderr=subprocess.DEVNULL) as child:
        wait_for(lambda: mark.exists() and mark.read_text())
        told = len(cc.read_journal(journal).log)
        os.kill(child.pid, getattr(signal, how))
    wait_for(lambda: gone(int(mark.read_text())))
    assert len(cc.read_journal(journal).log) >= told > 0
    result = search(journal=journal).run(plain)
    assert (result.best, result.certified) == (39, True)


def test_the_cluster_listens_on_loopback_alone(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [c for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}


def test_dask_outlives_a_worker_killed_mid_job(client, tmp_path):
    result = search().run(Mishap(tmp_path / "mark", "dies"), executor=client)
    assert (result.best, result.certified) == (39, True)
    assert gone(int((tmp_path / "mark").read_text()))
    assert result.log.select("arm", "seed", "rung").is_unique().all()


def test_dask_takes_a_closure_and_uses_every_worker(client):
    client.wait_for_workers(2)

    def oracle(job):
        time.sleep(0.02)
        return {"score": plain(job), "pid": os.getpid()}

    result = search().run(oracle, executor=client)
    assert (result.best, result.log["pid"].n_unique()) == (39, 2)
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot be pickled"):
        search().run(lambda job: lock.locked(), executor=client)


GIVEN = cc.PowerLaw(0.5, 1.0)


def failed(result):
    return result.arms.filter(status="failed")["arm"].to_list()


@pytest.mark.parametrize("retries", [0, 2])
def test_a_broken_worker_is_benched_and_fails_no_arm(monkeypatch, caplog, retries):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    result = search(envelope=GIVEN).run(broken_on_gpu_1, workers=2, retries=retries)
    assert (result.best, result.certified, failed(result)) == (39, True, [])
    assert "worker 1 (GPU 1) failed jobs that then ran well elsewhere" in caplog.text


def test_an_arm_that_poisons_its_process_fails_alone():
    result = search(envelope=GIVEN).run(poisoned_by_arm_39, workers=1, retries=0)
    assert (result.best, failed(result)) == (38, [39])


@pytest.mark.parametrize(
    ("workers", "each", "seen"), [(1, None, {1234}), (2, None, {1, 2}), (2, 2, {12, 34})]
)
def test_a_worker_is_born_with_its_gpus_and_threads(monkeypatch, workers, each, seen):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,2,3,4")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    log = search(envelope=GIVEN).run(environment, workers=workers, gpus_per_job=each).log
    assert set(log["gpus"]) <= seen
    assert set(log["threads"]) == {max(1, len(os.sched_getaffinity(0)) // workers)}
    assert set(log["default_start"]) == {1}
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "1,2,3,4"
    with pytest.raises(ValueError, match="gpus_per_job is 5, but 4"):
        search().run(environment, workers=1, gpus_per_job=5)


def test_a_worker_that_hangs_on_import_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr("cash_core._running.workers.processes._LEAST_LOADING", 0.5)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "hanging.py").write_text(
        f"import os, time\nif os.getpid() != {os.getpid()}: time.sleep(600)\ndef train(job): ..."
    )
    with pytest.raises(RuntimeError, match="still hung after"):
        search().run(__import__("hanging").train, workers=1, timeout=0.01)


def test_a_paused_loop_goes_back_to_its_process():
    result = search().run(loop, workers=2, max_paused=40)
    assert (result.best, result.certified) == (39, True)
    assert result.cost == result.arms["fidelity"].sum()


def test_a_paused_loop_goes_back_to_its_dask_worker(client):
    client.wait_for_workers(2)
    result = search().run(loop, executor=client, max_paused=40)
    assert (result.best, result.cost) == (39, result.arms["fidelity"].sum())


def test_a_broken_dask_worker_fails_no_arm(client):
    client.wait_for_workers(2)
    broken = min(client.nthreads())

    def oracle(job):
        from distributed import get_worker

        if get_worker().address == broken:
            raise RuntimeError("cuDNN error")
        time.sleep(0.02)
        return plain(job)

    result = search(envelope=GIVEN).run(oracle, executor=client)
    assert (result.best, failed(result)) == (39, [])
    assert 0 < len(result.lost) < 20


def test_time_in_the_queue_of_dask_is_no_time_out(client):
    def oracle(job):
        time.sleep(0.25)
        return job.arm

    el = cc.Eliminator(range(24), fidelities=[1], epsilon=0.1, envelope=GIVEN)
    result = el.run(oracle, executor=client, workers=24, timeout=2, retries=0)
    assert (result.best, len(result.lost), failed(result)) == (23, 0, [])


def test_an_empty_cluster_is_remarked_on_and_a_lost_one_is_an_error(monkeypatch, caplog):
    from distributed import Client, LocalCluster

    monkeypatch.setattr("cash_core._running.workers.cluster._EMPTY", 0.1)
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=0, **options) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        closer = threading.Thread(
            target=lambda: (wait_for(lambda: "no workers" in caplog.text), own.close())
        )
        closer.start()
        with pytest.raises(RuntimeError, match="scheduler is lost"):
            search().run(plain, executor=own)
        closer.join()
