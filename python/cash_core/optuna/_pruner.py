"""The pruner. All that it knows is in the study, so any number of threads and processes agree."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import optuna
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from .._results.wording import percent
from .._spec.arguments import number
from ._study import Forecast, Reading, Row, candidates, most_telling

_LOG = optuna.logging.get_logger("optuna.cash_core")
# No trial is pruned until this many are complete.
_STARTUP = 5
# A pruned trial cannot come back, so the n-th may take only this many times delta, over n. Most
# that would have beaten the best so far would not have beaten the best of all.
_ALLOWANCE = 2.0
# This share of the trials that would be pruned go on to the next rung, to test the forecast.
_EXPLORE = 0.1
# A decision is made from about this many trials at most: those that went furthest, and the latest.
_MOST = 600
# From this many trials on, a fit serves until the study has grown by this part.
_LARGE, _GROWTH = 60, 0.05
# The system attribute of a trial that `RandomSampler` drew.
_UNIFORM = "cash_core:uniform"


class CashPruner(optuna.pruners.BasePruner):
    """Prunes a trial once it is very unlikely to beat the best so far by more than `epsilon`.

    That chance is forecast from the trial's parameters and its curve, so slow starters go on.
    The best is `study.best_trial`: trials rank by the value that they return, if they are feasible.

    Args:
        epsilon: The difference in score that is too small to matter.
        max_resource: The steps of a full trial, such as its epochs. By default, and where complete
            trials went further, as many as those took.
        delta: The chance that is allowed for having pruned the winner.

    >>> import optuna
    >>> def objective(trial):
    ...     size = trial.suggest_float("size", 0, 1)
    ...     for epoch in range(27):
    ...         trial.report(score := size * (1 - 0.5 / (epoch + 1)), epoch)
    ...         if trial.should_prune():
    ...             raise optuna.TrialPruned
    ...     return score
    >>> pruner = CashPruner(epsilon=0.01, max_resource=27)
    >>> sampler = optuna.samplers.RandomSampler(0)
    >>> study = optuna.create_study(direction="maximize", pruner=pruner, sampler=sampler)
    >>> study.optimize(objective, n_trials=40)
    >>> round(study.best_params["size"], 2), pruner.risk(study) < 0.05
    (0.98, True)
    """

    def __init__(
        self, epsilon: float, max_resource: float | Literal["auto"] = "auto", delta: float = 0.05
    ) -> None:
        self.epsilon, self.delta = number("epsilon", epsilon), number("delta", delta)
        last = None if max_resource == "auto" else number("max_resource", max_resource)
        self.max_resource = last
        sound = last is None or 1 <= last < math.inf
        if not (0 <= self.epsilon < math.inf and 0 < self.delta < 1 and sound):
            raise ValueError(
                "CashPruner needs epsilon >= 0, 0 < delta < 1 and max_resource >= 1, got "
                f"{epsilon}, {delta} and {max_resource}"
            )
        # For the trials that this process runs: the step before which there is nothing to judge.
        self._next_step: dict[tuple[str, int], float] = {}
        self._fit: _Fit | None = None

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        own, step = (study.study_name, trial.number), trial.last_step
        if step is None or (step < self._next_step.get(own, 0) and not _lacks_a_number(trial)):
            return False
        drawn = type(study.sampler) is optuna.samplers.RandomSampler
        if drawn and own not in self._next_step and "fixed_params" not in trial.system_attrs:
            study._storage.set_trial_system_attr(trial._trial_id, _UNIFORM, True)
        self._next_step.pop((study.study_name, trial.number - _MOST), None)
        fit = self._fit
        if fit is None or not fit.serves(study, trial):
            trials = study.get_trials(deepcopy=False)
            others = [other for other in candidates(trials) if other.number != trial.number]
            if sum(other.state == TrialState.COMPLETE for other in others) < _STARTUP:
                self._next_step[own] = 1.2 * step
                return False
            fit = _Fit(self, study, Reading(trials, self.max_resource), others, trial)
            self._fit = fit
        reading = fit.reading
        rung, top = reading.rung_of(step), len(reading.rungs) - 1
        if _lacks_a_number(trial):
            return reading.diverged(trial)
        self._next_step[own] = reading.step_of(rung + 1) if rung < top else math.inf
        if not 0 <= rung < top or random.Random(f"{trial.number} {rung}").random() < _EXPLORE:
            return False
        chance = fit.forecast.chance_of(reading.row(trial))
        return chance < _ALLOWANCE * self.delta / (len(fit.others) + 1)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fit": None}

    def risk(self, study: Study) -> float:
        """The estimated chance that some pruned trial would have ended more than `epsilon` better
        than the best complete one. It says nothing of settings that were not tried.
        """
        trials = study.get_trials(deepcopy=False)
        reading = Reading(trials, self.max_resource)
        ended = [
            trial
            for trial in candidates(trials)
            if trial.state == TrialState.COMPLETE
            or (trial.state == TrialState.PRUNED and not reading.diverged(trial))
        ]
        if not any(trial.state == TrialState.COMPLETE for trial in ended):
            return 1.0
        rows = [reading.row(trial) for trial in ended]
        return Forecast(study, rows, reading.rungs, self.epsilon, self.delta).risk()

    def stop_when_sure(self, within_top: float = 0.01) -> Callable[[Study, FrozenTrial], None]:
        """A callback for `optimize`. It stops the study once there are trials enough for a uniform
        sample to hold one from this top share, and the risk is at most `delta` in all.

        It logs what that covers, and keeps the sentence as the study's user attribute "cash_core".
        Only a sampler that draws uniformly lets it speak of the whole space.
        """
        if not 0 < number("within_top", within_top) < 1:
            raise ValueError(
                f"within_top must be a share strictly between 0 and 1, got {within_top}"
            )

        needed = math.ceil(math.log(self.delta / 2) / math.log1p(-within_top))

        def callback(study: Study, _: FrozenTrial) -> None:
            trials = study.get_trials(
                deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED)
            )
            if (ended := len(trials)) < needed:
                return
            uniform = _uniform_draws(trials)
            # A small space has few distinct draws, however long it is sampled.
            hopeful = type(study.sampler) is optuna.samplers.RandomSampler and ended < 10 * needed
            missed = (1 - within_top) ** (uniform if uniform >= needed else ended)
            if (hopeful and uniform < needed) or (risk := self.risk(study)) + missed > self.delta:
                return
            claim = (
                f"At an estimated risk of {percent(risk)}, none of these "
                f"{ended:,} trials would have "
                f"ended more than {self.epsilon:g} better than the best one. "
            )
            if uniform >= needed:
                claim += (
                    f"{uniform:,} were drawn uniformly, so at an estimated risk of "
                    f"{percent(risk + missed)}, at most "
                    f"{100 * within_top:.3g}% of the space would."
                )
            else:
                claim += "Settings that the sampler did not try are not covered."
            study.set_user_attr("cash_core", claim)
            _LOG.info("Stopping. %s", claim)
            study.stop()

        return callback


@dataclass
class _Fit:
    """A study as it stood when this `trial` was judged."""

    pruner: CashPruner
    study: Study
    reading: Reading
    others: list[FrozenTrial]
    trial: FrozenTrial

    @cached_property
    def forecast(self) -> Forecast:
        rows = _rows(self.reading, [*most_telling(self.study, self.others, _MOST), self.trial])
        return Forecast(
            self.study, rows, self.reading.rungs, self.pruner.epsilon, self.pruner.delta
        )

    def serves(self, study: Study, trial: FrozenTrial) -> bool:
        """The best trial can only have got better since, so an old fit prunes less."""
        return (
            study._storage is self.study._storage
            and study.study_name == self.study.study_name
            and len(self.others) >= _LARGE
            and 0 <= trial.number - self.trial.number <= _GROWTH * len(self.others)
            and self.forecast.reads(trial.params)
        )


def _lacks_a_number(trial: FrozenTrial) -> bool:
    return not math.isfinite(trial.intermediate_values[trial.last_step or 0])


def _rows(reading: Reading, trials: Sequence[FrozenTrial]) -> list[Row]:
    """Those that have a score, and the last."""
    *others, own = map(reading.row, trials)
    return [*(row for row in others if row.scores), own]


def _uniform_draws(trials: Sequence[FrozenTrial]) -> int:
    """How many distinct settings were drawn uniformly, from the space as it now is. A seeded
    sampler draws the same again in each process."""
    space = {name: kind for trial in trials for name, kind in trial.distributions.items()}
    drawn = (
        repr(trial.params)
        for trial in trials
        if trial.system_attrs.get(_UNIFORM) and trial.distributions.items() <= space.items()
    )
    return len(set(drawn))
