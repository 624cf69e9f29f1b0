"""Any framework's `fit` as a loop that can be paused, through one callback.

>>> import cash_core as cc
>>> from cash_core.loops import reporting
>>> @reporting
... def train(job, report):
...     for epoch in range(1, job.final_fidelity + 1):
...         report(job.config["capacity"] * (1 - 0.5 / epoch))
>>> el = cc.Eliminator([1.0, 3.0, 2.0], fidelities=9, epsilon=0.01, direction="maximize")
>>> el.run(train).best
1
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

from greenlet import getcurrent, greenlet

from ._running.calls.attempt import MisuseError, NoScoreError
from ._running.loops import lightning
from ._spec.jobs import Job

__all__ = ["lightning_callback", "reporting"]


class _Dropped(BaseException):
    """Unwinds a training that is no longer wanted. No `except Exception` holds it up."""


def _steps(
    fit: Callable[[Callable[..., None]], object], final: float | None
) -> Generator[Any, None, None]:
    """`fit` has a stack of its own in this very thread, so it sees the thread's settings."""
    thread, dropped, watch = threading.get_ident(), False, lightning.Watch(final)

    def report(score: Any, fidelity: float | None = None) -> None:
        if dropped:
            raise _Dropped
        if threading.get_ident() != thread:
            raise MisuseError("report must be called in the thread that called the function")
        if watch.counts():
            fidelity = watch.epochs() if fidelity is None else fidelity
            caller.switch(score if fidelity is None else (fidelity, score))

    training = greenlet(functools.partial(fit, report))
    training.gr_context, training.lightning = getcurrent().gr_context, watch
    try:
        while True:
            caller = training.parent = getcurrent()
            value = training.switch()
            if training.dead:
                return
            yield value
    finally:
        dropped = True
        if training:
            training.parent = getcurrent()
            watch.detach_loggers()
            with suppress(_Dropped):
                training.throw(_Dropped)


def reporting(fit: Callable[..., object]) -> Callable[..., Generator[Any, None, None]]:
    """Makes an oracle of `fit(job, report)`, which trains to `job.final_fidelity` in one go.

    It calls `report(score)` after each unit of fidelity, or `report(score, fidelity)` whenever it
    likes. That call returns when the search wants more, so the schedule and the logs are those of
    one unbroken run. `fit` may be a method, and may take further arguments.
    """

    @functools.wraps(fit)
    def train(*arguments: Any, **named: Any) -> Generator[Any, None, None]:
        jobs = [at for at, each in enumerate(arguments) if isinstance(each, Job)]
        after = jobs[0] + 1 if jobs else len(arguments)
        yield from _steps(
            lambda report: fit(*arguments[:after], report, *arguments[after:], **named),
            arguments[jobs[0]].final_fidelity if jobs else None,
        )

    return train


def lightning_callback(report: Callable[..., None], monitor: str) -> Any:
    """A Lightning callback that reports the metric `monitor` after each validation of `fit`, with
    the epochs that have run. `report` is the one that `reporting` gives your function."""

    def on_validation_end(_: Any, trainer: Any, pl_module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            if monitor not in (logged := trainer.callback_metrics):
                raise NoScoreError(f"the module logged no {monitor!r}, only {list(logged)}")
            report(float(logged[monitor]), lightning.epochs_done(trainer))

    return lightning.callback_with("Report", on_validation_end=on_validation_end)
