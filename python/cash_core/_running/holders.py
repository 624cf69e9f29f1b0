"""Which worker holds each paused loop, and what the search must hear of those that are gone."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

from .._search.driven import Driven
from .._spec.jobs import Job
from .attempt import Attempt


def is_loop(oracle: Any) -> bool:
    """As far as can be told without calling it."""
    function = oracle.func if isinstance(oracle, partial) else oracle
    return inspect.isgeneratorfunction(function) or inspect.isgeneratorfunction(
        type(function).__call__
    )


class Holders:
    def __init__(self, search: Driven, loops: bool) -> None:
        self._search, self._loops = search, False
        self._workers: dict[tuple[int, int], str] = {}
        if loops:
            self._begin()

    def _begin(self) -> None:
        """Loops from an earlier run are gone."""
        self._loops = True
        started = set(self._search.result().log["arm"]) - {arm for arm, _ in self._workers}
        if started:
            self._search.forget(sorted(started))

    def of(self, job: Job) -> str | None:
        return self._workers.get((job.arm, job.seed)) if job.start else None

    def note(self, job: Job, attempt: Attempt) -> None:
        """Call it once the search has heard of the attempt."""
        if attempt.trained is not None:
            self._workers[job.arm, job.seed] = attempt.worker
            if not self._loops:
                self._begin()
        # An error ends a loop.
        ended = [job.arm] if self._loops and attempt.fault is not None else []
        if ended or attempt.dropped:
            self._search.forget([*ended, *attempt.dropped])

    def lose(self, worker: str) -> None:
        lost = [run for run, holder in self._workers.items() if holder == worker]
        if lost:
            self._search.forget([arm for arm, _ in lost])
        for run in lost:
            del self._workers[run]
