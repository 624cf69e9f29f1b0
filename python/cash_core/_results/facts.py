"""What a result knows, apart from how it is put in words."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from .._engine import Engine
from .._spec.fitted import FittedEnvelope
from .._spec.folders import BEST, latest_snapshot, snapshots
from .._spec.jobs import Origin
from .._spec.notes import ENDED, Notes, Repeat
from .._spec.pool import Pool
from .._spec.settings import Settings
from . import findings, frames, seeds
from .summaries import Summaries

# The 10% and 90% quantiles of the true remaining cost over the guess: see docs/benchmarks.md.
_REMAINING = (0.6, 6.2)


class Facts:
    """The attributes of `Result`, which describes them."""

    def __init__(self, engine: Engine, origin: Origin, settings: Settings, notes: Notes) -> None:
        self._engine, self._settings, self._origin = engine, settings, origin
        self._all_notes, self._noted = notes, (len(notes.reasons), len(notes.metrics))
        self._restarted = notes.restarted
        added = (int(name.split()[1]) for name in notes.facts if name.startswith("points "))
        # The arms of a space that come later are no uniform sample.
        self._uniform = min(added, default=len(settings.capacity))
        self._forgotten = notes.forgotten
        self._set_aside = notes.set_aside
        # Whether costs are seconds.
        self._timed = notes.facts.get("timed", False)
        self._metric: str = notes.facts.get("metric", "score")
        self.baselines: list[int] = notes.facts.get("baselines", [])
        summary = engine.summary()
        self._inside = Inside(
            settings,
            summary,
            origin.configs,
            notes.observed,
            sum(len(ids) for ids, reason in notes.reasons if reason == ENDED),
            [Repeat(*own) for own in notes.facts.get("repeats", ())],
            getattr(origin.configs, "labels", ()),
        )
        self.best: int | None = summary["best"]
        alone = [] if self.best is None else [self.best]
        self.top: list[int] = summary["answer"] if settings.top_k > 1 else alone
        self.front: list[int] | None = summary["answer"] if settings.question == "front" else None
        self.certified_top: int = summary["certified_top"]
        self.score: float | None = None
        self.fidelity: float | None = None
        self.config: dict[str, Any] | None = None
        self.random_seed: int | None = None
        if self.best is not None:
            self.score, rung, _ = summary["best_row"]
            self.fidelity, self.config = settings.fidelities[rung], origin.configs[self.best]
            self.random_seed = engine.random_seed(self.best)
            if isinstance(origin.configs, Pool):
                self._inside.shown = origin.configs.shown(self.best)
        self.stop_reason: str = summary["stop_reason"]
        self.certified: bool = self.stop_reason == "certified"
        self.proved: bool = summary["proved"]
        self.gap: float = summary["gap"]
        self.risk: float = summary["risk"]
        self.cost: float = summary["cost"]
        self.basis: str = summary["basis"]
        # How far the best arm was trained.
        self._reached: float | None = self.fidelity
        if self.best is not None and settings.summary == "best":
            at = self._peak(0)[1]
            self.fidelity = int(at) if at % 1 == 0 and settings.whole_fidelities else at

    def _peak(self, seed: int) -> tuple[float, float]:
        """The fidelity of the job that gave this seed of the best arm its score, and the one at
        which it had that."""
        assert self.best is not None
        reached = self._reached or 0
        if self._settings.summary != "best":
            return reached, reached
        own = Summaries(self._origin.summary, None, self.log.filter(arm=self.best))
        return own.peak(self.best, seed, reached)

    @property
    def _notes(self) -> Notes:
        reasons, metrics = self._noted
        every = self._all_notes
        return Notes(every.reasons[:reasons], every.metrics[:metrics], set_aside=self._set_aside)

    @property
    def folder(self) -> Path | None:
        """The `job.folder` of the best arm's first seed, as it was at `score`. None if its jobs
        did not use one."""
        if self.best is None or self.fidelity is None:
            return None
        arm = self._origin.folders.of_arm(self._origin.search, self.best)
        shared = arm / "0"
        found = self._folder_then(arm) or latest_snapshot(arm, 0, self._reached or 0)
        return found or (shared if shared.is_dir() else None)

    def _folder_then(self, arm: Path) -> Path | None:
        """With summary="best", the one that is known to be of the best score."""
        if self._settings.summary != "best" or self.fidelity is None:
            return None
        return snapshots(arm, 0, BEST).get(self.fidelity) or snapshots(arm, 0).get(self._peak(0)[0])

    @cached_property
    def _baseline(self) -> tuple[int, float] | None:
        """The best of them that has finished, and its score."""
        if not self.baselines:
            return None
        rows = self.arms[self.baselines].filter(
            pl.col("status") != "failed", fidelity=self._settings.fidelities[-1]
        )
        rows = rows.sort("score", descending=not self._settings.minimize)
        return next(rows.select("arm", "score").iter_rows(), None)

    @property
    def gain(self) -> float | None:
        """How much better `score` is than that of the best baseline. None until one has
        finished."""
        if self._baseline is None or self.score is None:
            return None
        return (self.score - self._baseline[1]) * (-1 if self._settings.minimize else 1) + 0.0

    @cached_property
    def _noise(self) -> seeds.Noise | None:
        sign = -1 if self._settings.minimize else 1
        pairs = [
            (sign * r.first, sign * r.score) for r in self._inside.repeats if r.score is not None
        ]
        if not pairs or self.score is None or self._settings.noisy:
            return None
        tried = self.arms.filter(pl.col("status").is_in(["parked", "racing"]))
        finished = pl.when(fidelity=self._settings.fidelities[-1]).then("score")
        others = tried.select(pl.coalesce(finished, "forecast")).to_series().drop_nulls().to_numpy()
        found = seeds.noise(pairs, sign * self.score, sign * others, self._settings.epsilon)
        return found._replace(retrain_score=sign * found.retrain_score)

    @property
    def retrain_score(self) -> float | None:
        """The score to expect from the best arm's settings with a fresh seed: an estimate. None if
        the noise was not measured."""
        return None if self._noise is None else self._noise.retrain_score

    @cached_property
    def at_edge(self) -> dict[str, str]:
        """The settings in which the best arm lies at the "low" or the "high" end of its range."""
        edges, found = self._settings.edges or {}, {}
        for name, _, values in self._settings.feature_columns() if self.best is not None else ():
            low, high = edges.get(name, (-math.inf, math.inf))
            if values[self.best] <= low or values[self.best] >= high:
                found[name] = "low" if values[self.best] <= low else "high"
        return found

    @cached_property
    def restarts(self) -> int:
        """How often an arm that could have resumed was trained again from the start."""
        if not self._settings.resume or self._settings.vectors:
            return 0
        fresh = self.log.filter(pl.col("start") == 0)
        return len(fresh) - fresh.select("arm", "seed").n_unique() + len(self._restarted)

    @cached_property
    def expected_remaining(self) -> float | None:
        """A rough guess at the cost from here to a certificate. It is 0 only with one, and None
        while there is nothing to go by."""
        return self._engine.expected_remaining()

    @property
    def expected_remaining_range(self) -> tuple[float, float] | None:
        """A range that holds the true remaining cost about four times in five."""
        guess = self.expected_remaining
        return None if guess is None else (guess * _REMAINING[0], guess * _REMAINING[1])

    @cached_property
    def regret(self) -> float | None:
        """How far `best` is expected to end behind the best arm, in the unit of the score. None
        until an arm has finished, and with no forecast or with a wider question."""
        plain = self._settings.question == "top" and self._settings.top_k == 1
        return findings.regret(self._engine.statistics(), self._settings.epsilon) if plain else None

    @cached_property
    def importance(self) -> pl.DataFrame:
        """For each `setting` that the forecast reads, the share of the variance in the arms' final
        ranks that it explains alone. Unfinished arms count as forecast."""
        return findings.importance(self.arms, self._settings, self._uniform)

    @cached_property
    def envelope(self) -> FittedEnvelope | None:
        """The fitted envelope. None if it was given, or has no fit yet."""
        fit = self._engine.envelope()
        return None if fit is None else self._settings.fitted(fit)

    @cached_property
    def arms(self) -> pl.DataFrame:
        """A row for each arm, in the order of the pool, and with its columns."""
        pool = self._origin.configs
        return frames.arms_frame(
            self._engine, self._settings, self._notes, pool if isinstance(pool, Pool) else None
        )

    @cached_property
    def _arms_to_show(self) -> pl.DataFrame:
        """`arms`, with no constant left in a group of settings."""
        pool = self._origin.configs
        return frames.without_constants(self.arms, pool) if isinstance(pool, Pool) else self.arms

    @cached_property
    def log(self) -> pl.DataFrame:
        """A row for each job that counts, in the order that they were told."""
        log = frames.log_frame(self._engine, self._settings, self._notes, lost=False)
        return frames.with_repeats(log, self._inside.repeats)

    @cached_property
    def lost(self) -> pl.DataFrame:
        """A row for each attempt that was given up, or that another attempt overtook."""
        return frames.log_frame(self._engine, self._settings, self._notes, lost=True)


@dataclass
class Inside:
    """What the package may read of a result beyond its public attributes."""

    settings: Settings
    summary: dict[str, Any]
    # Empty in a result that was unpickled.
    configs: Pool | Mapping[int, dict[str, Any]]
    observed: bool
    # How many of the failed arms are only past the end of their logs, in a replay.
    log_ended: int
    repeats: list[Repeat]
    labels: Sequence[Any]
    # Whether it is unfinished, and no process has its journal open to write.
    abandoned: bool = False
    # The settings of the best arm.
    shown: dict[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.settings.capacity)

    def name(self, arm: int) -> str:
        return str(self.labels[arm] if arm < len(self.labels) else arm)


def inside(facts: Facts) -> Inside:
    return facts._inside
