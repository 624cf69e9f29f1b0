"""The sampler. Like the pruner, it knows only what is in the study."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial

from .._spec.arguments import Floats
from .._spec.neighbours import neighbours
from .._spec.space import Space
from .._spec.surface import Surface
from ._study import Reading, Row, candidates, most_telling

# This many trials are drawn uniformly before any is proposed.
_STARTUP = 8
# One trial in this many is a uniform point with an option that was tried least.
_EXPLORE, _UNIFORM = 6, 30
# It learns from about this many trials at most, and fits its hyperparameters again when the study
# has grown by this part.
_MOST, _GROWTH = 120, 0.15


class CashSampler(optuna.samplers.BaseSampler):
    """Proposes settings as `Eliminator(space)` does, by a Gaussian process of the final score. It
    learns from the latest scores of pruned and running trials too.

    >>> import optuna
    >>> study = optuna.create_study(sampler=CashSampler(seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=40)
    >>> round(study.best_params["x"])
    2
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed = int(np.random.default_rng(seed).integers(2**63))
        # The space and the trial that they were fitted for, and the hyperparameters.
        self._fitted: tuple[Any, int, Floats | None] = None, 0, None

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
        for other in study.get_trials(deepcopy=False)[-3 * _MOST :]:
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
        usable = candidates(trials)
        rows = [reading.row(other) for other in most_telling(study, usable, _MOST)]
        rows = [row for row in rows if row.scores and math.isfinite(row.scores[max(row.scores)])]
        if not search_space or len(rows) < _STARTUP:
            return {}
        space, sign = Space(search_space), -1 if study.direction == StudyDirection.MINIMIZE else 1
        # A trial that failed or is infeasible says that points like it end badly.
        bad = [Row(t.params, {0: np.nan}) for t in _unusable(trials, usable)[-_MOST // 3 :]]
        middle = space._choices(np.array([*[0] * len(space._counts), *[0.5] * len(space._ranges)]))
        known = [(_point(space, row, middle), *max(row.scores.items())) for row in [*rows, *bad]]
        points, rungs, scores = map(np.array, zip(*known, strict=True))
        kinds, number, kept = self._fitted
        if kinds != search_space or not 0 <= trial.number - number <= _GROWTH * number:
            number, kept = trial.number, None
        done = np.array(reading.rungs)[rungs] / reading.rungs[-1]
        surface = Surface(
            space, points, sign * scores, done, kept, _asked(space, points[: len(rows)], rows)
        )
        self._fitted = search_space, number, surface.hyperparameters
        if trial.number % _EXPLORE == 0 and not all(space._ordered):
            choices = _least_tried(
                list(map(space._choices, space._draw(_UNIFORM, rng))), rows, search_space
            )
        else:
            choices = list(map(space._choices, surface.proposals(1, trial.number, rng)))
        # A space of few values would otherwise be asked for its best point again and again.
        repeated = any(
            other.params and other.params.items() <= choices[0].items()
            for other in trials[-10 * _MOST :]
        )
        if repeated:
            near = neighbours(space, np.array([space._point(choices[0])]), 3, rng)
            return space._choices(near[0])
        return choices[0]


def _least_tried(
    choices: list[dict[str, Any]], rows: list[Row], kinds: dict[str, Any]
) -> list[dict[str, Any]]:
    """Those with the rarest option first, as it may open parameters that no trial has shown yet."""
    names = [name for name, kind in kinds.items() if hasattr(kind, "choices")]
    uses = Counter(
        (name, repr(row.params[name])) for row in rows for name in names if name in row.params
    )
    return sorted(choices, key=lambda own: min((uses[n, repr(own[n])] for n in names), default=0))


def _unusable(trials: list[FrozenTrial], usable: list[FrozenTrial]) -> list[FrozenTrial]:
    numbers = {trial.number for trial in usable}
    return [trial for trial in trials if trial.number not in numbers]


def _point(space: Space, row: Row, others: dict[str, Any]) -> tuple[float, ...]:
    """`others` stand for the parameters that the trial did not ask for."""
    try:
        return space._point(others | row.params)
    except ValueError:
        # It was enqueued with a value outside the space, or lies between two steps by rounding.
        return space._point(others)


def _asked(space: Space, points: Floats, rows: list[Row]) -> Callable[[Floats], Any] | None:
    """A point is taken to have the parameters of the trial that shares most of its values."""
    masks = np.array([[name in row.params for name in space._places] for row in rows])
    if masks.all():
        return None
    known = np.where(masks & masks.all(0), points, np.nan)
    weights = np.where(space._ordered, 1.0, 10.0)
    return lambda new: masks[((new[:, None] == known) @ weights).argmax(1)]
