"""The study of searches of spaces, at equal training cost."""

from __future__ import annotations

import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import polars as pl

from .. import proposer
from .._eliminator import Eliminator
from .._spec.jobs import Job
from . import _peers
from ._sources import Table
from ._spaces import EPOCHS, EPSILON, SURROGATES, SYNTHETIC, Landscape, surrogate
from ._trials import Bench, Rows

_STATED: dict[str, Any] = {"fidelities": EPOCHS, "epsilon": EPSILON, "direction": "minimize"}


def _eliminator(problem: Landscape, seed: int, budget: int, source: str = "space") -> float:
    def loss(job: Job) -> float:
        return problem.loss(seed, job.config, job.fidelity)

    space = problem.space()
    if source == "gradient":
        own = proposer.GradientProposer(space, seed)
        result = proposer.search(space, loss, proposer=own, budget=budget, **_STATED)
    else:
        pool = space.sample(4000, seed) if source == "pool" else space
        result = Eliminator(pool, budget=budget, seed=seed, **_STATED).run(loss, progress=False)
    return problem.loss(seed, result.config or {}, EPOCHS)


def _asha_cqr(problem: Landscape, seed: int, budget: int) -> float:
    tuner = _peers.AshaCqr(problem.names(0), EPOCHS, seed, problem.kinds)
    seen: list[tuple[int, float, dict[str, Any]]] = []

    def curve(config: dict[str, Any]) -> Iterator[tuple[int, float]]:
        for epoch in range(1, min(EPOCHS, budget - len(seen)) + 1):
            seen.append((epoch, -problem.loss(seed, config, epoch), config))
            yield seen[-1][:2]

    while len(seen) < budget:
        tuner.run(curve)
    return problem.loss(seed, max(seen, key=lambda own: own[:2])[2], EPOCHS)


def _in_a_study(sampler: str, pruner: str, problem: Landscape, seed: int, budget: int) -> float:
    from optuna import TrialPruned

    study, spent = _peers.study(sampler, pruner, EPOCHS, seed, EPSILON), 0

    def objective(trial: Any) -> float:
        nonlocal spent
        config = problem.suggest(trial)
        for epoch in range(1, EPOCHS + 1):
            trial.report(score := -problem.loss(seed, config, epoch), epoch)
            spent += 1
            if spent > budget or (epoch < EPOCHS and trial.should_prune()):
                raise TrialPruned
        return score

    while spent < budget:
        study.optimize(objective, n_trials=1)
    return float(-study.best_value)


_BASELINE = "tpe_hyperband"
_TUNERS: dict[str, Callable[[Landscape, int, int], float]] = {
    _BASELINE: partial(_in_a_study, "tpe", "hyperband"),
    "cash": _eliminator,
    "cash_sampler": partial(_in_a_study, "cash", "cash"),
    "tpe_cash_pruner": partial(_in_a_study, "tpe", "cash"),
    "sampled_pool": partial(_eliminator, source="pool"),
    "gradient": partial(_eliminator, source="gradient"),
    "gp_median": partial(_in_a_study, "gp", "median"),
    "asha_cqr": _asha_cqr,
}


def _trial(tuner: str, numbered: tuple[int, Landscape], seed: int, trainings: int) -> Rows:
    (number, problem), began = numbered, time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        regret = _TUNERS[tuner](problem, seed, trainings * EPOCHS)
    about = {"tuner": tuner, "problem": number, "real": isinstance(problem.shape, Table)}
    found = {"regret": regret, "seconds": time.process_time() - began}
    return [about | {"seed": seed, "trainings": trainings} | found]


def proposals(bench: Bench) -> None:
    """Regret plus ε, as a geometric mean, over that of Optuna's TPE with Hyperband."""
    real = [surrogate(table) for table in bench.tables if table.name in SURROGATES]
    problems = enumerate(SYNTHETIC[bench.size(0, -1) :] + real)
    names = dict.fromkeys([_BASELINE, *bench.chosen(list(_TUNERS))])
    budgets = [2] if bench.quick else bench.trainings
    trials = bench.map(_trial, itertools.product(names, problems, range(bench.count(3)), budgets))
    logs = (pl.col("regret") + EPSILON).log()
    paired = trials.with_columns(ratio=logs - logs.first().over("problem", "seed", "trainings"))
    parts = {"All": pl.lit(True), "Synthetic": ~pl.col("real"), "Surrogates": pl.col("real")}
    means = {name: pl.when(own).then("ratio").mean().exp().round(2) for name, own in parts.items()}
    groups = paired.group_by("tuner", "trainings", maintain_order=True)
    bench.save(trials, groups.agg(**means, seconds=pl.mean("seconds").round(1)))


def _without_epochs(tuner: str, problem: Landscape, seed: int, count: int) -> Rows:
    if tuner == "cash":
        stated: dict[str, Any] = _STATED | {"fidelities": [1], "budget": count, "seed": seed}
        search = Eliminator(problem.space(), **stated)
        regret = search.run(
            lambda job: problem.loss(seed, job.config, EPOCHS), progress=False
        ).score
    else:
        study = _peers.study(tuner.removesuffix("_sampler"), "median", EPOCHS, seed, EPSILON)
        study.optimize(lambda trial: -problem.loss(seed, problem.suggest(trial), EPOCHS), count)
        regret = -study.best_value
    return [{"tuner": tuner, "seed": seed, "points": count, "regret": regret}]


def no_epochs(bench: Bench) -> None:
    """The same for functions that give one score, over that of TPE."""
    problems, counts = SYNTHETIC[bench.size(0, -1) :], [6] if bench.quick else bench.trainings
    calls = itertools.product(
        ("tpe", "cash", "cash_sampler"), problems, range(bench.count(5)), counts
    )
    trials = bench.map(_without_epochs, calls)
    logs = (pl.col("regret") + EPSILON).log().mean()
    means = trials.group_by("tuner", "points", maintain_order=True).agg(ratio=logs)
    ratio = (pl.col("ratio") - pl.first("ratio").over("points")).exp().round(2)
    bench.save(trials, means.with_columns(ratio))
