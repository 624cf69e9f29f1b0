"""Which worker holds each paused loop, and what the search must hear of those that are gone."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from ..._search.ask_tell import AskTell
from ..._spec.jobs import Job
from ..calls.attempt import Attempt, LoopState
from ..calls.workspace import saved_progress

# An arm and a seed.
Run = tuple[int, int]


class _Held(NamedTuple):
    worker: str
    # The last job that it served, and whether it can go on from its folder.
    served: int
    resumable: bool


class PausedLoops:
    def __init__(self, search: AskTell) -> None:
        self._search = search
        self._held: dict[Run, _Held] = {}
        # The last attempt of each loop that has ended below the top rung.
        self._ended: dict[Run, Attempt] = {}

    def begin(self, running: set[int]) -> None:
        """The oracle is a loop. Those of an earlier run are gone, but for what they saved."""
        out, result = self._search._jobs_out(), self._search._glance()
        # A loop over examples needs nothing saved.
        if self._search._settings.summary != "mean":
            self._forget_unsaved(result.log)
        # A baseline's job is out before any run, and `ask` gives it as it is.
        spared = running | {job.id for job in out if not job.start and job.arm in result.baselines}
        if interrupted := [job for job in out if job.id not in spared]:
            self._search.fail(interrupted, "the run was interrupted")

    def _forget_unsaved(self, log: pl.DataFrame) -> None:
        origin, last = self._search._origin, log.unique(["arm", "seed"], keep="last")
        last = last if self._search._settings.noisy else last.filter(seed=0)
        gone = {
            arm
            for arm, seed, fidelity in last.select("arm", "seed", "fidelity").iter_rows()
            if (arm, seed) not in self._held
            if not saved_progress(origin.folders.of_arm(origin.search, arm), seed, fidelity)
        }
        if gone:
            self._search.forget(sorted(gone))

    def of(self, job: Job) -> str | None:
        held = self._held.get((job.arm, job.seed)) if job.start else None
        return None if held is None else held.worker

    def known_answer(self, job: Job) -> Attempt | None:
        """A loop that has ended keeps its last score, and needs no worker."""
        last = self._ended.get((job.arm, job.seed))
        if last is None or last.loop is None:
            return None
        state = LoopState(0.0, last.loop.reached, ended=True)
        peak = last.peak and last.peak._replace(folder="")
        spent: dict[str, Any] = {"folder": "", "worker": "", "seconds": 0.0, "cost": None}
        return replace(last, loop=state, peak=peak, dropped=(), **spent)

    def note(self, job: Job, attempt: Attempt) -> None:
        """Call it once the search has heard of the attempt."""
        search, run, state = self._search._origin.search, (job.arm, job.seed), attempt.loop
        gone = [
            other[1:]
            for other, served in attempt.dropped
            if other[0] == search and other[1:] in self._held
            if self._held[other[1:]].served == served
        ]
        if attempt.fault is not None:
            # An error ends a loop.
            gone += [run] if run in self._held else []
        elif state is not None and state.ended:
            self._held.pop(run, None)
            if job.fidelity < job.final_fidelity:
                self._ended[run] = attempt
        elif state is not None:
            self._held[run] = _Held(attempt.worker, job.id, state.progress is not None)
            gone += [] if state.paused else [run]
        self._let_go(gone)

    def lose(self, worker: str, but: Job | None = None) -> None:
        """This worker's loops are gone, or are about to make way for a job."""
        spared = but and (but.arm, but.seed)
        self._let_go([run for run, h in self._held.items() if h.worker == worker and run != spared])

    def _let_go(self, runs: list[Run]) -> None:
        lost = [run[0] for run in runs if not self._held.pop(run).resumable]
        if lost and self._search._settings.resume:
            self._search.forget(lost)
