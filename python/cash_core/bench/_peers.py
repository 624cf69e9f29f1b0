"""Optuna and Syne Tune, through their own code. As methods, they take the arms in random order.

Both count resources in whole steps, so a step is the first fidelity of the grid.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from ._meter import Meter


def study(sampler: str, pruner: Any, last: int, seed: int, epsilon: float = 0) -> Any:
    """An Optuna study that maximises, over `last` steps. A `pruner` is a name or an object."""
    import optuna
    from optuna import pruners, samplers

    from ..optuna import CashPruner, CashSampler

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    kinds: dict[str, Any] = {"random": samplers.RandomSampler, "tpe": samplers.TPESampler}
    kinds |= {"gp": samplers.GPSampler, "cash": CashSampler}
    named: dict[str, Callable[[], Any]] = {
        "median": pruners.MedianPruner,
        "halving": lambda: pruners.SuccessiveHalvingPruner(1, 3),
        "hyperband": lambda: pruners.HyperbandPruner(1, last, 3),
        "cash": lambda: CashPruner(epsilon, last),
    }
    return optuna.create_study(
        direction="maximize",
        sampler=kinds[sampler](seed=seed),
        pruner=named[pruner]() if isinstance(pruner, str) else pruner,
        # Hyperband deals trials to brackets by a hash of the study's name.
        study_name=str(seed),
    )


class AshaCqr:
    """Syne Tune's ASHA-CQR, which maximises over settings in 0 … 1 and a choice of `kinds`."""

    def __init__(self, names: Sequence[str], last: int, seed: int, kinds: int = 0) -> None:
        from syne_tune.config_space import choice, uniform
        from syne_tune.optimizer.baselines import ASHACQR

        space = {name: uniform(0, 1) for name in names}
        space |= {"kind": choice(list(range(kinds)))} if kinds else {}
        self._tuner = ASHACQR(space, "score", "step", last, do_minimize=False, random_seed=seed)
        self._trials = 0

    def run(self, curve: Callable[[dict[str, Any]], Iterable[tuple[int, float]]]) -> None:
        """One trial. `curve` gives each (step, score) of a setting."""
        from syne_tune.backend.trial_status import Trial

        self._trials += 1
        trial = Trial(self._trials, self._tuner.suggest().config, datetime.now())
        self._tuner.on_trial_add(trial)
        for step, score in curve(trial.config):
            if self._tuner.on_trial_result(trial, {"step": step, "score": score}) != "CONTINUE":
                break
        self._tuner.on_trial_remove(trial)


def _steps(meter: Meter, eta: int, start: float) -> tuple[int, int, dict[int, int]]:
    """The least and most steps, and the point of the grid for each step that a pruner looks at."""
    steps = np.round(np.divide(meter.task.grid, meter.task.grid[0])).astype(int)
    least, most = max(1, round(start * steps[-1])), int(steps[-1])
    looks = [least * eta**k for k in range(64) if least * eta**k < most]
    return least, most, {step: int(np.abs(steps - step).argmin()) for step in [*looks, most]}


def _trial(
    meter: Meter, arm: int, points: dict[int, int], stops: Callable[[int, float], bool]
) -> float | None:
    """The final score, or None if the trial is pruned or diverges."""
    score, reached = np.nan, -1
    for step, point in points.items():
        if point != reached:
            score, reached = meter.climb(arm, point), point
        if np.isnan(score) or (stops(step, score) and point < len(meter.task.grid) - 1):
            return None
    return score


def _optuna(meter: Meter, seed: int, pruner: Any, points: dict[int, int]) -> None:
    from optuna.trial import TrialState

    own = study("random", pruner, max(points), seed)
    for arm in np.random.default_rng([seed, 1]).permutation(len(meter.task)).tolist():
        trial = own.ask()

        def stops(step: int, score: float, trial: Any = trial) -> bool:
            trial.report(score, step)
            return bool(trial.should_prune())

        score = _trial(meter, arm, points, stops)
        own.tell(trial, score, TrialState.PRUNED if score is None else None)


def optuna_halving(meter: Meter, seed: int, eta: int = 3, start: float = 0) -> None:
    from optuna.pruners import SuccessiveHalvingPruner

    least, _, points = _steps(meter, eta, start)
    _optuna(meter, seed, SuccessiveHalvingPruner(min_resource=least, reduction_factor=eta), points)


def optuna_hyperband(meter: Meter, seed: int, eta: int = 3, start: float = 0) -> None:
    from optuna.pruners import HyperbandPruner

    least, most, points = _steps(meter, eta, start)
    pruner = HyperbandPruner(min_resource=least, max_resource=most, reduction_factor=eta)
    _optuna(meter, seed, pruner, points)


def syne_tune_asha(meter: Meter, seed: int, eta: int = 3, start: float = 0) -> None:
    from syne_tune.backend.trial_status import Trial
    from syne_tune.config_space import uniform
    from syne_tune.optimizer.schedulers.asha import AsynchronousSuccessiveHalving

    least, most, points = _steps(meter, eta, start)
    scheduler = AsynchronousSuccessiveHalving(
        {"x": uniform(0, 1)},
        metric="score",
        do_minimize=False,
        time_attr="step",
        max_t=most,
        grace_period=least,
        reduction_factor=eta,
        random_seed=seed,
    )
    for arm in np.random.default_rng([seed, 1]).permutation(len(meter.task)).tolist():
        trial = Trial(arm, scheduler.suggest().config, datetime.now())
        scheduler.on_trial_add(trial)

        def stops(step: int, score: float, trial: Any = trial) -> bool:
            return bool(
                scheduler.on_trial_result(trial, {"step": step, "score": score}) != "CONTINUE"
            )

        _trial(meter, arm, points, stops)
        scheduler.on_trial_remove(trial)
