"""A search as an Optuna study, for optuna-dashboard and Optuna's plots."""

from __future__ import annotations

import math
from typing import Any

import optuna
import polars as pl
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.study import Study
from optuna.trial import TrialState

from .._eliminator import Eliminator
from .._results.facts import inside
from .._results.result import Result
from .._spec.cells import as_text
from .._spec.jobs import Job

# A range that spans this factor is shown on a logarithmic axis.
_WIDE = 50


def _flat(config: dict[Any, Any], prefix: str = "") -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}.")
        elif value is not None and value == value:
            cells[f"{prefix}{name}"] = (
                value if type(value) in (int, float, bool) else as_text(value)
            )
    return cells


def _distributions(result: Result) -> dict[str, BaseDistribution]:
    """Of the settings that vary. A study is passed on, and a constant may be a secret."""
    configs, columns = inside(result).configs, dict[str, set[Any]]()
    for arm in range(0, len(configs), max(1, len(configs) // 20_000)):
        for name, value in _flat(configs[arm]).items():
            columns.setdefault(name, set()).add(value)

    def distribution(values: set[Any]) -> BaseDistribution:
        if not all(type(value) in (int, float) and math.isfinite(value) for value in values):
            return CategoricalDistribution(sorted(values, key=repr))
        low, high = min(values), max(values)
        return FloatDistribution(low, high, log=0 < _WIDE * low < high)

    return {name: distribution(values) for name, values in columns.items() if len(values) > 1}


class _Writer:
    """A trial for each arm and seed that has run. Its steps are fidelities, rounded up."""

    def __init__(self, result: Result, storage: Any, study_name: str | None) -> None:
        self._name, self._settings = inside(result).name, inside(result).settings
        self.study = optuna.create_study(
            storage=storage,
            study_name=study_name or f"cash-core-{result._origin.search[:8]}",
            direction="minimize" if self._settings.minimize else "maximize",
            load_if_exists=True,
        )
        self._kinds, self._storage = _distributions(result), self.study._storage
        self._trials = {
            (t.user_attrs.get("row"), t.user_attrs.get("seed")): (
                t._trial_id,
                t.state.is_finished(),
            )
            for t in self.study.get_trials(deepcopy=False)
        }
        for row in result.log.iter_rows(named=True):
            self.write(row["arm"], row["seed"], row["fidelity"], row["score"], result)

    def write(
        self, arm: int, seed: int, fidelity: float, score: float | None, result: Result
    ) -> None:
        trial, ended = self._trials.get((arm, seed), (None, True))
        if trial is not None and ended:
            known = self._storage.get_trial(trial)
            if known.state != TrialState.PRUNED or math.ceil(fidelity) <= (known.last_step or 0):
                return
        if trial is None or ended:
            # An arm that goes on after its search had ended gets a second trial.
            trial = self._begin(arm, seed, result)
        self._trials[arm, seed] = trial, False
        if score is None or not math.isfinite(score):
            self._end(arm, seed, TrialState.FAIL)
            return
        self._storage.set_trial_intermediate_value(trial, math.ceil(fidelity), score)
        if fidelity == self._settings.fidelities[-1]:
            self._end(arm, seed, TrialState.COMPLETE, [score])

    def _begin(self, arm: int, seed: int, result: Result) -> int:
        cells = _flat(inside(result).configs[arm]).items()
        kinds = self._kinds
        params = {n: v for n, v in cells if n in kinds and _holds(kinds[n], v)}
        template = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions={name: kinds[name] for name in params},
            user_attrs={"arm": self._name(arm), "row": arm, "seed": seed},
        )
        return self._storage.create_new_trial(self.study._study_id, template)

    def _end(
        self, arm: int, seed: int, state: TrialState, values: list[float] | None = None
    ) -> None:
        trial, _ = self._trials[arm, seed]
        self._storage.set_trial_state_values(trial, state, values)
        self._trials[arm, seed] = trial, True

    def finish(self, result: Result) -> None:
        failed = set(result.arms.filter(pl.col("status") == "failed")["arm"])
        for (arm, seed), (_, ended) in list(self._trials.items()):
            if not ended and arm is not None and seed is not None:
                self._end(arm, seed, TrialState.FAIL if arm in failed else TrialState.PRUNED)
        self.study.set_user_attr("cash_core", str(result))


def _holds(kind: BaseDistribution, value: Any) -> bool:
    if isinstance(kind, CategoricalDistribution):
        return value in kind.choices
    return type(value) in (int, float) and kind._contains(value)


def to_study(result: Result, storage: Any = None, study_name: str | None = None) -> Study:
    """Writes a search as a study, or brings that study up to date. Arms that stopped short are
    pruned trials, or running ones while the search is.

    >>> import cash_core as cc
    >>> el = cc.Eliminator([1.0, 2.0, 3.0], fidelities=3, epsilon=0.1, direction="maximize")
    >>> to_study(el.run(lambda job: job.config["capacity"])).best_params
    {'capacity': 3.0}
    """
    writer = _Writer(result, storage, study_name)
    if result.stop_reason != "running":
        writer.finish(result)
    return writer.study


class Mirror:
    """A callback for `run` that keeps such a study up to date after each job."""

    def __init__(self, storage: Any, study_name: str | None = None) -> None:
        self._storage, self._study_name = storage, study_name
        self._writer: _Writer | None = None

    def __call__(self, search: Eliminator, job: Job, score: float) -> None:
        if self._writer is None:
            self._writer = _Writer(search._glance(), self._storage, self._study_name)
        else:
            self._writer.write(job.arm, job.seed, job.fidelity, score, search._glance())
        if search.done:
            self._writer.finish(search.result())
