"""A row for each run, with its curve as a list of scores, of (step, score) pairs, or of records."""

from __future__ import annotations

import json
import numbers
from typing import Any

import polars as pl

from ..table_cells import TableFile, key_of
from ..table_files import from_records
from .log import Hints, Log, Part
from .metrics import choose_metric, is_outcome


def _lists(cells: pl.Series) -> list[list[Any]] | None:
    if cells.dtype in (pl.List, pl.Array):
        return [cell or [] for cell in cells.to_list()]
    if (
        cells.dtype != pl.String
        or cells.null_count() == len(cells)
        or not cells.str.starts_with("[").all()
    ):
        return None
    # Python prints a list much as JSON does.
    texts = (
        cells.str.replace_all("'", '"')
        .str.replace_all(r"\bnan\b", "NaN")
        .str.replace_all(r"\binf\b", "Infinity")
    )
    try:
        return [json.loads(text or "[]") for text in texts.str.replace_all(r"\bNone\b", "null")]
    except (ValueError, RecursionError):
        return None


def lists_in(table: TableFile) -> dict[str, list[list[Any]]]:
    found = {cells.name: _lists(cells) for cells in table.frame}
    return {name: lists for name, lists in found.items() if lists and max(map(len, lists)) > 1}


def _records(
    name: str, cell: list[Any], steps: list[Any] | None, step: str
) -> list[dict[str, Any]]:
    def record(at: int, item: Any) -> dict[str, Any]:
        if isinstance(item, dict):
            return {step: at + 1} | item
        if isinstance(item, list) and len(item) == 2:
            return {step: item[0], name: item[1]}
        return {step: at + 1 if steps is None else steps[at], name: item}

    return [record(at, item) for at, item in enumerate(cell)]


def nested(table: TableFile, hints: Hints) -> Log:
    lists = lists_in(table)
    listed_steps = next(
        (
            name
            for name in lists
            if key_of(name.rpartition("/")[2]) in hints.steps or name == hints.step
        ),
        None,
    )
    # Each metric, and the column that holds it.
    columns: dict[str, str] = {}
    for name in (name for name in lists if name != listed_steps):
        items = [item for cell in lists[name] for item in cell[:2]]
        keys = [key for item in items if isinstance(item, dict) for key in item]
        short = name.rpartition("/")[2]
        if keys or any(isinstance(item, numbers.Real | list) for item in items):
            columns |= dict.fromkeys(
                keys or [name if short in columns or name == hints.metric else short], name
            )
    if not columns:
        raise ValueError(f"{table.name} has no column whose cells are lists of scores")
    likely = [name for name in columns if is_outcome(name) or hints.metric] or list(columns)
    metric = choose_metric(likely, hints, table.name)
    inner = from_records("", [dict.fromkeys(columns)]).first_of(hints.steps)
    step, run = inner or "step", table.first_of(hints.runs)
    # With no column of names, a run goes by its place in the file.
    names = table.labels(run) if run else pl.int_range(1, len(table.frame) + 1, eager=True)
    seeds = table.labels("seed") if run and table.find("seed") is not None else [0] * len(names)
    records, rows = [], []
    for row, (name, seed, cell) in enumerate(
        zip(names, seeds, lists[columns[metric]], strict=True)
    ):
        steps = lists[listed_steps][row] if listed_steps else None
        if steps is not None and len(steps) != len(cell):
            raise ValueError(
                f"{table.place(row)}: {listed_steps} has {len(steps)} items, "
                f"and {metric} has {len(cell)}"
            )
        own = _records(metric, cell, steps, step)
        records += [
            {step: r[step], metric: r.get(metric), hints.runs[0]: name, "seed": seed} for r in own
        ]
        rows += [row] * len(own)
    curves = table.having(from_records(table.name, records).frame, pl.Series(rows, dtype=pl.Int64))
    curves = TableFile(
        curves.name, curves.frame, curves.lines if curves.lines is not None else pl.Series(rows) + 1
    )
    rest = table.frame.drop(columns[metric], *filter(None, [listed_steps, run])).with_columns(
        names.alias(hints.runs[0])
    )
    return Log("a list for each run", [Part(curves)], step, settings=[Part(table.having(rest))])
