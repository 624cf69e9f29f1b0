"""What an attempt comes to: a score that was read from the oracle's value, or a fault."""

from __future__ import annotations

import errno
import numbers
import re
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from ..._spec.arguments import floats
from ...checkpoints import MissingCheckpointError
from .stack import Shape

# A search, an arm and a seed.
Run = tuple[str, int, int]
# A script's error holds the end of its traceback.
_ELSEWHERE = re.compile(
    r"\b(Name|UnboundLocal|Attribute|Type|Key|Index|Import|ModuleNotFound|Syntax|Indentation|"
    r"ZeroDivision|Recursion|OS|IO|EOF|FileNotFound|FileExists|Permission|Timeout|Connection\w*|"
    r"BrokenPipe|HTTP|URL|(Unp|P)ickling)Error\b"
    r"|CUDA|cuDNN|NCCL|exited with (-\d|12[67]|13\d)|usage:"
)
_NOT_FINITE = re.compile(r"\b(nan|inf|infinity|non-?finite|diverge\w*)\b", re.IGNORECASE)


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
    # The oracle does not train what it is asked to, so none of its scores can be believed.
    MISUSE = auto()
    # A loop had given its last score, and then raised.
    AFTER_LAST_SCORE = auto()


class NoScoreError(ValueError):
    """The oracle ran, but gave nothing that can be read as the score."""


class MisuseError(ValueError):
    """The oracle does not train what it is asked to."""


class Sourced(dict[str, float]):
    """Numbers that were read out of text, and a sentence on where the score was."""

    source = ""


@dataclass(slots=True)
class LoopState:
    """What a job did to its loop."""

    # The fidelity that really ran, and the one that it has reached.
    trained: float
    reached: float
    # Whether it began anew though the job was to resume; has ended; and is still in memory.
    restarted: bool = False
    ended: bool = False
    paused: bool = False
    # What it needs to go on from its folder, if it can.
    progress: dict[str, Any] | None = None


class Peak(NamedTuple):
    """A loop's best score so far."""

    score: float
    fidelity: float
    # Whether the loop has seen all of its run, and where the files that it had then were set aside.
    whole: bool = True
    folder: str = ""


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
    # Where the content of `job.folder` was set aside.
    folder: str = ""
    # Whether the oracle never looked at how far to train, or at where to start.
    ignored_fidelity: bool = False
    ignored_start: bool = False
    loop: LoopState | None = None
    # With summary="best", of a loop; and with "mean", the scores of the job's examples.
    peak: Peak | None = None
    each: list[float] | None = None
    # The paused loops that made way, each with the id of the last job that it served.
    dropped: Sequence[tuple[Run, int]] = ()
    # Of a stack, the attempt at each of its jobs; and of such a job, its arm's shape.
    parts: Sequence[Attempt] = ()
    shape: Shape | None = None


def is_invalid(attempt: Attempt, first_job: bool) -> bool:
    """Whether the fault looks like one of the arm's settings, and not of the code or the
    machine."""
    if attempt.fault is not Fault.RAISED:
        return attempt.fault is Fault.OUT_OF_MEMORY
    return bool(first_job or _NOT_FINITE.search(attempt.reason)) and not _ELSEWHERE.search(
        attempt.reason
    )


def failure(error: BaseException, fault: Fault | None = None) -> Attempt:
    return Attempt(
        fault=fault or classify(error),
        reason=f"{type(error).__name__}: {error}"[:2000],
        trace="".join(traceback.format_exception(error)),
    )


def classify(error: BaseException) -> Fault:
    if isinstance(error, NoScoreError):
        return Fault.NO_SCORE
    if isinstance(error, MisuseError):
        return Fault.MISUSE
    if isinstance(error, MissingCheckpointError):
        return Fault.NO_CHECKPOINT
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Fault.DISK_FULL
    # PyTorch raises a RuntimeError that says so.
    said = any(words in str(error) for words in ("out of memory", "can't allocate memory"))
    return Fault.OUT_OF_MEMORY if said or isinstance(error, MemoryError) else Fault.RAISED


def read(value: Any, metric: str) -> Attempt:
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


def read_each(value: Any, metric: str) -> Attempt:
    """The same, with a list of scores in place of one."""
    scores = value.get(metric) if isinstance(value, Mapping) else value
    if scores is None:
        return read(value, metric)
    attempt = read({**value, metric: 0.0}, metric) if isinstance(value, Mapping) else Attempt()
    try:
        attempt.each = floats(metric, scores).tolist()
    except (TypeError, ValueError):
        raise NoScoreError(
            f"the oracle must give a number for each example, got {scores!r}"
        ) from None
    return attempt


def _one(name: str, value: Any) -> float:
    try:
        return float(floats(name, value).item())
    except (TypeError, ValueError):
        raise NoScoreError(f"the oracle must give one number for {name}, got {value!r}") from None
