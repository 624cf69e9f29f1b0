"""The pruner. All that it knows is in the study, so any number of threads and processes agree."""

from __future__ import annotations

import math
import random
from collections.abc import Callable

import optuna
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from .._results.wording import percent
from .._spec.arguments import number
from .._spec.ladder import ladder
from ._study import Row, counts_from_zero, diverged, engine_of, row_of

_LOG = optuna.logging.get_logger("optuna.cash_core")
# Trials are judged at rungs about this factor apart, over at most this range.
_FACTOR, _RANGE = 1.6, 256
# No trial is pruned until this many are complete.
_STARTUP = 5
# A pruned trial cannot come back, so the n-th may take only this part of delta, over n.
_ALLOWANCE = 1.0
# This share of the trials that would be pruned go on to the next rung, to test the forecast.
_EXPLORE = 0.1
# A decision is made from about this many trials at most: those that went furthest, and the latest.
_MOST = 600


class CashPruner(optuna.pruners.BasePruner):
    """Prunes a trial once it is very unlikely to beat the best so far by more than `epsilon`.

    That chance is forecast from the trial's parameters and its curve, so slow starters go on.

    Args:
        epsilon: The difference in score that is too small to matter.
        max_resource: The steps of a full trial, such as its epochs. They may count from 0 or from
            1.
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

    def __init__(self, epsilon: float, max_resource: float, delta: float = 0.05) -> None:
        self.epsilon, self.delta = number("epsilon", epsilon), number("delta", delta)
        self.max_resource = last = number("max_resource", max_resource)
        if not (0 <= self.epsilon < math.inf and 0 < self.delta < 1 and 1 <= last < math.inf):
            raise ValueError(
                "CashPruner needs epsilon >= 0, 0 < delta < 1 and max_resource >= 1, got "
                f"{epsilon}, {delta} and {max_resource}"
            )
        self._rungs = [
            float(rung) for rung in ladder(math.ceil(last / _RANGE), round(last), _FACTOR)
        ]

    def _rows(self, study: Study, own: FrozenTrial | None = None) -> list[Row]:
        """The trials that have a score, with `own` last."""
        trials = [
            t for t in study.get_trials(deepcopy=False) if own is None or t.number != own.number
        ]
        trials += [] if own is None else [own]
        shift = int(counts_from_zero(trials))
        rows = (
            row_of(trial, self._rungs, shift) for trial in trials if trial.state != TrialState.FAIL
        )
        return [row for row in rows if row.scores]

    def _at_new_rung(self, trial: FrozenTrial) -> bool:
        steps = sorted(trial.intermediate_values)
        shift = int(steps[0] == 0)
        before = steps[-2] + shift if len(steps) > 1 else 0
        return steps[-1] + shift < self._rungs[-1] and any(
            before < rung <= steps[-1] + shift for rung in self._rungs
        )

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        if not trial.intermediate_values or not self._at_new_rung(trial):
            return False
        rows = self._rows(study, trial)
        if not rows or rows[-1].number != trial.number:
            return False
        own, count = rows[-1], len(rows)
        if diverged(own):
            return True
        complete = sum(row.state == TrialState.COMPLETE for row in rows)
        if (
            complete < _STARTUP
            or random.Random(f"{own.number} {len(own.scores)}").random() < _EXPLORE
        ):
            return False
        if count > _MOST:
            furthest = sorted(rows[: -_MOST // 2], key=lambda row: -len(row.scores))
            rows = [*furthest[: _MOST // 2], *rows[-_MOST // 2 :]]
        chances = engine_of(study, rows, self._rungs, self.epsilon, self.delta).arms()["chance"]
        return bool(chances[-1] < _ALLOWANCE * self.delta / count)

    def risk(self, study: Study) -> float:
        """The estimated chance that some pruned trial would have ended more than `epsilon` better
        than the best complete one. It says nothing of settings that were not tried.
        """
        rows = self._rows(study)
        pruned = [row.state == TrialState.PRUNED for row in rows]
        if not any(row.state == TrialState.COMPLETE for row in rows):
            return 1.0
        chances = engine_of(study, rows, self._rungs, self.epsilon, self.delta).arms()["chance"]
        return min(1.0, float(chances[pruned].sum()))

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

        def callback(study: Study, _: FrozenTrial) -> None:
            ended = len(
                study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))
            )
            missed = (1 - within_top) ** ended
            if missed > self.delta / 2 or (risk := self.risk(study)) + missed > self.delta:
                return
            claim = (
                f"At an estimated risk of {percent(risk)}, none of these "
                f"{ended:,} trials would have "
                f"ended more than {self.epsilon:g} better than the best one. "
            )
            if type(study.sampler) is optuna.samplers.RandomSampler:
                claim += (
                    f"They were drawn uniformly, so at a risk of {percent(risk + missed)}, at most "
                    f"{100 * within_top:.3g}% of the space would."
                )
            else:
                claim += "Settings that the sampler did not try are not covered."
            study.set_user_attr("cash_core", claim)
            _LOG.info("Stopping. %s", claim)
            study.stop()

        return callback
