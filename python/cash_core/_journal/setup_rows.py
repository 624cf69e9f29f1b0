"""The journal's first rows: the pool, the ladder and the other settings."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .._engine import __version__
from .._spec.cells import plain
from .._spec.fingerprint import fingerprints
from .._spec.pool import Pool, Table
from .._spec.settings import Settings
from .file import Row
from .rows import Columns, Event, encode

LIMITS = ("epsilon", "budget", "max_seeds")
# The fields of `Settings` go into the file under their names, so those are part of its format.
_STORED = [field.name for field in fields(Settings) if field.name not in ("laid_out", "tuning")]
# A search goes on with these as it began, whatever would be read now. The rest must be the same.
_KEPT = ("whole_fidelities", "features", "feature_kinds", "direction_stated", "like", "hints")
_DOMAIN = ("axes", "points", "spends_budget", "edges", "carried", "kept_seeds")
_FIXED = [name for name in _STORED if name not in (*LIMITS, *_KEPT, *_DOMAIN)]
# What a user calls a field, if not by its name.
_LABELS = {
    **dict.fromkeys(("capacity", "signals"), "pool (its capacities)"),
    **dict.fromkeys(("fidelities", "vectors"), "ladder of fidelities"),
    **dict.fromkeys(("g", "alpha", "guessed", "calibration", "earlier"), "envelope"),
    "monotone_from": "monotone",
    "signal_names": "capacity",
    "rounds": "policy",
    "metrics": "question or constraints",
    "metric_values": "pool (its metrics)",
    "named_features": "features",
    "of_space": "pool (a space or a list)",
    "retired": "pool (its rows)",
    "bounds": "envelope",
    "measured": "unit_cost",
    "minimize": "direction",
}
# What may change once an oracle was found to count in another unit.
LADDER = ("fidelities", "whole_fidelities", "sigma", "vectors", "monotone_from", "target")
# What says that the candidates are others.
POOL = ("rows", "capacity", "retired", "of_space")
# Rows of these kinds come later, and hold from the first job on.
AMENDMENTS = ("direction", "domain")
SETUP_KINDS = ("setup", "array", *AMENDMENTS)
# Long arrays are cut into rows of this many items, far below SQLite's limit.
_PIECE = 1 << 24


class StoredSetup(NamedTuple):
    search: str
    settings: Settings
    table: Table | None
    # The fingerprints of the objects in that table.
    objects: dict[str, str | None]


def setup_rows(search: str, settings: Settings, pool: Pool, ledger: Any) -> Iterator[Row]:
    values = {name: getattr(settings, name) for name in _STORED}
    arrays = {name: values.pop(name) for name in _STORED if isinstance(values[name], np.ndarray)}
    features = values.pop("features") or []
    about = {"search": search, "written_by": __version__, "ledger": dict(ledger)}
    yield encode("setup", about | {"objects": fingerprints(pool.table)} | values)
    arrays |= table_columns(pool.table)
    floats = (("features", np.asarray(own, np.float64)) for own in features)
    for name, array in chain(arrays.items(), floats):
        for start in range(0, len(array), _PIECE):
            yield encode("array", {}, **{name: array[start : start + _PIECE]})


def table_columns(table: Table | None) -> Columns:
    if isinstance(table, pl.DataFrame) and pl.Object not in table.dtypes:
        table.write_parquet(buffer := io.BytesIO())
        return {"pool_parquet": np.frombuffer(buffer.getvalue(), np.uint8)}
    return {} if table is None else {"pool_json": np.frombuffer(_as_json(table).encode(), np.uint8)}


def read_table(columns: Columns) -> Table | None:
    if "pool_parquet" in columns:
        return pl.read_parquet(columns["pool_parquet"].tobytes())
    return json.loads(columns["pool_json"].tobytes()) if "pool_json" in columns else None


def read_setup(events: Sequence[Event]) -> StoredSetup:
    pieces: dict[str, list[Any]] = {}
    for event in events:
        if event.kind == "array":
            for name, piece in event.columns.items():
                pieces.setdefault(name, []).append(piece)
    values: dict[str, Any] = events[0].values | {
        name: parts[0] if len(parts) == 1 else np.concatenate(parts)
        for name, parts in pieces.items()
    }
    for event in events:
        if event.kind in AMENDMENTS:
            values |= event.values | event.columns
    if values.get("feature_kinds"):
        # They are stored end to end.
        columns = np.require(values["features"], np.float64, ["C", "A"])
        values["features"] = np.split(columns, len(values["feature_kinds"]))
    settings = Settings(**{name: values[name] for name in _STORED if name in values})
    return StoredSetup(values["search"], settings, read_table(values), values.get("objects", {}))


def differences(stored: StoredSetup, settings: Settings, pool: Pool) -> dict[str, str]:
    """What keeps this call from being the one that wrote the journal, by field, and in words."""
    rungs = stored.settings.fidelities
    if settings.laid_out and rungs[-1] == settings.fidelities[-1]:
        # A search keeps the rungs that it began with, whatever a later version would choose.
        sigma = settings.sigma and settings.sigma[:1] * len(rungs)
        settings = replace(settings, fidelities=rungs, sigma=sigma)
    found = {}
    for name in _FIXED:
        old, new = getattr(stored.settings, name), getattr(settings, name)
        label = _LABELS.get(name, name)
        if isinstance(old, np.ndarray) or isinstance(new, np.ndarray):
            if not same_numbers(old, new):
                found[name] = f"a different {label}"
        elif old != new:
            found[name] = f"a different {label} ({name}: {old!s:.80} there, {new!s:.80} here)"
    same = same_rows(stored.table, pool.table)
    return found if same else found | {"rows": "a different pool (its rows)"}


def lasting(found: dict[str, str], settings: Settings) -> list[str]:
    """Those of the `differences` that no edit can go on with."""
    allowed = {"sigma", "fidelities"} if not (settings.vectors or settings.rounds) else set()
    if allowed and found.keys() & set(POOL):
        columns = (name for name in found if isinstance(getattr(settings, name, 0), np.ndarray))
        allowed |= {*POOL, *columns, *(["within_top"] if "of_space" in found else [])}
    return [text for name, text in found.items() if name not in allowed]


def same_numbers(old: Any, new: Any) -> bool:
    # Arrays that are computed, such as logarithms, differ in the last digit by machine.
    return np.shape(old) == np.shape(new) and (
        np.array_equal(old, new) or np.allclose(old, new, rtol=1e-13, atol=0)
    )


def same_rows(old: Table | None, new: Table | None) -> bool:
    same = isinstance(old, pl.DataFrame) and isinstance(new, pl.DataFrame) and old.equals(new)
    return same or _as_json(old, sort=True) == _as_json(new, sort=True)


def _as_json(table: Table | None, sort: bool = False) -> str:
    rows = table.to_dicts() if isinstance(table, pl.DataFrame) else table
    text = json.dumps(rows, default=plain, skipkeys=True)
    # After a round trip every key is text, so they can be sorted.
    return json.dumps(json.loads(text), sort_keys=True) if sort else text
