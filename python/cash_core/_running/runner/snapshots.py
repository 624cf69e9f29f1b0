"""Keeps the snapshots of `job.folder` that go with the scores that count, and removes the rest."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from ..._search.ask_tell import AskTell
from ..._search.superseding import drop_superseded
from ..._spec.folders import (
    BEST,
    PROGRESS,
    SNAPSHOT,
    entries,
    flush,
    remove,
    remove_saved,
    saved_as,
)
from ..._spec.jobs import Job
from ..._spec.summary import BEST_FIDELITY
from ...checkpoints import CheckpointStore
from ..calls.attempt import Attempt
from .worker_health import Work


class Snapshots:
    def __init__(self, search: AskTell) -> None:
        self._search = search
        self._kept: set[Work] = set()

    def keep(self, job: Job, attempt: Attempt) -> None:
        """Call it before the score is told, so that no crash leaves a score without its model."""
        partial, work = Path(attempt.folder), (job.arm, job.seed, job.rung)
        if work in self._kept:
            # Another attempt at the same work has counted.
            remove(partial)
            return
        if attempt.peak and attempt.peak.folder and Path(attempt.peak.folder).exists():
            best = saved_as(partial.parent, job.seed, attempt.peak.fidelity, BEST)
            remove(best)
            Path(attempt.peak.folder).rename(best)
        if not partial.exists():
            raise OSError(
                f"a worker saved in {partial.parent}, which this process cannot see. Pass "
                "checkpoints=CheckpointStore(folder), with a folder that all machines share"
            )
        self._kept.add(work)
        snapshot = saved_as(partial.parent, job.seed, job.fidelity, SNAPSHOT)
        remove(snapshot.with_suffix(PROGRESS))
        remove(snapshot)
        if attempt.loop is not None and attempt.loop.progress is not None:
            snapshot.with_suffix(PROGRESS).write_text(json.dumps(attempt.loop.progress))
            flush(snapshot.with_suffix(PROGRESS))
        partial.rename(snapshot)
        first = not job.rung or (not job.start and job.fidelity < job.final_fidelity)
        if first and not self._search._origin.folders.needed:
            self._search._note(folders_needed=True)

    def tidy(self, job: Job, attempt: Attempt) -> None:
        """Call it once the score is in the journal."""
        arm, best = Path(attempt.folder).parent, attempt.metrics.get(BEST_FIDELITY)
        drop_superseded(self._search, job, arm, of_loop=attempt.loop is not None)
        remove_saved(arm, job.seed, lambda at, suffix: suffix == BEST and at != best)


def lost_winners(search: AskTell, store: CheckpointStore | None) -> list[Job]:
    """A job from scratch for each arm of the answer that once had files, and now has none."""
    origin, result = search._origin, search._glance()
    home = Path(origin.folders.directory, origin.search)
    if result.best is None or not (
        origin.folders.needed or (store is not None and any(home.glob("*/0-*")))
    ):
        return []
    arms = dict.fromkeys([result.best, *result.top, *(result.front or ())])
    gone = [arm for arm in arms if not any(origin.folders.of_arm(origin.search, arm).glob("0*"))]
    jobs = [result._last_job(arm) for arm in gone if arm in result._forgotten]
    return [replace(job, start=type(job.start)(0), start_vector=None) for job in jobs]


def remove_losers(search: AskTell, goes_on: bool, stored: bool = False) -> None:
    """The search is done. The folders of the arms in its answer stay. If it `goes_on` from a
    journal, another limit may make any arm the winner, so only those of failed arms go. What a
    store has saved goes only if `stored`."""
    origin = search._origin
    home = Path(origin.folders.directory, origin.search)
    if not home.is_dir():
        return
    result = search._glance()
    answer = {result.best, *result.top, *(result.front or ())}
    if goes_on:
        # What an edit has excluded, another may bring back.
        out = ["failed", "untried", *["excluded"] * (search._settings.kept_seeds is None)]
        answer |= set(result.arms.filter(~pl.col("status").is_in(out))["arm"])
    own = (SNAPSHOT, BEST, PROGRESS)
    found = [(arm, name) for arm, name in entries(home) if name[0].isdecimal()]
    losers = [(arm, n) for arm, n in found if stored or n.endswith(own) or n.isdecimal()]
    losers = [entry for entry in losers if entry[0] not in answer]
    if losers:
        # The search hears first, as it may yet go on with a larger budget.
        search.forget(sorted({arm for arm, _ in losers}))
    for arm, name in [*losers, *(entry for entry in found if entry[1].endswith(".work"))]:
        remove(home / str(arm) / name)
    for folder in [*home.iterdir(), home]:
        with suppress(OSError):
            folder.rmdir()
