"""A search as an Optuna study, for optuna-dashboard and Optuna's plots."""

from __future__ import annotations

import math
from typing import Any

import optuna
import polars as pl
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.study import Study
from optuna.trial import TrialState

from .._eliminator import Eliminator
from .._results.facts import inside
from .._results.result import Result
from .._spec.cells import as_text, exact_key, flat
from .._spec.constants import without
from .._spec.jobs import Job
from .._spec.pool import Pool

_LOG = optuna.logging.get_logger("optuna.cash_core")
# A range that spans this factor is shown on a logarithmic axis.
_WIDE = 50
# The distributions are worked out from the arms that have run, and about this many others.
_SAMPLE = 20_000


def _params(result: Result, arm: int) -> dict[str, Any]:
    """A study is passed on, so constants that are no numbers stay out: they may be secrets."""
    configs = inside(result).configs
    cells = flat(configs[arm])
    shown = flat(without(configs.constants, configs[arm])) if isinstance(configs, Pool) else cells
    numbers = {name: v for name, v in cells.items() if v is None or isinstance(v, int | float)}
    return {
        name: value if name in numbers or isinstance(value, str) else as_text(shown[name])
        for name, value in cells.items()
        if name in shown or name in numbers
        if not (isinstance(value, float) and math.isnan(value))
    }


def _distribution(values: list[Any]) -> BaseDistribution:
    kinds = set(map(type, values))
    if kinds not in ({int}, {float}) or not all(abs(value) < 2**53 for value in values):
        return CategoricalDistribution(sorted(values, key=repr))
    low, high = min(values), max(values)
    return (IntDistribution if kinds == {int} else FloatDistribution)(
        low, high, log=0 < _WIDE * low < high
    )


def _distributions(result: Result) -> dict[str, BaseDistribution]:
    size, columns = inside(result).size, dict[str, dict[Any, Any]]()
    for arm in {*range(0, size, max(1, size // _SAMPLE)), *result.log["arm"].unique()}:
        for name, value in _params(result, arm).items():
            columns.setdefault(name, {})[exact_key(value)] = value
    return {name: _distribution(list(values.values())) for name, values in columns.items()}


def _holding(kind: BaseDistribution | None, value: Any) -> BaseDistribution | None:
    """Arms that join may lie beyond a range, which Optuna lets change. Its choices cannot."""
    if kind is None:
        return _distribution([value])
    if isinstance(kind, CategoricalDistribution):
        return kind if value in kind.choices else None
    assert isinstance(kind, IntDistribution | FloatDistribution)
    if type(value) is not type(kind.low) or (kind.log and value <= 0):
        return None
    same: Any = type(kind)
    return same(min(kind.low, value), max(kind.high, value), log=kind.log)  # type: ignore[no-any-return]


class _Writer:
    """A trial for each arm that has run. Its steps are fidelities, rounded up.

    Optuna's best trial is the complete one with the best value, and a complete trial cannot change.
    So an arm's trial runs on for as long as its value might displace the search's answer.
    """

    def __init__(self, result: Result, storage: Any, study_name: str | None) -> None:
        self._name, self._settings = inside(result).name, inside(result).settings
        self._sign = -1 if self._settings.minimize else 1
        self.study = optuna.create_study(
            storage=storage,
            study_name=study_name or f"cash-core-{result._origin.search[:8]}",
            direction="minimize" if self._settings.minimize else "maximize",
            load_if_exists=True,
        )
        trials, self._storage = self.study.get_trials(deepcopy=False), self.study._storage
        known = {name: kind for trial in trials for name, kind in trial.distributions.items()}
        self._kinds = _distributions(result) | known
        self._trials = {
            t.user_attrs["row"]: (t._trial_id, t.state.is_finished())
            for t in trials
            if t.user_attrs.get("seed") == 0 and "row" in t.user_attrs
        }
        # The final scores of the trials that run on.
        self._held: dict[int, float] = {}
        for row in result.log.filter(seed=0).iter_rows(named=True):
            self.write(row["arm"], row["fidelity"], row["score"], result)

    def write(self, arm: int, fidelity: float, score: float | None, result: Result) -> None:
        trial, ended = self._trials.get(arm, (None, True))
        if trial is not None and ended:
            known = self._storage.get_trial(trial)
            if known.state != TrialState.PRUNED or math.ceil(fidelity) <= (known.last_step or 0):
                return
        if trial is None or ended:
            # An arm that goes on after its search had ended gets a second trial.
            trial = self._begin(arm, result)
        if score is None or not math.isfinite(score):
            self._end(arm, TrialState.FAIL)
            return
        self._storage.set_trial_intermediate_value(trial, math.ceil(fidelity), score)
        settings = self._settings
        if fidelity == settings.fidelities[-1] and not (settings.noisy or settings.metrics):
            self._held[arm] = score
            for other, own in list(self._held.items()):
                if result._reached == fidelity and self._sign * (own - (result.score or 0)) < 0:
                    self._end(other, TrialState.COMPLETE, own)

    def _begin(self, arm: int, result: Result) -> int:
        params, kinds, attributes = {}, {}, {"arm": self._name(arm), "row": arm, "seed": 0}
        for name, value in _params(result, arm).items():
            if kind := _holding(self._kinds.get(name), value):
                params[name], kinds[name], self._kinds[name] = value, kind, kind
            else:
                attributes[f"params_{name}"] = value
        template = optuna.trial.create_trial(
            state=TrialState.RUNNING, params=params, distributions=kinds, user_attrs=attributes
        )
        trial = self._storage.create_new_trial(self.study._study_id, template)
        self._trials[arm] = trial, False
        return trial

    def _end(self, arm: int, state: TrialState, value: float | None = None) -> None:
        trial, _ = self._trials[arm]
        self._storage.set_trial_state_values(trial, state, None if value is None else [value])
        self._trials[arm] = trial, True
        self._held.pop(arm, None)

    def finish(self, result: Result) -> Study:
        """An arm that looks as good as the answer, but is not it, ends as pruned."""
        rows = result.arms.filter(pl.col("arm").is_in(list(self._trials)))
        for arm, status, fidelity, score in rows["arm", "status", "fidelity", "score"].rows():
            if arm == result.best and self._trials[arm][1] and not self._leads(arm):
                self._begin(arm, result)
            if self._trials[arm][1]:
                continue
            finished = fidelity == self._settings.fidelities[-1] and status != "excluded"
            if status == "failed":
                self._end(arm, TrialState.FAIL)
            elif arm == result.best or (
                finished and self._sign * (score - (result.score or 0)) < 0
            ):
                self._end(arm, TrialState.COMPLETE, score)
            else:
                self._end(arm, TrialState.PRUNED)
        if result.best is not None and not self._leads(result.best):
            name = f"{self.study.study_name}+"
            _LOG.warning("An earlier trial outranks the answer, so the search goes to %r.", name)
            return _Writer(result, self._storage, name).finish(result)
        self.study.set_user_attr("cash_core", str(result))
        return self.study

    def _leads(self, arm: int) -> bool:
        complete = self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        return bool(complete) and self.study.best_trial.user_attrs.get("row") == arm


def to_study(result: Result, storage: Any = None, study_name: str | None = None) -> Study:
    """Writes a search as a study, or brings that study up to date. Its best trial is the search's
    answer. Arms that stopped short are pruned trials, or running ones while the search is.

    >>> import cash_core as cc
    >>> el = cc.Eliminator([1.0, 2.0, 3.0], fidelities=3, epsilon=0.1, direction="maximize")
    >>> to_study(el.run(lambda job: job.config["capacity"])).best_params
    {'capacity': 3.0}
    """
    writer = _Writer(result, storage, study_name)
    return writer.study if result.stop_reason == "running" else writer.finish(result)


class Mirror:
    """A callback for `run` that keeps such a study up to date after each job."""

    def __init__(self, storage: Any, study_name: str | None = None) -> None:
        self._storage, self._study_name = storage, study_name
        self._writer: _Writer | None = None

    def __call__(self, search: Eliminator, job: Job, score: float) -> None:
        if self._writer is None:
            self._writer = _Writer(search._glance(), self._storage, self._study_name)
        elif job.seed == 0:
            self._writer.write(job.arm, job.fidelity, score, search._glance())
        if search.done:
            self._writer.finish(search.result())
