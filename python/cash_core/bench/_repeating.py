"""The studies of means: over the examples of a test set, and over seeds."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import polars as pl

from .._eliminator import Eliminator
from .._search.halving import halve_pool
from .._spec.arguments import Integers
from .._spec.envelopes import Bounded
from .._spec.ladder import ladder
from ._trials import Bench, Rows


def _of_examples(method: str, spread: float, size: tuple[int, int], seed: int) -> Rows:
    """Arms differ in skill by this `spread` of logits, and examples in hardness by 2."""
    (arms, examples), rng, epsilon = size, np.random.default_rng(seed), 0.01
    logits = rng.normal(0, spread, (arms, 1)) - rng.normal(-0.5, 2, examples)
    right = (logits + rng.logistic(size=size) > 0).astype(float)
    if method == "halving":
        rungs = ladder(examples // 81, examples, 3)

        def scores(arm: Integers, _seed: Integers, rung: Integers) -> Any:
            return right[arm, : int(rungs[rung[0]])].mean(1)

        best, cost = halve_pool(scores, np.ones(arms), rungs, 3)
    else:
        search = Eliminator(
            np.ones(arms),
            fidelities=examples,
            summary="mean",
            epsilon=epsilon,
            direction="maximize",
            envelope=Bounded(0, 1) if method == "bounded" else None,
            seed=seed,
        )
        while not search.done:
            jobs = search.ask(4)
            own = [right[job.arm, job.order[int(job.start) : int(job.fidelity)]] for job in jobs]
            search.tell(jobs, own)
        best, cost = (result := search.result()).top[0], result.cost
    wrong = right.mean(1).max() - right[best].mean() > epsilon
    return [{"spread": spread, "method": method, "share": cost / right.size, "wrong": bool(wrong)}]


def examples(bench: Bench) -> None:
    """The share of the evaluations of 500 simulated prompts on 2,000 examples."""
    size = (40, 162) if bench.quick else (500, 2000)
    methods, seeds = ("default", "bounded", "halving"), range(bench.count(60))
    trials = bench.map(_of_examples, itertools.product(methods, (0.5, 0.2), [size], seeds))
    groups = trials.group_by("spread", "method", maintain_order=True)
    bench.save(trials, groups.agg(pl.mean("share", "wrong").round(3)))


def _of_seeds(case: tuple[str, float, Any], seed: int) -> Rows:
    (shape, noise, sigma), rng, arms, epsilon = case, np.random.default_rng(seed), 60, 0.005
    settings, lag = rng.random((arms, 3)), 0.1 * np.exp(0.3 * rng.normal(size=arms))
    means = {
        "bowl": -0.15 * ((settings[:, :2] - 0.5) ** 2).sum(1) + 0.002 * rng.normal(size=arms),
        "flat": rng.normal(0, epsilon, arms),
        # The hardest case: one arm is just over ε ahead of 14 that tie.
        "one ahead": 1.05 * epsilon * (np.arange(arms) == 7) - 0.1 * (np.arange(arms) >= 15),
    }[shape]
    stated: dict[str, Any] = {"epsilon": epsilon, "direction": "maximize", "seed": seed}
    search = Eliminator(pl.DataFrame(settings), fidelities=27, sigma=sigma, **stated)
    of_run: dict[tuple[int, int], float] = {}
    while not search.done:
        job = search.ask()[0]
        luck = 0.8 * of_run.setdefault((job.arm, job.seed), rng.normal()) + 0.6 * rng.normal()
        short = lag[job.arm] * (1 / job.fidelity - 1 / 27)
        search.tell(job, means[job.arm] - short + noise * epsilon * luck)
    result = search.result()
    wrong = means.max() - means[result.best] > epsilon or not result.certified
    about = {"means": shape, "noise": float(noise), "sigma": str(sigma)}
    return [about | {"trainings": result.cost / 27, "wrong": bool(wrong)}]


def seeds(bench: Bench) -> None:
    """The trainings that 60 arms take with noise between seeds, which is given in units of ε."""
    cases = [("bowl", 0, 0), ("bowl", 1, 0), ("bowl", 1, 0.005), ("one ahead", 2, "estimate")]
    cases += [(shape, noise, "estimate") for shape in ("bowl", "flat") for noise in (0, 1)]
    trials = bench.map(_of_seeds, itertools.product(cases, range(bench.count(200))))
    groups = trials.group_by("means", "noise", "sigma", maintain_order=True)
    bench.save(trials, groups.agg(pl.mean("trainings").round(), pl.mean("wrong").round(3)))
