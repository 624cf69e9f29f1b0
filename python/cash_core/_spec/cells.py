"""Cells of a pool that are not plain data, such as classes and functions."""

from __future__ import annotations

import json
import re
from typing import Any

import numpy as np
import polars as pl


def plain(value: Any) -> Any:
    """A stand-in for a value that JSON lacks, the same in every process."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def own_copy(cell: Any) -> Any:
    """Containers are copied, so that a job may edit its config. Other objects, such as a model's
    class or a data set, stay the same ones."""
    if type(cell) is dict:
        return {name: own_copy(value) for name, value in cell.items()}
    if type(cell) in (list, tuple):
        return type(cell)(map(own_copy, cell))
    return cell.copy() if isinstance(cell, set | dict | list | bytearray | np.ndarray) else cell


def as_text(cell: Any) -> str:
    """The same in every process."""
    if isinstance(cell, str):
        return cell
    return json.dumps(cell, default=plain, skipkeys=True, ensure_ascii=False).strip('"')


def as_column(cells: list[Any]) -> pl.Series:
    """Numbers or booleans if all cells are, and else text."""
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {bool} or kinds <= {int, float}:
        return pl.Series(cells, strict=False)
    return pl.Series([None if cell is None else as_text(cell) for cell in cells], dtype=pl.String)
