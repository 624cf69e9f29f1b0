"""The layouts that hold a whole sweep in one table."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import polars as pl

from ..._spec.errors import Argument, NeedsArgumentError
from ..table_cells import TableFile, key_of
from .guesses import step_of
from .log import STUDY, Hints, Log, Part
from .metrics import choose_metric, direction_of, is_outcome
from .nested import lists_in, nested

_NUMBERED = re.compile(r"(.*?)[\s_@-]*(\d+(?:\.\d+)?(?:[eE][+-]?\d+)?)")
_WANDB = re.compile(r"(.+) - (.+?)(__MIN|__MAX)?", re.IGNORECASE | re.DOTALL)
_WHOLE_STEPS = ("", "epoch", "ep", "e", "step", "iter", "iteration")


def _long(table: TableFile, hints: Hints) -> Log:
    return Log("a long table", [Part(table)])


def _mlflow(table: TableFile, hints: Hints) -> Log:
    keys = table.column(table.first_of(["key", "metric"]) or "key").cast(pl.String)
    metric = choose_metric(
        keys.drop_nulls().unique(maintain_order=True).to_list(), hints, table.name
    )
    run = _run_column(table, hints)
    shown = None if hints.run else table.first_of(["run", "run_name"])
    # Names are easier to read than ids, but need not be distinct.
    if (
        shown
        and table.frame[shown].n_unique() == table.frame[run].n_unique()
        and not table.frame[shown].null_count()
    ):
        run = shown
    step = step_of(table, hints) or hints.step or "step"
    cells = pl.DataFrame({hints.run or "arm": table.column(run), step: table.column(step)})
    value = table.column("value")

    def of(key: str, prefix: str = "") -> Part:
        rows = (keys == key).arg_true()
        return Part(
            table.having(cells[rows].with_columns(value.gather(rows).alias(prefix + key)), rows)
        )

    others = [
        of(key, "metrics.")
        for key in keys.drop_nulls().unique()
        if key not in (metric, *cells.columns)
    ]
    return Log("an MLflow export", [of(metric)], step, settings=others)


def _wandb(table: TableFile, hints: Hints) -> Log:
    others = [name for name in table.frame.columns if not _WANDB.fullmatch(name)]
    step = step_of(table, hints) or next(iter(others), "Step")
    runs: dict[str, dict[str, str]] = defaultdict(dict)
    for match in filter(None, map(_WANDB.fullmatch, table.frame.columns)):
        if not match[3] and key_of(match[2]) not in ("_step", key_of(step)):
            runs[match[1]][match[0]] = match[2]
    parts = [
        Part(table.having(table.frame[[table.column(step).name, *named]].rename(named)), run)
        for run, named in runs.items()
    ]
    return Log("a W&B chart export", parts, step)


def _numbered(table: TableFile) -> dict[str, dict[str, str]]:
    """For each stem such as `acc` in `acc_1`, `acc_2`: its columns, and their steps."""
    stems: dict[str, dict[str, str]] = defaultdict(dict)
    for match in filter(None, map(_NUMBERED.fullmatch, table.frame.columns)):
        stems[key_of(match[1])][match[0]] = match[2]
    return stems


def _stacked(
    table: TableFile, run: str, steps: dict[str, str], metric: str, hints: Hints
) -> tuple[Part, Part]:
    """The curves of a table with a row per run, and its other columns."""
    names = table.labels(run).alias(hints.run or "arm")
    table.require(
        run, names.is_first_distinct() | (table.find("seed") is not None), "different in each row"
    )
    rest = table.frame.drop(*steps, table.column(run).name).with_columns(names)
    own = rest.select(names.name, *filter(None, [table.first_of(["seed"])]))
    frame = pl.concat(
        own.with_columns(table.numbers(column).alias(metric), step=pl.lit(float(step)))
        for column, step in steps.items()
    )
    rows = pl.int_range(len(frame), eager=True) % max(1, len(own))
    return Part(table.having(frame, rows)), Part(table.having(rest))


def _ending_at_values(table: TableFile, steps: dict[str, str]) -> TableFile:
    """Optuna ranks complete trials by the column `value`. For a pruned one it is no final score."""
    if table.find("value") is None or table.find("state") is None:
        return table
    complete = table.column("state").cast(pl.String).str.contains("COMPLETE").fill_null(False)
    value, last, columns = table.numbers("value"), complete, []
    for name in sorted(steps, key=lambda name: -float(steps[name])):
        scores = table.numbers(name)
        reported = scores.is_not_null() & scores.is_not_nan()
        ends = last & reported & value.is_not_null()
        columns.append(value.zip_with(ends, scores).alias(name))
        last = last & ~reported
    return table.having(table.frame.with_columns(columns))


def _optuna(table: TableFile, hints: Hints) -> Log:
    steps = _numbered(table).get("intermediate_values")
    if not steps:
        raise ValueError(
            f"{table.name} is an Optuna frame without curves. Give the study's SQLite file, or "
            'export study.trials_dataframe(attrs=("number", "params", "user_attrs", '
            '"intermediate_values")). Trials must call trial.report'
        )
    table = _ending_at_values(table, steps)
    curves, rest = _stacked(table, hints.run or "number", steps, hints.metric or "value", hints)
    return Log(STUDY, [curves], "step", settings=[rest])


def _run_column(table: TableFile, hints: Hints) -> str:
    run = table.first_of(hints.runs)
    if run is None:
        raise NeedsArgumentError(
            f"{table.name} has no column that names the runs: give one of "
            f"{table.frame.columns[:20]} with ",
            Argument("run"),
        )
    return run


def _names(table: TableFile, column: str) -> bool:
    """Whether it can name the runs, and is no setting: distinct text, or a count of the rows."""
    cells = table.typed(column)
    if cells.dtype.is_numeric():
        return bool((cells.sort().diff().drop_nulls() == 1).all()) and cells.min() in (0, 1)
    return cells.n_unique() == len(cells) or table.find("seed") is not None


def _wide(table: TableFile, hints: Hints) -> Log:
    step = step_of(table, hints)
    if step is not None and table.first_of(hints.runs) is None:
        parts = [
            Part(table.having(table.frame[[step, run]].rename({run: hints.metric or "value"})), run)
            for run in table.frame.columns
            if run != step
        ]
        return Log("a table with a column per run", parts, step)
    stems = {stem: steps for stem, steps in _numbered(table).items() if len(steps) > 1}
    stem = choose_metric(list(stems), hints, table.name) if len(stems) != 1 else next(iter(stems))
    metric = hints.metric or "value" if stem in _WHOLE_STEPS else stem
    run = hints.run or table.first_of(hints.runs) or table.frame.columns[0]
    if not (hints.run or table.first_of(hints.runs)) and (
        run in stems[stem] or not _names(table, run)
    ):
        run, table = "arm", table.having(table.frame.with_row_index("arm"))
    curves, rest = _stacked(table, run, stems[stem], metric, hints)
    return Log("a table with a row per run", [curves], "step", settings=[rest])


LAYOUTS: dict[str, Callable[[TableFile, Hints], Log]] = {
    "long": _long,
    "wide": _wide,
    "wandb": _wandb,
    "mlflow": _mlflow,
    "optuna": _optuna,
    "lists": nested,
}


def _curves(cells: list[list[Any]], step: str | None) -> bool:
    """Whether these lists hold records, or are all that could be curves."""
    items = [item for cell in cells for item in cell[:1]]
    return any(
        isinstance(item, dict)
        or (step is None and isinstance(item, float | list))
        or (isinstance(item, list) and len(item) == 2 and isinstance(item[1], float))
        for item in items
    )


def layout_of(table: TableFile, hints: Hints) -> str | None:
    """None if the table looks like the log of a single run."""
    keys = set(map(key_of, table.frame.columns))
    run, step = table.first_of(hints.runs), step_of(table, hints)
    # A long table has lists only as settings, such as the widths of layers.
    one_row_each = run is None or table.frame[run].n_unique() == len(table.frame) or step is None
    lists = lists_in(table) if one_row_each else {}
    if not any(len(steps) > 1 for steps in _numbered(table).values()) and any(
        is_outcome(name) or name in (step, hints.metric) or _curves(cells, step)
        for name, cells in lists.items()
    ):
        return "lists"
    if "intermediate_values" in _numbered(table) or {"number", "state"} <= keys:
        return "optuna"
    if run and "value" in keys and keys & {"key", "metric"}:
        return "mlflow"
    if (
        not run
        and sum(bool(_WANDB.fullmatch(name)) for name in table.frame.columns) >= len(keys) / 2
    ):
        return "wandb"
    if step is None:
        return "wide" if any(len(steps) > 1 for steps in _numbered(table).values()) else "long"
    if run or hints.run:
        return "long"
    return None if "wall_time" in keys or any(map(direction_of, keys)) else "wide"
