"""The best few arms, trained again on fresh seeds. Each repeat is an arm of a search of its own."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from .._engine import t_quantile
from .._results.result import Result
from .._spec.jobs import Job


def best_few(result: Result, count: int) -> list[int]:
    """The answer, and then the other arms that ended best or are expected to."""
    sign = 1 if result._settings.minimize else -1
    tried = result.arms.filter(~pl.col("status").is_in(["failed", "excluded", "untried"]))
    ranked = tried.drop_nulls("score").sort(sign * pl.coalesce("forecast", "score"), "arm")["arm"]
    return list(dict.fromkeys([*result.top, *ranked.head(count)]))[:count]


@dataclass(frozen=True)
class Repeats:
    """Gives the oracle the job of the repeat that an arm stands for."""

    oracle: Callable[[Job], Any]
    configs: dict[int, dict[str, Any]]
    seed: int
    top_rung: int

    def __call__(self, job: Job) -> Any:
        arm, repeat = job.config["arm"], job.config["repeat"]
        fresh = zlib.crc32(f"confirm {self.seed} {arm} {repeat}".encode()) % 2**31
        return self.oracle(
            replace(
                job,
                arm=arm,
                seed=repeat,
                random_seed=fresh,
                rung=self.top_rung,
                config=self.configs[arm],
            )
        )


def summary(repeats: Result, searched: Result, delta: float) -> pl.DataFrame:
    """A row for each arm, the best first. Intervals are Student's, and ties are by Welch's test."""
    runs = repeats.arms.select(
        arm="arm_setting", score=pl.when(pl.col("status") != "failed").then("score")
    )
    rows = runs.group_by("arm", maintain_order=True).agg(
        seeds=pl.count("score"),
        mean=pl.mean("score"),
        error=pl.std("score") / pl.count("score").sqrt(),
    )
    # The mean of an arm that fails on most seeds is that of its luck.
    sound = pl.col("seeds") > len(runs) / len(rows) / 2
    rows = rows.sort(
        sound, "mean", descending=[True, not searched._settings.minimize], nulls_last=True
    )
    seeds, mean, error = (rows[name].cast(pl.Float64).to_numpy() for name in rows.columns[1:])

    def t(freedom: Any) -> Any:
        return np.array([t_quantile(1 - delta / 2, f) if f >= 1 else np.nan for f in freedom])

    with np.errstate(invalid="ignore", divide="ignore"):
        both = error**2 + error[0] ** 2
        freedom = both**2 / (error**4 / (seeds - 1) + error[0] ** 4 / (seeds[0] - 1))
        margin = np.where(both > 0, t(np.nan_to_num(freedom)) * np.sqrt(both), both)
    ends = {"low": mean - t(seeds - 1) * error, "high": mean + t(seeds - 1) * error}
    return rows.drop("error").with_columns(
        **{name: pl.Series(values, nan_to_null=True) for name, values in ends.items()},
        tied=pl.Series((np.abs(mean - mean[0]) <= margin) | (np.arange(len(mean)) == 0)) & sound,
        searched=searched.arms["score"].gather(rows["arm"]),
    )
