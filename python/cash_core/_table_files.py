"""Reads Parquet, and CSV as people and spreadsheets save it. Nothing is guessed silently."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

Source = str | os.PathLike[str] | pl.DataFrame

_SEPARATORS = (",", ";", "\t", "|")
# How far down a header is looked for, past titles and blank rows.
_PREAMBLE = 50
_TOTALS = {"total", "totals", "grand_total"}
_MISSING = ("", "na", "n/a", "#n/a", "null", "none")


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class TableFile:
    """A table whose cells are still text, if it came from CSV."""

    name: str
    frame: pl.DataFrame
    # The line that each row of a CSV file starts on.
    lines: pl.Series | None = None
    separator: str = ","

    def place(self, row: int) -> str:
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.name}, {where}"

    def find(self, column: str) -> pl.Series | None:
        """The column of this name, whatever its case and spacing."""
        named = [name for name in self.frame.columns if _key(name) == _key(column)]
        if column in named:
            return self.frame[column]
        if len(named) > 1:
            raise ValueError(f"{self.name} has more than one column like {column!r}: {named}")
        return self.frame[named[0]] if named else None

    def column(self, column: str) -> pl.Series:
        found = self.find(column)
        if found is None:
            raise ValueError(f"{self.name} has no column {column!r}; it has {self.frame.columns}")
        return found

    def require(self, column: str, holds: pl.Series, wanted: str) -> None:
        """Names the first cell of `column` for which `holds` is not true."""
        bad = (~holds.fill_null(False)).arg_true()
        if len(bad):
            cell = self.column(column)[bad[0]]
            got = "an empty cell" if cell is None else repr(cell)
            raise ValueError(f"{self.place(bad[0])}: {column} must be {wanted}, got {got}")

    def labels(self, column: str) -> pl.Series:
        """Names, as the file has them. Text becomes integers only if that changes no spelling."""
        labels = self.column(column)
        self.require(column, labels.is_not_null(), "filled in")
        if self.lines is not None:
            spellings = labels.unique(maintain_order=True)
            twins = spellings.filter(~spellings.str.replace_all(r"\s+", " ").is_first_distinct())
            wanted = "spelt one way, and another row has this name with other spaces"
            self.require(column, ~labels.is_in(twins.to_list()), wanted)
            whole = labels.cast(pl.Int64, strict=False)
            return whole if whole.cast(pl.String).eq_missing(labels).all() else labels
        return labels if labels.dtype.is_numeric() else labels.cast(pl.String)

    def numbers(self, column: str) -> pl.Series:
        """A column as float64, with null for its empty cells."""
        cells = self.column(column)
        if cells.dtype.is_numeric() or cells.dtype == pl.Null:
            return cells.cast(pl.Float64)
        if cells.dtype != pl.String:
            raise ValueError(f"{self.name}: {column} must hold numbers, got {cells.dtype}")
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count():
            return values
        text = cells.str.replace("\N{MINUS SIGN}", "-", literal=True).str.strip_prefix("'")
        if text.str.contains(",", literal=True).any():
            text = self._without_commas(column, text)
        values = text.str.strip_suffix("%").str.strip_chars().cast(pl.Float64, strict=False)
        missing = text.is_null() | text.str.to_lowercase().is_in(_MISSING)
        self.require(column, values.is_not_null() | missing, "a number")
        return values / (1 + 99 * text.str.ends_with("%").cast(pl.Float64))

    def finite_numbers(self, column: str) -> pl.Series:
        values = self.numbers(column)
        self.require(column, values.is_finite(), "a finite number")
        return values

    def _without_commas(self, column: str, text: pl.Series) -> pl.Series:
        """Reads commas as decimal marks or as thousands marks, whichever alone fits the column."""
        plain = ~text.str.contains("[.,]").fill_null(False)
        decimal = plain | text.str.contains(r"^[+-]?\d*,\d+([eE][+-]?\d+)?\s*%?$")
        grouped = ~text.str.contains(",").fill_null(False) | text.str.contains(
            r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
        )
        if decimal.all() and (not grouped.all() or self.separator == ";"):
            return text.str.replace(",", ".", literal=True)
        if decimal.all() or not grouped.all():
            wanted = "a number with one clear decimal mark (save it with a point and no commas)"
            self.require(column, ~text.str.contains(",").fill_null(False), wanted)
        return text.str.replace_all(",", "", literal=True)


def read_table(source: Source, expected: Sequence[str]) -> TableFile:
    """Reads a frame or a file. The header of a CSV file is the line with the `expected` names."""
    if isinstance(source, pl.DataFrame):
        return TableFile("the table", source)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"a table must be a path or a Polars frame, got {type(source).__name__}")
    name, data = os.fspath(source), Path(source).read_bytes()
    try:
        if data.startswith(b"PAR1"):
            return TableFile(name, pl.read_parquet(data))
        return _read_csv(name, _decode(name, data), expected)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error) as error:
        raise ValueError(f"{name} cannot be read: {str(error).splitlines()[0]}") from error


def _decode(name: str, data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif data[1:8:2] == b"\0\0\0\0":
        encodings = ["utf-16-le"]
    else:
        encodings = [] if b"\0" in data else ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
        except UnicodeDecodeError:
            continue
    raise ValueError(f"{name} is neither Parquet nor CSV text: save it as one of those")


def _header(name: str, text: str, expected: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line number, separator and names of the line that looks most like the header."""
    wanted = {_key(column) for column in expected}
    candidates = [
        (at, separator, [cell.strip() for cell in cells])
        for at, line in enumerate(itertools.islice(io.StringIO(text[: 1 << 20]), _PREAMBLE))
        for separator in _SEPARATORS
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
        if any(cell.strip() for cell in cells)
    ]
    if not candidates:
        raise ValueError(f"{name} is empty")
    return max(candidates, key=lambda c: (len(wanted & set(map(_key, c[2]))), -c[0], len(c[2])))


def _read_csv(name: str, text: str, expected: Sequence[str]) -> TableFile:
    at, separator, names = _header(name, text, expected)
    repeated = [cell for cell in names if cell and names.count(cell) > 1]
    if repeated:
        raise ValueError(f"{name}, line {at + 1}: the column {repeated[0]!r} is there twice")
    # Polars takes the width from the first line. A spare column catches rows that are too long.
    slots = [str(slot) for slot in range(len(names) + 1)]
    body = "".join(text.split("\n", at + 1)[at + 1 :])
    frame = pl.read_csv(
        f"{separator.join(slots)}\n{body}".encode(),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    frame = frame.select(pl.all().str.strip_chars().replace("", None))
    frame = frame.with_row_index("line", at + 2).filter(
        pl.any_horizontal(pl.col(slots).is_not_null())
    )
    overlong = frame["line"].filter(frame[slots[-1]].is_not_null())
    if len(overlong):
        raise ValueError(
            f"{name}, line {overlong[0]}: there are more cells than the header's {len(names)}"
        )
    if len(frame) > 1 and _key(frame[slots[0]][-1] or "") in _TOTALS - {
        _key(frame[slots[0]][-2] or "")
    }:
        raise ValueError(f"{name}, line {frame['line'][-1]}: this is a row of totals; delete it")
    named = {slot: column for slot, column in zip(slots, names, strict=False) if column}
    return TableFile(name, frame.select(list(named)).rename(named), frame["line"], separator)
