"""The engine's columns as Polars frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .._engine import FATES, NO_ARM, NO_RUNG, STATUSES, Engine
from .._spec.arguments import Floats, Integers
from .._spec.cells import as_column
from .._spec.constants import without
from .._spec.notes import LOG_COLUMNS, Notes, Repeat
from .._spec.pool import Pool
from .._spec.settings import Settings

_FAILED = STATUSES.index("failed")
_DIVERGED = FATES.index("diverged")
_SCORED = FATES.index("scored")
_UNGUARDED = ["best", "failed", "excluded"]
OWN_COLUMNS = (
    "arm",
    "status",
    "fidelity",
    "seeds",
    "score",
    "optimistic",
    "assured",
    "cost",
    "reason",
    "guard",
    "forecast",
    "forecast_low",
    "forecast_high",
)
_OVERTAKEN = "another attempt reported first"


def _fidelity(name: str, rungs: NDArray[Any], settings: Settings) -> pl.Series:
    """The fidelity of each rung, and 0 where there is none."""
    table = np.zeros(NO_RUNG + 1, np.int64 if settings.whole_fidelities else np.float64)
    table[: len(settings.fidelities)] = settings.fidelities
    return pl.Series(name, table[rungs])


def _sparse_text(name: str, length: int, texts: dict[int, str]) -> pl.Series:
    """A column that is null but for a few rows, at 4 bytes a row where plain text takes 16."""
    kinds = {text: code for code, text in enumerate(dict.fromkeys(texts.values()))}
    if not texts:
        return pl.repeat(None, length, dtype=pl.Categorical, eager=True).alias(name)
    codes = np.full(length, len(kinds), np.min_scalar_type(len(kinds)))
    codes[list(texts)] = [kinds[text] for text in texts.values()]
    return pl.Series(name, [*kinds, None], pl.Categorical).gather(codes)


def _reasons(columns: dict[str, NDArray[Any]], said: dict[int, str]) -> dict[int, str]:
    """Why each row of a log has no score that counts. The first reason given for a job stands."""
    ids, fates = columns["id"], columns["fate"]
    rows = np.flatnonzero(fates != _SCORED)
    cells = zip(*(c[rows].tolist() for c in (ids, fates, columns["score"])), strict=True)
    reasons = [
        f"the score was {score}" if fate == _DIVERGED else said.get(id_, _OVERTAKEN)
        for id_, fate, score in cells
    ]
    return dict(zip(rows.tolist(), reasons, strict=True))


def _said(notes: Notes) -> dict[int, str]:
    return {id_: reason for batch, reason in reversed(notes.reasons) for id_ in batch.tolist()}


def _failures(engine: Engine, failed: NDArray[np.bool_], notes: Notes) -> dict[int, str]:
    """Why each failed arm failed."""
    log, said = engine.log(False), _said(notes)
    # An arm may also be failed through a job that had scored.
    rows = np.flatnonzero(failed[log["arm"]] & np.isin(log["id"], list(said)))
    reasons = {row: said[int(log["id"][row])] for row in rows.tolist()}
    ordered = [*reasons.items(), *reversed(_reasons(log, said).items())]
    arms = log["arm"][[row for row, _ in ordered]].tolist()
    return {arm: reason for arm, (_, reason) in zip(arms, ordered, strict=True)}


def log_frame(engine: Engine, settings: Settings, notes: Notes, *, lost: bool) -> pl.DataFrame:
    columns = engine.log(lost)
    series: dict[str, Any] = {
        "reason": _sparse_text("reason", len(columns["id"]), _reasons(columns, _said(notes))),
        "start": _fidelity("start", columns.pop("start"), settings),
        "fidelity": _fidelity("fidelity", columns["rung"], settings),
    }
    frame = pl.DataFrame({name: (columns | series)[name] for name in LOG_COLUMNS})
    if notes.metrics:
        frame = frame.join(_metrics(notes.metrics), on="id", how="left", maintain_order="left")
    if lost and notes.set_aside is not None:
        return pl.concat([notes.set_aside, frame], how="diagonal_relaxed")
    return frame


def with_repeats(log: pl.DataFrame, repeats: list[Repeat]) -> pl.DataFrame:
    for own in reversed(repeats):
        if own.score is not None:
            row = pl.DataFrame([own._asdict() | {"start": 0}], log.schema)
            log = pl.concat([log.head(own.after), row, log.slice(own.after)])
    return log


def _metrics(batches: Sequence[tuple[Integers, dict[str, Floats]]]) -> pl.DataFrame:
    names = dict.fromkeys(name for _, metrics in batches for name in metrics)
    columns = {"id": np.concatenate([ids for ids, _ in batches]).astype(np.uint32)}
    for name in names:
        parts = [metrics.get(name, np.full(len(ids), np.nan)) for ids, metrics in batches]
        columns[name] = np.concatenate(parts)
    return pl.DataFrame(columns, nan_to_null=True).unique("id", keep="first")


def arms_frame(engine: Engine, settings: Settings, notes: Notes, pool: Pool | None) -> pl.DataFrame:
    columns = engine.arms()
    size = len(settings.capacity)
    failed = columns["status"] == _FAILED
    failures = _failures(engine, failed, notes) if failed.any() else {}
    frame = pl.DataFrame(
        {
            "arm": np.arange(size, dtype=np.uint32),
            "capacity": settings.capacity,
            "status": pl.Series(STATUSES, dtype=pl.Enum(STATUSES)).gather(columns["status"]),
            "fidelity": _fidelity("fidelity", columns["rung"], settings),
            **{name: columns[name] for name in ("seeds", "score", "optimistic", "assured", "cost")},
            "reason": _sparse_text("reason", size, failures),
        }
    )
    names = settings.measured_metrics
    metrics = settings.known_metrics() | dict(
        zip(names, columns["readings"].reshape(size, -1).T if names else (), strict=True)
    )
    guard = pl.Series("guard", columns["guard"]).set(frame["status"].is_in(_UNGUARDED), None)
    frame = frame.with_columns(pl.col("score").fill_nan(None), guard.replace(NO_ARM, None))
    frame = frame.with_columns(pl.Series("forecast", columns["forecast"], nan_to_null=True))
    frame = frame.with_columns(
        pl.Series(f"{name}_metric" if name in frame.columns else name, values, nan_to_null=True)
        for name, values in metrics.items()
        if name != "capacity"
    )
    ends = [pl.Series(name, columns[name], nan_to_null=True) for name in OWN_COLUMNS[-2:]]
    taken = [*frame.columns, *OWN_COLUMNS[-2:]]
    return frame.with_columns(*(_settings_of(pool, taken) if pool else ()), *ends)


def _listed(cells: pl.Series | list[Any]) -> list[Any]:
    return cells.to_list() if isinstance(cells, pl.Series) else cells


def without_constants(arms: pl.DataFrame, pool: Pool) -> pl.DataFrame:
    for name in {path[0] for path in pool.constants if len(path) > 1} & set(pool.settings()):
        cells = [without(pool.constants, cell, (name,)) for cell in _listed(pool.cells(name))]
        own = f"{name}_setting" if f"{name}_setting" in arms.columns else name
        arms = arms.with_columns(as_column(cells).alias(own))
    return arms


def _settings_of(pool: Pool, taken: list[str]) -> list[pl.Series]:
    """The pool's own columns. One whose name is taken ends in _setting, unless it says the same."""
    columns = []
    for name in pool.settings():
        cells = pool.cells(name)
        if name not in taken or name in OWN_COLUMNS:
            column = cells if isinstance(cells, pl.Series) else as_column(cells)
            column = as_column(column.to_list()) if column.dtype == pl.Object else column
            columns.append(column.alias(f"{name}_setting" if name in taken else name))
    return columns
