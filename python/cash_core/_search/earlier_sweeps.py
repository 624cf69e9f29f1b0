"""The argument `like`: earlier searches, read as settings with a final and an early score."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .._io.grid import Grid, number_runs
from .._io.logs.log import Hints
from .._io.logs.states import of_runs
from .._io.logs.sweep import read_sweep
from .._journal.file import is_journal
from .._journal.loading import read_journal
from .._results.facts import inside
from .._results.frames import OWN_COLUMNS
from .._results.result import Result
from .._spec.arguments import Floats, check_direction
from .._spec.errors import NeedsArgumentError
from .._spec.pool import Pool
from .._spec.settings import Settings
from . import earlier_fits

_READING = [field.name for field in fields(Hints)]


class _Runs(NamedTuple):
    """Higher scores are better, and NaN is a failure."""

    settings: list[pl.Series]
    final: Floats
    early: Floats


def _of_result(result: Result) -> _Runs:
    sign = -1 if inside(result).settings.minimize else 1
    firsts = result.log.group_by("arm").agg(early=pl.col("score").sort_by("fidelity").first())
    arms = result.arms.filter(pl.col("arm").is_in(firsts["arm"].implode()))
    final = pl.when(pl.col("status") != "failed").then(pl.coalesce("forecast", "score"))
    return _Runs(
        [cells.alias(cells.name.removesuffix("_setting")) for cells in arms.drop(OWN_COLUMNS)],
        sign * arms.select(final).to_series().to_numpy(),
        sign * firsts.sort("arm")["early"].to_numpy(),
    )


def _extended(scores: Floats) -> Floats:
    """The final scores. A run that was stopped gains as those did that went on from there."""
    final = scores[:, -1].copy()
    for column in scores.T[-2::-1]:
        gains = (final - column)[np.isfinite(final) & np.isfinite(column)]
        final = np.where(np.isnan(final), column + (np.median(gains) if len(gains) else 0), final)
    return final


def _of_log(source: Any, direction: str | None = None, arms: Any = None, **reading: Any) -> _Runs:
    check_direction(direction)
    sweep = read_sweep(source, Hints(**reading))
    sign = -1 if (direction or sweep.direction()) == "minimize" else 1
    grid = Grid(number_runs(sweep.points))
    runs = grid.runs()
    grid.final = of_runs(runs, sweep.states).eq_missing("finished").to_numpy()
    scores = sign * grid.cells("score", grid.rows_at(grid.default_rungs()))
    diverged = ~np.isfinite(grid.cells("score", grid.last_rows()))
    runs = runs.with_columns(
        final=np.where(diverged, np.nan, _extended(scores)), early=scores[:, 0]
    )
    runs = runs.group_by("arm", maintain_order=True).agg(pl.mean("final", "early"))
    settings = sweep.settings(runs["arm"], arms).get_columns()
    return _Runs(settings, runs["final"].to_numpy(), runs["early"].to_numpy())


def _read(given: Any) -> _Runs:
    options = dict(given) if isinstance(given, Mapping) else {"source": given}
    if "source" not in options or options.keys() - {"source", "direction", "arms", *_READING}:
        raise ValueError(
            f"a dict in like has a 'source', and maybe direction, arms, {', '.join(_READING)}; "
            f"got {list(options)}"
        )
    source = options["source"]
    if isinstance(source, str | os.PathLike) and is_journal(source):
        source = read_journal(source)
    if isinstance(source, Result):
        return _of_result(source)
    try:
        return _of_log(**options)
    except NeedsArgumentError as error:
        raise ValueError(
            f"like: {error}. Give such an argument in a dict, as in "
            "like=[{'source': ..., 'metric': 'val_loss'}], or with --like 'FILE?metric=val_loss'"
        ) from error


def with_earlier(settings: Settings, pool: Pool, like: Any) -> Settings:
    """The settings, with what these searches predict of each arm."""
    if settings.basis != "learned":
        raise ValueError(f"like guides the learned envelope, and this one is {settings.basis}")
    columns, fits = earlier_fits.columns_of(pool, settings.of_space is not None), []
    for at, given in enumerate(like if isinstance(like, list | tuple) else [like]):
        runs = _read(given)
        theirs = earlier_fits.plain_columns(runs.settings)
        shared = {name: cells for name, cells in theirs.items() if name in columns}
        if not shared:
            raise ValueError(
                f"like[{at}] has no setting in common with this search: it has "
                f"{list(theirs)[:20]}, and this has {list(columns)[:20]}"
            )
        if len(runs.final) and (fit := earlier_fits.fit(shared, runs.final, runs.early)):
            fits.append(fit)
        else:
            warnings.warn(
                f"like[{at}] is not used: {list(shared)[:20]} do not predict the scores of its "
                f"{len(runs.final)} runs",
                stacklevel=4,
            )
    if not fits:
        return settings
    return replace(settings, like=fits, hints=earlier_fits.predict(fits, columns, len(pool)))
