"""The sampler. Like the pruner, it knows only what is in the study."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from .._spec.neighbours import ELITE, neighbours
from .._spec.space import Space
from ._study import Forecast, Reading, Row, candidates, most_telling

# This many trials are drawn uniformly before the forecast is asked.
_STARTUP = 6
# It chooses among this many points near the best trials, and as many uniform ones.
_CANDIDATES = 90
# A point is ranked by its median, plus this part of the way to its 90% quantile.
_UCB_BETA = 0.5
# One trial in this many is chosen among the uniform points whose options were tried least.
_EXPLORE = 5
# It learns from about this many trials at most.
_MOST = 300


class CashSampler(optuna.samplers.BaseSampler):
    """Proposes the settings whose final score the forecast rates highest, among points near the
    best trials and uniform ones. It learns from the curves of pruned and running trials too.

    >>> import optuna
    >>> study = optuna.create_study(sampler=CashSampler(seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=40)
    >>> round(study.best_params["x"])
    2
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed = int(np.random.default_rng(seed).integers(2**63))

    def _rng(self, trial: FrozenTrial, name: str = "") -> np.random.Generator:
        """By the trial's number, so that processes with one seed do not repeat each other."""
        return np.random.default_rng([self._seed, trial.number, *name.encode()])

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Every parameter so far, conditional ones too, unless its distribution has changed."""
        if len(study.directions) > 1:
            raise ValueError("CashSampler serves studies with one objective")
        kinds: dict[str, set[BaseDistribution]] = {}
        for other in study.get_trials(deepcopy=False)[-_MOST:]:
            for name, kind in other.distributions.items():
                kinds.setdefault(name, set()).add(kind)
        steady = {name: own.pop() for name, own in sorted(kinds.items()) if len(own) == 1}
        return {name: kind for name, kind in steady.items() if not kind.single()}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        uniform = optuna.samplers.RandomSampler(int(self._rng(trial, param_name).integers(2**32)))
        return uniform.sample_independent(study, trial, param_name, param_distribution)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        trials = study.get_trials(deepcopy=False)
        reading, rng = Reading(trials, None), self._rng(trial)
        rows = [reading.row(other) for other in most_telling(study, candidates(trials), _MOST)]
        rows = [row for row in rows if row.scores]
        complete = [row for row in rows if row.state == TrialState.COMPLETE]
        if not search_space or len(rows) < _STARTUP or not complete:
            return {}
        space, sign = Space(search_space), 1 if study.direction == StudyDirection.MINIMIZE else -1
        rows.sort(key=lambda row: (-max(row.scores), sign * row.scores[max(row.scores)]))
        filled = map(space._choices, space._draw(ELITE, rng))
        elite = np.array([_point(space, row, own) for row, own in zip(rows, filled, strict=False)])
        points = np.concatenate(
            [neighbours(space, elite, _CANDIDATES, rng), space._draw(_CANDIDATES, rng)]
        )
        choices = list(map(space._choices, points))
        tried = {repr(sorted(other.params.items())) for other in trials[-10 * _MOST :]}
        shown = _as_asked(choices, rows, search_space)
        fresh = [at for at, own in enumerate(shown) if repr(sorted(own.items())) not in tried]
        if trial.number % _EXPLORE == 0:
            fresh = _least_tried(
                [at for at in fresh if at >= _CANDIDATES], choices, rows, search_space
            )
        if not fresh:
            return {}
        known = [
            row._replace(params={n: v for n, v in row.params.items() if n in search_space})
            for row in rows
        ]
        # A trial that failed or is infeasible says that points like it end badly.
        bad = [Row(t.state, t.params, {0: np.nan}) for t in _unusable(trials)[-_MOST // 3 :]]
        untried = [Row(TrialState.WAITING, shown[at], {}) for at in fresh]
        forecast = Forecast(study, [*known, *bad, *untried], reading.rungs, 0.0, 0.05)
        said = {name: column[-len(fresh) :] for name, column in forecast.of_rows().items()}
        return choices[
            fresh[np.argmax(said["median"] + _UCB_BETA * (said["high"] - said["median"]))]
        ]


def _least_tried(
    places: list[int], choices: list[dict[str, Any]], rows: list[Row], kinds: dict[str, Any]
) -> list[int]:
    """An option may open parameters that no trial has shown yet."""
    names = [name for name, kind in kinds.items() if hasattr(kind, "choices")]
    uses = Counter(
        (name, repr(row.params[name])) for row in rows for name in names if name in row.params
    )
    rarest = {at: min((uses[n, repr(choices[at][n])] for n in names), default=0) for at in places}
    least = min(rarest.values(), default=0)
    return [at for at in places if rarest[at] == least]


def _unusable(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    usable = {trial.number for trial in candidates(trials)}
    return [trial for trial in trials if trial.number not in usable]


def _point(space: Space, row: Row, others: dict[str, Any]) -> tuple[float, ...]:
    """`others` stand for the parameters that the trial did not ask for."""
    try:
        return space._point(others | row.params)
    except ValueError:
        # It was enqueued with a value outside the space, or lies between two steps by rounding.
        return space._point(others)


def _as_asked(
    choices: list[dict[str, Any]], rows: list[Row], kinds: dict[str, BaseDistribution]
) -> list[dict[str, Any]]:
    """Each with only the parameters that were asked of the most similar trial."""
    if all(row.params.keys() >= kinds.keys() for row in rows):
        return choices
    deciding = [
        n
        for n, kind in kinds.items()
        if not isinstance(kind, optuna.distributions.FloatDistribution)
    ]
    patterns = list(
        {tuple(row.params.get(n) for n in deciding): row.params for row in rows}.values()
    )[:40]

    def asked(own: dict[str, Any]) -> dict[str, Any]:
        like = max(patterns, key=lambda params: sum(params.get(n) == own[n] for n in deciding))
        return {name: value for name, value in own.items() if name in like}

    return list(map(asked, choices))
