"""A table as it came from a file, and its cells as names and numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

_MISSING = ("", "na", "n/a", "#n/a", "null", "none")


def key_of(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class TableFile:
    """A table whose cells are still text, if it came from CSV."""

    name: str
    frame: pl.DataFrame
    # The line that each row of a CSV file starts on.
    lines: pl.Series | None = None
    separator: str = ","
    # All of the file, if `frame` is a part. Other columns show what a mark in a number means.
    whole: pl.DataFrame | None = None

    @property
    def _all_cells(self) -> pl.DataFrame:
        return self.frame if self.whole is None else self.whole

    def place(self, row: int) -> str:
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.name}, {where}"

    def having(self, frame: pl.DataFrame, rows: pl.Series | None = None) -> TableFile:
        """Other cells from the same file. `rows` says which row each of theirs comes from."""
        lines = self.lines if rows is None or self.lines is None else self.lines.gather(rows)
        return replace(self, frame=frame, lines=lines, whole=self._all_cells)

    def first_of(self, columns: Iterable[str]) -> str | None:
        """The first of these that the table has, as the table spells it."""
        found = (self.find(column) for column in columns)
        return next((column.name for column in found if column is not None), None)

    def find(self, column: str) -> pl.Series | None:
        """The column of this name, whatever its case and spacing."""
        named = [name for name in self.frame.columns if key_of(name) == key_of(column)]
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
        if not holds.all(ignore_nulls=False):
            bad = (~holds.fill_null(False)).arg_true()
            cell = self.column(column)[bad[0]]
            got = "an empty cell" if cell is None else repr(cell)
            raise ValueError(f"{self.place(bad[0])}: {column} must be {wanted}, got {got}")

    def labels(self, column: str) -> pl.Series:
        """Names, as the file has them. Text becomes integers only if that changes no spelling."""
        labels = self.column(column)
        self.require(column, labels.is_not_null(), "filled in")
        if labels.dtype.is_numeric():
            return labels
        labels = labels.cast(pl.String)
        spellings = labels.filter(labels.ne_missing(labels.shift())).unique()
        if self.lines is not None and spellings.str.contains(r"^\s|\s$|^$").any():
            return self.having(labels.str.strip_chars().replace("", None).to_frame()).labels(column)
        if self.lines is not None and spellings.str.replace_all(r"\s+", " ").is_duplicated().any():
            spellings = labels.unique(maintain_order=True)
            twins = spellings.filter(~spellings.str.replace_all(r"\s+", " ").is_first_distinct())
            wanted = "spelt one way, and another row has this name with other spaces"
            self.require(column, ~labels.is_in(twins.to_list()), wanted)
        whole = spellings.cast(pl.Int64, strict=False).cast(pl.String).eq_missing(spellings).all()
        return labels.cast(pl.Int64) if whole and self.lines is not None else labels

    def numbers(self, column: str) -> pl.Series:
        """A column as float64, with null for its empty cells."""
        cells = self.column(column)
        if cells.dtype.is_numeric() or cells.dtype == pl.Null:
            return cells.cast(pl.Float64)
        if cells.dtype != pl.String:
            raise ValueError(f"{self.name}: {column} must hold numbers, got {cells.dtype}")
        if self._has_thousands_points(cells):
            cells = cells.str.replace_all(".", "", literal=True)
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count():
            return values
        text = (
            cells.str.strip_chars()
            .str.replace("\N{MINUS SIGN}", "-", literal=True)
            .str.strip_prefix("'")
        )
        text = text.zip_with(
            ~text.str.contains(r"^[+-]?\d{1,3}(\s\d{3})+$").fill_null(False),
            text.str.replace_all(r"\s", ""),
        )
        if text.str.contains(",", literal=True).any():
            text = self._without_commas(column, text)
        values = text.str.strip_suffix("%").str.strip_chars().cast(pl.Float64, strict=False)
        missing = text.is_null() | text.str.to_lowercase().is_in(_MISSING)
        self.require(column, values.is_not_null() | missing, "a number")
        return values / (1 + 99 * text.str.ends_with("%").cast(pl.Float64))

    def typed(self, column: str) -> pl.Series:
        """The column as numbers if it holds nothing else, and otherwise as it is."""
        cells = self.column(column)
        try:
            return self.numbers(column) if cells.dtype == pl.String else cells
        except ValueError:
            return cells

    def plain_numbers(self, column: str) -> dict[str, str]:
        """For a column of numbers, the cells that a program could not read as they are meant, such
        as 0,5 and 1.200,5, each with a spelling that it can. Between commas, 64,32 may well be a
        list.
        """
        cells, values = self.column(column), self.typed(column)
        if cells.dtype != pl.String or values.dtype == pl.String:
            return {}
        lists = (
            self.separator == ","
            and not cells.str.contains(r"^-?0,\d|^[1-9](\d{0,2},000|,\d{3})\b").any()
        )
        odd = cells.cast(pl.Float64, strict=False).ne_missing(values) & values.is_not_null()
        odd &= ~cells.str.contains("%|," if lists else "%")
        pairs = zip(cells.filter(odd), values.filter(odd), strict=True)
        return {cell: repr(value).removesuffix(".0") for cell, value in pairs}

    def finite_numbers(self, column: str) -> pl.Series:
        values = self.numbers(column)
        self.require(column, values.is_finite(), "a finite number")
        return values

    def _has_thousands_points(self, cells: pl.Series) -> bool:
        """Whether cells such as 1.200 are thousands, as where others have decimal commas."""
        if (
            self.separator == ","
            or not cells.str.contains(r"^-?(\d{1,3}|[1-9]\d{0,2}(\.\d{3})+)$").all()
        ):
            return False
        pointed = cells.str.contains(".", literal=True).fill_null(False)
        if not pointed.any():
            return False
        if self._any_cell(r"^-?\d+,\d+%?$") or cells.str.contains(r"\..*\.").any():
            return True
        if self.separator == ";" and not self._has_decimal("."):
            wanted = (
                "a number with one clear decimal mark (drop marks of thousands, or add a decimal)"
            )
            self.require(cells.name, ~pointed, wanted)
        return False

    def _any_cell(self, pattern: str) -> bool:
        texts = (cells for cells in self._all_cells if cells.dtype == pl.String)
        return any(cells.str.contains(pattern).any() for cells in texts)

    def _has_decimal(self, mark: str) -> bool:
        """Whether some cell has this mark where it cannot be one of thousands."""
        return self._any_cell(rf"^-?(0[{mark}]\d+|\d+[{mark}](\d{{1,2}}|\d{{4,}}))%?$")

    def _without_commas(self, column: str, text: pl.Series) -> pl.Series:
        """Reads commas as decimal marks or as thousands marks, whichever alone fits the column,
        or else the rest of the file."""
        plain = ~text.str.contains("[.,]").fill_null(False)
        decimal = plain | text.str.contains(r"^[+-]?\d*,\d+([eE][+-]?\d+)?\s*%?$")
        grouped = ~text.str.contains(",").fill_null(False) | text.str.contains(
            r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
        )
        as_decimal, as_thousands = decimal.all(), grouped.all()
        if as_decimal and as_thousands:
            as_thousands = self._has_decimal(".")
            as_decimal = self._has_decimal(",") or (self.separator == ";" and not as_thousands)
        if as_decimal == as_thousands:
            wanted = "a number with one clear decimal mark (save it with a point and no commas)"
            self.require(column, ~text.str.contains(",").fill_null(False), wanted)
        return text.str.replace_all(",", "." if as_decimal else "", literal=True)
