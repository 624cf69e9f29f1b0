"""From what a job found to its arm's score so far, under a `summary` other than the last score."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from .._spec.arguments import Floats, floats
from .._spec.jobs import Job
from .._spec.notes import FIRST_REPEAT_ID
from .._spec.summary import BEST_FIDELITY, Summary, best_fidelity


class Summaries:
    """It follows from the log, and is told each score that joins that."""

    def __init__(self, summary: Summary, bounds: list[float] | None, log: pl.DataFrame) -> None:
        self._summary, self._bounds = summary, bounds
        # For each arm and seed, by fidelity: the score, and the fidelity at which it was had.
        self._known: dict[tuple[int, int], dict[float, tuple[float, float]]] = {}
        rows = (
            log.filter(pl.col("id") < FIRST_REPEAT_ID)
            .drop_nulls("score")
            .select("arm", "seed", "fidelity", "score", at=best_fidelity(log))
        )
        for arm, seed, fidelity, score, when in rows.iter_rows():
            self._known.setdefault((arm, seed), {})[fidelity] = score, when

    def note(self, jobs: list[Job], scores: Floats, at: Floats | None) -> None:
        for place, job in enumerate(jobs):
            own = float(scores[place]), job.fidelity if at is None else float(at[place])
            self._known.setdefault((job.arm, job.seed), {}).setdefault(job.fidelity, own)

    def best(self, job: Job, score: float, at: float | None = None) -> tuple[float, float]:
        """The best score up to this job's, and its fidelity. An arm that diverges keeps its
        best."""
        known = self._known.get((job.arm, job.seed), {})
        before = max((fidelity for fidelity in known if fidelity < job.fidelity), default=None)
        best = (math.nan, 0) if before is None else known[before]
        own = score, job.fidelity if at is None or math.isnan(at) else at
        return own if before is None or self._summary.beats(score, best[0]) else best

    def peak(self, arm: int, seed: int, default: float) -> tuple[float, float]:
        """Of a run's best score so far: the fidelity of the job that first gave it, and the one at
        which it was had."""
        known = self._known.get((arm, seed), {default: (0, default)})
        best = known[max(known)]
        return min(fidelity for fidelity, own in known.items() if own == best), best[1]

    def mean(self, job: Job, scores: Any) -> float:
        """`scores` are those of the job's own examples. One that is not finite fails the arm."""
        own, count = floats("scores", scores).ravel(), int(job.fidelity - job.start)
        if len(own) == 1 and not np.isfinite(own[0]):
            return math.nan
        if len(own) != count:
            raise ValueError(
                f"with summary='mean', a job needs a score for each of the {count} examples of "
                f"job.order[job.start:job.fidelity], got {len(own)}"
            )
        self._check_bounds(own[np.isfinite(own)])
        before = self._known[job.arm, job.seed][job.start][0] * job.start if job.start else 0.0
        return float((before + own.sum()) / job.fidelity)

    def _check_bounds(self, scores: Floats) -> None:
        low, high = self._bounds or (-math.inf, math.inf)
        for score in scores[(scores < low) | (scores > high)]:
            raise ValueError(f"the score {score:g} lies outside Bounded({low:g}, {high:g})")

    def of(
        self, jobs: list[Job], scores: Any, metrics: Mapping[str, Floats]
    ) -> tuple[Floats, Floats]:
        """The scores to tell, and the fidelities at which they were had."""
        if not hasattr(scores, "__len__") or len(scores) != len(jobs):
            raise ValueError(f"scores must have an entry for each of the {len(jobs)} jobs")
        if self._summary.kind == "mean":
            means = [self.mean(job, own) for job, own in zip(jobs, scores, strict=True)]
            return np.array(means), np.array([job.fidelity for job in jobs], np.float64)
        stated = metrics.get(BEST_FIDELITY, np.full(len(jobs), np.nan))
        pairs = map(self.best, jobs, floats("scores", scores).tolist(), stated.tolist())
        told, at = np.array(list(pairs), np.float64).reshape(-1, 2).T.copy()
        return told, at
