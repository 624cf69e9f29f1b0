"""Any framework's `fit` as a loop that can be paused, through one callback.

>>> import cash_core as cc
>>> from cash_core.loops import reporting
>>> @reporting
... def train(job, report):
...     for epoch in range(1, job.final_fidelity + 1):
...         report(job.config["capacity"] * (1 - 0.5 / epoch))
>>> cc.Eliminator([1.0, 3.0, 2.0], fidelities=9, epsilon=0.01).run(train).best
1
"""

from __future__ import annotations

import functools
import queue
import threading
from collections.abc import Callable, Generator
from typing import Any

from ._spec.jobs import Job

__all__ = ["reporting"]


class _Dropped(BaseException):
    """Unwinds a training that is no longer wanted. No `except Exception` holds it up."""


class _Training:
    """It has a thread for its stack, and runs only while the worker waits for it."""

    def __init__(self, fit: Callable[[Callable[..., None]], object], final: float) -> None:
        self._fit, self._final, self._reached = fit, final, 0.0
        self._reports: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        self._go_on: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._closed = self._paused = False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def _run(self) -> None:
        try:
            self._fit(self._report)
            self._reports.put((None, StopIteration()))
        except BaseException as error:
            self._reports.put((None, error))

    def _report(self, score: Any, fidelity: float | None = None) -> None:
        if not self._closed:
            self._reached = self._reached + 1 if fidelity is None else fidelity
            self._reports.put(((self._reached, score), None))
            # After its last report it may run on, to save its model and close its logs.
            if self._go_on.get() or self._reached >= self._final:
                return
        raise _Dropped

    def steps(self) -> Generator[Any, None, None]:
        self._thread.start()
        try:
            while True:
                report, error = self._reports.get()
                if isinstance(error, StopIteration):
                    return
                if error is not None:
                    raise error
                self._paused = True
                yield report
                self._paused = False
                self._go_on.put(True)
        finally:
            self._closed = True
            self._go_on.put(False)
            # After Ctrl-C it is in the middle of an epoch, and ends at its next report.
            if self._paused:
                self._thread.join()


def reporting(
    fit: Callable[[Job, Callable[..., None]], object],
) -> Callable[[Job], Generator[Any, None, None]]:
    """Makes an oracle of `fit(job, report)`, which trains to `job.final_fidelity` in one go.

    It calls `report(score)` after each unit of fidelity, or `report(score, fidelity)` whenever it
    likes. That call blocks until the search wants more, so the schedule and the logs are those of
    one unbroken run.
    """

    @functools.wraps(fit)
    def train(job: Job) -> Generator[Any, None, None]:
        yield from _Training(functools.partial(fit, job), job.final_fidelity).steps()

    return train
