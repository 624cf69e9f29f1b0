"""The studies of how often a certificate is wrong."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import polars as pl

from .. import synthetic
from . import _plots
from ._sources import Family
from ._trials import Bench, Rows, failures

_DELTAS = (0.2, 0.1, 0.05, 0.01)
_BASES = {"true": "Given", "calibrated": "Calibrated", "learned": "Learned"}
_CONTROL = "σ too small"
_MODES: dict[str, dict[str, Any]] = {
    "Given": {},
    "Given, estimated σ": {"sigma": "estimate"},
    "Learned": {"envelope": None},
    _CONTROL: {},
}


def delta(bench: Bench) -> None:
    """The δ promised against the failure rate seen, for each basis."""
    families = [Family(family, bench.size(200, 30)) for family in ("near_ties", "plateau_jump")]
    parts = []
    for envelope, basis in _BASES.items():
        methods = {f"cash:envelope={envelope},delta={delta}": delta for delta in _DELTAS}
        named = {"basis": pl.lit(basis), "delta": pl.col("method").replace_strict(methods)}
        parts.append(bench.trials(families, list(methods), 100).with_columns(**named))
        real = bench.trials(bench.tables, list(methods), 50)
        parts.append(real.with_columns(**named, source=pl.lit("real tables")))
    trials = pl.concat(parts, how="vertical_relaxed")
    rates = trials.group_by("basis", "source", "delta", maintain_order=True).agg(
        wrong=(pl.col("wrong") & pl.col("certified")).sum(), trials=pl.len()
    )
    _plots.promised_and_observed(bench.path(".png"), rates)
    cells = pl.Series("cell", [failures(*row) for row in rates["wrong", "trials"].rows()])
    bench.save(
        trials, rates.with_columns(cells).pivot("delta", index=["basis", "source"], values="cell")
    )


def _disordered(family: str, arms: int, modes: list[str], seed: int) -> Rows:
    """Up to four batches are out. They return in random order, high scores before low ones."""
    problem, rng, rows = synthetic.make(family, arms, seed), np.random.default_rng(seed), []
    for mode in modes:
        changes = _MODES[mode] | ({"sigma": problem.sigma / 5} if mode == _CONTROL else {})
        search = problem.eliminator(**changes)
        out: list[Any] = []
        while not search.done:
            if len(out) < 4 and len(jobs := search.ask(64)):
                scores = problem.train(jobs)
                early, late = np.array_split(np.argsort(-scores), 2)
                search.tell(jobs[early], scores[early])
                out.append((jobs[late], scores[late]))
            elif out:
                search.tell(*out.pop(rng.integers(len(out))))
        result = search.result()
        rows.append(
            {
                "family": family,
                "mode": f"{mode}, {arms:,} arms",
                "wrong": result.certified and problem.regret(result) > problem.epsilon,
                "certified": result.certified,
                "cost": result.cost / problem.full_cost,
            }
        )
    return rows


def truth(bench: Bench) -> None:
    """Wrong certificates on every synthetic family, with results delayed and reordered."""
    small = [bench.size(100, 10)], [list(_MODES)], range(bench.count(1000))
    large = [bench.size(2000, 20)], [["Learned"]], range(bench.count(100))
    calls = (itertools.product(synthetic.FAMILIES, *pools) for pools in (small, large))
    trials = bench.map(_disordered, itertools.chain(*calls))
    means = trials.group_by("family", "mode", maintain_order=True).mean()
    cells = pl.Series(
        "cell", [f"{wrong:.1%}, {cost:.2f}" for wrong, cost in means["wrong", "cost"].rows()]
    )
    bench.save(trials, means.with_columns(cells).pivot("mode", index="family", values="cell"))
