"""Cells of a pool that are not plain data, such as classes and functions."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import polars as pl

_PLAIN = (int, float, str, bool)


def plain(value: Any) -> Any:
    """A stand-in for a value that JSON lacks, the same in every process."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return getattr(value, "__qualname__", None) or re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def exact_key(value: Any) -> Hashable:
    """Equal for equal settings. To a library 1, 1.0 and True may be three things."""
    kind: Any = type(value)
    if kind in (str, int, bool) or (kind is float and value == value):
        return kind, value
    if kind is dict or isinstance(value, Mapping):
        return frozenset(zip(value, map(exact_key, value.values()), strict=True))
    if isinstance(value, list | tuple):
        return kind, *map(exact_key, value)
    if isinstance(value, float) and value != value:
        return "nan"
    if isinstance(value, np.generic):
        return exact_key(value.item())
    return (kind, value) if value is None or isinstance(value, str | bytes) else id(value)


def loose_key(value: Any) -> Hashable:
    """Equal for a setting and what a file gives back for it."""
    if isinstance(value, Mapping):
        return frozenset((str(name), loose_key(own)) for name, own in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(loose_key, value))
    if isinstance(value, float):
        # Text often keeps fewer digits.
        return "nan" if value != value else value if value.is_integer() else f"{value:.12g}"
    return value if value is None or isinstance(value, str | int) else loose_key(plain(value))


def flat(row: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """The cells of groups get dotted names."""
    cells: dict[str, Any] = {}
    for name, value in row.items():
        own = f"{prefix}{name}"
        cells |= flat(value, f"{own}.") if isinstance(value, Mapping) else {own: value}
    return cells


def own_copy(cell: Any) -> Any:
    """Containers are copied, so that a job may edit its config. Other objects, such as a model's
    class or a data set, stay the same ones."""
    if type(cell) is dict:
        return {name: v if type(v) in _PLAIN else own_copy(v) for name, v in cell.items()}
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
