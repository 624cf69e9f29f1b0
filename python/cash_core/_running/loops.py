"""Generators as oracles: training loops, paused between jobs. This part runs on the worker."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from .._spec.arguments import number
from .._spec.jobs import Job

# A search, an arm and a seed.
Run = tuple[str, int, int]
# Fidelities that are summed from fractions fall a hair short.
_CLOSE = 1e-9


@dataclass
class Loop:
    steps: Generator[Any, None, None]
    fidelity: float = 0
    value: Any = None
    ended: bool = False
    # PyTorch's mode belongs to the thread, and a loop may pause inside `no_grad`.
    _gradients: bool = True

    def advance(self, fidelity: float) -> float:
        """Runs until it has reported this fidelity, or has ended. Returns the training done."""
        before = self.fidelity
        with self._own_mode():
            while not self.ended and self.fidelity < fidelity * (1 - _CLOSE):
                try:
                    self._take(next(self.steps))
                except StopIteration:
                    self.ended = True
        return self.fidelity - before

    def _take(self, value: Any) -> None:
        reached = self.fidelity + 1
        if isinstance(value, tuple) and len(value) == 2:
            reached, value = number("the fidelity that a loop yields", value[0]), value[1]
            if not self.fidelity <= reached < math.inf:
                raise ValueError(f"a loop yielded the fidelity {reached:g} after {self.fidelity:g}")
        self.fidelity, self.value = reached, value

    def close(self) -> None:
        # Its own clean-up is no fault of the job that needs the room.
        with self._own_mode(), suppress(Exception):
            self.steps.close()

    @contextmanager
    def _own_mode(self) -> Iterator[None]:
        torch = sys.modules.get("torch")
        outside = torch is None or torch.is_grad_enabled()
        if torch is not None:
            torch.set_grad_enabled(self._gradients)
        try:
            yield
        finally:
            if (torch := sys.modules.get("torch")) is not None:
                self._gradients = torch.is_grad_enabled()
                torch.set_grad_enabled(outside)


# This process's paused loops, the oldest first. One that is running is not here.
_PAUSED: dict[Run, Loop] = {}
_LOCK = threading.Lock()


def resume(job: Job) -> Loop | None:
    """The loop that this job goes on with, if this process holds it."""
    with _LOCK:
        loop = _PAUSED.pop((job._search, job.arm, job.seed), None)
    if loop is not None and not job.start:
        loop.close()
        return None
    return loop


def pause(job: Job, loop: Loop, most: int) -> list[int]:
    """Keeps the loop for the next job. Returns the arms whose loops were dropped to keep `most`."""
    if job.fidelity == job.final_fidelity:
        loop.close()
        return []
    with _LOCK:
        _PAUSED[job._search, job.arm, job.seed] = loop
    return drop(job._search, most)


def drop(search: str, keep: int = 0) -> list[int]:
    """Closes the loops that are cheapest to train again, but for `keep`. Returns their arms."""
    with _LOCK:
        # One that has ended holds only its last score.
        runs = [
            run for run, loop in _PAUSED.items() if run[0] == search and not (keep and loop.ended)
        ]
        runs.sort(key=lambda run: _PAUSED[run].fidelity)
        dropped = {run: _PAUSED.pop(run) for run in runs[: max(0, len(runs) - keep)]}
    for loop in dropped.values():
        loop.close()
    return [arm for _, arm, _ in dropped]
