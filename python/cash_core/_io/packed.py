"""Workbooks and compressed tables, unpacked within the limit on size."""

from __future__ import annotations

import csv
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

_ZIP, _GZIP, _OLD_EXCEL = b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_PIECE = 1 << 24


def is_packed(head: bytes) -> bool:
    return head.startswith((_ZIP, _GZIP, _OLD_EXCEL))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        CalamineError,
    ) as error:
        raise ValueError(f"{name} is damaged, or locked by a password: {error}") from error


def _within(name: str, size: int, most: int) -> None:
    if size > most:
        raise ValueError(
            f"{name} unpacks to more bytes than the limit of {most:,}. Keep fewer steps"
        )


def _size(stream: IO[bytes] | gzip.GzipFile, most: int) -> int:
    """It holds nothing while it counts, as a file may lie about its size."""
    size = 0
    while size <= most and (piece := stream.read(_PIECE)):
        size += len(piece)
    return size


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value)


def _sheets(name: str) -> dict[str, bytes]:
    """Each sheet that is shown and has cells, as CSV."""
    sheets = {}
    with open(name, "rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    for sheet in book.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible:
            rows, text = (
                book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False),
                io.StringIO(),
            )
            csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
            sheets[sheet.name] = text.getvalue().encode()
    return {title: data for title, data in sheets.items() if data.strip(b',\n"')}


def unpack(name: str, head: bytes, most: int) -> dict[str, bytes]:
    """The tables in the file, by name."""
    with _explained(name):
        if head.startswith(_GZIP):
            with gzip.open(name) as stream:
                _within(name, _size(stream, most), most)
                stream.rewind()
                return {name: stream.read()}
        if head.startswith(_OLD_EXCEL):
            return _sheets(name)
        with zipfile.ZipFile(name) as archive:
            # A Mac adds a hidden twin of each file.
            members = [
                m
                for m in archive.infolist()
                if not m.is_dir() and not m.filename.rpartition("/")[2].startswith(".")
            ]
            # `zipfile` gives no more of a member than its stated size.
            _within(name, sum(member.file_size for member in members), most)
            if _WORKBOOK_PARTS & set(archive.namelist()):
                return _sheets(name)
            if len(members) != 1:
                raise ValueError(
                    f"{name} holds {len(members):,} files: unzip it, and give "
                    "the table or the folder"
                )
            return {members[0].filename: archive.read(members[0])}
