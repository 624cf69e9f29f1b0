"""A study's trials, as the arms of a search."""

from __future__ import annotations

import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from .._eliminator import Eliminator
from .._io.logs.studies import is_feasible
from .._spec.features import read_as
from .._spec.ladder import FACTOR, RANGE, ladder

# How values follow from reports is learned from this many complete trials, the latest.
_RECENT = 40

# From the summary so far and the next report to the new summary.
Summary = Callable[[float, float], float]
_SUMMARIES: tuple[Summary, ...] = (lambda _, report: report, max, min)


class Row(NamedTuple):
    """One trial, with a score at some of the rungs that it has passed."""

    params: dict[str, Any]
    scores: dict[int, float]


def _finite(trial: FrozenTrial) -> list[tuple[int, float]]:
    return sorted(item for item in trial.intermediate_values.items() if math.isfinite(item[1]))


class Reading:
    """How a study's steps are rungs, and how its reports lead to the values that it ranks by."""

    def __init__(self, trials: Sequence[FrozenTrial], max_resource: float | None) -> None:
        complete = [t for t in trials if t.state == TrialState.COMPLETE and t.intermediate_values]
        self.complete = complete = complete[-_RECENT:]
        self._shift = int(any(0 in trial.intermediate_values for trial in complete))
        steps = [step for t in complete for step in t.intermediate_values] or [1]
        top = round(max(max_resource or 1, max(steps) + self._shift))
        first = min(top, max(min(steps) + self._shift, math.ceil(top / RANGE)))
        self.rungs = [float(rung) for rung in ladder(first, top, FACTOR)]
        pairs = [(_finite(t), t.value) for t in complete if math.isfinite(t.value or 0)]
        fits = [_fit(summary, [pair for pair in pairs if pair[0]]) for summary in _SUMMARIES]
        _, self._summary, self._slope, self._offset = min(fits, key=operator.itemgetter(0))

    def rung_of(self, step: int) -> int:
        """The last that this step has reached, or -1."""
        return bisect_right(self.rungs, step + self._shift) - 1

    def step_of(self, rung: int) -> float:
        return self.rungs[rung] - self._shift

    def row(self, trial: FrozenTrial) -> Row:
        """A rung has the first score at or after it. Only a complete trial has one at the top: the
        value that it returned, wherever it ended."""
        reports, top, scores = _finite(trial), len(self.rungs) - 1, dict[int, float]()
        summaries = accumulate((report for _, report in reports), self._summary)
        for (step, _), summary in zip(reports, summaries, strict=True):
            if (rung := min(self.rung_of(step), top - 1)) >= 0:
                scores.setdefault(rung, self._slope * summary + self._offset)
        if trial.state == TrialState.COMPLETE and trial.value is not None:
            scores[top] = trial.value
        return Row(trial.params, scores)

    def diverged(self, trial: FrozenTrial) -> bool:
        """Whether it has given no number for longer than a trial that recovers is likely to."""
        steps, finite = sorted(trial.intermediate_values), _finite(trial)
        since = [step for step in steps if not finite or step > finite[-1][0]]
        if len(since) < 3 or (not finite and steps[-1] < self.rungs[-1] / 4):
            return False
        gaps = (
            len(t.intermediate_values) - len(_finite(t)) for t in self.complete if _recovered(t)
        )
        return len(since) > 2 * max(gaps, default=0)


def _recovered(trial: FrozenTrial) -> bool:
    return math.isfinite(trial.intermediate_values[max(trial.intermediate_values)])


def _fit(summary: Summary, pairs: list[Any]) -> tuple[float, Summary, float, float]:
    """How far the values are from this summary of the reports, as it is or on another scale."""
    seen = np.array([[*accumulate((r for _, r in reports), summary)][-1] for reports, _ in pairs])
    values = np.array([value for _, value in pairs])
    if len(pairs) < 3 or np.ptp(seen) == 0 or np.ptp(values) == 0:
        return float(np.abs(values - seen).sum()), summary, 1.0, 0.0
    slope, offset = np.polyfit(seen, values, 1)
    plain, scaled = (float(np.abs(values - own).sum()) for own in (seen, slope * seen + offset))
    # A few trials may fit a line by chance, so another scale must do much better.
    if plain > 3 * scaled and plain > 1e-6 * np.abs(values).sum():
        return 3 * scaled, summary, float(slope), float(offset)
    return plain, summary, 1.0, 0.0


def candidates(trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """Those that `study.best_trial` might be, were they to complete."""
    return [t for t in trials if t.state != TrialState.FAIL and is_feasible(t.system_attrs)]


def most_telling(study: Study, trials: list[FrozenTrial], most: int) -> list[FrozenTrial]:
    """The best complete trials, those that went furthest, and the latest."""
    if len(trials) <= most:
        return trials
    sign = 1 if study.direction == StudyDirection.MINIMIZE else -1

    def place(trial: FrozenTrial) -> tuple[float, float]:
        complete = trial.state == TrialState.COMPLETE
        return (0, sign * (trial.value or 0)) if complete else (1, -(trial.last_step or 0))

    return [*sorted(trials[: -most // 2], key=place)[: most // 2], *trials[-most // 2 :]]


class Forecast:
    """Fitted on these trials."""

    def __init__(
        self, study: Study, rows: Sequence[Row], rungs: list[float], epsilon: float, delta: float
    ) -> None:
        minimize = study.direction == StudyDirection.MINIMIZE
        search = Eliminator(
            [row.params for row in rows],
            fidelities=rungs,
            epsilon=epsilon,
            delta=delta,
            features=list(dict.fromkeys(name for row in rows for name in row.params)),
            direction="minimize" if minimize else "maximize",
        )
        self._sign, self._engine = -1 if minimize else 1, search._search.engine
        self._features = {
            name: (own, kind) for name, kind, own in search._settings.feature_columns()
        }
        arm = np.repeat(np.arange(len(rows)), [len(row.scores) for row in rows])
        rung = np.array([rung for row in rows for rung in row.scores], np.int64)
        scores = np.array([score for row in rows for score in row.scores.values()], np.float64)
        self._engine.observe(arm, np.zeros_like(arm), rung, scores)

    def risk(self) -> float:
        """That some unfinished trial would end more than epsilon above the best complete one."""
        return float(self._engine.summary()["risk"])

    def reads(self, params: dict[str, Any]) -> bool:
        """Whether it has seen each of this trial's parameters, and each of its choices."""
        return params.keys() <= self._features.keys() and all(
            value in values
            for value, (values, choices) in zip(
                self._values(params), self._features.values(), strict=True
            )
            if choices and not math.isnan(value)
        )

    def _values(self, params: dict[str, Any]) -> list[float]:
        kinds = self._features.items()
        return [float(read_as([params.get(name)], own[1])[0]) for name, own in kinds]

    def chance_of(self, row: Row) -> float:
        """Of any trial that is under way."""
        curve = {
            "capacity": [0.0],
            "features": self._values(row.params),
            "rungs": list(row.scores),
            "scores": [self._sign * score for score in row.scores.values()],
            "noise": [0.0] * len(row.scores),
            "beat_bound": False,
        }
        chance = self._engine.chance_of(curve)
        return 1.0 if chance is None else chance
