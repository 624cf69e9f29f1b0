"""One call of the oracle, and what came of it. This part runs on the worker."""

from __future__ import annotations

import errno
import numbers
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from .._spec.arguments import floats
from .._spec.jobs import Job
from ..checkpoints import MissingCheckpointError

Oracle = Callable[[Job], Any]


class Fault(Enum):
    """What went wrong, which decides whether to try again."""

    RAISED = auto()
    LOST = auto()
    OUT_OF_MEMORY = auto()
    DISK_FULL = auto()
    NO_CHECKPOINT = auto()
    NO_SCORE = auto()


class NoScoreError(ValueError):
    """The oracle ran, but gave nothing that can be read as the score."""


@dataclass(frozen=True)
class Attempt:
    """A score, or a fault. Only text and numbers, so that it can always be sent back."""

    score: float = float("nan")
    cost: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0
    fault: Fault | None = None
    reason: str = ""
    trace: str = ""


def attempt(oracle: Oracle, job: Job, metric: str) -> Attempt:
    started = time.perf_counter()
    try:
        score, cost, metrics = _read(oracle(job), metric)
    except (Exception, SystemExit) as error:
        return failure(error)
    return Attempt(score, cost, metrics, time.perf_counter() - started)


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


def _read(value: Any, metric: str) -> tuple[float, float | None, dict[str, float]]:
    """An oracle returns the score, or a mapping with the score, maybe the cost, and more."""
    if not isinstance(value, Mapping):
        return _one("the score", value), None, {}
    if metric not in value:
        raise NoScoreError(f"the oracle reported no {metric!r}; the names seen are {list(value)}")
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
    return _one(metric, value[metric]), cost, others


def _one(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    try:
        return float(floats(name, value).item())
    except (TypeError, ValueError):
        raise NoScoreError(f"the oracle must give one number for {name}, got {value!r}") from None
