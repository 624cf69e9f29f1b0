"""A row of the journal: plain values in JSON, and columns as raw little-endian arrays."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments import Integers
from .file import Row

Columns = dict[str, NDArray[Any]]


class Event(NamedTuple):
    kind: str
    values: dict[str, Any]
    columns: Columns

    def integers(self, name: str) -> Integers:
        return self.columns[name].astype(np.int64)


def encode(kind: str, values: dict[str, Any], columns: Columns) -> Row:
    arrays = [np.ascontiguousarray(c, c.dtype.newbyteorder("<")) for c in columns.values()]
    layout = [[name, a.dtype.str, len(a)] for name, a in zip(columns, arrays, strict=True)]
    parts = [array.view(np.uint8).data for array in arrays]
    body = parts[0] if len(parts) == 1 else b"".join(parts)
    return kind, json.dumps({**values, "columns": layout}), body


def decode(row: Row) -> Event:
    kind, header, body = row
    values, columns, offset = json.loads(header), {}, 0
    for name, dtype, length in values.pop("columns"):
        columns[name] = np.frombuffer(body, dtype, length, offset)
        offset += columns[name].nbytes
    return Event(kind, values, columns)
