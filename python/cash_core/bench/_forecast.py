"""The studies of the default envelope, on the tables and on synthetic sweeps."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from . import _plots, _protocol
from ._sources import RECASTS, SHUFFLED, Family, Table, sweeps, unseen_sweeps
from ._trials import Bench, Rows


def _trial(source: Table | Family, seed: int, **changes: Any) -> Rows:
    return [_protocol.trial(source, seed, **changes)]


def forecast(bench: Bench) -> None:
    """The cost of stopping, and how often the answer is wrong."""
    real = bench.each(_trial, bench.tables, 20)
    groups = {f"The {len(bench.tables)} table(s)": real} | _protocol.by_maker(real)
    if medium := [table for table in bench.tables if 800 <= table.arms <= 5000]:
        names = [table.name for table in medium]
        groups[f"… the {len(names)} of 800 to 5,000 rows"] = real.filter(
            pl.col("source").is_in(names)
        )
        shuffled = [replace(table, recast=SHUFFLED) for table in medium]
        groups["Those, with their rows of settings shuffled"] = bench.each(_trial, shuffled, 20)
    for arms, count in ((500, 20), (5000, 8), (20_000, 4))[: bench.size(3, 1)]:
        made = sweeps(bench.size(arms, 50), bench.sweeps)
        groups[f"The sweeps, {made[0].arms:,} arms"] = bench.each(_trial, made, count)
    unseen = unseen_sweeps(bench.size(500, 50))
    groups["Sweeps never trained on, 500 arms"] = bench.each(_trial, unseen, 20)
    trials = pl.concat(own for label, own in groups.items() if not label.startswith("…"))
    bench.save(trials, _protocol.outcomes(groups))


def recast(bench: Bench) -> None:
    """The tables with shorter training, a smaller ε, fewer arms, or no useful columns."""
    groups = {
        how: bench.each(_trial, [replace(table, recast=how) for table in bench.tables], 5)
        for how in RECASTS
    }
    trials = pl.concat(own.with_columns(recast=pl.lit(how)) for how, own in groups.items())
    bench.save(trials, _protocol.outcomes(groups))


def budgets(bench: Bench) -> None:
    """The answer's place under a budget, and the risk reported against the rate seen."""
    trials = pl.concat(
        bench.each(partial(_trial, trainings=budget), bench.tables, 4)
        for budget in _protocol.BUDGETS
    )
    bands = _protocol.risk_bands(trials)
    with _plots.panels(bench.path(".png"), 1, 1, (4.6, 4.0)) as (panel,):
        panel.plot([0, 1], [0, 1], "--", color="grey", label="Exact")
        areas = 40 + 900 * bands["share"]
        panel.scatter(bands["risk"], bands["seen"], areas, label="Runs in a band, by area")
        panel.set(xlabel="result.risk", ylabel="Share of answers more than ε behind")
        panel.legend(frameon=False, markerscale=0.4)
    bench.save(trials, _protocol.places(trials), bands)


def within_top(bench: Bench) -> None:
    """The cost of an answer among the top 0.1% of a million arms."""
    made = sweeps(bench.size(10**6, 200), bench.sweeps)
    trials = bench.each(partial(_trial, within_top=0.001), made, 2)
    means = trials.group_by("source").agg(pl.mean("trainings", "wrong"))
    cost = pl.col("trainings")
    summary = means.select(cost.log().mean().exp(), pl.mean("wrong"), most=cost.max())
    bench.save(trials, summary.select(pl.all().round(2)))


def _sources(bench: Bench) -> list[Table | Family]:
    return [*bench.tables, *sweeps(bench.size(500, 50), bench.sweeps)]


def _doubts(source: Table | Family, seed: int, sign: int) -> Rows:
    problem = source.problem(seed)
    search = problem.eliminator(seed=seed, direction=None)
    with suppress(ValueError):
        while not search.done:
            jobs = search.ask(1 + 7 * (seed % 2))
            search.tell(jobs, sign * problem.scores[jobs.arm, jobs.rung])
    asked = search.result().stop_reason == "direction"
    return [{"source": source.name, "negated": sign < 0, "asked": asked}]


def direction(bench: Bench) -> None:
    """How often a search with no direction stops to ask for one."""
    trials = pl.concat(
        bench.each(partial(_doubts, sign=sign), _sources(bench), count)
        for sign, count in ((1, 20), (-1, 2))
    )
    sums = trials.group_by("negated", maintain_order=True).agg(pl.sum("asked"), of=pl.len())
    bench.save(trials, sums)


def _regrets(source: Table, seed: int) -> Rows:
    problem, rows = source.problem(seed), []
    for trainings in (5, 10, 20):
        result = problem.search(trainings, seed=seed)
        if result.regret is not None and result.score is not None:
            true = np.nanmax(problem.scores[:, -1]) - result.score
            rows.append({"said": result.regret / problem.epsilon, "true": true / problem.epsilon})
    return rows


def regret(bench: Bench) -> None:
    """`result.regret` against the truth, in units of ε, in fifths of the runs by what it said."""
    trials = bench.each(_regrets, bench.tables, 2).sort("said")
    fifths = trials.group_by(fifth=1 + 5 * pl.int_range(pl.len()) // pl.len(), maintain_order=True)
    bench.save(trials, fifths.agg(pl.mean("said", "true").round_sig_figs(2)))


def _guesses(source: Table | Family, seed: int) -> Rows:
    problem, seen = source.problem(seed), [(0.0, 0.0)]
    search = problem.eliminator(seed=seed)
    while not search.done:
        jobs = search.ask(8)
        search.tell(jobs, problem.scores[jobs.arm, jobs.rung])
        if search._glance().cost > 1.2 * seen[-1][0]:
            seen.append(((result := search.result()).cost, result.expected_remaining or 0))
    final = search.result().cost
    return [{"ratio": (final - cost) / guess} for cost, guess in seen if guess and cost < final]


def remaining(bench: Bench) -> None:
    """The true remaining cost over `expected_remaining`."""
    trials = bench.each(_guesses, _sources(bench), 3)
    quantiles = {f"{q:.0%}": pl.quantile("ratio", q).round(1) for q in (0.1, 0.5, 0.9)}
    bench.save(trials, trials.select(**quantiles))
