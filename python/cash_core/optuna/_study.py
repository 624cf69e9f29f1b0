"""A study's trials, as the arms of a search."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from .._engine import Engine
from .._spec.boundary import setup_of
from .._spec.features import feature_of
from .._spec.settings import Settings


class Row(NamedTuple):
    """One trial. It has a score for each rung that it has passed."""

    number: int
    state: TrialState
    params: dict[str, Any]
    scores: list[float]


def counts_from_zero(trials: Sequence[FrozenTrial]) -> bool:
    return any(0 in trial.intermediate_values for trial in trials)


def row_of(trial: FrozenTrial, rungs: Sequence[float], shift: int) -> Row:
    """A rung has the first score at or after it, as that is when the trial can be judged. A
    complete trial ends at its last report, whatever its step.
    """
    scores: list[float] = []
    reports = sorted(trial.intermediate_values.items())
    for step, score in reports:
        while len(scores) < len(rungs) and rungs[len(scores)] <= step + shift:
            scores.append(score)
    if trial.state == TrialState.COMPLETE and reports:
        scores = [*scores[: len(rungs) - 1], *[reports[-1][1]] * max(1, len(rungs) - len(scores))]
    return Row(trial.number, trial.state, trial.params, scores)


def engine_of(
    study: Study, rows: Sequence[Row], rungs: list[float], epsilon: float, delta: float
) -> Engine:
    """It has seen every score, and its arms are these rows."""
    names = dict.fromkeys(name for row in rows for name in row.params)
    read = {name: feature_of([row.params.get(name) for row in rows], named=True) for name in names}
    features = {name: feature for name, feature in read.items() if feature}
    settings = Settings(
        capacity=np.zeros(len(rows)),
        fidelities=rungs,
        whole_fidelities=False,
        epsilon=epsilon,
        delta=delta,
        sigma=[0.0] * len(rungs),
        monotone_from=None,
        shared_seeds=False,
        unit_cost=None,
        measured=False,
        budget=None,
        max_seeds=None,
        minimize=study.direction == StudyDirection.MINIMIZE,
        resume=True,
        seed=0,
        feature_kinds=[[name, choices] for name, (_, choices) in features.items()] or None,
        features=np.concatenate([values for values, _ in features.values()]) if features else None,
    )
    engine, lengths = Engine(setup_of(settings)), [len(row.scores) for row in rows]
    arm = np.repeat(np.arange(len(rows)), lengths)
    rung = np.arange(len(arm)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    scores = np.array([score for row in rows for score in row.scores], np.float64)
    engine.observe(arm, np.zeros_like(arm), rung, scores)
    return engine


def diverged(row: Row) -> bool:
    return not all(map(math.isfinite, row.scores))
