"""Curves that exist, as scores of a search's arms at its rungs."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from .._spec.pool import Pool
from .._spec.settings import Settings
from .grid import Grid, number_runs
from .logs.log import RUNS, Hints
from .logs.sweep import read_sweep


def _rows(names: list[Any], pool: Pool) -> list[int]:
    """Arms go by the names in the pool's column of runs if it has one, and else by their rows."""
    column = next((name for name in RUNS if name in pool.names()), None)
    labels = pool.labels or [pool[arm][column] if column else arm for arm in range(len(pool))]
    rows = {str(label): row for row, label in enumerate(labels)}
    if len(rows) < len(pool):
        raise ValueError(f"the pool's column {column!r} must name each arm differently")
    for name in names:
        if str(name) not in rows:
            place = (
                f"in its column {column!r}" if column else "as a row, and it has no column 'arm'"
            )
            raise ValueError(f"the curves have the arm {name!r}, which the pool lacks {place}")
    return [rows[str(name)] for name in names]


def read_observed(curves: Any, pool: Pool, settings: Settings) -> dict[str, Any]:
    """The columns arm, seed, rung and score, in the engine's order."""
    grid = Grid(number_runs(read_sweep(curves, Hints()).points))
    runs = grid.points.unique("run", maintain_order=True)
    rows = grid.rows_at(settings.fidelities)
    run, rung = np.nonzero(rows >= 0)
    points = pl.DataFrame(
        {
            "arm": np.array(_rows(runs["arm"].to_list(), pool), np.int64)[run],
            "seed": runs["seed"].to_numpy().astype(np.int64)[run],
            "rung": rung.astype(np.int64),
            "score": grid.cells("score", rows[run, rung]),
        }
    )
    return {column.name: column.to_numpy().copy() for column in points.sort("seed", "arm", "rung")}
