"""This process's paused loops. This part runs on the worker.

Training code assumes that it is alone in its process, and no list of what it keeps there can be
complete. So unless the user allows more, a paused loop is unwound before another one begins.
"""

from __future__ import annotations

import threading

from ..._spec.jobs import Job
from ..calls.attempt import Run
from .loop import Loop

# Held while a loop runs on an executor's thread, so that no other runs beside it.
SOLE = threading.Lock()
# Each with the last job that it served, the oldest first. One that is running is not here.
_PAUSED: dict[Run, tuple[Loop, int]] = {}
_LOCK = threading.Lock()


def holds(search: str) -> bool:
    return bool(_PAUSED) and any(run[0] == search for run in list(_PAUSED))


def take(job: Job) -> Loop | None:
    """The loop that this job goes on with, if this process holds it."""
    with _LOCK:
        loop, _ = _PAUSED.pop((job._search, job.arm, job.seed), (None, 0))
    if loop is not None and not loop.serves(job):
        loop.close()
        return None
    return loop


def keep(job: Job, loop: Loop) -> None:
    with _LOCK:
        other, _ = _PAUSED.pop(run := (job._search, job.arm, job.seed), (None, 0))
        _PAUSED[run] = loop, job.id
    if other is not None:
        other.close()


def make_room(search: str, most: int) -> list[tuple[Run, int]]:
    """Unwinds the loops that have waited longest, but for `most`. With none allowed, those of
    other searches go too, if this thread can reach them."""
    with _LOCK:
        runs = [
            run
            for run, (loop, _) in _PAUSED.items()
            if run[0] == search or (not most and loop.reachable())
        ]
    return _unwind(runs[: max(0, len(runs) - most)])


def drop(search: str | None = None) -> list[tuple[Run, int]]:
    """Unwinds all of this search's loops, or of every search's."""
    return _unwind([run for run in list(_PAUSED) if search in (None, run[0])])


def _unwind(runs: list[Run]) -> list[tuple[Run, int]]:
    with _LOCK:
        dropped = {run: _PAUSED.pop(run) for run in runs if run in _PAUSED}
    for loop, _ in dropped.values():
        loop.close()
    return [(run, served) for run, (_, served) in dropped.items()]
