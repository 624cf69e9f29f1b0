"""The journal's later rows, one per call, and the search that they add up to."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .._engine import Engine
from .._results.frames import log_frame
from .._spec.arguments import Integers
from .._spec.batches import Batch, grow
from .._spec.boundary import setup_of
from .._spec.notes import Notes, ObservedRun, readings
from .._spec.settings import Settings
from .file import Row, Snapshot
from .rows import Columns, Event, decode, encode, places
from .setup_rows import LADDER, LIMITS, SETUP_KINDS, read_table, table_columns

# What comes before the name of a metric that is told.
METRIC = "metric:"


class Replayed(NamedTuple):
    engine: Engine
    settings: Settings
    notes: Notes
    batches: list[Batch]
    # Whether another version chose its latest jobs.
    adopted: bool


def _issued(block: Integers, settings: Settings) -> Columns:
    """A batch of jobs as it is stored. `start` is a rung counted from 1, and 0 is none. A column
    that is all zeros is left out."""
    starts = block[5] if settings.whole_fidelities else block[5].view(np.float64)
    columns: Columns = {"arm": block[1]}
    if np.count_nonzero(block[2]):
        columns["seed"] = block[2].astype(np.uint32)
    if np.count_nonzero(block[4]):
        columns["rung"] = block[4].astype(np.uint8)
        columns["start"] = np.searchsorted(settings.fidelities, starts, "right").astype(np.uint8)
    return columns


def issued_row(kind: str, values: dict[str, Any], block: Integers, settings: Settings) -> Row:
    return encode(kind, values, **_issued(block, settings))


def add_row(batch: Batch) -> Row:
    return encode("add", {}, **batch.columns, **table_columns(batch.table))


TAKEOVER = encode("note", {"replanned": True})


def reset_row(settings: Settings) -> Row:
    return encode("reset", {name: getattr(settings, name) for name in LADDER})


def apply(event: Event, engine: Engine, notes: Notes, settings: Settings) -> None:
    """Takes in a fact, as it happens and when a journal is read."""
    kind, values, columns = event
    match kind:
        case "tell":
            ids = event.integers("id")
            named = {n.removeprefix(METRIC): columns[n] for n in columns if n.startswith(METRIC)}
            measured = readings(settings.measured_metrics, named, len(ids))
            engine.tell(ids, columns["score"], columns.get("cost"), measured)
            notes.metrics += [(ids.copy(), named)] if named else []
        case "observe":
            points: Columns = columns | {"arm": event.integers("arm")}
            engine.observe(**points)
            notes.note_observed(points, (ObservedRun(*run) for run in values.get("runs", ())))
        case "fail":
            engine.fail(event.integers("id"), values["retry"])
        case "reject" | "refund" | "suspect":
            getattr(engine, kind)(event.integers("id"))
        case "time":
            engine.time(event.integers("id"), columns["seconds"], values["left"])
        case "forget":
            engine.forget(event.integers("arm"))
            notes.forgotten.update(columns["arm"].tolist())
        case "retire":
            engine.retire(event.integers("arm"))
        case "aside":
            engine.spend_aside(values["cost"])
        case "limits":
            engine.set_limits(**values)
        case "note":
            notes.note(values)
    if kind in ("fail", "reject"):
        notes.reasons.append((event.integers("id").copy(), values["reason"]))


def reset(engine: Engine, old: Settings, notes: Notes, new: Settings) -> tuple[Engine, Notes]:
    """A search that begins again, with the jobs of this one among its lost ones."""
    reason = pl.lit("set aside: the oracle did not train what was asked", pl.Categorical)
    frames = [log_frame(engine, old, notes, lost=lost) for lost in (False, True)]
    frames[0] = frames[0].with_columns(reason=reason)
    facts = {
        name: value
        for name, value in notes.facts.items()
        if name.startswith(("folders", "points "))
    }
    facts.pop("folders_needed", None)
    set_aside = pl.concat(frames, how="diagonal_relaxed")
    return Engine(setup_of(new)), Notes(facts=facts, set_aside=set_aside)


def limits(settings: Settings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in LIMITS}


def replay(settings: Settings, rows: Snapshot, first: int) -> Replayed:
    """The search after these rows, whose set-up ends before the `first`.

    Asking the engine the same questions restores even its order of work. If it answers with other
    jobs, as another version may, it is handed the recorded jobs instead, and plans afresh. A writer
    then marks that place, so that its own jobs are asked for again.
    """
    start = rows.last(*TAKEOVER[:2]) or 0
    replayed = _replay(settings, rows, first, start) or _replay(settings, rows, first, rows.count)
    assert replayed is not None
    return replayed


@lru_cache(256)
def _cells(kind: str, header: str) -> tuple[int | None, ...] | None:
    """For `Engine.repeat`, if such a row has one job: the most that were asked for, and the places
    of its cells."""
    values, at = places(header) if kind in ("ask", "tell") else ({}, None)
    names = ("arm", "seed", "rung", "start") if kind == "ask" else ("id", "score", "cost", "")
    return (values.get("most"), *map(at.get, names)) if at and at.keys() <= set(names) else None


def _replay(settings: Settings, rows: Snapshot, begin: int, adopted: int) -> Replayed | None:
    """The jobs of the first `adopted` rows are handed to the engine."""
    engine, notes, batches = Engine(setup_of(settings)), Notes(), []
    waiting: list[Batch] = []

    def left_over() -> Iterator[tuple[int, Row | None]]:
        """The rows that the engine does not repeat by itself. None: it chose another job."""
        for first, chunk in rows.chunks(begin):
            at = 0
            while at < len(chunk):
                yield first + at, chunk[at]
                at += 1
                if first + at > adopted and not waiting and not settings.measured_metrics:
                    if (done := engine.repeat(chunk, at, _cells)) is None:
                        yield first + at, None
                    at = done or at

    for at, row in left_over():
        if row is None:
            return None
        if waiting and row[0] != "add":
            settings, waiting = grow(engine, settings, waiting), []
        if at == adopted > 0:
            engine.set_limits(**limits(settings))
        if row[0] in SETUP_KINDS:
            continue
        kind, values, columns = event = decode(row)
        if kind == "finish" or (kind in ("ask", "join") and at < adopted):
            zeros = np.zeros(len(columns["arm"]), np.int64)
            arm, seed, rung, start = (
                event.integers(name) if name in columns else zeros
                for name in ("arm", "seed", "rung", "start")
            )
            engine.adopt(arm, seed, rung, start - 1)
            if kind == "finish":
                engine.set_limits(**limits(settings))
        elif kind in ("ask", "join"):
            block = (
                engine.ask(values["most"])
                if kind == "ask"
                else engine.join(values["lead"], columns["arm"].tolist())
            )
            chosen = _issued(block, settings)
            if chosen.keys() != columns.keys() or not all(
                np.array_equal(chosen[name], columns[name]) for name in chosen
            ):
                return None
        elif kind == "add":
            numbers = {name: columns[name] for name in columns if not name.startswith("pool_")}
            batches.append(Batch(numbers, read_table(columns)))
            waiting.append(batches[-1])
        elif kind == "reset":
            old, settings = settings, replace(settings, **values)
            engine, notes = reset(engine, old, notes, settings)
        else:
            apply(event, engine, notes, settings)
            settings = replace(settings, **values) if kind == "limits" else settings
    settings = grow(engine, settings, waiting) if waiting else settings
    if adopted == rows.count:
        engine.set_limits(**limits(settings))
    return Replayed(engine, settings, notes, batches, adopted == rows.count)
