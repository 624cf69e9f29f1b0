"""Curves that exist, as scores of a search's arms at its rungs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .._spec.notes import Notes, ObservedRun
from .._spec.pool import Pool
from .._spec.settings import Settings
from .grid import Grid, number_runs
from .logs.log import RUNS
from .logs.states import of_runs
from .logs.sweep import Sweep
from .matching import Matcher, Row, logged_settings, named_rows, nested

_POINT = ("arm", "seed", "rung")


class Observed(NamedTuple):
    # The columns arm, seed, rung and score, in the engine's order.
    points: dict[str, Any]
    # Those that were not seen before.
    runs: list[ObservedRun]


class Pools(NamedTuple):
    """The search's pool; the names of its choices, if it is a space; and what gives the arms of
    these settings, adding those that it lacks."""

    pool: Pool
    choices: list[str] | None
    join: Callable[[list[Row]], Sequence[int]]


def _arms(sweep: Sweep, names: list[Any], pools: Pools) -> tuple[dict[Any, int], set[Any]]:
    """The arm of each name, and the names that were matched by their settings."""
    pool, tuned = pools.pool, sweep.tuned
    rows = named_rows(names, pool, numbered=not tuned)
    arms = {name: row for name, row in zip(names, rows, strict=True) if row is not None}
    logged = logged_settings(sweep, names, [*tuned, *pool.settings()])
    matcher = Matcher(pool) if any(logged) else None
    given = dict.fromkeys(name for own in logged for name in own)
    shared = tuple(name for name in given if matcher and name in matcher.columns)
    for name in [name for name in tuned if name not in shared]:
        if len({repr(own.get(name)) for own in logged}) > 1:
            raise ValueError(f"the trials differ in {name!r}, which this search's arms do not have")
    matched, new = set[Any](), dict[Any, Row]()
    for name, own in zip(names, logged, strict=True):
        if name in arms and (matcher is None or matcher.agrees(arms[name], own)):
            continue
        if matcher is None or not shared:
            raise ValueError(
                f"the curves have the arm {name!r}, which the pool lacks, as a row or in its "
                "column "
                "'arm', 'run' or 'name'. Nor do they have its settings"
            )
        matched.add(name)
        found = [] if pools.choices else matcher.arms_with(own, shared)
        if len({repr(pool.shown(arm) | dict.fromkeys(RUNS)) for arm in found}) > 1:
            raise ValueError(f"the settings of the run {name!r} fit the arms {found[:5]} alike")
        if found:
            arms[name] = found[0]
        elif pools.choices:
            new[name] = matcher.with_constants(nested(own, pools.choices))
        else:
            new[name] = matcher.new_row(name, own, shared)
    return arms | dict(zip(new, pools.join([*new.values()]) if new else (), strict=True)), matched


def _label(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _identify(
    sweep: Sweep, grid: Grid, pools: Pools, notes: Notes
) -> tuple[list[ObservedRun], list[int]]:
    """Each run as it is known from earlier pieces of the log, or else with its arm's next free
    seed; and what must be added to its steps, as a later piece does not show how they were counted.
    """
    runs, shifted = grid.runs(), set(sweep.shifted.rows())
    firsts = grid.points.group_by("run", maintain_order=True).agg(pl.min("fidelity"))["fidelity"]
    taken = Counter(arm for arm, _ in notes.runs)
    others_shifted = any(run.from_zero for run in notes.runs.values())
    known, corrections = [], []
    arms, matched = _arms(sweep, runs["arm"].unique(maintain_order=True).to_list(), pools)
    for (name, _, label), first in zip(runs.rows(), firsts, strict=True):
        arm, now = arms[name], (name, label) in shifted
        # Runs with the same settings are seeds of one arm.
        label = f"{name}/{_label(label)}" if name in matched else label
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


def read_observed(sweep: Sweep, pools: Pools, settings: Settings, notes: Notes) -> Observed:
    if settings.summary == "mean":
        raise ValueError("observe cannot serve summary='mean': no log has this order of examples")
    ends = pl.lit(float(settings.fidelities[-1])) if sweep.only_finals else pl.col("fidelity")
    grid = Grid(number_runs(sweep.points.with_columns(fidelity=ends)))
    runs, corrections = _identify(sweep, grid, pools, notes)
    if any(corrections):
        grid = Grid(
            grid.points.with_columns(pl.col("fidelity") + np.array(corrections)[grid.points["run"]])
        )
    if settings.summary == "best":
        finite = pl.when(pl.col("score").is_finite()).then("score")
        best = (finite.cum_min() if settings.minimize else finite.cum_max()).forward_fill()
        grid.points = grid.points.with_columns(score=best.over("run").fill_null(np.nan))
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
    return Observed(columns, [r for r in runs if (r.arm, r.label) not in notes.runs])
