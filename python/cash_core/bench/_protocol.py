"""One trial of the defaults on a table or a sweep, and how such trials are summed up."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from .._spec.tuning import tuned
from ._sources import Family, Table

BUDGETS = (5, 10, 20, 40)


def trial(
    source: Table | Family,
    seed: int,
    trainings: float | None = None,
    tuning: Mapping[str, Any] | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """A search that stops by itself, or at a budget of so many full `trainings`."""
    problem = source.problem(seed)
    with tuned(dict(tuning or {})):
        result = problem.search(trainings, seed=seed, **changes)
    place, allowed = problem.place(result.best), changes.get("within_top", 0) * len(problem.pool)
    return {
        "source": source.name,
        "maker": source.maker,
        "budget": trainings,
        "cost": problem.share(result.cost),
        "trainings": result.cost / problem.rungs[-1],
        "wrong": place > 1 + int(allowed) or not (result.certified or trainings),
        "place": place,
        "risk": result.risk,
    }


def geometric(values: ArrayLike) -> float:
    return float(np.exp(np.log(values).mean()))


def outcomes(groups: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """A row for each group of trials. Each of its sources counts once."""

    def row(label: str, trials: pl.DataFrame) -> dict[str, str]:
        means = trials.group_by("source", maintain_order=True).agg(pl.mean("cost", "wrong"))
        often = means.filter(pl.col("wrong") > 0.2).sort("wrong", descending=True)
        named = ", ".join(f"`{name}` {wrong:.0%}" for name, _, wrong in often.rows())
        return {
            "Problems": label,
            "Cost": f"{geometric(means['cost']):.1%}",
            "Wrong": f"{means['wrong'].to_numpy().mean():.1%}",
            "Wrong in over 20% of trials": named or "None",
            "The highest cost": f"{means['cost'].to_numpy().max():.0%}",
        }

    return pl.DataFrame([row(*group) for group in groups.items() if len(group[1])])


def by_maker(trials: pl.DataFrame) -> dict[str, pl.DataFrame]:
    return {f"… {key[0]}": own for key, own in trials.group_by("maker", maintain_order=True)}


def places(trials: pl.DataFrame) -> pl.DataFrame:
    """The answer's place at each budget, as a geometric mean over sources."""
    logs = trials.group_by("budget", "source").agg(pl.col("place").log().mean())
    return logs.group_by("budget").agg(pl.mean("place").exp().round(2)).sort("budget")


def risk_bands(trials: pl.DataFrame) -> pl.DataFrame:
    """Five bands of the risk, with the share of wrong answers in each. The parts sum to the gap."""
    bands = trials.group_by(band=(5 * pl.col("risk")).floor().clip(0, 4))
    means = bands.agg(pl.mean("risk"), seen=pl.mean("wrong"), share=pl.len() / len(trials))
    part = (pl.col("risk") - pl.col("seen")).abs() * pl.col("share")
    return means.sort("risk").drop("band").with_columns(part=part).select(pl.all().round(3))
