"""What earlier sweeps predict of an arm: how it will rank at the end, and how it will rank early.

Each sweep gives a Gaussian process over the columns that it shares with the pool. Numbers enter by
their rank in that sweep, and choices by equality. A fit is plain data, which a journal keeps.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from .arguments import Floats
from .cells import as_column
from .features import feature_of, identifies, read_as
from .gaussian import ascend, kernel, squared_distances
from .pool import Pool

Fit = dict[str, Any]
# A fit reads this many runs at most: the best half of that, and a sample of the others.
_MOST_RUNS = 256
_STEPS = 18
# A fit is left out unless it predicts runs that it has not seen this many standard errors better
# than chance.
_LEAST_EVIDENCE = 2.0
_TILE = 8192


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


def _encoded(values: Floats, choices: bool, seen: Floats) -> Floats:
    """Two choices are 1 apart, as are the ends of a range. A missing number lies below it."""
    known = np.sort(seen[np.isfinite(seen)])
    if choices:
        return np.asarray((values[:, None] == np.unique(known)) / np.sqrt(2))
    distinct, counts = np.unique(known, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2) / len(known)
    return np.nan_to_num(np.interp(values, distinct, ranks), nan=-0.2)[:, None]


def _normal_scores(values: Floats) -> Floats:
    ranks = (pl.Series(values).fill_nan(-np.inf).rank().to_numpy() - 0.5) / len(values)
    return np.asarray(np.log(ranks / (1 - ranks)) / 1.7)


def _process(squares: Floats, target: Floats) -> tuple[Floats, Floats, float]:
    """The weight of each column, by the marginal likelihood; the coefficient of each run; and the
    correlation of the runs with what is predicted of each when it is left out."""

    def solve(values: Floats) -> tuple[Floats, Floats, Floats]:
        alike = kernel(np.tensordot(values[:-2], squares, 1))
        inverse = np.linalg.inv(values[-2] * alike + (values[-1] + 0.01) * np.eye(len(target)))
        return alike, inverse, inverse @ target

    def slope_at(values: Floats) -> Floats:
        alike, inverse, solved = solve(values)
        outer = (np.outer(solved, solved) - inverse) / 2
        by_weights = -values[-2] * np.tensordot(squares, outer * alike**2)
        return np.asarray(values * np.append(by_weights, [(outer * alike).sum(), outer.trace()]))

    values = ascend(slope_at, np.array([*[2 / len(squares)] * len(squares), 1.0, 0.2]), _STEPS)
    _, inverse, solved = solve(values)
    left_out = target - solved / inverse.diagonal()
    agreement = left_out @ target / (np.linalg.norm(left_out) * np.linalg.norm(target) + 1e-12)
    return values[:-2], values[-2] * solved, float(agreement)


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
    blocks = [_encoded(values, choices, values) for values, choices in read.values()]
    squares = np.stack([squared_distances(block, block) for block in blocks])
    targets = targets[:, rows] - targets[:, rows].mean(1, keepdims=True)
    weights, coefficients, agreement = zip(*(_process(squares, y) for y in targets), strict=True)
    if agreement[0] * np.sqrt(len(rows)) < _LEAST_EVIDENCE:
        return None
    return {
        "columns": [
            [name, choices, pl.Series(values, nan_to_null=True).clip(-1e300, 1e300).to_list()]
            for name, (values, choices) in read.items()
        ],
        "weights": np.stack(weights).tolist(),
        "coefficients": np.stack(coefficients).tolist(),
        "agreement": agreement[0],
    }


def _predicted(fit: Fit, columns: dict[str, pl.Series], rows: slice, size: int) -> Floats:
    own, theirs = [], []
    for name, choices, cells in fit["columns"]:
        seen = np.array(cells, np.float64)
        values = read_as(columns[name][rows], choices) if name in columns else np.full(size, np.nan)
        own.append(_encoded(values, choices, seen))
        theirs.append(_encoded(seen, choices, seen))

    def of_target(weights: list[float], coefficients: list[float]) -> Floats:
        scale = np.repeat(np.sqrt(weights), [block.shape[1] for block in own])
        a, b = ((np.hstack(blocks) * scale).astype(np.float32) for blocks in (own, theirs))
        return np.asarray(kernel(squared_distances(a, b)) @ np.array(coefficients, np.float32))

    return np.stack(list(map(of_target, fit["weights"], fit["coefficients"])))


def predict(fits: Sequence[Fit], columns: dict[str, pl.Series], size: int) -> Floats:
    """Each arm's final normal score, and then each one's early one. Better fits count for more."""
    hints, shares = np.zeros((2, size)), [fit["agreement"] ** 2 for fit in fits]
    for start in range(0, size, _TILE):
        tile = hints[:, (rows := slice(start, start + _TILE))]
        for fit, share in zip(fits, shares, strict=True):
            tile += share / sum(shares) * _predicted(fit, columns, rows, tile.shape[1])
    return hints.ravel()
