"""The studies of the wider questions."""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np
import polars as pl

from .. import synthetic
from .._eliminator import Eliminator
from ._meter import Meter
from ._questions import QUESTIONS, Trial, covered
from ._tasks import Source
from ._trials import Bench, Rows, failures, percent

_MODES = {
    "Given": ("given", {}),
    "Learned": ("learned", {}),
    "Calibrated": ("calibrated", {}),
    "σ too small": ("given", {"sigma": 0.002}),
}


def _judged(question: str, arms: int, seed: int) -> Rows:
    rows = []
    # The last two modes run on every fifth pool.
    for mode, (envelope, changes) in list(_MODES.items())[: 2 if seed % 5 else None]:
        result, right = QUESTIONS[question](Trial(arms, seed, envelope, **changes))
        claimed = result.certified_top > 0
        rows.append(
            {"question": question, "mode": mode, "claimed": claimed, "wrong": claimed and not right}
        )
    return rows


def questions(bench: Bench) -> None:
    """Wrong certificates for each wider question, judged by brute force."""
    trials = bench.map(_judged, itertools.product(QUESTIONS, [48], range(bench.count(1000))))
    sums = trials.group_by("question", "mode", maintain_order=True).sum()
    cells = pl.Series(
        "cell", [f"{wrong} of {claimed}" for wrong, claimed in sums["wrong", "claimed"].rows()]
    )
    bench.save(trials, sums.with_columns(cells).pivot("mode", index="question", values="cell"))


def _front(source: Source, seed: int) -> Rows:
    task = source.task(seed)
    metric, meter = "flops" if "flops" in task.signals else "capacity", Meter(task)
    rungs = np.array(task.rungs)
    search = Eliminator(
        pl.DataFrame(task.signals),
        capacity="capacity",
        fidelities=[task.grid[point] for point in task.rungs],
        epsilon=task.epsilon,
        direction="maximize",
        pareto=metric,
        seed=seed,
    )
    while not search.done:
        jobs = search.ask(8)
        search.tell(jobs, meter.train(jobs.arm, rungs[jobs.rung]))
    members = search.result().front or []
    right = covered(
        np.nan_to_num(task.values, nan=-np.inf),
        task.signals[metric][:, None],
        members,
        task.epsilon,
    )
    found = {"cost": meter.spent / task.full_cost, "wrong": not right, "members": len(members)}
    return [{"source": source.name, "against": metric, **found}]


def front(bench: Bench) -> None:
    """The front of score against FLOPs, or else capacity, on the tables."""
    trials = bench.map(_front, itertools.product(bench.tables, range(bench.count(400))))
    summary = pl.DataFrame(
        {
            "Table": f"`{source}`",
            "Against": against,
            "Cost": percent(rows["cost"].to_numpy().mean()),
            "Wrong": failures(int(rows["wrong"].sum()), len(rows)),
            "Members": f"{rows['members'].to_numpy().mean():.1f}",
        }
        for (source, against), rows in trials.group_by("source", "against", maintain_order=True)
    )
    bench.save(trials, summary)


def _paired(arms: int, sigma: float, common: float, seed: int) -> Rows:
    problem = replace(synthetic.make("mixed", arms, seed), sigma=sigma, common=common)
    costs = []
    for shared in (False, True):
        search = problem.eliminator(shared_seeds=shared)
        while not search.done:
            jobs = search.ask(16)
            search.tell(jobs, problem.train(jobs))
        costs.append(search.result().cost)
    return [
        {
            "σ/ε": sigma / problem.epsilon,
            "Shared part of the variance": common,
            "ratio": costs[1] / costs[0],
        }
    ]


def pairs(bench: Bench) -> None:
    """What paired tests save: the cost with them over the cost without, on the same scores."""
    cases = itertools.product(
        [bench.size(300, 20)], (0.01, 0.03, 0.1), (0.0, 0.9, 0.99), range(bench.count(10))
    )
    trials = bench.map(_paired, cases)
    means = trials.group_by(trials.columns[:2], maintain_order=True).agg(
        pl.col("ratio").log().mean().exp().round(2)
    )
    bench.save(trials, means.pivot(trials.columns[1], index="σ/ε", values="ratio"))
