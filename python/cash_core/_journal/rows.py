"""A row of the journal: plain values in JSON, and columns as raw little-endian arrays."""

from __future__ import annotations

import itertools
import json
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._spec.arguments import Integers
from .file import Row

Columns = dict[str, NDArray[Any]]

_RUNS = "runs"
# A run is stored as two numbers, so shorter ones save too little.
_LEAST_RUN = 8


class Event(NamedTuple):
    kind: str
    values: dict[str, Any]
    columns: Columns

    def integers(self, name: str) -> Integers:
        return self.columns[name].astype(np.int64, copy=False)


def encode(kind: str, values: dict[str, Any], /, **columns: NDArray[Any]) -> Row:
    layout, parts = [], []
    for name, given in columns.items():
        column = given.astype(np.uint32) if name in ("id", "arm") else given
        runs = _as_runs(column) if column.dtype == np.uint32 else None
        array = column if runs is None else runs
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        layout.append([name, array.dtype.str if runs is None else _RUNS, len(array)])
        parts.append(array.view(np.uint8).data)
    body = parts[0] if len(parts) == 1 else b"".join(parts)
    return kind, json.dumps({**values, "columns": layout}), body


def decode(row: Row) -> Event:
    kind, header, body = row
    values, columns, offset = json.loads(header), {}, 0
    for name, dtype, length in values.pop("columns"):
        array = np.frombuffer(body, "<u4" if dtype == _RUNS else dtype, length, offset)
        # A column may start at any byte, and the engine reads only aligned ones.
        columns[name] = _from_runs(array) if dtype == _RUNS else np.require(array, None, "A")
        offset += array.nbytes
    return Event(kind, values, columns)


def places(header: str) -> tuple[dict[str, Any], dict[str, int] | None]:
    """The values, and if each column has one cell, where in the body that lies."""
    values, found, offset = json.loads(header), {}, 0
    for name, dtype, length in values.pop("columns"):
        if length != 1:
            return values, None
        found[name], offset = offset, offset + np.dtype(dtype).itemsize
    return values, found


def _as_runs(column: NDArray[Any]) -> NDArray[Any] | None:
    """The first values of the column's runs of consecutive numbers, then their lengths, if that is
    much shorter. Ids, and the arms of a sweep, mostly are such runs."""
    if len(column) < _LEAST_RUN:
        return None
    breaks = np.flatnonzero(column[1:] - column[:-1] != 1)
    if (len(breaks) + 1) * _LEAST_RUN > len(column):
        return None
    edges = [0, *(breaks + 1).tolist(), len(column)]
    lengths = [end - start for start, end in itertools.pairwise(edges)]
    return np.array(column[edges[:-1]].tolist() + lengths, np.uint32)


def _from_runs(runs: NDArray[Any]) -> NDArray[Any]:
    firsts, lengths = runs.reshape(2, -1).astype(np.int64)
    return np.asarray(
        np.repeat(firsts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
    )
