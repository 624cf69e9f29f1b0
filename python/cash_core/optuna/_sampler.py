"""The sampler. Like the pruner, it knows only what is in the study."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from .._spec.arguments import Floats
from .._spec.encoding import Encoding
from .._spec.neighbours import neighbours
from .._spec.space import Space
from .._spec.surface import Surface
from ._study import Reading, candidates, most_telling

# This many trials are drawn uniformly before any is proposed.
_STARTUP = 8
# One trial in this many is a uniform point with an option that was tried least.
_EXPLORE, _UNIFORM = 6, 30
# It learns from about this many trials at most, and fits its hyperparameters again when the study
# has grown by this part.
_MOST, _GROWTH = 120, 0.15
# Up to this many complete trials, each one may change how the study's reports are read.
_FEW = 10


class _Seen(NamedTuple):
    params: dict[str, Any]
    point: Floats
    asked: list[bool]  # for each place of the point
    done: float  # the part of a full training
    score: float


@dataclass
class _Fit:
    """What was worked out for the trial with this `number`, and serves the next few."""

    about: object
    number: int
    space: Encoding
    reading: Reading
    hyperparameters: Floats | None = None
    _ended: dict[tuple[int, object], _Seen] = field(default_factory=dict)

    def seen(self, trial: FrozenTrial) -> _Seen:
        if known := self._ended.get(key := (trial.number, trial.datetime_complete)):
            return known
        rung, score = max(self.reading.row(trial).scores.items(), default=(0, np.nan))
        asked = [name in trial.params for name in self.space.places]
        done = self.reading.rungs[rung] / self.reading.rungs[-1]
        seen = _Seen(trial.params, np.array(self._point(trial.params)), asked, done, score)
        if trial.state.is_finished():
            self._ended[key] = seen
        return seen

    @cached_property
    def _middle(self) -> dict[str, Any]:
        """It stands for the parameters that a trial did not ask for."""
        space = self.space
        return space.decode(
            np.array([[0.5 * (at >= len(space.counts)) for at in range(len(space.axes))]])
        )[0]

    def _point(self, params: dict[str, Any]) -> tuple[float, ...]:
        try:
            return self.space.encode(self._middle | params)
        except ValueError:
            # It was enqueued with a value outside the space, or lies between two steps by rounding.
            return self.space.encode(self._middle)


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
        self._fit: _Fit | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fit": None}

    def _rng(self, trial: FrozenTrial, name: str = "") -> np.random.Generator:
        """By the trial's number, so that processes with one seed do not repeat each other."""
        return np.random.default_rng([self._seed, trial.number, *name.encode()])

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Every parameter so far, conditional ones too, unless its distribution has changed."""
        if len(study.directions) > 1:
            raise ValueError("CashSampler serves studies with one objective")
        kinds: dict[str, BaseDistribution] = {}
        changed = set()
        for other in study.get_trials(deepcopy=False)[-3 * _MOST :]:
            for name, kind in other.distributions.items():
                # The first test is the quick one.
                if (
                    first := kinds.setdefault(name, kind)
                ).__dict__ != kind.__dict__ and first != kind:
                    changed.add(name)
        steady = sorted(kinds.keys() - changed)
        return {name: kinds[name] for name in steady if not kinds[name].single()}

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
        usable, rng, fit = candidates(trials), self._rng(trial), self._fit
        if not search_space or len(usable) < _STARTUP:
            return {}
        complete = min(_FEW, sum(other.state == TrialState.COMPLETE for other in trials))
        about = study.study_name, search_space, complete
        if (
            fit is None
            or fit.about != about
            or not 0 <= trial.number - fit.number <= _GROWTH * fit.number
        ):
            fit = self._fit = _Fit(
                about, trial.number, Space(search_space)._encoding, Reading(trials, None)
            )
        seen = [
            own
            for own in map(fit.seen, most_telling(study, usable, _MOST))
            if math.isfinite(own.score)
        ]
        if len(seen) < _STARTUP:
            return {}
        space, sign = fit.space, -1 if study.direction == StudyDirection.MINIMIZE else 1
        # A trial that failed or is infeasible says that points like it end badly.
        bad = [
            fit.seen(other)._replace(score=np.nan)
            for other in _unusable(trials, usable)[-_MOST // 3 :]
        ]
        _, points, asked, done, scores = zip(*seen, *bad, strict=True)
        known = np.array(points)
        active = _asked(space, known[: len(seen)], np.array(asked[: len(seen)]))
        surface = Surface(
            space, known, sign * np.array(scores), np.array(done), fit.hyperparameters, active
        )
        fit.hyperparameters = surface.hyperparameters
        if trial.number % _EXPLORE == 0 and not all(space.ordered):
            choices = _least_tried(space.decode(space.draw(_UNIFORM, rng)), seen, search_space)
        else:
            choices = space.decode(surface.proposals(1, trial.number, rng))
        # A space of few values would otherwise be asked for its best point again and again.
        repeated = any(
            other.params and other.params.items() <= choices[0].items()
            for other in trials[-10 * _MOST :]
        )
        if repeated:
            near = neighbours(space, np.array([space.encode(choices[0])]), 3, rng)
            return space.decode(near)[0]
        return choices[0]


def _least_tried(
    choices: list[dict[str, Any]], rows: list[_Seen], kinds: dict[str, Any]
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


def _asked(space: Encoding, points: Floats, masks: Any) -> Callable[[Floats], Any] | None:
    """A point is taken to have the parameters of the trial that shares most of its values."""
    if masks.all():
        return None
    known = np.where(masks & masks.all(0), points, np.nan)
    weights = np.where(space.ordered, 1.0, 10.0)
    return lambda new: masks[((new[:, None] == known) @ weights).argmax(1)]
