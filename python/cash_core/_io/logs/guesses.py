"""Checks, against a log's values, of what its names suggest."""

from __future__ import annotations

import re

import numpy as np
import polars as pl

from ..._spec.errors import Argument, NeedsArgumentError
from ..table_cells import TableFile, key_of
from .log import RUNS, Hints
from .metrics import direction_of, is_outcome

# The rows that a guess reads, so that it stays quick in a long log.
SAMPLE = 20_000
_SETTING = re.compile(r"(.*[_./])?(lr|learning_rate|dropout|weight_decay|momentum|batch_size)")
# Seconds since 1970 are above this.
_TIMESTAMP = 1e9
# Curves refute a direction if this share of them end worse than they began, and this many at least.
_WORSE, _FEWEST = 0.9, 4


def _by_run(table: TableFile, hints: Hints) -> tuple[TableFile, pl.Series | pl.Expr]:
    """The first rows, and what tells their runs apart."""
    rows = pl.int_range(min(len(table.frame), SAMPLE), eager=True)
    head, run = table.having(table.frame.head(SAMPLE), rows), table.first_of(hints.runs)
    names = [name for name in (run, table.first_of(["seed"])) if name]
    return head, head.frame.select(names).hash_rows() if names else pl.zeros(len(rows), eager=True)


def step_of(table: TableFile, hints: Hints) -> str | None:
    """The column of steps. One that is the same all through each run is a setting."""
    named = list(dict.fromkeys(filter(None, (table.first_of([own]) for own in hints.steps))))
    if len(named) < 2:
        return next(iter(named), None)
    head, runs = _by_run(table, hints)
    counts = head.frame.group_by(runs).agg(pl.col(named).drop_nulls().n_unique())
    return next((name for name in named if counts[name].gt(1).any()), named[0])


def is_clock(table: TableFile, name: str, step: str | None, hints: Hints) -> bool:
    """Whether in each run it rises in proportion to the step, as seconds and tokens do."""
    if step is None or direction_of(name) or key_of(name) == "value" or table.find(step) is None:
        return False
    head, runs = _by_run(table, hints)
    cells = pl.DataFrame({"value": head.typed(name), "step": head.typed(step)})
    if not all(kind.is_numeric() for kind in cells.dtypes):
        return False
    value, pace = pl.col("value"), pl.col("value").diff() / pl.col("step").diff()
    from_zero = value.min() < 3 * pace.max() * (pl.min("step") + 1)
    steady = (
        (pace.min() > 0) & (pace.max() < 1.5 * pace.median()) & (pace.median() < 1.5 * pace.min())
    )
    long = (
        cells.cast(pl.Float64).with_columns(run=runs).drop_nulls().filter(pl.len().over("run") > 2)
    )
    clocks = long.group_by("run").agg(
        is_clock=steady & (value.min() >= 0) & from_zero
        | (value.min() > _TIMESTAMP) & (pace.min() >= 0)
    )
    return int(clocks["is_clock"].sum()) > 0.8 * len(clocks)


def check_one_run(table: TableFile, hints: Hints) -> None:
    """Refuses a table with a row for each run, which would be read as one run's curve."""
    step = step_of(table, hints)
    steps = table.typed(step).drop_nulls() if step else None
    if hints.format or (steps is not None and steps.is_sorted() and steps.n_unique() > 1):
        return
    for name in table.frame.columns:
        cells = table.typed(name).drop_nulls()
        if name == step or is_outcome(name) or cells.dtype.is_nested() or cells.dtype.is_object():
            continue
        distinct, turns = cells.n_unique(), 0
        if cells.dtype.is_numeric():
            moves = np.sign(np.diff(cells.cast(pl.Float64).to_numpy()))
            turns = int(np.count_nonzero(np.diff(moves[moves != 0])))
        returns = distinct <= len(cells) / 2 and cells.rle().len() > distinct
        # A schedule rises and falls, but seldom turns.
        setting = turns > max(1, len(cells) / 3) if _SETTING.fullmatch(key_of(name)) else returns
        if (setting and (step is None or _SETTING.fullmatch(key_of(name)))) or (
            key_of(name) in RUNS and distinct > 1
        ):
            raise NeedsArgumentError(
                f"in {table.name}, {name} changes from row to row, so it looks like a table of "
                "runs, and not one run's curve. Move it out of the folder; or, if each row is an "
                "epoch, say ",
                Argument("format", "keras"),
            )


def refutes(points: pl.DataFrame, direction: str) -> bool:
    score = pl.col("score").sort_by("fidelity")
    runs = points.filter(pl.col("score").is_finite()).group_by("arm", "seed")
    gains = runs.agg(gain=score.last() - score.first()).filter(pl.col("gain") != 0)["gain"]
    worse = int((gains > 0 if direction == "minimize" else gains < 0).sum())
    return worse >= max(_FEWEST, _WORSE * len(gains))
