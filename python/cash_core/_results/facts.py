"""What a result knows, apart from how it is put in words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from .._engine import Engine
from .._spec.fitted import FittedEnvelope
from .._spec.jobs import Origin
from .._spec.notes import Notes
from .._spec.pool import Pool
from .._spec.settings import Settings
from . import frames


class Facts:
    """The attributes of `Result`, which describes them."""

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
    def expected_remaining(self) -> float | None:
        """A rough guess at the cost still to come. None until there is a leader to go by."""
        return self._engine.expected_remaining()

    @cached_property
    def envelope(self) -> FittedEnvelope | None:
        """The fitted envelope. None if it was given, or has no fit yet."""
        fit = self._engine.envelope()
        return None if fit is None else self._settings.fitted(fit)

    @cached_property
    def arms(self) -> pl.DataFrame:
        """A row for each arm, in the order of the pool."""
        return frames.arms_frame(self._engine, self._settings, self._notes)

    @cached_property
    def log(self) -> pl.DataFrame:
        """A row for each job that counts, in the order that they were told."""
        return frames.log_frame(self._engine, self._settings, self._notes, lost=False)

    @cached_property
    def lost(self) -> pl.DataFrame:
        """A row for each attempt that was given up, or that another attempt overtook."""
        return frames.log_frame(self._engine, self._settings, self._notes, lost=True)


class Inside(NamedTuple):
    """What the package may read of a result beyond its public attributes."""

    settings: Settings
    summary: dict[str, Any]
    # Empty in a result that was unpickled.
    configs: Pool | Mapping[int, dict[str, Any]]
    labels: Sequence[Any]
    observed: bool

    @property
    def size(self) -> int:
        return len(self.settings.capacity)

    def name(self, arm: int) -> str:
        return str(self.labels[arm] if arm < len(self.labels) else arm)


def inside(facts: Facts) -> Inside:
    configs = facts._origin.configs
    return Inside(facts._settings, facts._summary, configs, facts._labels, facts._observed)
