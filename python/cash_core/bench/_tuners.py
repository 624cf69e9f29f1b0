"""The studies beside Optuna and Syne Tune, on tables: whole tuners, pruners, and samplers.

A tuner samples each column's rank, gets the nearest untried row, may stop at any logged step, and
answers with its best at the highest fidelity.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from .._spec.features import read_features
from .._spec.pool import Pool
from . import _peers, _protocol
from ._sources import Family, Table, sweeps
from ._tabulated import ROUNDING, Tabulated
from ._trials import Bench, Rows

_BUDGETS = (10, 20, 40)
_PAIRS = (("tpe", "hyperband"), ("tpe", "cash"), ("cash", "cash"))


def _columns(problem: Tabulated) -> dict[str, tuple[np.ndarray, bool]]:
    """Those that a forecast reads, each with whether it holds choices."""
    read = read_features(Pool(problem.pool, None), None)
    return {
        name: (own, kind)
        for (name, kind), own in zip(read["feature_kinds"], read["features"], strict=True)
    }


class _Trainer:
    """Trains for a tuner, and notes its answer as each budget runs out."""

    def __init__(self, problem: Tabulated, budgets: Sequence[float] = (np.inf,)) -> None:
        self._problem, self._budgets = problem, budgets
        self.spent = 0.0
        self._places: list[int] = []
        self._best: tuple[int, float, int | None] = (-1, -np.inf, None)
        columns = pl.DataFrame([own for own, _ in _columns(problem).values()]).fill_nan(-np.inf)
        self._ranks = columns.select((pl.all().rank() - 0.5) / pl.len()).to_numpy()
        self.names = [f"x{at}" for at in range(columns.width)]
        self.tried = np.zeros(len(columns), bool)
        steps = np.round(np.divide(problem.rungs, problem.rungs[0]))
        self.steps: list[int] = steps.astype(int).tolist()

    @property
    def over(self) -> bool:
        return len(self._places) == len(self._budgets) or bool(self.tried.all())

    def nearest(self, config: Mapping[str, float]) -> int:
        distance = ((self._ranks - [config[name] for name in self.names]) ** 2).sum(axis=1)
        return int(np.where(self.tried, np.inf, distance).argmin())

    def curve(self, arm: int) -> Iterator[tuple[int, float]]:
        """Each (step, score), until the arm fails or the last budget runs out."""
        problem, self.tried[arm] = self._problem, True
        for at, score in enumerate(problem.scores[arm].tolist()):
            start = problem.rungs[at - 1] if at and problem.resume else 0
            self.spent += (problem.rungs[at] - start) / problem.rungs[-1]
            due = sum(self.spent > budget for budget in self._budgets) - len(self._places)
            self._places += [problem.place(self._best[2]) for _ in range(due)]
            if np.isnan(score) or len(self._places) == len(self._budgets):
                return
            self._best = max(self._best, (at, score, arm))
            yield self.steps[at], score

    def places(self) -> list[int]:
        last = self._problem.place(self._best[2])
        return self._places + [last] * (len(self._budgets) - len(self._places))

    def outcome(self) -> dict[str, Any]:
        """The share of the tried arms' epochs that ran, and whether the best of them was lost."""
        at, score, _ = self._best
        found = score if at == len(self.steps) - 1 else -np.inf
        behind = np.nanmax(self._problem.scores[self.tried, -1]) - found
        lost = bool(behind > self._problem.epsilon * ROUNDING)
        return {"cost": self.spent / self.tried.sum(), "wrong": lost}


def _run(study: Any, trial: Any, curve: Iterable[tuple[int, float]], last: int) -> None:
    from optuna.trial import TrialState

    for step, score in curve:
        trial.report(score, step)
        if step == last:
            study.tell(trial, score)
            return
        if trial.should_prune():
            break
    study.tell(trial, state=TrialState.PRUNED)


def _propose(table: _Trainer, study: Any, trials: int) -> None:
    from optuna.distributions import FloatDistribution

    for _ in range(trials):
        if not table.over:
            trial = study.ask(dict.fromkeys(table.names, FloatDistribution(0, 1)))
            _run(study, trial, table.curve(table.nearest(trial.params)), table.steps[-1])


def _places(source: Table, seed: int, tuner: str) -> Rows:
    table = _Trainer(source.problem(seed, dense=True), _BUDGETS)
    if tuner == "asha_cqr":
        scheduler = _peers.AshaCqr(table.names, table.steps[-1], seed)
        while not table.over:
            scheduler.run(lambda config: table.curve(table.nearest(config)))
    elif tuner != "cash":
        study = _peers.study("tpe", tuner.removeprefix("tpe_"), table.steps[-1], seed)
        _propose(table, study, len(table.tried))
    own = (_protocol.trial(source, seed, budget)["place"] for budget in _BUDGETS)
    return [
        {"tuner": tuner, "source": source.name, "budget": budget, "place": place}
        for budget, place in zip(_BUDGETS, own if tuner == "cash" else table.places(), strict=True)
    ]


def _large(bench: Bench) -> Sequence[Table]:
    return [table for table in bench.tables if table.arms >= 400] or bench.tables


def tuners(bench: Bench) -> None:
    """The answer's place under a budget, on the tables of 400 arms or more."""
    # ASHA-CQR takes minutes a run.
    counts = {"cash": 3, "tpe_halving": 3, "tpe_hyperband": 3, "asha_cqr": 1}
    groups = {
        name: bench.each(partial(_places, tuner=name), _large(bench), counts[name])
        for name in bench.chosen(list(counts)[: bench.size(4, 3)])
    }
    means = [_protocol.places(own).with_columns(tuner=pl.lit(name)) for name, own in groups.items()]
    bench.save(pl.concat(groups.values()), pl.concat(means).pivot("budget", values="place"))


def _pruned(source: Table | Family, seed: int, pruner: str, most: int) -> Rows:
    from optuna.distributions import CategoricalDistribution, FloatDistribution

    table = _Trainer(problem := source.problem(seed))
    study = _peers.study("random", pruner, table.steps[-1], seed, problem.epsilon)
    cells, space = {}, dict[str, Any]()
    for name, (values, choices) in _columns(problem).items():
        cells[name] = own = np.nan_to_num(values, nan=-1).tolist()
        numbers = FloatDistribution(min(own), max(own))
        space[name] = CategoricalDistribution(sorted(set(own))) if choices else numbers
    for arm in np.random.default_rng(seed).permutation(len(problem.pool))[:most]:
        study.enqueue_trial({name: own[arm] for name, own in cells.items()})
        _run(study, study.ask(space), table.curve(arm), table.steps[-1])
    return [{"source": source.name, "pruner": pruner} | table.outcome()]


def pruners(bench: Bench) -> None:
    """Pruners inside Optuna, on up to 500 arms in random order."""
    kinds: dict[str, Sequence[Table | Family]] = {
        "tables": bench.tables,
        "sweeps": sweeps(300, bench.sweeps)[: bench.size(100, 1)],
    }
    groups = {
        f"{name}, on the {kind}": bench.each(
            partial(_pruned, pruner=name, most=bench.size(500, 30)), sources, 1
        )
        for name in bench.chosen(["cash", "median", "halving", "hyperband"])
        for kind, sources in kinds.items()
    }
    bench.save(pl.concat(groups.values()), _protocol.outcomes(groups)["Problems", "Cost", "Wrong"])


def _sampled(source: Table, seed: int, pair: tuple[str, str], trials: int) -> Rows:
    table = _Trainer(problem := source.problem(seed))
    _propose(table, _peers.study(*pair, table.steps[-1], seed, problem.epsilon), trials)
    return [{"source": source.name, "sampler": pair[0], "pruner": pair[1]} | table.outcome()]


def samplers(bench: Bench) -> None:
    """The same for 100 trials that a sampler proposes, on the tables of 400 arms or more."""
    groups = {
        " with ".join(pair): bench.each(
            partial(_sampled, pair=pair, trials=bench.size(100, 15)), _large(bench), 1
        )
        for pair in _PAIRS
    }
    bench.save(pl.concat(groups.values()), _protocol.outcomes(groups)["Problems", "Cost", "Wrong"])
