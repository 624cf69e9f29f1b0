"""`--slurm` against stand-ins for SLURM's commands, and Dask workers that die."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import cash_core as cc
import dask
import psutil
import pytest
from cash_core.cli import main
from distributed import Client, LocalCluster

START = """cp "$1" job$$.sh; SLURM_JOB_ID=77 SLURM_NTASKS=1 bash job$$.sh >/dev/null 2>&1 &
echo "Submitted batch job $!" """


@pytest.fixture
def slurm(tmp_path, monkeypatch, capsys):
    (work := tmp_path / "my work $(touch MARK)").mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(import_module("cash_core.cli._slurm"), "_LOOK", 0.5)
    Path("pool.csv").write_text("x\n1\n2\n")

    def run(sbatch, squeue="echo RUNNING", script="echo {x}$SLURM_JOB_ID"):
        for name, text in (("sbatch", sbatch), ("squeue", squeue), ("scancel", 'kill "$@"')):
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)
        words = "run pool.csv --fidelities 1,2 --epsilon 0 --quiet --slurm --host 127.0.0.1"
        code = main(
            [*words.split(), "--journal", "../a b.db", "--", "sh", "-c", script, "{fidelity}"]
        )
        return code, "".join(capsys.readouterr())

    return run


def test_odd_paths_stay_words_and_a_script_is_not_its_workers_job(slurm):
    code, said = slurm(START)
    assert (code, "score 2 at" in said) == (0, True)
    assert "a b" not in next(Path().glob("job*.sh")).read_text()
    assert not [*Path().glob("MARK"), *Path().glob("cash-core-slurm-*")]


def test_a_job_that_is_refused_stops_the_run_in_slurms_words(slurm):
    code, said = slurm("echo 'invalid partition: gpuu' >&2; exit 1")
    assert (code, "invalid partition: gpuu" in said) == (1, True)


def test_a_banner_and_one_refusal_do_no_harm(slurm, caplog):
    refusal = "[ -e once ] || { touch once; echo 'Socket timed out' >&2; exit 1; }"
    assert slurm(f"{refusal}\necho 'Hilltop2 charges project 4242.'\n{START}")[0] == 0
    assert "tried again in 1 s: Socket timed out" in caplog.text


def test_a_job_that_ends_before_it_connects_is_submitted_again_but_not_for_ever(slurm):
    ended, never = 'case "$*" in *4194999*) echo FAILED;; *) echo RUNNING;; esac', "echo 4194999"
    code, said = slurm(never, ended)
    assert (code, "3 SLURM jobs in a row" in said) == (1, True)
    assert slurm(f"[ -e once ] || {{ touch once; {never}; exit; }}\n{START}", ended)[0] == 0


def test_a_script_longer_than_the_time_limit_stops_the_run_and_fails_no_arm(slurm):
    state = "[ -e killed ] && echo TIMEOUT || echo RUNNING"
    code, said = slurm(START, state, "sleep 2; touch killed; kill $PPID; sleep 9")
    assert (code, "--time" in said) == (1, True)
    assert "failed" not in cc.read_journal("../a b.db").arms["status"]


def deadly(path, job):
    if job.arm == 2:
        with open(path, "a") as file:
            file.write("x")
        os._exit(1)
    return job.config["x"]


def test_an_arm_that_kills_workers_is_tried_as_often_as_retries_says(tmp_path):
    stated = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": None,
    }
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=1, threads_per_worker=1, **stated) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        el = cc.Eliminator([{"x": x} for x in range(4)], fidelities=[1, 2], epsilon=0)
        result = el.run(partial(deadly, tmp_path / "deaths"), executor=client, retries=0)
    # One death may be the machine's doing.
    assert ((tmp_path / "deaths").read_text(), result.best) == ("xx", 3)


WORKER = """
import subprocess, time
from cash_core._running.calls.killing import tied_to_this_process
script = subprocess.Popen(["sleep", "60"], start_new_session=True)
with tied_to_this_process(script.pid):
    print(script.pid, flush=True)
    time.sleep(60)
"""


def test_a_script_dies_with_its_worker():
    with subprocess.Popen([sys.executable, "-c", WORKER], stdout=subprocess.PIPE) as worker:
        script = psutil.Process(int(worker.stdout.readline()))
        worker.send_signal(signal.SIGKILL)
    for _ in range(200):
        if not script.is_running() or script.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.05)
    pytest.fail("the script still runs")
