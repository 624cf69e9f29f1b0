"""From a log in any layout to its points: arm, seed, fidelity, score and cost."""

from __future__ import annotations

import numpy as np
import polars as pl

from ..._spec.errors import Argument, NeedsArgumentError
from ..table_cells import TableFile
from .guesses import SAMPLE, is_clock, step_of
from .log import Hints, Log, Part
from .metrics import choose_metric, may_be_metric

_RUN = ["arm", "seed"]
# MLflow stores an infinity as about the largest float.
_INFINITE = 1.79e308


def arms_of(part: Part, hints: Hints) -> pl.Series:
    if part.run is not None:
        return pl.repeat(part.run, len(part.table.frame), dtype=pl.String, eager=True)
    return part.table.labels(_column(part.table, hints, "run"))


def _column(table: TableFile, hints: Hints, kind: str) -> str:
    found = table.first_of(hints.runs) if kind == "run" else step_of(table, hints)
    if found is None:
        raise NeedsArgumentError(
            f"{table.name} has no column {getattr(hints, kind) or f'of {kind}s'}: name one of "
            f"{table.frame.columns[:20]} with ",
            Argument(kind),
        )
    return found


def _varying(part: Part, hints: Hints, step: str | None) -> list[str]:
    """The columns of numbers that may be scores. In a table of many runs, one that is the same all
    through each run is a setting, unless there is no other."""
    table = part.table
    names = [n for n in table.frame.columns if n not in (step, table.first_of(hints.runs))]
    if hints.metric is not None:
        return names
    step = step or step_of(table, hints)
    names = [n for n in names if not (may_be_metric(n) and is_clock(table, n, step, hints))]
    if len(names) == 1:
        return names
    sample = table.frame.head(SAMPLE)
    numeric = [
        name
        for name in filter(may_be_metric, names)
        if sample[name].dtype.is_numeric()
        or (sample[name].dtype == pl.String and sample[name].str.contains(r"^\W*\d").any())
    ]
    if part.run is not None or not numeric:
        return numeric
    most = sample.group_by(_column(table, hints, "run")).agg(
        pl.col(numeric).drop_nulls().n_unique()
    )
    return [
        name for name in numeric if most[name].gt(1).any() or "score" in name.lower()
    ] or numeric


def metric_of(log: Log, hints: Hints, where: str) -> str:
    names = (name for part in log.parts for name in _varying(part, hints, log.step or hints.step))
    return choose_metric(list(dict.fromkeys(names)), hints, where)


def _points(part: Part, metric: str, step: str, hints: Hints) -> pl.DataFrame:
    table = part.table
    score, fidelity = table.numbers(metric), table.numbers(step)
    sound = (fidelity.is_finite() & (fidelity >= 0)).fill_null(False) | score.is_null()
    table.require(step, sound, "a number, 0 or more")
    seeded = part.run is None and table.find("seed") is not None
    priced = table.first_of(["cost", "time_total_s", "st_worker_time"])
    frame = pl.DataFrame({"arm": arms_of(part, hints), "fidelity": fidelity, "score": score})
    return frame.with_row_index("row").with_columns(
        seed=table.labels("seed") if seeded else pl.lit(0),
        cost=table.numbers(priced) if priced and priced != metric else pl.lit(None, pl.Float64),
    )


def _all_distinct(points: pl.DataFrame) -> bool:
    """A log that goes run by run is quick to check. In others, equal hashes count as repeats."""
    arm, seed, step = (points[name] for name in (*_RUN, "fidelity"))
    starts = arm.ne_missing(arm.shift()) | seed.ne_missing(seed.shift())
    if ((step > step.shift()) | starts).all() and starts.sum() < len(points) / 2:
        return not points.filter(starts).select(_RUN).is_duplicated().any()
    keys = np.sort((arm.hash(1) ^ seed.hash(2) * 3 ^ step.hash(3) * 5).to_numpy())
    return bool(np.all(keys[1:] != keys[:-1]))


def _continued(points: pl.DataFrame) -> pl.DataFrame:
    """Where a run's count starts again, it goes on from the last step, scored or not."""
    step, scored = pl.col("fidelity"), pl.col("score").is_not_null()
    again = (step < step.shift()) | (step == step.shift()) & scored & scored.shift()
    lost = pl.when(again).then(step.shift()).otherwise(0)
    return points.drop_nulls("fidelity").with_columns(step + lost.cum_sum().over(_RUN))


def _settle_repeats(points: pl.DataFrame, log: Log, step: str, repeats: str | None) -> pl.DataFrame:
    point = [*_RUN, "fidelity"]
    if repeats in ("first", "last"):
        return points.unique(
            point, keep="last" if repeats == "last" else "first", maintain_order=True
        )
    points = points.unique([*point, "score"], keep="first", maintain_order=True)
    for row in points.filter(~pl.struct(point).is_first_distinct()).head(1).iter_rows(named=True):
        table = log.parts[row["part"]].table
        raise NeedsArgumentError(
            f"{table.place(row['row'])}: arm {row['arm']!r} has a second score at {step} "
            f"{table.numbers(step)[row['row']]:g}. If the run went back to a checkpoint, say ",
            Argument("repeats", "last"),
            ". If it went on but counted from the start again, say ",
            Argument("repeats", "continue"),
            ". If these are separate runs, tell them apart in a column 'seed'",
        )
    return points


def _from_zero(points: pl.DataFrame) -> pl.DataFrame:
    """The runs that count from 0, in a log where some step is 0. They all do, unless the others all
    start at 1 and end at another step: then two programs wrote the log."""
    runs = points.group_by(_RUN).agg(first=pl.min("fidelity"), last=pl.max("fidelity"))
    zero, others = runs.filter(first=0), runs.filter(pl.col("first") > 0)
    mixed = (
        len(others) and others["first"].eq(1).all() and others["last"].max() != zero["last"].max()
    )
    return (zero if mixed else runs).select(_RUN)


def points_of(log: Log, metric: str, hints: Hints) -> tuple[pl.DataFrame, str, pl.DataFrame]:
    """The points, the column of steps, and the runs to whose steps 1 was added."""
    parts = {at: part for at, part in enumerate(log.parts) if part.table.find(metric) is not None}
    step = log.step or _column(next(iter(parts.values())).table, hints, "step")
    points = pl.concat(
        (_points(part, metric, step, hints).with_columns(part=at) for at, part in parts.items()),
        how="vertical_relaxed",
    )
    zeros = bool(points["fidelity"].min() == 0)
    shifted = log.from_zero if log.from_zero is not None else zeros and step.lower() != "fidelity"
    runs = points.select(_RUN).clear()
    if shifted:
        runs = points.select(_RUN).unique() if log.from_zero else _from_zero(points)
        marked = points.join(runs.with_columns(shift=1), _RUN, "left", maintain_order="left")
        points = points.with_columns(pl.col("fidelity") + marked["shift"].fill_null(0))
    elif zeros:
        # An untrained network is no rung.
        points = points.filter(pl.col("fidelity") > 0)
    points = _continued(points) if hints.repeats == "continue" else points
    points = points.drop_nulls("score") if points["score"].null_count() else points
    if points.is_empty():
        raise ValueError(f"{log.parts[0].table.name} has no row with a score and a step above 0")
    if not _all_distinct(points):
        points = _settle_repeats(points, log, step, hints.repeats)
    if (huge := points["score"].abs() > _INFINITE).any():
        points = points.with_columns(
            score=pl.when(huge).then(pl.col("score") * 2).otherwise("score")
        )
    return points.select(*_RUN, "fidelity", "score", "cost"), step, runs
