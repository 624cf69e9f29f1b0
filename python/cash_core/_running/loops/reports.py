"""What a loop's reports come to under each `summary`. This part runs on the worker."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from ..._spec.folders import remove
from ..._spec.jobs import Job
from ..._spec.summary import Summary
from ..calls.attempt import Attempt, MisuseError, Peak, read
from ..calls.workspace import Workspace


class Last:
    def __init__(self, summary: Summary, workspace: Workspace) -> None:
        self._summary, self._workspace = summary, workspace

    def take(self, before: float, reached: float, value: Any) -> None:
        """Sees a report at the fidelity `reached`, after training from `before`."""

    def close(self, job: Job, attempt: Attempt) -> None:
        """Adds to the attempt what the job's reports came to."""


class Best(Last):
    def __init__(self, summary: Summary, workspace: Workspace) -> None:
        super().__init__(summary, workspace)
        self._peak: Peak | None = None
        self._stamp = workspace.stamp()

    def take(self, before: float, reached: float, value: Any) -> None:
        peak = self._peak = self._peak or Peak(math.nan, reached, whole=before == 0)
        score = read(value, self._summary.metric).score
        stamp, self._stamp = self._stamp, self._workspace.stamp()
        if self._summary.beats(score, peak.score):
            if peak.folder:
                remove(Path(peak.folder))
            # Files that were not saved for this report are another's.
            folder = self._workspace.snapshot(last=False) if stamp != self._stamp else ""
            self._peak = Peak(score, reached, peak.whole, folder)

    def close(self, job: Job, attempt: Attempt) -> None:
        attempt.peak, self._peak = self._peak, self._peak and self._peak._replace(folder="")


class Mean(Last):
    def __init__(self, summary: Summary, workspace: Workspace) -> None:
        super().__init__(summary, workspace)
        # By the place of each example in the order.
        self._scores: dict[float, float] = {}
        self._reached = 0.0

    def take(self, before: float, reached: float, value: Any) -> None:
        if reached != before + 1:
            raise MisuseError("with summary='mean', a loop yields one score for each example")
        self._scores[before], self._reached = read(value, self._summary.metric).score, reached

    def close(self, job: Job, attempt: Attempt) -> None:
        places = range(int(job.start), int(job.fidelity))
        if attempt.fault is None and places[-1] not in self._scores:
            raise MisuseError(
                f"a loop ended after {self._reached:g} scores. With "
                f"summary='mean' it yields one for each of the {job.final_fidelity} of job.order"
            )
        attempt.each, self._scores = [self._scores.get(at, math.nan) for at in places], {}


REPORTS: dict[str, type[Last]] = {"last": Last, "best": Best, "mean": Mean}
