"""What earlier sweeps predict of an arm: how it will rank at the end, and how it will rank early.

The surrogate is fitted to each sweep, over the columns that it shares with the pool. Numbers enter
by their rank in that sweep, and choices by equality. A fit is plain data, which a journal keeps.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from .._engine import regress
from .._spec.arguments import Floats
from .._spec.cells import as_column
from .._spec.features import feature_of, identifies, read_as
from .._spec.pool import Pool

Fit = dict[str, Any]
# A fit reads this many runs at most: the best half of that, and a sample of the others.
_MOST_RUNS = 160
# A fit is left out unless it predicts runs that it has not seen this many standard errors better
# than chance. Its length scales have seen them, so about 2% of sweeps of pure noise pass.
_LEAST_EVIDENCE = 2.7


def plain_columns(columns: Iterable[pl.Series]) -> dict[str, pl.Series]:
    """Numbers that were kept as text become numbers, and nested settings get dotted names."""
    plain: dict[str, pl.Series] = {}
    for column in columns:
        if column.dtype == pl.Object or column.dtype.is_nested():
            column = as_column(column.to_list()).alias(column.name)
        if column.dtype == pl.String:
            column = column.replace("", None)
            numbers = column.replace(["true", "True", "false", "False"], ["1", "1", "0", "0"])
            numbers = numbers.cast(pl.Float64, strict=False)
            if numbers.null_count() == column.null_count():
                column = numbers
            elif column.str.starts_with('{"').any():
                plain |= plain_columns(_unnested(column))
                continue
        plain[column.name] = column
    return plain


def _unnested(column: pl.Series) -> list[pl.Series]:
    def fields(text: str | None) -> dict[str, Any]:
        try:
            return {f"{column.name}.{name}": v for name, v in json.loads(text or "").items()}
        except (ValueError, AttributeError):
            return {f"{column.name}.": text}

    rows = list(map(fields, column))
    names = dict.fromkeys(name for row in rows for name in row)
    return [as_column([row.get(name) for row in rows]).alias(name) for name in names]


def columns_of(pool: Pool, of_space: bool) -> dict[str, pl.Series]:
    """A space describes its arms to the forecast in codes of its own, so its rows are read."""
    if pool.table is None and pool.described is None:
        return {"capacity": pl.Series(pool.capacity)}
    pool = Pool.of(pool.capacity, pool.table) if of_space else pool
    cells = {name: pool.cells(name) for name in pool.settings()}
    return plain_columns(
        (own if isinstance(own, pl.Series) else as_column(own)).alias(name)
        for name, own in cells.items()
    )


def _coordinates(values: Floats, choices: bool, seen: Floats) -> Floats:
    """A number's rank in the earlier sweep. A missing one lies below them all."""
    if choices:
        return values
    distinct, counts = np.unique(seen[np.isfinite(seen)], return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / counts.sum()
    return np.asarray(np.nan_to_num(np.interp(values, distinct, ranks), nan=-0.2))


def _normal_scores(values: Floats) -> Floats:
    ranks = (pl.Series(values).fill_nan(-np.inf).rank().to_numpy() - 0.5) / len(values)
    return np.asarray(np.log(ranks / (1 - ranks)) / 1.7)


def _points(fit: Fit, cells: Sequence[Floats] | None = None) -> Floats:
    """By row: those of these `cells`, which are by column, or else those of the fit's own runs."""
    seen = [np.array(own, np.float64) for _, _, own in fit["columns"]]
    each = zip(cells or seen, fit["columns"], seen, strict=True)
    return np.stack([_coordinates(own, kind[1], theirs) for own, kind, theirs in each], axis=1)


def _regressed(fit: Fit, new: Floats) -> list[tuple[Floats, list[float], list[float]]]:
    """For each of its two targets: the predictions, those of its runs when left out, and the
    hyperparameters."""
    kinds, known = [choices for _, choices, _ in fit["columns"]], _points(fit).ravel().tolist()
    return [
        regress(kinds, known, target, new.ravel(), logs)
        for target, logs in zip(_targets(fit), fit.get("hyperparameters", [[], []]), strict=True)
    ]


def _targets(fit: Fit) -> list[list[float]]:
    """A journal of format 2 holds, in their place, a smooth function of the runs: a sum of
    coefficient / (1 + weighted squared distance)."""
    if "targets" in fit:
        return fit["targets"]  # type: ignore[no-any-return]
    points, choices = _points(fit), np.array([own[1] for own in fit["columns"]])
    apart = points[:, None] - points
    squares = np.where(choices, apart != 0, apart**2)
    pairs = zip(fit["weights"], fit["coefficients"], strict=True)
    return [(1 / (1 + squares @ weights) @ own).tolist() for weights, own in pairs]


def fit(columns: dict[str, pl.Series], final: Floats, early: Floats) -> Fit | None:
    """Higher scores are better, and NaN is a failure. None if the columns predict nothing."""
    targets = np.stack([_normal_scores(final), _normal_scores(early)])
    order = np.argsort(-targets[0], kind="stable")
    others = np.random.default_rng(0).permutation(order[_MOST_RUNS // 2 :])
    rows = np.concatenate([order[: _MOST_RUNS // 2], others[: _MOST_RUNS // 2]])
    read = {
        name: (own[0][rows].astype(np.float64), own[1])
        for name, cells in columns.items()
        if (own := feature_of(cells, False))
        and not identifies(name, *own)
        and len(np.unique(own[0][rows])) > 1
        and np.isfinite(own[0][rows]).any()
    }
    if not read:
        return None
    targets = targets[:, rows] - targets[:, rows].mean(1, keepdims=True)
    made: Fit = {
        "columns": [
            [name, choices, pl.Series(values, nan_to_null=True).clip(-1e300, 1e300).to_list()]
            for name, (values, choices) in read.items()
        ],
        "targets": targets.tolist(),
    }
    _, left_out, logs = zip(*_regressed(made, np.empty(0)), strict=True)
    norms = np.linalg.norm(left_out[0]) * np.linalg.norm(targets[0])
    agreement = float(left_out[0] @ targets[0] / (norms + 1e-12))
    sound = agreement * np.sqrt(len(rows)) >= _LEAST_EVIDENCE
    return made | {"hyperparameters": list(logs), "agreement": agreement} if sound else None


def predict(fits: Sequence[Fit], columns: dict[str, pl.Series], size: int) -> Floats:
    """Each arm's final normal score, and then each one's early one. Better fits count for more."""
    hints, shares = np.zeros((2, size)), [fit["agreement"] ** 2 for fit in fits]
    for fit, share in zip(fits, shares, strict=True):
        cells = [
            read_as(columns[name], choices) if name in columns else np.full(size, np.nan)
            for name, choices, _ in fit["columns"]
        ]
        hints += (
            share / sum(shares) * np.stack([own[0] for own in _regressed(fit, _points(fit, cells))])
        )
    return hints.ravel()
