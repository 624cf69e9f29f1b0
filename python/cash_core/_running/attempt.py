"""One call of the oracle, and what came of it. This part runs on the worker."""

from __future__ import annotations

import errno
import numbers
import time
import traceback
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from .._spec.arguments import floats
from .._spec.jobs import Job, whole_run
from ..checkpoints import MissingCheckpointError
from . import loops

Oracle = Callable[[Job], Any]


class Fault(Enum):
    """What went wrong, which decides whether to try again."""

    RAISED = auto()
    TIMED_OUT = auto()
    # Its process ended, or had to be replaced, which may be no fault of the job.
    DIED = auto()
    OUT_OF_MEMORY = auto()
    DISK_FULL = auto()
    NO_CHECKPOINT = auto()
    NO_SCORE = auto()
    RETURNED_NONE = auto()
    DIVERGED = auto()


class NoScoreError(ValueError):
    """The oracle ran, but gave nothing that can be read as the score."""


class Sourced(dict[str, float]):
    """Numbers that were read out of text, and a sentence on where the score was."""

    source = ""


@dataclass(slots=True)
class Attempt:
    """A score, or a fault. Only text and numbers, so that it can always be sent back."""

    score: float = float("nan")
    cost: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0
    fault: Fault | None = None
    reason: str = ""
    trace: str = ""
    source: str = ""
    worker: str = ""
    # Of a loop: the fidelity that really ran, and the arms whose paused loops were dropped.
    trained: float | None = None
    dropped: Sequence[int] = ()


@dataclass(frozen=True)
class Caller:
    """An oracle, and how to read it. Calling this never raises an error of the oracle's."""

    oracle: Oracle
    metric: str = "score"
    max_paused: int = 0

    def __call__(self, job: Job) -> Attempt:
        attempt = self._try(job)
        if attempt.fault is Fault.OUT_OF_MEMORY and (dropped := loops.drop(job._search)):
            # It was the paused loops that held the memory.
            attempt = self._try(job)
            attempt.dropped = [*dropped, *attempt.dropped]
        return attempt

    def _try(self, job: Job) -> Attempt:
        started = time.perf_counter()
        try:
            value = loops.resume(job) or self.oracle(job)
            if type(value) is float:
                attempt = Attempt(value)
            elif isinstance(value, loops.Loop | Generator):
                attempt = self._advance(job, value)
            else:
                attempt = _read(value, self.metric)
        except (Exception, SystemExit) as error:
            return failure(error)
        attempt.seconds = time.perf_counter() - started
        return attempt

    def _advance(self, job: Job, loop: loops.Loop | Generator[Any, None, None]) -> Attempt:
        if job.vector is not None:
            raise NoScoreError("a generator needs plain fidelities, and cannot serve Rungs")
        if isinstance(loop, Generator):
            # It has not begun. The one that runs is asked for all of the training.
            loop.close()
            loop = loops.Loop(self.oracle(whole_run(job)))
        try:
            trained = loop.advance(job.fidelity)
            attempt = _read(loop.value, self.metric)
        except BaseException:
            loop.close()
            raise
        attempt.trained, attempt.dropped = trained, loops.pause(job, loop, self.max_paused)
        return attempt


def failure(error: BaseException, fault: Fault | None = None) -> Attempt:
    return Attempt(
        fault=fault or _classify(error),
        reason=f"{type(error).__name__}: {error}"[:2000],
        trace="".join(traceback.format_exception(error)),
    )


def _classify(error: BaseException) -> Fault:
    if isinstance(error, NoScoreError):
        return Fault.NO_SCORE
    if isinstance(error, MissingCheckpointError):
        return Fault.NO_CHECKPOINT
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Fault.DISK_FULL
    # PyTorch raises a RuntimeError that says so.
    said = any(words in str(error) for words in ("out of memory", "can't allocate memory"))
    return Fault.OUT_OF_MEMORY if said or isinstance(error, MemoryError) else Fault.RAISED


def _read(value: Any, metric: str) -> Attempt:
    """An oracle returns the score, or a mapping with the score, maybe the cost, and more."""
    if isinstance(value, Mapping) and metric not in value:
        raise NoScoreError(f"the oracle reported no {metric!r}; the names seen are {list(value)}")
    if (value[metric] if isinstance(value, Mapping) else value) is None:
        reason = "NoScore: the oracle gave None. Does it lack a return, or a yield?"
        return Attempt(fault=Fault.RETURNED_NONE, reason=reason)
    if not isinstance(value, Mapping):
        return Attempt(_one("the score", value))
    cost = (
        None if metric == "cost" or value.get("cost") is None else _one("the cost", value["cost"])
    )
    if cost is not None and not 0 < cost < float("inf"):
        raise NoScoreError(f"the cost must be positive and finite, got {cost}")
    others = {
        str(name): float(other)
        for name, other in value.items()
        if name not in (metric, "cost")
        and (isinstance(other, numbers.Real) or getattr(other, "ndim", None) == 0)
    }
    source = value.source if isinstance(value, Sourced) else ""
    return Attempt(_one(metric, value[metric]), cost, others, source=source)


def _one(name: str, value: Any) -> float:
    try:
        return float(floats(name, value).item())
    except (TypeError, ValueError):
        raise NoScoreError(f"the oracle must give one number for {name}, got {value!r}") from None
