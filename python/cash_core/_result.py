"""The answer of a search, as it stood at one moment."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from . import _frames, _wording
from ._arguments import integer
from ._engine import Engine
from ._explaining import explain
from ._fitted import FittedEnvelope
from ._jobs import Job, Jobs, Origin
from ._notes import Notes
from ._settings import Settings


class Result:
    """What `Eliminator.result()` gives. It does not change as the search goes on.

    Attributes:
        best: The winner's row in the pool, or the best guess. None if no arm has a score.
        top: With `top_k`, the rows of the best arms, best first. Otherwise `best` alone.
        front: With `pareto`, the rows of the ε-Pareto set, by falling score. Otherwise None.
        score: The mean score of `best` at `fidelity`.
        fidelity: The highest fidelity that `best` has reached.
        config: The pool's row for `best`.
        certified: Whether `best` is within ε of the best arm, with probability 1 − δ.
        certified_top: With a `prior` and a budget, `best` is certified against this many arms from
            the top of that ranking.
        proved: Whether that is a theorem: certified, with a given envelope and a known σ.
        gap: How much better than `best` any other arm might still be.
        cost: The cost of the jobs in `log`.
        basis: Where the envelope comes from: "given", "calibrated" or "learned".
        stop_reason: "certified", "running", "budget", "max_seeds", "envelope_refuted",
            "floor", "schedule", "infeasible" or "all_failed".
    """

    def __init__(self, engine: Engine, origin: Origin, settings: Settings, notes: Notes) -> None:
        self._engine, self._settings, self._origin = engine, settings, origin
        self._all_notes, self._noted = notes, (len(notes.reasons), len(notes.metrics))
        self._observed = notes.observed
        self._labels: Sequence[Any] = getattr(origin.configs, "labels", ())
        self._summary = summary = engine.summary()
        self.best: int | None = summary["best"]
        alone = [] if self.best is None else [self.best]
        self.top: list[int] = summary["answer"] if settings.top_k > 1 else alone
        self.front: list[int] | None = summary["answer"] if settings.question == "front" else None
        self.certified_top: int = summary["certified_top"]
        self.score: float | None = None
        self.fidelity: float | None = None
        self.config: dict[str, Any] | None = None
        if self.best is not None:
            self.score, rung, _ = summary["best_row"]
            self.fidelity, self.config = settings.fidelities[rung], origin.configs[self.best]
        self.stop_reason: str = summary["stop_reason"]
        self.certified: bool = self.stop_reason == "certified"
        self.proved: bool = summary["proved"]
        self.gap: float = summary["gap"]
        self.cost: float = summary["cost"]
        self.basis: str = summary["basis"]

    @property
    def _notes(self) -> Notes:
        reasons, metrics = self._noted
        return Notes(self._all_notes.reasons[:reasons], self._all_notes.metrics[:metrics])

    @cached_property
    def assumptions(self) -> list[str]:
        """All that the certificate rests on, and what the data said against it, in sentences."""
        return _wording.assumptions(self)

    @cached_property
    def expected_remaining(self) -> float | None:
        """A rough guess at the cost still to come. None until there is a leader to go by."""
        return self._engine.expected_remaining()

    @cached_property
    def envelope(self) -> FittedEnvelope | None:
        """The fitted envelope. None if it was given, or has no fit yet."""
        fit = self._engine.envelope()
        return None if fit is None else FittedEnvelope._of(fit, self._settings)

    @cached_property
    def arms(self) -> pl.DataFrame:
        """A row for each arm, in the order of the pool."""
        return _frames.arms_frame(self._engine, self._settings, self._notes)

    @cached_property
    def log(self) -> pl.DataFrame:
        """A row for each job that counts, in the order that they were told."""
        return _frames.log_frame(self._engine, self._settings, self._notes, lost=False)

    @cached_property
    def lost(self) -> pl.DataFrame:
        """A row for each attempt that was given up, or that another attempt overtook."""
        return _frames.log_frame(self._engine, self._settings, self._notes, lost=True)

    def explain(self, arm: int) -> str:
        """Why this row of the pool won, is parked or failed, in a few lines."""
        return explain(self, integer("arm", arm, 0, len(self._settings.capacity) - 1))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Writes the verdict, plots and a table of arms as one HTML file that works offline."""
        from ._report.page import page

        Path(path).write_text(page(self), encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        from ._report.page import card

        return card(self)

    def _name(self, arm: int) -> str:
        return str(self._labels[arm] if arm < len(self._labels) else arm)

    def _best_job(self, seed: int) -> Job:
        """The job that gave this seed of the best arm its score."""
        ids = self.log.filter(arm=self.best, seed=seed, fidelity=self.fidelity)["id"]
        if ids.is_empty() or self._engine is None:
            raise ValueError(f"this result holds no job for seed {seed} of arm {self.best}")
        return Jobs(self._origin, self._engine.job(ids[0]))[0]

    def __getstate__(self) -> dict[str, Any]:
        # The engine cannot be pickled, so all that would be read from it is read now.
        lazy = ("assumptions", "expected_remaining", "envelope", "arms", "log", "lost")
        built = {name: getattr(self, name) for name in lazy}
        return {
            **self.__dict__,
            **built,
            "_engine": None,
            "_all_notes": None,
            "_origin": self._origin._replace(configs={}),
        }

    def __repr__(self) -> str:
        return _wording.describe(self)
