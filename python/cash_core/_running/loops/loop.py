"""A generator as an oracle: one training loop, paused between jobs. It runs on the worker."""

from __future__ import annotations

import contextvars
import functools
import inspect
import math
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from ..._engine import READ_START, many_digits
from ..._spec.arguments import number
from ..._spec.jobs import Job
from ..._spec.summary import Summary
from ..calls.attempt import Attempt, LoopState, MisuseError, NoScoreError, read
from ..calls.workspace import Workspace, saved_progress
from . import trackers
from .reports import REPORTS

# Fidelities that are summed from fractions fall a hair short.
_CLOSE = 1e-9
# A report this many times beyond the top rung counts in another unit.
_FAR_BEYOND = 2.0


class AfterLastScoreError(Exception):
    """Its cause was raised by what follows a loop's last score, such as saving the model."""


def _function(oracle: Any) -> Any:
    while isinstance(oracle, functools.partial):
        oracle = oracle.func
    return oracle if inspect.isroutine(oracle) else type(oracle).__call__


def is_loop(oracle: Any) -> bool:
    """As far as can be told without calling it."""
    return inspect.isgeneratorfunction(_function(oracle))


def reports(oracle: Any) -> bool:
    """Whether it may be a function that `reporting` wraps."""
    return not is_loop(oracle) or hasattr(_function(oracle), "__wrapped__")


class Loop:
    def __init__(self, oracle: Callable[[Job], Any], job: Job, summary: Summary, own_thread: bool):
        arm = job._folder.of_arm(job._search, job.arm) if job.start else None
        # A loop over examples has nothing to load: it can begin at any.
        self._stateless, metric = summary.kind == "mean", summary.metric
        self._saved = None if self._stateless else arm and saved_progress(arm, job.seed, job.start)
        self._reached: float = (
            self._saved["reached"] if self._saved else job.start * self._stateless
        )
        self._workspace = Workspace(job, job.start if self._saved or self._stateless else 0)
        self._summary = REPORTS[summary.kind](summary, self._workspace)
        if isinstance(job.final_fidelity, int) and self._reached % 1 == 0:
            self._reached = int(self._reached)
        whole = replace(job, start=self._reached, fidelity=job.final_fidelity)
        self._oracle, self._job, self._metric = oracle, whole._in(self._workspace), metric
        self._final, self._served = job.final_fidelity, job.start
        self._steps: Generator[Any, None, None] | None = None
        self._value: Any = self._saved["value"] if self._saved else None
        # One that ended at the top rung goes on, once an edit has made the training longer.
        self._ended = bool(
            self._saved
            and self._saved["ended"]
            and self._reached < self._saved.get("final", job.start) * (1 - _CLOSE)
        )
        # Its first report from scratch, as a fidelity and a score; and its longest step.
        self._first: list[float] | None = self._saved["first"] if self._saved else None
        self._step: float = self._saved["step"] if self._saved else 0
        self._reports, self._trained, self._restarted = 0, 0.0, job.start > 0 and not self._reached
        # Whether its reports name their fidelity, and whether it saved before each of them.
        self._pairs, self._saves, self._stamp = True, True, self._workspace.stamp()
        # PyTorch's mode belongs to the thread, and a loop may pause inside `no_grad`.
        self._gradients: bool | None = None
        self._running, self._closed, self._home = False, False, threading.get_ident()
        self._thread = _own_thread() if own_thread else None
        self._context = contextvars.copy_context()

    def serves(self, job: Job) -> bool:
        """Another attempt may have taken the arm further, or the search may have let it go."""
        return job.start == self._served > 0

    def reachable(self) -> bool:
        return self._thread is not None or self._home == threading.get_ident()

    def advance(self, job: Job) -> Attempt:
        """Runs until it has reported the job's fidelity, or has ended."""
        if self._thread is None:
            attempt = self._run_to(job.fidelity)
        else:
            attempt = self._thread.submit(self._context.run, self._run_to, job.fidelity).result()
        self._summary.close(job, attempt)
        attempt.loop = LoopState(self._trained, self._reached, self._restarted, self._ended)
        if self._saved and self._steps is None:
            # Its snapshot had come this far already.
            attempt.loop.progress = self._saved
        elif self._resumable():
            attempt.loop.progress = {
                "reached": self._reached,
                "ended": self._ended,
                "final": self._final,
                "first": self._first,
                "step": self._step,
                "value": attempt.metrics | {self._metric: attempt.score},
            }
        attempt.folder = self._workspace.snapshot(last=self._ended)
        self._served, self._trained, self._restarted = job.fidelity, 0.0, False
        return attempt

    def _resumable(self) -> bool:
        """One that goes by `job.start` must have saved just what it reported. One that keeps its
        own count must say where it is."""
        if self._stateless:
            return bool(self._job._reads & READ_START)
        if not self._workspace.stamp():
            return False
        return self._saves if self._job._reads & READ_START else self._pairs

    def _run_to(self, fidelity: float) -> Attempt:
        with self._own_mode():
            while not (self._ended or self._closed) and self._reached < fidelity * (1 - _CLOSE):
                if self._steps is None:
                    self._runs = trackers.open_runs()
                    self._steps = self._begin()
                try:
                    self._take(next(self._steps))
                except StopIteration:
                    self._ended = True
            # A tensor that it yielded may change as it runs on.
            attempt = read(self._value, self._metric)
            if not (self._ended or self._closed) and self._reached >= self._final * (1 - _CLOSE):
                self._finish()
            return attempt

    def _begin(self) -> Generator[Any, None, None]:
        steps = self._oracle(self._job)
        if not isinstance(steps, Generator):
            raise NoScoreError(f"the oracle gave a generator before, and now {steps!r}")
        return steps

    def _take(self, value: Any) -> None:
        paired = isinstance(value, tuple) and len(value) == 2
        if self._stateless and not self._reports and not self._job._reads & READ_START:
            self._reached, self._restarted = 0, self._reached > 0
        reached = self._reached + 1
        if paired:
            reached, value = _fidelity(value[0]), value[1]
        if not self._reports:
            reached = self._take_first(reached, value, paired)
        if not self._reached <= reached < math.inf:
            raise MisuseError(
                f"a loop reported the fidelity {reached:g} after {self._reached:g}. A pair is "
                "(fidelity, score), and `report` takes (score, fidelity)"
            )
        if reached >= _FAR_BEYOND * self._final:
            raise MisuseError(
                f"a loop reported the fidelity {reached:g}, and the top rung is {self._final:g}. "
                "Count both in one unit, such as epochs: mend the loop, or `fidelities`"
            )
        self._summary.take(self._reached, reached, value)
        self._step = max(self._step, reached - self._reached)
        self._trained += reached - self._reached
        self._reached, self._value, self._reports = reached, value, self._reports + 1
        self._pairs &= paired
        if self._saves and self._job._reads & READ_START:
            stamp, self._stamp = self._stamp, self._workspace.stamp()
            self._saves = stamp != self._stamp

    def _take_first(self, reached: float, value: Any, paired: bool) -> float:
        """Finds out where it began. Returns the fidelity of this report."""
        score = read(value, self._metric).score
        if self._saved is None or self._first is None:
            self._first = [reached, score]
        elif paired and reached <= self._first[0]:
            self._reached, self._restarted = 0, self._saved["reached"] > reached
        elif score == self._first[1] != self._saved["value"][self._metric] and many_digits(score):
            raise MisuseError(
                f"a loop that was to resume at {self._reached:g} gave the score of its first "
                "report again. It must load what it saved in job.folder, or not read job.start"
            )
        elif paired and reached <= self._reached:
            # It saves less often than it reports.
            self._reached = max(0, reached - self._step)
        return reached

    def _finish(self) -> None:
        """Runs what follows the last score."""
        assert self._steps is not None
        try:
            for value in self._steps:
                # A framework may evaluate once more, at the same fidelity.
                paired = isinstance(value, tuple) and len(value) == 2
                if not paired or _fidelity(value[0]) > self._reached:
                    raise MisuseError(
                        f"a loop had more to give after {self._reports} report(s), which had "
                        f"brought it to the top rung, {self._final:g}. It must end there. If it "
                        "reports more than once for each unit of fidelity, give the fidelity with "
                        "each score, or count `fidelities` in reports"
                    )
        except MisuseError:
            raise
        except Exception as error:
            raise AfterLastScoreError from error
        self._ended = True

    def close(self) -> None:
        """Unwinds it, so that its `with` and `finally` blocks run."""
        running, self._closed = self._running, True
        if self._thread is None:
            self._unwind()
        else:
            # After Ctrl-C it is in the middle of an epoch, and ends at its next report.
            self._thread.submit(self._context.run, self._unwind)
            self._thread.shutdown(wait=not running)

    def _unwind(self) -> None:
        # Its own clean-up is no fault of the job that needs the room.
        with self._own_mode(), suppress(Exception, SystemExit):
            if self._steps is not None:
                paused = getattr(self._steps, "gi_frame", None) is not None
                with trackers.ending(self._runs, paused, self._ended):
                    self._steps.close()
        self._steps = None
        self._workspace.discard()

    @contextmanager
    def _own_mode(self) -> Iterator[None]:
        """Callbacks run between its jobs, and so do other loops if the user allows it."""
        outside = _set_gradients(self._gradients)
        self._running = True
        try:
            yield
        finally:
            self._running = False
            self._gradients = _set_gradients(True if outside is None else outside)


def _set_gradients(enabled: bool | None) -> bool | None:
    """Returns the mode as it was, or None if PyTorch is not in use."""
    torch = sys.modules.get("torch")
    if not hasattr(torch, "set_grad_enabled") or torch is None:
        return None
    before: bool = torch.is_grad_enabled()
    torch.set_grad_enabled(before if enabled is None else enabled)
    return before


def _fidelity(value: Any) -> float:
    try:
        return number("the fidelity that a loop reports", value)
    except (TypeError, ValueError) as error:
        raise MisuseError(f"{error}. A pair is (fidelity, score)") from None


def _own_thread() -> ThreadPoolExecutor:
    """On it Dask's `get_worker` works as in a task."""
    state = getattr(sys.modules.get("distributed.utils"), "thread_state", None)
    values = {} if state is None else dict(vars(state))
    return ThreadPoolExecutor(1, "cash-core-loop", lambda: values and vars(state).update(values))
