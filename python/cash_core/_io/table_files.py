"""Reads Parquet, JSON Lines, workbooks, and CSV as people save it. Nothing is guessed silently."""

from __future__ import annotations

import csv
import io
import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
from bs4 import UnicodeDammit

from .packed import is_packed, unpack
from .table_cells import TableFile, key_of

Source = str | os.PathLike[str] | pl.DataFrame

MAX_BYTES = 4 * 2**30
_SEPARATORS = (",", ";", "\t", "|")
# How far down a header is looked for, past titles and blank rows.
_PREAMBLE = 50
_TOTALS = {"total", "totals", "grand_total"}
# A file longer than this has its numbers parsed as they are read, if it is tidy enough.
_HEAD = 1 << 20
_OTHER_KINDS = {
    b"\x80": "a pickle, which is not opened as it could run code",
    b"\x93NUMPY": "a NumPy array",
    b"\x89HDF": "HDF5",
    b"ARROW1": "an Arrow file",
    b":W&B": "W&B's own record of one run",
    b"BZh": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
}
_UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error)


def read_table(
    source: Any, expected: Sequence[str], labels: Collection[str] | None = None
) -> TableFile:
    """Reads a frame or a file. The header of a CSV file is the line with the `expected` names.
    Its cells stay text, or at least those of the columns that are `labels`."""
    if isinstance(source, pl.DataFrame):
        return TableFile("the table", source)
    if hasattr(source, "columns") and hasattr(source, "to_dict"):
        rows = source.astype(object).where(source.notna(), None).to_dict("records")
        return from_records("the table", rows)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"a table must be a path or a frame, got {type(source).__name__}")
    name, head = os.fspath(source), head_of(source)
    try:
        if head.startswith(b"PAR1"):
            return TableFile(name, pl.read_parquet(Path(source).resolve(), glob=False))
        if (
            labels is not None
            and not is_packed(head)
            and len(head) == _HEAD
            and (table := _read_tidy(name, head, expected, labels))
        ):
            return table
        text = _unpacked(name, head, expected) if is_packed(head) else read_text(source)
        if re.match(r"\s*(\{|\[\s*\{)", text):
            return _read_json_lines(name, text)
        return _read_csv(name, text, expected)
    except _UNREADABLE as error:
        raise ValueError(f"{name} cannot be read: {str(error).splitlines()[0]}") from error


def head_of(path: str | os.PathLike[str]) -> bytes:
    if (size := Path(path).stat().st_size) > MAX_BYTES:
        raise ValueError(f"{path} has {size:,} bytes; the limit is {MAX_BYTES:,}. Keep fewer steps")
    if not Path(path).is_file():
        raise ValueError(f"{path} must be a file")
    with open(path, "rb") as file:
        return file.read(_HEAD)


def read_text(path: str | os.PathLike[str]) -> str:
    head_of(path)
    return _decoded(path, Path(path).read_bytes())


def _unpacked(name: str, head: bytes, expected: Sequence[str]) -> str:
    """The one table in it, or the one sheet whose header has the most `expected` names."""
    texts = {title: _decoded(name, data) for title, data in unpack(name, head, MAX_BYTES).items()}
    if len(texts) <= 1:
        return next(iter(texts.values()), "")
    wanted = set(map(key_of, expected))
    found = {
        title: len(wanted & set(map(key_of, _header(name, text, expected)[2])))
        for title, text in texts.items()
    }
    likeliest = [title for title in texts if found[title] == max(found.values())]
    if len(likeliest) > 1:
        raise ValueError(
            f"{name} has the sheets {likeliest}: save the one that is meant "
            "by itself, or hide the others"
        )
    return texts[likeliest[0]]


def _decoded(path: str | os.PathLike[str], data: bytes) -> str:
    if not data:
        return ""
    decoded = UnicodeDammit(data, [json.detect_encoding(data), "cp1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or decoded.contains_replacement_characters:
        raise ValueError(f"{path} {looks_like(data)}: save it as CSV, Parquet or JSON Lines")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def looks_like(data: bytes) -> str:
    known = (kind for start, kind in _OTHER_KINDS.items() if data.startswith(start))
    return next(
        (f"looks like {kind}" for kind in known), "is neither Parquet nor CSV nor JSON Lines"
    )


def _flat(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for name, value in record.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}/")
        elif isinstance(value, list):
            yield f"{prefix}{name}".strip(), json.dumps(value, default=str)
        else:
            yield f"{prefix}{name}".strip(), None if value is None else str(value).strip() or None


def from_records(
    name: str, records: Sequence[Mapping[Any, Any]], lines: Sequence[int] | None = None
) -> TableFile:
    """Nested names are joined by slashes. Cells become text, so that mixed types lose nothing."""
    rows = [dict(_flat(record)) for record in records]
    schema = dict.fromkeys(itertools.chain(*rows), pl.String)
    return TableFile(name, pl.DataFrame(rows, schema), pl.Series(lines or range(1, len(rows) + 1)))


def _read_json_lines(name: str, text: str) -> TableFile:
    with suppress(ValueError, RecursionError):
        # One document: a list of records, or the records by name.
        whole = json.loads(text)
        if (
            isinstance(whole, dict)
            and len(whole) > 1
            and all(isinstance(v, dict) for v in whole.values())
        ):
            whole = [{"run": run} | record for run, record in whole.items()]
        whole = whole if isinstance(whole, list) else [whole]
        if all(isinstance(record, dict) for record in whole):
            return from_records(name, whole)
    records, lines = {}, text.split("\n")
    for number, line in enumerate(lines, 1):
        try:
            records[number] = json.loads(line) if line.strip() else {}
            if not isinstance(records[number], dict):
                raise ValueError("it is no object")
        except (ValueError, RecursionError) as error:
            records.pop(number, None)
            # A last line without its end is still being written.
            if number < len(lines) or not records:
                raise ValueError(f"{name}, line {number}: this is not a JSON object") from error
    filled = {number: record for number, record in records.items() if record}
    return from_records(name, list(filled.values()), list(filled))


def _header(name: str, text: str, expected: Sequence[str]) -> tuple[int, str, list[str]]:
    """The line number, separator and names of the line that looks most like the header: it has the
    most expected names, or else is the first with several cells."""
    wanted = {key_of(column) for column in expected} - {""}
    candidates = [
        (at, separator, [cell.strip() for cell in cells])
        for at, line in enumerate(itertools.islice(io.StringIO(text[: 8 * _HEAD]), _PREAMBLE))
        for separator in _SEPARATORS
        for cells in csv.reader([line], delimiter=separator, skipinitialspace=True)
        if any(cell.strip() for cell in cells) and not line.lower().startswith("sep=")
    ]
    if not candidates:
        raise ValueError(f"{name} is empty")

    def likeness(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int, int]:
        at, _, cells = candidate
        named = [cell for cell in cells if cell]
        # A row of values may hold a word that is also a column's name.
        values = (
            any(re.fullmatch(r"[+-]?\d*[.,]\d+(e[+-]?\d+)?", cell, re.I) for cell in cells)
            and at > 0
        )
        return (
            0 if values else len(wanted & set(map(key_of, cells))),
            len(named) > 1,
            -at,
            len(cells),
        )

    best = max(candidates, key=likeness)
    # In a file of one column, a later line with a comma in it is no header.
    first = max(candidates, key=lambda c: (-c[0], len(c[2])))
    widths = [
        len(cells) for at, separator, cells in candidates if separator == best[1] and at > best[0]
    ]
    return best if likeness(best)[0] or all(width > 1 for width in widths) else first


def _read_tidy(
    name: str, head: bytes, expected: Sequence[str], labels: Collection[str]
) -> TableFile | None:
    """None unless it is CSV in UTF-8 that needs none of the care of `_read_csv`."""
    try:
        text = head[: head.rindex(b"\n") + 1].decode("utf-8-sig")
        at, separator, names = _header(name, text[: _HEAD // 16], expected)
        if at or text.startswith("{") or not all(names) or len(set(names)) < len(names):
            return None
        sample = pl.read_csv(text.encode(), separator=separator, infer_schema=False, n_rows=100)
        # Beside semicolons, or numbers with commas, a point may mark thousands. So all stays text.
        doubtful = separator == ";" or any(
            cells.str.contains(r"^-?[\d.]+(,[\d.]+)+%?$").any() for cells in sample
        )
        numeric = {
            cells.name: not doubtful
            and cells.cast(pl.Float64, strict=False).null_count() == cells.null_count()
            and key_of(cells.name) not in map(key_of, labels)
            for cells in sample
        }
        schema = {column: pl.Float64 if numeric[column] else pl.String for column in sample.columns}
        frame = pl.read_csv(Path(name).resolve(), separator=separator, schema=schema, glob=False)
    except (ValueError, *_UNREADABLE):
        return None
    frame.columns = names
    if any(cells.null_count() for cells in frame if key_of(cells.name) in map(key_of, labels)):
        return None
    lines = pl.int_range(2, len(frame) + 2, dtype=pl.UInt32, eager=True)
    return _without_totals(TableFile(name, frame, lines, separator))


def _read_csv(name: str, text: str, expected: Sequence[str]) -> TableFile:
    at, separator, names = _header(name, text, expected)
    for cell, count in Counter(names).items():
        if cell and count > 1:
            raise ValueError(f"{name}, line {at + 1}: the column {cell!r} is there twice")
    # Polars takes the width from the first line. A spare column catches rows that are too long.
    slots = [str(slot) for slot in range(len(names) + 1)]
    body = "".join(text.split("\n", at + 1)[at + 1 :])
    if f'{separator} "' in body:
        # Polars takes a quote after a space for text.
        rows = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
        tidied = io.StringIO()
        csv.writer(tidied, delimiter=separator, lineterminator="\n").writerows(rows)
        body = tidied.getvalue()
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
    named = {slot: column for slot, column in zip(slots, names, strict=False) if column}
    return _without_totals(
        TableFile(name, frame.select(list(named)).rename(named), frame["line"], separator)
    )


def _without_totals(table: TableFile) -> TableFile:
    last = [key_of(str(cell)) for cell in table.frame.to_series().tail(2)]
    if len(last) == 2 and last[1] in _TOTALS - {last[0]}:
        raise ValueError(f"{table.place(len(table.frame) - 1)}: this is a row of totals; delete it")
    return table
