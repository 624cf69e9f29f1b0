"""One call of the oracle. This part runs on the worker."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from ..._engine import READ_FIDELITY, READ_START
from ..._spec.jobs import Job
from ..._spec.summary import Summary
from ..calls.attempt import Attempt, Fault, NoScoreError, Run, classify, failure, read, read_each
from ..calls.stack import Call, Outcome, Stack
from ..calls.workspace import Workspace
from ..loops import paused
from ..loops.loop import AfterLastScoreError, Loop, reports

Oracle = Callable[[Job], Any]


@dataclass(frozen=True)
class Caller:
    """An oracle, and how to read it. Calling this never raises an error of the oracle's."""

    oracle: Oracle
    summary: Summary = Summary()  # noqa: RUF009
    # How many loops stay paused in a process while another runs there.
    max_paused: int = 0
    # Whether the oracle is known to be a generator.
    loops: bool = False
    # Whether a loop's next job can be brought to the process where it is paused.
    keeps: bool = True
    # Whether jobs come on the threads of an executor, which has other work too.
    pooled: bool = False

    def __call__(self, job: Call) -> Attempt:
        if isinstance(job, Stack):
            return self._call_stack(job)
        dropped: list[tuple[Run, int]] = []
        attempt = self._try(job, dropped)
        if attempt.fault is Fault.OUT_OF_MEMORY and (others := paused.drop(job._search)):
            # It was the paused loops that held the memory.
            dropped += others
            attempt = self._try(job, dropped)
        attempt.dropped = dropped
        return attempt

    def _call_stack(self, stack: Stack) -> Attempt:
        def attempt(outcome: Outcome) -> Attempt:
            try:
                if isinstance(outcome.value, Exception):
                    raise outcome.value
                own = read(outcome.value, self.summary.metric)
            except Exception as error:
                own = failure(error)
            own.seconds, own.shape = outcome.seconds, outcome.shape
            return own

        try:
            outcomes = self.oracle._call_stack(list(map(self._given, stack.jobs)))  # type: ignore[attr-defined]
        except Exception as error:
            return failure(error)
        return Attempt(parts=list(map(attempt, outcomes)))

    def _given(self, job: Job) -> Job:
        return replace(job, _summary=self.summary) if self.summary.kind == "best" else job

    def _try(self, job: Job, dropped: list[tuple[Run, int]]) -> Attempt:
        started = time.perf_counter()
        try:
            attempt = None if self.loops else self._call(job)
            if attempt is None:
                with paused.SOLE if self.pooled and not self.max_paused else nullcontext():
                    started = time.perf_counter()
                    attempt = self._advance(job, dropped)
        except AfterLastScoreError as error:
            cause = error.__cause__ or error
            fault = classify(cause)
            return failure(cause, Fault.AFTER_LAST_SCORE if fault is Fault.RAISED else fault)
        except (Exception, SystemExit) as error:
            # Lightning answers Ctrl-C with sys.exit.
            if isinstance(error, SystemExit) and isinstance(error.__context__, KeyboardInterrupt):
                raise error.__context__ from None
            attempt = failure(error)
        attempt.seconds = time.perf_counter() - started
        return attempt

    def _call(self, job: Job) -> Attempt | None:
        """None if the oracle turns out to give generators."""
        if paused.holds(job._search):
            return None
        workspace = Workspace(job, job.start)
        try:
            mean, given = self.summary.kind == "mean", self._given(job)._in(workspace)
            value = self.oracle(given)
            if type(value) is float and not mean:
                attempt = Attempt(value)
            elif isinstance(value, Generator):
                # It has not begun. The one that runs is asked for all of the training.
                value.close()
                return None
            else:
                attempt = (read_each if mean else read)(value, self.summary.metric)
            attempt.ignored_fidelity = not given._reads & READ_FIDELITY
            attempt.ignored_start = not given._reads & READ_START
            attempt.folder = workspace.snapshot(last=True)
            return attempt
        finally:
            workspace.discard()

    def _advance(self, job: Job, dropped: list[tuple[Run, int]]) -> Attempt:
        if job.vector is not None:
            raise NoScoreError("a generator needs plain fidelities, and cannot serve Rungs")
        loop = paused.take(job)
        dropped += paused.make_room(job._search, self.max_paused)
        if loop is None:
            # Loops that share a process at least keep their thread-local state apart.
            shares = self.max_paused > 0 and reports(self.oracle)
            loop = Loop(self.oracle, job, self.summary, own_thread=shares or self.pooled)
        try:
            attempt = loop.advance(job)
        except BaseException:
            loop.close()
            raise
        assert attempt.loop is not None
        attempt.loop.paused = self.keeps and not attempt.loop.ended
        if attempt.loop.paused:
            paused.keep(job, loop)
        else:
            loop.close()
        return attempt
