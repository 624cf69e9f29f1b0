"""Which of an arm's files a new score makes needless, whether a store or `job.folder` saved
them."""

from __future__ import annotations

from pathlib import Path

from .._spec.folders import BEST, remove_saved
from .._spec.jobs import Job
from .ask_tell import AskTell


def drop_superseded(search: AskTell, job: Job, arm: Path, of_loop: bool = False) -> None:
    """Once a job's score is in the journal, what its run saved at lower fidelities can go: but for
    the files of its best score, and with `Rungs` those that some other job may resume from."""
    # A loop sets the files of its best score aside itself.
    best = job._summary.kind == "best" and not of_loop
    spared = search._summarised().peak(job.arm, job.seed, job.fidelity)[0] if best else None

    def superseded(fidelity: float, suffix: str) -> bool:
        along = job.vector is None or fidelity == job.start
        return suffix != BEST and spared != fidelity < job.fidelity and along

    remove_saved(arm, job.seed, superseded)
