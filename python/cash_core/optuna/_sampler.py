"""The sampler: it hands a study's trials to the surrogate. Like the pruner, it knows only what is
in the study."""

from __future__ import annotations

import math
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from .._engine import propose
from .._io.logs.studies import is_feasible
from .._spec import tuning
from ._axes import Axis, axes_of
from ._study import Reading, most_telling

# This many trials are drawn uniformly before any is proposed.
_STARTUP = 4
# It reads about this many trials at most.
_MOST = 160


@dataclass
class _Plan:
    """The proposal for one trial, and what it takes to make another."""

    trial: tuple[str, int]
    axes: list[Axis]
    rungs: list[float]
    runs: list[Any]
    point: list[float] | None = None


class CashSampler(optuna.samplers.BaseSampler):
    """Proposes settings as `Eliminator(space)` does, by a Gaussian process of the final score. It
    learns from the curves of pruned and running trials too, and from failures.

    >>> import optuna
    >>> study = optuna.create_study(sampler=CashSampler(seed=0))
    >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=40)
    >>> round(study.best_params["x"])
    2
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed = int(np.random.default_rng(seed).integers(2**63))
        # By thread, as each runs one trial at a time.
        self._plans: dict[int, _Plan] = {}
        self._fitted: tuple[object, Any] = None, None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_plans": {}, "_fitted": (None, None)}

    def _seed_for(self, trial: FrozenTrial, name: str) -> int:
        """By the trial's number, so that processes with one seed do not repeat each other."""
        return int(
            np.random.default_rng([self._seed, trial.number, *name.encode()]).integers(2**32)
        )

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """None: a parameter's range may depend on earlier ones, so each is served when asked
        for."""
        if len(study.directions) > 1:
            raise ValueError("CashSampler serves studies with one objective")
        return {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        plan, kind = self._plans.get(threading.get_ident()), param_distribution
        if plan is None or plan.trial != (study.study_name, trial.number):
            plan = self._plans[threading.get_ident()] = _plan(study, trial)
        place = next((at for at, own in enumerate(plan.axes) if own.serves(param_name, kind)), None)
        if place is not None:
            fixed = [axis.coordinate(trial) for axis in plan.axes]
            for again in (False, True):
                if again or plan.point is None:
                    self._propose(plan, fixed, (place, kind), self._seed_for(trial, param_name))
                point = plan.point or [math.nan] * len(fixed)
                # An earlier parameter may have been fixed by the user, at another value.
                kept = not any(abs(a - b) > 0.01 for a, b in zip(fixed, point, strict=True))
                own, scale = point[place], plan.axes[place].scale
                if (
                    kept
                    and not math.isnan(own)
                    and (value := _within(scale.value(own), kind, again))
                ):
                    return value[0]
        uniform = optuna.samplers.RandomSampler(self._seed_for(trial, param_name))
        return uniform.sample_independent(study, trial, param_name, kind)

    def _propose(
        self, plan: _Plan, fixed: list[float], asked: tuple[int, BaseDistribution], seed: int
    ) -> None:
        axes = [own.described(fixed=at) for own, at in zip(plan.axes, fixed, strict=True)]
        axes[asked[0]] = plan.axes[asked[0]].described(asked[1]) | {"parent": None}
        about, (fitted_on, fitted) = [(own.name, own.branch) for own in plan.axes], self._fitted
        start: Any = fitted if about == fitted_on else ([], [])
        plan.point, fitted = propose(axes, plan.rungs, plan.runs, start, seed, tuning.numbers())
        self._fitted = about, fitted


def _within(value: Any, kind: Any, forced: bool) -> list[Any]:
    """The value as one of this distribution's, if it is or must be; and otherwise nothing."""
    if hasattr(kind, "choices"):
        return [value] if any(value is own or value == own for own in kind.choices) else []
    if not isinstance(value, int | float) or not (forced or kind.low <= value <= kind.high):
        return []
    if kind.step is not None and (steps := (value - kind.low) / kind.step) != round(steps):
        value = round(kind.low + round(steps) * kind.step, 12)
    return [type(kind.low)(min(max(value, kind.low), kind.high))]


def _plan(study: Study, trial: FrozenTrial) -> _Plan:
    trials = study.get_trials(deepcopy=False)
    others = [own for own in trials if own.number != trial.number and own.params]
    reading, sign = Reading(trials, None), -1 if study.direction == StudyDirection.MINIMIZE else 1
    read, runs = most_telling(study, others, _MOST), []
    for own in read:
        scores = [(k, sign * v) for k, v in reading.row(own).scores.items() if math.isfinite(v)]
        running, reports = not own.state.is_finished(), own.intermediate_values
        last = own.value if own.state == TrialState.COMPLETE else reports.get(own.last_step or 0)
        sound = own.state != TrialState.FAIL and last is not None and math.isfinite(last)
        # A trial that failed or is infeasible says that points like it end badly.
        failed = not (running or (sound and is_feasible(own.system_attrs)))
        runs.append((scores * (not failed), failed, running))
    if sum(not running for *_, running in runs) < _STARTUP or not any(own[0] for own in runs):
        return _Plan((study.study_name, trial.number), [], [], [])
    axes, points = axes_of(read)
    placed = [(point, *run) for point, run in zip(points.tolist(), runs, strict=False)]
    return _Plan((study.study_name, trial.number), axes, reading.rungs, placed)
