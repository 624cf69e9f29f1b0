"""Dask workers as SLURM jobs.

dask-jobqueue writes the job script and runs the scheduler. It never looks at the queue, so it would
wait for ever on a job that was refused or has ended: the jobs are submitted and watched here.
"""

from __future__ import annotations

import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._running.log import LOG

# dask-jobqueue, on import, makes Ctrl-C exit at once with the status 0.
_ON_CTRL_C = signal.getsignal(signal.SIGINT)
from dask_jobqueue.slurm import SLURMCluster  # noqa: E402

signal.signal(signal.SIGINT, _ON_CTRL_C)

_GOING = ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "REQUEUED", "RESIZING")
# Seconds between looks at the queue, and to wait for a job that the queue says nothing of.
_LOOK, _PATIENCE = 5.0, 8.0
# The run stops after this many jobs in a row that came to nothing.
_MOST_IN_VAIN = 3
_LONGEST_WAIT = 256.0
# A site's wrapper may print a banner too, and may ignore --parsable.
_JOB_ID = re.compile(r"^(?:Submitted batch job )?(\d+)(?:;\S+| on cluster \S+)?\s*$", re.MULTILINE)


@dataclass
class _Job:
    id: str
    submitted: float = field(default_factory=time.monotonic)
    # That of its worker, once it has connected.
    address: str | None = None


def _call(*words: str, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(words, capture_output=True, text=True, check=False, timeout=timeout)


def _state(job: _Job) -> str | None:
    """None if the queue cannot be read."""
    with suppress(OSError, subprocess.TimeoutExpired):
        answer = _call("squeue", "-h", "-t", "all", "-j", job.id, "-o", "%T", timeout=_LOOK)
        if answer.returncode == 0 or "Invalid job id" in answer.stderr:
            return answer.stdout.strip() or "GONE"
    return None


class Slurm(SLURMCluster):
    def __init__(self, count: int, directives: Sequence[str], host: str | None) -> None:
        # Nodes see the working folder, and start in it. Only this plain name goes into the script.
        self._folder = Path(Path(tempfile.mkdtemp(prefix="cash-core-slurm-", dir=".")).name)
        self._wanted, self._submitted, self._looked = count, 0, time.monotonic()
        self._jobs: dict[str, _Job] = {}
        self._unseen: list[_Job] = []
        self._in_vain, self._failed = 0, False
        self._refusals, self._next_try = 0, 0.0
        super().__init__(
            cores=1,
            processes=1,
            # Time, memory and cores are left to the cluster's defaults and to --sbatch.
            memory="4GiB",
            job_directives_skip=["--mem", "-t ", "--cpus-per-task"],
            job_extra_directives=["--parsable", *directives],
            job_name="cash-core",
            python=shlex.quote(sys.executable),
            nanny=False,
            log_directory=str(self._folder),
            worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
            # Whoever can talk to a scheduler can run code, so only holders of this run's keys may.
            security=True,
            shared_temp_directory=str(self._folder),
            scheduler_options={
                "host": host or socket.gethostname(),
                "dashboard": False,
                "dashboard_address": "127.0.0.1:0",
            },
        )

    def keep_workers(self, worked: Collection[str]) -> None:
        """The run calls this often, with the addresses of the workers that have finished a job."""
        workers = list(self.scheduler.workers.values()) if self.scheduler else []
        connected = {own.name: own.address for own in workers}
        for name in connected.keys() & self._jobs.keys():
            self._jobs[name].address = connected[name]
        if time.monotonic() - self._looked > _LOOK:
            for name in self._jobs.keys() - connected.keys():
                self._look_at(name, worked)
            self._looked = time.monotonic()
        while len(self._jobs.keys() | connected.keys()) < self._wanted and self._submit(connected):
            pass

    def _look_at(self, name: str, worked: Collection[str]) -> None:
        job = self._jobs[name]
        state = _state(job)
        if job.address is None and state is None:
            # It may yet start, so it is not cancelled, and few are submitted beside it.
            if time.monotonic() - job.submitted > _PATIENCE and len(self._unseen) < self._wanted:
                self._unseen.append(self._jobs.pop(name))
            return
        if job.address is None and state in _GOING:
            return
        self._cancel([self._jobs.pop(name)])
        in_vain = job.address is None or (job.address not in worked and state == "TIMEOUT")
        self._in_vain = self._in_vain + 1 if in_vain else 0
        # An arm must not use up its retries on the time limit.
        if self._in_vain >= (_MOST_IN_VAIN if job.address is None else 1):
            self._failed = True
            errors = self._folder / f"cash-core-{job.id}.err"
            said = errors.read_text(errors="replace")[-1200:] if errors.exists() else ""
            raise RuntimeError(
                f"{self._in_vain} SLURM jobs in a row ended before their workers connected. The "
                f"last, {job.id}, is {state}. Nothing told is lost.\n{said}"
                if job.address is None
                else f"SLURM job {job.id} reached its time limit before one script had ended. "
                "Raise it with --sbatch=--time=..., or use closer rungs. Nothing told is lost"
            )

    def _submit(self, connected: Collection[str]) -> bool:
        if time.monotonic() < self._next_try:
            return False
        self._submitted += 1
        name, script = f"cash-core-{self._submitted}", self._folder / "job.sh"
        text = self.job_script()  # type: ignore[no-untyped-call]
        script.write_text(text.replace("--name dummy-name", f"--name {name}"))
        answer = _call("sbatch", str(script))
        if answer.returncode == 0 and (numbers := _JOB_ID.findall(answer.stdout)):
            self._jobs[name], self._refusals = _Job(numbers[-1]), 0
            return True
        said, self._refusals = (answer.stderr or answer.stdout).strip(), self._refusals + 1
        if answer.returncode == 0:
            raise RuntimeError(f"sbatch gave no job's id, so look for its job in squeue: {said}")
        if self._refusals >= _MOST_IN_VAIN and not self._jobs and not connected:
            raise RuntimeError(f"sbatch refused the job: {said}")
        # The controller may be busy, or there is a limit on jobs.
        wait = min(2.0 ** (self._refusals - 1), _LONGEST_WAIT)
        self._next_try = time.monotonic() + wait
        if wait < _LONGEST_WAIT:
            LOG.warning("sbatch refused a job, and will be tried again in %g s: %s", wait, said)
        return False

    def _cancel(self, jobs: Sequence[_Job]) -> None:
        if jobs:
            with suppress(OSError):
                _call("scancel", *(job.id for job in jobs))

    def __exit__(self, *exception: Any) -> None:
        try:
            super().__exit__(*exception)  # type: ignore[no-untyped-call]
        finally:
            self._cancel([*self._jobs.values(), *self._unseen])
            for name in ("ca_file", "cert", "key"):
                with suppress(AttributeError, OSError):
                    getattr(self, f"_job_{name}").close()
            if not self._failed:
                shutil.rmtree(self._folder, ignore_errors=True)
