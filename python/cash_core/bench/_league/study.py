"""Plays the matches, and sums them up as regret over that of TPE with Hyperband."""

from __future__ import annotations

import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from ..._spec.tuning import tuned
from .._trials import Bench, Rows
from .records import records
from .standins import stand_in
from .tasks import TASKS
from .tuners import REFERENCE, TUNERS, Match

RECORDS, _QUICK_RECORDS = 1500, 20
TRAININGS = (10, 30)
# So that one search that finds the best loss known does not outweigh all others.
_FLOOR = 0.01


def play(
    source: tuple[Path, str, int],
    real: bool,
    tuner: str,
    trainings: float,
    seed: int,
    tuning: Mapping[str, Any] | None = None,
) -> Rows:
    """`source` is the folder, the task and the count of its records."""
    task, made = TASKS[source[1]], records(*source)
    run = task.run if real else stand_in(*source).run
    seed += zlib.crc32(task.name.encode()) % 1000 * 1000
    match, began = Match(task, run, trainings * made.training, seed), time.process_time()
    with tuned(dict(tuning or {})):
        TUNERS[tuner](match)
    regret = min(max((match.best - made.best) / (made.median - made.best), 0), 1) + _FLOOR
    facts = {"task": task.name, "held_out": task.held_out, "tuner": tuner, "trainings": trainings}
    seen = {"arms": match.arms, "finished": match.finished, "seconds": time.process_time() - began}
    return [facts | {"seed": seed, "regret": regret} | seen]


def _recorded(*source: Any) -> Rows:
    stand_in(*source)
    return []


def league(bench: Bench, real: bool) -> None:
    names = list(TASKS)[3:5] if bench.quick else list(TASKS)
    sources = [
        (bench.folder / "league", name, bench.size(RECORDS, _QUICK_RECORDS)) for name in names
    ]
    bench.map(_recorded, sources)
    tuners = [name for name in TUNERS if name in (*bench.tuners, REFERENCE) or not bench.tuners]
    calls = [
        (source, real, tuner, trainings, seed)
        for source in sources
        for tuner in tuners
        for trainings in ((4,) if bench.quick else TRAININGS)
        for seed in range(bench.count(8 if real else 24))
    ]
    runs = bench.map(play, calls)
    groups = {"all": runs, "held out": runs.filter("held_out")}
    rows = [
        _summary(own).with_columns(tasks=pl.lit(name)) for name, own in groups.items() if len(own)
    ]
    bench.save(runs, pl.concat(rows))


def _summary(runs: pl.DataFrame) -> pl.DataFrame:
    means = runs.group_by("trainings", "tuner", maintain_order=True).agg(
        regret=pl.col("regret").log().mean().exp(),
        arms=pl.mean("arms").round(),
        none_finished=(pl.col("finished") == 0).sum(),
        of=pl.len(),
    )
    reference = pl.col("regret").filter(pl.col("tuner") == REFERENCE).first().over("trainings")
    return means.with_columns(
        pl.col("regret").round(3), ratio=(pl.col("regret") / reference).round(2)
    ).sort("trainings")
