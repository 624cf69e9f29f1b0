"""The studies of the wider questions."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from .. import synthetic
from .._spec.jobs import Job
from ._protocol import outcomes
from ._questions import QUESTIONS, Trial
from ._sources import Table
from ._tabulated import ROUNDING
from ._trials import Bench, Rows

_MODES = {
    "Given": ("given", {}),
    "Learned": ("learned", {}),
    "Learned, no noise": ("learned", {"noise": 0.0}),
    "Calibrated": ("calibrated", {}),
    "σ too small": ("given", {"sigma": 0.002}),
}


def _judged(question: str, arms: int, seed: int) -> Rows:
    rows = []
    # The last two modes run on every fifth pool.
    for mode, (envelope, changes) in list(_MODES.items())[: -2 if seed % 5 else None]:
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


def answer(source: Table, seed: int, question: str) -> Rows:
    """The limit is the median of the first numeric column, and the front is against that."""
    problem = source.problem(seed)
    numeric = problem.pool.drop("arm").select(pl.selectors.numeric())
    if not numeric.width or len(problem.pool) > 1500:
        return []
    size = numeric[:, 0].cast(pl.Float64).fill_nan(None).fill_null(0).to_numpy()
    problem = replace(problem, pool=problem.pool.with_columns(size=size))
    asked: dict[str, dict[str, Any]] = {
        "Top 5": {"top_k": 5},
        "A limit": {"constraints": {"size": np.median(size)}},
        "A front": {"pareto": "size"},
    }
    result = problem.search(seed=seed, **asked[question])
    members, finals = result.front or result.top, np.nan_to_num(problem.scores[:, -1], nan=-np.inf)
    bars = np.full(len(size), finals[members].min(initial=np.inf))
    if question == "A front":
        bars = np.where(size[members][:, None] <= size, finals[members][:, None], -np.inf).max(0)
    ahead = finals > bars + problem.epsilon * ROUNDING
    ahead[members] = False
    ahead &= (size <= np.median(size)) | (question != "A limit")
    return [{"source": source.name, "cost": problem.share(result.cost), "wrong": bool(ahead.any())}]


def front(bench: Bench) -> None:
    """Top 5, a limit and a front, on the tables of up to 3,000 arms."""
    groups = {
        question: bench.each(partial(answer, question=question), bench.tables, 3)
        for question in ("Top 5", "A limit", "A front")
    }
    trials = pl.concat(own.with_columns(question=pl.lit(name)) for name, own in groups.items())
    bench.save(trials, outcomes(groups))


def _loop(source: Table, seed: int) -> Rows:
    problem = source.problem(seed)

    def loop(job: Job) -> Iterator[tuple[float, float]]:
        yield from zip(problem.rungs, problem.scores[job.arm], strict=True)

    looped = problem.eliminator(seed=seed).run(loop, progress=False)
    free = problem.eliminator(seed=seed).run(
        lambda job: problem.scores[job.arm, job.rung], progress=False
    )
    wrong = problem.place(looped.best) > 1
    return [{"source": source.name, "cost": looped.cost / free.cost, "wrong": wrong}]


def loops(bench: Bench) -> None:
    """The cost of a generator that cannot resume, over that of a function that can."""
    trials = bench.each(_loop, [table for table in bench.tables if table.whole().resume], 3)
    bench.save(trials, outcomes({"A generator": trials}))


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
