"""Local worker processes that can be killed and replaced one at a time."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor

from .._jobs import Job
from .attempt import Attempt, Fault, Oracle, attempt
from .workers import Futures, pickled

_oracle: Oracle


def _kill(pid: int) -> None:
    """Kills a worker together with whatever it started: data loaders, training scripts."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    _kill(os.getpid())
    os._exit(1)


def _load(oracle: bytes, gpu: str | None, threads: int) -> None:
    """Sets up a new worker."""
    global _oracle
    if sys.platform != "win32":
        # Its own group keeps the terminal's Ctrl-C away, and lets `_kill` reach its children.
        os.setsid()
    threading.Thread(target=_die_with_parent, daemon=True).start()
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = str(threads)
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(threads)
    _oracle = pickle.loads(oracle)


def _attempt(job: Job, metric: str) -> Attempt:
    return attempt(_oracle, job, metric)


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, found without starting CUDA."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        listed = [gpu.strip() for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",")]
    elif shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, check=False)
        listed = answer.stdout.split() if answer.returncode == 0 else []
    else:
        listed = []
    return [gpu for gpu in listed if gpu not in ("", "-1")]


class _Worker:
    """A pool of one process, so that its death breaks no other job."""

    def __init__(self, oracle: bytes, gpu: str | None, threads: int) -> None:
        self.gpu = gpu
        # A fork would inherit CUDA's state and Polars' threads, and neither survives that.
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.loaded = self.pool.submit(_load, oracle, gpu, threads)
        self._processes = list(self.pool._processes.values())

    def kill(self) -> None:
        for process in self._processes:
            if process.pid is not None:
                _kill(process.pid)
            process.kill()
        self.pool.shutdown(cancel_futures=True)


class Processes(Futures):
    """`count` processes, which take the visible GPUs in turn."""

    def __init__(self, count: int, oracle: Oracle, metric: str) -> None:
        super().__init__()
        self._oracle, self._metric, self._count = pickled(oracle), metric, count
        self._threads = max(1, (os.cpu_count() or 1) // count)
        gpus = visible_gpus()
        self._idle: list[_Worker] = []
        self._busy: dict[int, _Worker] = {}
        try:
            for slot in range(count):
                self._idle.append(self._spawn(gpus[slot % len(gpus)] if gpus else None))
            for worker in self._idle:
                worker.loaded.result()
        except BaseException as error:
            self.close()
            if not isinstance(error, Exception):
                raise
            raise RuntimeError(
                f"a worker could not load the oracle {oracle!r}: {error}. It must be importable "
                "from a module, and a script must call run() under `if __name__ == '__main__':`"
            ) from error

    def _spawn(self, gpu: str | None) -> _Worker:
        return _Worker(self._oracle, gpu, self._threads)

    def _replace(self, worker: _Worker) -> _Worker:
        worker.kill()
        return self._spawn(worker.gpu)

    def slots(self) -> int:
        return self._count

    def _start(self, job: Job) -> Future[Attempt]:
        worker = self._busy[job.id] = self._idle.pop(0)
        try:
            return worker.pool.submit(_attempt, job, self._metric)
        except BrokenExecutor:
            worker = self._busy[job.id] = self._replace(worker)
            return worker.pool.submit(_attempt, job, self._metric)

    def _read(self, job: Job, future: Future[Attempt]) -> Attempt:
        outcome, worker = super()._read(job, future), self._busy.pop(job.id)
        # A CUDA error leaves its process unable to run any later job.
        spoilt = outcome.fault is Fault.LOST or "CUDA error" in outcome.reason
        self._idle.append(self._replace(worker) if spoilt else worker)
        return outcome

    def starting(self, job: Job) -> bool:
        return not self._busy[job.id].loaded.done()

    def stop(self, job: Job) -> bool:
        del self._futures[job.id]
        self._idle.append(self._replace(self._busy.pop(job.id)))
        return True

    def close(self) -> None:
        for worker in (*self._busy.values(), *self._idle):
            worker.kill()
