"""Local worker processes that can be killed and replaced one at a time."""

from __future__ import annotations

import contextlib
import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Any

from ..calls.attempt import Attempt, Fault, failure
from ..calls.killing import kill_tree
from ..calls.stack import Call
from ..log import LOG
from ..loops import paused
from .base import Answers, Named, pickled
from .caller import Caller
from .devices import GPUS, environments

# Loading the oracle is remarked on after this many seconds. With a time-out it may take as long as
# ten jobs, or else the least seconds.
_SLOW_LOADING, _LEAST_LOADING = 15.0, 30.0
# The seconds that workers get to unwind their loops when the run ends.
_UNWINDING = 20.0
_ENVIRONMENT = threading.Lock()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    kill_tree(os.getpid())
    os._exit(1)


def _interrupt(*_: object) -> None:
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    raise KeyboardInterrupt


def _serve(pipe: Any) -> None:
    """A worker's life: it loads the oracle, says how that went, and then answers jobs."""
    if sys.platform != "win32":
        # Its own group keeps the terminal's Ctrl-C away, and lets `kill_tree` reach its orphans.
        os.setsid()
        signal.signal(signal.SIGUSR2, _interrupt)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    # A spawned process would spawn its own children too, such as those of a data loader.
    multiprocessing.set_start_method(None, force=True)
    try:
        caller = pickle.loads(pipe.recv_bytes())
    except Exception as error:
        pipe.send(failure(error))
        return
    pipe.send(Attempt())
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while (job := pipe.recv()) is not None:
            pipe.send(caller(job))
    if sys.platform != "win32":
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    paused.drop()
    sys.stdout.flush()
    sys.stderr.flush()
    with contextlib.suppress(OSError):
        pipe.send(None)
    # Its parent kills it, and with it whatever it has started.
    threading.Event().wait()


@contextlib.contextmanager
def _inherited(environment: Mapping[str, str]) -> Iterator[None]:
    """A child imports the main module before our code runs, so it must be born with these."""
    with _ENVIRONMENT:
        before = {name: os.environ[name] for name in environment if name in os.environ}
        os.environ.update(environment)
        try:
            yield
        finally:
            for name in environment:
                del os.environ[name]
            os.environ.update(before)


class _Worker:
    """A process at the end of a pipe. An executor would lose all its workers when one dies."""

    def __init__(self, caller: bytes, environment: Mapping[str, str]) -> None:
        # A fork would inherit CUDA's state and Polars' threads, and neither survives that.
        context = multiprocessing.get_context("spawn")
        self.environment, self.loaded, self.born = environment, False, time.monotonic()
        self.pipe, theirs = context.Pipe()
        # No daemon, as those may not start the workers of a data loader.
        self.process = context.Process(target=_serve, args=(theirs,))
        with _inherited(environment):
            self.process.start()
        theirs.close()
        # Sending blocks until the process has started, which must not hold up the other workers.
        self._loading = threading.Thread(target=self.send, args=(caller,), daemon=True)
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
        return Attempt(fault=Fault.DIED, reason=reason)

    def unwind(self, busy: bool) -> None:
        self.send(pickle.dumps(None))
        if busy and sys.platform != "win32" and self.process.pid and self.process.is_alive():
            os.kill(self.process.pid, signal.SIGUSR2)

    def await_unwinding(self, deadline: float) -> None:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            while self.process.is_alive() and time.monotonic() < deadline:
                if self.pipe.poll(0.1) and self.pipe.recv() is None:
                    return

    def kill(self) -> None:
        if self.process.pid is not None:
            kill_tree(self.process.pid)
        self.process.join()
        self._loading.join()
        self.pipe.close()


class Processes(Named):
    def __init__(
        self, count: int, caller: Caller, gpus_per_job: int | None, timeout: float | None
    ) -> None:
        self._caller, self._oracle = pickled(caller), repr(caller.oracle)
        self._patience = math.inf if timeout is None else max(_LEAST_LOADING, 10 * timeout)
        self._remarked = False
        shares = {
            f"worker {slot}" + (f" (GPU {share[GPUS]})" if share.get(GPUS) else ""): share
            for slot, share in enumerate(environments(count, gpus_per_job))
        }
        super().__init__(shares)
        self._serve(caller)
        self.crowded = len({share.get(GPUS) for share in shares.values()}) < count
        self._workers: dict[str, _Worker] = {}
        try:
            for name, share in shares.items():
                self._workers[name] = _Worker(self._caller, share)
            while not any(map(self._ready, self._names)):
                self.wait(0.2)
        except BaseException:
            self.close("")
            raise

    def _ready(self, worker: str) -> bool:
        return self._workers[worker].loaded

    def _begin(self, worker: str, job: Call) -> None:
        self._workers[worker].send(pickle.dumps(job))

    def wait(self, seconds: float) -> Answers:
        self._hand_out()
        answered = wait([worker.pipe for worker in self._workers.values()], seconds)
        finished = []
        for name, worker in list(self._workers.items()):
            heard = worker.pipe in answered or not worker.process.is_alive()
            if not worker.loaded:
                self._check_loading(name, worker.receive() if heard else None)
            elif heard:
                answer = replace(worker.receive(), worker=name)
                # A CUDA error leaves its process unable to run any later job.
                if answer.fault is Fault.RAISED and "CUDA error" in answer.reason:
                    answer.fault = Fault.DIED
                finished += [(self._busy.pop(name), answer)] if name in self._busy else []
                if answer.fault is Fault.DIED:
                    self.renew(name)
        self._hand_out()
        return finished

    def _check_loading(self, name: str, answer: Attempt | None) -> None:
        worker = self._workers[name]
        waited = self.now() - worker.born
        if answer is not None and answer.fault is None:
            worker.loaded = True
        elif answer is not None or waited > self._patience:
            reason = answer.reason if answer else f"it still hung after {waited:.0f} s"
            self._workers.pop(name).kill()
            self._names.remove(name)
            if not self._names:
                raise RuntimeError(
                    f"a worker could not load the oracle {self._oracle} ({reason}). It must be "
                    "importable, and a script must call run() under `if __name__ == '__main__':`"
                )
            LOG.warning("Going on without %s, which could not load the oracle (%s).", name, reason)
        elif waited > _SLOW_LOADING and not self._remarked:
            self._remarked = True
            LOG.warning("Waiting: %s is still importing the oracle %s.", name, self._oracle)

    def renew(self, worker: str) -> bool:
        if worker in self._busy or self.gone(worker):
            return False
        self._workers[worker].kill()
        self._workers[worker] = _Worker(self._caller, self._workers[worker].environment)
        return True

    def stop(self, job: Call) -> bool:
        worker = self.worker_of(job)
        del self._busy[worker]
        return self.renew(worker)

    def close(self, search: str) -> None:
        holding = {name: w for name, w in self._workers.items() if self.loops and w.loaded}
        try:
            for name, worker in holding.items():
                worker.unwind(name in self._busy)
            deadline = self.now() + _UNWINDING
            for worker in holding.values():
                worker.await_unwinding(deadline)
        finally:
            while self._workers:
                self._workers.popitem()[1].kill()
