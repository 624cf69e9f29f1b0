"""The pool's columns as numbers that a forecast can read."""

from __future__ import annotations

import numbers
import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from .arguments import Floats
from .cells import as_text
from .pool import Pool

# A column of text with more values than this is free text, or names, unless many of them repeat.
_MOST_CHOICES, _MOST_DISTINCT = 32, 0.9
# The engine takes these as they are, with no copy.
_READ_IN_PLACE = (pl.Float64, pl.Float32, pl.Int64, pl.Int32)
_IDENTIFIER = re.compile(r"(^|[^a-z])(id|idx|index|name|arm|run|trial|number|uuid|hash|seed)$")


def _label(cell: Any) -> float:
    """The same number in every process, and for every pool."""
    return float(zlib.crc32(as_text(cell).encode(errors="replace")))


def _missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or (_numeric(cell) and cell != cell)


def _numeric(cell: Any) -> bool:
    real: bool = isinstance(cell, numbers.Real | np.bool_)
    return real and not abs(cell) > 1e308


def _as_numbers(cells: pl.Series | list[Any]) -> Floats:
    if isinstance(cells, pl.Series) and cells.dtype in _READ_IN_PLACE and not cells.null_count():
        return cells.to_numpy()
    if isinstance(cells, pl.Series) and (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        return cells.cast(pl.Float64).to_numpy()
    return np.array([cell if _numeric(cell) else np.nan for cell in cells], np.float64)


def _as_choices(cells: pl.Series | list[Any]) -> Floats:
    if isinstance(cells, pl.Series) and cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
        texts = cells.drop_nulls().unique()
        labels = pl.Series([_label(text) for text in texts], dtype=pl.Float64)
        return cells.replace_strict(texts, labels, default=None).cast(pl.Float64).to_numpy()
    listed = cells.to_list() if isinstance(cells, pl.Series) else cells
    return np.array([np.nan if _missing(cell) else _label(cell) for cell in listed])


def read_as(cells: pl.Series | list[Any], choices: bool) -> Floats:
    return np.asarray((_as_choices if choices else _as_numbers)(cells), np.float64)


def _few(distinct: int, cells: pl.Series | list[Any]) -> bool:
    return distinct <= max(_MOST_CHOICES, _MOST_DISTINCT * len(cells))


def feature_of(cells: pl.Series | list[Any], named: bool) -> tuple[Floats, bool] | None:
    """The values, and whether they are choices. None for free text, unless it is `named`."""
    if isinstance(cells, pl.Series) and cells.dtype != pl.Object:
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            return _as_numbers(cells), False
        return (_as_choices(cells), True) if named or _few(cells.n_unique(), cells) else None
    others = sum(not (_numeric(cell) or _missing(cell)) for cell in cells)
    if others:
        choices = _as_choices(cells)
        few = len(np.unique(choices)) <= _MOST_CHOICES
        # Numbers with an "auto" among them are still numbers.
        if few or 2 * others > len(cells):
            return (choices, True) if named or _few(len(np.unique(choices)), cells) else None
    return _as_numbers(cells), False


def identifies(name: str, values: Floats, choices: bool) -> bool:
    suspect = choices or _IDENTIFIER.search(name.lower())
    return bool(suspect) and len(np.unique(values)) == len(values)


def feature_names(given: Any) -> list[str] | None:
    """Checks the argument `features`."""
    names = [given] if isinstance(given, str) else given
    if names is None:
        return None
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"features must be a list of the pool's columns, got {given!r}")
    return list(dict.fromkeys(names))


def read_features(pool: Pool, named: list[str] | None) -> dict[str, Any]:
    """The fields of `Settings` that hold the features. Capacity is read in any case, apart."""
    names = pool.settings()
    for name in named or ():
        if name not in (*names, *pool.capacity_names):
            raise ValueError(f"features names the column {name!r}; the pool has {names}")
    kinds, columns = [], []
    for name in names if named is None else named:
        read = (
            None if name in pool.capacity_names else feature_of(pool.cells(name), named is not None)
        )
        if read and (named is not None or not identifies(str(name), *read)):
            kinds.append([name, read[1]])
            columns.append(np.require(read[0], requirements=["C", "A"]))
    return {"named_features": named, "feature_kinds": kinds or None, "features": columns or None}


def features_like(pool: Pool, kinds: list[list[Any]], named: bool) -> Floats:
    """The same features for more arms. A column that they lack is missing, unless `named`."""
    names, columns = pool.settings(), []
    for name, choices in kinds:
        if name in names:
            columns.append(read_as(pool.cells(name), choices))
        elif named:
            raise ValueError(f"features names the column {name!r}; the new arms have {names}")
        else:
            columns.append(np.full(len(pool), np.nan))
    return np.concatenate(columns, dtype=np.float64)
