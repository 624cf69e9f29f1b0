"""Which arm each run of a log is: by its settings where the log has them, and else by its name."""

from __future__ import annotations

import json
import math
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any

import polars as pl

from .._spec.cells import flat, loose_key
from .._spec.pool import Pool
from .logs.log import RUNS
from .logs.sweep import Sweep

Row = dict[str, Any]
# A log may hold a setting to few digits.
_CLOSE = 1e-3


def logged_settings(sweep: Sweep, names: list[Any], wanted: list[str]) -> list[Row]:
    """Each run's, by dotted name. Those that are `wanted` count even if all runs share them."""
    frame = sweep.settings(pl.Series(names), named=wanted)
    rows = frame.to_dicts() if frame.width else [{} for _ in names]
    return [flat({name: from_text(v) for name, v in row.items() if v is not None}) for row in rows]


def from_text(value: Any) -> Any:
    """A table keeps lists, booleans and numbers among text as text."""
    if isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value.lower() if value in ("True", "False") else value)
    return value


def _agree(logged: Any, own: Any) -> bool:
    if isinstance(logged, float) and isinstance(own, int | float):
        return math.isclose(logged, own, rel_tol=0 if isinstance(own, int) else _CLOSE)
    return loose_key(logged) == loose_key(from_text(own))


def named_rows(names: list[Any], pool: Pool, numbered: bool) -> list[int | None]:
    """Arms go by the names in the pool's column of runs, and else by their rows if `numbered`."""
    column = next((name for name in RUNS if name in pool.names()), None)
    if not (column or pool.labels or numbered):
        return [None] * len(names)
    labels = pool.labels or [pool[arm].get(column) if column else arm for arm in range(len(pool))]
    rows = {str(label): row for row, label in enumerate(labels)}
    if len(rows) < len(pool) and numbered:
        raise ValueError(f"the pool's column {column!r} must name each arm differently")
    return [rows.get(str(name)) if len(rows) == len(pool) else None for name in names]


class Matcher:
    def __init__(self, pool: Pool) -> None:
        self._pool, self._rows = pool, [flat(pool[arm]) for arm in range(len(pool))]
        self.columns = list(dict.fromkeys(name for row in self._rows for name in row))
        constants = {".".join(map(str, path)) for path in pool.constants}
        self._varying = [name for name in self.columns if name not in constants]
        self._by_settings: dict[tuple[str, ...], dict[Hashable, list[int]]] = {}

    def agrees(self, arm: int, logged: Row) -> bool:
        own = self._rows[arm]
        return all(_agree(v, own.get(name)) for name, v in logged.items() if name in self.columns)

    def arms_with(self, logged: Row, shared: tuple[str, ...]) -> list[int]:
        """`shared` are the settings of the pool that some run of the log has."""

        def key(row: Row) -> Hashable:
            return loose_key([from_text(row.get(name)) for name in shared])

        if shared not in self._by_settings:
            self._by_settings[shared] = {}
            for arm, row in enumerate(self._rows):
                self._by_settings[shared].setdefault(key(row), []).append(arm)
        return self._by_settings[shared].get(key(logged), [])

    def with_constants(self, row: Row) -> Row:
        """A log need not hold the settings that never vary."""
        for path in sorted(self._pool.constants, key=len):
            own, form = row, self._pool[0]
            with suppress(LookupError, TypeError, AttributeError):
                for key in path[:-1]:
                    own, form = own[key], form[key]
                if all(".".join(path) in other for other in self._rows) or not path[1:]:
                    own.setdefault(path[-1], form[path[-1]])
        return row

    def new_row(self, name: Any, logged: Row, shared: tuple[str, ...]) -> Row:
        """In the form of the pool's rows, and with their constants."""
        for column in self._varying:
            if column not in (*shared, *RUNS):
                raise ValueError(
                    f"the run {name!r} matches no arm, and cannot join the pool, as the log lacks "
                    f"the setting {column!r}. Add its row with `add` first"
                )
        present = {column for column in shared if column in logged}
        like = max(range(len(self._rows)), key=lambda arm: len(present & self._rows[arm].keys()))
        labels = {
            column: name for column in RUNS if column in self._varying and column not in shared
        }
        return _filled(self._pool[like], labels | logged, set(self._varying) | set(shared), "")


def _filled(form: Mapping[str, Any], logged: Row, settings: set[str], prefix: str) -> Row:
    row: Row = {}
    for name, own in form.items():
        path = f"{prefix}{name}"
        if isinstance(own, Mapping):
            row[name] = _filled(own, logged, settings, f"{path}.")
        elif path not in settings:
            row[name] = own
        elif isinstance(value := logged.get(path), float) and type(own) is int and value % 1 == 0:
            row[name] = int(value)
        else:
            row[name] = own if loose_key(value) == loose_key(own) else value
    return row


def nested(logged: Row, names: list[str]) -> Row:
    """Dotted names become groups again, but for the `names` of a space's own choices."""
    row: Row = {}
    for name, value in logged.items():
        *groups, last = [name] if name in names else name.split(".")
        inner = row
        for group in groups:
            inner = inner.setdefault(group, {})
        inner[last] = value
    return row
