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
from multiprocessing.connection import wait
from typing import Any

from .._spec.jobs import Job
from .attempt import Attempt, Fault, Oracle, attempt, failure
from .workers import Finished, Workers, pickled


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


def _serve(pipe: Any, metric: str, gpu: str | None, threads: int) -> None:
    """A worker's life: it loads the oracle, says how that went, and then answers jobs."""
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
    try:
        oracle = pickle.loads(pipe.recv_bytes())
    except Exception as error:
        pipe.send(failure(error))
        return
    pipe.send(Attempt())
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(attempt(oracle, pipe.recv(), metric))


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
    """A process at the end of a pipe. An executor would lose all its workers when one dies."""

    def __init__(self, oracle: bytes, metric: str, gpu: str | None, threads: int) -> None:
        # A fork would inherit CUDA's state and Polars' threads, and neither survives that.
        context = multiprocessing.get_context("spawn")
        self.gpu, self.loaded = gpu, False
        self.pipe, theirs = context.Pipe()
        # No daemon, as those may not start the workers of a data loader.
        self.process = context.Process(target=_serve, args=(theirs, metric, gpu, threads))
        self.process.start()
        theirs.close()
        # Sending blocks until the process has started, which must not hold up the other workers.
        self._loading = threading.Thread(target=self.send, args=(oracle,), daemon=True)
        self._loading.start()

    def send(self, message: bytes) -> None:
        # If it has died, `receive` says so.
        with contextlib.suppress(OSError):
            self.pipe.send_bytes(message)

    def receive(self) -> Attempt:
        """Its answer, once it has one or has died."""
        with contextlib.suppress(EOFError, OSError):
            # Its own children may hold the pipe open after its death.
            if self.process.is_alive() or self.pipe.poll():
                return self.pipe.recv()  # type: ignore[no-any-return]
        self.process.join(1)
        reason = f"WorkerDied: its process ended with exit code {self.process.exitcode}"
        return Attempt(fault=Fault.LOST, reason=reason)

    def kill(self) -> None:
        if self.process.pid is not None:
            _kill(self.process.pid)
        self.process.kill()
        self.process.join()
        self._loading.join()
        self.pipe.close()


class Processes(Workers):
    """`count` processes, which take the visible GPUs in turn."""

    def __init__(self, count: int, oracle: Oracle, metric: str) -> None:
        self._oracle, self._name = pickled(oracle), repr(oracle)
        self._metric, self._count = metric, count
        self._threads = max(1, (os.cpu_count() or 1) // count)
        self._idle: list[_Worker] = []
        self._busy: dict[int, tuple[Job, _Worker]] = {}
        gpus: list[str | None] = [*visible_gpus()] or [None]
        try:
            self._idle.extend(self._start(gpus[slot % len(gpus)]) for slot in range(count))
            for worker in self._idle:
                self._await_loading(worker)
        except BaseException:
            self.close()
            raise

    def _start(self, gpu: str | None) -> _Worker:
        return _Worker(self._oracle, self._metric, gpu, self._threads)

    def _await_loading(self, worker: _Worker) -> None:
        if (answer := worker.receive()).fault is not None:
            raise RuntimeError(
                f"a worker could not load the oracle {self._name} ({answer.reason}). It must be "
                "importable, and a script must call run() under `if __name__ == '__main__':`"
            )
        worker.loaded = True

    def slots(self) -> int:
        return self._count

    def submit(self, job: Job) -> None:
        worker = self._idle.pop(0)
        self._busy[job.id] = job, worker
        if worker.loaded:
            worker.send(pickle.dumps(job))

    def wait(self, seconds: float) -> Finished:
        answered = wait([worker.pipe for _, worker in self._busy.values()], seconds)
        finished = []
        for job, worker in list(self._busy.values()):
            if worker.pipe not in answered and worker.process.is_alive():
                continue
            answer = worker.receive()
            if not worker.loaded and answer.fault is None:
                worker.loaded = True
                worker.send(pickle.dumps(job))
                continue
            finished.append((job, answer))
            # A CUDA error leaves its process unable to run any later job.
            if not worker.loaded or answer.fault is Fault.LOST or "CUDA error" in answer.reason:
                self.stop(job)
            else:
                self._idle.append(self._busy.pop(job.id)[1])
        return finished

    def starting(self, job: Job) -> bool:
        return not self._busy[job.id][1].loaded

    def stop(self, job: Job) -> bool:
        _, worker = self._busy.pop(job.id)
        worker.kill()
        self._idle.append(self._start(worker.gpu))
        return True

    def close(self) -> None:
        workers = [*self._idle, *(worker for _, worker in self._busy.values())]
        self._idle, self._busy = [], {}
        for worker in workers:
            worker.kill()
