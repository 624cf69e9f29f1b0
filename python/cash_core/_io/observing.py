"""Curves that exist, as scores of a search's arms at its rungs."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .._spec.notes import Notes, ObservedRun
from .._spec.pool import Pool
from .._spec.settings import Settings
from .grid import Grid, number_runs
from .logs.log import RUNS, Hints
from .logs.states import of_runs
from .logs.sweep import Sweep, read_sweep

_POINT = ("arm", "seed", "rung")


class Observed(NamedTuple):
    metric: str
    # The columns arm, seed, rung and score, in the engine's order.
    points: dict[str, Any]
    # Those that were not seen before.
    runs: list[ObservedRun]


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


def _label(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _identify(
    sweep: Sweep, grid: Grid, pool: Pool, notes: Notes
) -> tuple[list[ObservedRun], list[int]]:
    """Each run as it is known from earlier pieces of the log, or else with its arm's next free
    seed; and what must be added to its steps, as a later piece does not show how they were counted.
    """
    runs, shifted = grid.runs(), set(sweep.shifted.rows())
    firsts = grid.points.group_by("run", maintain_order=True).agg(pl.min("fidelity"))["fidelity"]
    taken = Counter(arm for arm, _ in notes.runs)
    others_shifted = any(run.from_zero for run in notes.runs.values())
    known, corrections = [], []
    for arm, (name, _, label), first in zip(
        _rows(runs["arm"].to_list(), pool), runs.rows(), firsts, strict=True
    ):
        now = (name, label) in shifted
        run = notes.runs.get((arm, _label(label)))
        if run is None:
            from_zero = now or (sweep.guessed_start and others_shifted and first > 1)
            run = ObservedRun(arm, _label(label), taken[arm], from_zero)
            taken[arm] += 1
        elif sweep.guessed_start and now and first == 1 and not run.from_zero:
            raise ValueError(
                f"arm {name!r} now has a step 0, and its later steps were read as counted from 1. "
                "Observe a log from its start, or give the column fidelity"
            )
        known.append(run)
        corrections.append(run.from_zero - now if sweep.guessed_start else 0)
    return known, corrections


def read_observed(curves: Any, pool: Pool, settings: Settings, notes: Notes) -> Observed:
    sweep = read_sweep(curves, Hints())
    grid = Grid(number_runs(sweep.points))
    runs, corrections = _identify(sweep, grid, pool, notes)
    if any(corrections):
        grid = Grid(
            grid.points.with_columns(pl.col("fidelity") + np.array(corrections)[grid.points["run"]])
        )
    grid.final = of_runs(grid.runs(), sweep.states).eq_missing("finished").to_numpy()
    rows = grid.exact_rows_at(settings.fidelities)
    run, rung = np.nonzero(rows >= 0)
    points = pl.DataFrame(
        {
            "arm": np.array([run.arm for run in runs], np.int64)[run],
            "seed": np.array([run.seed for run in runs], np.int64)[run],
            "rung": rung.astype(np.int64),
            "score": grid.cells("score", rows[run, rung]),
        }
    )
    # A seed counts only once those before it have got as far, so earlier repeats get another turn.
    earlier = [pl.DataFrame(batch).join(points, "arm", "semi") for batch in notes.repeats]
    points = pl.concat([*earlier, points]).unique(_POINT, keep="first").sort("seed", "arm", "rung")
    columns = {column.name: column.to_numpy().copy() for column in points}
    return Observed(sweep.metric, columns, [r for r in runs if (r.arm, r.label) not in notes.runs])
