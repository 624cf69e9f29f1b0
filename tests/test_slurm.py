"""`cash-core run --slurm`, against a real SLURM of one node that listens on loopback alone."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from test_processes import wait_for


def cannot_run():
    if not (shutil.which("slurmctld") and shutil.which("munged")) or os.geteuid() != 0:
        return "needs slurm-wlm and munge, and to be root"
    # SLURM's daemons listen at the address of the machine's name.
    with suppress(OSError):
        if socket.gethostbyname(socket.gethostname()) == "127.0.0.1":
            return ""
    return "this machine's name is not 127.0.0.1, so SLURM would not keep to loopback"


pytestmark = pytest.mark.skipif(bool(cannot_run()), reason=cannot_run())

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MailProg=/bin/true
KillWait=1
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=test Nodes=ALL Default=YES
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def slurm_says(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def listening(pids):
    processes = [
        p for pid in pids for p in [psutil.Process(pid), *psutil.Process(pid).children(True)]
    ]
    return {c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    (folder := tmp_path / "slurm").mkdir()
    (folder / "key").write_bytes(secrets.token_bytes(64))
    (folder / "slurm.conf").write_text(
        CONFIGURATION.format(host="localhost", folder=folder, ports=[free_port(), free_port()])
    )
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("pid", "log", "seed")]
    commands = [
        [
            "munged",
            "-F",
            "--force",
            f"--key-file={folder}/key",
            f"--socket={folder}/munge.socket",
            *files,
        ],
        ["slurmctld", "-D"],
        ["slurmd", "-D", "-N", "localhost"],
    ]
    daemons = []
    try:
        for command in commands:
            daemons.append(subprocess.Popen(command))
            wait_for((folder / "munge.socket").exists)
        wait_for(lambda: slurm_says("sinfo", "-h", "-o", "%T") == ["idle"])
        assert listening(daemon.pid for daemon in daemons) == {"127.0.0.1"}
        yield
    finally:
        slurm_says("scancel", "--name=cash-core")
        for process in psutil.process_iter(["environ"]):
            # SLURM loses track of a worker whose parent has gone.
            own = process.info["environ"] or {}
            if "SLURM_JOB_ID" in own and own.get("SLURM_CONF") == os.environ["SLURM_CONF"]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        for daemon in reversed(daemons):
            daemon.kill()
            daemon.wait()


def test_a_search_outlives_a_job_that_is_pre_empted(slurm, tmp_path):
    (tmp_path / "pool.csv").write_text("x\n1\n3\n2\n")
    line = (
        "if test $1 = 3 && ! test -f held; then echo $SLURM_JOB_ID > held; sleep 600; fi; echo $1"
    )
    words = [
        "run",
        "pool.csv",
        "--fidelities",
        "1,2",
        "--epsilon",
        "0",
        "--json",
        "--slurm",
        "--workers",
        "2",
    ]
    command = [
        sys.executable,
        "-m",
        "cash_core",
        *words,
        "--host",
        "127.0.0.1",
        "--",
        "sh",
        "-c",
        line,
        "{fidelity}",
        "{x}",
    ]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as search:
        try:
            wait_for(lambda: (tmp_path / "held").exists() and (tmp_path / "held").read_text())
            assert listening([search.pid]) == {"127.0.0.1"}
            slurm_says("scancel", (tmp_path / "held").read_text().strip())
            result = json.loads(search.communicate(timeout=120)[0])
        finally:
            search.kill()
    assert (result["best"], result["certified"]) == (1, True)
    wait_for(lambda: not slurm_says("squeue", "-h"))
