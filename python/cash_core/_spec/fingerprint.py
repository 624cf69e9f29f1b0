"""Digests of a pool's objects. Their names say too little: every lambda has the same one."""

from __future__ import annotations

import hashlib
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from .pool import Table

_PLAIN = (str, int, float, bool, bytes, type(None))
_DEEPEST = 6


class _OpaqueError(Exception):
    """The object does not show its state."""


def _state(value: Any) -> Any:
    """What tells it from other objects of its kind, in parts."""
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, types.MethodType):
        return value.__qualname__, value.__self__
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, types.FunctionType) and "<" in value.__qualname__:
        bound = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, bound
    if hasattr(value, "__qualname__") or isinstance(value, types.ModuleType):
        return getattr(value, "__qualname__", None) or value.__name__
    if hasattr(value, "__array__") and (array := np.asarray(value)).dtype != object:
        return array.shape, hashlib.sha256(array.tobytes()).digest()
    text = repr(value)
    if not any(mark in text for mark in (" at 0x", "...", "…")):
        return text
    # What would be pickled. Nothing is.
    kind, *parts = value.__reduce_ex__(4)
    return kind, [list(own) if isinstance(own, Iterator) else own for own in parts]


def _digest(value: Any, known: dict[int, tuple[Any, str]], depth: int = 0) -> str:
    if type(value) in _PLAIN:
        return repr(value)
    if id(value) not in known:
        # The entry keeps the id in use, and ends a cycle.
        known[id(value)] = value, ""
        try:
            parts = value if isinstance(value, list | tuple) else [_state(value)]
        except Exception as error:
            if not depth:
                raise _OpaqueError from error
            parts = []
        deeper = depth + (not isinstance(value, list | tuple | Mapping))
        inner = [_digest(own, known, deeper) for own in parts] if depth < _DEEPEST else []
        known[id(value)] = value, hashlib.sha256(repr(inner).encode()).hexdigest()
    return known[id(value)][1]


def _objects(cell: Any) -> Iterator[Any]:
    if isinstance(cell, Mapping | list | tuple):
        for own in cell.values() if isinstance(cell, Mapping) else cell:
            yield from _objects(own)
    elif not isinstance(cell, (*_PLAIN, np.generic)):
        yield cell


def fingerprints(table: Table | None) -> dict[str, str | None]:
    """For each column that holds objects. None if they differ between arms and cannot be read."""
    if isinstance(table, pl.DataFrame):
        table = table.select(own for own in table if own.dtype == pl.Object).to_dicts()
    columns: dict[str, list[Any]] = {}
    for row in table or ():
        for name, cell in row.items():
            if type(cell) not in _PLAIN:
                columns.setdefault(str(name), []).extend(_objects(cell))
    found: dict[str, str | None] = {}
    for name, objects in columns.items():
        try:
            found |= {name: _digest(objects, {})} if objects else {}
        except _OpaqueError:
            found |= {name: None} if len(set(map(id, objects))) > 1 else {}
    return found
